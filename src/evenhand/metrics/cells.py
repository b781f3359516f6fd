"""Rows reduced to counts: membership pattern × label × each model's prediction."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.metrics.tallies import Tallies

DRAWS = 4000
_MIN_DRAWS = 400
_MAX_NUMBERS = 10_000_000
_PRIOR_ROWS = 0.5


@dataclass(frozen=True)
class Cells:
    """All that the metrics need. Draws from cells keep pairs and overlaps at any data size."""

    names: tuple[str, ...]
    scheme: LabelScheme
    members: Bools
    """Cells × (groups + 1). The last column stands for all rows."""
    labels: Ints
    predictions: Ints
    """Cells × models."""
    counts: Floats

    @classmethod
    def count(
        cls, groups: Membership, scheme: LabelScheme, labels: Ints, *predictions: Ints
    ) -> Self:
        shape = (len(groups.patterns) + 1, *[len(scheme.classes)] * (1 + len(predictions)))
        keys = np.ravel_multi_index((groups.codes % shape[0], labels, *predictions), shape)
        if groups.counts is None:
            cells, counts = np.unique(keys, return_counts=True)
        else:
            cells, codes = np.unique(keys, return_inverse=True)
            counts = np.bincount(codes, groups.counts)
        patterns, cell_labels, *predicted = np.unravel_index(cells, shape)
        members = np.pad(groups.padded_patterns[patterns], ((0, 0), (0, 1)), constant_values=True)
        return cls(
            groups.names,
            scheme,
            members,
            cell_labels,
            np.column_stack(predicted),
            counts.astype(np.float64),
        )

    def tallies(self) -> list[Tallies]:
        """Each model's observed counts."""
        return [self._tally(self.counts, model) for model in range(self.predictions.shape[1])]

    def draws(self) -> list[Tallies]:
        """Each model's counts in the same Bayesian-bootstrap draws, along a first axis."""
        cells = self._with_prior()
        size = max(len(cells.counts), self.members.shape[1] * len(self.scheme.classes))
        count = int(np.clip(_MAX_NUMBERS // size, _MIN_DRAWS, DRAWS))
        # A fixed stream: the same counts always get the same interval.
        weights = np.random.default_rng(0).standard_gamma(cells.counts, (count, len(cells.counts)))
        return [cells._tally(weights, model) for model in range(self.predictions.shape[1])]

    def _tally(self, weights: Floats, model: int) -> Tallies:
        one_hot = np.eye(len(self.scheme.classes))
        by_group = []
        for inside in self.members.T:
            truth, predicted = self.labels[inside], self.predictions[inside, model]
            marks = (
                one_hot[truth],
                one_hot[truth] * (truth == predicted)[:, None],
                one_hot[truth] * self.scheme.flagged[predicted][:, None],
                one_hot[predicted],
            )
            by_group.append(weights[..., inside] @ np.hstack(marks))
        support, hits, flags, chosen = np.split(np.stack(by_group, axis=-2), 4, axis=-1)
        return Tallies(self.scheme.flagged, support, hits, flags, chosen)

    def _with_prior(self) -> "Cells":
        """Add half a row for each way to be right or wrong about each label that a group has.

        This is Jeffreys' prior. Without it, an outcome that was never seen could never be drawn,
        and a one-row group would get an interval of no width.
        """
        groups, labels = np.nonzero(self.tallies()[0].support)
        sides = self.scheme.flagged
        if sides.any() and not sides.all():
            wrong = np.where(sides[labels], np.argmin(sides), np.argmax(sides))
        else:
            wrong = (labels + 1) % len(sides)
        outcomes = list(product((labels, wrong), repeat=self.predictions.shape[1]))
        members = np.eye(self.members.shape[1], dtype=bool)[groups]
        return Cells(
            self.names,
            self.scheme,
            np.vstack([self.members, *[members] * len(outcomes)]),
            np.concatenate([self.labels, *[labels] * len(outcomes)]),
            np.vstack([self.predictions, *map(np.column_stack, outcomes)]),
            np.pad(self.counts, (0, len(labels) * len(outcomes)), constant_values=_PRIOR_ROWS),
        )
