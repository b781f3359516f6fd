"""The word vectors that a network starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from evenhand.errors import InputError
from evenhand.models.neural.glove import read_glove
from evenhand.models.neural.pieces import piece_vectors
from evenhand.models.neural.vocabulary import FIRST_WORD, PADDING

DEFAULT_VECTORS = "distilbert-base-uncased"
DEFAULT_DIM = 300

_FILE_SUFFIXES = (".txt", ".vec", ".zip", ".gz", ".bin")
_MISSING_SPREAD = 0.01


@dataclass(frozen=True)
class WordVectors:
    source: str = DEFAULT_VECTORS
    """A GloVe text file, or a Hugging Face model's name or folder."""
    dim: int | None = None

    def describe(self) -> str:
        if self._file:
            return f"the file {self._file.name}"
        return (
            f"the input embeddings of {self._model}, reduced to at most "
            f"{self.dim or DEFAULT_DIM} dimensions (not GloVe)"
        )

    def embeddings(self, words: Sequence[str]) -> Tensor:
        """A row for each id of a Vocabulary of `words`. A missing word gets a small random one."""
        if self._file:
            dim, found = read_glove(self._file, words)
            if self.dim not in (None, dim):
                raise InputError(
                    f"{self._file} holds vectors of {dim} numbers, not dim={self.dim}. "
                    "Leave dim out, or pass another file."
                )
        else:
            dim, found = piece_vectors(self._model, self.dim or DEFAULT_DIM, words)
        table = torch.randn(FIRST_WORD + len(words), dim) * _MISSING_SPREAD
        table[PADDING] = 0
        if rows := [row for row, word in enumerate(words, FIRST_WORD) if word in found]:
            table[rows] = torch.from_numpy(np.stack([found[w] for w in words if w in found]))
        return table

    @property
    def is_file(self) -> bool:
        return self._file is not None

    @property
    def _file(self) -> Path | None:
        path = Path(self.source).expanduser()
        return path if path.is_file() or path.suffix in _FILE_SUFFIXES else None

    @property
    def _model(self) -> str:
        return self.source.removeprefix("hf:")
