"""`auto`'s search over mixes of the signals, and that search nested in folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.splits import assign_splits
from evenhand.methods.auto.blend import MARGIN_FACTORS, blend, leading_groups
from evenhand.methods.auto.held_out import (
    Candidate,
    HeldOut,
    Judge,
    Smoothing,
    Trial,
    choose,
    decisions_of,
)
from evenhand.methods.auto.method import run_search
from evenhand.methods.base import Aim
from evenhand.methods.controls import cut_at_recall
from evenhand.methods.repair.signals import Fit, Learner, Signals, targets_of
from evenhand.models.correction import group_scores, softened
from evenhand.models.features import Features
from evenhand.progress import step
from evenhand.stats.counts import MIN_ROWS

THRESHOLD, PLAIN, GROUP_AWARE = "threshold", "plain correction", "group-aware correction"

_FOLDS = 5
# How many standard errors inside each limit the held-out rates must be.
_MARGIN = 1.0
# Few amounts are tuned, on many rows, so the step can be sharper and the penalty lower than auto's.
_WIDTH, _CHANGE_PENALTY = 0.06, 0.02
# A last layer cannot follow the frozen model for some texts and not for others, so every change
# reaches every group. It is pulled harder towards its own weights, and aims further inside.
_LINEAR_CHANGE_PENALTY, _LINEAR_ALLOWANCE = 0.5, 1.3
# It starts from a fit to the labels only if that saves this share of the frozen model's mistakes.
_WORTH_REFITTING = 0.05
_FEWEST_UNGROUPED, _MOST_SPLIT_GROUPS = 5, 2
# The frozen model always has a say, so a higher score never makes a text less likely to be flagged.
_LEAST_BASE_WEIGHT = 0.05
_STACKING_PENALTY = 1.0
# How much gap a wider margin is worth.
_PRICE_OF_SAFETY = 0.01
# In units of the frozen log-odds, once those have the spread of the corrected ones.
_SPOTLESS_TRUST = 2.0


@dataclass(frozen=True)
class Mix:
    """How much of the frozen model's log-odds, and of each signal, goes into the repaired ones."""

    base: float
    labels: Floats
    """For each kind of features."""
    groups: Floats
    """Groups × outputs."""
    trust: Floats
    """For each group: how much more of the frozen log-odds a text gets that reads like it."""
    offsets: Floats

    def shifted(self, cut: float) -> "Mix":
        return replace(self, offsets=self.offsets - cut)


@dataclass(frozen=True)
class Inputs:
    """What a Mix is made of, for some rows."""

    base: Floats
    labels: Floats
    groups: Floats
    is_linear: bool
    """For a network's last layer, which can hold no curve and no product of two inputs."""

    @classmethod
    def of(cls, base: Floats, signals: Signals, is_linear: bool) -> "Inputs":
        if is_linear:
            return cls(base, signals.labels, signals.groups, True)
        return cls(softened(base), signals.labels, group_scores(signals.groups), False)

    def log_odds(self, mix: Mix) -> Floats:
        """A vector if there is one output."""
        found = (mix.base + self.groups @ mix.trust)[:, None] * self.base + mix.offsets
        found += self.labels @ mix.labels + self.groups @ mix.groups
        return np.asarray(found[:, 0] if len(mix.offsets) == 1 else found)


@dataclass(frozen=True)
class Choice:
    """What a search gave, with the plain correction at the same recall."""

    mix: Mix | None
    """None keeps the frozen model."""
    retrained: Mix
    obstacle: str
    facts: dict[str, Any]


class MixSearch:
    """On rows whose signals come from fits that have not seen them."""

    def __init__(
        self, data: Dataset, inputs: Inputs, members: Bools, aim: Aim, unfamiliar: Floats | None
    ) -> None:
        """`unfamiliar` is the group scores of a text with no known word, where words are read."""
        self.data, self.inputs, self.members, self.fits = data, inputs, members, 0
        self.unfamiliar = unfamiliar
        outputs, kinds = inputs.labels.shape[1:]
        no_groups = np.zeros((inputs.groups.shape[1], outputs))
        self.frozen = Mix(1.0, np.zeros(kinds), no_groups, no_groups[:, 0], np.zeros(outputs))
        self.plain = _stack(inputs, targets_of(data), data.weights, self.frozen)
        before, start = inputs.log_odds(self.frozen), inputs.log_odds(self.plain)
        self.held_out = HeldOut(data, decisions_of(before), aim)
        # One width of step has to serve both, so the frozen log-odds take the others' scale.
        self.frozen = replace(self.frozen, base=float(start.std() / max(before.std(), 1e-9)))
        self.smoothing = Smoothing(self.held_out, inputs.log_odds(self.frozen), _WIDTH)

    def trials(self, judge: Judge[Mix], margin: float) -> list[Trial[Mix]]:
        def tried(name: str, mix: Mix, is_tuned: bool = False) -> Trial[Mix]:
            return judge(Candidate(name, mix.shifted, self.inputs.log_odds(mix), None, is_tuned))

        trials = [tried(THRESHOLD, self.frozen), tried(PLAIN, self.plain)]
        start = replace(self.plain.shifted(trials[-1].cut), trust=self._first_trust())
        if self.inputs.is_linear:
            margin *= _LINEAR_ALLOWANCE
            if self._mistakes(self.plain) > (1 - _WORTH_REFITTING) * self._mistakes(self.frozen):
                start = self.frozen
        for factor in MARGIN_FACTORS:
            name = GROUP_AWARE + (f", {factor:g} times the margin" if factor > 1 else "")
            trials.append(tried(name, self._blended(start, factor * margin), is_tuned=True))
        return trials

    def choice(self) -> Choice:
        found = run_search(self, _MARGIN, _simplest)
        mix = found.chosen.candidate.build(found.chosen.cut) if found.chosen else None
        retrained = self._at_recall_of(mix or self.frozen, self.plain)
        return Choice(mix, retrained, found.obstacle, found.facts)

    def _mistakes(self, mix: Mix) -> float:
        """At the frozen model's recall."""
        decisions = decisions_of(self.inputs.log_odds(self._at_recall_of(self.frozen, mix)))
        return float(self.data.weights @ (decisions != self.held_out.labels))

    def _first_trust(self) -> Floats:
        """Where the frozen model has no false positive, no count could show a margin on that
        limit, and there is nothing to repair. Texts like that group's start by following it."""
        if self.inputs.is_linear or self.held_out.gap.kind == "tpr":
            return self.frozen.trust
        harmless = self.members & ~self.data.is_positive[:, None]
        is_spotless = harmless.any(axis=0) & ~harmless[self.held_out.before == 1].any(axis=0)
        return np.asarray(_SPOTLESS_TRUST * self.frozen.base * is_spotless)

    def _blended(self, start: Mix, margin: float) -> Mix:
        inputs, log_odds = self.inputs, self.inputs.log_odds(start)
        penalty = _LINEAR_CHANGE_PENALTY if inputs.is_linear else _CHANGE_PENALTY
        mixed = partial(blend, self.smoothing, log_odds, margin=margin, penalty=penalty)
        if log_odds.ndim > 1:
            amounts = mixed(inputs.groups, outlier=self.unfamiliar)
            return replace(start, groups=amounts[:-1], offsets=start.offsets + amounts[-1])
        # More of the frozen model means fewer changed decisions, which can keep a limit.
        count, trusts = len(start.trust), 0 if inputs.is_linear else len(start.trust)
        changes = np.hstack([inputs.groups, inputs.base, inputs.groups[:, :trusts] * inputs.base])
        least = np.array([-np.inf] * count + [_LEAST_BASE_WEIGHT - start.base] + [0] * trusts)
        outlier = None
        if self.unfamiliar is not None:
            outlier = np.append(self.unfamiliar, changes[:, count:].mean(axis=0))
        amounts = mixed(changes, least=least, outlier=outlier)
        groups, (base,), trust, offset = np.split(amounts, [count, count + 1, -1])
        trust = start.trust + np.pad(trust, (0, count - trusts))
        return Mix(start.base + base, start.labels, groups[:, None], trust, start.offsets + offset)

    def _at_recall_of(self, wanted: Mix, mix: Mix) -> Mix:
        log_odds = self.inputs.log_odds
        return mix.shifted(matching_cut(self.data, log_odds(mix), log_odds(wanted) > 0))


def matching_cut(data: Dataset, log_odds: Floats, flags: Bools) -> float:
    """The cut at which `log_odds` have the recall of `flags`. 0 if no class means flagged."""
    if not data.scheme.positive:
        return 0.0
    own, weights = log_odds[data.is_positive], data.weights[data.is_positive]
    recall, reach = np.average(flags[data.is_positive], weights=weights), np.abs(own).max() + 1
    return cut_at_recall(own, weights, recall, (-reach, reach))


def _simplest(trials: Sequence[Trial[Mix]], held_out: HeldOut) -> Trial[Mix] | None:
    """A candidate that takes no notice of groups wins if it does as well.

    So does the last, whose margin is widest: amounts that were tuned on these rows keep the limits
    a little less well on others.
    """
    if (best := choose(trials, held_out)) is None:
        return None
    blind = [
        trial
        for trial in trials
        if trial.candidate.name in (THRESHOLD, PLAIN)
        and trial.is_usable
        and trial.gap <= best.gap + held_out.closed
    ]
    if blind:
        return blind[-1]
    widest = trials[-1]
    return widest if widest.is_usable and widest.gap <= best.gap + _PRICE_OF_SAFETY else best


def _stack(inputs: Inputs, targets: Bools, weights: Floats, frozen: Mix) -> Mix:
    """The mix that predicts the labels best, pulled a little towards the frozen model alone."""
    columns = np.concatenate([inputs.base[..., None], inputs.labels], axis=-1)
    size, outputs = columns.shape[-1], targets.shape[1]
    truth = np.hstack([~targets, targets]) if outputs == 1 else targets
    start = np.concatenate([[1.0], frozen.labels, frozen.offsets])

    def loss(values: Floats) -> tuple[float, Floats]:
        logits = columns @ values[:size] + values[size:]
        logs = log_softmax(np.pad(logits, ((0, 0), (outputs == 1, 0))), axis=1)
        errors = (weights[:, None] * (np.exp(logs) - truth))[:, -outputs:]
        slopes = np.append(np.tensordot(errors, columns, 2), errors.sum(axis=0))
        pull = _STACKING_PENALTY * (values - start)
        return pull @ (values - start) / 2 - weights @ logs[truth], slopes + pull

    bounds = [(_LEAST_BASE_WEIGHT, None)] + [(0, None)] * (size - 1) + [(None, None)] * outputs
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Mix(float(found[0]), found[1:size], frozen.groups, frozen.trust, found[size:])


class CrossFitting:
    """The rows lie in cells, and a fit leaves some cells out.

    The model is the mean of the fits whose signals the search saw. One more fit, on all their rows,
    would give larger log-odds than the search allowed for, and so more flags.
    """

    def __init__(
        self, data: Dataset, features: Features, base: Floats, aim: Aim, folds: int, seed: int
    ) -> None:
        self.data, self.base, self.aim, self.folds = data, base, aim, folds
        self.is_linear = not features.ngrams.shape[1]
        members = leading_groups(data.groups, aim.gap.minority, _FEWEST_UNGROUPED)
        if data.scheme.positive and self.is_linear:
            members = _large_enough(members, data, len(aim.gap.minority))
        elif data.scheme.positive:
            # The best rule prices the minority's harmless texts and its flagged ones separately.
            minority = members[:, : min(len(aim.gap.minority), _MOST_SPLIT_GROUPS)]
            flagged = data.is_positive[:, None]
            members = np.hstack([members, minority & ~flagged, minority & flagged])
        self._is_a_group = members[data.groups.in_any(data.groups.names)].any(axis=0)
        self._learner = Learner(data, features, base, members)
        # With five folds, the fit without folds 1 and 2 serves the searches of both.
        self._cells = list(range(folds if folds >= _FOLDS else folds * _FOLDS))
        self._cell_of = assign_splits(data, [1.0] * len(self._cells), seed)
        self._signals: dict[frozenset[int], Signals] = {}
        self._wordless: dict[frozenset[int], Floats] = {}

    def shipped(self) -> tuple[Choice, Fit]:
        """The search on all rows, and the fit that its mixes apply to."""
        parts, fits = _parts(self._cells, _FOLDS), []
        with step("Fitting the correction on all rows", len(parts)) as advance:
            for part in parts:
                fits.append(self._fit_without(part))
                advance(1)
        return self.whole_search().choice(), Fit.mean(fits)

    def whole_search(self) -> MixSearch:
        return self._search(_parts(self._cells, _FOLDS), frozenset(), self.aim)

    def inputs_of(self, fit: Fit, features: Features, base: Floats) -> Inputs:
        """For other rows than the data's."""
        return Inputs.of(base, fit.signals(features), self.is_linear)

    def out_of_fold(self) -> list[tuple[Ints, Choice, Inputs]]:
        """For each fold: its rows, the search on the other folds, and what that makes of them."""
        found, aim = [], replace(self.aim, growth=self.folds / (self.folds - 1))
        with step("Repeating the search in each fold", self.folds) as advance:
            for fold in _parts(self._cells, self.folds):
                parts = _parts([cell for cell in self._cells if cell not in fold], _FOLDS - 1)
                for left_out in {fold | part for part in parts} - set(self._signals):
                    self._fit_without(left_out)
                rows = self._rows(fold)
                each = [self._signals_of(fold, fold | part) for part in parts]
                mean = Signals(*(np.mean(same, axis=0) for same in zip(*each, strict=True)))
                inputs = Inputs.of(self.base[rows], mean, self.is_linear)
                found.append((rows, self._search(parts, fold, aim).choice(), inputs))
                advance(1)
        return found

    def _search(self, parts: list[frozenset[int]], fold: frozenset[int], aim: Aim) -> MixSearch:
        rows = np.concatenate([self._rows(part) for part in parts])
        each = [self._signals_of(part, fold | part) for part in parts]
        signals = Signals(*(np.concatenate(same) for same in zip(*each, strict=True)))
        inputs = Inputs.of(self.base[rows], signals, self.is_linear)
        wordless = group_scores(np.mean([self._wordless[fold | part] for part in parts], axis=0))
        # The term of the rows in no group is meant for such texts, and their own limits hold it.
        wordless = np.where(self._is_a_group, wordless, inputs.groups.mean(axis=0))
        unfamiliar = None if self.is_linear else wordless
        return MixSearch(self.data.take(rows), inputs, self._learner.members[rows], aim, unfamiliar)

    def _fit_without(self, cells: frozenset[int]) -> Fit:
        fit = self._learner.fit(self._rows(frozenset(self._cells) - cells))
        self._signals[cells] = fit.signals(self._learner.features.take(self._rows(cells)))
        self._wordless[cells] = fit.groups.intercepts
        return fit

    def _signals_of(self, cells: frozenset[int], left_out: frozenset[int]) -> tuple[Floats, Floats]:
        signals = self._signals[left_out]
        wanted = np.isin(self._cell_of[self._rows(left_out)], list(cells))
        return signals.labels[wanted], signals.groups[wanted]

    def _rows(self, cells: frozenset[int]) -> Ints:
        return np.flatnonzero(np.isin(self._cell_of, list(cells)))


def _large_enough(members: Bools, data: Dataset, named: int) -> Bools:
    """A direction for a small group is mostly noise. The named groups come first, and all stay."""
    fewest = np.minimum(*(members[data.is_positive == side].sum(axis=0) for side in (True, False)))
    is_kept = (fewest >= MIN_ROWS) | (np.arange(len(fewest)) < named)
    return members[:, is_kept] if is_kept.any() else members


def _parts(cells: list[int], count: int) -> list[frozenset[int]]:
    return [frozenset(cells[at::count]) for at in range(count)]
