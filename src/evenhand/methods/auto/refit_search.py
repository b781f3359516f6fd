"""The search for any model: each candidate is a method, refitted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.methods.auto import held_out
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.resampling import CdaSwap, Reweigh
from evenhand.models.base import TrainedModel
from evenhand.progress import step

# The likeliest to help come first, since a budget cuts the list short.
_RECIPES: dict[str, Method] = {
    "reweigh,weight=2": Reweigh(weight=2),
    "reweigh,weight=5": Reweigh(weight=5),
    "reweigh": Reweigh(),
    "cda-swap": CdaSwap(),
    "reweigh,weight=1.4": Reweigh(weight=1.4),
    "reweigh,weight=12": Reweigh(weight=12),
    "reweigh,power=0.5": Reweigh(power=0.5),
    "reweigh,power=1.5": Reweigh(power=1.5),
}
# Tried last. It suits any model, and its paper is imported only if the search gets that far.
_OBFUSCATE = "obfuscate"
# Keeps the log-odds of a probability of 0 or 1 finite.
_EPSILON = 1e-15


class RefitSearch:
    """With folds, candidates are judged on cross-fitted rows, and otherwise on validation rows."""

    def __init__(self, problem: Problem, folds: list[tuple[Ints, Ints]], budget: float) -> None:
        self.problem, self.is_cross_fitted, self.fits = problem, bool(folds), len(folds)
        # The winner of a cross-fitted search is fitted again, in up to two steps.
        self.budget = budget - 2 * self.is_cross_fitted
        self.positive_mask = held_out.positive_classes(problem.train.scheme, problem.gap)
        self.folds, data = [(problem, problem.validation.texts)], problem.validation
        if folds:
            with step("Cross-fitting the baseline"):
                self.folds = [self._fit_fold(kept, held) for kept, held in folds]
            data = problem.train.take(np.concatenate([held for _, held in folds]))
        self.unchanged = [MethodResult(fold.baseline) for fold, _ in self.folds]
        outputs = self._outputs(self.unchanged)
        self.held_out = held_out.HeldOut(data, self._predictions(outputs), problem.aim)
        self.smoothing = (
            None if self.positive_mask is None else held_out.Smoothing(self.held_out, outputs)
        )

    def trials(
        self, judge: held_out.Judge[MethodResult], margin: float
    ) -> list[held_out.Trial[MethodResult]]:
        trials, recipes = [judge(self.candidate([], self.unchanged))], self._recipes()
        leading = self.unchanged
        with step("Trying methods", len(recipes)) as advance:
            for name in recipes:
                if results := self._applied(name, self.unchanged):
                    trials.append(judge(self.candidate([name], results)))
                    if held_out.choose(trials, self.held_out) is trials[-1]:
                        leading = results
                advance(1)
        if leading is not self.unchanged and (leader := held_out.choose(trials, self.held_out)):
            first = leader.candidate.name
            for name in (each for each in ("cda-swap", _OBFUSCATE) if each in recipes):
                if name != first and (results := self._applied(name, leading)):
                    trials.append(judge(self.candidate([first, name], results)))
        return trials

    def _recipes(self) -> list[str]:
        names = []
        for name, method in _RECIPES.items():
            try:
                method.check(self.problem.trainer, self.problem.train)
            except InputError:
                continue
            is_for_fpr = isinstance(method, Reweigh) and method.weight is not None
            if self.problem.gap.kind == "fpr" or not is_for_fpr:
                names.append(name)
        # Obfuscation trains on validation rows, so those could not also judge it.
        return [*names, _OBFUSCATE] if self.is_cross_fitted else names

    def _applied(self, name: str, earlier: list[MethodResult]) -> list[MethodResult] | None:
        """Each fold's result, or None if the budget is spent or the method changes nothing."""
        if self.fits + len(self.folds) > self.budget:
            return None
        pairs = zip(self.folds, earlier, strict=True)
        results = [_on_top(_method(name), fold, result) for (fold, _), result in pairs]
        fitted = sum(new is not old for new, old in zip(results, earlier, strict=True))
        self.fits += fitted
        return results if fitted else None

    def candidate(
        self, names: list[str], results: list[MethodResult]
    ) -> held_out.Candidate[MethodResult]:
        outputs, name = self._outputs(results), " + ".join(names) or "threshold"
        build = partial(self._build, names, None if self.is_cross_fitted else results[0])
        if self.positive_mask is not None and self.problem.train.scheme.positive:
            return held_out.Candidate(name, build, log_odds=outputs)
        return held_out.Candidate(name, build, predictions=self._predictions(outputs))

    def _build(self, names: Sequence[str], result: MethodResult | None, cut: float) -> MethodResult:
        if result is None:
            result = MethodResult(self.problem.baseline)
            for name in names:
                result = _on_top(_method(name), self.problem, result)
            self.fits += len(names)
        return replace(result, model=result.model.shifted(-cut)) if cut else result

    def _fit_fold(self, kept: Ints, held: Ints) -> tuple[Problem, list[str]]:
        problem = self.problem
        train = problem.train.take(kept)
        baseline = problem.trainer.fit(train, problem.validation, problem.seed)
        return _with_baseline(problem, train, baseline), [problem.train.texts[at] for at in held]

    def _outputs(self, results: list[MethodResult]) -> Floats:
        """The held-out rows' log-odds if the labels can be binarised, or else their classes."""
        pairs = zip(results, self.folds, strict=True)
        probabilities = np.vstack([each.model.predict_proba(texts) for each, (_, texts) in pairs])
        if self.positive_mask is None:
            return self.problem.baseline.decide(probabilities).astype(np.float64)
        positive, negative = (
            probabilities[:, mask].sum(axis=1) for mask in (self.positive_mask, ~self.positive_mask)
        )
        return np.asarray(np.log(positive + _EPSILON) - np.log(negative + _EPSILON))

    def _predictions(self, outputs: Floats) -> Ints:
        return (outputs if self.positive_mask is None else outputs > 0).astype(np.int64)


def _method(name: str) -> Method:
    if name == _OBFUSCATE:
        obfuscate: type[Method] = resolve_name("evenhand.papers.obfuscation.methods:Obfuscate")
        return obfuscate()
    return _RECIPES[name]


def _on_top(method: Method, problem: Problem, earlier: MethodResult) -> MethodResult:
    """Apply a method on top of an earlier result. Return that result if nothing changes."""
    if earlier.training is not None:
        problem = _with_baseline(problem, earlier.training, earlier.model)
    result = method.apply(problem)
    return earlier if result.kept else result


def _with_baseline(problem: Problem, train: Dataset, baseline: TrainedModel) -> Problem:
    probabilities = baseline.predict_proba(problem.validation.texts)
    return replace(problem, train=train, baseline=baseline, validation_probabilities=probabilities)
