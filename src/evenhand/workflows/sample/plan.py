"""One round's plan: its strata, how many rows of each to add, and the weights of the whole."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, product

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, sums_by
from evenhand.errors import InputError
from evenhand.spelling import option
from evenhand.workflows.sample.allocation import MIN_STRATUM, shared_out, wanted_labels
from evenhand.workflows.sample.cells import Cells
from evenhand.workflows.sample.need import FAVOURS, need_of_audit, need_of_comparison
from evenhand.workflows.sample.strata import ANY, COARSENINGS, Stratum, bands_of, split

_LABELS_A_PART = 3
"""A round may make one new part for this many of its labels."""
_SIZES_NEARBY = 20
"""A slightly larger round may happen to have fewer bands."""
_WEIGHT_ROUNDING = 0.005
"""A spreadsheet that shows two decimals may save no more."""


def _none(kind: type) -> np.ndarray:
    return np.zeros(0, dtype=kind)


@dataclass(frozen=True)
class Drawn:
    """The rows of the earlier rounds. Each array has an entry for each row."""

    cells: Ints = field(default_factory=lambda: _none(np.int64))
    strata: tuple[Stratum, ...] = ()
    weights: Floats = field(default_factory=lambda: _none(np.float64))
    rounds: Ints = field(default_factory=lambda: _none(np.int64))
    is_learned: Bools = field(default_factory=lambda: _none(bool))
    """The new classifier of a comparison learned from the row, so it is no evidence."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def next_round(self) -> int:
        return int(self.rounds.max(initial=0)) + 1

    @cached_property
    def bands(self) -> Ints:
        return np.array([each.band for each in self.strata], dtype=np.int64)

    def fills(self, own: Bools, inside: Bools, cells: Cells) -> bool:
        """Whether its `own` rows lie `inside` those cells, and stand for just their rows."""
        miss = abs(self.weights[own].sum() - cells.rows[inside].sum())
        return bool(inside[self.cells[own]].all() and miss <= 0.4 + _WEIGHT_ROUNDING * own.sum())


@dataclass(frozen=True)
class Plan:
    stratum: Ints
    """Each cell's."""
    left: Ints
    """How many rows of each stratum no earlier round took."""
    picked: Ints
    """How many of them to add."""
    names: list[str]
    weights: Floats
    """Of each stratum's new rows."""
    is_parted: Bools
    """Whether all of each stratum's rows have one pair of decisions."""
    earlier_names: list[str]
    earlier_weights: Floats
    earlier_is_parted: Bools
    """These three have an entry for each earlier row."""


def first_bands(cells: Cells, size: int, favour: str, aim: str) -> Ints:
    return bands_of(cells, size // COARSENINGS[aim], favour)


def earlier_bands(cells: Cells, drawn: Drawn) -> Ints | None:
    """The bands that these rows were drawn from. None if no first round on these cells has them."""
    size = int((drawn.rounds == 1).sum())
    likely = (
        first_bands(cells, size, favour, aim) for aim, favour in product(COARSENINGS, FAVOURS)
    )
    for bands in chain(likely, _bands_as_many_as(cells, drawn)):
        every = range(max(bands.max(), drawn.bands.max()) + 1)
        if all(drawn.fills(drawn.bands == each, bands == each, cells) for each in every):
            return bands
    return None


def _bands_as_many_as(cells: Cells, drawn: Drawn) -> Iterator[Ints]:
    """For a file that does not say how large its first round was. A larger one has more bands."""
    plain, places = cells.by_groups_and_scores()
    sizes, last = range(1, len(drawn) + 1), int(drawn.bands.max())
    for favour in FAVOURS:

        def last_band(size: int, favour: str = favour) -> int:
            return int(bands_of(plain, size, favour).max())

        low, high = (bisect_left(sizes, each, key=last_band) for each in (last, last + 1))
        for size in sizes[max(low - _SIZES_NEARBY, 0) : high + _SIZES_NEARBY]:
            if (bands := bands_of(plain, size, favour)).max() == last:
                yield bands[places]


@dataclass(frozen=True)
class Round:
    """What a round is to add, and to which rows."""

    cells: Cells
    bands: Ints
    drawn: Drawn
    size: int
    """At most the number of rows that are left."""
    favour: str
    is_comparison: bool

    def plan(self) -> Plan:
        strata, stratum, drawn = self._strata, self._stratum, self.drawn
        picked, own = self._picked(), stratum[drawn.cells]
        kept = self._kept_shares(picked)
        is_layer = np.array([each.layer != ANY for each in strata])
        of_layer = (1 - kept[[each.band for each in strata]]) * self._left / picked.clip(min=1)
        weights = np.where(is_layer, of_layer, self._rows / (self._taken + picked).clip(min=1))
        is_closed, count = is_layer[own], int(self.bands.max()) + 1
        earlier = zip(drawn.strata, own, is_closed, strict=True)
        pairs = np.column_stack([stratum, self.cells.before, self.cells.after])
        is_parted = np.bincount(np.unique(pairs, axis=0)[:, 0]) == 1
        return Plan(
            stratum,
            self._left,
            picked,
            [each.name(count) for each in strata],
            weights,
            is_parted,
            [(old if closed else strata[at]).name(count) for old, at, closed in earlier],
            np.where(is_closed, 1 + kept[drawn.bands] * (drawn.weights - 1), weights[own]),
            is_parted[own] & ~is_closed,
        )

    @cached_property
    def _wanted(self) -> Floats:
        cells, total = self.cells, self.size + int((~self.drawn.is_learned).sum())
        need = (
            need_of_comparison(cells) if self.is_comparison else need_of_audit(cells, self.favour)
        )
        return wanted_labels(need, cells.rows, total, beyond_rows=self.is_comparison)

    @cached_property
    def _closed_bands(self) -> list[int]:
        """Those that were split by a classifier or a proxy that this round does not have.

        Which of the log's rows are in each of their parts cannot be told. So their earlier rows
        stay as they are, and the new ones are a second sample, or layer, of the rest of the band.
        """
        drawn, closed = self.drawn, set()
        numbers = {each: at for at, each in enumerate(dict.fromkeys(drawn.strata))}
        own = np.array([numbers[each] for each in drawn.strata])
        for each, at in numbers.items():
            inside = each.holds(self.cells, self.bands)
            if each.layer != ANY or not drawn.fills(own == at, inside, self.cells):
                closed.add(each.band)
        return sorted(closed)

    @cached_property
    def _strata(self) -> list[Stratum]:
        drawn, closed = self.drawn, self._closed_bands
        if len(closed) > self.size:
            raise InputError(
                "The earlier rows were picked with another proxy or another new classifier, and "
                f"{len(closed)} of their strata each need a new row. Pass the same ones again, or "
                f"pass {option('--size', len(closed))} or more."
            )
        known = {each for each in drawn.strata if each.band not in closed}
        new = [Stratum(band, drawn.next_round) for band in closed]
        new += [] if drawn else [Stratum(band) for band in range(self.bands.max() + 1)]
        parts = (self.size - len(new)) // _LABELS_A_PART
        return split(sorted([*known, *new]), self.cells, self.bands, self._wanted, parts)

    @cached_property
    def _stratum(self) -> Ints:
        found = np.full(len(self.cells), -1)
        for at, each in enumerate(self._strata):
            found[each.holds(self.cells, self.bands)] = at
        return found

    def _by_stratum(self, values: Floats | Ints) -> Floats:
        return sums_by(self._stratum, values, len(self._strata))

    @cached_property
    def _rows(self) -> Ints:
        return self._by_stratum(self.cells.rows).astype(np.int64)

    @cached_property
    def _taken(self) -> Ints:
        return np.bincount(self._stratum[self.drawn.cells], minlength=len(self._strata))

    @cached_property
    def _left(self) -> Ints:
        return self._rows - self._taken

    def _picked(self) -> Ints:
        cells, drawn, left = self.cells, self.drawn, self._left
        # A stratum's variance is the mean of its cells', so their chances add as squares.
        shares = np.sqrt(self._rows * self._by_stratum(self._wanted**2 / cells.rows))
        had = sums_by(self._stratum[drawn.cells], ~drawn.is_learned * 1, len(left))
        is_layer = np.array([each.layer != ANY for each in self._strata])
        least = self._least(np.where(is_layer, 0, had), is_layer | (self._taken == 0))
        return shared_out(self.size, shares, had, least, left)

    def _least(self, had: Floats, is_empty: Bools) -> Ints:
        """The new rows that each stratum must get. One that is empty gets one at any price."""
        is_plain = not self.drawn and len(self._strata) == self.bands.max() + 1
        for floor, budget in ((MIN_STRATUM, self.size / (1 if is_plain else 3)), (2, self.size)):
            least = np.clip(floor - had, 0, self._left).astype(np.int64)
            if least.sum() <= budget:
                return least
        return np.minimum(is_empty, self._left)

    def _kept_shares(self, picked: Ints) -> Floats:
        """For each closed band: how much its earlier rows count, beside the new layer.

        Each of the two samples is unbiased alone, and they count by the inverse of their variance.
        That must follow from the design alone. If it went by where the earlier rows happen to lie,
        they would count for less whenever they held a rare changed row, and so would such rows.
        """
        cells, drawn, count = self.cells, self.drawn, int(self.bands.max()) + 1
        squares = (self._wanted / cells.rows) ** 2
        stood_for = (self._left / picked.clip(min=1) - 1).clip(min=0)
        of_strata = self._by_stratum(cells.rows * squares) * stood_for
        new = sums_by(np.array([each.band for each in self._strata]), of_strata, count)
        typical = sums_by(self.bands, cells.rows * squares) / sums_by(self.bands, cells.rows)
        old = typical * sums_by(drawn.bands, drawn.weights * (drawn.weights - 1).clip(min=0), count)
        is_spoiled = np.isin(np.arange(count), drawn.bands[drawn.is_learned & (drawn.weights > 1)])
        return np.where(is_spoiled, 0, new / np.maximum(new + old, 1e-300))
