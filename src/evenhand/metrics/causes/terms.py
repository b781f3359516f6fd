"""Harmless texts, indexed by the words that they hold."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.cleaning import clean_gently
from evenhand.data.tokens import tokens

_WORDS_READ = 2000


def words_in(text: str) -> list[str]:
    """Lower-case words and emoji, without punctuation."""
    chunks = clean_gently(text).lower().split(maxsplit=_WORDS_READ)[:_WORDS_READ]
    return list(chain.from_iterable(map(_words_of_chunk, chunks)))


@lru_cache(maxsize=1 << 16)
def _words_of_chunk(chunk: str) -> tuple[str, ...]:
    return tuple(
        token
        for token in tokens(chunk)
        if token[-1].isalnum() or len(token) > 1 or unicodedata.category(token) == "So"
    )


def with_pairs(words: Sequence[str]) -> Iterable[str]:
    return chain(words, map(" ".join, pairwise(words)))


def rows_by_term(terms: Iterable[Iterable[str]], least: int) -> dict[str, Ints]:
    """For each term that `least` rows hold, those rows. Terms come in alphabetical order."""
    holders = defaultdict(list)
    for row, held in enumerate(terms):
        for term in set(held):
            holders[term].append(row)
    common = sorted(term for term, rows in holders.items() if len(rows) >= least)
    return {term: np.array(holders[term]) for term in common}


def surprise(holders: Iterable[Ints], is_flagged: Bools) -> Floats:
    """For each set of rows, how much more it is flagged than the rest, as a normal deviate.

    It is the signed root of the likelihood-ratio statistic, which a rare term cannot inflate.
    """
    counts = np.array([(is_flagged[rows].sum(), len(rows)) for rows in holders]).reshape(-1, 2)
    (flags, rows), all_flags, all_rows = counts.T, is_flagged.sum(), len(is_flagged)
    apart = _log_likelihood(flags, rows) + _log_likelihood(all_flags - flags, all_rows - rows)
    statistic = 2 * (apart - _log_likelihood(np.array(all_flags), np.array(all_rows)))
    return np.asarray(np.sign(flags * all_rows - all_flags * rows) * np.sqrt(np.abs(statistic)))


def _log_likelihood(flags: Ints, rows: Ints) -> Floats:
    parts = (
        part * np.log(np.maximum(part, 1) / np.maximum(rows, 1)) for part in (flags, rows - flags)
    )
    return np.asarray(sum(parts))
