"""TF-IDF features over word and character n-grams."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count, repeat
from operator import itemgetter
from typing import Self

import numpy as np
from scipy import sparse

from evenhand.arrays import Floats, Ints
from evenhand.data.text import Cleaning, clean, tokens

_CHARACTER_SIZES = range(2, 6)

Vocabulary = dict[str, int]


@dataclass(frozen=True)
class Block:
    """One family of n-grams, which is normalised on its own."""

    vocabulary: Vocabulary
    idf: Floats

    @classmethod
    def fit(
        cls, seen: Vocabulary, counts: sparse.csr_array, min_texts: int
    ) -> tuple[Self, sparse.csr_array]:
        """Keep the n-grams that occur in `min_texts` texts. Return the block and their counts."""
        text_counts = np.bincount(counts.indices, minlength=len(seen))
        kept = np.flatnonzero(text_counts >= min_texts)
        terms = list(seen)
        idf = np.log((1 + counts.shape[0]) / (1 + text_counts[kept])) + 1
        return cls({terms[old]: new for new, old in enumerate(kept)}, idf), counts[:, kept]

    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        values = (1 + np.log(counts.data)) * self.idf[counts.indices]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        values /= np.sqrt(np.bincount(rows, values**2, counts.shape[0]))[rows]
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
        """Learn the vocabulary, and give the texts' features."""
        batch = _Batch.of(texts, cleaning)
        blocks, features = [], []
        for count_in in (batch.word_counts, batch.character_counts):
            seen: Vocabulary = defaultdict(count().__next__)
            block, counts = Block.fit(seen, count_in(seen), min_texts)
            blocks.append(block)
            features.append(block.weigh(counts))
        return cls(cleaning, *blocks), sparse.hstack(features, format="csr")

    def transform(self, texts: Sequence[str]) -> sparse.csr_array:
        batch = _Batch.of(texts, self.cleaning)
        words = self.words.weigh(batch.word_counts(self.words.vocabulary))
        characters = self.characters.weigh(batch.character_counts(self.characters.vocabulary))
        return sparse.hstack([words, characters], format="csr")

    def knows_a_word_of(self, text: str) -> bool:
        return any(token in self.words.vocabulary for token in _cleaned_tokens(text, self.cleaning))


@dataclass(frozen=True)
class _Batch:
    """Texts as ids of their distinct tokens, so that each token is cut into n-grams once."""

    size: int
    distinct: list[str]
    ids: Ints
    rows: Ints

    @classmethod
    def of(cls, texts: Sequence[str], cleaning: Cleaning) -> Self:
        read = [_cleaned_tokens(text, cleaning) for text in texts]
        seen: Vocabulary = defaultdict(count().__next__)
        ids = _columns(chain.from_iterable(read), seen)
        return cls(len(texts), list(seen), ids, _row_numbers(read))

    def word_counts(self, vocabulary: Vocabulary) -> sparse.csr_array:
        in_one_text = self.rows[1:] == self.rows[:-1]
        codes = (self.ids[:-1] * len(self.distinct) + self.ids[1:])[in_one_text]
        pairs, pair_ids = np.unique(codes, return_inverse=True)
        firsts, seconds = (ids.tolist() for ids in np.divmod(pairs, max(len(self.distinct), 1)))
        bigrams = (
            f"{self.distinct[a]} {self.distinct[b]}" for a, b in zip(firsts, seconds, strict=True)
        )
        columns = np.concatenate(
            [_columns(self.distinct, vocabulary)[self.ids], _columns(bigrams, vocabulary)[pair_ids]]
        )
        rows = np.concatenate([self.rows, self.rows[1:][in_one_text]])
        return _count_matrix(rows, columns, (self.size, len(vocabulary)))

    def character_counts(self, vocabulary: Vocabulary) -> sparse.csr_array:
        grams = [_ngram_slicer(len(token) + 2)(f" {token} ") for token in self.distinct]
        columns = _columns(chain.from_iterable(grams), vocabulary)
        by_token = _count_matrix(_row_numbers(grams), columns, (len(grams), len(vocabulary)))
        return _count_matrix(self.rows, self.ids, (self.size, len(grams))) @ by_token


def _cleaned_tokens(text: str, cleaning: Cleaning) -> list[str]:
    return list(chain.from_iterable(map(_tokens_of, clean(text, cleaning).lower().split())))


_tokens_of = lru_cache(maxsize=1 << 16)(tokens)


@lru_cache(maxsize=64)
def _ngram_slicer(length: int) -> Callable[[str], Sequence[str]]:
    """Cuts a string of this length, three or more, into all its n-grams in one call."""
    cuts = [slice(at, at + n) for n in _CHARACTER_SIZES for at in range(length - n + 1)]
    return itemgetter(*cuts)


def _columns(terms: Iterable[str], vocabulary: Vocabulary) -> Ints:
    """Each term's column. A defaultdict grows to hold new terms; a dict gives -1 for them."""
    if isinstance(vocabulary, defaultdict):
        return np.fromiter(map(vocabulary.__getitem__, terms), dtype=np.int64)
    return np.fromiter(map(vocabulary.get, terms, repeat(-1)), dtype=np.int64)


def _row_numbers(lists: Sequence[Sequence[str]]) -> Ints:
    return np.repeat(np.arange(len(lists)), [len(items) for items in lists])


def _count_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    known = columns >= 0
    places = (rows[known].astype(np.int32), columns[known].astype(np.int32))
    return sparse.csr_array((np.ones(len(places[0])), places), shape=shape)
