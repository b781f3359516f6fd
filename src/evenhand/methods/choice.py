"""Choosing a method's strength on the validation rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.methods.base import Problem
from evenhand.metrics.tallies import OVERALL
from evenhand.models.base import Model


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
    cells = problem.validation_cells(model.decide(probabilities))
    (tallies,) = cells.tallies()
    score = tallies.rate("accuracy" if problem.gap.kind == "tpr" else "f1")[OVERALL]
    return float(score), float(problem.gap.size(tallies, cells.names))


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
