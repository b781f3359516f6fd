"""Checking a method's options before training, and choosing its strength on validation rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.classifiers.model import Model
from evenhand.data.dataset import Attribute, Dataset
from evenhand.errors import InputError, listing
from evenhand.extras import require_neural
from evenhand.methods.base import Problem
from evenhand.models.base import Trainer
from evenhand.spelling import option
from evenhand.stats.counts import OVERALL

LSTM = "lstm"
ENCODERS = "lstm, hf:NAME_OR_FOLDER"

UNMOVED = 0.9
"""A cost of this or more, such as a probe's AUC, shows that the method has had no effect yet."""


def require_ability(trainer: Trainer, ability: Any, method: str, need: str, fit: str) -> None:
    """Refuse a trainer that lacks a neural model's `ability`. `fit` names the models with it."""
    if not isinstance(trainer, ability):
        require_neural(f"The method {method}")
        raise InputError(
            f"{method} needs {need}, and {trainer.describe()['name']} does not offer that. "
            f"The models that do are: {fit}. Pass {option('--model', LSTM)}, "
            f"or leave {option('--model')} out."
        )


def require_groups_to_learn(train: Dataset, method: str) -> None:
    names = Attribute.of(train).names
    if len(names) < 2:
        raise InputError(
            f"{method} learns what tells groups apart, and the training rows have only: "
            f"{listing(names) or 'none'}. Add rows of another group."
        )


def strengths(name: str, text: str) -> list[float]:
    """Parse an option such as gamma=0.01,0.1,1 into its numbers, in rising order."""
    try:
        values = sorted({float(part) for part in text.split(",")})
    except ValueError:
        values = []
    if not values or not all(0 <= value < float("inf") for value in values):
        raise InputError(
            f'The option {name}="{text}" must be a number from 0 up, or several to choose from on '
            f"the validation rows, as in {name}=0.1,1."
        )
    return values


@dataclass(frozen=True)
class Trial:
    """One strength of a method, measured on the validation rows."""

    strength: float
    score: float
    """The task score: see `score_and_gap`."""
    cost: float
    """What the method is to lower. NaN where the validation rows cannot measure it."""
    stopped_by: str = ""
    """The limit on harm that it fails the safety test on, if it was tested and failed."""

    def is_allowed(self, floor: float) -> bool:
        return self.score >= floor and not self.stopped_by


def score_and_gap(problem: Problem, model: Model) -> tuple[float, float]:
    """Return the validation task score and gap.

    The score is accuracy under a TPR gap, and macro-F1 under an FPR gap, whose classes are often
    uneven.
    """
    is_baseline, texts = model is problem.baseline, problem.validation.texts
    probabilities = problem.validation_probabilities if is_baseline else model.predict_proba(texts)
    table = problem.validation_table(model.decide(probabilities))
    (confusion,) = table.confusion()
    score = confusion.rate("accuracy" if problem.gap.kind == "tpr" else "f1")[OVERALL]
    return float(score), float(problem.gap.size(confusion, table.names))


def choose(trials: Sequence[Trial], floor: float, slack: float = 0.0) -> Trial:
    """Of the safe trials that score `floor` or more, the weakest within `slack` of the least cost.

    If there is none, the one that scores most.
    """
    affordable = [trial for trial in trials if trial.is_allowed(floor)]
    if not affordable:
        return max(trials, key=lambda trial: trial.score)
    measured = [trial for trial in affordable if not math.isnan(trial.cost)]
    if not measured:
        return max(affordable, key=lambda trial: trial.strength)
    least = min(trial.cost for trial in measured)
    close = [trial for trial in measured if trial.cost <= least + slack]
    return min(close, key=lambda trial: trial.strength)


def search_strength(
    attempt: Callable[[float], Trial], floor: float, slack: float, start: float, fits: int
) -> list[Trial]:
    """Look on a log scale for the strength of least cost that scores `floor` or more.

    It moves by factors of ten until the floor lies between two strengths, and then tries their
    geometric mean. It stops after `fits` attempts, or once more strength can gain only `slack`.
    Costs run from 0 to 1. Two equal costs near 1 do not stop it, since a stronger setting may work.

    A strength that has an effect and is unsafe counts as too strong. The search does not look
    between two unsafe strengths.
    """
    trials: list[Trial] = []
    affordable: Trial | None = None
    too_strong: Trial | None = None
    strength = start
    while len(trials) < fits:
        trials.append(latest := attempt(strength))
        is_level = affordable and affordable.cost - slack <= latest.cost < UNMOVED
        if latest.score < floor or (latest.stopped_by and latest.cost < UNMOVED):
            too_strong = latest
        elif math.isnan(latest.cost) or latest.cost <= slack or (is_level and not too_strong):
            break
        else:
            affordable = latest
        if affordable and too_strong:
            are_unsafe = affordable.stopped_by and too_strong.stopped_by
            if are_unsafe or affordable.cost - too_strong.cost <= slack:
                break
            strength = math.sqrt(affordable.strength * too_strong.strength)
        else:
            strength *= 10 if affordable else 0.1
        # Two digits, so that the strength that a report shows trains the same model again.
        strength = float(f"{strength:.2g}")
    return sorted(trials, key=lambda trial: trial.strength)


def lowest_score(problem: Problem, budget: float) -> float:
    return (1 - budget) * score_and_gap(problem, problem.baseline)[0]


def allowing_for_noise(trials: Sequence[Trial], floor: float, rows: int) -> float:
    """Lower the floor by one standard error, if no trial with any effect reaches it otherwise.

    A method can go from doing nothing to doing everything in one step. Where that step lands near
    the floor, a single validation row would otherwise decide between the two.
    """
    lowered = floor - math.sqrt(floor * (1 - floor) / rows)
    best = max((trial.score for trial in trials if trial.cost < UNMOVED), default=floor)
    return lowered if lowered <= best < floor else floor


def choose_within_budget(
    trials: Sequence[Trial], floor: float, name: str, cost: str, slack: float = 0
) -> tuple[float, dict[str, Any]]:
    """The chosen strength, and diagnostics that call the strength `name` and the cost `cost`."""
    strength = choose(trials, floor, slack).strength
    tried = [
        {
            name: trial.strength,
            "validation_score": trial.score,
            f"validation_{cost}": None if math.isnan(trial.cost) else trial.cost,
            **({"stopped_by": trial.stopped_by} if trial.stopped_by else {}),
        }
        for trial in trials
    ]
    return strength, {name: strength, "lowest_score_allowed": floor, "tried": tried}
