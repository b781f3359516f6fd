"""Counts and TF-IDF features of word and character n-grams.

Python touches each word once, to look it up. Each distinct word is split into tokens once, each
distinct token is cut into n-grams once, and the rest is done on arrays.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import count, pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.arrays import Floats, Ints
from evenhand.data.text import Cleaning, clean, mask_contacts, tokens
from evenhand.models.ngram_index import (
    UNKNOWN,
    CharacterTrie,
    PairIndex,
    Vocabulary,
    character_ngrams,
    columns_of,
    lengths_of,
)

T = TypeVar("T")

# A large batch shares more of its words, and a small part of it fits in the processor's cache.
_CHARACTERS_IN_BATCH = 4_000_000
_TOKENS_IN_PART = 15_000
_CHARACTERS_IN_PART = 30_000
_THREADS = min(os.cpu_count() or 1, 4)


class Counts(NamedTuple):
    """Texts × n-grams: how often each n-gram of the vocabulary occurs in each text."""

    words: sparse.csr_array
    """Words, and pairs of neighbouring words."""
    characters: sparse.csr_array


@dataclass(frozen=True)
class Block:
    """One family of n-grams, which is normalised on its own."""

    vocabulary: Vocabulary
    idf: Floats

    @classmethod
    def fit(
        cls, terms: Sequence[str], counts: sparse.csr_array, min_texts: int
    ) -> tuple[Self, sparse.csr_array]:
        """Keep the terms that occur in `min_texts` texts. Return the block and their counts."""
        text_counts = np.bincount(counts.indices, minlength=len(terms))
        # In the order in which they were met, the saved terms would spell out the first texts.
        kept = sorted(np.flatnonzero(text_counts >= min_texts).tolist(), key=terms.__getitem__)
        idf = np.log((1 + counts.shape[0]) / (1 + text_counts[kept])) + 1
        block = cls({terms[old]: new for new, old in enumerate(kept)}, idf)
        return block, counts[:, kept].sorted_indices()

    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Sublinear TF-IDF, with each row scaled to a length of 1."""
        frequencies = 1 + np.log(np.arange(counts.data.max(initial=0) + 1).clip(1))
        values = frequencies.take(counts.data)
        values *= self.idf.take(counts.indices)
        # With every square in one column, a product adds up each row, faster than bincount does.
        places = np.zeros_like(counts.indices), counts.indptr
        squares = sparse.csr_array((values**2, *places), shape=(counts.shape[0], 1))
        values /= np.sqrt(squares @ np.ones(1)).repeat(np.diff(counts.indptr))
        return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


@dataclass(frozen=True)
class Ngrams:
    cleaning: Cleaning
    words: Block
    characters: Block

    @classmethod
    def fit(
        cls, texts: Sequence[str], cleaning: Cleaning, min_texts: int
    ) -> tuple[Self, sparse.csr_array]:
        """Learn the vocabulary, and give the texts' features.

        E-mail addresses and phone numbers are left out, because the vocabulary is saved.
        """
        batch = Tokenised.of([mask_contacts(text, with_blanks=True) for text in texts], cleaning)
        words, word_counts = Block.fit(*batch.all_words(), min_texts)
        characters, character_counts = Block.fit(*batch.all_characters(), min_texts)
        ngrams = cls(cleaning, words, characters)
        return ngrams, ngrams.weigh(Counts(word_counts, character_counts))

    def weigh(self, counts: Counts) -> sparse.csr_array:
        """The TF-IDF features: those of the words, and then those of the characters."""
        blocks = [self.words.weigh(counts.words), self.characters.weigh(counts.characters)]
        return sparse.hstack(blocks, format="csr")

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        batch = Tokenised.of(texts, self.cleaning)
        return self.weigh(self._counter(batch.distinct)(batch))

    def apply(self, texts: Sequence[str], function: Callable[[Counts], Floats]) -> Floats:
        """Call `function` on the texts' counts a part at a time, and join the rows that it returns.

        It may be called from several threads at once. Memory stays bounded, however many texts
        there are.
        """
        batches = slices_of(lengths_of(texts) + 1, _CHARACTERS_IN_BATCH)
        return np.concatenate([self._apply_to_batch(texts[rows], function) for rows in batches])

    def count_unreadable(self, texts: Sequence[str]) -> int:
        """How many of the texts have no word that is in the vocabulary."""
        plain_words, vocabulary = self._plain_words, self.words.vocabulary.keys()
        # Nearly every text has a known word among its first few, which settles it uncleaned.
        doubtful = (text for text in texts if plain_words.isdisjoint(text.split(" ", 8)))
        return sum(
            all(vocabulary.isdisjoint(tokens(word)) for word in _words(text, self.cleaning))
            for text in doubtful
        )

    def _apply_to_batch(self, texts: Sequence[str], function: Callable[[Counts], Floats]) -> Floats:
        batch = Tokenised.of(texts, self.cleaning)
        count_in = self._counter(batch.distinct)
        parts = slices_of(np.diff(batch.offsets) + 1, _TOKENS_IN_PART)
        return np.concatenate(_in_threads(lambda part: function(count_in(batch.take(part))), parts))

    def _counter(self, distinct: list[str]) -> Callable[["Tokenised"], Counts]:
        """Look the tokens up once, and return a function that counts in any texts made of them."""
        word_columns, pairs = columns_of(distinct, self.words.vocabulary), self._pairs
        by_token = self._character_counts(distinct)

        def count_in(texts: Tokenised) -> Counts:
            singles, firsts = word_columns[texts.ids], texts.pair_starts
            found, pair_columns = pairs.find(singles[firsts], singles[firsts + 1])
            rows = np.concatenate([texts.rows, texts.rows[firsts[found]]])
            columns = np.concatenate([singles, pair_columns])
            words = count_matrix(rows, columns, (len(texts), len(self.words.idf)))
            return Counts(words, texts.token_counts() @ by_token)

        return count_in

    def _character_counts(self, distinct: list[str]) -> sparse.csr_array:
        """Tokens × character n-grams."""
        trie, width = self._trie, len(self.characters.idf)

        def count_in(part: slice) -> sparse.csr_array:
            return count_matrix(*trie.find(distinct[part]), (part.stop - part.start, width))

        parts = _in_threads(count_in, slices_of(lengths_of(distinct), _CHARACTERS_IN_PART))
        return sparse.vstack(parts, format="csr") if len(parts) > 1 else parts[0]

    @cached_property
    def _pairs(self) -> PairIndex:
        return PairIndex.of(self.words.vocabulary)

    @cached_property
    def _trie(self) -> CharacterTrie:
        return CharacterTrie.of(self.characters.vocabulary)

    @cached_property
    def _plain_words(self) -> frozenset[str]:
        """Known words that cleaning leaves as they are, wherever they stand between spaces."""
        # The paper's cleaning can delete a space, and so join two words.
        words = () if self.cleaning == "paper" else self.words.vocabulary
        return frozenset(word for word in words if word.isascii() and word.isalnum())

    def __getstate__(self) -> dict[str, Any]:
        """The indexes are quick to rebuild, and in a pickle they would become a stored format."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Tokenised:
    """Texts as a run of ids, which index their distinct tokens."""

    distinct: list[str]
    ids: NDArray[np.int32]
    offsets: NDArray[np.int32]
    """Where each text starts among the ids and, last, where they end."""

    @classmethod
    def of(cls, texts: Sequence[str], cleaning: Cleaning) -> Self:
        words, word_ids, word_offsets = _numbered(_words(text, cleaning) for text in texts)
        distinct, spellings, spelling_offsets = _numbered(map(tokens, words))
        # Replace each word of the texts by its run of tokens in `spellings`.
        sizes = np.diff(spelling_offsets).take(word_ids)
        offsets = np.append(0, sizes.cumsum())
        shifts = spelling_offsets.take(word_ids) - offsets[:-1]
        ids = spellings.take(np.arange(offsets[-1]) + shifts.repeat(sizes))
        return cls(distinct, ids, offsets[word_offsets].astype(np.int32))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: slice) -> Self:
        offsets = self.offsets[rows.start : rows.stop + 1]
        return replace(self, ids=self.ids[offsets[0] : offsets[-1]], offsets=offsets - offsets[0])

    @cached_property
    def rows(self) -> Ints:
        """The text that each id is in."""
        return np.arange(len(self)).repeat(np.diff(self.offsets))

    @property
    def pair_starts(self) -> Ints:
        """The places of the ids that have another after them in the same text."""
        return np.flatnonzero(self.rows[1:] == self.rows[:-1])

    def token_counts(self) -> sparse.csr_array:
        arrays = np.ones(len(self.ids), np.int32), self.ids.copy(), self.offsets.copy()
        counts = sparse.csr_array(arrays, shape=(len(self), len(self.distinct)))
        counts.sum_duplicates()
        return counts

    def all_words(self) -> tuple[list[str], sparse.csr_array]:
        """Every word and pair of words that occurs, and how often it does in each text."""
        firsts, distinct = self.pair_starts, self.distinct
        keys = self.ids[firsts].astype(np.int64) * len(distinct) + self.ids[firsts + 1]
        pairs, pair_ids = np.unique(keys, return_inverse=True)
        halves = (ids.tolist() for ids in np.divmod(pairs, max(len(distinct), 1)))
        terms = distinct + [f"{distinct[a]} {distinct[b]}" for a, b in zip(*halves, strict=True)]
        rows = np.concatenate([self.rows, self.rows[firsts]])
        columns = np.concatenate([self.ids, len(distinct) + pair_ids])
        return terms, count_matrix(rows, columns, (len(self), len(terms)))

    def all_characters(self) -> tuple[list[str], sparse.csr_array]:
        """Every character n-gram that occurs, and how often it does in each text."""
        terms, owners, columns = character_ngrams(self.distinct)
        by_token = count_matrix(owners, columns, (len(self.distinct), len(terms)))
        return terms, self.token_counts() @ by_token


def _words(text: str, cleaning: Cleaning) -> list[str]:
    return clean(text, cleaning).lower().split()


def _numbered(runs: Iterable[list[str]]) -> tuple[list[str], NDArray[np.int32], Ints]:
    """Return the distinct strings, each string's index among them, and the runs' offsets."""
    index_of: Vocabulary = defaultdict(count().__next__)
    look_up, offsets = index_of.__getitem__, [0]
    indices: list[int] = []
    for run in runs:
        indices += map(look_up, run)
        offsets.append(len(indices))
    return list(index_of), np.fromiter(indices, np.int32, len(indices)), np.array(offsets)


def _in_threads(function: Callable[[slice], T], parts: list[slice]) -> list[T]:
    if len(parts) == 1:
        return [function(parts[0])]
    # numpy and scipy let other threads run while they work.
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, parts))


def slices_of(sizes: Ints, limit: int) -> list[slice]:
    """Cut items into one or more runs, each with a total size of about `limit` at most."""
    if (total := int(sizes.sum())) <= limit:
        return [slice(0, len(sizes))]
    evenly = np.linspace(0, total, total // limit + 2)
    cuts = np.unique(sizes.cumsum().searchsorted(evenly, "right"))
    return [slice(*ends) for ends in pairwise(cuts.tolist())]


def count_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    known = columns != UNKNOWN
    places = (rows[known].astype(np.int32), columns[known].astype(np.int32))
    return sparse.csr_array((np.ones(len(places[0]), np.int32), places), shape=shape)
