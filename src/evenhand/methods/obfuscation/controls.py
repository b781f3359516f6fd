"""Controls that show how much of obfuscation's effect each of its parts accounts for."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.methods.base import MethodResult, Problem, require_positive_class
from evenhand.methods.obfuscation.harvest import Catch, HarvestingMethod, pooled
from evenhand.methods.obfuscation.method import Obfuscate
from evenhand.models.base import Trainer


@dataclass(frozen=True)
class RawFalsePositives(HarvestingMethod):
    """Add the false positives unedited. Does the editing matter?"""

    def learn_from(self, problem: Problem, catches: list[Catch]) -> MethodResult:
        added = pooled(catches).marked("raw-false-positive")
        return problem.retrain(problem.train.plus(added), harvested=len(added))


@dataclass(frozen=True)
class RandomEdits(Obfuscate):
    """Edit at random positions. Does the greedy selection matter?"""

    greedy: ClassVar[bool] = False
    origin: ClassVar[str] = "random-edit"


@dataclass(frozen=True)
class RandomHarmless(HarvestingMethod):
    """Add as many harmless rows, drawn from the same pool. Does picking the mistakes matter?"""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "random-harmless")

    def learn_from(self, problem: Problem, catches: list[Catch]) -> MethodResult:
        pool = problem.validation if self.harvest == "validation" else problem.train
        count = sum(len(catch.rows) for catch in catches)
        drawn = problem.random().choice(np.flatnonzero(~pool.is_positive), count, replace=False)
        added = pool.take(np.sort(drawn)).marked("random-harmless")
        return problem.retrain(problem.train.plus(added), harvested=count)
