"""How much of each change to add to a linear model: a Lagrangian search under the limits."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from evenhand.arrays import Floats
from evenhand.methods.auto.held_out import HeldOut
from evenhand.methods.auto.smoothing import Smoothing
from evenhand.metrics.tallies import OVERALL, Tallies, defined_mean, ratio

_SOFT_RATE = 0.005
_RESTRAINT = 0.15
"""What a change as large as the baseline's own log-odds costs, as a share of its gap."""
_REACH = 2.0
_HEADROOM = 0.1
_ROUNDS = 3
_NUDGE = 1e-4


def blend(smoothing: Smoothing, log_odds: Floats, changes: Floats, margin: float) -> Floats:
    """The amount of each column of `changes`, and last an offset, with the smallest smooth gap."""
    centres, spreads = changes.mean(axis=0), np.maximum(changes.std(axis=0), 1e-12)
    basis = np.column_stack([(changes - centres) / spreads, np.ones(len(changes))])
    basis *= log_odds.std()
    held_out, rates = smoothing.held_out, _SmoothRates(smoothing, log_odds, basis)
    amounts, required = np.zeros(basis.shape[1]), np.zeros(len(held_out.limit_names))
    for _ in range(_ROUNDS):
        # The margins depend on the solution, and so does how far the counts are from smooth rates.
        amounts = rates.solve(amounts, required)
        predictions = (log_odds + basis @ amounts > 0).astype(np.int64)
        errors = held_out.errors(predictions)
        counted = held_out.excesses(held_out.tallies(held_out.mass(predictions)))
        shortfall = counted - rates.values(amounts)[1:] + held_out.margins(errors, 0)
        required = np.maximum(held_out.margins(errors, margin), shortfall) + _HEADROOM * errors
    slopes = amounts[:-1] * log_odds.std() / spreads
    return np.append(slopes, amounts[-1] * log_odds.std() - slopes @ centres)


class _SmoothRates:
    """The objective, then each limit's excess, as smooth functions of the amounts."""

    def __init__(self, smoothing: Smoothing, log_odds: Floats, basis: Floats) -> None:
        self.smoothing, self.log_odds, self.basis = smoothing, log_odds, basis
        self.unit = max(float(smoothing.held_out.gaps(smoothing.held_out.baseline)), _SOFT_RATE)
        self._last: tuple[bytes, Floats, Floats] = (b"", np.empty(0), np.empty(0))

    def solve(self, start: Floats, required: Floats) -> Floats:
        limits = {
            "type": "ineq",
            "fun": lambda amounts: -(self.values(amounts)[1:] + required) / self.unit,
            "jac": lambda amounts: -self.slopes(amounts)[1:] / self.unit,
        }
        found = minimize(
            lambda amounts: self.values(amounts)[0],
            start,
            jac=lambda amounts: self.slopes(amounts)[0].copy(),
            method="SLSQP",
            bounds=[(-_REACH, _REACH)] * len(start),
            constraints=limits,
            options={"maxiter": 30, "ftol": 1e-4},
        )
        return np.asarray(found.x) if np.isfinite(found.x).all() else start

    def values(self, amounts: Floats) -> Floats:
        return self._at(amounts)[0]

    def slopes(self, amounts: Floats) -> Floats:
        return self._at(amounts)[1]

    def _at(self, amounts: Floats) -> tuple[Floats, Floats]:
        if self._last[0] != amounts.tobytes():
            smoothing, log_odds = self.smoothing, self.log_odds + self.basis @ amounts
            # Exact slopes as far as the strata, and finite differences for the few sums after.
            above, slopes = smoothing.above_with_slopes(log_odds, self.basis)
            nudges = _NUDGE * np.eye(len(amounts) + 1, len(amounts), -1)
            tallies = smoothing.tallies(above + nudges @ slopes)
            restraint = _RESTRAINT * ((amounts + nudges)[:, :-1] ** 2).sum(axis=1)
            objective = _smooth_gap(smoothing.held_out, tallies) / self.unit + restraint
            values = np.column_stack([objective, smoothing.excesses(tallies)])
            self._last = amounts.tobytes(), values[0], (values[1:] - values[0]).T / _NUDGE
        return self._last[1:]


def _smooth_gap(held_out: HeldOut, tallies: Tallies) -> Floats:
    """`Gap.size` with its corners rounded off."""
    tallies, gap = held_out.judged(tallies), held_out.gap
    if gap.kind == "tpr":
        recalls = np.swapaxes(ratio(tallies.hits, tallies.support)[..., :OVERALL, :], -1, -2)
        return np.sqrt(defined_mean(_smooth_range(recalls) ** 2))
    bias = gap.bias(tallies, held_out.groups.names)
    if np.isnan(bias).any():
        return _smooth_range(tallies.rate("fpr")[..., :OVERALL])
    return np.asarray(np.hypot(bias, _SOFT_RATE))


def _smooth_range(rates: Floats) -> Floats:
    ends = (
        logsumexp(np.nan_to_num(sign * rates / _SOFT_RATE, nan=-1e9), axis=-1) for sign in (1, -1)
    )
    return np.where((~np.isnan(rates)).sum(axis=-1) >= 2, _SOFT_RATE * sum(ends), np.nan)
