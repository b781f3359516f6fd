"""The words that a repair knows, and what it reads in a text.

A feature counts a text's distinct words, and nothing is divided by the text's length. So more words
can only raise a feature, and with weights of zero or more they can only raise the risk.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.text import mask_contacts
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.models.ngram_index import (
    UNKNOWN,
    CharacterTrie,
    PairIndex,
    Vocabulary,
    columns_of,
    lengths_of,
)
from evenhand.models.ngrams import Tokenised, count_matrix
from evenhand.models.repair.languages import OtherLanguages
from evenhand.spelling import option

if TYPE_CHECKING:
    from evenhand.models.neural.embeddings import Embedder, Vectors

FEWEST_TEXTS = 5
"""A word or part of one is kept only if this many different texts, or clusters, hold it."""

_FILE, _ENCODER = "lexicon.json", "encoder"
_SHORTEST_PART, _LONGEST_PART = 3, 5
_MOST_TEXTS_SURVEYED = 50_000
# What a word, a pair of words, a part of a word and a likeness in meaning count for in a fit.
_SCALES = (1.0, 0.7, 0.35, 1.0)
# Words whose embeddings have a smaller cosine are taken to be unrelated.
_LEAST_LIKENESS = 0.3
_WORDS_COMPARED_AT_ONCE = 4096
# A text is unfamiliar if it is stranger than all but this share of the labelled ones, either as a
# whole or in any run of some words. Familiar words around a foreign sentence cannot hide the run.
_STRANGEST, _RUN = 0.015, 8
# The lowest and the highest that the two limits may be, as shares of the known parts of words.
_LIMITS_BETWEEN = ((0.3, 0.2), (0.8, 0.7))


@dataclass(frozen=True)
class Reading:
    """Some texts' features, as the product `terms @ parts`, which is never worked out in full."""

    terms: sparse.csr_array
    """Texts × their words and known pairs of words: 1 where the text holds the term."""
    parts: sparse.csr_array
    """Those terms × the lexicon's features."""
    familiarity: Floats
    """Texts × 2: the share of known parts of words in the text, and in its strangest run.

    Both are 0 if the text holds a word that is plainly of another language.
    """

    def __matmul__(self, weights: Floats) -> Floats:
        return np.asarray(self.terms @ (self.parts @ weights))


@dataclass(frozen=True, eq=False)
class Lexicon:
    """It is sorted and has nothing rare and no digit, so it gives no text and no person away."""

    words: Vocabulary
    """Words, and pairs of neighbouring words."""
    parts: Vocabulary
    """Runs of three to five characters within a word."""
    least_familiarity: tuple[float, float] = (0.0, 0.0)
    embedder: "Embedder | None" = None
    """With one, a word also counts a little as each known word that it is near in meaning."""

    @classmethod
    def fit(cls, texts: Sequence[str], units: Ints, embedder: "Embedder | None" = None) -> Self:
        """Rows with the same number in `units`, such as copies of a text, count as one."""
        surveyed = slice(None, None, 1 + len(texts) // _MOST_TEXTS_SURVEYED)
        batch = Tokenised.of([mask_contacts(text) for text in texts[surveyed]], "gentle")
        rows = np.arange(len(batch))
        by_unit = count_matrix(units[surveyed], rows, (units.max() + 1, len(batch)))
        terms, counts = batch.all_words()
        words = _common(terms, by_unit @ counts)
        if not words:
            raise InputError(
                f"No word occurs in {FEWEST_TEXTS} different texts, so there is nothing to learn "
                f"from. Check that {option('--text')} gives the texts."
            )
        terms, counts = batch.all_characters()
        parts = _common(terms, by_unit @ counts, _SHORTEST_PART)
        lexicon = cls(words, parts)
        shares = lexicon._reading(batch).familiarity
        with_words = shares[shares[:, 0] > 0]
        limits = np.quantile(with_words, _STRANGEST, axis=0) if len(with_words) else np.ones(2)
        whole, run = np.clip(limits, *_LIMITS_BETWEEN).tolist()
        return replace(lexicon, least_familiarity=(whole, run), embedder=embedder)

    @property
    def size(self) -> int:
        return len(self.scales)

    @cached_property
    def scales(self) -> Floats:
        word, pair, part, likeness = _SCALES
        terms = [pair if " " in term else word for term in self.words]
        alike = len(self.single_words) if self.embedder else 0
        return np.array(terms + [part] * len(self.parts) + [likeness] * alike)

    @cached_property
    def single_words(self) -> list[str]:
        """The known words that are made of letters."""
        return [term for term in self.words if term.isalpha()]

    def reading(self, texts: Sequence[str]) -> Reading:
        return self._reading(Tokenised.of(texts, "gentle"))

    def is_familiar(self, reading: Reading) -> Bools:
        """False for a text that is empty, in another language, or mostly of unknown words."""
        return np.asarray((reading.familiarity >= self.least_familiarity).all(axis=1))

    def _reading(self, batch: Tokenised) -> Reading:
        tokens, firsts = batch.distinct, batch.pair_starts
        own = columns_of(tokens, self.words)
        found, pairs = self._pairs.find(own[batch.ids[firsts]], own[batch.ids[firsts + 1]])
        # The terms are the tokens and then the whole vocabulary, of which only pairs are used.
        size = len(tokens) + len(self.words)
        rows = np.concatenate([batch.rows, batch.rows[firsts[found]]])
        terms = count_matrix(rows, np.append(batch.ids, len(tokens) + pairs), (len(batch), size))
        terms.data = np.ones(terms.nnz)
        itself = np.append(own, np.arange(len(self.words)))
        owners, columns = self._trie.find(tokens)
        blocks = [
            count_matrix(np.arange(size), itself, (size, len(self.words))),
            count_matrix(owners, columns, (size, len(self.parts))),
        ]
        blocks[1].data[:] = 1
        if self.embedder and tokens:
            blocks.append(self._likenesses(tokens))
            blocks[-1].resize(size, len(self.single_words))
        parts = sparse.hstack(blocks, format="csr", dtype=np.float64)
        parts.resize(size, self.size)
        # The trie also finds runs that only begin a known part.
        known_parts = np.bincount(owners[columns != UNKNOWN], None, len(tokens))
        familiarity = _familiarity(batch, known_parts)
        familiarity[batch.rows[self._other_languages.are_foreign(tokens)[batch.ids]]] = 0
        return Reading(terms, parts, familiarity)

    def _likenesses(self, tokens: list[str]) -> sparse.csr_array:
        """Tokens × single words: from 0 for unrelated to 1 for the same."""
        assert self.embedder is not None
        centre, known, blocks = *self._embedded, []
        for start in range(0, len(tokens), _WORDS_COMPARED_AT_ONCE):
            vectors = self.embedder.embed(tokens[start : start + _WORDS_COMPARED_AT_ONCE])
            cosines = _unit(vectors - centre) @ known.T
            blocks.append(sparse.csr_array((cosines - _LEAST_LIKENESS).clip(min=0)))
        return sparse.vstack(blocks, format="csr") / (1 - _LEAST_LIKENESS)

    @cached_property
    def _embedded(self) -> tuple["Vectors", "Vectors"]:
        assert self.embedder is not None
        vectors = self.embedder.embed(self.single_words)
        return vectors.mean(axis=0), _unit(vectors - vectors.mean(axis=0))

    @cached_property
    def _other_languages(self) -> OtherLanguages:
        return OtherLanguages.beside(self.words)

    @cached_property
    def _pairs(self) -> PairIndex:
        return PairIndex.of(self.words)

    @cached_property
    def _trie(self) -> CharacterTrie:
        return CharacterTrie.of(self.parts)

    def __getstate__(self) -> dict[str, Any]:
        """The indexes are quick to rebuild, and in a pickle they would become a stored format."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def write(self, folder: Path) -> dict[str, Any]:
        stored = {"words": list(self.words), "parts": list(self.parts)}
        (folder / _FILE).write_text(json.dumps(stored), encoding="ascii")
        encoder = self.embedder and self.embedder.write(folder / _ENCODER)
        return {"least_familiarity": self.least_familiarity, _ENCODER: encoder}

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any]) -> Self:
        stored, embedder = json.loads((folder / _FILE).read_bytes()), None
        if settings[_ENCODER]:
            require_neural(f"The model in {folder}")
            from evenhand.models.neural.embeddings import Embedder

            embedder = Embedder.read(folder / _ENCODER, settings[_ENCODER])
        whole, run = settings["least_familiarity"]
        return cls(_numbered(stored["words"]), _numbered(stored["parts"]), (whole, run), embedder)


def _common(terms: list[str], by_unit: sparse.csr_array, shortest: int = 1) -> Vocabulary:
    holders = np.bincount(by_unit.indices, minlength=len(terms))
    common = (terms[at] for at in np.flatnonzero(holders >= FEWEST_TEXTS))
    return _numbered(
        sorted(each for each in common if len(each) >= shortest and not any(map(str.isdigit, each)))
    )


def _numbered(terms: list[str]) -> Vocabulary:
    return {term: at for at, term in enumerate(terms)}


def _unit(vectors: "Vectors") -> "Vectors":
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9))


def _familiarity(batch: Tokenised, known_parts: Ints) -> Floats:
    """`known_parts` is for each token. Numbers, punctuation, emoji and hashtags have no say."""
    padded = lengths_of(batch.distinct) + 2
    all_parts = sum(
        (padded - size + 1).clip(min=0) for size in range(_SHORTEST_PART, _LONGEST_PART + 1)
    )
    is_word = np.fromiter(
        (token[0].isalpha() for token in batch.distinct), bool, len(batch.distinct)
    )
    said = is_word[batch.ids]
    rows = batch.rows[said]
    # Whole numbers add up exactly, so a text's result does not depend on the texts before it.
    shares = (1000 * known_parts // all_parts)[batch.ids[said]]
    whole = np.bincount(rows, shares, len(batch)) / np.bincount(rows, None, len(batch)).clip(min=1)
    totals, lowest = np.append(0, shares.cumsum()), np.full(len(batch), 1000.0)
    starts = np.flatnonzero(rows[: 1 - _RUN] == rows[_RUN - 1 :])
    np.minimum.at(lowest, rows[starts], (totals[starts + _RUN] - totals[starts]) / _RUN)
    return np.asarray(np.column_stack([whole, lowest]) / 1000)
