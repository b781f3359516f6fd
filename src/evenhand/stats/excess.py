"""Each group against everyone else: by how much its rate is worse, and whether beyond noise.

Everyone else is every row outside the group, so it takes in the rows that are in no group.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.stats.counts import FEWEST_TO_COMPARE, GROUPS, OVERALL, UNGROUPED, ContingencyTable
from evenhand.stats.equality import holm
from evenhand.stats.intervals import (
    ALPHA,
    FEW_AMONG_MANY_RATES,
    FEW_FOR_ONE_RATE,
    Estimate,
    cautious_bounds,
    difference_reach,
    ratio,
)

_FEWEST_OTHERS = 2 * FEWEST_TO_COMPARE
"""With `FEWEST_TO_COMPARE`, this keeps a finding from resting on two tiny groups."""
# Rows that share templates can make a difference far more exact than either of its rates.
_MOST_GAIN_FROM_PAIRING = 10


@dataclass(frozen=True)
class Contrast:
    """One rate of a group, beside the same rate of everyone else."""

    own: float
    others: Estimate
    excess: Estimate
    """How much worse the group's rate is: higher for an FPR, and lower for recall."""
    rows: tuple[int, int]
    """Under the group's rate, and under everyone else's. Under a design, what they are worth."""
    p_value: float | None
    """How often chance alone would make any group look so much worse. None if too small to test."""
    language: str = ""
    """The language in which that p-value was found, if not over all of them."""
    left_out: tuple[str, ...] = ()
    """The group's languages that are in neither rate, for having hardly any other rows."""

    @property
    def is_worse(self) -> bool:
        return self.p_value is not None and self.p_value <= ALPHA

    def to_dict(self) -> dict[str, Any]:
        others, excess = asdict(self.others), asdict(self.excess)
        found: dict[str, Any] = {"everyone_else": others, "excess": excess, "p_value": self.p_value}
        found |= {"languages_left_out": [*self.left_out]} if self.left_out else {}
        return found | ({"clearest_in": self.language} if self.language and self.is_worse else {})


@dataclass(frozen=True)
class Contrasts:
    """The contrasts of one rate, for each group that has the rate and has others to compare."""

    groups: dict[str, Contrast]
    widest: Estimate | None
    """The largest excess, or 0 if no group is worse. Its interval allows for every group."""
    together: Contrast | None = None
    """The groups that the user named, as one, if there are several."""
    named: tuple[str, ...] = ()
    languages: "dict[str, Contrasts]" = field(default_factory=dict)
    """Where groups were compared within languages: each language's own contrasts."""
    between_languages: "Contrasts | None" = None
    """Each of those languages against the others, as if it were a group."""

    @property
    def worse_alone(self) -> list[str]:
        """The groups that are worse off than everyone else beyond noise, the clearest first."""
        found = [name for name, each in self.groups.items() if each.is_worse]
        return sorted(found, key=lambda name: -self.groups[name].excess.low)

    @property
    def worse_together(self) -> list[str]:
        """Named groups that are worse off beyond noise as one, though none of them is alone."""
        if not (self.together and self.together.is_worse) or {*self.named} & {*self.worse_alone}:
            return []
        own = {name: self.groups[name] for name in self.named if name in self.groups}
        return [name for name, each in own.items() if each.excess.value > 0]

    @property
    def worse(self) -> list[str]:
        return [*self.worse_alone, *self.worse_together]

    @property
    def untested(self) -> list[str]:
        return [name for name, each in self.groups.items() if each.p_value is None]

    @property
    def p_value(self) -> float | None:
        tests = filter(None, [*self.groups.values(), self.together])
        return min((each.p_value for each in tests if each.p_value is not None), default=None)

    def as_found(self, name: str | None) -> Contrast:
        """A group's contrast, or with None that of the named ones, where its p-value was found."""
        found = self.together if name is None else self.groups[name]
        assert found is not None
        if not found.language:
            return found
        return replace(self.languages[found.language].as_found(name), language=found.language)

    def one_of(self, audits: int) -> Self:
        """With Bonferroni's correction for being one of several audits."""

        def corrected(each: Contrast) -> Contrast:
            return replace(each, p_value=each.p_value and min(each.p_value * audits, 1.0))

        groups = {name: corrected(each) for name, each in self.groups.items()}
        return replace(
            self,
            groups=groups,
            together=self.together and corrected(self.together),
            languages={name: each.one_of(audits) for name, each in self.languages.items()},
            between_languages=self.between_languages and self.between_languages.one_of(audits),
        )


def contrasts(table: ContingencyTable, rate: str, named: Sequence[str] = ()) -> Contrasts:
    """`rate` is "fpr" or "recall". Groups that were `named` beforehand get half of the 5%."""
    if not table.names:
        return Contrasts({}, None)
    is_named = np.isin(table.names, named)
    pooled = is_named if is_named.sum() > 1 else None
    return contrasts_of(Sides.of(table, rate, pooled), table.names, rate, named)


def contrasts_of(
    sides: "Sides", names: Sequence[str], rate: str, named: Sequence[str]
) -> Contrasts:
    """`sides` has a set for each of the `names`, and may end in one for the `named` together."""
    is_named = np.isin(names, named)
    is_defined: Bools = ~np.isnan(sides.rates.sum(axis=0))
    # Going by effective sizes would count a group as tested mostly when it looks bad.
    inside, outside = sides.labelled
    is_tested: Bools = is_defined & (inside >= FEWEST_TO_COMPARE) & (outside >= _FEWEST_OTHERS)
    p_values = holm(
        [sides.p_value(at) if tested else None for at, tested in enumerate(is_tested)],
        _shares_of_alpha(np.append(is_named, True)[: len(is_tested)], is_tested),
    )
    bounds = sides.bounds(ALPHA / 2, FEW_FOR_ONE_RATE)
    own, excesses = sides.rates[0], sides.excesses(bounds)
    others = np.array([sides.rates[1], *bounds[:, 1]])
    if rate == "recall":
        # The sides hold the rate of misses.
        own, others = 1 - own, 1 - others[[0, 2, 1]]
    found = {
        at: Contrast(
            float(own[at]),
            Estimate(*others[:, at].tolist()),
            Estimate(*excesses[:, at].tolist()),
            (int(sides.rows[0, at]), int(sides.rows[1, at])),
            p_values[at],
        )
        for at in np.flatnonzero(is_defined).tolist()
    }
    groups = {name: found[at] for at, name in enumerate(names) if at in found}
    counted = np.flatnonzero(is_defined[: len(is_named)])
    counted = counted[counts_in_gap(inside[counted])]
    return Contrasts(groups, sides.widest(counted), found.get(len(is_named)), tuple(named))


def counts_in_gap(rows: Floats) -> Bools:
    """Which groups the gap is taken over: those with enough rows or, if none has, them all."""
    is_large = rows >= FEWEST_TO_COMPARE
    return np.asarray(is_large | ~is_large.any(axis=-1, keepdims=True))


def _shares_of_alpha(is_named: Bools, is_tested: Bools) -> list[float]:
    kinds = [(is_named == kind) & is_tested for kind in (True, False)]
    return [*map(float, kinds[0] / max(kinds[0].sum(), 1) + kinds[1] / max(kinds[1].sum(), 1))]


@dataclass(frozen=True)
class Sides:
    """Rates of mistakes. An array is 2 × sets: for each set of groups, then for everyone else."""

    rates: Floats
    labelled: Floats
    """How many labelled rows each rate rests on."""
    mistakes: Floats
    """For each set, how many of its own labelled rows are mistakes."""
    rows: Floats
    """As `labelled` or, if that is less, its effective sample size."""
    sizes: Floats
    """2 × 2 × sets: the effective sample sizes for lower bounds, and then for upper bounds."""
    correlation: Floats
    """For each set, between its rate and everyone else's."""
    tilts: Floats
    """The odds of a mistake among the sampled rows, over its odds in the traffic."""

    @classmethod
    def of(cls, table: ContingencyTable, rate: str, pooled: Bools | None) -> Self:
        """The sets are each group alone, and last any `pooled` groups as one."""
        flagged, inside = table.scheme.flagged, _sets(table, pooled)
        among = table.unweighted().counts * (flagged[table.labels] == (rate == "recall"))
        counts = np.array([among, among * flagged[table.predictions[:, 0]]])
        own = counts @ inside
        rows, flags = np.stack([own, counts.sum(axis=1, keepdims=True) - own], axis=1)
        rates, sizes, correlation = (
            ratio(flags, rows),
            np.array([rows, rows]),
            np.zeros(own.shape[1]),
        )
        labelled, tilts = rows, np.ones_like(rates)
        mistakes = rows[0] - flags[0] if rate == "recall" else flags[0]
        if table.design:
            is_unknown = table.effective(rate).is_unknown[:OVERALL]
            effective = _with_complements(table, pooled, is_unknown).effective(rate)
            rates = effective.rates[GROUPS].reshape(2, -1)
            sizes = effective.sizes[:, GROUPS].reshape(2, 2, -1)
            rows = np.minimum(rows, effective.effective_rows[GROUPS].reshape(2, -1))
            correlation = np.diagonal(effective.correlation[GROUPS, GROUPS], own.shape[1])
            tilts = (effective.steps[1] / effective.steps[0])[GROUPS].reshape(2, -1)
        if rate == "recall":
            rates, sizes, tilts = 1 - rates, sizes[::-1], 1 / tilts
        return cls(rates, labelled, mistakes, rows, sizes, correlation, tilts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The sets of each part in turn."""
        arrays = zip(*(vars(each).values() for each in parts), strict=True)
        return cls(*(np.concatenate(each, axis=-1) for each in arrays))

    def bounds(self, tail: float, few: int) -> Floats:
        """2 × 2 × sets: each rate's lower bound, and its upper one."""
        rates, sizes = np.nan_to_num(self.rates).ravel(), np.fmax(self.sizes, 1e-9).reshape(2, -1)
        ends = [cautious_bounds(rates * sizes[end], sizes[end], tail, few)[end] for end in (0, 1)]
        return np.reshape(ends, (2, 2, -1))

    def excesses(self, bounds: Floats) -> Floats:
        """3 × sets: each set's rate less everyone else's, with Newcombe's two bounds."""
        (own, others), (low, high) = self.rates, bounds
        below = difference_reach(own - low[0], high[1] - others, self.correlation)
        above = difference_reach(high[0] - own, others - low[1], self.correlation)
        return np.array([own - others, own - others - below, own - others + above]).clip(-1, 1)

    def widest(self, counted: Ints) -> Estimate | None:
        if not len(counted):
            return None
        bounds = self.bounds(ALPHA / 2 / len(counted), FEW_AMONG_MANY_RATES)
        return Estimate(*self.excesses(bounds)[:, counted].max(axis=1).clip(0).tolist())

    def p_value(self, at: int) -> float:
        """One-sided. Under a design, each side counts as a plain sample of its effective size."""
        rates, sizes = self.rates[:, at], np.array([self.sizes[0, 0, at], self.sizes[1, 1, at]])
        errors = np.sqrt(rates * (1 - rates) / sizes)
        if errors.all():
            paired = difference_reach(errors[0], errors[1], self.correlation[at]) ** 2
            sizes = sizes * min(errors @ errors / max(paired, 1e-300), _MOST_GAIN_FROM_PAIRING)
        # A few heavy mistakes make a weighted rate far more lopsided than a plain count. So the
        # test is on the odds as they were sampled, which leaves their ratio as it is.
        tilt = self.tilts[sizes.argmin(), at]
        scale = 1 - rates + tilt * rates
        rates, sizes = tilt * rates / scale, sizes * scale**2 / tilt
        if 0 < self.mistakes[at] <= FEW_AMONG_MANY_RATES:
            # The variance from so few mistakes is too unsure to credit them with being more.
            sizes[0] = min(sizes[0], self.mistakes[at] / max(rates[0], 1e-300))
        return fisher(*(rates * sizes), *sizes)


def _sets(table: ContingencyTable, pooled: Bools | None) -> Bools:
    """Cells × sets."""
    inside = table.members[:, GROUPS]
    return inside if pooled is None else np.column_stack([inside, inside[:, pooled].any(axis=1)])


def _with_complements(
    table: ContingencyTable, pooled: Bools | None, is_unknown: Bools
) -> ContingencyTable:
    """The same cells, with a group for each set, and then one for everyone outside each set.

    Groups whose rate cannot be known, for lack of labels, are left out of everyone else.
    """
    inside = _sets(table, pooled)
    outside = ~inside & ~table.members[:, :OVERALL][:, is_unknown].any(axis=1, keepdims=True)
    return replace(
        table,
        names=("",) * (2 * inside.shape[1]),
        members=np.column_stack([inside, outside, table.members[:, UNGROUPED:]]),
        unknown=table.unknown and _with_complements(table.unknown, pooled, is_unknown),
    )


def fisher(events: float, other_events: float, rows: float, other_rows: float) -> float:
    """Fisher's exact test that the first sample has the higher rate. Counts may be fractions.

    It gives 1 where the first rate is not the higher one.
    """
    total, every_row = events + other_events, rows + other_rows
    if events * every_row <= total * rows:
        return 1.0
    first = (
        _log_choose(rows, events)
        + _log_choose(other_rows, other_events)
        - _log_choose(every_row, total)
    )
    # Each term follows from the one before, and past ten standard deviations they add nothing.
    steps = min(rows - events, other_events, 10 * math.sqrt(events) + 10)
    step = np.arange(math.floor(steps + 1e-6), dtype=np.float64)
    ratios = (rows - events - step) * (other_events - step)
    ratios /= (events + step + 1) * (other_rows - other_events + step + 1)
    return min(math.exp(first) * (1 + float(ratios.cumprod().sum())), 1.0)


def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
