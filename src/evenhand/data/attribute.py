"""Group membership as something to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.membership import UNKNOWN

NO_GROUP = "(no group)"

_MAX_WEIGHT = 20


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
