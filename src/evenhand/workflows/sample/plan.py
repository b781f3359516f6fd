"""Which strata to form, and how many rows of each to label.

This is Neyman's allocation for the sum of the groups' variances. It needs each row's chance of
deserving a flag, which is guessed from the rank of its score. A poor guess costs precision, and
never biases a rate: the weights come from the counts alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.stats.intervals import z_value

FAVOURS = {"fpr": 0.05, "both": 0.5, "recall": 0.95}
"""How much recall counts, against the FPR."""
MIN_STRATUM = 4
"""Rows to label in a stratum, so that half of them still show its variance."""
SLOPE = 1.5
"""The guessed log-odds of deserving a flag, for each normal deviate above the threshold."""

_BAND_ROWS = 25
_LEAST_CHANCE = 0.15
"""As a share of a row's chance in a random sample. It caps the weights, whatever the guess."""
_SUREST = 0.98
_POOLED = -1


@dataclass(frozen=True)
class Cells:
    """The log's rows, counted by their combination of groups and their bin of scores."""

    patterns: Bools
    """Patterns × groups."""
    pattern: Ints
    bin: Ints
    """Bins rise with the score, and the flagged ones come last."""
    flagged: Bools
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def risk(self) -> Floats:
        """The guessed share of each cell's rows that should be flagged."""
        sizes = np.bincount(self.bin, self.rows)
        above = np.append(sizes.sum() - sizes.cumsum() + sizes / 2, self.rows[self.flagged].sum())
        deviates = np.array([z_value(tail) for tail in (above + 0.5) / (sizes.sum() + 1)])
        risk = 1 / (1 + np.exp(SLOPE * (deviates[-1] - deviates[:-1])))
        return np.asarray(risk.clip(1 - _SUREST, _SUREST)[self.bin])

    def by_pattern(self, values: Floats | Ints) -> Floats:
        return np.bincount(self.pattern, values, len(self.patterns)).astype(np.float64)

    def share_in(self, rate: str) -> Floats:
        """The guessed share of each cell's rows that the rate is measured on."""
        return self.risk if rate == "recall" else 1 - self.risk


@dataclass(frozen=True)
class Plan:
    stratum: Ints
    """Each cell's."""
    rows: Ints
    """How many rows of the log each stratum holds."""
    picked: Ints
    """How many of them to label."""

    @property
    def weights(self) -> Floats:
        return np.asarray(self.rows / self.picked)


def plan_sample(cells: Cells, size: int, favour: str) -> Plan:
    """`size` is at most the number of rows."""
    share = FAVOURS[favour]
    need = np.sqrt((1 - share) * _need(cells, "fpr") ** 2 + share * _need(cells, "recall") ** 2)
    least = _LEAST_CHANCE * size / cells.rows.sum() * cells.rows
    wanted = _scaled(need * cells.rows, least, cells.rows, size)
    stratum = _strata(cells, wanted, size)
    rows = np.bincount(stratum, cells.rows).astype(np.int64)
    # A stratum's variance is the mean of its cells', so their chances add as squares.
    pooled = np.sqrt(rows * np.bincount(stratum, wanted**2 / cells.rows))
    picked = _scaled(pooled, np.minimum(rows, min(MIN_STRATUM, size)), rows, size)
    return Plan(stratum, rows, _rounded(picked, size))


def _need(cells: Cells, rate: str) -> Floats:
    """The best chance of a label for a row of each cell, up to a factor, for this rate alone."""
    counted, rows = cells.rows * cells.share_in(rate), cells.by_pattern(cells.rows)
    totals, flagged = cells.by_pattern(counted), cells.by_pattern(counted * cells.flagged)
    ungrouped = ~cells.patterns.any(axis=1)
    # The limits on harm also cover the rows in no group, and all rows. Each counts by its share.
    scopes = [(each, 1.0) for each in cells.patterns.T]
    scopes += [(each, rows[each].sum() / rows.sum()) for each in (ungrouped, rows > 0)]
    pull = np.zeros((2, len(rows)))
    for inside, importance in scopes:
        total = totals[inside].sum() + 1
        value = (flagged[inside].sum() + 0.5) / total
        pull[:, inside] += importance * (np.array([[value], [1 - value]]) / total) ** 2
    need = np.sqrt(pull[cells.flagged * 1, cells.pattern] * cells.risk * (1 - cells.risk))
    return np.asarray(need / (need @ cells.rows))


def _scaled(shares: Floats, least: Floats | Ints, most: Ints, total: int) -> Floats:
    """The multiple of `shares` that adds up to `total`, once each is held within its bounds."""
    low, high = total / shares.sum() / 2**30, (most / shares).max()
    for _ in range(60):
        middle = np.sqrt(low * high)
        is_short = np.clip(shares * middle, least, most).sum() < total
        low, high = (middle, high) if is_short else (low, middle)
    return np.asarray(np.clip(shares * high, least, most))


def _rounded(amounts: Floats, total: int) -> Ints:
    """By largest remainders."""
    whole = np.floor(amounts + 1e-9).astype(np.int64)
    whole[np.argsort((whole - amounts).round(9), kind="stable")[: total - whole.sum()]] += 1
    return whole


def _strata(cells: Cells, wanted: Floats, size: int) -> Ints:
    """Each cell's stratum: a band of scores within one unit and one decision."""
    stratum = np.zeros(len(cells), dtype=np.int64)
    if size < 2 * MIN_STRATUM:
        return stratum
    unit = _units(cells, cells.by_pattern(wanted), size)[cells.pattern]
    block = 2 * unit + cells.flagged
    # Pooled groups differ in size, and so in their chances. There, like chances go together.
    level = np.where(unit == _POOLED, np.round(4 * np.log2(wanted / cells.rows)), cells.bin)
    order, done = np.argsort(block), 0
    for inside in np.split(order, np.flatnonzero(np.diff(block[order])) + 1):
        _, steps = np.unique(level[inside], return_inverse=True)
        bands = _bands(np.bincount(steps, wanted[inside]).tolist())
        stratum[inside], done = done + bands[steps], done + bands[-1] + 1
    return stratum


def _units(cells: Cells, wanted: Floats, size: int) -> Ints:
    """What each pattern is stratified by: itself, its smallest group, or nothing.

    Within a unit the flagged share is known without a label, which is most of the gain. But each
    one costs two strata, so only those that get the most labels can have their own.
    """
    groups = cells.patterns.shape[1]
    rows = cells.by_pattern(cells.rows)
    sizes = [rows[inside].sum() for inside in cells.patterns.T]
    unit = np.full(len(wanted), groups)
    for group in np.argsort(sizes, kind="stable")[::-1]:
        unit[cells.patterns[:, group]] = group
    is_own = (cells.patterns.sum(axis=1) > 1) & (wanted >= 4 * MIN_STRATUM)
    unit[is_own] = groups + 1 + np.arange(is_own.sum())
    labels = np.bincount(unit, wanted)
    # The strata's least sizes may take two thirds of the sample, less the pooled unit's.
    afforded = max(0, size // (3 * MIN_STRATUM) - 1)
    kept = np.argsort(-labels.round(6), kind="stable")[:afforded]
    return np.where(np.isin(unit, kept), unit, _POOLED)


def _bands(wanted: list[float]) -> Ints:
    """Number runs of neighbours, so that each run has `_BAND_ROWS` labels or more."""
    bands, band, held, left = [], 0, 0.0, sum(wanted)
    for amount in wanted:
        if min(held, left) >= _BAND_ROWS:
            band, held = band + 1, 0.0
        bands.append(band)
        held, left = held + amount, left - amount
    return np.array(bands)
