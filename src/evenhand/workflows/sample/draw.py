"""Sorting a counted log's rows into cells, and drawing from each stratum at random.

Rows are drawn by their rank within a stratum, so the sample depends on neither the file's format
nor its chunks, and no order of the log can bias it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.membership import Membership
from evenhand.workflows.sample.allocation import MIN_STRATUM
from evenhand.workflows.sample.cells import Cells
from evenhand.workflows.sample.log import Log
from evenhand.workflows.sample.plan import Plan

_SCORES_RANKED = 200_000
# Shares of each decision's rows, from the threshold outwards. The risk changes fastest near it.
_CUTS = np.array([0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])
_PROXY_ODDS = np.array([0.2, 1, 5])
_PROXY_TRUST = math.log(9)
"""Until labels say otherwise, a proxy is taken to agree with people nine times in ten."""


@dataclass(frozen=True)
class Picks:
    """A round's rows, in the order in which to label them."""

    positions: Ints
    """Among the log's rows, from 0."""
    strata: Ints
    cells: Ints


class SamplingFrame:
    """The log's rows in a grid of groups and decisions × bins of scores × classes of the proxy."""

    def __init__(self, log: Log) -> None:
        self._scored = log.scored
        flagged, scores, proxies = _spread_rows(log)
        self._edges = _bin_edges(flagged, scores)
        self._proxy_edges, leanings = _proxy_classes(flagged, proxies)
        patterns, pattern = _sorted_patterns(log.groups)
        keys = np.column_stack([pattern, log.before, log.after])
        kinds, self._kind = np.unique(keys, axis=0, return_inverse=True)
        self._shape = len(kinds), len(self._edges) + 1, len(leanings)
        counts = np.zeros(math.prod(self._shape), dtype=np.int64)
        for _, cells in self._chunks():
            counts += np.bincount(cells, minlength=len(counts))
        self._is_filled = counts > 0
        kind, bins, proxy = np.unravel_index(np.flatnonzero(counts), self._shape)
        pattern, before, after = kinds[kind].T
        bins = bins + (before > 0) * self._shape[1]
        rows = counts[self._is_filled]
        self.cells = Cells(patterns, pattern, bins, before, after, proxy, leanings[proxy], rows)

    def cells_at(self, positions: Ints) -> Ints:
        found = np.empty(len(positions), dtype=np.int64)
        for start, cells in self._chunks():
            is_here = (positions >= start) & (positions < start + len(cells))
            found[is_here] = cells[positions[is_here] - start]
        return np.asarray(self._is_filled.cumsum()[found] - 1)

    def draw(self, plan: Plan, random: np.random.Generator, taken: Ints) -> Picks:
        """`taken` has the positions of the earlier rounds' rows, which are not drawn again."""
        strata, ranks = _drawn_ranks(plan, random)
        nowhere = len(plan.left)
        stratum_of = np.zeros(len(self._is_filled), np.min_scalar_type(nowhere))
        stratum_of[self._is_filled] = plan.stratum
        positions, picked_cells = np.empty((2, len(ranks)), dtype=np.int64)
        for start, cells in self._chunks():
            own = stratum_of[cells]
            own[taken[(taken >= start) & (taken < start + len(own))] - start] = nowhere
            counts = np.bincount(own, minlength=nowhere)
            is_here = (ranks >= 0) & (ranks < counts[strata])
            places = (counts.cumsum() - counts)[strata] + ranks
            found = np.argsort(own, kind="stable")[places[is_here]]
            positions[is_here], picked_cells[is_here] = start + found, cells[found]
            ranks = ranks - counts[strata]
        return Picks(positions, strata, self._is_filled.cumsum()[picked_cells] - 1)

    def _chunks(self) -> Iterator[tuple[int, Ints]]:
        _, bins, classes = self._shape
        first_cell = self._kind * bins * classes
        for start, keys, scores, proxies in self._scored:
            cells = first_cell.take(keys)
            if len(scores):
                cells += self._edges.searchsorted(scores) * classes
            if len(proxies):
                # No answer is NaN, which sorts past the last edge.
                cells += self._proxy_edges.searchsorted(proxies)
            yield start, cells


def _drawn_ranks(plan: Plan, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Each picked row's stratum, and its rank among that stratum's rows."""
    sizes = zip(plan.left, plan.picked, strict=True)
    ranks = np.concatenate([random.choice(rows, picked, replace=False) for rows, picked in sizes])
    strata = np.repeat(np.arange(len(plan.left)), plan.picked)
    # Each stratum is spread evenly through the file, so any first part of it is a sample too. A
    # plain shuffle would leave some small strata with no label.
    turn = np.arange(len(ranks)) - (plan.picked.cumsum() - plan.picked)[strata]
    due = (turn + random.random(len(ranks))) / np.maximum(plan.picked, MIN_STRATUM)[strata]
    order = np.argsort(due)
    return strata[order], ranks[order]


def _spread_rows(log: Log) -> tuple[Bools, Floats, Floats]:
    """The flags, scores and proxies of rows at even steps through the log."""
    stride = 1 + log.scored.rows // _SCORES_RANKED
    pieces = [
        [each[-start % stride :: stride].copy() for each in columns]
        for start, *columns in log.scored
    ]
    keys, scores, proxies = map(np.concatenate, zip(*pieces, strict=True))
    return log.before[keys] > 0, scores, proxies


def _bin_edges(flagged: Bools, scores: Floats) -> Floats:
    """Quantiles, so that the scale of the scores makes no difference."""
    if not len(scores):
        return scores
    sides = (scores[~flagged], 1 - _CUTS), (scores[flagged], _CUTS)
    edges = [np.quantile(side, cuts, method="lower") for side, cuts in sides if len(side)]
    return np.unique(np.concatenate(edges))


def _proxy_classes(flagged: Bools, proxies: Floats) -> tuple[Floats, Floats]:
    """Each class's highest value, and what it adds to the log-odds. No answer is the last class."""
    answers = proxies[~np.isnan(proxies)]
    if not len(proxies):
        return answers, np.zeros(1)
    edges = np.unique(answers)
    if len(edges) > len(_PROXY_ODDS) + 2:
        # A score on any scale is cut around where it would flag as many rows as the classifier.
        odds = (np.sum(~flagged) + 1) / (np.sum(flagged) + 1) * _PROXY_ODDS
        cuts = np.quantile(answers, odds / (1 + odds), method="lower")
        edges = np.unique(np.append(cuts, edges[-1]))
    leanings = np.linspace(-_PROXY_TRUST, _PROXY_TRUST, len(edges)) if len(edges) > 1 else [0]
    return np.append(edges[:-1], np.inf), np.append(leanings, 0.0)


def _sorted_patterns(groups: Membership) -> tuple[Bools, Ints]:
    """The patterns that occur, and each key's. An unknown group is no group here."""
    used, codes = np.unique(groups.codes, return_inverse=True)
    if not groups.names:
        return groups.padded_patterns[:1], np.zeros_like(codes)
    found = Membership.overlapping(groups.names, groups.padded_patterns[used])
    return found.patterns, found.codes[codes]
