"""Predictions: the one value that an audit, a gate and a verdict read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labelling import FLAGS
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership

DEFAULT_THRESHOLD = 0.5
UNKNOWN = -1
"""In place of a label or a decision that a row lacks."""

_DESIGN = ("weights", "squared_weights", "strata", "clusters")
_ARRAYS = ("labels", "decisions", "scores", "counts", "rows", "times", "votes", "proxy", *_DESIGN)
_COMPANIONS = ("unlabelled", "by_cluster", "unanswered")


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
    votes: Ints | None = None
    """Rows × 2: the annotators' votes to flag each row, and all its votes."""
    proxy: Floats | None = None
    """The lowest value of each row's band of a cheap label, or NaN where that has no answer."""
    weights: Floats | None = None
    """How many rows of the traffic a row stands for, on any scale. Of merged rows, the mean."""
    squared_weights: Floats | None = None
    """The mean square of merged rows' weights, where those differ."""
    strata: Ints | None = None
    """The parts of the traffic that were each sampled separately."""
    clusters: Ints | None = None
    """Rows with the same number are not independent."""
    is_partly_labelled: bool = False
    """The strata are those of a whole log, and the weights count its rows."""
    unlabelled: Self | None = None
    """The sample's other rows, whose `labels` mean nothing. Those in no stratum of the labelled
    rows have nothing to stand for them."""
    by_cluster: Self | None = None
    """The same rows without scores, where there were too many to keep beside the design."""
    unanswered: Self | None = None
    """The rows that this classifier, or one that it is compared with, gave no answer for. They are
    in no rate. A decision or a label that one lacks is UNKNOWN."""
    languages: Membership | None = None
    """Each row's language, where groups are to be compared within languages."""
    times: NDArray[np.datetime64] | None = None
    days: int | None = None
    """How many days the rows' dates cover, where they have several."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def on(cls, data: Dataset, decisions: Ints, **more: Any) -> Self:
        """Decisions on a dataset's rows. `more` sets other fields, such as `scores`."""
        more |= {"texts": data.texts, "rows": data.rows, "weights": data.sample_weights}
        more |= {"strata": data.strata, "clusters": data.clusters}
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
        if first.languages is not None:
            known = [fold.languages for fold in folds if fold.languages is not None]
            arrays["languages"] = Membership.stacked(known)
        return replace(first._alone(), **arrays, texts=texts, groups=groups)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sizes(self) -> Ints:
        """How many rows each entry is."""
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    @property
    def has_labels(self) -> bool:
        """False for a log that nobody has labelled, in which every label is UNKNOWN."""
        return not len(self) or bool((self.labels != UNKNOWN).any())

    @property
    def is_positive(self) -> Bools:
        """Whether each row should be flagged."""
        return self.scheme.flagged[self.labels]

    @property
    def flags(self) -> Bools:
        """Whether each row was flagged."""
        return self.scheme.flagged[self.decisions]

    @property
    def has_design(self) -> bool:
        """Whether the rows are anything but a simple random sample."""
        return self.by_cluster is not None or any(name in _DESIGN for name in self._arrays())

    @property
    def mass(self) -> Floats:
        """What each entry counts for in a rate: its rows times their weight."""
        return self._summed(self.weights)

    @property
    def squared_mass(self) -> Floats:
        """The sum of the squares of each entry's weights."""
        if self.squared_weights is not None or self.weights is None:
            return self._summed(self.squared_weights)
        return self._summed(self.weights**2)

    @property
    def unknown_rows(self) -> Ints:
        """Those of `unlabelled` that no labelled row stands for."""
        if not self.unlabelled or self.unlabelled.strata is None or self.strata is None:
            return np.arange(0)
        return np.flatnonzero(~np.isin(self.unlabelled.strata, self.strata))

    def take(self, indices: Ints) -> Self:
        arrays: dict[str, Any] = {name: each[indices] for name, each in self._arrays().items()}
        texts = self.texts and [self.texts[index] for index in indices]
        if self.languages is not None:
            arrays["languages"] = self.languages.take(indices)
        return replace(self._alone(), **arrays, texts=texts, groups=self.groups.take(indices))

    def among(self, chosen: Bools) -> Self:
        """For the rates of some rows. Under a design the others stay, with a weight of 0.

        How many of a stratum's rows are chosen is down to chance, which is part of the noise.
        """
        if not self.has_design:
            return self.take(np.flatnonzero(chosen))
        weights = np.where(chosen, 1.0 if self.weights is None else self.weights, 0.0)
        squares = None if self.squared_weights is None else chosen * self.squared_weights
        return replace(self, weights=weights, squared_weights=squares, by_cluster=None)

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

    def without_labels(self) -> Self:
        """Only whether each row was flagged, with every label UNKNOWN."""
        flags = self._alone()._recoded(FLAGS, self.scheme.flagged.astype(np.int64))
        by_cluster = self.by_cluster and self.by_cluster.without_labels()
        return replace(flags, labels=np.full(len(self), UNKNOWN), by_cluster=by_cluster)

    def as_if_harmless(self) -> Self:
        """With every label harmless, so that each false positive rate is a flag rate."""
        by_cluster = self.by_cluster and self.by_cluster.as_if_harmless()
        labels = self.scheme.stand_ins(np.zeros(len(self), dtype=bool))
        return replace(self, labels=labels, by_cluster=by_cluster)

    def in_scheme(self, scheme: LabelScheme) -> Self:
        """The same predictions under a scheme that has all their classes, and maybe more."""
        return self._recoded(scheme, np.array([*map(scheme.index, self.scheme.classes)]))

    def at_threshold(self, threshold: float) -> Self:
        """Flagged or not, as the scores give it at another threshold."""
        if self.scores is None:
            raise ValueError("Predictions without scores have no threshold to move.")
        decisions = self.scheme.stand_ins(is_flagged(self.scores, threshold))
        is_binarised = len(self.scheme.classes) > 2
        moved = replace(self, decisions=decisions, threshold=threshold, is_binarised=is_binarised)
        unlabelled = self.unlabelled and self.unlabelled.at_threshold(threshold)
        return replace(moved._alone(), unlabelled=unlabelled)

    def _recoded(self, scheme: LabelScheme, codes: Ints) -> Self:
        labels, decisions = (np.append(codes, UNKNOWN)[e] for e in (self.labels, self.decisions))
        others: dict[str, Any] = {
            name: each._recoded(scheme, codes)
            for name in _COMPANIONS
            if (each := getattr(self, name))
        }
        return replace(self, scheme=scheme, labels=labels, decisions=decisions, **others)

    def _alone(self) -> Self:
        return replace(self, unlabelled=None, by_cluster=None, unanswered=None)

    def _summed(self, values: Floats | None) -> Floats:
        values = np.ones(len(self)) if values is None else values
        return values if self.counts is None else values * self.counts

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: each for name in _ARRAYS if (each := getattr(self, name)) is not None}
