"""Sets of harmless texts that are often flagged, and that nobody named."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Ints
from evenhand.metrics.causes.terms import rows_by_term, surprise, with_pairs
from evenhand.metrics.intervals import ALPHA, Estimate, proportion

_MAX_TRIED = 20
_LEAST_ROWS = 5
_LEAST_SURPRISE = 2.0
_MAX_OVERLAP = 0.7


@dataclass(frozen=True)
class Slice:
    """The texts that hold a term. Every figure is from rows that were not used to find it."""

    term: str
    rows: int
    fpr: Estimate | None
    fpr_elsewhere: Estimate | None
    p_value: float
    """Corrected for the number of slices tried."""


@dataclass(frozen=True)
class SliceSearch:
    tried: int
    confirmed: list[Slice]


def find_slices(words: Sequence[Sequence[str]], is_flagged: Bools) -> SliceSearch:
    """Look in every second text, and confirm in the others. The order must be a random one."""
    terms = _promising(words[::2], is_flagged[::2])
    holders = rows_by_term((set(terms).intersection(with_pairs(each)) for each in words[1::2]), 1)
    flags = is_flagged[1::2]
    tests = sorted((_fisher(rows, flags), term) for term, rows in holders.items())
    confirmed, corrected = [], 0.0
    for rank, (p_value, term) in enumerate(tests):
        # Holm's correction. A term that the second half lacks still counts as tried.
        corrected = max(corrected, p_value * (len(terms) - rank))
        if corrected <= ALPHA:
            rows, hits = len(holders[term]), int(flags[holders[term]].sum())
            elsewhere = proportion(int(flags.sum()) - hits, len(flags) - rows)
            confirmed.append(Slice(term, rows, proportion(hits, rows), elsewhere, corrected))
    return SliceSearch(len(terms), confirmed)


def _promising(words: Sequence[Sequence[str]], is_flagged: Bools) -> list[str]:
    holders = rows_by_term(map(with_pairs, words), _LEAST_ROWS)
    terms, scores = list(holders), surprise(holders.values(), is_flagged)
    picked: list[str] = []
    covered, is_pair = np.zeros(len(words), dtype=bool), np.array([" " in term for term in terms])
    for at in np.lexsort((is_pair, -scores)):
        if scores[at] < _LEAST_SURPRISE or len(picked) == _MAX_TRIED:
            break
        rows = holders[terms[at]]
        # A term whose false positives are already accounted for would only repeat a slice.
        if covered[rows[is_flagged[rows]]].mean() <= _MAX_OVERLAP:
            picked.append(terms[at])
            covered[rows] = True
    return picked


def _fisher(rows: Ints, is_flagged: Bools) -> float:
    """The chance that so many rows, drawn at random, hold this many flags or more."""
    total, flags, drawn = len(is_flagged), int(is_flagged.sum()), len(rows)
    ways = (
        _log_choose(flags, hits) + _log_choose(total - flags, drawn - hits)
        for hits in range(int(is_flagged[rows].sum()), min(flags, drawn) + 1)
    )
    every_way = _log_choose(total, drawn)
    return min(sum(math.exp(each - every_way) for each in ways), 1.0)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
