"""The rationale method: penalise the task extractor for selecting sensitive tokens."""

import math
from dataclasses import dataclass
from typing import ClassVar, cast

from evenhand.methods.base import MethodResult, Problem
from evenhand.methods.choice import Trial, choose, score_and_gap, tried
from evenhand.methods.needs import require_share, strengths
from evenhand.methods.rationale.base import RationaleMethod
from evenhand.metrics.leakage.probing import Probing
from evenhand.metrics.leakage.views import WordBag
from evenhand.models.abilities import Scale, Selective
from evenhand.models.base import TrainedModel

# Leakage that differs by less than this is noise, and no reason to take more words away.
_SLACK = 0.02


@dataclass(frozen=True)
class Rationale(RationaleMethod):
    name: ClassVar[str] = "rationale"

    gamma: str = "0,0.01,0.1,1"
    """The constraint's weight. Of several, the one that leaks least within the budget."""
    budget: float = 0.05
    """The share of the baseline's validation score that the choice of gamma may give up."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share(self, "budget")
        strengths("gamma", self.gamma)

    def apply(self, problem: Problem) -> MethodResult:
        models = {gamma: self.fit(problem, gamma) for gamma in strengths("gamma", self.gamma)}
        if len(models) == 1:
            ((gamma, model),) = models.items()
            return self.result(problem, model, gamma=gamma)
        trials = [
            Trial(gamma, score_and_gap(problem, model)[0], validation_leakage(problem, model))
            for gamma, model in models.items()
        ]
        floor = (1 - self.budget) * score_and_gap(problem, problem.baseline)[0]
        gamma = choose(trials, floor, _SLACK).strength
        diagnostics = {
            "gamma": gamma,
            "lowest_score_allowed": floor,
            "tried": tried(trials, "gamma", "leakage"),
        }
        return self.result(problem, models[gamma], **diagnostics)


@dataclass(frozen=True)
class RationaleProbability(Rationale):
    """The ablation that penalises selection probabilities in place of energies."""

    name: ClassVar[str] = "rationale-probability"
    scale: ClassVar[Scale] = "probability"


def validation_leakage(problem: Problem, model: TrainedModel) -> float:
    """The AUC of a probe retrained on the rationales' words: within labels, if that is defined."""
    probing = Probing.of(problem.train, problem.validation)
    if probing is None:
        return math.nan
    bag, gates = WordBag.of(probing.learned.texts), cast(Selective, model).gates
    views = (
        bag.matrix(rows.texts, gates(rows.texts)) for rows in (probing.learned, probing.scored)
    )
    leakage = probing.retrained(next(views), next(views))
    found = leakage.within_label_auc or leakage.overall.auc
    return found.value if found else math.nan
