"""Counts by group and class, and the rates that follow from them."""

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats

OVERALL = -1
MIN_ROWS = 50
"""A rate that rests on fewer rows is too small to judge."""


@dataclass(frozen=True)
class Tallies:
    """Arrays of (…, groups + 1, classes). The last group is OVERALL, and … may be draws.

    Rates have shape (…, groups + 1), and are NaN where they are undefined.
    """

    positive: Bools
    support: Floats
    """Rows with each label."""
    hits: Floats
    """Of those, the rows that were predicted right."""
    flags: Floats
    """Of those, the rows that were predicted as any positive class."""
    chosen: Floats
    """Rows predicted as each class."""

    def only(self, kept: Bools) -> "Tallies":
        """As if each group had just the labels that `kept` marks. F1 then means nothing."""
        parts = (self.support * kept, self.hits * kept, self.flags * kept)
        return Tallies(self.positive, *parts, self.chosen)

    def fraction(self, rate: str) -> tuple[Floats, Floats]:
        """The numerator and denominator of fpr, recall or accuracy."""
        if rate == "accuracy":
            return self.hits.sum(axis=-1), self.support.sum(axis=-1)
        side = self.positive if rate == "recall" else ~self.positive & self.positive.any()
        return self.flags[..., side].sum(axis=-1), self.support[..., side].sum(axis=-1)

    def rows_under(self, rate: str) -> Floats:
        return self.fraction("accuracy" if rate == "f1" else rate)[1]

    def rate(self, rate: str) -> Floats:
        """Give fpr, recall, accuracy or f1: macro-F1 over the classes labelled or predicted."""
        if rate == "f1":
            return defined_mean(ratio(2 * self.hits, self.support + self.chosen))
        return ratio(*self.fraction(rate))


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def defined_mean(values: Floats) -> Floats:
    """The mean over the last axis of what is defined, or NaN if nothing is."""
    return ratio(np.nansum(values, axis=-1), np.sum(~np.isnan(values), axis=-1, dtype=float))


def defined_range(values: Floats) -> Floats:
    """The highest less the lowest over the last axis, or NaN unless two are defined."""
    highest = np.fmax.reduce(values, axis=-1, initial=-np.inf)
    lowest = np.fmin.reduce(values, axis=-1, initial=np.inf)
    return np.where(np.sum(~np.isnan(values), axis=-1) >= 2, highest - lowest, np.nan)
