"""The repair of a network inside its own last layer: a linear change to what that layer gives.

Such a change is not proof against added words. So each candidate is attacked before it is chosen,
and a smaller change is tried if padding gets too much through.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.methods.repair.cuts import choose_cuts, facts_of, obstacle_of
from evenhand.methods.repair.fitting import Features, fit_in_folds, stack
from evenhand.methods.repair.problem import LAST_LAYER, THRESHOLD, Found, RepairProblem
from evenhand.methods.repair.tpr import search_tpr
from evenhand.models.repair.correction import Risks, Weights

# Padding may free 10 points more abuse than it did. It is measured on the rows that the layer was
# fitted on, and with some noise, so the search stays further inside.
_MOST_EVASION_ADDED = 0.06
_SHARES = {LAST_LAYER: 1.0, f"{LAST_LAYER}, half the change": 0.5, THRESHOLD: 0.0}
_FOOLED = "every safe change to the last layer makes the model easier to fool with added words"


@dataclass(frozen=True)
class LayerChange:
    """What to add to the log-odds: `vectors @ weights + offsets`."""

    weights: Floats
    offsets: Floats

    def log_odds(self, base: Floats, vectors: Floats) -> Floats:
        return np.asarray(base + vectors @ self.weights + self.offsets)


def repair_last_layer(
    problem: RepairProblem, vectors: Floats, evasion_added: Callable[[LayerChange], float]
) -> Found[LayerChange]:
    """`vectors` are what the layer reads of each row."""
    centre, whitening = _whitening(vectors)
    features = Features.of_vectors((vectors - centre) @ whitening)

    def change_of(weights: Weights) -> LayerChange:
        # Dividing by the frozen model's weight changes no decision, and keeps its own layer.
        slopes = whitening @ (weights.features + weights.cues @ weights.cue_amounts)
        offsets = weights.offsets + weights.cue_offsets @ weights.cue_amounts - centre @ slopes
        return LayerChange(slopes / weights.base, offsets / weights.base)

    def is_robust(weights: Weights) -> bool:
        return evasion_added(change_of(weights)) <= _MOST_EVASION_ADDED

    if problem.gap.kind == "fpr":
        return _lowest_fpr(problem, features, is_robust).built_by(change_of)
    found = search_tpr(problem, features, np.ones(len(vectors), dtype=bool), is_linear=True)
    if found.chosen is not None and not is_robust(found.chosen):
        found = replace(found, chosen=None, obstacle=_FOOLED)
    return found.built_by(change_of)


def _lowest_fpr(
    problem: RepairProblem, features: Features, is_robust: Callable[[Weights], bool]
) -> Found[Weights]:
    base, targets, taught = problem.base, problem.targets, problem.taught
    fits = fit_in_folds(features, base, targets, taught, problem.fold_of, only_adds=False)
    own, (slopes, centre) = fits.held_out(features), fits.mean
    (base_weight, own_weight), offset = stack([base, own], targets, taught)

    def risks_of(name: str) -> Risks:
        risks = (base_weight * base + _SHARES[name] * own_weight * own + offset)[:, 0]
        return Risks(risks, risks, np.ones(len(risks), dtype=bool))

    def weights_of(name: str, cut: float | None) -> Weights:
        amount = _SHARES[name] * own_weight
        offsets = amount * centre + offset - (cut or 0)
        return Weights.without_cues(base_weight, amount * slopes, offsets)

    choose = partial(choose_cuts, problem, freedom="one cut")
    choices = {name: choose(risks_of(name)) for name in _SHARES}
    safe = [name for name, choice in choices.items() if choice.changes_anything]
    candidates = {
        name: weights_of(name, choices[name].cuts[0].keep)
        for name in sorted(safe, key=lambda name: choices[name].cost)
    }
    chosen = next((name for name, weights in candidates.items() if is_robust(weights)), None)
    name = chosen or LAST_LAYER
    risks = risks_of(name)

    def decide(others: Ints, rows: Ints) -> Ints:
        return risks.take(rows).tiers_reached(problem.before[rows], choose(risks, rows=others).cuts)

    return Found(
        candidates[chosen] if chosen else None,
        _FOOLED if safe else obstacle_of(choices[LAST_LAYER]),
        facts_of(choices, chosen, len(base)),
        risks.tiers_reached(problem.before, choices[name].cuts),
        cache(partial(problem.in_folds, decide)),
        weights_of(LAST_LAYER, None),
        risks_of(LAST_LAYER).plain[:, None],
    )


def _whitening(vectors: Floats) -> tuple[Floats, Floats]:
    """A network's features vary mostly in a few directions, and a penalty would hide the rest."""
    centre = vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(vectors, rowvar=False)))
    damped = variances.clip(min=0) + max(variances.mean(), 1e-12)
    length = np.sqrt(max((variances / damped).sum(), 1e-12))
    return centre, axes / np.sqrt(damped) / length
