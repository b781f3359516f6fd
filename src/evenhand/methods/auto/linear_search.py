"""The search for a two-class linear head on fixed features.

Each method is reduced to a direction in which to move the weights. Directions can be added, so an
optimiser finds the best mix of methods without refitting.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.groups.sensitive_words import read_pairs, swap
from evenhand.methods.auto.blend import MARGIN_FACTORS, blend, leading_groups
from evenhand.methods.auto.held_out import Candidate, HeldOut, Judge, Smoothing, Trial
from evenhand.methods.base import MethodResult, Problem
from evenhand.models import linear
from evenhand.models.base import FixedFeatureModel, FixedFeatureTrainer
from evenhand.progress import step
from evenhand.stats.counts import MIN_ROWS

FITS_PER_FOLD = 3
"""A plain fit, a rescaled one, and the Newton steps, which together cost about one more."""

_BY_GROUP = ("reweigh", "reweigh", "min-diff")
_SWAP, _RESCALE = "swap", "rescale"
# What a change as large as the baseline's own log-odds costs, as a share of its gap.
_CHANGE_PENALTY = 0.15
# The model that ships was fitted on more rows than those that were tested, and the same change
# moves more of its decisions. So it gets only this share of the change that passed.
_SHIPPED_SHARE = 0.7
# Part of a mix changes fewer decisions, and so can pass the safety test where the whole does not.
_SHARES = (1, 0.6, 0.3)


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
        self.held_out = HeldOut(data, (self.log_odds > 0).astype(np.int64), problem.aim)
        self.smoothing, self.fits = Smoothing(self.held_out, self.log_odds), len(folds)

    def trials(self, judge: Judge[MethodResult], margin: float) -> list[Trial[MethodResult]]:
        methods, directions, changes = self._changes()

        def tried(
            name: str, columns: Bools, wanted: float, shares: Sequence[float] = (1,)
        ) -> Iterator[Trial[MethodResult]]:
            whole = blend(
                self.smoothing,
                self.log_odds,
                changes[:, columns],
                wanted,
                _CHANGE_PENALTY,
            )
            for share in shares:
                amounts, part = share * whole, f", {share:.0%} of it" * (share < 1)
                change = directions[:, columns] @ amounts[:-1]
                change[-1] += amounts[-1]
                log_odds = self.log_odds + changes[:, columns] @ amounts[:-1] + amounts[-1]
                build = partial(self._build, change)
                yield judge(Candidate(name + part, build, log_odds, is_tuned=True))

        none = np.zeros(len(directions))
        trials = [judge(Candidate("threshold", partial(self._build, none), self.log_odds))]
        with step("Searching strengths and combinations"):
            for name in dict.fromkeys(methods):
                trials += tried(name, np.array(methods) == name, margin)
            for factor in MARGIN_FACTORS:
                name = "all combined" + (f", {factor:g} times the margin" if factor > 1 else "")
                trials += tried(name, np.ones(len(methods), dtype=bool), factor * margin, _SHARES)
        return trials

    def _build(self, change: Floats, cut: float) -> MethodResult:
        shifted = _SHIPPED_SHARE * np.append(change[:-1], change[-1] - cut)
        return MethodResult(self.baseline.with_weight_change(shifted, self.positive_mask))

    def _changes(self) -> tuple[list[str], Floats, Floats]:
        """Return each direction's method, the directions, and their effects on held-out rows."""
        train, gap = self.problem.train, self.problem.gap
        members, swapped = leading_groups(train.groups, gap.minority, MIN_ROWS), self._swapped()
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

    def _swapped(self) -> linear.LinearRows | None:
        """The training rows with their identity words swapped. Those without any weigh nothing."""
        texts, pairs = self.problem.train.texts, read_pairs()
        swapped = [swap(text, pairs) for text in texts]
        differs = np.array([new != old for new, old in zip(swapped, texts, strict=True)])
        if not differs.any():
            return None
        needed = [text if is_new else "" for text, is_new in zip(swapped, differs, strict=True)]
        features = self.baseline.fixed_features(needed, texts)
        return replace(self.rows, features=features, weights=self.rows.weights * differs)


def _strengths(rows: linear.LinearRows, fitted: Floats, members: Bools) -> Floats:
    """Return how hard three directions for each group push on each row's log-odds.

    The first two add weight to the group's negative rows and to its positive rows. The third is
    the gradient of MinDiff's penalty on the mean score of harmless rows.
    """
    residuals, is_positive = rows.residuals(fitted)[:, None], rows.is_positive[:, None]
    negative, positive = members & ~is_positive, members & is_positive
    return np.hstack([residuals * negative, residuals * positive, -1.0 * negative])
