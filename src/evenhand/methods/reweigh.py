"""Reweighing: Kamiran and Calders' classic weights, or more weight on some harmless rows."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.methods.base import (
    Method,
    MethodResult,
    Problem,
    require_group,
    require_positive_class,
)
from evenhand.metrics.counts import OVERALL
from evenhand.models.abilities import ExternalTrainer
from evenhand.models.base import Trainer
from evenhand.specs import require_positive


@dataclass(frozen=True)
class Reweigh(Method):
    weight: float | None = None
    """The weight of the over-flagged groups' harmless rows. Without it, the classic weights."""
    group: str | None = None
    """One group to apply `weight` to. By default, the minority."""
    power: float = 1.0
    """The classic weights are raised to this: below 1 is gentler."""

    def __post_init__(self) -> None:
        require_positive(self, "weight", "power")
        if self.group and self.weight is None:
            raise InputError("reweigh's group= says whose rows get weight=. Set weight too.")
        if self.power != 1 and self.weight is not None:
            raise InputError("reweigh's power= is for the classic weights. Leave weight out.")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        if isinstance(trainer, ExternalTrainer):
            trainer.require_weights()
        if not train.groups.is_known.any():
            raise InputError("reweigh needs the groups of some training rows. Add them.")
        if self.weight is not None:
            require_positive_class(train, "reweigh with weight=")
        require_group(train, self.group)

    def apply(self, problem: Problem) -> MethodResult:
        train, names = problem.train, []
        if self.weight is None:
            factors = classic_weights(train) ** self.power
        else:
            names = [self.group] if self.group else _over_flagged(problem)
            factors = np.where(train.groups.in_any(names) & ~train.is_positive, self.weight, 1.0)
        if np.allclose(factors, 1):
            return problem.keep_baseline("no row's weight would change")
        return problem.retrain(
            replace(train, weights=train.weights * factors),
            **({"groups": names} if names else {}),
            least_weight=float(factors.min()),
            greatest_weight=float(factors.max()),
        )


def classic_weights(data: Dataset) -> Floats:
    """Weights that make the label independent of the group.

    Each combination of overlapping groups counts as a group. Rows of unknown group keep 1.
    """
    known = data.groups.is_known
    patterns, labels = data.groups.codes[known], data.labels[known]
    counts = np.zeros((len(data.groups.patterns), len(data.scheme.classes)))
    np.add.at(counts, (patterns, labels), 1)
    expected = counts.sum(axis=1)[patterns] * counts.sum(axis=0)[labels] / max(len(labels), 1)
    weights = np.ones(len(data))
    weights[known] = expected / counts[patterns, labels]
    return weights


def _over_flagged(problem: Problem) -> list[str]:
    """The minority or, without one, the groups whose validation FPR is above all rows'."""
    table = problem.validation_table(problem.baseline.decide(problem.validation_probabilities))
    fprs = table.confusion()[0].rate("fpr")
    above = [name for name, fpr in zip(table.names, fprs, strict=False) if fpr > fprs[OVERALL]]
    return problem.trained_minority() or above
