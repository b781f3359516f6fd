"""Checking a method's options before training, and choosing its strength on validation rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.data.dataset import Attribute, Dataset
from evenhand.errors import InputError, listing
from evenhand.extras import require_neural
from evenhand.methods.base import Problem
from evenhand.metrics.counts import OVERALL
from evenhand.models.base import Trainer
from evenhand.scoring.model import Model

LSTM = "lstm"
ENCODERS = "lstm, hf:NAME_OR_FOLDER"


def require_ability(trainer: Trainer, ability: Any, method: str, need: str, fit: str) -> None:
    if not isinstance(trainer, ability):
        require_neural(f"The method {method}")
        raise InputError(
            f"{method} needs {need}, and {trainer.describe()['name']} does not offer that. "
            f"The models that do are: {fit}. Pass --model lstm, or leave --model out."
        )


def require_groups_to_learn(train: Dataset, method: str) -> None:
    names = Attribute.of(train).names
    if len(names) < 2:
        raise InputError(
            f"{method} learns what tells groups apart, and the training rows have only: "
            f"{listing(names) or 'none'}. Add rows of another group."
        )


def require_share(options: object, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and not 0 < value < 1:
            raise InputError(f"The option {name}={value} must be above 0 and below 1.")


def strengths(name: str, text: str) -> list[float]:
    """The numbers, in rising order, of an option such as gamma=0.01,0.1,1."""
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
    strength: float
    score: float
    """The task score: see `score_and_gap`."""
    cost: float
    """What the method is to lower. NaN where the validation rows cannot measure it."""


def score_and_gap(problem: Problem, model: Model) -> tuple[float, float]:
    """Accuracy under a TPR gap, and macro-F1 under an FPR gap, whose classes are often uneven."""
    is_baseline, texts = model is problem.baseline, problem.validation.texts
    probabilities = problem.validation_probabilities if is_baseline else model.predict_proba(texts)
    cells = problem.validation_table(model.decide(probabilities))
    (confusion,) = cells.confusion()
    score = confusion.rate("accuracy" if problem.gap.kind == "tpr" else "f1")[OVERALL]
    return float(score), float(problem.gap.size(confusion, cells.names))


def choose(trials: Sequence[Trial], floor: float, slack: float = 0.0) -> Trial:
    """Of the trials that score `floor` or more, the weakest within `slack` of the least cost.

    If none scores that much, the one that scores most.
    """
    affordable = [trial for trial in trials if trial.score >= floor]
    if not affordable:
        return max(trials, key=lambda trial: trial.score)
    measured = [trial for trial in affordable if not math.isnan(trial.cost)]
    if not measured:
        return max(affordable, key=lambda trial: trial.strength)
    least = min(trial.cost for trial in measured)
    close = [trial for trial in measured if trial.cost <= least + slack]
    return min(close, key=lambda trial: trial.strength)


def tried(trials: Sequence[Trial], strength: str, cost: str) -> list[dict[str, float | None]]:
    """The trials as JSON, under the method's own names."""
    return [
        {
            strength: trial.strength,
            "validation_score": trial.score,
            f"validation_{cost}": None if math.isnan(trial.cost) else trial.cost,
        }
        for trial in trials
    ]
