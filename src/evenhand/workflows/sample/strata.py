"""The strata: bands of scores within groups, which a comparison or a proxy may split further.

The bands are fixed by the first round, and follow from the log and that round's size. A later round
only splits them. The rows that are already in a part are then a random sample of it, so their
labels keep their full worth. A stratum's name says which band and which part it is.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.workflows.sample.allocation import MIN_STRATUM, wanted_labels
from evenhand.workflows.sample.cells import Cells
from evenhand.workflows.sample.need import need_of_audit

ANY = -1
COARSENINGS = {"audit": 1, "proxy": 2, "comparison": 4}
"""Bands that are to be split are those of a sample that is this many times smaller."""

_BAND_ROWS = 25
_POOLED = -1
_NAME = re.compile(r"s(\d+)(?:-r(\d+))?(?:-(\d+)to(\d+))?(?:-p(\d+))?")


@dataclass(frozen=True, order=True)
class Stratum:
    """A band, or the part of it with one pair of tiers, one class of the proxy, or both."""

    band: int
    layer: int = ANY
    """The round that drew it, where the band's earlier parts could not be added to."""
    before: int = ANY
    after: int = ANY
    proxy: int = ANY

    @classmethod
    def named(cls, name: str) -> Self | None:
        if not (found := _NAME.fullmatch(name.strip().lower())):
            return None
        band, *parts = (ANY if each is None else int(each) for each in found.groups())
        return cls(band - 1, *parts)

    def name(self, bands: int) -> str:
        """A spreadsheet takes "s01" for no number or date."""
        name = f"s{self.band + 1:0{max(2, len(str(bands)))}}"
        name += f"-r{self.layer}" * (self.layer != ANY)
        name += f"-{self.before}to{self.after}" * (self.before != ANY)
        return name + f"-p{self.proxy}" * (self.proxy != ANY)

    def holds(self, cells: Cells, bands: Ints) -> Bools:
        inside: Bools = bands == self.band
        if self.before != ANY:
            inside &= (cells.before == self.before) & (cells.after == self.after)
        return inside if self.proxy == ANY else inside & (cells.proxy == self.proxy)


def bands_of(cells: Cells, size: int, favour: str) -> Ints:
    """Each cell's band, for a first round of this size.

    A top-up finds an earlier file's bands by calling this again, so a change to what it gives,
    or to the guess behind it, leaves users' files with no way to be added to.
    """
    plain, places = cells.by_groups_and_scores()
    size = max(size, 1)
    wanted = wanted_labels(need_of_audit(plain, favour), plain.rows, size)
    return _bands_of_units(plain, wanted, size)[places]


def split(
    strata: list[Stratum], cells: Cells, bands: Ints, wanted: Floats, parts: int
) -> list[Stratum]:
    """Split by the change of decision, and then by the proxy, into at most this many new `parts`.

    The choice must not depend on where the rows so far happen to lie. To split only where a rare
    part had got a row would count that part in full or not at all, and so too little on the whole.
    """
    for divide in (_by_change, _by_proxy):
        found = {each: divide(each, cells, each.holds(cells, bands)) for each in strata}
        gains = {
            each: _gain(cells, wanted, [part.holds(cells, bands) for part in own])
            for each, own in found.items()
            if len(own) > 1
        }
        for each in sorted(gains, key=lambda each: -gains[each]):
            if len(found[each]) <= parts:
                parts -= len(found[each])
                strata = sorted({*strata, *found[each]} - {each})
    return strata


def _by_change(stratum: Stratum, cells: Cells, inside: Bools) -> list[Stratum]:
    pairs = set(zip(cells.before[inside].tolist(), cells.after[inside].tolist(), strict=True))
    return [replace(stratum, before=before, after=after) for before, after in pairs]


def _by_proxy(stratum: Stratum, cells: Cells, inside: Bools) -> list[Stratum]:
    return [replace(stratum, proxy=each) for each in np.unique(cells.proxy[inside]).tolist()]


def _gain(cells: Cells, wanted: Floats, parts: list[Bools]) -> float:
    """How many labels the parts save, each with a chance of its own, at the same variance."""
    rows, squares = (np.array(parts) @ each for each in (cells.rows, wanted**2 / cells.rows))
    return round(float(np.sqrt(rows.sum() * squares.sum()) - np.sqrt(rows * squares).sum()), 6)


def _bands_of_units(cells: Cells, wanted: Floats, size: int) -> Ints:
    """Each cell's band of scores, within one unit and one decision."""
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
