"""The search for a two-class linear head on fixed features.

Each method is reduced to a direction in which to move the weights. Directions can be added, so an
optimiser finds the best mix of methods without refitting.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from evenhand.arrays import Bools, Floats, Ints
from evenhand.groups.sensitive_words import read_pairs, swap
from evenhand.methods.auto.held_out import Candidate, HeldOut, Judge, Smoothing, Trial
from evenhand.methods.base import MethodResult, Problem
from evenhand.metrics.counts import GROUPS, MIN_ROWS, ConfusionCounts, defined_mean
from evenhand.models import linear
from evenhand.models.base import FixedFeatureModel, FixedFeatureTrainer
from evenhand.progress import step

FITS_PER_FOLD = 3
"""A plain fit, a rescaled one, and the Newton steps, which together cost about one more."""

# Each group adds a direction for each of _BY_GROUP, and so more work for the optimiser.
_MAX_GROUPS = 8
_BY_GROUP = ("reweigh", "reweigh", "min-diff")
_SWAP, _RESCALE = "swap", "rescale"
# The mix of all methods is also tried further inside the limits, in case the first breaks one.
_MARGIN_FACTORS = (1.0, 1.25, 1.6, 2.5)
# The difference between rates below which the smooth gap rounds off its corners.
_SOFT_RATE = 0.005
# What a change as large as the baseline's own log-odds costs, as a share of its gap.
_CHANGE_PENALTY = 0.15
# The largest amount of one direction, in standard deviations of the baseline's log-odds.
_MAX_AMOUNT = 2.0
# Extra margin, in standard errors, so that the solution does not sit exactly on a limit.
_HEADROOM = 0.1
_ROUNDS = 3
_FINITE_DIFFERENCE = 1e-4


class LinearSearch:
    """Candidates are judged on the cross-fitted training rows and the validation rows together."""

    def __init__(
        self,
        problem: Problem,
        trainer: FixedFeatureTrainer,
        baseline: FixedFeatureModel,
        positive_mask: Bools,
        folds: list[tuple[Ints, Ints]],
    ) -> None:
        self.problem, self.baseline, self.positive_mask = problem, baseline, positive_mask
        train, validation = problem.train, problem.validation
        with step("Cross-fitting the baseline", len(folds)) as advance:
            self.rows = linear.LinearRows.of(trainer, baseline, train, positive_mask)
            # For each fold: its training rows, their fitted weights, and its held-out features.
            self.folds = []
            for kept, held in folds:
                self.folds.append((kept, self.rows.take(kept).fit(), self.rows.features[held]))
                advance(1)
        # The last fold is the baseline itself, which holds out the validation rows.
        whole = np.arange(len(train)), baseline.weight_vector(positive_mask)
        self.folds.append((*whole, baseline.fixed_features(validation.texts)))
        self.log_odds = np.concatenate([linear.log_odds(held, fit) for _, fit, held in self.folds])
        data = train.take(np.concatenate([held for _, held in folds])).plus(validation)
        self.held_out = HeldOut(problem, data, (self.log_odds > 0).astype(np.int64))
        self.smoothing, self.fits = Smoothing(self.held_out, self.log_odds), len(folds)

    def trials(self, judge: Judge, margin: float) -> list[Trial]:
        methods, directions, changes = self._changes()

        def tried(name: str, columns: Bools, wanted: float) -> Trial:
            amounts = blend(self.smoothing, self.log_odds, changes[:, columns], wanted)
            change = directions[:, columns] @ amounts[:-1]
            change[-1] += amounts[-1]
            log_odds = self.log_odds + changes[:, columns] @ amounts[:-1] + amounts[-1]
            return judge(Candidate(name, partial(self._build, change), log_odds))

        none = np.zeros(len(directions))
        trials = [judge(Candidate("threshold", partial(self._build, none), self.log_odds))]
        with step("Searching strengths and combinations"):
            for name in dict.fromkeys(methods):
                trials.append(tried(name, np.array(methods) == name, margin))
            for factor in _MARGIN_FACTORS:
                name = "all combined" + (f", {factor:g} times the margin" if factor > 1 else "")
                trials.append(tried(name, np.ones(len(methods), dtype=bool), factor * margin))
        return trials

    def _build(self, change: Floats, cut: float) -> MethodResult:
        shifted = np.append(change[:-1], change[-1] - cut)
        return MethodResult(self.baseline.with_weight_change(shifted, self.positive_mask))

    def _changes(self) -> tuple[list[str], Floats, Floats]:
        """Return each direction's method, the directions, and their effects on held-out rows."""
        members, swapped = self._members(), self._swapped()
        effects = []
        with step("Fitting the candidates", len(self.folds)) as advance:
            for kept, fitted, held in self.folds:
                rows = self.rows.take(kept)
                gradients = rows.gradient(_strengths(rows, fitted, members[kept]))
                if swapped is not None:
                    copies = swapped.take(kept)
                    of_copies = copies.gradient(copies.residuals(fitted))
                    gradients = np.column_stack([gradients, of_copies])
                rescaled = rows.fit_rescaled() - fitted
                directions = np.column_stack([rows.newton_steps(fitted, gradients), rescaled])
                # Each fit's directions shift all rows by their own amount. Left in, that would
                # move the final model's threshold from where the folds found it safe.
                directions[-1] -= linear.log_odds(held, directions).mean(axis=0)
                effects.append(linear.log_odds(held, directions))
                self.fits += FITS_PER_FOLD - 1
                advance(1)
        methods = [name for name in _BY_GROUP for _ in members.T]
        methods += [_RESCALE] if swapped is None else [_SWAP, _RESCALE]
        return methods, directions, np.vstack(effects)

    def _members(self) -> Bools:
        """Rows × the groups that get directions of their own: the minority, then the largest."""
        groups = self.problem.train.groups
        sizes = {name: int(groups.in_any([name]).sum()) for name in groups.names}
        minority = self.problem.gap.minority
        names = sorted(filter(sizes.get, sizes), key=lambda n: (n not in minority, -sizes[n]))
        members = [groups.in_any([name]) for name in names[:_MAX_GROUPS]]
        # Rows in no group have limits too, which the search needs a direction to keep.
        ungrouped = ~groups.in_any(groups.names)
        return np.column_stack([*members, ungrouped] if ungrouped.sum() >= MIN_ROWS else members)

    def _swapped(self) -> linear.LinearRows | None:
        """The training rows with their identity words swapped. Those without any weigh nothing."""
        texts, pairs = self.problem.train.texts, read_pairs()
        swapped = [swap(text, pairs) for text in texts]
        differs = np.array([new != old for new, old in zip(swapped, texts, strict=True)])
        if not differs.any():
            return None
        needed = [text if is_new else "" for text, is_new in zip(swapped, differs, strict=True)]
        features = self.baseline.fixed_features(needed)
        return replace(self.rows, features=features, weights=self.rows.weights * differs)


def _strengths(rows: linear.LinearRows, fitted: Floats, members: Bools) -> Floats:
    """Return how hard three directions for each group push on each row's log-odds.

    The first two add weight to the group's negative rows and to its positive rows. The third is
    the gradient of MinDiff's penalty on the mean score of harmless rows.
    """
    residuals, is_positive = rows.residuals(fitted)[:, None], rows.is_positive[:, None]
    negative, positive = members & ~is_positive, members & is_positive
    return np.hstack([residuals * negative, residuals * positive, -1.0 * negative])


def blend(smoothing: Smoothing, log_odds: Floats, changes: Floats, margin: float) -> Floats:
    """Return the amount of each column of `changes`, then an offset, that minimise the gap."""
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
        counted = held_out.excesses(held_out.confusion(held_out.mass(predictions)))
        shortfall = counted - rates.values(amounts)[1:] + held_out.rules.margins(errors, 0)
        margins = held_out.rules.margins(errors, margin)
        required = np.maximum(margins, shortfall) + _HEADROOM * errors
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
            bounds=[(-_MAX_AMOUNT, _MAX_AMOUNT)] * len(start),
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
            nudges = _FINITE_DIFFERENCE * np.eye(len(amounts) + 1, len(amounts), -1)
            confusion = smoothing.confusion(above + nudges @ slopes)
            penalty = _CHANGE_PENALTY * ((amounts + nudges)[:, :-1] ** 2).sum(axis=1)
            objective = _smooth_gap(smoothing.held_out, confusion) / self.unit + penalty
            values = np.column_stack([objective, smoothing.excesses(confusion)])
            differences = (values[1:] - values[0]).T / _FINITE_DIFFERENCE
            self._last = amounts.tobytes(), values[0], differences
        return self._last[1:]


def _smooth_gap(held_out: HeldOut, confusion: ConfusionCounts) -> Floats:
    """`Gap.size` with its corners rounded off."""
    confusion, gap = held_out.judged(confusion), held_out.gap
    if gap.kind == "tpr":
        recalls = np.swapaxes(confusion.class_recalls()[..., GROUPS, :], -1, -2)
        return np.sqrt(defined_mean(_smooth_range(recalls) ** 2))
    bias = gap.bias(confusion, held_out.groups.names)
    if np.isnan(bias).any():
        return _smooth_range(confusion.rate("fpr")[..., GROUPS])
    return np.asarray(np.hypot(bias, _SOFT_RATE))


def _smooth_range(rates: Floats) -> Floats:
    ends = (
        logsumexp(np.nan_to_num(sign * rates / _SOFT_RATE, nan=-1e9), axis=-1) for sign in (1, -1)
    )
    return np.where((~np.isnan(rates)).sum(axis=-1) >= 2, _SOFT_RATE * sum(ends), np.nan)
