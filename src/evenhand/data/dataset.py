"""Labelled texts with their groups."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership

ORIGINAL = "original"


@dataclass(frozen=True)
class Dataset:
    texts: list[str]
    labels: Ints
    """Indices into `scheme.classes`."""
    scheme: LabelScheme
    groups: Membership
    weights: Floats
    rows: Ints
    """Each row's number in the source. A row that a method made has its parent's."""
    origins: list[str]
    """ORIGINAL, or how a method made the row."""
    together: Ints | None = None
    """Rows with the same non-negative code, such as one author's, stay on one side of any split."""

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        labels: Ints,
        scheme: LabelScheme,
        groups: Membership | None = None,
        rows: Ints | None = None,
    ) -> Self:
        size = len(texts)
        return cls(
            list(texts),
            np.asarray(labels, dtype=np.int64),
            scheme,
            Membership.unknown(size) if groups is None else groups,
            np.ones(size),
            np.arange(size) if rows is None else rows,
            [ORIGINAL] * size,
        )

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def is_positive(self) -> Bools:
        return self.scheme.flagged[self.labels]

    def take(self, indices: Ints) -> Self:
        return replace(
            self,
            texts=[self.texts[index] for index in indices],
            labels=self.labels[indices],
            groups=self.groups.take(indices),
            weights=self.weights[indices],
            rows=self.rows[indices],
            origins=[self.origins[index] for index in indices],
            together=None if self.together is None else self.together[indices],
        )

    def marked(self, origin: str) -> Self:
        return replace(self, origins=[origin] * len(self))

    def resampled(self, deleted: Ints, duplicated: Ints) -> Self:
        kept = self.take(np.delete(np.arange(len(self)), deleted))
        return kept.plus(self.take(duplicated).marked("duplicate"))

    def plus(self, other: "Dataset") -> Self:
        """Append rows that were taken from the same parent Dataset."""
        ours, theirs = self.groups.proportions, other.groups.proportions
        groups = replace(
            self.groups,
            codes=np.concatenate([self.groups.codes, other.groups.codes]),
            proportions=None if ours is None or theirs is None else np.vstack([ours, theirs]),
        )
        return replace(
            self,
            texts=self.texts + other.texts,
            labels=np.concatenate([self.labels, other.labels]),
            groups=groups,
            weights=np.concatenate([self.weights, other.weights]),
            rows=np.concatenate([self.rows, other.rows]),
            origins=self.origins + other.origins,
            together=None
            if self.together is None or other.together is None
            else np.concatenate([self.together, other.together]),
        )

    def digest(self, *more: "Dataset") -> str:
        """A SHA-256 of the texts, labels and groups, whatever file format held them."""
        digest = hashlib.sha256()
        for data in (self, *more):
            labels, groups = data.scheme.decode(data.labels), data.groups
            digest.update(json.dumps([data.texts, labels, groups.names]).encode())
            digest.update(np.packbits(groups.padded_patterns, axis=1)[groups.codes].tobytes())
        return digest.hexdigest()
