"""The words that a network knows, and their ids."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

from evenhand.models.neural.caveats import truncation_caveat, unknown_words_caveat

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2

_FILE = "vocabulary.json"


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
