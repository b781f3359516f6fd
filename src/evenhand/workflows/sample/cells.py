"""The log's rows in cells of like rows, and the guess at each cell's labels.

A poor guess costs precision, and does not move a rate: the weights come from the counts alone.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, sums_by
from evenhand.stats.intervals import z_value

SLOPE = 1.5
"""The guessed log-odds of deserving a flag, for each normal deviate above the threshold."""

_SUREST = 0.98
_GROUP_LABELS = 30
"""A group with this many labels may differ from the others in how often its flags are right."""
# How far the labels may move each part of the guess, as a standard deviation in log-odds.
_LEVEL_SPREAD, _SLOPE_SPREAD, _GROUP_SPREAD = 1.0, 0.4, 0.5
_NEWTON_STEPS = 25


@dataclass(frozen=True)
class Cells:
    """The log's rows, counted by their groups, their bin of scores, their tiers and their proxy."""

    patterns: Bools
    """Patterns × groups."""
    pattern: Ints
    bin: Ints
    """Bins rise with the score, and the flagged ones come last."""
    before: Ints
    """How many of its thresholds the classifier's score is above."""
    after: Ints
    """The same for the new classifier of a comparison. Without one, this is `before`."""
    proxy: Ints
    """The class of the proxy's answer."""
    leaning: Floats
    """What that answer adds to the guessed log-odds of deserving a flag."""
    rows: Ints
    correction: Floats | float = field(default=0.0, kw_only=True)
    """What the labels so far add to them."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def flagged(self) -> Bools:
        return np.asarray(self.before > 0)

    @property
    def changed(self) -> Bools:
        return np.asarray(self.before != self.after)

    @cached_property
    def risk(self) -> Floats:
        """The guessed share of each cell's rows that should be flagged."""
        risk = 1 / (1 + np.exp(-(self._by_scores + self.leaning + self.correction)))
        return np.asarray(risk.clip(1 - _SUREST, _SUREST))

    def by_pattern(self, values: Floats | Ints) -> Floats:
        return np.bincount(self.pattern, values, len(self.patterns)).astype(np.float64)

    def share_in(self, rate: str) -> Floats:
        """The guessed share of each cell's rows that the rate is measured on."""
        return self.risk if rate == "recall" else 1 - self.risk

    def by_groups_and_scores(self) -> tuple["Cells", Ints]:
        """The cells as a plain audit has them, and which of those each of these is a part of."""
        keys = self.pattern * (self.bin.max() + 1) + self.bin
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        flagged, no_proxy = self.flagged[firsts] * 1, np.zeros(len(firsts), dtype=np.int64)
        rows = sums_by(places, self.rows).astype(np.int64)
        kept = self.pattern[firsts], self.bin[firsts], flagged, flagged, no_proxy
        return Cells(self.patterns, *kept, np.zeros(len(firsts)), rows), places

    def learning_from(self, labelled: Ints, is_positive: Bools) -> Self:
        """With the guess corrected by some labels. `labelled` has each one's cell.

        The correction is a logistic regression with few terms, each of which many strata share. So
        a stratum's own labels have next to no say in how many more it gets, which would bias it.
        """
        members = self.patterns[self.pattern[labelled]]
        groups = self.patterns[:, members.sum(axis=0) >= _GROUP_LABELS][self.pattern]
        sides = np.column_stack([self.flagged, ~self.flagged])
        parts = [
            _LEVEL_SPREAD * sides,
            _LEVEL_SPREAD * np.column_stack([self.after > self.before, self.after < self.before]),
            _SLOPE_SPREAD * np.column_stack([self._by_scores, self.leaning]),
            _GROUP_SPREAD * groups,
        ]
        terms = np.hstack(parts)
        known, guess = terms[labelled], (self._by_scores + self.leaning)[labelled]
        fitted = np.zeros(terms.shape[1])
        for _ in range(_NEWTON_STEPS):
            risk = 1 / (1 + np.exp(-(guess + known @ fitted)))
            curvature = (known.T * risk * (1 - risk)) @ known + np.eye(len(fitted))
            step = np.linalg.solve(curvature, known.T @ (is_positive - risk) - fitted)
            fitted += step / max(np.abs(step).max(), 1)
        return replace(self, correction=terms @ fitted)

    @cached_property
    def _by_scores(self) -> Floats:
        """The guessed log-odds, from the rank of the score. Two classifiers that differ cancel."""
        sizes = np.bincount(self.bin, self.rows)
        above = np.append(sizes.sum() - sizes.cumsum() + sizes / 2, self.rows[self.flagged].sum())
        deviates = np.array([z_value(tail) for tail in (above + 0.5) / (sizes.sum() + 1)])
        log_odds = SLOPE * (deviates[:-1] - deviates[-1])
        return np.asarray(log_odds[self.bin] * (self.flagged == (self.after > 0)))
