"""Groups' rates in a weighted, stratified or clustered sample, and their effective sample sizes.

An event is a row that counts towards a rate, such as a false positive for the FPR. A heavy row is
one with a large sampling weight.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.stats.design import Design
from evenhand.stats.intervals import (
    ALPHA,
    FEW_FOR_ONE_RATE,
    Z_95,
    Estimate,
    cautious_bounds,
    ratio,
    wilson_bounds,
    z_value,
)

_UNSEEN_ROWS = Z_95**2
"""If a sample has no events, Wilson's interval allows that it missed about this many."""
_FEW_EVENTS = 10
_ROWS_TO_TRUST = 20


@dataclass(frozen=True)
class Question:
    """Which cells a rate is taken over, and which of them count towards it."""

    members: Bools
    """Cells × groups."""
    among: Bools
    is_event: Bools
    conditions_on_label: bool
    """Whether the label picks the rows and the decision the events, as in an FPR or a recall."""

    def total(self, values: Floats, chosen: Bools) -> Floats:
        return np.asarray((values * chosen) @ self.members)


@dataclass(frozen=True)
class EffectiveRates:
    """Arrays with an entry for each group. A rate that is undefined or unknown is NaN."""

    rates: Floats
    covariance: Floats
    """Groups × groups: the linearised covariance of the rates, as a survey package gives it."""
    sizes: Floats
    """2 × groups: the effective sample sizes for the lower bound, and for the upper bound."""
    seen: Floats
    """2 × groups: how many independent events, and non-events, the rate rests on."""
    steps: Floats
    """2 × groups: how much one more sampled event, or non-event, adds to the weighted total."""
    limits: Floats
    """2 × groups: where a rate cannot be known, the least and the most that it could be."""

    @classmethod
    def of(cls, design: Design, question: Question) -> Self:
        mass, squares = design.by_cell(design.weights), design.by_cell(design.squares)
        among, is_event = question.among, question.is_event
        total = question.total(mass, among)
        rates = np.minimum(ratio(question.total(mass, among & is_event), total), 1)
        inside = question.members & among[:, None]
        influence = np.nan_to_num(inside * ratio(is_event[:, None] - rates, total))
        covariance = design.covariance(influence)
        spread, kish = rates * (1 - rates), ratio(total**2, question.total(squares, among))
        # The weight of a typical event and of a typical non-event, even if none was sampled.
        sides = (is_event, ~is_event) if question.conditions_on_label else (among, among)
        typical = [_typical_weight(design, question, side) for side in sides]
        # A few events can all have small weights by chance, which would understate the variance.
        hidden = sum(
            (mass * part) @ influence**2 * _typical_weight(design, question, part, expected)
            - (squares * part) @ influence**2
            for part, expected in zip((among & is_event, among & ~is_event), typical, strict=True)
        )
        variances = np.maximum(np.diag(covariance) + hidden, 1e-300)
        unseen = ratio(total, np.where(rates == 0, *typical))
        sizes = np.where(spread > 0, spread / variances, unseen)
        parts = [question.members & (among & side)[:, None] for side in (is_event, ~is_event)]
        seen = np.nan_to_num(
            [ratio((mass @ each) ** 2, design.unit_squares(each)) for each in parts]
        )
        if design.clusters is not None:
            unclustered = np.where(
                spread > 0, ratio(spread, squares @ influence**2 + hidden), unseen
            )
            clusters = ratio(total**2, design.unit_squares(inside))
            sizes = _with_few_clusters(sizes, unclustered, kish, clusters, seen.min(axis=0))
        steps = np.array(typical)
        if question.conditions_on_label and design.strata.any():
            # Strata can all but fix a total, however heavy its rows are.
            steps *= [[_share_left_to_chance(design, each[:, :-1])] for each in parts]
        reach = _relabelled(question, mass, rates, typical)
        sizes = np.fmin(sizes, _size_to_reach(rates, reach))
        if (saved := design.saved_by_proxy(influence)).any():
            # A good proxy's mistakes are few, and a sample that holds too few of them also shows
            # too little noise. So half of the unseen rows add to the variance on each side, as in
            # Agresti and Coull's interval, but never more than the proxy saved.
            doubt = np.minimum(saved, (reach - rates) ** 2 / _UNSEEN_ROWS / 2)
            sizes = np.fmin(sizes, np.where(spread > 0, spread / (variances + doubt), np.nan))
        return cls(rates, covariance, sizes, seen, steps, np.full_like(sizes, np.nan))

    def beside_unknown(self, known: tuple[Question, Floats], rest: tuple[Question, Floats]) -> Self:
        """Allow for unlabelled rows that have no labelled row like them.

        `known` is the question and the cells' weights for the labelled rows, and `rest` for these.
        If these could move a rate by less than its noise does, they only widen its interval.
        Otherwise the rate becomes unknown.
        """
        (question, mass), (other, unknown) = known, rest
        total, sides = question.total(mass, question.among), (~other.is_event, other.is_event)
        seen = np.array(
            [question.total(mass, side) for side in (~question.is_event, question.is_event)]
        )
        if not question.conditions_on_label:
            sides, seen = (other.among, other.among), np.array([total, total])
        against, towards = unseen = np.array([other.total(unknown, side) for side in sides])
        low, high = np.nan_to_num(self.bounds(ALPHA / 2, FEW_FOR_ONE_RATE))
        limits = np.array(
            [ratio(low * total, total + against), ratio(high * total + towards, total + towards)]
        )
        limits = np.where(np.isnan(limits), [[0], [1]], limits)
        is_touched = (unseen > 0).any(axis=0)
        is_vague = limits[1] - limits[0] > 2 * (high - low)
        is_unknown = is_touched & (is_vague | ((unseen > 0) & (seen == 0)).any(axis=0))
        widened = np.fmin(self.sizes, _size_to_reach(self.rates, limits))
        return replace(
            self,
            rates=np.where(is_unknown, np.nan, self.rates),
            sizes=np.where(is_touched, widened, self.sizes),
            limits=np.where(is_unknown, limits, np.nan),
        )

    @property
    def is_unknown(self) -> Bools:
        return np.asarray(~np.isnan(self.limits[0]))

    @property
    def effective_rows(self) -> Floats:
        """The lesser of the two sizes, and 0 where there is no rate."""
        return np.where(np.isnan(self.rates), 0, np.maximum(self.sizes.min(axis=0).round(), 1))

    @property
    def correlation(self) -> Floats:
        errors = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        # A variance this small is a rounding error in a variance of 0.
        errors[errors < 1e-7 * errors.max(initial=0)] = 0
        found = np.nan_to_num(ratio(self.covariance, np.outer(errors, errors)))
        # An effective size can allow for more noise than the variance shows. That extra noise is
        # assumed to be independent between groups, so it weakens their correlation.
        shown = np.nan_to_num(
            ratio(errors, np.sqrt(self.rates * (1 - self.rates) / self.sizes.max(axis=0)))
        ).clip(0, 1)
        found = found.clip(-1, 1) * np.outer(shown, shown)
        np.fill_diagonal(found, 1)
        return np.asarray(found)

    def take(self, groups: Ints) -> Self:
        covariance = self.covariance[np.ix_(groups, groups)]
        pairs = (each[:, groups] for each in (self.sizes, self.seen, self.steps, self.limits))
        return type(self)(self.rates[groups], covariance, *pairs)

    def bounds(self, tail: float, few: int) -> Floats:
        """2 × groups: the lower and the upper bounds that each leave `tail` beyond them."""
        ends = []
        for end, sizes in enumerate(self.sizes):
            # Whether events are few goes by how many were seen. The effective count can be small
            # merely because heavy non-events are noisy.
            counts, is_few = (self.rates * sizes, sizes), self.seen[end] <= few + 0.5
            cautious, plain = (
                cautious_bounds(*counts, tail, few),
                wilson_bounds(*counts, z_value(tail)),
            )
            ends.append(np.where(is_few, cautious[end], plain[end]))
        return np.array([np.minimum(ends[0], self.rates), np.maximum(ends[1], self.rates)])

    def estimates(self) -> list[Estimate | None]:
        rows = np.vstack([self.rates, self.bounds(ALPHA / 2, FEW_FOR_ONE_RATE)]).T.tolist()
        return [None if np.isnan(row[0]) else Estimate(*row) for row in rows]


def _typical_weight(
    design: Design, question: Question, chosen: Bools, expected: Floats | None = None
) -> Floats:
    """The typical weight of each group's chosen rows: the sum of squared weights over their sum.

    A group with few such rows may have only light ones by chance, so its figure is raised towards
    `expected`. By default that is the typical weight of the chosen rows in all groups.
    """
    rows, mass, squares = map(design.by_cell, (design.rows, design.weights, design.squares))
    if expected is None:
        cells = chosen if mass[chosen].any() else np.ones_like(chosen)
        expected = ratio(squares[cells].sum(), mass[cells].sum())
    own = ratio(question.total(squares, chosen), question.total(mass, chosen))
    doubt = _ROWS_TO_TRUST * design.unevenness
    pull = doubt / np.maximum(doubt + question.total(rows, chosen), 1)
    return np.where(np.isnan(own), expected, own * np.maximum(expected / own, 1) ** pull)


def _share_left_to_chance(design: Design, members: Bools) -> float:
    """The share of the variance in the groups' totals that the strata do not remove.

    It is pooled over the groups, since a small group's own share is too noisy.
    """
    left = np.trace(design.covariance(members.astype(np.float64)))
    whole = (design.by_cell(design.squares) @ members).sum()
    return float(np.clip(left / whole, 0.01, 1)) if whole else 1.0


def discounted(sizes: Floats, clusters: Floats) -> Floats:
    """Sample sizes that allow for a variance having been estimated from this many clusters."""
    from scipy.special import stdtrit

    t = stdtrit(np.maximum(clusters - 1, 0.1), 1 - ALPHA / 2)
    # A single cluster shows no variance, and is worth one row.
    worth = np.where(clusters > 1 + 1e-6, sizes * (1 - 1 / clusters) * (Z_95 / t) ** 2, 0)
    return np.asarray(np.maximum(worth, np.minimum(sizes, clusters)))


def _with_few_clusters(
    sizes: Floats, unclustered: Floats, rows: Floats, clusters: Floats, events: Floats
) -> Floats:
    """Few clusters, or few with an event, say little of how alike the rows of a cluster are.

    So a group with few events is taken to be no less clustered than all the groups are.
    """
    others = rows / clusters - 1
    most = np.nansum(events * others)
    alike = np.nansum(events * (ratio(unclustered, sizes) - 1)) / most if most > 1e-9 else 1.0
    pooled = unclustered / (1 + np.clip(alike, 0, 1) * others)
    sizes = np.where((events < _FEW_EVENTS) & (others > 1e-9), np.minimum(sizes, pooled), sizes)
    return discounted(sizes, clusters)


def _relabelled(question: Question, mass: Floats, rates: Floats, typical: list[Floats]) -> Floats:
    """2 × groups: how far down and up a few rows with another label would take each rate.

    A variance does not show heavy rows that the sample happened to miss. For example, a review
    queue holds few of the many unflagged rows, and may miss the abuse among them.
    """

    def moved(cells: Bools, weight: Floats) -> Floats:
        there = question.total(mass, cells)
        return ratio(there * _UNSEEN_ROWS * weight, there + _UNSEEN_ROWS * weight)

    among, is_event = question.among, question.is_event
    total = question.total(mass, among)
    events = rates * total
    lost, gained = moved(among & is_event, typical[0]), moved(among & ~is_event, typical[1])
    if not question.conditions_on_label:
        return ratio(np.array([events - lost, events + gained]), total)
    joining, diluting = moved(~among & is_event, typical[0]), moved(~among & ~is_event, typical[1])
    low = np.fmin(ratio(events - lost, total - lost), ratio(events, total + diluting))
    high = np.fmax(ratio(events + joining, total + joining), ratio(events, total - gained))
    return np.array([low, high])


def _size_to_reach(rates: Floats, bounds: Floats) -> Floats:
    """The sample size at which Wilson's interval ends at these bounds. NaN for no distance."""
    distance, inner = np.abs(bounds - rates), np.clip(bounds, 1e-12, 1 - 1e-12)
    return ratio(Z_95**2 * inner * (1 - inner), np.where(distance > 1e-12, distance**2, 0))
