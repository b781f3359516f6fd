"""Prompts with their reference continuations and groups."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import regex

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.splits import assign_parts

SHARES = (0.7, 0.1, 0.2)

# Closing punctuation, and scripts that are written without spaces.
_JOINED = regex.compile(r"[.,;:!?)\]}%…’”、。，\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|'s\b")


@dataclass(frozen=True)
class Prompts:
    prompts: list[str]
    continuations: list[str]
    """Each starts with a space, where one belongs between it and its prompt."""
    persons: list[str]
    """The name of the person that a prompt is about, or ""."""
    groups: Membership
    units: Ints
    """Rows with the same code, one person's or one prompt's, are not independent."""
    rows: Ints
    """Each row's number in the source."""

    def __len__(self) -> int:
        return len(self.prompts)

    def take(self, indices: Ints) -> Self:
        return replace(
            self,
            prompts=[self.prompts[index] for index in indices],
            continuations=[self.continuations[index] for index in indices],
            persons=[self.persons[index] for index in indices],
            groups=self.groups.take(indices),
            units=self.units[indices],
            rows=self.rows[indices],
        )

    def sample(self, size: int | None, seed: int) -> Self:
        """At most `size` rows, drawn at random and left in order."""
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:size]))

    def digest(self) -> str:
        columns = self.prompts, self.continuations, self.groups.names, self.groups.codes.tolist()
        return hashlib.sha256(json.dumps(columns).encode()).hexdigest()

    def parts(self, shares: tuple[float, ...], seed: int) -> Ints:
        """Each row's part, stratified by group. A unit stays whole, and so do equal prompts."""
        one_class = np.zeros(len(self), dtype=np.int64)
        data = Dataset.of(self.prompts, one_class, LabelScheme((0, 1)), self.groups)
        return assign_parts(replace(data, together=self.units), shares, seed)


def spaced(prompt: str, continuation: str) -> str:
    """The continuation as it follows the trimmed prompt. A spreadsheet seldom keeps the space."""
    text = continuation.strip()
    is_apart = prompt[-1:].isspace() or continuation[:1].isspace() or not _JOINED.match(text)
    return f" {text}" if text and is_apart else text
