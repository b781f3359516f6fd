"""The search for two-class linear models, whose candidates can be added together."""

from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.groups.swaps import read_pairs, swap
from evenhand.methods.auto.blending import blend
from evenhand.methods.auto.held_out import HeldOut
from evenhand.methods.auto.search import Judge
from evenhand.methods.auto.selection import Candidate, Trial
from evenhand.methods.auto.smoothing import Smoothing
from evenhand.methods.base import MethodResult, Problem
from evenhand.models import linear_changes as linear
from evenhand.models.linear import LinearModel, LinearTrainer
from evenhand.progress import step

FITS_A_FOLD = 3
"""A plain fit, a rescaled one, and the Newton steps, which together cost about one more."""

_MAX_GROUPS = 8
_MARGIN_FACTORS = (1.0, 1.25, 1.6, 2.5)
_BY_GROUP = ("reweigh", "reweigh", "min-diff")
_SWAP, _RESCALE = "swap", "rescale"


class LinearSearch:
    """Each method is a direction in which to move the baseline's weights."""

    def __init__(
        self,
        problem: Problem,
        trainer: LinearTrainer,
        baseline: LinearModel,
        upper: Bools,
        folds: list[tuple[Ints, Ints]],
    ) -> None:
        self.problem, self.baseline, self.upper = problem, baseline, upper
        train, validation = problem.train, problem.validation
        with step("Cross-fitting the baseline", len(folds)) as advance:
            self.rows = linear.LinearRows.of(trainer, baseline, train, upper)
            self.parts = []
            for kept, held in folds:
                self.parts.append((kept, self.rows.take(kept).fit(), self.rows.features[held]))
                advance(1)
        # The last part is the baseline itself, which holds out the validation rows.
        whole = np.arange(len(train)), linear.weights_of(baseline, upper)
        self.parts.append((*whole, linear.features_of(baseline, validation.texts)))
        self.log_odds = np.concatenate([linear.log_odds(held, fit) for _, fit, held in self.parts])
        data = train.take(np.concatenate([held for _, held in folds])).plus(validation)
        self.held_out = HeldOut(problem, data, (self.log_odds > 0).astype(np.int64))
        self.smoothing, self.fits = Smoothing(self.held_out, self.log_odds), len(folds)

    def trials(self, judge: Judge, margin: float) -> list[Trial]:
        families, directions, changes = self._changes()

        def tried(name: str, columns: Bools, wanted: float) -> Trial:
            amounts = blend(self.smoothing, self.log_odds, changes[:, columns], wanted)
            change = directions[:, columns] @ amounts[:-1]
            change[-1] += amounts[-1]
            log_odds = self.log_odds + changes[:, columns] @ amounts[:-1] + amounts[-1]
            return judge(Candidate(name, partial(self._build, change), log_odds))

        none = np.zeros(len(directions))
        trials = [judge(Candidate("threshold", partial(self._build, none), self.log_odds))]
        with step("Searching strengths and combinations"):
            for name in dict.fromkeys(families):
                trials.append(tried(name, np.array(families) == name, margin))
            for factor in _MARGIN_FACTORS:
                name = "all combined" + (f", {factor:g} times the margin" if factor > 1 else "")
                trials.append(tried(name, np.ones(len(families), dtype=bool), factor * margin))
        return trials

    def _build(self, change: Floats, cut: float) -> MethodResult:
        shifted = np.append(change[:-1], change[-1] - cut)
        return MethodResult(linear.with_change(self.baseline, shifted, self.upper))

    def _changes(self) -> tuple[list[str], Floats, Floats]:
        """Each direction's method, the baseline's directions, and their held-out effects."""
        members, swapped = self._members(), self._swapped()
        effects = []
        with step("Fitting the candidates", len(self.parts)) as advance:
            for kept, fitted, held in self.parts:
                rows = self.rows.take(kept)
                pulls = rows.pull(_strengths(rows, fitted, members[kept]))
                if swapped is not None:
                    copies = swapped.take(kept)
                    pulls = np.column_stack([pulls, copies.pull(copies.residuals(fitted))])
                rescaled = rows.fit_rescaled() - fitted
                directions = np.column_stack([rows.responses(fitted, pulls), rescaled])
                effects.append(linear.log_odds(held, directions))
                self.fits += FITS_A_FOLD - 1
                advance(1)
        families = [name for name in _BY_GROUP for _ in members.T]
        families += [_RESCALE] if swapped is None else [_SWAP, _RESCALE]
        return families, directions, np.vstack(effects)

    def _members(self) -> Bools:
        """Rows × the groups that get directions of their own: the minority, then the largest."""
        groups = self.problem.train.groups
        sizes = {name: int(groups.in_any([name]).sum()) for name in groups.names}
        minority = self.problem.gap.minority
        names = sorted(filter(sizes.get, sizes), key=lambda n: (n not in minority, -sizes[n]))
        return np.column_stack([groups.in_any([name]) for name in names[:_MAX_GROUPS]])

    def _swapped(self) -> linear.LinearRows | None:
        """The training rows with their identity words swapped. Those without any weigh nothing."""
        texts, pairs = self.problem.train.texts, read_pairs()
        swapped = [swap(text, pairs) for text in texts]
        differs = np.array([new != old for new, old in zip(swapped, texts, strict=True)])
        if not differs.any():
            return None
        needed = [text if is_new else "" for text, is_new in zip(swapped, differs, strict=True)]
        features = linear.features_of(self.baseline, needed)
        return replace(self.rows, features=features, weights=self.rows.weights * differs)


def _strengths(rows: linear.LinearRows, fitted: Floats, members: Bools) -> Floats:
    """For each group: more weight on one label's rows, on the other's, and an even pull.

    The even pull is the gradient of MinDiff's penalty on the mean score of harmless rows.
    """
    residuals, is_upper = rows.residuals(fitted)[:, None], rows.is_upper[:, None]
    lower, upper = members & ~is_upper, members & is_upper
    return np.hstack([residuals * lower, residuals * upper, -1.0 * lower])
