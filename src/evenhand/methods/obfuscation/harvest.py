"""Collecting the rows that the baseline gets wrong."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.splits import assign_parts, require_every_class
from evenhand.errors import InputError
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.models.base import Model
from evenhand.progress import step


@dataclass(frozen=True)
class Catch:
    """Some false positives, and the model that made them."""

    rows: Dataset
    model: Model
    predictions: Ints


@dataclass(frozen=True)
class HarvestingMethod(Method):
    """A method that starts from false positives or, with no positive class, from all mistakes."""

    harvest: Literal["validation", "cross-fit"] = "validation"
    """The paper takes validation rows, on which training also stops early. `cross-fit` takes
    training rows, each judged by a model that did not see it."""
    folds: int = 5

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise InputError(f"The option folds={self.folds} must be 2 or more.")

    def apply(self, problem: Problem) -> MethodResult:
        catches = [catch for catch in self.collect(problem) if len(catch.rows)]
        if not catches:
            return problem.keep_baseline("it made no false positives to learn from", harvested=0)
        return self.learn_from(problem, catches)

    def learn_from(self, problem: Problem, catches: list[Catch]) -> MethodResult:
        raise NotImplementedError

    def collect(self, problem: Problem) -> list[Catch]:
        if self.harvest == "validation":
            return [_catch(problem.validation, problem.baseline, problem.validation_probabilities)]
        train = problem.train
        folds = assign_parts(train, [1.0] * self.folds, problem.seed)
        catches = []
        with step("Cross-fitting", self.folds) as advance:
            for fold in np.unique(folds):
                rest, held_out = (
                    train.take(np.flatnonzero(m)) for m in (folds != fold, folds == fold)
                )
                require_every_class(rest, "training")
                model = problem.trainer.fit(rest, problem.validation, problem.seed)
                catches.append(_catch(held_out, model, model.predict_proba(held_out.texts)))
                advance(1)
        return catches


def pooled(catches: list[Catch]) -> Dataset:
    rows = catches[0].rows
    for catch in catches[1:]:
        rows = rows.plus(catch.rows)
    return rows


def mistakes(data: Dataset, predictions: Ints) -> Ints:
    """The indices of false positives or, with no positive class, of all wrong predictions."""
    if data.scheme.positive:
        return np.flatnonzero(data.scheme.flagged[predictions] & ~data.is_positive)
    return np.flatnonzero(predictions != data.labels)


def _catch(data: Dataset, model: Model, probabilities: Floats) -> Catch:
    predictions = model.decide(probabilities)
    wrong = mistakes(data, predictions)
    return Catch(data.take(wrong), model, predictions[wrong])
