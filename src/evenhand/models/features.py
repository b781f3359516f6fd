"""What a linear model reads: n-grams and, if asked for, a frozen encoder's embeddings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from scipy import sparse

from evenhand.arrays import Floats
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


@dataclass(frozen=True, eq=False)
class Featuriser:
    ngrams: Ngrams
    embedder: "Embedder | None" = None

    @classmethod
    def fit(
        cls, texts: Sequence[str], features: str, cleaning: Cleaning, min_texts: int
    ) -> tuple[Self, sparse.csr_array]:
        """Learn the vocabulary, and give the texts' `matrix`."""
        ngrams, matrix = Ngrams.fit(texts, cleaning, min_texts)
        if matrix.shape[1] == 0:
            raise InputError(
                f"No word or part of one occurs in {min_texts} training texts, so there is "
                f"nothing to learn from. Check that {option('--text')} gives the texts."
            )
        featuriser = cls(ngrams, embedder_of(features))
        return featuriser, featuriser.matrix(texts, matrix)

    @property
    def size(self) -> int:
        sizes = (len(getattr(self.ngrams, name).idf) for name in _BLOCKS)
        return sum(sizes) + (self.embedder.size if self.embedder else 0)

    def product(self, texts: Sequence[str], weights: Floats) -> Floats:
        """`matrix(texts) @ weights`, in bounded memory."""
        if self.embedder:
            # An encoder uses every core already, and its tokeniser cannot be shared by threads.
            starts = range(0, len(texts), _EMBEDDED_AT_ONCE)
            parts = (texts[start : start + _EMBEDDED_AT_ONCE] for start in starts)
            return np.concatenate([self.matrix(part) @ weights for part in parts])
        words, characters = self.ngrams.words, self.ngrams.characters
        of_words, of_characters = weights[: len(words.idf)], weights[len(words.idf) :]

        def from_counts(counts: Counts) -> Floats:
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
