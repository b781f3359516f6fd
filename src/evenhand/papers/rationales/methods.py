"""The rationale method, its ablations and its control."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, ClassVar, cast

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.methods.auto.held_out import try_out
from evenhand.methods.auto.method import Auto
from evenhand.methods.auto.refit_search import RefitSearch
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.controls import at_baseline_recall
from evenhand.methods.options import (
    LSTM,
    UNMOVED,
    Trial,
    allowing_for_noise,
    choose_within_budget,
    lowest_score,
    require_ability,
    require_groups_to_learn,
    score_and_gap,
    search_strength,
    strengths,
)
from evenhand.models.base import TrainedModel, Trainer
from evenhand.papers.rationales import abilities
from evenhand.papers.rationales.measures import Probing, WordBag
from evenhand.specs import require_share
from evenhand.stats.harm import harm_checks

# A selection rate further than this from its target earns a warning.
NEAR_THE_TARGET = 0.15
# Leakage that differs by less than this is noise, and no reason to take more words away.
_SLACK = 0.02

SEARCH = "search"
"""The value of `gamma` that asks for a search on a log scale."""
_FIRST_GAMMA, _FITS = 0.01, 5
_DEFAULT_BUDGET = 0.03


def gammas(text: str) -> list[float]:
    """The gammas that the option lists. A search lists none."""
    return [] if text.strip().lower() == SEARCH else strengths("gamma", text)


@dataclass(frozen=True)
class RationaleMethod(Method):
    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True
    version: ClassVar[int] = 2
    name: ClassVar[str]
    scale: ClassVar[abilities.Scale] = "energy"

    tolerance: float = 0.7
    """A token is sensitive if the bias extractor selects it with more than this probability."""
    selection: float = 0.7
    """The share of a text that the task extractor aims to select."""
    bias_selection: float | None = None
    """The same for the bias extractor. By default it selects whatever tells the group."""
    context: bool = False
    """Let a gate depend on the rest of the text, as in the paper. A dropped word can then still
    sway the decision, through the gates of the others."""
    joint: bool = False
    """Train the bias extractor together with its classifier, as the paper does."""
    within_label: bool = True
    """Count as sensitive only what tells the group among texts with the same label."""
    pace: abilities.Pace = "quick"
    warm_start: bool = True
    """Start from the baseline's word vectors, and do not train them. While the gates are still
    random, a model would be slow to learn vectors of its own."""
    match_recall: bool = True
    """Move the gated model's threshold to the baseline's validation recall. A model that reads
    less is less sure, and at the usual threshold it would flag little. Where the limits on harm
    are kept, they choose the threshold instead."""

    def __post_init__(self) -> None:
        require_share(self, "tolerance", "selection", "bias_selection")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(
            trainer, abilities.WordNetworkTrainer, self.name, "a gate on each word", LSTM
        )
        require_groups_to_learn(train, self.name)

    def plans(self, gamma: float) -> tuple[abilities.BiasPlan, abilities.TaskPlan]:
        bias_plan = abilities.BiasPlan(
            self.bias_selection, self.context, self.joint, self.within_label, self.pace
        )
        # At gamma 0 the scale changes nothing, so the methods share one model.
        plan = abilities.TaskPlan(
            self.selection, self.context, self.pace, self.tolerance, warm_start=self.warm_start
        )
        return bias_plan, replace(plan, gamma=gamma, scale=self.scale) if gamma else plan

    def fit(self, problem: Problem, gamma: float) -> TrainedModel:
        # This imports torch, so it waits until `check` has found the neural extra.
        from evenhand.papers.rationales.model import train_both_stages

        model = train_both_stages(problem, *self.plans(gamma)).tolerating(self.tolerance)
        return self.with_threshold_chosen(problem, model)

    def with_threshold_chosen(self, problem: Problem, model: TrainedModel) -> TrainedModel:
        if not (self.match_recall and problem.validation.is_positive.any()):
            return model
        return at_baseline_recall(problem, model)

    def result(self, problem: Problem, model: TrainedModel, **diagnostics: Any) -> MethodResult:
        """Return the result, with a warning if training did not reach the selection rate."""
        gates = np.concatenate(cast(abilities.Selective, model).gates(problem.validation.texts))
        selected = np.count_nonzero(gates) / max(1, len(gates))
        warning = (
            f"The model selects {selected:.0%} of the validation tokens, not {self.selection:.0%}. "
            "Unless few words are left that are not sensitive, train it for more epochs, or at a "
            "lower lr."
        )
        warnings = (warning,) if abs(selected - self.selection) > NEAR_THE_TARGET else ()
        return MethodResult(model, diagnostics=diagnostics, warnings=warnings)


@dataclass(frozen=True)
class Rationale(RationaleMethod):
    name: ClassVar[str] = "rationale"
    version: ClassVar[int] = 3

    gamma: str = SEARCH
    """The constraint's weight. Given several values, or "search", the method keeps the one that
    leaks least within the budget."""
    budget: float | None = None
    """The share of the baseline's validation score that the choice of gamma may give up. By default
    it is 0.03, which a search may overrun by a standard error if nothing else hides the group."""
    keep_limits: bool | None = None
    """Choose gamma and the threshold inside the limits on harm, or else keep the baseline. By
    default it does so, unless `gamma` is one value, which asks for that very model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share(self, "budget")
        gammas(self.gamma)

    @property
    def keeps_limits(self) -> bool:
        return len(gammas(self.gamma)) != 1 if self.keep_limits is None else self.keep_limits

    def apply(self, problem: Problem) -> MethodResult:
        if len(listed := gammas(self.gamma)) == 1 and not self.keeps_limits:
            return self._with_one_gamma(problem, listed[0])
        models: dict[float, TrainedModel] = {}

        def attempt(gamma: float) -> Trial:
            model = self.fit(problem, gamma)
            model, limit = within_limits(problem, model) if self.keeps_limits else (model, "")
            models[gamma], score = model, score_and_gap(problem, model)[0]
            return Trial(gamma, score, validation_leakage(problem, model), limit)

        floor = lowest_score(problem, self.budget or _DEFAULT_BUDGET)
        gamma, diagnostics, advice = self.choose_gamma(attempt, floor, len(problem.validation))
        if gamma is None:
            return problem.keep_baseline(advice, **diagnostics)
        result = self.result(problem, models[gamma], **diagnostics)
        return replace(result, warnings=(*result.warnings, f"{advice}.")) if advice else result

    def _with_one_gamma(self, problem: Problem, gamma: float) -> MethodResult:
        """A `Debiaser` has no test rows, so this may be the only word of any harm."""
        result = self.result(problem, self.fit(problem, gamma), gamma=gamma)
        if self.keep_limits is None and (limit := _worst_broken_limit(problem, result.model)):
            warning = (
                f"On the validation rows, gamma {gamma:g} breaks the limit on the {limit}. For a "
                "model that keeps the limits on harm, leave gamma out or set keep_limits=true."
            )
            return replace(result, warnings=(*result.warnings, warning))
        return result

    def choose_gamma(
        self, attempt: Callable[[float], Trial], floor: float, rows: int
    ) -> tuple[float | None, dict[str, Any], str]:
        """The safe gamma that leaks least and scores `floor` or more, or None to keep the baseline.

        `attempt` trains a model with one gamma, and measures it on the `rows` validation rows.
        With the gamma come diagnostics and, if the group stays unhidden, the reason.
        """
        if listed := gammas(self.gamma):
            trials = [attempt(gamma) for gamma in listed]
        else:
            trials = search_strength(attempt, floor, _SLACK, _FIRST_GAMMA, _FITS)
            if self.budget is None:
                safe = [trial for trial in trials if not trial.stopped_by]
                floor = allowing_for_noise(safe, floor, rows)
            if not self.keeps_limits and all(trial.score < floor for trial in trials):
                trials.insert(0, attempt(0.0))
        gamma, diagnostics = choose_within_budget(trials, floor, "gamma", "leakage", _SLACK)
        kept = next(trial for trial in trials if trial.strength == gamma)
        if self.keeps_limits and not kept.is_allowed(floor):
            why = "on the validation rows, no gamma keeps both the limits on harm and the budget"
            hiding = [trial for trial in trials if trial.cost < UNMOVED]
            return None, diagnostics | {"gamma": None}, f"{why}. {_offer(hiding or trials, floor)}"
        hiding = [trial for trial in trials if trial.cost < min(UNMOVED, kept.cost - _SLACK)]
        if kept.cost < UNMOVED or not hiding:
            return gamma, diagnostics, ""
        unhidden = (
            f"The model does not hide the group: at gamma {gamma:g}, which was kept, the "
            f"validation leakage is {kept.cost:.2f}"
        )
        return gamma, diagnostics, f"{unhidden}. {_offer(hiding, floor)}"


@dataclass(frozen=True)
class RationaleProbability(Rationale):
    """The ablation that penalises selection probabilities in place of energies."""

    name: ClassVar[str] = "rationale-probability"
    scale: ClassVar[abilities.Scale] = "probability"


def _offer(refused: Sequence[Trial], floor: float) -> str:
    """Say what stopped the best of some refused gammas, and how to get its model anyway."""
    best = max(refused, key=lambda trial: trial.score)
    leakage = "" if math.isnan(best.cost) else f", with a leakage of {best.cost:.2f},"
    obstacle = (
        f"risks breaking the limit on the {best.stopped_by}"
        if best.stopped_by
        else f"scores {best.score:.1%}, and the budget asks for {floor:.1%}"
    )
    gamma = f"{best.strength:g}"
    return (
        f"Gamma {gamma}{leakage} {obstacle}. "
        f"To have that model judged anyway, set gamma={gamma},keep_limits=false"
    )


def within_limits(problem: Problem, model: TrainedModel) -> tuple[TrainedModel, str]:
    """`model` at its best threshold that passes `auto`'s safety test on the validation rows.

    If no threshold passes, the model comes back as it is, with the limit that is in the way.
    """
    search = RefitSearch(problem, folds=[], budget=0)
    candidate = search.candidate([], [MethodResult(model)])
    trial = try_out(candidate, search.held_out, search.smoothing, Auto.margin, must_help=False)
    if trial.is_safe:
        return candidate.build(trial.cut).model, ""
    # Far from safety every threshold is a bad miss, so the model's own says most about why.
    return model, _worst_broken_limit(problem, model) or trial.tightest_limit


def _worst_broken_limit(problem: Problem, model: TrainedModel) -> str:
    """The limit that `model` overruns most on the validation rows, or "" if it keeps them all."""
    before = problem.baseline.decide(problem.validation_probabilities)
    after = model.decide(model.predict_proba(problem.validation.texts))
    checks = harm_checks(problem.validation_table(before, after), problem.gap.kind, problem.limits)
    worst = max((each for each in checks if each.is_broken), key=attrgetter("excess"), default=None)
    return worst.name if worst else ""


def validation_leakage(problem: Problem, model: TrainedModel) -> float:
    """The AUC of a probe retrained on the rationales' words: within labels, if that is defined."""
    probing = Probing.of(problem.train, problem.validation)
    if probing is None:
        return math.nan
    bag, gates = WordBag.of(probing.learned.texts), cast(abilities.Selective, model).gates
    sides = probing.learned, probing.scored
    found = probing.retrained_auc(*(bag.matrix(rows.texts, gates(rows.texts)) for rows in sides))
    return found.value if found else math.nan


@dataclass(frozen=True)
class GammaZero(RationaleMethod):
    """The control. Does the constraint matter, or would any rationale do?"""

    name: ClassVar[str] = "rationale-gamma-0"

    def apply(self, problem: Problem) -> MethodResult:
        return self.result(problem, self.fit(problem, 0), gamma=0.0)


@dataclass(frozen=True)
class RationaleRerank(RationaleMethod):
    """The ablation that drops the most sensitive tokens only at prediction."""

    name: ClassVar[str] = "rationale-rerank"
    version: ClassVar[int] = 3

    keep: float = 0.35
    """The share of a text that is left. The paper's reranked rationales are about this long."""
    keep_limits: bool = True
    """Choose the threshold inside the limits on harm, or else keep the baseline."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share(self, "keep")

    def apply(self, problem: Problem) -> MethodResult:
        model = cast(abilities.LearnedGates, self.fit(problem, 0)).reranked(self.keep)
        model = self.with_threshold_chosen(problem, model)
        model, limit = within_limits(problem, model) if self.keep_limits else (model, "")
        diagnostics = {"gamma": 0.0, "keep": self.keep}
        if limit:
            why = (
                f"on the validation rows, the reranked model risks breaking the limit on the "
                f"{limit}. To have it judged anyway, set keep_limits=false"
            )
            return problem.keep_baseline(why, **diagnostics, stopped_by=limit)
        return MethodResult(model, None, diagnostics)
