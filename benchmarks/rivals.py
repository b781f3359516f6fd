"""Fairlearn's and OxonFair's methods, each as a function that gives its test predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import ExponentiatedGradient, FalsePositiveRateParity
from oxonfair import DataDict, FairPredictor
from oxonfair import group_metrics as metrics
from oxonfair.learners import efficient_compute
from oxonfair.utils.group_metric_classes import GroupMetric
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.membership import Membership
from evenhand.methods.auto.held_out import HeldOut
from evenhand.methods.auto.linear_search import LinearSearch
from evenhand.models.linear import logistic_regression
from evenhand.stats.counts import OVERALL
from evenhand.stats.harm import Limits

# OxonFair's grid grows with the power of the number of groups, so the rarer ones are merged.
_MOST_GROUPS, _GRID_STEPS = 5, {5: 12, 6: 8}
_REDUCTION_C = 1.0

Predictions = Iterator[tuple[str, Ints | None]]
"""None keeps the baseline."""


@dataclass(frozen=True)
class Task:
    """The rivals tune on the same cross-fitted rows as our search, not just on validation rows."""

    held_out: HeldOut
    log_odds: Floats
    test: Dataset
    test_log_odds: Floats
    seed: int

    def groups(self, of: Membership) -> Ints:
        return single_groups(of, self.held_out.groups)


def single_groups(groups: Membership, known: Membership) -> Ints:
    """Both libraries need one group a row: its rarest among the largest in `known`, or "other"."""
    sizes = known.matrix.sum(axis=0)
    is_kept = sizes >= np.sort(sizes)[-_MOST_GROUPS:][0]
    members = groups.matrix & is_kept
    rarest = np.where(members, sizes, np.inf).argmin(axis=1)
    has_others = (~(known.matrix & is_kept).any(axis=1)).mean() > 0.05
    return np.where(members.any(axis=1), rarest, -1 if has_others else sizes.argmax())


class _Scores(ClassifierMixin, BaseEstimator):
    def fit(self, X: Floats, y: Ints) -> "_Scores":
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.column_stack([expit(-X[:, 0]), expit(X[:, 0])])


def threshold_optimizer(task: Task) -> Predictions:
    held_out = task.held_out
    optimiser = ThresholdOptimizer(
        estimator=_Scores().fit(task.log_odds, held_out.labels),
        prefit=True,
        constraints="false_positive_rate_parity",
        objective="balanced_accuracy_score",
        predict_method="predict_proba",
    )
    groups = task.groups(held_out.groups)
    optimiser.fit(task.log_odds[:, None], held_out.labels, sensitive_features=groups)
    predictions = optimiser.predict(
        task.test_log_odds[:, None],
        sensitive_features=task.groups(task.test.groups),
        random_state=task.seed,
    )
    yield "Fairlearn", predictions


def _bounded_search(*arguments: Any, steps: float, **options: Any) -> Any:
    """OxonFair ignores `grid_width` here, and with five groups its own grid outgrows 20 GB."""
    groups = len(np.unique(arguments[3]))
    return _GRID_SEARCH(*arguments, steps=_GRID_STEPS.get(groups, steps), **options)


_GRID_SEARCH, efficient_compute.grid_search = efficient_compute.grid_search, _bounded_search


def oxonfair(task: Task) -> Predictions:
    """The lowest worst FPR, with evenhand's limits on each group's FPR and on recall."""
    held_out = task.held_out

    def rows(labels: Ints, log_odds: Floats, groups: Membership) -> dict[str, object]:
        return DataDict(labels, np.column_stack([-log_odds, log_odds]) / 2, task.groups(groups))

    predictor = FairPredictor(
        lambda rows: rows.copy(), rows(held_out.labels, task.log_odds, held_out.groups)
    )
    floor = (1 - Limits().recall_budget) * held_out.baseline.rate("recall")[OVERALL]
    try:
        predictor.fit(
            metrics.false_pos_rate.max,
            metrics.recall,
            floor,
            greater_is_better_obj=False,
            additional_constraints=_group_limits(task),
        )
    except IndexError:
        # Its grid holds no point within the limits, so a user would keep the baseline.
        yield "OxonFair", None
    else:
        test = rows(task.test.labels, task.test_log_odds, task.test.groups)
        yield "OxonFair", np.asarray(predictor.predict(test))


def _group_limits(task: Task) -> list[tuple[object, float, str]]:
    """Our own limits on each group's FPR and recall, as OxonFair constraints."""
    held_out = task.held_out
    groups = np.unique(task.groups(held_out.groups), return_inverse=True)[1]

    def baseline_flags(label: int, sizes: Floats) -> Floats:
        # A metric is not told which group it is given, but the group's size tells.
        own = held_out.labels == label
        known, flags = np.bincount(groups[own]), np.bincount(groups[own], held_out.before[own])
        return np.interp(sizes, np.sort(known), flags[np.argsort(known)])

    rise = GroupMetric(lambda tp, fp, fn, tn: (fp - baseline_flags(0, fp + tn)) / (fp + tn), "rise")
    # A group in which the baseline catches nothing has no recall to lose.
    kept = GroupMetric(
        lambda tp, fp, fn, tn: (tp + 1e-9) / (baseline_flags(1, tp + fn) + 1e-9), "recall kept"
    )
    return [(rise.max, 1e-9, "<"), (kept.min, 0.9, ">")]


class _OnRows(ClassifierMixin, BaseEstimator):
    """The baseline's regression, on row numbers, since Fairlearn would copy a sparse matrix."""

    def __init__(self, features: object, c: float) -> None:
        self.features, self.c = features, c

    def __sklearn_clone__(self) -> "_OnRows":
        return _OnRows(self.features, self.c)

    def fit(self, X: Ints, y: Ints, sample_weight: Floats) -> "_OnRows":
        self.solver_ = logistic_regression(self.c, solver="newton-cg")
        self.solver_.fit(self.features[X[:, 0]], y, sample_weight)
        return self

    def predict(self, X: Ints) -> Ints:
        return self.solver_.predict(self.features[X[:, 0]])


def exponentiated_gradient(task: Task, search: LinearSearch) -> Predictions:
    """It equalises rates on the training rows, which a stronger penalty makes more telling."""
    train = search.problem.train
    test_features = search.baseline.fixed_features(task.test.texts)
    features = sparse.vstack([search.rows.features, test_features], format="csr")
    numbers = np.arange(features.shape[0])[:, None]
    reduction = ExponentiatedGradient(_OnRows(features, _REDUCTION_C), FalsePositiveRateParity())
    reduction.fit(numbers[: len(train)], train.labels, sensitive_features=task.groups(train.groups))
    yield "Fairlearn reduction", reduction.predict(numbers[len(train) :], random_state=task.seed)
