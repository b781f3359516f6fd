"""Texts as word ids, a token for each token of the original, so that offsets carry over."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from evenhand.data.words import words_of
from evenhand.models.neural.batches import batches_by_length, in_batches
from evenhand.models.neural.vocabulary import PADDING, Vocabulary

_MIN_COUNT = 2


@dataclass(frozen=True)
class Rows:
    """Encoded texts, from which batches are cut."""

    ids: list[Tensor]

    @cached_property
    def lengths(self) -> Tensor:
        return torch.tensor([len(ids) for ids in self.ids], dtype=torch.int64)

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Padded ids, and the mask of real tokens."""
        ids = padded_rows(self.ids, rows).to(device)
        return ids, ids != PADDING

    def epoch(self, size: int, min_steps: int) -> list[Tensor]:
        """Batches of like length, at least `min_steps` of them."""
        batches: list[Tensor] = []
        while len(batches) < min_steps:
            batches += batches_by_length(self.lengths, size)
        return batches

    def per_token(self, forward: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """Each text's values, from a function of row numbers that gives rows × tokens."""
        found: dict[int, Tensor] = {}

        def keep(rows: Tensor) -> Tensor:
            found.update(zip(rows.tolist(), forward(rows).cpu(), strict=True))
            return rows

        if self.ids:
            in_batches(keep, self.lengths)
        return [found[row][: len(ids)] for row, ids in enumerate(self.ids)]


@dataclass(frozen=True)
class WordReader:
    vocabulary: Vocabulary
    length: int
    """The most tokens that it reads of a text."""

    @classmethod
    def of(cls, texts: Iterable[str], length: int) -> Self:
        """Words seen once stay unknown, so that training meets unknown words as prediction will."""
        counts = Counter(chain.from_iterable(words_of(text)[:length] for text in texts))
        words = [word for word, count in counts.most_common() if count >= _MIN_COUNT]
        return cls(Vocabulary(words), length)

    def rows(self, texts: Iterable[str]) -> Rows:
        encoded = self.vocabulary.encode(words_of(text)[: self.length] for text in texts)
        flat = torch.tensor(list(chain.from_iterable(encoded)), dtype=torch.int64)
        return Rows(list(torch.split(flat, [len(ids) for ids in encoded])))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.vocabulary.caveats(map(words_of, texts), self.length)


def padded_rows(sequences: Sequence[Tensor], rows: Tensor) -> Tensor:
    """Those rows, filled with zeros. At least one column, which an LSTM needs."""
    table = pad_sequence([sequences[row] for row in rows.tolist()], batch_first=True)
    return table if table.shape[1] else table.new_zeros(len(rows), 1)
