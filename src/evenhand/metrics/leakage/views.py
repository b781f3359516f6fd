"""What a probe is shown of a model's reading, as a matrix with a row for each text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Self

import numpy as np
from scipy import sparse

from evenhand.arrays import Floats
from evenhand.data.words import words_of

_EDGE = 24
_RUN = 4
_LEVELS = 5


@dataclass(frozen=True)
class WordBag:
    columns: dict[str, int]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        words = dict.fromkeys(chain.from_iterable(map(words_of, texts)))
        return cls({word: column for column, word in enumerate(words)})

    def matrix(self, texts: Sequence[str], gates: Sequence[Floats] | None) -> sparse.csr_array:
        """Which words are read. A gate that is open at all counts: a faint word is still there."""
        rows = []
        for at, text in enumerate(texts):
            words = words_of(text)
            read = words if gates is None else compress(words, (gates[at] > 0).tolist())
            rows.append(sorted({self.columns[word] for word in read if word in self.columns}))
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        shape = len(texts), max(1, len(self.columns))
        return sparse.csr_array((np.ones(len(columns)), columns, starts), shape)


def gate_patterns(gates: Sequence[Floats]) -> Floats:
    """The gates without their words: those at each end, their levels, and their short runs."""
    return np.array([_pattern(each) for each in gates])


def _pattern(gates: Floats) -> Floats:
    ends = np.zeros((2, _EDGE))
    ends[:, : len(gates)] = gates[:_EDGE], gates[::-1][:_EDGE]
    levels = np.bincount(np.ceil(gates * (_LEVELS - 1)).astype(np.int64), minlength=_LEVELS)
    windows = np.convolve(np.append(gates > 0, 0), 2 ** np.arange(_RUN))
    runs = np.bincount(windows, minlength=2**_RUN)
    counts = np.concatenate([levels, runs])
    return np.concatenate([ends.ravel(), counts / max(1, len(gates)), np.log1p(counts)])
