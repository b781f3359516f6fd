"""Counterfactual data augmentation in its usual sense."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.groups.swaps import read_pairs, swap
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.models.base import Trainer


@dataclass(frozen=True)
class CdaSwap(Method):
    """Add a copy of each training row that has identity words, with those words swapped."""

    pairs: Path | None = None

    def check(self, trainer: Trainer, train: Dataset) -> None:
        read_pairs(self.pairs)

    def apply(self, problem: Problem) -> MethodResult:
        train, pairs = problem.train, read_pairs(self.pairs)
        swapped = replace(train, texts=[swap(text, pairs) for text in train.texts])
        differs = [new != old for new, old in zip(swapped.texts, train.texts, strict=True)]
        added = swapped.take(np.flatnonzero(differs)).marked("swapped")
        if not len(added):
            return problem.keep_baseline("no training text has a word to swap", swapped=0)
        return problem.retrain(train.plus(added), swapped=len(added))
