"""Sorting a counted log's rows into cells, and drawing from each stratum at random.

Rows are drawn by their rank within a stratum, so the sample depends on neither the file's format
nor its chunks, and no order of the log can bias it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.membership import Membership
from evenhand.workflows.sample.log import Log
from evenhand.workflows.sample.plan import MIN_STRATUM, Cells, Plan

_SCORES_RANKED = 200_000
# Shares of each decision's rows, from the threshold outwards. The risk changes fastest near it.
_CUTS = np.array([0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])


@dataclass(frozen=True)
class Picks:
    """The sample, in the order in which to label it."""

    positions: Ints
    """Among the log's rows, from 0."""
    strata: Ints
    cells: Ints


class SamplingFrame:
    """The log's rows in a grid of patterns of groups × decisions × bins of scores."""

    def __init__(self, log: Log) -> None:
        self._scored = log.scored
        self._edges = _bin_edges(log) if log.scored.score_range else np.empty(0)
        self._bins = 2 * (len(self._edges) + 1)
        patterns, pattern = _sorted_patterns(log.groups)
        self._first_cell = pattern * self._bins + log.flagged * (self._bins // 2)
        counts = np.zeros(len(patterns) * self._bins, dtype=np.int64)
        for _, cells in self._chunks():
            counts += np.bincount(cells, minlength=len(counts))
        self._is_filled = counts > 0
        pattern, bins = np.divmod(np.flatnonzero(counts), self._bins)
        self.cells = Cells(patterns, pattern, bins, 2 * bins >= self._bins, counts[self._is_filled])

    def draw(self, plan: Plan, seed: int) -> Picks:
        strata, ranks = _drawn_ranks(plan, np.random.default_rng(seed))
        stratum_of = np.zeros(len(self._is_filled), np.min_scalar_type(len(plan.rows)))
        stratum_of[self._is_filled] = plan.stratum
        positions, picked_cells = np.empty((2, len(ranks)), dtype=np.int64)
        for start, cells in self._chunks():
            own = stratum_of[cells]
            counts = np.bincount(own, minlength=len(plan.rows))
            is_here = (ranks >= 0) & (ranks < counts[strata])
            places = (counts.cumsum() - counts)[strata] + ranks
            found = np.argsort(own, kind="stable")[places[is_here]]
            positions[is_here], picked_cells[is_here] = start + found, cells[found]
            ranks = ranks - counts[strata]
        return Picks(positions, strata, self._is_filled.cumsum()[picked_cells] - 1)

    def _chunks(self) -> Iterator[tuple[int, Ints]]:
        for start, keys, scores in self._scored:
            cells = self._first_cell.take(keys)
            yield start, cells + self._edges.searchsorted(scores) if len(scores) else cells


def _drawn_ranks(plan: Plan, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Each picked row's stratum, and its rank among that stratum's rows."""
    sizes = zip(plan.rows, plan.picked, strict=True)
    ranks = np.concatenate([random.choice(rows, picked, replace=False) for rows, picked in sizes])
    strata = np.repeat(np.arange(len(plan.rows)), plan.picked)
    # Each stratum is spread evenly through the file, so any first part of it is a sample too. A
    # plain shuffle would leave some small strata with no label.
    turn = np.arange(len(ranks)) - (plan.picked.cumsum() - plan.picked)[strata]
    due = (turn + random.random(len(ranks))) / np.maximum(plan.picked, MIN_STRATUM)[strata]
    order = np.argsort(due)
    return strata[order], ranks[order]


def _bin_edges(log: Log) -> Floats:
    """Quantiles, so that the scale of the scores makes no difference."""
    stride = 1 + log.scored.rows // _SCORES_RANKED
    pieces = [
        (log.flagged[keys[-start % stride :: stride]], scores[-start % stride :: stride].copy())
        for start, keys, scores in log.scored
    ]
    flagged, scores = map(np.concatenate, zip(*pieces, strict=True))
    sides = (scores[~flagged], 1 - _CUTS), (scores[flagged], _CUTS)
    edges = [np.quantile(side, cuts, method="lower") for side, cuts in sides if len(side)]
    return np.unique(np.concatenate(edges))


def _sorted_patterns(groups: Membership) -> tuple[Bools, Ints]:
    """The patterns that occur, and each key's. An unknown group is no group here."""
    used, codes = np.unique(groups.codes, return_inverse=True)
    if not groups.names:
        return groups.padded_patterns[:1], np.zeros_like(codes)
    found = Membership.overlapping(groups.names, groups.padded_patterns[used])
    return found.patterns, found.codes[codes]
