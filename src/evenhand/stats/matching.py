"""The threshold at which a new classifier has the old one's recall or flag rate, and its noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import OVERALL, ConfusionCounts, ContingencyTable, defined_mean
from evenhand.stats.intervals import ALPHA, z_value

MatchedRate = Literal["recall", "flag_rate"]

_PARTS = ("correct", "flags", "predicted_as")
_QUANTILES = (0, 0.002, 0.01, 0.025, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.975, 0.99, 0.998, 1)


def rate_of(predictions: Predictions, rate: MatchedRate) -> float:
    """Of all rows together. NaN for the recall of rows that have nothing to flag."""
    parts = _rows_under(predictions, rate)
    total = sum(mass.sum() for _, mass in parts)
    return float(sum(mass @ rows.flags for rows, mass in parts) / total) if total else np.nan


def thresholds_for(predictions: Predictions, rate: MatchedRate, targets: Floats) -> list[float]:
    """Where the rate comes nearest to each target. Of two equally near, the one that flags more."""
    parts = _rows_under(predictions, rate)
    scores = np.concatenate([np.asarray(rows.scores)[mass > 0] for rows, mass in parts])
    distinct, codes = np.unique(scores, return_inverse=True)
    masses = np.bincount(codes, np.concatenate([mass[mass > 0] for _, mass in parts]))
    # Entry k is the rate if the k lowest scores go unflagged.
    rates = np.append(masses[::-1].cumsum()[::-1], 0) / masses.sum()
    spare = (np.ptp(distinct) or abs(distinct[0]) or 1) / len(distinct)
    edges = np.concatenate([[distinct[0] - spare], distinct, [distinct[-1] + spare]])
    if distinct[0] > 0:
        edges[0] = max(edges[0], 0)
    places = [int(np.abs(rates - target).round(12).argmin()) for target in targets]
    return [_round_number(float(edges[at]), float(edges[at + 1])) for at in places]


def _rows_under(predictions: Predictions, rate: MatchedRate) -> list[tuple[Predictions, Floats]]:
    """The rows that the rate is a share of, with what each counts for."""
    if rate == "recall":
        return [(predictions, predictions.mass * predictions.is_positive)]
    if predictions.is_partly_labelled and predictions.unlabelled:
        # The whole log is there, so its flag rate needs no estimate.
        both = (predictions, predictions.unlabelled)
        return [(each, replace(each, weights=None).mass) for each in both]
    return [(predictions, predictions.mass)]


def _round_number(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of the range.

    A threshold just under `high` would flatter the new classifier.
    """
    middle, quarter = low / 2 + high / 2, high / 4 - low / 4
    near = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((each for each in near if abs(each - middle) <= quarter and each < high), low)


@dataclass(frozen=True)
class Match:
    """A threshold that was matched on the rows that it is judged on."""

    rate: MatchedRate
    scored: Predictions
    """The new classifier's predictions at that threshold, with its scores."""

    def in_each_draw(
        self, drawn: list[ConfusionCounts], scheme: LabelScheme
    ) -> list[ConfusionCounts]:
        """A paired bootstrap in which each draw has a matched threshold of its own.

        A threshold that was matched on few rows is off by chance, and moves every FPR with it.
        Held fixed, that would look like a regression. So where the two rates part in a draw, the
        new counts move as the observed ones do when the threshold makes up the difference.
        """
        new, rate, is_binarised = self.scored, self.rate, scheme != self.scored.scheme

        def counts_at(threshold: float) -> ConfusionCounts:
            rows = replace(new, clusters=None).at_threshold(threshold)
            return ContingencyTable.of(rows.binarised() if is_binarised else rows).confusion()[0]

        before, after = drawn
        shortfalls = self._shortfalls(drawn)
        grid = np.quantile(shortfalls, _QUANTILES)
        origin = counts_at(new.threshold)
        thresholds = thresholds_for(new, rate, origin.rate(rate)[OVERALL] + grid)
        counts = {each: counts_at(each) for each in set(thresholds)}
        # Draws × grid: the weights that interpolate each draw between its two nearest thresholds.
        shares = np.column_stack([np.interp(shortfalls, grid, each) for each in np.eye(len(grid))])
        moved = {}
        for part in _PARTS:
            moves = np.array([getattr(counts[each], part) for each in thresholds])
            total = getattr(after, part) + np.tensordot(shares, moves - getattr(origin, part), 1)
            moved[part] = np.clip(total, 0, None if part == "predicted_as" else after.support)
        return [before, replace(after, **moved)]

    def noise(self, drawn: list[ConfusionCounts]) -> Callable[[Sequence[str], bool], float]:
        """How much of the traffic is harmless, and flagged or not by the luck of the threshold.

        A threshold that is too high by chance makes the new classifier's FPR look better than it
        is at the old one's rate. The function gives a standard deviation, for the rows of some
        groups and, if asked, those in no group.
        """
        new = self.scored
        assert new.scores is not None
        target = rate_of(new, self.rate) + np.quantile(self._shortfalls(drawn), 1 - ALPHA)
        (lowest,) = thresholds_for(new, self.rate, np.array([target]))
        at_stake = np.flatnonzero((new.scores > lowest) & ~new.flags & ~new.is_positive)
        groups, shares = new.groups.take(at_stake), new.mass[at_stake] / new.mass.sum()

        def among(names: Sequence[str], ungrouped: bool) -> float:
            answered = [name for name in names if name in groups.names]
            return float(shares @ groups.in_any(answered, ungrouped)) / z_value(ALPHA)

        return among

    def _shortfalls(self, drawn: list[ConfusionCounts]) -> Floats:
        """By how much the new rate misses the old in each draw, beyond what it does on average."""
        before, after = (each.rate(self.rate)[:, OVERALL] for each in drawn)
        return np.nan_to_num(before - after - defined_mean(before - after))
