"""What the two kinds of search share."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.data.splits import assign_parts
from evenhand.methods.auto.held_out import HeldOut
from evenhand.methods.auto.selection import Candidate, Trial
from evenhand.methods.auto.smoothing import Smoothing

Judge = Callable[[Candidate], Trial]


class Search(Protocol):
    held_out: HeldOut
    fits: int

    @property
    def smoothing(self) -> Smoothing | None: ...

    def trials(self, judge: Judge, margin: float) -> list[Trial]:
        """Every candidate that was tried, the threshold first."""


def cross_folds(train: Dataset, count: int, seed: int) -> list[tuple[Ints, Ints]]:
    """The rows to fit on and the rows to hold out. Empty if a class is too rare to divide."""
    parts = assign_parts(train, [1.0] * count, seed)
    folds = [(np.flatnonzero(parts != at), np.flatnonzero(parts == at)) for at in range(count)]
    classes = len(train.scheme.classes)
    is_whole = all(
        len(held) and len(np.unique(train.labels[kept])) == classes for kept, held in folds
    )
    return folds if is_whole else []
