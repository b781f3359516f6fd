"""Judging candidates on rows that none of them was fitted on, and choosing among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import bdtr, expit, softmax

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import Predictions
from evenhand.data.splits import assign_splits
from evenhand.methods.base import Aim
from evenhand.stats.audit import measure
from evenhand.stats.counts import GROUPS, MIN_ROWS, OVERALL, ConfusionCounts, with_totals
from evenhand.stats.design import Design
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import VIABLE_FALL, HarmRules
from evenhand.stats.intervals import ratio
from evenhand.stats.safety import FEWEST_ROWS, RISK, SLACK, SafetyTest, leaders_by, objective

Built = TypeVar("Built")

_DRAWS = 400
_WIDTH = 0.12
"""Of the step that stands in for a decision, in standard deviations of the baseline's log-odds."""
_BINS_IN_A_WIDTH = 10
# How many thresholds are tried for each candidate.
_CUTS = 151
# A limit that is passed by less than this is kept.
ROUNDING = 1e-9
# Objectives below this share of the baseline's are all but zero, and the safest of them wins.
_CLOSED = 0.05
# The chance that noise alone makes any small group's rate stand out, on one side.
_STANDS_OUT = 0.01
# A rate on a handful of rows stops a candidate only if it is past its limit by this many errors.
_ERRORS_FOR_A_HANDFUL = 2.0
# A mix that was tuned on the rows that test it looks safer than it is.
_TUNED_RISK = RISK / 8


def positive_classes(scheme: LabelScheme, gap: Gap) -> Bools | None:
    """Where the task has two sides, the classes that log-odds above zero stand for."""
    if scheme.positive and (gap.kind == "fpr" or len(scheme.classes) == 2):
        return scheme.flagged
    return np.array([False, True]) if len(scheme.classes) == 2 else None


def decisions_of(log_odds: Floats) -> Ints:
    return (log_odds > 0).astype(np.int64) if log_odds.ndim == 1 else log_odds.argmax(axis=1)


class HeldOut:
    """Rows in strata, one for each pattern of groups and label.

    A candidate is then a small array, its *mass*: (…, strata, classes), how many of each stratum
    it predicts as each class. The leading axes may be thresholds or draws, and a mass may be
    fractional, which makes the rates smooth.
    """

    def __init__(self, data: Dataset, before: Ints, aim: Aim) -> None:
        """`before` is the baseline's predictions: binarised where that is possible."""
        self.aim, self.gap, self.groups, self.before = aim, aim.gap, data.groups, before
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
        self.weights = data.traffic
        self.sizes = np.bincount(self.strata, self.weights)
        self._before = replace(Predictions.on(data, before), scheme=self.scheme, labels=self.labels)
        self.baseline = self.confusion(self.mass(before))
        rows = self._members @ (self._truth * np.bincount(self.strata)[:, None])
        self._in_gap = self._rates_in_gap(rows * aim.growth)
        self._leaders = leaders_by(rows[GROUPS, 0] * aim.growth)
        names = data.scheme.decode(np.arange(self.classes) if side is None else np.argsort(side))
        table = self.gap.table(self._before) if self._before.has_design else None
        self.rules = HarmRules(
            data.groups.names, names, self.gap.kind, aim.limits, self.baseline, table
        )
        self.rules.rows = self.rules.rows * aim.growth

    @property
    def limit_names(self) -> list[str]:
        return [rate.name for rate in self.rules.limited]

    @property
    def cost_rate(self) -> str:
        """The rate that a gain is paid for with."""
        return "recall" if self.gap.kind == "fpr" else "accuracy"

    @property
    def closed(self) -> float:
        """An objective, or a difference between two, that is all but zero."""
        return _CLOSED * float(self.objectives(self.baseline))

    def gap_p_value(self) -> float | None:
        return measure(self._before, self.gap).gap_p_value

    def mass(self, predictions: Ints) -> Floats:
        cells = self.strata * self.classes + predictions
        counts = np.bincount(cells, self.weights, len(self.sizes) * self.classes)
        return counts.reshape(-1, self.classes).astype(np.float64)

    def mass_above(self, log_odds: Floats, cuts: Floats) -> Floats:
        """Cuts × strata × 2, for ascending cuts."""
        passed = np.searchsorted(cuts, log_odds, side="left")
        shape = (len(cuts) + 1, len(self.sizes))
        counts = np.bincount(passed * shape[1] + self.strata, self.weights, shape[0] * shape[1])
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
        """With just the rates that the gap is measured on."""
        return confusion if self._in_gap.all() else confusion.only(self._in_gap)

    def _rates_in_gap(self, rows: Floats) -> Bools:
        """Groups × labels. A rate on few rows is left out, unless it stands out beyond noise, or
        no gap would be left without it."""
        shares, sizes = ratio(self.baseline.correct, self.baseline.support), rows.astype(np.int64)
        correct = np.round(np.nan_to_num(shares) * sizes).astype(np.int64)
        usual = shares[OVERALL]
        tails = np.fmin(bdtr(correct, sizes, usual), bdtr(sizes - correct, sizes, 1 - usual))
        kept = (rows >= MIN_ROWS) | (tails < _STANDS_OUT / rows[GROUPS].size)
        trial, names = self.baseline.only(kept), self.groups.names
        before, after = self.gap.bias(self.baseline, names), self.gap.bias(trial, names)
        loses_bias = np.isnan(after) > np.isnan(before)
        if np.isnan(self.gap.size(trial, names)) or (loses_bias and self.gap.kind == "fpr"):
            return np.ones(kept.shape, dtype=bool)
        return np.asarray(kept)

    def gaps(self, confusion: ConfusionCounts) -> Floats:
        return self.gap.size(self.judged(confusion), self.groups.names)

    def objectives(self, confusion: ConfusionCounts) -> Floats:
        """What the search minimises: a TPR gap, or else first of all the worst group's FPR."""
        if self.gap.kind == "tpr":
            return self.gaps(confusion)
        fprs = confusion.rate("fpr")
        return objective(fprs[..., GROUPS][..., self._leaders], fprs[..., OVERALL])

    def safety_test(self, log_odds: Floats) -> SafetyTest:
        return SafetyTest(self._before, log_odds, self.aim.limits, self.aim.growth)

    def margins(self, errors: Floats, margin: float) -> Floats:
        """How far inside each limit a search must stay, for a `margin` in standard errors.

        A small group's limit is kept on average, and so needs no margin.
        """
        rows = self.rules.rows
        # A bootstrap of a row or two hardly varies, though one row is no evidence.
        noise = _ERRORS_FOR_A_HANDFUL * np.maximum(errors, 1 / rows)
        inside = np.maximum(margin * errors - SLACK, margin * errors / 2)
        return np.where(rows >= MIN_ROWS, inside, np.where(rows >= FEWEST_ROWS, 0, -noise))

    def summary(self, confusion: ConfusionCounts) -> dict[str, float]:
        """The gap, the `cost_rate` and, under an FPR gap, the worst FPR."""
        rates = {
            "gap": self.gaps(confusion),
            self.cost_rate: confusion.rate(self.cost_rate)[OVERALL],
        }
        if self.gap.kind == "fpr":
            rates["worst_fpr"] = confusion.rate("fpr")[GROUPS][self._leaders].max(initial=0)
        return {name: float(rate) for name, rate in rates.items()}

    def excesses(
        self, confusion: ConfusionCounts, baseline: ConfusionCounts | None = None
    ) -> Floats:
        """(…, limits): how far past each limit a candidate is. Negative is within."""
        return self.rules.excesses(baseline or self.baseline, confusion)

    def past_limits(
        self, counted: Floats, smooth: Floats, errors: Floats, margin: float
    ) -> tuple[Floats, Floats]:
        """A limit must hold on the counts, and by the margin on the smooth rates."""
        counted = counted + self.margins(errors, 0)
        return counted, np.where(errors > 0, smooth + self.margins(errors, margin), counted)

    def errors(self, predictions: Ints) -> Floats:
        """The standard error of each excess, from paired draws."""
        shape = (len(self.sizes), self.classes, self.classes)
        keys = np.ravel_multi_index((self.strata, self.before, predictions), shape)
        cells, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
        strata, *both = np.unravel_index(cells, shape)
        random = np.random.default_rng(0)
        if self._before.has_design:
            weights = Design.of(self._before, codes).draws(random, _DRAWS)
        else:
            weights = random.standard_gamma(counts, (_DRAWS, len(counts)))
        masses = np.zeros((2, _DRAWS, *shape[:2]))
        for mass, predicted in zip(masses, both, strict=True):
            np.add.at(mass, np.s_[:, strata, predicted], weights)  # type: ignore[arg-type]
        before, after = map(self.confusion, masses)
        return np.asarray(self.excesses(after, before).std(0))


class Smoothing:
    """Masses in which a soft step stands in for each decision."""

    def __init__(self, held_out: HeldOut, log_odds: Floats, width: float = _WIDTH) -> None:
        """`log_odds` is the baseline's, on the scale of the candidates'."""
        self.held_out, self.width = held_out, max(width * float(log_odds.std()), 1e-9)
        rows = np.arange(len(log_odds))
        self._by_stratum = sparse.csr_array((held_out.weights, (held_out.strata, rows)))
        self._baseline = cache(lambda blur: held_out.confusion(self.mass(log_odds / blur)))

    def excesses(self, confusion: ConfusionCounts, blur: float = 1) -> Floats:
        """`blur` is by how much the step behind `confusion` was widened."""
        return self.held_out.excesses(confusion, self._baseline(blur))

    def mass(self, log_odds: Floats) -> Floats:
        if log_odds.ndim == 1:
            return self.held_out.two_sided(self._by_stratum @ expit(log_odds / self.width))
        return np.asarray(self._by_stratum @ softmax(log_odds / self.width, axis=1))

    def mass_above(self, log_odds: Floats, cuts: Floats) -> Floats:
        """Cuts × strata × 2. Binning makes the cost of a cut small."""
        steps = np.round(log_odds / self.width * _BINS_IN_A_WIDTH)
        centres, bins = np.unique(steps, return_inverse=True)
        rows = np.arange(len(bins))
        counts = sparse.csr_array((np.ones(len(bins)), (bins, rows))) @ self._by_stratum.T
        shares = expit(centres / _BINS_IN_A_WIDTH - cuts[:, None] / self.width)
        return self.held_out.two_sided(shares @ counts)

    def mass_with_slopes(self, log_odds: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """The mass, and how it moves with each column of `basis` (in each class's log-odds)."""
        if log_odds.ndim == 1:
            shares = expit(log_odds / self.width)
            slopes = (self._by_stratum @ (basis * (shares * (1 - shares))[:, None])).T / self.width
            mass = self.held_out.two_sided(self._by_stratum @ shares)
            return mass, np.stack([-slopes, slopes], axis=-1)
        shares, classes = softmax(log_odds / self.width, axis=1), log_odds.shape[1]
        slopes = np.empty((basis.shape[1], classes, len(self.held_out.sizes), classes))
        for raised, own in enumerate(np.eye(classes)):
            moves = shares * (own - shares[:, [raised]]) / self.width
            slopes[:, raised] = [self._by_stratum @ (moves * each[:, None]) for each in basis.T]
        return self._by_stratum @ shares, slopes.reshape(-1, *slopes.shape[2:])


@dataclass(frozen=True)
class Candidate(Generic[Built]):
    name: str
    build: Callable[[float], Built]
    """Builds the model, with its threshold at the given log-odds."""
    log_odds: Floats | None = None
    """Of the held-out rows, if the candidate has scores."""
    predictions: Ints | None = None
    """Of the held-out rows, if it has none."""
    is_tuned: bool = False
    """Its threshold is already where it should be."""


@dataclass(frozen=True)
class Trial(Generic[Built]):
    """A candidate at its best threshold."""

    candidate: Candidate[Built]
    cut: float
    objective: float
    rates: dict[str, float]
    """For the report: see `HeldOut.summary`."""
    helps: bool
    is_safe: bool
    tightest_limit: str
    room: float
    """How far it clears its tightest limit, beside other trials. Negative if it does not."""

    @property
    def is_usable(self) -> bool:
        return self.helps and self.is_safe


def try_out(
    candidate: Candidate[Built],
    held_out: HeldOut,
    smoothing: Smoothing | None,
    margin: float,
    must_help: bool = True,
) -> Trial[Built]:
    """Take the best threshold that keeps the limits or, failing that, the nearest miss.

    Thresholds that help come first, unless the candidate has another aim and need only be safe.
    """
    if held_out.gap.kind == "fpr":
        return _lowest_safe_fpr(candidate, held_out, must_help)
    cuts, masses, predictions_at = _thresholds(candidate, held_out)
    confusion = held_out.confusion(masses)
    gaps, counted = held_out.gaps(confusion), held_out.excesses(confusion)
    narrows = gaps < (1 - VIABLE_FALL) * held_out.gaps(held_out.baseline)
    smooth = counted
    if smoothing is not None and (log_odds := candidate.log_odds) is not None:
        is_fixed = candidate.is_tuned or log_odds.ndim > 1
        soft = smoothing.mass(log_odds)[None] if is_fixed else smoothing.mass_above(log_odds, cuts)
        smooth = smoothing.excesses(held_out.confusion(soft))

    def best(past: Floats) -> int:
        overshoot = np.maximum(past.max(axis=-1) - ROUNDING, 0)
        keys = np.abs(cuts), np.maximum(gaps, held_out.closed), overshoot, ~narrows & must_help
        return int(np.lexsort(keys)[0])

    # The errors change little with the threshold, so one estimate serves for all.
    errors = held_out.errors(predictions_at(best(smooth)))
    counted, with_margin = held_out.past_limits(counted, smooth, errors, margin)
    past = np.maximum(with_margin, counted)
    at = best(past)
    is_safe = bool(past[at].max() <= ROUNDING)
    clearance = -(with_margin if is_safe else past)[at]
    rooms = np.where(errors > 0, clearance / np.maximum(errors, ROUNDING), np.inf)
    rooms[(errors == 0) & (past[at] > ROUNDING)] = -np.inf
    return Trial(
        candidate,
        float(cuts[at]),
        float(gaps[at]),
        held_out.summary(held_out.confusion(masses[at])),
        helps=bool(narrows[at]),
        is_safe=is_safe,
        tightest_limit=held_out.limit_names[int(rooms.argmin())],
        room=float(rooms.min()),
    )


def _lowest_safe_fpr(
    candidate: Candidate[Built], held_out: HeldOut, must_help: bool
) -> Trial[Built]:
    log_odds, flags = candidate.log_odds, held_out.before == 1
    assert log_odds is not None
    test, cuts = held_out.safety_test(log_odds), _cuts_near_zero(log_odds)
    counts = test.count([(log_odds > cut) != flags for cut in cuts])
    outlook = test.outlook(counts, _TUNED_RISK if candidate.is_tuned else RISK)
    helps, strains = outlook.helps(test.unchanged), outlook.strains.max(axis=1)
    costs = np.where(outlook.is_safe, outlook.costs(test.unchanged), np.inf)
    at = int(np.lexsort((strains, costs, ~helps & must_help))[0])
    confusion = held_out.confusion(held_out.mass((log_odds > cuts[at]).astype(np.int64)))
    return Trial(
        candidate,
        float(cuts[at]),
        float(held_out.objectives(confusion)),
        held_out.summary(confusion),
        helps=bool(helps[at]),
        is_safe=bool(outlook.is_safe[at]),
        tightest_limit=test.limited[int(outlook.strains[at].argmax())].name,
        room=float(1 - strains[at]),
    )


def choose(trials: Sequence[Trial[Built]], held_out: HeldOut) -> Trial[Built] | None:
    closed = held_out.closed
    usable = (trial for trial in trials if trial.is_usable)
    return min(usable, key=lambda trial: (max(trial.objective, closed), -trial.room), default=None)


def _thresholds(
    candidate: Candidate[Built], held_out: HeldOut
) -> tuple[Floats, Floats, Callable[[int], Ints]]:
    log_odds, fixed = candidate.log_odds, candidate.predictions
    if log_odds is not None and (candidate.is_tuned or log_odds.ndim > 1):
        fixed = decisions_of(log_odds)
        log_odds = None
    if log_odds is None:
        assert fixed is not None
        return np.zeros(1), held_out.mass(fixed)[None], lambda _: fixed
    cuts = _cuts_near_zero(log_odds)
    masses = held_out.mass_above(log_odds, cuts)
    return cuts, masses, lambda at: (log_odds > cuts[at]).astype(np.int64)


def _cuts_near_zero(log_odds: Floats) -> Floats:
    distinct = np.unique(log_odds)
    between = np.append((distinct[1:] + distinct[:-1]) / 2, distinct[-1] + 1)
    # The limits keep a threshold near the present one in rank, so the cuts are dense there.
    ranks = np.searchsorted(between, 0) + np.linspace(-1, 1, _CUTS) ** 3 * len(between) / 2
    return np.unique(np.append(between.take(ranks.round().astype(np.int64), mode="clip"), 0))


Judge = Callable[[Candidate[Built]], Trial[Built]]


class Search(Protocol[Built]):
    held_out: HeldOut
    fits: int

    @property
    def smoothing(self) -> Smoothing | None: ...

    def trials(self, judge: Judge[Built], margin: float) -> list[Trial[Built]]:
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
