"""Rates in which a row near the threshold counts partly on each side.

They are less noisy than counts, and they have slopes.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit

from evenhand.arrays import Floats
from evenhand.methods.auto.held_out import HeldOut
from evenhand.metrics.tallies import Tallies

_WIDTH = 0.12
"""Of the step that stands in for a decision, in standard deviations of the baseline's log-odds."""
_BINS_IN_A_WIDTH = 10


class Smoothing:
    def __init__(self, held_out: HeldOut, log_odds: Floats) -> None:
        """`log_odds` is the baseline's."""
        self.held_out, self.width = held_out, max(_WIDTH * float(log_odds.std()), 1e-9)
        rows = np.arange(len(log_odds))
        self._by_stratum = sparse.csr_array((np.ones(len(rows)), (held_out.strata, rows)))
        self._baseline = self.tallies(self._by_stratum @ expit(log_odds / self.width))

    def tallies(self, upper: Floats) -> Tallies:
        return self.held_out.tallies(self.held_out.two_sided(upper))

    def excesses(self, tallies: Tallies) -> Floats:
        return self.held_out.excesses(tallies, self._baseline)

    def above(self, log_odds: Floats, cuts: Floats) -> Floats:
        """Cuts × strata: the rows above each cut. Binning makes the cost of a cut small."""
        steps = np.round(log_odds / self.width * _BINS_IN_A_WIDTH)
        centres, bins = np.unique(steps, return_inverse=True)
        counts = sparse.csr_array((np.ones(len(bins)), (bins, self.held_out.strata)))
        return np.asarray(expit(centres / _BINS_IN_A_WIDTH - cuts[:, None] / self.width) @ counts)

    def above_with_slopes(self, log_odds: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """Each stratum's rows above zero, and how that moves with each column of `basis`."""
        shares = expit(log_odds / self.width)
        steepness = self._by_stratum * (shares * (1 - shares) / self.width)
        return self._by_stratum @ shares, (steepness @ basis).T
