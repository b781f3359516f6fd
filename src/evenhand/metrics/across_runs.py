"""Means over several runs, whose splits overlap."""

import math
from collections.abc import Sequence

import numpy as np

from evenhand.metrics.intervals import ALPHA, Estimate


def corrected_mean(
    values: Sequence[float], test_over_train: float, tail: float = ALPHA / 2
) -> Estimate | None:
    """A mean with the Nadeau–Bengio interval, or None where the values show no spread.

    Runs share most of their rows, so the plain standard error of their mean is far too small.
    """
    from scipy.special import stdtrit

    # Runs that all make the same few mistakes agree exactly, which is no sign of certainty.
    if len(values) < 2 or (np.ptp(values) < 1e-12 < abs(values[0])):
        return None
    mean = float(np.mean(values))
    error = math.sqrt((1 / len(values) + test_over_train) * np.var(values, ddof=1))
    reach = float(stdtrit(len(values) - 1, 1 - tail)) * error
    return Estimate(mean, mean - reach, mean + reach)
