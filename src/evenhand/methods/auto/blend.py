"""The mix of changes to a model's log-odds that does best inside the limits.

Counts move in steps, so the optimiser works on smooth rates. Log-odds are a vector for a task with
two sides, and otherwise a matrix with a column for each class.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from evenhand.arrays import Bools, Floats
from evenhand.data.membership import Membership
from evenhand.methods.auto.held_out import ROUNDING, HeldOut, Smoothing, decisions_of
from evenhand.stats.counts import GROUPS, MIN_ROWS, ConfusionCounts, defined_mean

MARGIN_FACTORS = (1.0, 1.5)
"""A mix is also tried further inside the limits, where the optimiser may find a safer path."""

# Each group adds directions, and so more work for the optimiser.
_MAX_GROUPS = 8
# The difference between rates below which the smooth gap rounds off its corners.
_SOFT_RATE = 0.005
# The largest amount of one direction, in standard deviations of the log-odds.
_MAX_AMOUNT = 2.0
# Extra margin, in standard errors, so that the solution does not sit exactly on a limit.
_HEADROOM = 0.1
# A sharp step leaves the optimiser in the nearest dip, so it starts with blurred ones.
_BLURS = (4, 2)
_ROUNDS = 6
# What passing a limit costs, against the same amount of the objective.
_OVERSHOOT_PRICE, _SMALL_PRICE = 10.0, 0.3
# Enough to leave the threshold where it was, once the gap is closed.
_OFFSET_PENALTY = 0.02
_FINITE_DIFFERENCE = 1e-4


def leading_groups(groups: Membership, minority: Sequence[str], fewest_ungrouped: int) -> Bools:
    """Rows × the groups that get directions of their own: the minority, then the largest."""
    sizes = {name: int(groups.in_any([name]).sum()) for name in groups.names}
    names = sorted(filter(sizes.get, sizes), key=lambda name: (name not in minority, -sizes[name]))
    members = [groups.in_any([name]) for name in names[:_MAX_GROUPS]]
    # Rows in no group have limits too, which the search needs a direction to keep.
    ungrouped = ~groups.in_any(groups.names)
    return np.column_stack(
        [*members, ungrouped] if ungrouped.sum() >= fewest_ungrouped else members
    )


def blend(
    smoothing: Smoothing,
    log_odds: Floats,
    changes: Floats,
    margin: float,
    penalty: float,
    least: Floats | None = None,
) -> Floats:
    """Return the amount of each column of `changes`, then an offset, that minimise the objective.

    `penalty` is what a change as large as the log-odds costs, as a share of the baseline's
    objective. `least` bounds each column's amount from below.
    """
    centres, spreads = changes.mean(axis=0), np.maximum(changes.std(axis=0), 1e-12)
    basis = np.column_stack([(changes - centres) / spreads, np.ones(len(changes))])
    basis *= log_odds.std()
    held_out, rules = smoothing.held_out, smoothing.held_out.rules
    amounts = np.zeros((basis.shape[1], *log_odds.shape[1:]))
    penalties = np.diag([penalty] * len(spreads) + [_OFFSET_PENALTY])
    lowest = np.full(amounts.shape, -_MAX_AMOUNT)
    if least is not None:
        lowest[:-1] = np.maximum(least * spreads / log_odds.std(), -_MAX_AMOUNT)

    def standing(rates: _SmoothRates) -> tuple[Floats, Floats, Floats]:
        """Each limit's standard error, and its excess on the counts and on the smooth rates."""
        predictions = decisions_of(log_odds + basis @ amounts)
        counted = held_out.excesses(held_out.confusion(held_out.mass(predictions)))
        return held_out.errors(predictions), counted, rates.values(amounts.ravel())[1:]

    # A small group's limit has only to hold on average, so the optimiser pays less to keep it.
    prices = np.where(
        rules.rows >= MIN_ROWS, _OVERSHOOT_PRICE, _SMALL_PRICE * rules.rows / MIN_ROWS
    )

    def aimed(errors: Floats) -> Floats:
        return np.where(rules.rows >= MIN_ROWS, held_out.margins(errors, margin), errors / 2)

    for blur in _BLURS:
        rates = _SmoothRates(smoothing, blur, log_odds, basis, penalties)
        amounts = rates.solve(amounts, lowest, aimed(standing(rates)[0]), prices)
    rates = _SmoothRates(smoothing, 1, log_odds, basis, penalties)
    errors = standing(rates)[0]
    required = aimed(errors) + _HEADROOM * errors
    for _ in range(_ROUNDS):
        # The margins depend on the solution, and so does how far the counts are from smooth rates.
        amounts = rates.solve(amounts, lowest, required, prices)
        errors, counted, smooth = standing(rates)
        past = np.maximum(*held_out.past_limits(counted, smooth, errors, margin))
        if past.max() <= ROUNDING:
            break
        is_missed, is_dear = past > ROUNDING, prices == _OVERSHOOT_PRICE
        reached = np.where(is_dear, np.maximum(required, -smooth), -smooth)
        required = np.where(is_missed, reached + past + _HEADROOM * errors, required)
        prices = np.where(is_missed, _OVERSHOOT_PRICE, prices)
    slopes = (amounts[:-1].T / spreads).T * log_odds.std()
    return np.concatenate([slopes, [amounts[-1] * log_odds.std() - centres @ slopes]])


class _SmoothRates:
    """The objective, then each limit's excess, as smooth functions of the flattened amounts."""

    def __init__(
        self, smoothing: Smoothing, blur: float, log_odds: Floats, basis: Floats, penalties: Floats
    ) -> None:
        self.smoothing, self.blur, self.log_odds, self.basis = smoothing, blur, log_odds, basis
        self.penalties, held_out = penalties, smoothing.held_out
        self.unit = max(float(held_out.objectives(held_out.baseline)), _SOFT_RATE)
        self._last: tuple[bytes, Floats, Floats] = (b"", np.empty(0), np.empty(0))

    def solve(self, start: Floats, lowest: Floats, required: Floats, prices: Floats) -> Floats:
        """Each limit has a slack at a price, since SLSQP goes astray if no step keeps them all."""
        size, limits = start.size, len(required)

        def overshoot(amounts: Floats) -> Floats:
            return np.asarray((self.values(amounts)[1:] + required) / self.unit)

        kept = {
            "type": "ineq",
            "fun": lambda x: x[size:] - overshoot(x[:size]),
            "jac": lambda x: np.hstack([-self.slopes(x[:size])[1:] / self.unit, np.eye(limits)]),
        }
        found = minimize(
            lambda x: self.values(x[:size])[0] + prices @ x[size:],
            np.append(start, overshoot(start.ravel()).clip(min=0)),
            jac=lambda x: np.append(self.slopes(x[:size])[0], prices),
            method="SLSQP",
            bounds=[(low, _MAX_AMOUNT) for low in lowest.ravel()] + [(0, None)] * limits,
            constraints=kept,
            options={"maxiter": 40, "ftol": 1e-4},
        )
        is_finite = np.isfinite(found.x).all()
        return np.asarray(found.x[:size]).reshape(start.shape) if is_finite else start

    def values(self, amounts: Floats) -> Floats:
        return self._at(amounts)[0]

    def slopes(self, amounts: Floats) -> Floats:
        return self._at(amounts)[1]

    def _at(self, amounts: Floats) -> tuple[Floats, Floats]:
        if self._last[0] != amounts.tobytes():
            smoothing = self.smoothing
            log_odds = self.log_odds + self.basis @ amounts.reshape(-1, *self.log_odds.shape[1:])
            nudges = _FINITE_DIFFERENCE * np.eye(len(amounts) + 1, len(amounts), -1)
            # Exact slopes as far as the strata, and finite differences for the few sums after.
            mass, slopes = smoothing.mass_with_slopes(log_odds / self.blur, self.basis)
            nudged = mass + np.tensordot(nudges / self.blur, slopes, 1)
            confusion = smoothing.held_out.confusion(nudged)
            moved = (amounts + nudges).reshape(len(nudges), len(self.penalties), -1)
            penalty = (moved * (self.penalties @ moved)).sum(axis=(1, 2))
            objective = _smooth_objective(smoothing.held_out, confusion) / self.unit + penalty
            values = np.column_stack([objective, smoothing.excesses(confusion, self.blur)])
            differences = (values[1:] - values[0]).T / _FINITE_DIFFERENCE
            self._last = amounts.tobytes(), values[0], differences
        return self._last[1:]


def _smooth_objective(held_out: HeldOut, confusion: ConfusionCounts) -> Floats:
    """`HeldOut.objectives`, with the corners of a TPR gap rounded off."""
    if held_out.gap.kind == "fpr":
        return held_out.objectives(confusion)
    recalls = np.swapaxes(held_out.judged(confusion).class_recalls()[..., GROUPS, :], -1, -2)
    return np.sqrt(defined_mean(_smooth_range(recalls) ** 2))


def _smooth_range(rates: Floats) -> Floats:
    is_known = ~np.isnan(rates)
    highest, lowest = (
        np.logaddexp.reduce(np.where(is_known, sign * rates / _SOFT_RATE, -1e9), axis=-1)
        for sign in (1, -1)
    )
    return np.where(is_known.sum(axis=-1) >= 2, _SOFT_RATE * (highest + lowest), np.nan)
