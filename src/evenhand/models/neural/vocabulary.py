"""The words that a network knows, and texts as rows of their ids."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from evenhand.data.text import words_of
from evenhand.errors import counted, note_if_any
from evenhand.models.neural.training import batches_by_length, in_batches, lengths_of

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2

_FILE = "vocabulary.json"
_MIN_COUNT = 2


def truncation_caveat(texts: int, length: int, unit: str) -> list[str]:
    start = f"The model reads only the first {counted(length, unit)} of a text, "
    return note_if_any(start + "so it truncated {}.", texts, "text")


def unknown_words_caveat(texts: int) -> list[str]:
    template = (
        "The model knows none of the words in {}, so a score there says nothing about the text."
    )
    return note_if_any(template, texts, "text")


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]

    @classmethod
    def of(cls, texts: Iterable[Sequence[str]]) -> Self:
        """Every word of the tokenised texts, commonest first."""
        return cls([word for word, _ in Counter(chain.from_iterable(texts)).most_common()])

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(json.loads((folder / _FILE).read_bytes()))

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(self.words), encoding="ascii")

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    def encode(self, texts: Iterable[Sequence[str]]) -> list[list[int]]:
        ids = self._ids
        return [[ids.get(word, UNKNOWN) for word in words] for words in texts]

    def caveats(self, texts: Iterable[Sequence[str]], length: int) -> list[str]:
        """Warnings for a network that reads the first `length` words of each tokenised text."""
        encoded = self.encode(texts)
        cut = sum(len(ids) > length for ids in encoded)
        unread = sum(set(ids[:length]) <= {UNKNOWN} for ids in encoded)
        return truncation_caveat(cut, length, "word") + unknown_words_caveat(unread)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words, FIRST_WORD)}


@dataclass(frozen=True)
class Rows:
    """Encoded texts, from which batches are cut."""

    ids: list[Tensor]

    @cached_property
    def lengths(self) -> Tensor:
        return lengths_of(self.ids)

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Padded ids, and the mask of real tokens."""
        ids = padded_rows(self.ids, rows).to(device)
        return ids, ids != PADDING

    def epoch(self, size: int, min_steps: int) -> list[Tensor]:
        """Batches of texts of similar length, at least `min_steps` of them."""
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
