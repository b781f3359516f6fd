"""Train a baseline, apply a method to it, and evaluate the two on rows that neither has seen."""

from dataclasses import replace

import numpy as np

from evenhand.classifiers.model import hashes_of, record_training
from evenhand.classifiers.model_classifier import predictions_of
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.controls import matching_threshold
from evenhand.models.base import TrainedModel, Trainer
from evenhand.progress import step
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits


def fit_baseline(
    trainer: Trainer,
    train: Dataset,
    validation: Dataset,
    gap: Gap,
    limits: Limits,
    seed: int,
    baseline: TrainedModel | None = None,
) -> Problem:
    """Fit the baseline, unless it is given, and fix the minority on the validation rows."""
    if baseline is None:
        with step(f"Training the baseline on {len(train):,} rows"):
            baseline = trainer.fit(train, validation, seed)
    probabilities = baseline.predict_proba(validation.texts)
    problem = Problem(trainer, train, validation, baseline, probabilities, gap, limits, seed)
    table = problem.validation_table(baseline.decide(probabilities))
    return replace(problem, gap=gap.with_rule_minority(table, steady=True))


def train_both(
    trainer: Trainer,
    method: Method,
    train: Dataset,
    validation: Dataset,
    gap: Gap,
    limits: Limits,
    seed: int,
    growth: float = 1.0,
) -> tuple[Problem, MethodResult]:
    """Train the baseline and apply the method. Both models remember which texts they have seen."""
    method.check(trainer, train)
    problem = replace(fit_baseline(trainer, train, validation, gap, limits, seed), growth=growth)
    result = method.apply(problem)
    hashes = np.unique(hashes_of(train.texts + validation.texts))
    for model in (problem.baseline, result.model):
        record_training(model, hashes)
    return problem, result


def notice_of(trainer: Trainer) -> str:
    """Says so if training starts from a model that is already fitted, and so changes it."""
    return getattr(trainer, "notice", None) or ""


def evaluate(problem: Problem, result: MethodResult, test: Dataset) -> Evaluation:
    before, after, control = held_out_predictions(problem, result, test)
    return Evaluation(
        before,
        after,
        problem.gap,
        problem.limits,
        kept=result.kept,
        at_new_recall=control,
        control_threshold=control.threshold if control else None,
    )


def held_out_predictions(
    problem: Problem, result: MethodResult, test: Dataset
) -> tuple[Predictions, Predictions, Predictions | None]:
    """The baseline's, the new model's and, if a class means flagged, the threshold control's."""
    baseline = problem.baseline
    probabilities = baseline.predict_proba(test.texts)
    before = predictions_of(baseline, test, probabilities)
    after = before if result.model is baseline else predictions_of(result.model, test)
    if not test.scheme.positive:
        return before, after, None
    threshold = matching_threshold(problem, result.model)
    return before, after, predictions_of(baseline, test, probabilities, threshold)
