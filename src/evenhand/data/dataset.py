"""Labelled texts with their groups."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import UNKNOWN, Membership

ORIGINAL = "original"
NO_GROUP = "(no group)"

_MAX_WEIGHT = 20
_OPTIONAL = ("together", "sample_weights", "strata", "clusters")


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
    sample_weights: Floats | None = None
    """How much of the traffic each row stands for. `weights` starts as these, and methods change
    only that."""
    strata: Ints | None = None
    clusters: Ints | None = None
    weight_unit: float = 1.0
    """How many rows of the traffic a sample weight of 1 stands for, if the user's weights count."""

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

    @property
    def traffic(self) -> Floats:
        """The `sample_weights`, or 1 for each row of a random sample."""
        return np.ones(len(self)) if self.sample_weights is None else self.sample_weights

    def take(self, indices: Ints) -> Self:
        return replace(
            self,
            texts=[self.texts[index] for index in indices],
            labels=self.labels[indices],
            groups=self.groups.take(indices),
            weights=self.weights[indices],
            rows=self.rows[indices],
            origins=[self.origins[index] for index in indices],
            **{name: each[indices] for name, each in self._optional().items()},
        )

    def marked(self, origin: str) -> Self:
        return replace(self, origins=[origin] * len(self))

    def resampled(self, deleted: Ints, duplicated: Ints) -> Self:
        kept = self.take(np.delete(np.arange(len(self)), deleted))
        return kept.plus(self.take(duplicated).marked("duplicate"))

    def plus(self, other: "Dataset") -> Self:
        """Append rows that were taken from the same parent Dataset."""
        theirs = other._optional()
        joined: dict[str, Any] = {
            name: np.concatenate([each, theirs[name]]) if name in theirs else None
            for name, each in self._optional().items()
        }
        return replace(
            self,
            texts=self.texts + other.texts,
            labels=np.concatenate([self.labels, other.labels]),
            groups=Membership.stacked([self.groups, other.groups]),
            weights=np.concatenate([self.weights, other.weights]),
            rows=np.concatenate([self.rows, other.rows]),
            origins=self.origins + other.origins,
            **joined,
        )

    def _optional(self) -> dict[str, Any]:
        return {name: each for name in _OPTIONAL if (each := getattr(self, name)) is not None}

    def digest(self, *more: "Dataset") -> str:
        """A SHA-256 of the texts, labels and groups, whatever file format held them."""
        digest = hashlib.sha256()
        for data in (self, *more):
            labels, groups = data.scheme.decode(data.labels), data.groups
            digest.update(json.dumps([data.texts, labels, groups.names]).encode())
            digest.update(np.packbits(groups.padded_patterns, axis=1)[groups.codes].tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Attribute:
    names: tuple[str, ...]
    shares: Floats
    """Rows × names. A row's groups share its 1 equally. All 0 where its group is unknown."""

    @classmethod
    def of(cls, data: Dataset, names: Sequence[str] | None = None) -> Self:
        """Being in no group counts as a group. `names` are by default those that occur."""
        matrix = data.groups.matrix
        columns = dict(zip(data.groups.names, matrix.T, strict=True))
        columns[NO_GROUP] = data.groups.is_known & ~matrix.any(axis=1)
        if names is None:
            names = [name for name, column in columns.items() if column.any()]
        marks = np.zeros((len(data), len(names)))
        for at, name in enumerate(names):
            marks[:, at] = columns.get(name, 0)
        return cls(tuple(names), marks / marks.sum(axis=1, keepdims=True).clip(min=1))

    @property
    def codes(self) -> Ints:
        """Each row's one group. UNKNOWN for a row in several."""
        return np.where(self.shares.max(axis=1) == 1, self.shares.argmax(axis=1), UNKNOWN)

    def weights(self, data: Dataset, within_label: bool) -> Floats:
        """Row weights, 0 where the group is unknown.

        `within_label` gives every label the same mix of groups, so that what is learned about the
        group is what the label does not already give away.
        """
        if not within_label:
            return np.asarray(data.weights * self.shares.sum(axis=1))
        cells = np.zeros((len(data.scheme.classes), len(self.names)))
        np.add.at(cells, data.labels, self.shares * data.weights[:, None])
        expected = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / (cells.sum() or 1)
        ratios = np.minimum(expected / np.where(cells > 0, cells, 1), _MAX_WEIGHT)
        return np.asarray(data.weights * (self.shares * ratios[data.labels]).sum(axis=1))
