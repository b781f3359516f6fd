"""Finding a vocabulary's n-grams among tokens, with arrays in place of a loop over strings.

An n-gram is packed into one integer without hashing, so two n-grams can never be confused.
"""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import repeat
from typing import Self

import numpy as np

from evenhand.arrays import Ints

Vocabulary = dict[str, int]
"""Each n-gram's column."""

UNKNOWN = -1

_CHARACTER_LENGTHS = range(2, 6)
_BITS = 32


def _packed(first: Ints, second: Ints) -> Ints:
    return first << _BITS | second


@dataclass(frozen=True)
class _SortedKeys:
    keys: Ints

    def find(self, wanted: Ints) -> tuple[Ints, Ints]:
        """Return which of the wanted keys are here, and their places."""
        if not len(self.keys):
            return self.keys, self.keys
        places = self.keys.searchsorted(wanted)
        found = np.flatnonzero(self.keys.take(places, mode="clip") == wanted)
        return found, places[found]


@dataclass(frozen=True)
class PairIndex:
    """The columns of a vocabulary's word pairs, by the columns of their two words."""

    pairs: _SortedKeys
    columns: Ints

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        # A pair is never in more texts than its words are, so they are in the vocabulary too.
        terms = [term for term in vocabulary if " " in term]
        firsts = columns_of((term.partition(" ")[0] for term in terms), vocabulary)
        seconds = columns_of((term.partition(" ")[2] for term in terms), vocabulary)
        keys = _packed(firsts, seconds)
        order = np.argsort(keys)
        return cls(_SortedKeys(keys[order]), columns_of(terms, vocabulary)[order])

    def find(self, firsts: Ints, seconds: Ints) -> tuple[Ints, Ints]:
        """Return which of these pairs of word columns are in the vocabulary, and their columns."""
        known = np.flatnonzero((firsts != UNKNOWN) & (seconds != UNKNOWN))
        found, places = self.pairs.find(_packed(firsts[known], seconds[known]))
        return known[found], self.columns[places]


@dataclass(frozen=True)
class _Strings:
    """Strings laid end to end, with an entry for each character."""

    code_points: Ints
    owners: Ints
    """Which string the character is in."""
    remaining: Ints
    """How many characters that string has from this one on."""

    @classmethod
    def of(cls, joined: str, lengths: Ints) -> Self:
        code_points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
        owners = np.arange(len(lengths)).repeat(lengths)
        remaining = lengths.cumsum()[owners] - np.arange(len(owners))
        return cls(code_points.astype(np.int64), owners, remaining)

    @classmethod
    def padded(cls, tokens: Sequence[str]) -> Self:
        """With a space on each side of each token, so that n-grams can mark its start and end."""
        return cls.of(_padded(tokens), lengths_of(tokens) + 2)

    def extended(self, starts: Ints, prefixes: Ints, length: int) -> tuple[Ints, Ints]:
        """Add a character to the n-gram at each start. Return the starts with room, and keys."""
        has_room = self.remaining[starts] >= length
        starts = starts[has_room]
        return starts, _packed(prefixes[has_room], self.code_points[starts + (length - 1)])

    def numbered(self, starts: Ints) -> Iterator[tuple[int, Ints, Ints, Ints]]:
        """Number the n-grams that begin at `starts`, for each length in turn.

        Yields the length, the distinct keys, the starts with room, and their n-grams' numbers.
        """
        numbers = self.code_points[starts]
        for length in _CHARACTER_LENGTHS:
            starts, keys = self.extended(starts, numbers, length)
            distinct, numbers = np.unique(keys, return_inverse=True)
            yield length, distinct, starts, numbers


@dataclass(frozen=True)
class CharacterTrie:
    """The columns of a vocabulary's character n-grams.

    There is a level for each length. A key there is the place of the n-gram's prefix in the level
    before, packed with its last character. In the first level, it is just the two characters.
    """

    levels: list[tuple[_SortedKeys, Ints]]
    """The keys and their columns. What is only a prefix of an n-gram has the column UNKNOWN."""

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        lengths = lengths_of(vocabulary)
        terms = _Strings.of("".join(vocabulary), lengths)
        term_columns = np.fromiter(vocabulary.values(), np.int64)
        levels = []
        for length, keys, starts, numbers in terms.numbered(lengths.cumsum() - lengths):
            columns, is_whole = np.full(len(keys), UNKNOWN), terms.remaining[starts] == length
            columns[numbers[is_whole]] = term_columns[terms.owners[starts[is_whole]]]
            levels.append((_SortedKeys(keys), columns))
        return cls(levels)

    def find(self, tokens: Sequence[str]) -> tuple[Ints, Ints]:
        """Return the token and the column of each occurrence of one of the n-grams."""
        strings = _Strings.padded(tokens)
        starts = np.arange(len(strings.owners))
        places, all_starts, all_columns = strings.code_points, [], []
        for length, (keys, columns) in zip(_CHARACTER_LENGTHS, self.levels, strict=True):
            starts, wanted = strings.extended(starts, places, length)
            found, places = keys.find(wanted)
            starts = starts[found]
            all_starts.append(starts)
            all_columns.append(columns[places])
        return strings.owners[np.concatenate(all_starts)], np.concatenate(all_columns)


def character_ngrams(tokens: Sequence[str]) -> tuple[list[str], Ints, Ints]:
    """Return the tokens' distinct n-grams, and the token and the n-gram of each occurrence.

    The n-grams are in the order in which they first occur: by token, then length, then position.
    """
    strings, joined = _Strings.padded(tokens), _padded(tokens)
    first_starts: list[Ints] = []
    lengths, owners, ngrams = [], [], []
    for length, keys, starts, numbers in strings.numbered(np.arange(len(joined))):
        first = np.full(len(keys), len(joined))
        np.minimum.at(first, numbers, starts)
        owners.append(strings.owners[starts])
        ngrams.append(numbers + sum(map(len, first_starts)))
        first_starts.append(first)
        lengths.append(np.full(len(keys), length))
    start, size = np.concatenate(first_starts), np.concatenate(lengths)
    order = np.lexsort((start, size, strings.owners[start]))
    spans = zip(start[order].tolist(), (start + size)[order].tolist(), strict=True)
    terms = [joined[begin:end] for begin, end in spans]
    return terms, np.concatenate(owners), np.argsort(order)[np.concatenate(ngrams)]


def columns_of(terms: Iterable[str], vocabulary: Vocabulary) -> Ints:
    return np.fromiter(map(vocabulary.get, terms, repeat(UNKNOWN)), np.int64)


def _padded(tokens: Sequence[str]) -> str:
    return f" {'  '.join(tokens)} " if tokens else ""


def lengths_of(items: Iterable[Sized]) -> Ints:
    return np.fromiter(map(len, items), np.int64)
