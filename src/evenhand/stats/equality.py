"""Whether groups' rates differ at all, and by how much at most.

A simple random sample is counted. One with a design goes by each group's effective sample size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.stats.counts import GROUPS, MANY_CELLS, ContingencyTable, batch_sizes
from evenhand.stats.effective import EffectiveRates
from evenhand.stats.intervals import (
    ALPHA,
    FEW_AMONG_MANY_RATES,
    FEW_FOR_ONE_RATE,
    Estimate,
    cautious_bounds,
    difference_reach,
    ratio,
)

_PERMUTATIONS = 1999
# A group that expects this many events, and as many other rows, has a count that is near normal.
_EVENTS_FOR_NORMAL = 50


@dataclass(frozen=True)
class Outcomes:
    """One yes-or-no outcome among some rows, for the groups that have any of those rows."""

    members: Floats
    """Cells × groups, as 0 and 1."""
    rows: Floats
    events: Floats
    names: tuple[str, ...]
    effective: EffectiveRates | None = None
    """Under a design, the same groups' rates and effective sample sizes."""

    @classmethod
    def of(cls, table: ContingencyTable, among: Bools, is_event: Bools, rate: str | int) -> Self:
        members, effective = table.members[among, GROUPS], None
        if table.design:
            is_defined = ~np.isnan(table.effective(rate).rates[GROUPS])
            members = members & is_defined
            effective = table.effective(rate).take(np.flatnonzero(is_defined))
        grouped = members.any(axis=1)
        rows = table.counts[among][grouped]
        occupied = members[grouped][:, members.any(axis=0)]
        names = tuple(table.names[at] for at in np.flatnonzero(members.any(axis=0)))
        events = rows * is_event[among][grouped]
        return cls(occupied.astype(np.float64), rows, events, names, effective)

    @classmethod
    def false_positives(cls, table: ContingencyTable) -> Self:
        flagged = table.scheme.flagged
        return cls.of(table, ~flagged[table.labels], flagged[table.predictions[:, 0]], "fpr")

    @classmethod
    def true_positives(cls, table: ContingencyTable) -> Self:
        flagged = table.scheme.flagged
        return cls.of(table, flagged[table.labels], flagged[table.predictions[:, 0]], "recall")

    @classmethod
    def correct(cls, table: ContingencyTable, label: int) -> Self:
        return cls.of(table, table.labels == label, table.predictions[:, 0] == label, label)

    @property
    def is_comparable(self) -> bool:
        return bool(self.members.shape[1] >= 2)

    def shared(self, counts: Floats) -> Floats:
        """Groups × groups: how many of the counted rows each pair has in common."""
        return (self.members.T * counts) @ self.members

    @cached_property
    def shared_rows(self) -> Floats:
        return self.shared(self.rows)

    @cached_property
    def shared_events(self) -> Floats:
        return self.shared(self.events)

    def sides(self, minority: Sequence[str]) -> tuple[Bools, Bools] | None:
        """Which groups are the minority, and which the rest. None unless both have rows."""
        inside = np.array([name in minority for name in self.names], dtype=bool)
        return None if inside.all() or not inside.any() else (inside, ~inside)


def contrast(outcomes: Outcomes, minority: Sequence[str]) -> Estimate | None:
    """The mean rate of the minority's groups less that of the others, with Newcombe's interval.

    Each side is treated as one sample of its effective size. A bootstrap would add a prior for
    each group, and those would drag a side of many small groups towards 50%.
    """
    if not (sides := outcomes.sides(minority)):
        return None
    if effective := outcomes.effective:
        shares = np.array([side / side.sum() for side in sides])
        means = [_effective_mean(each, effective) for each in shares]
        weights = shares / np.sqrt(effective.sizes.min(axis=0))
        covariance = weights @ effective.correlation @ weights.T
    else:
        # What each cell's rows weigh in each side's mean rate.
        sizes = outcomes.rows @ outcomes.members
        weights = np.array([outcomes.members @ (side / side.sum() / sizes) for side in sides])
        means = [_mean_rate(each, outcomes) for each in weights]
        covariance = (weights * outcomes.rows) @ weights.T
    (first, low, high), (second, other_low, other_high) = means
    correlation = covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])
    below = difference_reach(first - low, other_high - second, correlation)
    above = difference_reach(high - first, second - other_low, correlation)
    low, high = np.clip([first - second - below, first - second + above], -1, 1).tolist()
    return Estimate(first - second, low, high)


def _mean_rate(weights: Floats, outcomes: Outcomes) -> tuple[float, float, float]:
    """A weighted rate and its bounds, from its effective sample size."""
    rate, size = min(float(weights @ outcomes.events), 1.0), 1 / (weights**2 @ outcomes.rows)
    # A rate that rests on an event in a tiny group is worth fewer rows still (Fay and Feuer, 1997).
    sizes = np.array(
        [
            min(size, (weights @ counts) / (weights**2 @ counts)) if weights @ counts else size
            for counts in (outcomes.events, outcomes.rows - outcomes.events)
        ]
    )
    low, high = cautious_bounds(rate * sizes, sizes, ALPHA / 2, FEW_FOR_ONE_RATE)
    return rate, float(low[0]), float(high[1])


def _effective_mean(shares: Floats, effective: EffectiveRates) -> tuple[float, float, float]:
    """As `_mean_rate`, from each group's share of the mean and its effective sizes."""
    rate = min(float(shares @ effective.rates), 1.0)
    weights = shares / np.sqrt(effective.sizes)
    sizes = 1 / (weights @ effective.correlation * weights).sum(axis=1)
    parts = np.array([effective.rates, 1 - effective.rates])
    sizes = np.fmin(sizes, ratio(parts @ shares, (parts * weights**2).sum(axis=1)))
    low, high = cautious_bounds(rate * sizes, sizes, ALPHA / 2, FEW_FOR_ONE_RATE)
    return rate, float(low[0]), float(high[1])


def spread(outcomes: Outcomes, alpha: float) -> Estimate | None:
    """The highest rate less the lowest, from Newcombe's intervals for every pair at once.

    Resampling the spread itself would never reach zero, however equal the groups were.
    """
    if not outcomes.is_comparable:
        return None
    tail = alpha / (len(outcomes.names) * (len(outcomes.names) - 1))
    if effective := outcomes.effective:
        rates, correlation = effective.rates, effective.correlation
        low, high = effective.bounds(tail, FEW_AMONG_MANY_RATES)
    else:
        rows, events = outcomes.shared_rows, outcomes.shared_events
        sizes, correct = np.diag(rows), np.diag(events)
        rates = correct / sizes
        low, high = cautious_bounds(correct, sizes, tail)
        covariance = events * (1 - np.add.outer(rates, rates)) + rows * np.outer(rates, rates)
        scale = np.sqrt(np.outer(correct * (1 - rates), correct * (1 - rates)))
        correlation = np.divide(covariance, scale, out=np.eye(len(rates)), where=scale > 0)
    slack = difference_reach((rates - low)[:, None], (high - rates)[None, :], correlation)
    lowest = (np.subtract.outer(rates, rates) - slack)[~np.eye(len(rates), dtype=bool)]
    # The upper bound of a − b is minus the lower bound of b − a.
    return Estimate(float(np.ptp(rates)), float(max(lowest.max(), 0)), float(min(-lowest.min(), 1)))


def equal_rates_p_value(strata: list[Outcomes]) -> float | None:
    """A permutation test that, within each stratum, all groups have one rate.

    The statistic is Pearson's, extended to groups that share rows. Permuting keeps it valid for
    tiny groups, where the chi-squared approximation is not.
    """
    strata = [stratum for stratum in strata if stratum.is_comparable]
    if not strata:
        return None
    random = np.random.default_rng(0)
    statistics = np.sum([_under_the_null(each, random) for each in strata], axis=0)
    return float(np.mean(statistics >= statistics[0] - 1e-9))


def _under_the_null(outcomes: Outcomes, random: np.random.Generator) -> Floats:
    """Pearson's statistic: as observed, and then as if the groups were equal."""
    if outcomes.effective:
        return _simulated(outcomes.effective, random)
    return _pearson(outcomes, _permuted_rates(outcomes, random))


def _simulated(effective: EffectiveRates, random: np.random.Generator) -> Floats:
    """Rows with a design cannot be permuted, so each group is drawn as a binomial sample.

    The draws use the rate among the sampled rows, where events may be commoner than in the
    traffic, because a weighted rate of a few rows is biased and a plain count is not. They are then
    reordered to have the groups' correlation (Iman and Conover).
    """
    rates, tilt = effective.rates, effective.steps[1] / effective.steps[0]

    def as_sampled(rate: Floats | float) -> Floats:
        return np.asarray(tilt * rate / (1 - rate + tilt * rate))

    both = effective.sizes * (1 - rates + tilt * rates) ** 2 / tilt
    low, high = 1e-9, 1 - 1e-9
    for _ in range(40):
        pooled = (low + high) / 2
        sizes, chances = np.where(rates > pooled, both[0], both[1]), as_sampled(pooled)
        low, high = (pooled, high) if sizes @ (as_sampled(rates) - chances) > 0 else (low, pooled)
    whole = np.maximum(np.ceil(sizes - 0.01), 1).astype(np.int64)
    shape = _PERMUTATIONS, len(sizes)
    drawn = np.sort(np.asarray(random.binomial(whole, chances, shape)) / whole, axis=0) - chances
    normal = _correlated_normals(effective.correlation, random)
    drawn = np.take_along_axis(drawn, normal.argsort(axis=0).argsort(axis=0), axis=0)
    spread = chances * (1 - chances)
    shifts = np.vstack([as_sampled(rates) - chances, drawn * np.sqrt(whole / sizes)]) / spread
    shifts -= np.average(shifts, axis=1, weights=sizes * spread, keepdims=True)
    return np.asarray(shifts**2 @ (sizes * spread))


def _permuted_rates(outcomes: Outcomes, random: np.random.Generator) -> Floats:
    """Each group's rate as observed, and then under each permutation."""
    rows, total = outcomes.rows.astype(int), int(outcomes.events.sum())
    events = [outcomes.events @ outcomes.members] * (1 + _PERMUTATIONS)
    if 0 < total < rows.sum() and len(rows) > MANY_CELLS:
        events[1:] = [_events_among_many_cells(outcomes, random)]
    elif 0 < total < rows.sum():
        events[1:] = [
            random.multivariate_hypergeometric(rows, total, size) @ outcomes.members
            for size in batch_sizes(_PERMUTATIONS, len(rows))
        ]
    return np.asarray(np.vstack(events) / (outcomes.rows @ outcomes.members))


def _events_among_many_cells(outcomes: Outcomes, random: np.random.Generator) -> Floats:
    """Permutations × groups: how many events fall in each group, when groups overlap in many ways.

    The rows of small groups are really permuted. What all the other rows add to each group is
    drawn from the normal distribution that has the mean and covariance of a permutation.
    """
    rows, members = outcomes.rows.astype(int), outcomes.members
    sizes, total = outcomes.rows @ members, int(outcomes.events.sum())
    # Placing the rarer outcome settles the other, and takes fewer draws.
    rarer = min(total, rows.sum() - total)
    is_small = sizes * rarer / rows.sum() < _EVENTS_FOR_NORMAL
    small_rows = rows * (members @ is_small > 0)
    other_rows, others = rows - small_rows, rows.sum() - small_rows.sum()
    in_small = random.hypergeometric(small_rows.sum(), others, rarer, _PERMUTATIONS)

    ends, placed = small_rows.cumsum(), np.zeros((_PERMUTATIONS, len(sizes)))
    for at in np.flatnonzero(in_small):
        chosen = random.choice(ends[-1], in_small[at], replace=False)
        placed[at] = members[ends.searchsorted(chosen, "right")].sum(axis=0)
    if others:
        shares, left = other_rows @ members / others, (rarer - in_small)[:, None]
        covariance = outcomes.shared(other_rows) / others - np.outer(shares, shares)
        noise = _correlated_normals(covariance, random)
        placed += left * shares + np.sqrt(left * (others - left) / max(others - 1, 1)) * noise
    return placed if rarer == total else sizes - placed


def _correlated_normals(covariance: Floats, random: np.random.Generator) -> Floats:
    """Permutations × groups. The covariance may be singular, as when two groups are the same."""
    values, vectors = np.linalg.eigh(covariance)
    independent = random.standard_normal((_PERMUTATIONS, len(values)))
    return np.asarray(independent @ (vectors * values.clip(0) ** 0.5) @ vectors.T)


def _pearson(outcomes: Outcomes, rates: Floats) -> Floats:
    pooled = outcomes.events.sum() / outcomes.rows.sum()
    if pooled in (0, 1):
        return np.zeros(len(rates))
    shared = outcomes.shared_rows
    sizes = np.diag(shared)
    neighbours = np.diff(np.eye(len(sizes)), axis=0)
    covariance = neighbours @ (shared / np.outer(sizes, sizes)) @ neighbours.T
    steps = rates @ neighbours.T
    precision = np.linalg.pinv(covariance * pooled * (1 - pooled), rcond=1e-12, hermitian=True)
    return np.asarray((steps @ precision * steps).sum(axis=1))


def holm(
    p_values: Sequence[float | None], shares: Sequence[float] | None = None
) -> list[float | None]:
    """Holm's adjusted p-values, however the tests depend on each other. None is no test.

    `shares` divides the chance of a false alarm unequally among the tests.
    """
    shares = shares or [1.0] * len(p_values)
    tests = sorted((p / shares[at], at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest, left = 0.0, sum(shares[at] for _, at in tests)
    for value, at in tests:
        adjusted[at] = highest = min(1.0, max(highest, value * left))
        left -= shares[at]
    return adjusted
