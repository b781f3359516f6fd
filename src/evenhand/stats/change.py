"""How one classifier differs from another on the same rows, with the noise of that difference."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evenhand.arrays import Floats
from evenhand.stats.counts import GROUPS, MIN_ROWS, OVERALL, ConfusionCounts, ContingencyTable
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Check, Limits, harm_checks
from evenhand.stats.intervals import Estimate, from_draws


@dataclass(frozen=True)
class PairedChange:
    """From the first classifier in `table` to the second. All its tests share one bootstrap."""

    table: ContingencyTable
    gap: Gap
    limits: Limits = field(default_factory=Limits)
    comparisons: int = 1
    """How many such changes are judged together, and so share the chance of a false alarm."""

    @cached_property
    def observed(self) -> list[ConfusionCounts]:
        return self.table.confusion()

    @cached_property
    def drawn(self) -> list[ConfusionCounts]:
        return self.table.bootstrap()

    @cached_property
    def checks(self) -> list[Check]:
        """Each limit on harm, and how the second classifier does against it."""
        return harm_checks(self.table, self.gap.kind, self.limits, self.drawn, self.comparisons)

    @property
    def broken(self) -> list[Check]:
        return [check for check in self.checks if check.is_broken]

    @cached_property
    def gap_fall(self) -> Estimate | None:
        """The first classifier's gap less the second's."""
        gap, names = self.gap, self.table.names
        first, second = (gap.size(each, names) for each in self.observed)
        first_draws, second_draws = map(gap.size_draws, self.observed, self.drawn, [names] * 2)
        return from_draws(float(first - second), first_draws - second_draws)

    @cached_property
    def worst_fprs(self) -> tuple[Estimate | None, Estimate | None]:
        """Each classifier's highest FPR in any group that has enough harmless rows."""
        first, second = (from_draws(*each) for each in self._worst_fprs)
        return first, second

    @cached_property
    def worst_fpr_fall(self) -> Estimate | None:
        (first, first_draws), (second, second_draws) = self._worst_fprs
        return from_draws(first - second, first_draws - second_draws)

    @property
    def gain(self) -> Estimate | None:
        """The fall in what a method should lower: the worst FPR, or else the TPR gap."""
        return self.gap_fall if self.gap.kind == "tpr" else self.worst_fpr_fall

    @cached_property
    def _worst_fprs(self) -> list[tuple[float, Floats]]:
        """For each classifier: the value, and its draws."""
        rows = self.observed[0].harmless_rows[GROUPS]
        if np.count_nonzero(rows) < 2:
            return [(math.nan, np.empty(0))] * 2
        # If fewer than two groups have enough, the two with the most take their place.
        is_judged = rows >= min(MIN_ROWS, np.sort(rows)[-2])
        return [
            (float(observed.max()), drawn.max(axis=-1))
            for observed, drawn in (
                [counts.rate("fpr")[..., GROUPS][..., is_judged] for counts in both]
                for both in zip(self.observed, self.drawn, strict=True)
            )
        ]

    def overall_fall(self, rate: str) -> Estimate | None:
        """The first classifier's rate on all rows, less the second's."""
        value, draws = (
            first.rate(rate)[..., OVERALL] - second.rate(rate)[..., OVERALL]
            for first, second in (self.observed, self.drawn)
        )
        return from_draws(float(value), draws)
