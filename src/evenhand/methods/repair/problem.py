"""What a repair is given, and what its search finds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.splits import assign_splits
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

Built = TypeVar("Built")
Other = TypeVar("Other")

THRESHOLD, WORDS, LAST_LAYER = "threshold", "word correction", "new last layer"
PLAIN, GROUP_AWARE = "plain correction", "group-aware correction"

# With few rows, a fit that leaves out a tenth ranks better than one that leaves out a fifth.
_FITS, _FITS_ON_FEW_ROWS, _FEW_ROWS = 5, 10, 4000


@dataclass(frozen=True)
class RepairProblem:
    data: Dataset
    """If a class means flagged, it has just two."""
    base: Floats
    """Rows × outputs: the frozen model's log-odds, at its lowest threshold."""
    before: Ints
    """How many of the user's thresholds each row is flagged at. With many classes, its class."""
    gap: Gap
    limits: Limits
    tiers: int = 1
    only_unflag: bool = False
    folds: int = 5
    seed: int = 0

    @cached_property
    def fold_of(self) -> Ints:
        """The folds for fitting. Each of the `folds` for judging is one or more of them."""
        fewest = _FITS_ON_FEW_ROWS if len(self.data) <= _FEW_ROWS else _FITS
        count = self.folds * math.ceil(fewest / self.folds)
        return assign_splits(self.data, [1.0] * count, self.seed)

    @property
    def targets(self) -> Bools:
        """Rows × outputs. With two classes, one output stands for the flagged or else the last."""
        data, classes = self.data, len(self.data.scheme.classes)
        if classes > 2:
            return np.eye(classes, dtype=bool)[data.labels]
        return (data.is_positive if data.scheme.positive else data.labels == 1)[:, None]

    @property
    def taught(self) -> Floats:
        """Each row's weight in a fit that only has to rank. Every labelled row teaches as much."""
        return (self.data.weights > 0).astype(np.float64)

    @property
    def growth(self) -> float:
        """How many times the rows that choose a fold's repair all the rows are."""
        return self.folds / (self.folds - 1)

    def in_folds(self, decide: Callable[[Ints, Ints], Ints]) -> Ints:
        """Join each fold's decisions. `decide` takes the rows to choose on, and the fold's own."""
        after = self.before.copy()
        for fold in range(self.folds):
            is_own = self.fold_of % self.folds == fold
            if is_own.any():
                after[is_own] = decide(np.flatnonzero(~is_own), np.flatnonzero(is_own))
        return after


@dataclass(frozen=True)
class Found(Generic[Built]):
    """Decisions are in the terms of `RepairProblem.before`."""

    chosen: Built | None
    obstacle: str
    """Why nothing was chosen."""
    facts: dict[str, Any]
    """For the report."""
    expected: Ints
    """What the chosen repair makes of each row, when it was fitted without that row."""
    judged: Callable[[], Ints]
    """The same, with the cuts chosen without the row too. Only these may judge the repair."""
    retrained: Built
    """The control: a fit to the labels alone, with no regard to the limits."""
    retrained_log_odds: Floats
    """The control's for each row, when it was fitted without that row."""

    def built_by(self, build: Callable[[Built], Other]) -> "Found[Other]":
        chosen = None if self.chosen is None else build(self.chosen)
        built: dict[str, Any] = {"chosen": chosen, "retrained": build(self.retrained)}
        return Found(**vars(self) | built)
