"""Fit a correction on all the rows, and judge the whole procedure on rows that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from evenhand.arrays import Floats, Ints
from evenhand.classifiers.classifier import ScoreColumn
from evenhand.classifiers.model import hashes_of, record_training, training_row_warnings
from evenhand.data.dataset import Dataset
from evenhand.data.groups.grouping import require_two_groups
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions
from evenhand.data.splits import require_every_class, units_of
from evenhand.errors import InputError, counted, merged
from evenhand.io.table import Column
from evenhand.methods.auto.held_out import decisions_of
from evenhand.methods.base import Aim, MethodResult
from evenhand.methods.repair.search import Choice, CrossFitting, Inputs, Mix, matching_cut
from evenhand.methods.repair.signals import Fit
from evenhand.models.base import TrainedModel
from evenhand.models.features import NGRAMS, embedder_of
from evenhand.models.frozen import FrozenModel
from evenhand.models.references import ModelReference
from evenhand.models.repaired import probabilities_of, scores_or_decisions
from evenhand.options import check_seed
from evenhand.scan.experiment import ExperimentData, leak_warnings
from evenhand.spelling import option
from evenhand.stats.evaluation import Evaluation, pool_folds
from evenhand.stats.harm import Limits
from evenhand.stats.unanswered import Unanswered
from evenhand.workflows.provenance import Provenance
from evenhand.workflows.repair.subject import (
    LastLayer,
    Subject,
    require_one_score,
    subject_of_model,
)
from evenhand.workflows.run import Run

DEFAULT_FOLDS = 5
MAX_FOLDS = 20
FEWEST_OF_A_CLASS = 10
# The optimiser has an amount for each class and group, and its work grows with their square.
MAX_CLASSES = 30


@dataclass(frozen=True)
class Settings:
    reference: ModelReference | None
    """None if the scores are a column of the data."""
    threshold: float | None
    features: str | None
    limits: Limits
    seed: int


@dataclass(frozen=True)
class Fitted:
    """The correction that ships."""

    subject: Subject
    fitting: CrossFitting
    choice: Choice
    fit: Fit
    baseline: TrainedModel
    result: MethodResult


def fit_repair(
    experiment: ExperimentData, settings: Settings, folds: int = DEFAULT_FOLDS
) -> Fitted:
    check_seed(settings.seed)
    subject, warnings = _subject(experiment, settings, folds)
    data, aim = subject.data, Aim(experiment.gap, settings.limits)
    base, features = subject.log_odds(subject.scores), subject.features
    # One thread sums in the same order on every machine.
    with threadpool_limits(1, user_api="blas"):
        fitting = CrossFitting(data, features, base, aim, folds, settings.seed)
        choice, fit = fitting.shipped()
    baseline = subject.model(None, fit)
    if choice.mix is None:
        kept = f"Your model was kept: {choice.obstacle}."
        result = MethodResult(baseline, None, choice.facts, kept=kept, warnings=warnings)
    else:
        model = subject.model(choice.mix, fit)
        record_training(model, np.unique(hashes_of(data.texts)))
        result = MethodResult(model, None, choice.facts, warnings=warnings)
    return Fitted(subject, fitting, choice, fit, baseline, result)


def run_repair(experiment: ExperimentData, settings: Settings, folds: int | None) -> Run:
    if folds is not None or experiment.test is None:
        folds = DEFAULT_FOLDS if folds is None else folds
        experiment.check_folds(folds)
        if folds > MAX_FOLDS:
            raise InputError(f"{option('--folds')} is {folds}. Pass {MAX_FOLDS} or fewer.")
    if experiment.test is not None:
        require_two_groups(experiment.test.groups)
        require_every_class(experiment.test, "test")
    fitted = fit_repair(experiment, settings, folds or DEFAULT_FOLDS)
    return judge_repair(experiment, settings, fitted)


def judge_repair(experiment: ExperimentData, settings: Settings, fitted: Fitted) -> Run:
    """On the test rows or, without any, on every row in folds."""
    folds = fitted.fitting.folds if experiment.test is None else None
    subject, result = fitted.subject, fitted.result
    test, scores, warnings = subject.data, subject.scores, list[str]()
    if experiment.test is None:
        with threadpool_limits(1, user_api="blas"):
            parts = fitted.fitting.out_of_fold()
    else:
        test, scores, warnings = _test_rows(experiment, subject)
        features, base = subject.features_of(test.texts), subject.log_odds(scores)
        inputs = fitted.fitting.inputs_of(fitted.fit, features, base)
        parts = [(np.arange(len(test)), fitted.choice, inputs)]
    frozen = subject.log_odds(scores)
    before = _predictions(test, frozen)
    after = _pooled(test, before, [(rows, choice.mix, each) for rows, choice, each in parts])
    plain = np.empty_like(frozen)
    for rows, choice, each in parts:
        plain[rows] = each.log_odds(choice.retrained).reshape(len(rows), -1)
    # A cut is one number, and setting it on these rows can only favour the controls.
    flags = test.scheme.flagged[(before if result.kept else after).decisions]
    control, retrained = (
        _predictions(test, each - matching_cut(test, each[:, 0], flags)) for each in (frozen, plain)
    )
    # The frozen model's own scores show whether it is on the scale that its threshold assumes.
    if subject.scale and test.scheme.positive:
        before = replace(before, scores=scores, threshold=subject.threshold)
    evaluation = Evaluation(
        before,
        after,
        experiment.gap,
        settings.limits,
        kept=result.kept,
        at_new_recall=control if test.scheme.positive else None,
        group_blind=retrained,
    )
    if folds and not result.kept:
        chosen = [choice.facts.get("chosen", "your model, unchanged") for _, choice, _ in parts]
        result = replace(result, diagnostics=result.diagnostics | {"chosen_in_folds": chosen})
    sizes = {"train": len(subject.data), "test": len(test)}
    described = _described(experiment, settings, subject)
    remote = subject.base and subject.base.model.remote
    warnings += remote.warnings() if remote else []
    return Run(
        "repair",
        fitted.baseline,
        result,
        evaluation,
        test,
        Provenance(experiment.source, experiment.digest(), described, settings.seed, sizes),
        evaluation.warned([], experiment.warnings, merged([*result.warnings, *warnings])),
        columns=experiment.columns,
        folds=folds,
        test_scores=None if subject.base else scores,
    )


def _subject(
    experiment: ExperimentData, settings: Settings, folds: int
) -> tuple[Subject, tuple[str, ...]]:
    labels, data = experiment.data.scheme, _two_sided(experiment.data, experiment.gap.kind)
    _require_enough(data, folds)
    if settings.reference is None:
        require_one_score(labels)
        cut = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
        scores = scores_or_decisions(experiment.scores[0], ScoreColumn("", cut).threshold, labels)
        if settings.threshold is None and not (scores.min() >= 0 and scores.max() <= 1 + 1e-6):
            raise InputError(
                f"The scores run from {scores.min():g} to {scores.max():g}, so 0.5 is unlikely to "
                f"be where you cut them. Pass that score as {option('--threshold')}."
            )
        return Subject(data, scores, cut, None, settings.features or NGRAMS), ()
    # An encoder that cannot be had is refused before a hosted model is paid.
    embedder_of(settings.features or NGRAMS)
    base = FrozenModel(settings.reference, labels, settings.threshold)
    if base.model.needs_scores:
        raise InputError(
            f"{settings.reference.name} is already a repair of some scores. Repair those scores "
            f"again, with {option('--score')}."
        )
    if settings.threshold is not None and not base.is_two_sided:
        raise InputError(
            f"With {len(labels.classes)} classes there is no one score to cut. "
            f"Leave out {option('--threshold')}."
        )
    data, warnings = _answered(data, base)
    _require_enough(data, folds)
    warnings += [*base.model.caveats(data.texts), *training_row_warnings(base.model, data.texts)]
    return subject_of_model(data, base, settings.features), tuple(warnings)


def _test_rows(experiment: ExperimentData, subject: Subject) -> tuple[Dataset, Floats, list[str]]:
    assert experiment.test is not None
    test = _two_sided(experiment.test, experiment.gap.kind)
    leaks = leak_warnings(subject.data.texts, test.texts, "the repair")
    if subject.base is None:
        assert subject.scale is not None
        column = experiment.scores[1]
        scores = scores_or_decisions(column, subject.threshold, experiment.data.scheme)
        return test, scores, [*leaks, *subject.scale.check(scores, column)]
    test, warnings = _answered(test, subject.base)
    warnings += training_row_warnings(subject.base.model, test.texts)
    return test, subject.base.scores(test.texts), [*leaks, *warnings]


def _two_sided(data: Dataset, kind: str) -> Dataset:
    """A repair corrects one score, so the flagged labels count as one, as do the others."""
    if not data.scheme.positive or len(data.scheme.classes) == 2:
        return data
    if kind == "tpr":
        raise InputError(
            f"{option('--gap', 'tpr')} compares every class, and {option('--positive')} merges "
            "them into flagged or not. Pass only one."
        )
    merged_labels = Predictions.on(data, data.labels).binarised()
    return replace(data, scheme=merged_labels.scheme, labels=merged_labels.labels)


def _require_enough(data: Dataset, folds: int) -> None:
    if len(classes := data.scheme.classes) > MAX_CLASSES:
        raise InputError(
            f"There are {len(classes)} classes, and a repair takes {MAX_CLASSES} at most."
        )
    units, fewest = units_of(data.texts, data.together), max(FEWEST_OF_A_CLASS, folds)
    for label, name in enumerate(classes):
        if (count := len(np.unique(units[(data.labels == label) & (data.weights > 0)]))) < fewest:
            noun = "different text" if data.together is None else "separate cluster"
            raise InputError(
                f'The label "{name}" is on {counted(count, noun)}, and a repair needs at least '
                f"{fewest}, and in practice some hundreds. Label more rows."
            )


def _answered(data: Dataset, base: FrozenModel) -> tuple[Dataset, list[str]]:
    """Without the rows that a hosted model gives no answer for."""
    if not (remote := base.model.remote):
        return data, []
    remote.announce(data.texts)
    reasons = pl.Series(base.model.unanswered(data.texts), dtype=pl.String)
    warnings = Unanswered.of(Column(reasons, "", data.rows), data.groups).warnings
    return data.take(np.flatnonzero(reasons.is_null().to_numpy())), warnings


def _predictions(data: Dataset, log_odds: Floats) -> Predictions:
    if not data.scheme.positive:
        return Predictions.on(
            data, decisions_of(log_odds.squeeze(axis=1) if log_odds.shape[1] == 1 else log_odds)
        )
    scores = probabilities_of(log_odds, data.scheme)[:, data.scheme.flagged][:, 0]
    return Predictions.on(data, data.scheme.stand_ins(log_odds[:, 0] > 0), scores=scores)


def _pooled(
    test: Dataset, before: Predictions, parts: Sequence[tuple[Ints, Mix | None, Inputs]]
) -> Predictions:
    """A fold that kept the frozen model gives that model's predictions."""
    return pool_folds(
        [
            _predictions(test.take(rows), inputs.log_odds(mix).reshape(len(rows), -1))
            if mix
            else before.take(rows)
            for rows, mix, inputs in parts
        ]
    )


def _described(experiment: ExperimentData, settings: Settings, subject: Subject) -> dict[str, Any]:
    features = "its last layer's" if isinstance(subject, LastLayer) else subject.feature_names
    own: dict[str, Any] = {
        "threshold": subject.threshold if subject.scale else None,
        "features": features,
    }
    if subject.base is None or settings.reference is None:
        name = str(experiment.scores[0].values.name)
        return ScoreColumn(name, subject.threshold).describe() | own
    own["threshold"] = None if subject.base.decides_remotely else own["threshold"]
    return subject.base.source.describe() | {"name": settings.reference.name} | own
