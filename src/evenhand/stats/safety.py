"""The chance that a change of decisions breaks a limit on harm in new traffic.

This is the safety test of a Seldonian algorithm (Thomas and others, "Preventing undesirable
behavior of intelligent machines"), in Bayesian form. Each group's rows lie in four cells, by their
label and by whether they were flagged before. A candidate changes a share of each cell. That share
has a Beta posterior. Its prior is centred on the share in all rows, moved by how the cell's risks
rank among everyone's. Each limit is a smooth function of the cells, so its posterior follows from
their first three cumulants.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, softmax

from evenhand.arrays import Bools, Floats, Ints, numbered, sums_by
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import (
    GROUPS,
    OVERALL,
    UNGROUPED,
    ConfusionCounts,
    sums_by_group,
    with_totals,
)
from evenhand.stats.harm import VIABLE_FALL, HarmRules, LimitedRate, Limits

SLACK = 0.01
"""The guarantee is against passing a limit by more than this."""
RISK = 0.05
"""The highest chance of that, for any one limit. benchmarks/repair_safety.py measures the whole."""
FEWEST_ROWS = 10
"""A rate on fewer rows is tested only as part of all the small groups together."""

# The chances of all the limits may add up to this many times the risk. The sum overstates the
# chance of any failure: the limits fail together, and each group's prior is wider than its truth.
_ALL_LIMITS = 2.5
# The guarantee covers groups with 5% of the traffic, which a sample may show as a little less.
_LARGE_SHARE = 0.045
# The prior of a cell weighs this many rows, plus this share of the cell's own, up to a most.
_PRIOR_ROWS, _PRIOR_SHARE, _MOST_PRIOR_ROWS = 10.0, 0.25, 100.0
# Among dozens of small groups one always looks harmed by chance, so their prior weighs more.
_SMALL_PRIOR_ROWS = 40.0
# A cell with this many rows is believed half way about how its risks differ from everyone's.
_SHIFT_ROWS = 4.0
# Every limit is also kept on average, to within this. It is above zero because the prior expects
# some harm even where none was seen.
_EXPECTED_EXCESS, _CUSHIONED_EXCESS = 0.005, 0.001
# With fewer harmless rows, a group's FPR is too noisy to steer by.
_FEWEST_TO_LEAD = 20
# A group whose FPR is this far below the worst still counts a third as much.
_NEARLY = 0.05
# How much the FPR of all rows counts, beside that of the worst-off group.
_OVERALL_WEIGHT = 0.2
# Losing 1% of the user's recall has to buy this many percent of the objective. The budget is then
# not spent for next to nothing, and a gate can see that it was kept.
_RECALL_WEIGHT = 1.5
_SMALL_GROUPS = "the small groups together"
_STEP, _TINY = 1e-4, 1e-12


@dataclass(frozen=True)
class Outlook:
    """What to expect of some candidates in new traffic. The first axis is the candidates."""

    group_fprs: Floats
    """Candidates × the groups with enough harmless rows to steer by."""
    fpr: Floats
    recall: Floats
    strains: Floats
    """Candidates × limits: how much of what is allowed each limit takes. Above 1 is too much."""
    is_safe: Bools

    @property
    def worst_fpr(self) -> Floats:
        return self.group_fprs.max(axis=-1) if self.group_fprs.shape[-1] else self.fpr

    @property
    def objective(self) -> Floats:
        return objective(self.group_fprs, self.fpr)

    def helps(self, unchanged: "Outlook") -> Bools:
        """Whether each candidate gains enough to be worth a change."""
        falls = self.objective < (1 - VIABLE_FALL) * unchanged.objective
        return np.asarray(falls & (self.worst_fpr <= unchanged.worst_fpr + _TINY))

    def costs(self, unchanged: "Outlook") -> Floats:
        """Of the candidates that help and are safe, the one with the lowest cost is the best."""
        lost = (1 - self.recall / np.maximum(unchanged.recall, _TINY)).clip(min=0)
        return np.asarray(self.objective + _RECALL_WEIGHT * lost * unchanged.objective)


def objective(group_fprs: Floats, overall_fpr: Floats) -> Floats:
    """What a search minimises: first the worst-off group's FPR, and then that of all rows.

    A group that is nearly the worst in a sample may be the worst in truth, so it counts too.
    """
    if not group_fprs.shape[-1]:
        return overall_fpr
    worst = (group_fprs * softmax(group_fprs / _NEARLY, axis=-1)).sum(axis=-1)
    return np.asarray(worst + _OVERALL_WEIGHT * overall_fpr)


def leaders_by(harmless_rows: Floats) -> Bools:
    """The groups whose FPRs a search steers by, from how many harmless rows each has."""
    return np.asarray(harmless_rows >= min(_FEWEST_TO_LEAD, max(harmless_rows.max(initial=0), 1)))


@dataclass(frozen=True)
class _Cells:
    """The labelled rows, in arrays of (groups + 2) × label × flagged before."""

    adder: sparse.csr_array
    """Multiplied by a mask of rows, it gives each cell's weight, and then its squared weight."""
    sizes: Floats
    clustering: Floats
    """How many times the variance is that of separate rows."""
    units: Floats
    """The weight of one effective row."""
    shifts: Floats
    """How much nearer to a change the cell's risks are than everyone's, in standard deviations."""

    @classmethod
    def of(cls, before: Predictions, members: Bools, risks: Floats, growth: float) -> Self:
        weights, shape = before.mass / before.mass.mean(), (members.shape[1], 2, 2)
        (rows, groups), sides = members.nonzero(), 2 * before.is_positive + before.flags
        places = rows, 4 * groups + sides[rows]
        cells = sparse.csr_array((weights[rows], places), shape=(len(before), 4 * shape[0]))
        adder = sparse.hstack([cells, cells.multiply(weights[:, None])]).T.tocsr()
        sizes, squares = adder.sum(axis=1).reshape(2, *shape)
        scores, clustering = _normal_scores(risks, sides, weights), np.full(shape, 1 / growth)
        if before.clusters is not None:
            clustering *= _design_effects(cells, before.clusters, scores).reshape(shape)
        units = clustering * np.maximum(squares, _TINY) / np.maximum(sizes, _TINY)
        means = (scores @ cells).reshape(shape) / np.maximum(sizes, _TINY)
        # High risks gain a flag, and low ones lose it.
        shifts = (means - means[OVERALL]) * [1, -1] * sizes / (sizes + _SHIFT_ROWS * units)
        return cls(adder, sizes, clustering, units, shifts)

    @property
    def rows(self) -> Floats:
        """Effective rows."""
        return self.sizes / self.units

    def posterior(self, changed: Floats, squares: Floats, is_large: Bools) -> tuple[Floats, Floats]:
        """Each cell's expected weight that stays and that changes, and that of one row in each."""
        rows, seen = np.maximum(self.rows, _TINY), changed / np.maximum(self.sizes, _TINY)
        # Where any flag was dropped, or any added, one of the other label may be too: half a row.
        half = 0.5 * changed[:, [OVERALL]].any(axis=2, keepdims=True)
        usual = (seen[:, [OVERALL]] * rows[OVERALL] + half) / (rows[OVERALL] + 2 * half)
        usual = ndtr(ndtri(usual.clip(0, 1)) + self.shifts)
        least = np.where(is_large, 0, _SMALL_PRIOR_ROWS)[:, None, None]
        prior = (_PRIOR_ROWS + _PRIOR_SHARE * rows).clip(least, _MOST_PRIOR_ROWS)
        # The prior comes from the other rows, so it cannot weigh more than they do.
        prior = np.minimum(prior, (rows[OVERALL] - rows).clip(min=0))
        shares = np.where(prior > _TINY, (seen * rows + usual * prior) / (rows + prior), usual)
        # The changed rows may be heavier than the rest of their cell.
        heavy = np.maximum(self.units, self.clustering * squares / np.maximum(changed, _TINY))
        units = np.stack([np.broadcast_to(self.units, heavy.shape), heavy], axis=-1)
        units *= np.where(self.sizes > 0, rows / (rows + prior + 1), 1)[..., None]
        return self.sizes[..., None] * np.stack([1 - shares, shares], axis=-1).clip(0, 1), units


class SafetyTest:
    """For decisions with two sides, on rows that no candidate was fitted on."""

    def __init__(
        self, before: Predictions, risks: Floats, limits: Limits, growth: float = 1.0
    ) -> None:
        """Prepare to test changes to the decisions of `before`, which has two classes.

        `risks` ranks the rows as the candidates do. `growth` counts each row that many times, for
        a fold that stands in for all the rows.
        """
        names, members, self._is_large = _tested_groups(before)
        self._cells = cells = _Cells.of(before, members, risks, growth)
        baseline = _confusions(np.stack([cells.sizes, 0 * cells.sizes], axis=-1))[0]
        self._rules = HarmRules(names, before.scheme.classes, "fpr", limits, baseline)
        limited = self._rules.limited
        self._columns = [_column_of(each, names) for each in limited]
        harmless, abusive = cells.rows.sum(axis=2).T
        under = {"fpr": harmless, "recall": abusive, "f1": np.minimum(harmless, abusive)}
        sizes = [under[each.rate][at] for each, at in zip(limited, self._columns, strict=True)]
        self._is_guaranteed = self._is_large[self._columns]
        self._is_tested = self._is_guaranteed | (np.array(sizes) >= FEWEST_ROWS)
        self._is_cushioned = self._is_guaranteed & [each.rate != "fpr" for each in limited]
        # Flagged rows alone cannot show which group is worst off, so the search then goes by all.
        is_named = cells.sizes[OVERALL, 0, 0] > 0 and [name != _SMALL_GROUPS for name in names]
        self._leaders = leaders_by(harmless[GROUPS] * is_named)

    @property
    def limited(self) -> list[LimitedRate]:
        return self._rules.limited

    @cached_property
    def unchanged(self) -> Outlook:
        return self.outlook(np.zeros((1, 2, *self._cells.sizes.shape)))

    def count(self, changed: Iterable[Bools]) -> Floats:
        """What `outlook` takes, from the rows that each candidate changes. Counts add up."""
        sums = np.array([self._cells.adder @ rows for rows in changed])
        return sums.reshape(-1, 2, *self._cells.sizes.shape)

    def outlook(self, counts: Floats, risk: float = RISK) -> Outlook:
        masses, units = self._cells.posterior(counts[:, 0], counts[:, 1], self._is_large)
        before, after = _confusions(masses)
        expected = self._rules.excesses(before, after)
        # Most candidates pass some limit on average, which settles the matter at less cost.
        is_past = (expected > _EXPECTED_EXCESS) & self._is_tested
        hopeful = ~is_past.any(axis=-1)
        variances, thirds = np.zeros((2, *expected.shape))
        variances[hopeful], thirds[hopeful] = self._cumulants(
            masses[hopeful], units[hopeful], expected[hopeful]
        )
        chances = _upper_tail(SLACK - expected, variances, thirds) * self._is_guaranteed
        # With many rows the slack alone would let a candidate sit on a limit, or just past it.
        cushioned = expected + np.sqrt(variances) * self._is_cushioned
        tolerated = np.where(self._is_cushioned, _CUSHIONED_EXCESS, _EXPECTED_EXCESS)
        drifts = cushioned / tolerated * self._is_tested
        strains, fprs = np.maximum(chances / risk, drifts) + is_past / risk, after.rate("fpr")
        return Outlook(
            group_fprs=fprs[:, GROUPS][:, self._leaders],
            fpr=fprs[:, OVERALL],
            recall=after.rate("recall")[:, OVERALL],
            strains=strains,
            is_safe=(chances.sum(axis=-1) <= _ALL_LIMITS * risk) & (strains <= 1).all(axis=-1),
        )

    def _cumulants(self, masses: Floats, units: Floats, expected: Floats) -> tuple[Floats, Floats]:
        """The second and third of each limit's excess, where each cell's weight is a Gamma."""
        variances, thirds = np.zeros((2, *expected.shape))
        # No limit depends on two groups, so a step in every group's cell at once gives each slope.
        for cell in np.ndindex(2, 2, 2):
            at, stepped = (..., *cell), masses.copy()
            stepped[at] += _STEP * units[at]
            slopes = (self._rules.excesses(*_confusions(stepped)) - expected) / _STEP
            rows = (masses[at] / units[at])[:, self._columns]
            variances += slopes**2 * rows
            thirds += 2 * slopes**3 * rows
        return variances, thirds


def _tested_groups(rows: Predictions) -> tuple[list[str], Bools, Bools]:
    """The groups' names, the rows × groups with the totals, and which the guarantee covers."""
    groups = rows.groups
    patterns = with_totals(groups.padded_patterns)
    sizes, masses = sums_by_group(groups), sums_by_group(groups, rows.mass)
    is_large = masses >= _LARGE_SHARE * masses[OVERALL]
    kept = np.flatnonzero((is_large | (sizes >= FEWEST_ROWS))[GROUPS])
    in_small = patterns[:, GROUPS][:, ~is_large[GROUPS]].any(axis=1)
    members = np.column_stack([patterns[:, kept], in_small, patterns[:, UNGROUPED:]])[groups.codes]
    names = [*(groups.names[at] for at in kept), _SMALL_GROUPS]
    return names, members, np.concatenate([is_large[kept], [False], is_large[UNGROUPED:]])


def _column_of(limited: LimitedRate, names: list[str]) -> int:
    if limited.group is not None:
        return names.index(limited.group)
    return UNGROUPED if limited.scope == "ungrouped" else OVERALL


def _normal_scores(risks: Floats, sides: Ints, weights: Floats) -> Floats:
    """Each row's rank among those with its label and decision, on the scale of a normal."""
    scores = np.zeros(len(risks))
    for side in np.unique(sides):
        own = sides == side
        places = numbered(risks[own])
        masses = sums_by(places, weights[own]) + _TINY
        scores[own] = ndtri((masses.cumsum() - masses / 2) / masses.sum()).clip(-3, 3)[places]
    return scores


def _design_effects(cells: sparse.csr_array, clusters: Ints, ranks: Floats) -> Floats:
    """For each cell: how many times the variance of its mean rank is that of separate rows."""
    means = (ranks @ cells) / np.maximum(cells.sum(axis=0), _TINY)
    terms = cells.tocoo(copy=True)
    terms.data *= ranks[terms.row] - means[terms.col]
    codes = numbered(clusters)
    totals = sparse.csr_array((terms.data, (codes[terms.row], terms.col)), shape=terms.shape)
    together, apart = (each.power(2).sum(axis=0) for each in (totals, terms))
    return np.asarray(np.maximum(together / np.maximum(apart, _TINY), 1))


def _confusions(masses: Floats) -> tuple[ConfusionCounts, ConfusionCounts]:
    """Before and after, from (…, groups, label, flagged before, changed)."""
    support = masses.sum(axis=(-1, -2))

    def confusion(flags: Floats) -> ConfusionCounts:
        correct = np.stack([support[..., 0] - flags[..., 0], flags[..., 1]], axis=-1)
        predicted = np.stack([(support - flags).sum(axis=-1), flags.sum(axis=-1)], axis=-1)
        return ConfusionCounts(np.array([False, True]), support, correct, flags, predicted)

    kept, dropped, added = masses[..., 1, 0], masses[..., 1, 1], masses[..., 0, 1]
    return confusion(kept + dropped), confusion(kept + added)


def _upper_tail(room: Floats, variances: Floats, thirds: Floats) -> Floats:
    """The chance of being more than `room` above the mean, by Wilson and Hilferty's cube root."""
    errors = np.sqrt(np.maximum(variances, _TINY))
    # A tail that is lighter than the normal's is not relied on.
    skews = (thirds / errors**3).clip(1e-3, 2)
    z = 6 / skews * (np.cbrt(1 + skews * room / errors / 2) - 1) + skews / 6
    return np.asarray(ndtr(-z))
