"""What the obfuscation paper calls counterfactual data augmentation."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.methods.base import MethodResult, Problem, require_positive_class
from evenhand.methods.obfuscation.harvest import Catch, HarvestingMethod, pooled
from evenhand.models.base import Trainer


@dataclass(frozen=True)
class CdaLabel(HarvestingMethod):
    """Add the false positives unedited, under the wrong label that the model gave them."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "cda-label")

    def learn_from(self, problem: Problem, catches: list[Catch]) -> MethodResult:
        labels = np.concatenate([catch.predictions for catch in catches])
        added = replace(pooled(catches), labels=labels).marked("relabelled")
        return problem.retrain(problem.train.plus(added), harvested=len(added))
