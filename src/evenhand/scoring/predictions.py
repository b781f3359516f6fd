"""Predictions: the one value that an audit, a gate and a verdict read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership

DEFAULT_THRESHOLD = 0.5

_ARRAYS = ("labels", "decisions", "scores", "counts", "rows", "weights", "clusters", "times")


def is_flagged(scores: Floats, threshold: float = DEFAULT_THRESHOLD) -> Bools:
    """The rule by which every score becomes a decision."""
    return np.asarray(scores > threshold)


@dataclass(frozen=True)
class Predictions:
    """Some rows with their true labels and groups, and what one classifier made of them."""

    scheme: LabelScheme
    labels: Ints
    """The true classes, as indices into `scheme.classes`."""
    decisions: Ints
    """The predicted classes, as indices into `scheme.classes`."""
    groups: Membership
    scores: Floats | None = None
    """How strongly each row is flagged. None without scores, or without a flagged class."""
    threshold: float = DEFAULT_THRESHOLD
    is_binarised: bool = False
    """There are several classes, but the classifier says only flagged or not."""
    counts: Ints | None = None
    """How many rows each one stands for, where identical rows have been merged."""
    texts: list[str] | None = None
    rows: Ints | None = None
    """Each row's number in its source."""
    # The design of the sample travels with the rows. No source sets it, and no metric reads it.
    weights: Floats | None = None
    clusters: Ints | None = None
    times: NDArray[np.datetime64] | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def on(cls, data: Dataset, decisions: Ints, **more: Any) -> Self:
        """Decisions on a dataset's rows. `more` sets other fields, such as `scores`."""
        more |= {"texts": data.texts, "rows": data.rows}
        return cls(data.scheme, data.labels, decisions, data.groups, **more)

    @classmethod
    def pooled(cls, folds: Sequence[Self]) -> Self:
        """Predictions on different rows of one dataset, as one set."""
        first = folds[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(fold, name) for fold in folds])
            for name in first._arrays()
        }
        texts = first.texts and list(chain.from_iterable(fold.texts or () for fold in folds))
        groups = Membership.stacked([fold.groups for fold in folds])
        return replace(first, **arrays, texts=texts, groups=groups)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_positive(self) -> Bools:
        """Whether each row should be flagged."""
        return self.scheme.flagged[self.labels]

    @property
    def flags(self) -> Bools:
        """Whether each row was flagged."""
        return self.scheme.flagged[self.decisions]

    def take(self, indices: Ints) -> Self:
        arrays: dict[str, Any] = {name: each[indices] for name, each in self._arrays().items()}
        texts = self.texts and [self.texts[index] for index in indices]
        return replace(self, **arrays, texts=texts, groups=self.groups.take(indices))

    def binarised(self) -> Self:
        """With two classes: the harmless ones together, and the flagged ones together."""
        scheme = self.scheme
        if len(scheme.classes) <= 2:
            return self
        harmless, flagged = (
            " or ".join(map(str, scheme.decode(np.flatnonzero(side))))
            for side in (~scheme.flagged, scheme.flagged)
        )
        merged = LabelScheme((harmless, flagged), (flagged,))
        return self._recoded(merged, scheme.flagged.astype(np.int64))

    def in_scheme(self, scheme: LabelScheme) -> Self:
        """The same predictions under a scheme that has all their classes, and maybe more."""
        return self._recoded(scheme, np.array([*map(scheme.index, self.scheme.classes)]))

    def at_threshold(self, threshold: float) -> Self:
        """Flagged or not, as the scores give it at another threshold."""
        if self.scores is None:
            raise ValueError("Predictions without scores have no threshold to move.")
        decisions = self.scheme.stand_ins(is_flagged(self.scores, threshold))
        is_binarised = len(self.scheme.classes) > 2
        return replace(self, decisions=decisions, threshold=threshold, is_binarised=is_binarised)

    def _recoded(self, scheme: LabelScheme, codes: Ints) -> Self:
        labels, decisions = codes[self.labels], codes[self.decisions]
        return replace(self, scheme=scheme, labels=labels, decisions=decisions)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: each for name in _ARRAYS if (each := getattr(self, name)) is not None}
