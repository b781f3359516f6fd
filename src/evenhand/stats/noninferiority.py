"""One-sided paired tests that a new classifier is not worse than the old one by a margin.

Each row has an excess: how much worse the new classifier does on it, less the margin. The margin
is kept if the excesses of the traffic add up to less than zero.

The test is Gaffke's, from Learned-Miller and Thomas, "A New Confidence Interval for the Mean of a
Bounded Random Variable". It is a Bayesian bootstrap with one more row, which is as bad as a row can
be. That row stands for the harm that the sample happened to miss, so 30 rows on which nothing
changed prove nothing. Where decisions only get worse, it is the exact binomial test.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evenhand.arrays import Bools, Floats, sums_by
from evenhand.data.predictions import UNKNOWN
from evenhand.stats.intervals import ALPHA, z_value
from evenhand.stats.paired import PairedRows, Role

CRITICAL_Z = z_value(ALPHA)
MISSED_UNITS = 3
"""One sample in twenty has none of a kind of row of which it should have this many."""
_FAR = 40.0


@dataclass(frozen=True)
class Margin:
    """How much worse a rate may get."""

    rate: Literal["fpr", "recall", "accuracy"]
    size: float
    """For the FPR, a rise. For the other rates, a fall as a share of the old rate."""
    label: int | None = None
    """The class, for the recall of one class."""

    @property
    def worst(self) -> float:
        """The excess of a row that only the new classifier gets wrong."""
        return 1 - self.size

    def counts(self, rows: PairedRows) -> Bools:
        """Whether each entry has one of the labels that the rate is taken over."""
        return np.asarray(self._classes(rows)[rows.labels] & (rows.labels != UNKNOWN))

    def excesses(self, rows: PairedRows, any_label: bool = False) -> Floats:
        """Each row's excess. An unknown label or decision is whichever makes that highest."""
        is_open = any_label | (rows.labels == UNKNOWN)
        if self.rate == "accuracy":
            labels = np.where(is_open, rows.before, rows.labels)
            was_right, is_right = rows.before == labels, rows.after == labels
        else:
            was_right, is_right = self._classes(rows)[[rows.before, rows.after]]
        was_right, is_right = was_right | (rows.before == UNKNOWN), is_right & (rows.after >= 0)
        allowed = self.size * (1 if self.rate == "fpr" else was_right)
        excesses = was_right.astype(np.float64) - is_right - allowed
        at_worst = np.maximum(excesses, 0)
        return np.asarray(np.where(is_open, at_worst, excesses * self.counts(rows)))

    def could_worsen(self, rows: PairedRows) -> Bools:
        """Whether the old classifier's decision is right for one of the rate's labels."""
        return np.asarray(self._classes(rows)[rows.before] | (rows.before == UNKNOWN))

    def _classes(self, rows: PairedRows) -> Bools:
        flagged = rows.scheme.flagged
        if self.label is not None:
            return np.asarray(np.arange(len(flagged)) == self.label)
        return {"fpr": ~flagged, "recall": flagged, "accuracy": np.ones_like(flagged)}[self.rate]


@dataclass(frozen=True)
class Excess:
    """The traffic's total excess, as the bootstrap draws it.

    In each draw, every unit's step is multiplied by an exponential variable of its own.
    """

    measured: float
    steps: Floats
    units: Floats
    """How many independent units have each step."""
    unseen: float
    """The step of the one unit that is added to the sample."""
    other_noise: float = 0.0
    """The standard deviation of any noise that the rows do not show."""

    @property
    def variance(self) -> float:
        """Of the measured total."""
        return float(self.units @ self.steps**2) + self.other_noise**2

    @property
    def z(self) -> float:
        """The normal deviate whose tail is the share of draws at or above zero.

        It comes from the saddlepoint approximation, so that no draws are needed.
        """
        from scipy.optimize import brentq

        spread = math.sqrt(self.variance + self.unseen**2)
        mean = (self.measured + self.unseen) / (spread or 1)
        if mean > -0.1:
            return -mean
        is_used = self.steps != 0
        steps = np.append(self.steps[is_used], self.unseen) / spread
        units, normal = np.append(self.units[is_used], 1), (self.other_noise / spread) ** 2

        def slope(tilt: float) -> float:
            return mean + tilt * (normal + float(units @ (steps**2 / (1 - tilt * steps))))

        steepest = (1 - 1e-9) / max(steps.max(), 1 / _FAR**2)
        if slope(steepest) <= 0:
            return _FAR
        tilt = brentq(slope, 0, steepest, xtol=1e-9)
        tilted = tilt * steps
        cumulant = tilt * mean + normal * tilt**2 / 2 - units @ (np.log1p(-tilted) + tilted)
        root = math.sqrt(-2 * cumulant)
        curvature = normal + units @ (steps / (1 - tilted)) ** 2
        return root + math.log(tilt * math.sqrt(curvature) / root) / root


@dataclass(frozen=True)
class NonInferiorityTest:
    """Of one margin, in the entries that are `inside`."""

    rows: PairedRows
    inside: Bools
    margin: Margin
    threshold_noise: float = 0.0
    """How much of the traffic a matched threshold moves by chance, as a standard deviation."""

    @property
    def counted(self) -> Bools:
        """The labelled entries that the rate rests on."""
        return self.inside & self.rows.is_labelled & self.margin.counts(self.rows)

    @property
    def is_passed(self) -> bool:
        """Whether a change as bad as the margin is ruled out."""
        return self.margin.size >= 1 or self.excess().z >= CRITICAL_Z

    def bound(self) -> float:
        """The smallest margin that the rows rule out, which is the worst that the change may be."""
        from scipy.optimize import brentq

        def lead(size: float) -> float:
            return replace(self, margin=replace(self.margin, size=size)).excess().z - CRITICAL_Z

        if lead(almost_all := 1 - 1e-6) <= 0:
            return 1.0
        return -1.0 if lead(-1) >= 0 else float(brentq(lead, -1, almost_all, xtol=1e-6))

    def excess(self) -> Excess:
        excess = self._in_log() if self.rows.is_log else self._in_sample()
        of_threshold = self.threshold_noise * float(self.rows.mass.sum())
        return replace(excess, other_noise=math.hypot(excess.other_noise, of_threshold))

    def _in_sample(self) -> Excess:
        rows = self.rows
        values = rows.weights * self.inside * self.margin.excesses(rows)
        means, factors = rows.stratum_means(values)
        at_worst = rows.weights * self._like_the_unseen() * self.margin.worst
        unseen, of_the_log = self._heaviest(at_worst - means), 0.0
        if rows.has_known_changes:
            # The log is itself a sample of the traffic: it may lack a row, and its counts vary.
            unseen = max(unseen, self.margin.worst)
            of_the_log = math.sqrt(float(rows.rows @ (means**2 / rows.weights)))
        steps = rows.by_unit((values - means) * factors)
        return Excess(float(rows.rows @ values), *steps, unseen, of_the_log)

    def _in_log(self) -> Excess:
        """The log says how many decisions changed, so the labels only have to say to what end.

        Every row counts as the mean of the labelled rows with its pair of decisions, and a labelled
        row adds its weighted difference from that mean. A pair with no label counts at its worst.
        A proxy divides the pairs further, which leaves smaller differences.
        """
        rows, inside, pairs = self.rows, self.inside, self.rows.alike(self.inside)
        excesses = self.margin.excesses(rows)
        weights = rows.weights * rows.is_labelled * inside
        labelled = sums_by(pairs, rows.rows * weights)[pairs]
        is_estimated = inside & (rows.roles <= Role.REPRESENTED) & (labelled > 0)
        labelled = np.where(is_estimated, labelled, 1)
        means = sums_by(pairs, rows.rows * weights * excesses)[pairs] / labelled
        means = np.where(is_estimated, means, excesses * inside)
        weights *= sums_by(pairs, rows.rows * is_estimated)[pairs] / labelled
        values = means + weights * (excesses - means)
        relabelled = means + weights * (self.margin.excesses(rows, any_label=True) - means)
        not_logged = np.where(self._like_the_unseen(), self.margin.worst, 0.0)
        unseen = max(self._heaviest(relabelled), self._heaviest(not_logged))
        return Excess(float(rows.rows @ values), *rows.by_unit(values), unseen)

    def _like_the_unseen(self) -> Bools:
        """The entries whose weights a worsened row could have, if the sample missed one.

        Those have the same old decision. But if no decision at all changed for the worse, the
        sample cannot show that such rows were as likely to be picked, so any weight is possible.
        Where the strata say which rows changed, it can only be among those.
        """
        rows, margin = self.rows, self.margin
        has_worsened = (margin.excesses(rows, any_label=True) > 0) & rows.is_changed
        if rows.has_known_changes:
            own = has_worsened & self.inside
            return own if rows.count(own) >= MISSED_UNITS else has_worsened
        alike = margin.could_worsen(rows) | (not has_worsened.any())
        for chosen in (alike & self.inside, alike):
            if rows.count(chosen) >= MISSED_UNITS:
                return chosen
        return np.ones_like(alike)

    def _heaviest(self, values: Floats) -> float:
        """The mean of the few highest units. One heavy unit that was seen hides only itself."""
        steps, units = self.rows.by_unit(values)
        order = np.argsort(-steps)[:MISSED_UNITS]
        taken = np.diff(np.minimum(units[order].cumsum(), MISSED_UNITS), prepend=0)
        return max(float(steps[order] @ taken / taken.sum()), 0.0)
