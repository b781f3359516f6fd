"""Judging candidates on rows that none of them was fitted on, and choosing among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.splits import assign_splits
from evenhand.methods.base import MethodResult, Problem
from evenhand.metrics.audit import measure
from evenhand.metrics.counts import MIN_ROWS, OVERALL, ConfusionCounts, with_totals
from evenhand.metrics.gaps import Gap
from evenhand.metrics.harm import VIABLE_FALL, HarmRules
from evenhand.scoring.predictions import Predictions

_DRAWS = 400
_WIDTH = 0.12
"""Of the step that stands in for a decision, in standard deviations of the baseline's log-odds."""
_BINS_IN_A_WIDTH = 10
# How many thresholds are tried for each candidate.
_CUTS = 301
# A limit that is passed by less than this is kept.
_ROUNDING = 1e-9
# Gaps below this share of the baseline's are all but zero, and the safest of them wins.
_CLOSED = 0.05


def positive_classes(scheme: LabelScheme, gap: Gap) -> Bools | None:
    """Where the task has two sides, the classes that log-odds above zero stand for."""
    if scheme.positive and (gap.kind == "fpr" or len(scheme.classes) == 2):
        return scheme.flagged
    return np.array([False, True]) if len(scheme.classes) == 2 else None


class HeldOut:
    """Rows in strata, one for each pattern of groups and label.

    A candidate is then a small array, its *mass*: (…, strata, classes), how many of each stratum
    it predicts as each class. The leading axes may be thresholds or draws, and a mass may be
    fractional, which makes the rates smooth.
    """

    def __init__(self, problem: Problem, data: Dataset, before: Ints) -> None:
        """`before` is the baseline's predictions: binarised where that is possible."""
        self.gap, self.groups, self.before = problem.gap, data.groups, before
        self.scheme, self.labels = data.scheme, data.labels
        if (side := positive_classes(data.scheme, self.gap)) is not None:
            self.scheme = LabelScheme((0, 1), (1,) if data.scheme.positive else ())
            self.labels = side[data.labels].astype(np.int64)
        self.classes = len(self.scheme.classes)
        keys, self.strata = np.unique(
            data.groups.codes * self.classes + self.labels, return_inverse=True
        )
        patterns, labels = np.divmod(keys, self.classes)
        members = with_totals(data.groups.padded_patterns[patterns])
        self._members, self._truth = members.T.astype(np.float64), np.eye(self.classes)[labels]
        self.sizes = np.bincount(self.strata).astype(np.float64)
        self.baseline = self.confusion(self.mass(before))
        names = data.scheme.decode(np.arange(self.classes) if side is None else np.argsort(side))
        self.rules = HarmRules(
            data.groups.names, names, self.gap.kind, problem.limits, self.baseline
        )

    @property
    def limit_names(self) -> list[str]:
        return [subject.name for subject in self.rules.subjects]

    @property
    def cost_rate(self) -> str:
        """The rate that a narrower gap is paid for with."""
        return "recall" if self.gap.kind == "fpr" else "accuracy"

    def gap_p_value(self) -> float | None:
        predictions = Predictions(self.scheme, self.labels, self.before, self.groups)
        # A minority that the rule picked was picked on some of these rows, so it is no hypothesis.
        return measure(
            predictions, Gap(self.gap.kind) if self.gap.is_picked else self.gap
        ).gap_p_value

    def mass(self, predictions: Ints) -> Floats:
        cells = self.strata * self.classes + predictions
        counts = np.bincount(cells, minlength=len(self.sizes) * self.classes)
        return counts.reshape(-1, self.classes).astype(np.float64)

    def mass_above(self, log_odds: Floats, cuts: Floats) -> Floats:
        """Cuts × strata × 2, for ascending cuts."""
        passed = np.searchsorted(cuts, log_odds, side="left")
        shape = (len(cuts) + 1, len(self.sizes))
        counts = np.bincount(passed * shape[1] + self.strata, minlength=shape[0] * shape[1])
        return self.two_sided(self.sizes - counts.reshape(shape).cumsum(axis=0)[:-1])

    def two_sided(self, positives: Floats) -> Floats:
        """The mass with `positives` rows of each stratum on the upper side."""
        return np.stack([self.sizes - positives, positives], axis=-1)

    def confusion(self, mass: Floats) -> ConfusionCounts:
        flagged = self.scheme.flagged
        support = self._truth * mass.sum(axis=-1, keepdims=True)
        flags = self._truth * mass[..., flagged].sum(axis=-1, keepdims=True)
        parts = (support, self._truth * mass, flags, mass)
        return ConfusionCounts(flagged, *(self._members @ part for part in parts))

    def judged(self, confusion: ConfusionCounts) -> ConfusionCounts:
        """Without the rates that rest on too few rows, unless no gap would be left."""
        is_large = self.baseline.support >= MIN_ROWS
        trial, names = self.baseline.only(is_large), self.groups.names
        before, after = self.gap.bias(self.baseline, names), self.gap.bias(trial, names)
        loses_bias = np.isnan(after) > np.isnan(before)
        if np.isnan(self.gap.size(trial, names)) or (loses_bias and self.gap.kind == "fpr"):
            return confusion
        return confusion.only(is_large)

    def gaps(self, confusion: ConfusionCounts) -> Floats:
        return self.gap.size(self.judged(confusion), self.groups.names)

    def costs(self, confusion: ConfusionCounts) -> Floats:
        return confusion.rate(self.cost_rate)[..., OVERALL]

    def excesses(
        self, confusion: ConfusionCounts, baseline: ConfusionCounts | None = None
    ) -> Floats:
        """(…, limits): how far past each limit a candidate is. Negative is within."""
        return self.rules.excesses(baseline or self.baseline, confusion)

    def errors(self, predictions: Ints) -> Floats:
        """The standard error of each excess, from paired draws."""
        shape = (len(self.sizes), self.classes, self.classes)
        keys = np.ravel_multi_index((self.strata, self.before, predictions), shape)
        cells, counts = np.unique(keys, return_counts=True)
        strata, *both = np.unravel_index(cells, shape)
        weights = np.random.default_rng(0).standard_gamma(counts, (_DRAWS, len(counts)))
        masses = np.zeros((2, _DRAWS, *shape[:2]))
        for mass, predicted in zip(masses, both, strict=True):
            np.add.at(mass, np.s_[:, strata, predicted], weights)  # type: ignore[arg-type]
        before, after = map(self.confusion, masses)
        return np.asarray(self.excesses(after, before).std(0))


class Smoothing:
    def __init__(self, held_out: HeldOut, log_odds: Floats) -> None:
        """`log_odds` is the baseline's."""
        self.held_out, self.width = held_out, max(_WIDTH * float(log_odds.std()), 1e-9)
        rows = np.arange(len(log_odds))
        self._by_stratum = sparse.csr_array((np.ones(len(rows)), (held_out.strata, rows)))
        self._baseline = self.confusion(self._by_stratum @ expit(log_odds / self.width))

    def confusion(self, positives: Floats) -> ConfusionCounts:
        return self.held_out.confusion(self.held_out.two_sided(positives))

    def excesses(self, confusion: ConfusionCounts) -> Floats:
        return self.held_out.excesses(confusion, self._baseline)

    def above(self, log_odds: Floats, cuts: Floats) -> Floats:
        """Cuts × strata: the rows above each cut. Binning makes the cost of a cut small."""
        steps = np.round(log_odds / self.width * _BINS_IN_A_WIDTH)
        centres, bins = np.unique(steps, return_inverse=True)
        counts = sparse.csr_array((np.ones(len(bins)), (bins, self.held_out.strata)))
        return np.asarray(expit(centres / _BINS_IN_A_WIDTH - cuts[:, None] / self.width) @ counts)

    def above_with_slopes(self, log_odds: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """Each stratum's rows above zero, and how that moves with each column of `basis`."""
        shares = expit(log_odds / self.width)
        steepness = self._by_stratum * (shares * (1 - shares) / self.width)
        return self._by_stratum @ shares, (steepness @ basis).T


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
