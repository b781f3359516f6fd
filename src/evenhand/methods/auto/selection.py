"""Each candidate's best threshold, and the choice among candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.splits import assign_splits
from evenhand.methods.auto.held_out import HeldOut, Smoothing
from evenhand.methods.base import MethodResult
from evenhand.metrics.harm import VIABLE_FALL

# How many thresholds are tried for each candidate.
_CUTS = 301
# A limit that is passed by less than this is kept.
_ROUNDING = 1e-9
# Gaps below this share of the baseline's are all but zero, and the safest of them wins.
_CLOSED = 0.05


@dataclass(frozen=True)
class Candidate:
    name: str
    build: Callable[[float], MethodResult]
    """Builds the model, with its threshold at the given log-odds."""
    log_odds: Floats | None = None
    """Of the held-out rows, if the candidate has a threshold that can move."""
    predictions: Ints | None = None
    """Of the held-out rows, if it has none."""


@dataclass(frozen=True)
class Trial:
    """A candidate at its best threshold."""

    candidate: Candidate
    cut: float
    gap: float
    cost: float
    narrows: bool
    is_safe: bool
    tightest_limit: str
    room: float
    """How far it clears its tightest limit and the margin, in standard errors."""

    @property
    def is_usable(self) -> bool:
        return self.narrows and self.is_safe


def try_out(
    candidate: Candidate, held_out: HeldOut, smoothing: Smoothing | None, margin: float
) -> Trial:
    """Take the smallest gap that keeps the limits or, failing that, the nearest miss.

    A limit must hold on the counts, and by the margin on the smooth rates if there are any.
    """
    cuts, masses, predictions_at = _thresholds(candidate, held_out)
    confusion = held_out.confusion(masses)
    gaps, counted = held_out.gaps(confusion), held_out.excesses(confusion)
    narrows = gaps < (1 - VIABLE_FALL) * held_out.gaps(held_out.baseline)
    smooth = counted
    if smoothing is not None and candidate.log_odds is not None:
        smooth = smoothing.excesses(smoothing.confusion(smoothing.above(candidate.log_odds, cuts)))

    def best(past: Floats) -> int:
        overshoot = np.maximum(past.max(axis=-1) - _ROUNDING, 0)
        return int(np.lexsort((np.abs(cuts), gaps, overshoot, ~narrows))[0])

    # The errors change little with the threshold, so one estimate serves for all.
    errors = held_out.errors(predictions_at(best(smooth)))
    counted = counted + held_out.rules.margins(errors, 0)
    with_margin = np.where(errors > 0, smooth + held_out.rules.margins(errors, margin), counted)
    past = np.maximum(with_margin, counted)
    at = best(past)
    is_safe = bool(past[at].max() <= _ROUNDING)
    clearance = -(with_margin if is_safe else past)[at]
    rooms = np.where(errors > 0, clearance / np.maximum(errors, _ROUNDING), np.inf)
    rooms[(errors == 0) & (past[at] > _ROUNDING)] = -np.inf
    return Trial(
        candidate,
        float(cuts[at]),
        float(gaps[at]),
        float(held_out.costs(confusion)[at]),
        narrows=bool(narrows[at]),
        is_safe=is_safe,
        tightest_limit=held_out.limit_names[int(rooms.argmin())],
        room=float(rooms.min()),
    )


def choose(trials: Sequence[Trial], held_out: HeldOut) -> Trial | None:
    closed = _CLOSED * float(held_out.gaps(held_out.baseline))
    usable = (trial for trial in trials if trial.is_usable)
    return min(usable, key=lambda trial: (max(trial.gap, closed), -trial.room), default=None)


def _thresholds(
    candidate: Candidate, held_out: HeldOut
) -> tuple[Floats, Floats, Callable[[int], Ints]]:
    log_odds, fixed = candidate.log_odds, candidate.predictions
    if log_odds is None:
        assert fixed is not None
        return np.zeros(1), held_out.mass(fixed)[None], lambda _: fixed
    distinct = np.unique(log_odds)
    between = np.append((distinct[1:] + distinct[:-1]) / 2, distinct[-1] + 1)
    # The limits keep a threshold near the present one in rank, so the cuts are dense there.
    ranks = np.searchsorted(between, 0) + np.linspace(-1, 1, _CUTS) ** 3 * len(between) / 2
    cuts = np.unique(np.append(between.take(ranks.round().astype(np.int64), mode="clip"), 0))
    masses = held_out.mass_above(log_odds, cuts)
    return cuts, masses, lambda at: (log_odds > cuts[at]).astype(np.int64)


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
    fold_of = assign_splits(train, [1.0] * count, seed)
    folds = [(np.flatnonzero(fold_of != at), np.flatnonzero(fold_of == at)) for at in range(count)]
    classes = len(train.scheme.classes)
    is_whole = all(
        len(held) and len(np.unique(train.labels[kept])) == classes for kept, held in folds
    )
    return folds if is_whole else []
