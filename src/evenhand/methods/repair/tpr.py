"""The repair of a TPR gap, for any number of classes: `auto`'s search, over what the labels teach.

No one cut can even out each class's recall, so here a text also gets an amount for each group
that it reads like.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.special import expit

from evenhand.arrays import Bools, Floats, Ints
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
from evenhand.methods.auto.method import Auto, Conclusion, run_search
from evenhand.methods.base import Aim
from evenhand.methods.repair.fitting import Features, Link, fit_cues, fit_in_folds, stack
from evenhand.methods.repair.problem import GROUP_AWARE, PLAIN, Found, RepairProblem
from evenhand.models.repair.correction import Correction, Cuts, Weights
from evenhand.models.repair.lexicon import Lexicon
from evenhand.models.repair.score_scale import softened

# Few amounts are tuned, on many rows, so the step can be sharper and the penalty lower than auto's.
_WIDTH, _CHANGE_PENALTY = 0.06, 0.02
_FEWEST_UNGROUPED = 5


def repair_tpr_by_words(problem: RepairProblem, lexicon: Lexicon) -> Found[Correction]:
    reading = lexicon.reading(problem.data.texts)
    features, is_familiar = Features.of_words(lexicon, reading), lexicon.is_familiar(reading)
    found = search_tpr(problem, features, is_familiar, is_linear=False)
    cuts = [Cuts(0.0, 0.0)] if problem.base.shape[1] == 1 else []
    return found.built_by(lambda weights: Correction(lexicon, weights, cuts))


def search_tpr(
    problem: RepairProblem, features: Features, is_familiar: Bools, is_linear: bool
) -> Found[Weights]:
    """`is_linear` is for a network's last layer, which can hold no curve."""
    data, targets, fold_of = problem.data, problem.targets, problem.fold_of
    base = problem.base if is_linear else softened(problem.base)
    link: Link = "sigmoid" if targets.shape[1] == 1 else "softmax"
    only_adds = bool(data.scheme.positive) and not is_linear
    labels = fit_in_folds(
        features, base, targets, data.weights, fold_of, only_adds=only_adds, link=link
    )
    members = leading_groups(data.groups, problem.gap.minority, _FEWEST_UNGROUPED)
    groups = fit_cues(problem, features, members, only_adds=only_adds)
    own, cues = labels.held_out(features), groups.held_out(features)
    cues = cues if is_linear else expit(cues)
    (base_weight, own_weight), offsets = stack([base, own], targets, data.weights, link)
    plain = base_weight * base + own_weight * own + offsets

    def search(rows: Ints, growth: float = 1.0) -> Conclusion[Floats]:
        aim = Aim(problem.gap, problem.limits, growth)
        held_out = HeldOut(data.take(rows), problem.before[rows], aim)
        # One width of step has to serve both, so the frozen log-odds take the others' scale.
        scaled = _flat(base[rows] * plain.std() / max(base.std(), 1e-9))
        smoothing = Smoothing(held_out, scaled, _WIDTH)
        found = _Search(held_out, smoothing, _flat(plain[rows]), cues[rows], only_adds)
        return run_search(found, Auto.margin, _plain_if_as_good)

    def decisions(amounts: Floats | None, rows: Ints) -> Ints:
        if amounts is None:
            return problem.before[rows]
        log_odds = plain[rows] + cues[rows] @ amounts[:-1] + amounts[-1]
        return np.where(is_familiar[rows], decisions_of(_flat(log_odds)), problem.before[rows])

    def weights_of(amounts: Floats) -> Weights:
        slopes, centre = labels.mean
        shifted = own_weight * centre + offsets + amounts[-1]
        return Weights(
            np.array([base_weight]), own_weight * slopes, shifted, *groups.mean, amounts[:-1]
        )

    everyone = np.arange(len(data))
    found = search(everyone)
    amounts = _amounts_of(found)

    def decide(others: Ints, own: Ints) -> Ints:
        return decisions(_amounts_of(search(others, problem.growth)), own)

    return Found(
        None if amounts is None else weights_of(amounts),
        found.obstacle,
        found.facts,
        decisions(amounts, everyone),
        cache(partial(problem.in_folds, decide)),
        weights_of(np.zeros((cues.shape[1] + 1, targets.shape[1]))),
        plain,
    )


@dataclass
class _Search:
    """A candidate is a matrix: the amount of each group's cue and then an offset, by output."""

    held_out: HeldOut
    smoothing: Smoothing
    log_odds: Floats
    cues: Floats
    only_adds: bool
    fits: int = 0

    def trials(self, judge: Judge[Floats], margin: float) -> list[Trial[Floats]]:
        shape = self.cues.shape[1] + 1, *self.log_odds.shape[1:]
        plain = self._candidate(PLAIN, np.zeros(shape))
        trials = [judge(plain)]
        least = np.zeros(self.cues.shape[1]) if self.only_adds else None
        for factor in MARGIN_FACTORS:
            name = GROUP_AWARE + (f", {factor:g} times the margin" if factor > 1 else "")
            amounts = blend(
                self.smoothing, self.log_odds, self.cues, factor * margin, _CHANGE_PENALTY, least
            )
            trials.append(judge(replace(self._candidate(name, amounts), is_tuned=True)))
        return trials

    def _candidate(self, name: str, amounts: Floats) -> Candidate[Floats]:
        def build(cut: float) -> Floats:
            shifted = np.concatenate([amounts[:-1], amounts[-1:] - cut])
            return shifted.reshape(len(amounts), -1)

        return Candidate(name, build, self.log_odds + self.cues @ amounts[:-1] + amounts[-1])


def _plain_if_as_good(trials: Sequence[Trial[Floats]], held_out: HeldOut) -> Trial[Floats] | None:
    best, plain = choose(trials, held_out), trials[0]
    is_as_good = best and plain.is_usable and plain.objective <= best.objective + held_out.closed
    return plain if is_as_good else best


def _amounts_of(found: Conclusion[Floats]) -> Floats | None:
    return found.chosen.candidate.build(found.chosen.cut) if found.chosen else None


def _flat(log_odds: Floats) -> Floats:
    """A vector if there is one output, as the search takes it."""
    return log_odds[:, 0] if log_odds.shape[1] == 1 else log_odds
