"""`auto`: the lowest worst FPR, or TPR gap, that keeps the limits, or else the baseline."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic

from threadpoolctl import threadpool_limits

from evenhand.data.dataset import Dataset
from evenhand.errors import InputError, counted
from evenhand.methods.auto.held_out import (
    Built,
    HeldOut,
    Search,
    Trial,
    choose,
    cross_folds,
    positive_classes,
    try_out,
)
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.models.base import FixedFeatureModel, FixedFeatureTrainer, QuickTrainer, Trainer
from evenhand.stats.intervals import ALPHA

_SLOW_MODEL_BUDGET = 4


@dataclass(frozen=True)
class Auto(Method):
    version: ClassVar[int] = 4

    budget: int | None = None
    """The most fits, beside the baseline's. By default 4, or no cap if refits are quick."""
    margin: float = 2.0
    """How many standard errors inside each limit, and its point of slack, a mix aims to be."""
    folds: int = 4

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise InputError(f"The option folds={self.folds} must be 2 or more.")
        for name in ("budget", "margin"):
            if (getattr(self, name) or 0) < 0:
                raise InputError(f"auto's {name} is {getattr(self, name)}. Pass zero or more.")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        if not train.groups.is_known.any():
            raise InputError(
                "auto needs the groups of some training rows. Add them, or use the method "
                "obfuscate, which needs none. In scikit-learn's cross-validation, pass them as "
                'params={"groups": groups}.'
            )

    def apply(self, problem: Problem) -> MethodResult:
        # One thread sums in the same order on every machine. torch's own threads are left alone.
        with threadpool_limits(1, user_api="blas"):
            return self.conclude(problem, self.search_for(problem))

    def conclude(self, problem: Problem, search: Search[MethodResult]) -> MethodResult:
        found = run_search(search, self.margin)
        if found.chosen is None:
            cap = "" if self.budget is None else f". The budget was {counted(self.budget, 'fit')}"
            return problem.keep_baseline(found.obstacle + cap, **found.facts, fits=search.fits)
        result = found.chosen.candidate.build(found.chosen.cut)
        return replace(result, diagnostics={**found.facts, "fits": search.fits})

    def search_for(self, problem: Problem) -> Search[MethodResult]:
        """Choose the cheapest search that the trainer and its model allow."""
        # These import SciPy's optimisers and scikit-learn, which listing the methods does without.
        from evenhand.methods.auto.linear_search import FITS_PER_FOLD, LinearSearch
        from evenhand.methods.auto.refit_search import RefitSearch

        trainer, baseline, scheme = problem.trainer, problem.baseline, problem.train.scheme
        is_quick = isinstance(trainer, QuickTrainer) and trainer.refits_quickly
        default = math.inf if is_quick else _SLOW_MODEL_BUDGET
        budget = default if self.budget is None else self.budget
        can_cross_fit = is_quick and budget >= FITS_PER_FOLD * (self.folds + 1)
        folds = cross_folds(problem.train, self.folds, problem.seed) if can_cross_fit else []
        positive_mask = positive_classes(scheme, problem.gap) if len(scheme.classes) == 2 else None
        if (
            isinstance(trainer, FixedFeatureTrainer)
            and isinstance(baseline, FixedFeatureModel)
            and folds
            and positive_mask is not None
        ):
            return LinearSearch(problem, trainer, baseline, positive_mask, folds)
        return RefitSearch(problem, folds, budget)


@dataclass(frozen=True)
class Conclusion(Generic[Built]):
    chosen: Trial[Built] | None
    obstacle: str
    """Why nothing was chosen."""
    facts: dict[str, Any]
    """For the report."""


def run_search(
    search: Search[Built],
    margin: float,
    pick: Callable[[Sequence[Trial[Built]], HeldOut], Trial[Built] | None] = choose,
) -> Conclusion[Built]:
    """Try the candidates, unless the aim is a TPR gap and the held-out rows show none."""
    held_out = search.held_out
    p_value, rows = held_out.gap_p_value(), counted(len(held_out.before), "held-out row")
    facts: dict[str, Any] = {"held_out_rows": len(held_out.before), "gap_p_value": p_value}
    if held_out.gap.kind == "tpr" and (p_value is None or p_value > ALPHA):
        return Conclusion(None, f"{rows} show no gap beyond noise, though more rows might", facts)
    judge = partial(try_out, held_out=held_out, smoothing=search.smoothing, margin=margin)
    trials = search.trials(judge, margin)
    chosen = pick(trials, held_out)
    facts["search"] = _search_record(trials, chosen, held_out)
    if chosen is None:
        return Conclusion(None, _obstacle(trials, held_out), facts)
    choice = {"chosen": chosen.candidate.name, "tightest_limit": chosen.tightest_limit}
    return Conclusion(chosen, "", choice | facts)


def _obstacle(trials: list[Trial[Built]], held_out: HeldOut) -> str:
    """Say why no candidate was chosen."""
    gain = (
        "narrows the gap" if held_out.gap.kind == "tpr" else "lowers the worst false positive rate"
    )
    helping = [trial for trial in trials if trial.helps]
    if not helping:
        return f"no candidate {gain}"
    nearest = max(helping, key=lambda trial: trial.room)
    return (
        f"no candidate {gain} and keeps every limit with a margin for noise. The nearest, "
        f'"{nearest.candidate.name}", is stopped by the limit on the {nearest.tightest_limit}'
    )


def _search_record(
    trials: list[Trial[Built]], chosen: Trial[Built] | None, held_out: HeldOut
) -> dict[str, Any]:
    """What the report plots. All of it is measured on the held-out rows."""
    return {
        "cost_rate": held_out.cost_rate,
        "baseline": held_out.summary(held_out.baseline),
        "candidates": [
            {
                "name": trial.candidate.name,
                **trial.rates,
                "keeps_limits": trial.is_safe,
                "tightest_limit": trial.tightest_limit,
                "chosen": trial is chosen,
            }
            for trial in trials
        ],
    }
