"""What a linear model reads: n-grams and, if asked for, a frozen encoder's embeddings."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.arrays import Floats, Ints
from evenhand.data.text import Cleaning
from evenhand.errors import InputError, note_if_any
from evenhand.extras import require_neural
from evenhand.models.ngrams import Block, Counts, Ngrams
from evenhand.spelling import option

if TYPE_CHECKING:
    from evenhand.models.neural.embeddings import Embedder

NGRAMS = "ngrams"

_BLOCKS = ("words", "characters")
_EMBEDDED_AT_ONCE = 10_000
_VOCABULARY, _ENCODER = "vocabulary.json", "encoder"


def check_features(features: str) -> None:
    if features == NGRAMS:
        return
    if not (isinstance(features, str) and features.startswith("hf:") and features != "hf:"):
        example = option("--features", "hf:sentence-transformers/all-MiniLM-L6-v2")
        raise InputError(
            f'There are no features "{features}". Pass {option("--features", NGRAMS)}, or an '
            f"encoder whose embeddings to add, as in {example}."
        )
    require_neural(features)


@lru_cache(maxsize=1)
def embedder_of(features: str) -> "Embedder | None":
    """Every fit of a run asks for the same encoder, so the last one is kept."""
    check_features(features)
    if features == NGRAMS:
        return None
    from evenhand.models.neural.embeddings import Embedder

    return Embedder.named(features.removeprefix("hf:"))


@dataclass(frozen=True)
class Features:
    """Some texts' features in single precision: the n-grams, and then any dense ones."""

    ngrams: sparse.csr_array
    dense: NDArray[np.float32]
    words: int = 0
    """How many of the n-grams are words and pairs of words. Those come first."""

    def __matmul__(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        split = self.ngrams.shape[1]
        return np.asarray(self.ngrams @ weights[:split] + self.dense @ weights[split:])

    @property
    def size(self) -> int:
        return int(self.ngrams.shape[1] + self.dense.shape[1])

    def take(self, rows: Ints) -> Self:
        return type(self)(self.ngrams[rows], self.dense[rows], self.words)

    def words_present(self) -> sparse.csr_array:
        """1 for each word of a text. A mention of a group counts however long the text is."""
        present = self.ngrams[:, : self.words]
        present.data[:] = 1
        return present


@dataclass(frozen=True, eq=False)
class Featuriser:
    ngrams: Ngrams
    embedder: "Embedder | None" = None

    @classmethod
    def fit(
        cls, texts: Sequence[str], features: str, cleaning: Cleaning = "gentle", min_texts: int = 2
    ) -> tuple[Self, sparse.csr_array]:
        """Learn the vocabulary, and give the texts' n-grams."""
        ngrams, matrix = Ngrams.fit(texts, cleaning, min_texts)
        if matrix.shape[1] == 0:
            raise InputError(
                f"No word or part of one occurs in {min_texts} training texts, so there is "
                f"nothing to learn from. Check that {option('--text')} gives the texts."
            )
        return cls(ngrams, embedder_of(features)), matrix

    @property
    def size(self) -> int:
        sizes = (len(getattr(self.ngrams, name).idf) for name in _BLOCKS)
        return sum(sizes) + (self.embedder.size if self.embedder else 0)

    def transform(self, texts: Sequence[str], ngrams: sparse.csr_array | None = None) -> Features:
        """Pass `ngrams` if the texts' TF-IDF features have been computed already."""
        if ngrams is None:
            ngrams = _single_precision(self.ngrams.transform(texts))
        dense = self.embedder.embed(texts) if self.embedder else np.empty((len(texts), 0), "f4")
        return Features(ngrams.astype(np.float32, copy=False), dense, len(self.ngrams.words.idf))

    def apply(self, texts: Sequence[str], function: Callable[[slice, Features], Floats]) -> Floats:
        """As `Ngrams.apply`, but `function` is given each part's features."""
        if self.embedder:
            # An encoder uses every core already, and its tokeniser cannot be shared by threads.
            parts = _parts(texts)
            return np.concatenate([function(rows, self.transform(texts[rows])) for rows in parts])

        def from_counts(rows: slice, counts: Counts) -> Floats:
            ngrams = _single_precision(self.ngrams.weigh(counts))
            return function(rows, self.transform(texts[rows], ngrams))

        return self.ngrams.apply(texts, from_counts)

    def product(self, texts: Sequence[str], weights: Floats) -> Floats:
        """`matrix(texts) @ weights`, in bounded memory."""
        if self.embedder:
            return np.concatenate([self.matrix(texts[rows]) @ weights for rows in _parts(texts)])
        words, characters = self.ngrams.words, self.ngrams.characters
        of_words, of_characters = weights[: len(words.idf)], weights[len(words.idf) :]

        def from_counts(rows: slice, counts: Counts) -> Floats:
            from_words = words.weigh(counts.words) @ of_words
            return np.asarray(from_words + characters.weigh(counts.characters) @ of_characters)

        return self.ngrams.apply(texts, from_counts)

    def matrix(
        self, texts: Sequence[str], ngrams: sparse.csr_array | None = None
    ) -> sparse.csr_array:
        """All the features side by side."""
        ngrams = self.ngrams.transform(texts) if ngrams is None else ngrams
        if self.embedder is None:
            return ngrams
        dense = sparse.csr_array(self.embedder.embed(texts))
        return sparse.hstack([ngrams, dense], format="csr")

    def caveats(self, texts: Sequence[str], consequence: str) -> list[str]:
        if self.embedder:
            return self.embedder.encoder.caveats(texts)
        unread = self.ngrams.count_unreadable(texts)
        note = f"The model knows none of the words in {{}}: {consequence}."
        return note_if_any(note, unread, "text")

    def arrays(self) -> dict[str, Floats]:
        """What the model stores beside its weights, and gives back to `read`."""
        return {f"idf.{name}": getattr(self.ngrams, name).idf for name in _BLOCKS}

    def write(self, folder: Path) -> dict[str, Any]:
        vocabularies = {name: list(getattr(self.ngrams, name).vocabulary) for name in _BLOCKS}
        (folder / _VOCABULARY).write_text(json.dumps(vocabularies), encoding="ascii")
        encoder = {_ENCODER: self.embedder.write(folder / _ENCODER)} if self.embedder else {}
        return {"clean": self.ngrams.cleaning, **encoder}

    @classmethod
    def read(cls, folder: Path, settings: dict[str, Any], arrays: Mapping[str, Floats]) -> Self:
        if settings["clean"] not in get_args(Cleaning):
            raise ValueError("its classes or settings do not fit the weights")
        vocabularies = json.loads((folder / _VOCABULARY).read_bytes())
        words, characters = (
            Block({term: at for at, term in enumerate(vocabularies[name])}, arrays[f"idf.{name}"])
            for name in _BLOCKS
        )
        ngrams = Ngrams(settings["clean"], words, characters)
        if _ENCODER not in settings:
            return cls(ngrams)
        require_neural(f"The model in {folder}")
        from evenhand.models.neural.embeddings import Embedder

        return cls(ngrams, Embedder.read(folder / _ENCODER, settings[_ENCODER]))


def _parts(texts: Sequence[str]) -> list[slice]:
    return [slice(at, at + _EMBEDDED_AT_ONCE) for at in range(0, len(texts), _EMBEDDED_AT_ONCE)]


def _single_precision(matrix: sparse.csr_array) -> sparse.csr_array:
    """In place, as the matrix's `astype` would also sort each row, which scoring has no use for."""
    matrix.data = matrix.data.astype(np.float32)
    return matrix
