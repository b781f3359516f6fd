"""The controls that only move the threshold, or only delete the words that name a group."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from evenhand.arrays import Floats
from evenhand.classifiers.model import Model
from evenhand.data.dataset import Attribute, Dataset
from evenhand.data.groups.sensitive_words import WordList, are_genders
from evenhand.data.predictions import DEFAULT_THRESHOLD, is_flagged
from evenhand.methods.base import Method, MethodResult, Problem, require_positive_class
from evenhand.models.base import TrainedModel, Trainer
from evenhand.models.scrubbed import ScrubbedModel
from evenhand.progress import step
from evenhand.stats.harm import harm_checks

_MAX_CANDIDATES = 500
_EDGE = 1e-12


@dataclass(frozen=True)
class Threshold(Method):
    """Move the baseline's one threshold to the smallest validation gap that keeps the limits."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "threshold")

    def apply(self, problem: Problem) -> MethodResult:
        baseline, probabilities = problem.baseline, problem.validation_probabilities
        before = baseline.decide(probabilities)
        better = []
        for threshold in candidate_thresholds(baseline.scores(probabilities)):
            table = problem.validation_table(before, baseline.decide(probabilities, threshold))
            observed = table.confusion()
            old, new = (float(problem.gap.size(confusion, table.names)) for confusion in observed)
            checks = harm_checks(table, problem.gap.kind, problem.limits)
            if new < old and not any(check.is_broken for check in checks):
                better.append((new, abs(threshold - DEFAULT_THRESHOLD), float(threshold), table))
        # The bootstrap is slow, and decides only about small groups, so it comes last.
        for gap, _, threshold, table in sorted(better, key=lambda entry: entry[:3]):
            checks = harm_checks(table, problem.gap.kind, problem.limits, table.bootstrap())
            if not any(check.is_broken for check in checks):
                diagnostics = {"threshold": threshold, "validation_gap": gap}
                return MethodResult(baseline.with_threshold(threshold), None, diagnostics)
        return problem.keep_baseline("no threshold narrows the validation gap within the limits")


def matching_threshold(problem: Problem, model: Model) -> float:
    """The baseline's threshold at which its validation recall is nearest to `model`'s."""
    baseline, own, weights = _scores_of_positives(problem, model)
    return _threshold_at_recall_of(own, baseline, weights)


def at_baseline_recall(problem: Problem, model: TrainedModel) -> TrainedModel:
    """`model`, with the threshold at which its validation recall is nearest to the baseline's."""
    baseline, own, weights = _scores_of_positives(problem, model)
    return model.with_threshold(_threshold_at_recall_of(baseline, own, weights))


def _scores_of_positives(problem: Problem, model: Model) -> tuple[Floats, Floats, Floats]:
    """On the positive validation rows: the baseline's scores, `model`'s, and the rows' weights."""
    positives = np.flatnonzero(problem.validation.is_positive)
    texts = [problem.validation.texts[index] for index in positives]
    baseline = problem.baseline.scores(problem.validation_probabilities[positives])
    return baseline, model.scores(model.predict_proba(texts)), problem.validation.traffic[positives]


def _threshold_at_recall_of(reference: Floats, scores: Floats, weights: Floats) -> float:
    recall = np.average(is_flagged(reference), weights=weights)
    return float(np.clip(cut_at_recall(scores, weights, recall, (0, 1)), _EDGE, 1 - _EDGE))


def cut_at_recall(
    scores: Floats, weights: Floats, recall: float, ends: tuple[float, float]
) -> float:
    """The cut above which lies the share of `scores` nearest to `recall`.

    `ends` bound the scores. Midway between them is the usual cut, which wins a tie.
    """
    distinct, places = np.unique(scores, return_inverse=True)
    above = 1 - np.append(0, np.bincount(places, weights).cumsum()) / weights.sum()
    edges = np.unique(np.append(distinct, ends))
    cuts = np.append(np.mean(ends), (edges[1:] + edges[:-1]) / 2)
    shares = above[np.searchsorted(distinct, cuts, side="right")]
    return float(cuts[np.abs(shares - recall).round(12).argmin()])


def candidate_thresholds(scores: Floats) -> Floats:
    options = _between(scores)
    if len(options) <= _MAX_CANDIDATES:
        return options
    # The limits keep a threshold near 0.5 in rank, so that is where the candidates are dense.
    centre, reach = np.searchsorted(options, DEFAULT_THRESHOLD), np.linspace(-1, 1, _MAX_CANDIDATES)
    ranks = centre + np.round(reach**3 * len(options)).astype(np.int64)
    return np.unique(options.take(ranks, mode="clip"))


def _between(scores: Floats) -> Floats:
    """A threshold between each two distinct scores, so that rounding cannot change a decision."""
    distinct = np.unique(scores)
    return np.clip((distinct[1:] + distinct[:-1]) / 2, _EDGE, 1 - _EDGE)


@dataclass(frozen=True)
class Scrub(Method):
    """Retrain without the listed words. The model deletes them itself, so it takes raw text."""

    probed: ClassVar[bool] = True

    words: str = "auto"
    """`gender`, `identity`, `all` or a file. `auto` is `gender` for gender groups, else `all`."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        WordList.named(self._list_name(train))

    def apply(self, problem: Problem) -> MethodResult:
        name = self._list_name(problem.train)
        words = WordList.named(name)
        train, validation = (
            replace(data, texts=[words.deleted_from(text) for text in data.texts])
            for data in (problem.train, problem.validation)
        )
        changed = sum(new != old for new, old in zip(train.texts, problem.train.texts, strict=True))
        if not changed:
            return problem.keep_baseline("no training text has a word to delete", scrubbed=0)
        with step(f"Retraining on {len(train):,} scrubbed rows"):
            model = ScrubbedModel(problem.trainer.fit(train, validation, problem.seed), words)
        return MethodResult(model, train, {"word_list": name, "scrubbed": changed})

    def _list_name(self, train: Dataset) -> str:
        if self.words != "auto":
            return self.words
        return "gender" if are_genders(Attribute.of(train).names) else "all"
