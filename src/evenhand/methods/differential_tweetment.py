"""Differential tweetment (Ball-Burack, Lee, Cobbe and Singh, 2021)."""

import math
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.methods.base import (
    Method,
    MethodResult,
    Problem,
    require_group,
    require_positive_class,
)
from evenhand.models.base import TrainedModel, Trainer
from evenhand.progress import step
from evenhand.specs import require_positive

MARGIN_WEIGHTS = (0.1, 0.32, 1.0, 3.2, 10.0)


@dataclass(frozen=True)
class _Round:
    number: int
    training: Dataset
    model: TrainedModel
    bias: float


@dataclass(frozen=True)
class DifferentialTweetment(Method):
    """Round by round, resample the rows that are most and least like one group."""

    group: str | None = None
    """By default, the minority's group with the highest validation FPR."""
    weight: float | None = None
    """How much a confident prediction protects a row. By default, chosen on validation."""
    rows: int = 1000
    rounds: int = 10

    def __post_init__(self) -> None:
        require_positive(self, "weight", "rows", "rounds")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "differential-tweetment")
        require_group(train, self.group)

    def apply(self, problem: Problem) -> MethodResult:
        start = _Round(0, problem.train, problem.baseline, _bias(problem, problem.baseline))
        if math.isnan(start.bias):
            return problem.keep_baseline("no minority stands out; name one with --minority")
        group = self.group or _worst_treated(problem)
        weights = [self.weight] if self.weight else MARGIN_WEIGHTS
        tried = {}
        best, best_weight = start, None
        with step("Differential tweetment", len(weights)) as advance:
            for weight in weights:
                nearest, tried[str(weight)] = self._rounds(problem, start, group, weight)
                if abs(nearest.bias) < abs(best.bias):
                    best, best_weight = nearest, weight
                advance(1)
        diagnostics = {
            "group": group,
            "weight": best_weight,
            "round": best.number,
            "validation_bias_by_weight": tried,
        }
        if best is start:
            return problem.keep_baseline("no round narrowed the validation bias", **diagnostics)
        return MethodResult(best.model, best.training, diagnostics)

    def _rounds(
        self, problem: Problem, start: _Round, group: str, weight: float
    ) -> tuple[_Round, list[float]]:
        """Go on until the bias stops shrinking or changes sign. Give the round nearest zero."""
        reference = np.sort(_likeness(problem.train, group)[problem.train.groups.is_known])
        best, history = start, [start.bias]
        while best.number < self.rounds:
            data, model = best.training, best.model
            margins = np.abs(2 * model.scores(model.predict_proba(data.texts)) - 1)
            ranks = scaled_ranks(_likeness(data, group), reference)
            training = data.resampled(*select(ranks, margins, data.is_positive, weight, self.rows))
            if len(np.unique(training.labels)) < len(data.scheme.classes):
                break
            model = problem.trainer.fit(training, problem.validation, problem.seed)
            history.append(_bias(problem, model))
            if abs(history[-1]) >= abs(best.bias):
                break
            best = _Round(best.number + 1, training, model, history[-1])
            if best.bias * start.bias <= 0:
                break
        return best, history


def scaled_ranks(values: Floats, reference: Floats) -> Floats:
    """Ranks among the sorted `reference`, from −1 through 0 at its median to 1. NaN stays NaN."""
    below, up_to = (np.searchsorted(reference, values, side) for side in ("left", "right"))
    ranks = (below + up_to - 1) / max(len(reference) - 1, 1) - 1
    return np.where(np.isnan(values), np.nan, ranks)


def select(
    ranks: Floats, margins: Floats, is_positive: Bools, weight: float, count: int
) -> tuple[Ints, Ints]:
    """The rows to delete and to duplicate, among the `count` best candidates."""
    eligible = np.flatnonzero(np.abs(ranks) > 0)
    candidacy = np.abs(ranks[eligible]) - weight * margins[eligible]
    chosen = eligible[np.argsort(-candidacy, kind="stable")[:count]]
    feeds_the_bias = (ranks[chosen] > 0) == is_positive[chosen]
    return chosen[feeds_the_bias], chosen[~feeds_the_bias]


def _likeness(data: Dataset, group: str) -> Floats:
    """The inferred proportion or, where groups are given, 1 for members and 0 for others."""
    groups = data.groups
    if groups.proportions is not None:
        return groups.proportions[:, groups.names.index(group)]
    return np.where(groups.is_known, groups.in_any([group]), np.nan)


def _bias(problem: Problem, model: TrainedModel) -> float:
    cells = problem.validation_cells(model.decide(model.predict_proba(problem.validation.texts)))
    return float(problem.gap.bias(cells.tallies()[0], cells.names))


def _worst_treated(problem: Problem) -> str:
    cells = problem.validation_cells(problem.baseline.decide(problem.validation_probabilities))
    fprs = np.nan_to_num(cells.tallies()[0].rate("fpr"), nan=-1)
    return max(problem.trained_minority(), key=lambda name: float(fprs[cells.names.index(name)]))
