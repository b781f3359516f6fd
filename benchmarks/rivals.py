"""Fairlearn's and OxonFair's methods, each as a function that gives its test predictions."""

from collections.abc import Iterator, Sequence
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

CAPS = ("overall FPR capped", "each group protected")
_COARSE_STEPS = 14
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
    inferred: tuple[Floats, Floats] | None = None
    """For the held-out rows and the test rows: how likely each group is, going by the text."""
    reach: tuple[float, float] = (-1e-3, 4)
    """The log-odds among which OxonFair looks for thresholds."""


def single_groups(groups: Membership) -> Ints:
    """Both libraries need one group a row: its rarest or, if it has none, the commonest of all."""
    sizes = groups.matrix.sum(axis=0)
    rarest = np.where(groups.matrix, sizes, np.inf).argmin(axis=1)
    return np.where(groups.matrix.any(axis=1), rarest, sizes.argmax())


class _Scores(ClassifierMixin, BaseEstimator):
    def fit(self, X: Floats, y: Ints) -> "_Scores":
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.column_stack([expit(-X[:, 0]), expit(X[:, 0])])


def threshold_optimizer(task: Task) -> Predictions:
    held_out = task.held_out
    for objective in ("accuracy_score", "balanced_accuracy_score"):
        optimiser = ThresholdOptimizer(
            estimator=_Scores().fit(task.log_odds, held_out.labels),
            prefit=True,
            constraints="false_positive_rate_parity",
            objective=objective,
            predict_method="predict_proba",
        )
        scores, groups = task.log_odds[:, None], single_groups(held_out.groups)
        optimiser.fit(scores, held_out.labels, sensitive_features=groups)
        predictions = optimiser.predict(
            task.test_log_odds[:, None],
            sensitive_features=single_groups(task.test.groups),
            random_state=task.seed,
        )
        yield (
            f"Fairlearn thresholds, {objective.removesuffix('_score').replace('_', ' ')}",
            predictions,
        )


def _bounded_search(*arguments: Any, steps: float, **options: Any) -> Any:
    """OxonFair ignores `grid_width` here, and with five groups its own grid outgrows 20 GB."""
    groups = len(np.unique(arguments[3]))
    return _GRID_SEARCH(*arguments, steps=steps if groups < 5 else _COARSE_STEPS, **options)


_GRID_SEARCH, efficient_compute.grid_search = efficient_compute.grid_search, _bounded_search


def oxonfair(task: Task, caps: Sequence[str] = CAPS) -> Predictions:
    """The most equal FPRs above a floor on recall. With no cap on FPRs, it flags everything."""
    held_out = task.held_out

    def rows(labels: Ints, log_odds: Floats, groups: Membership, side: int) -> dict[str, object]:
        # Its grid is over distinct scores, so clipping spends it near the present threshold.
        near = np.clip(log_odds, *task.reach)
        logits = np.column_stack([-near, near]) / 2
        beside = [task.inferred[side]] if task.inferred else []
        return DataDict(labels, np.hstack([logits, *beside]), single_groups(groups))

    tuning = rows(held_out.labels, task.log_odds, held_out.groups, 0)
    test = rows(task.test.labels, task.test_log_odds, task.test.groups, 1)
    fpr, recall = (held_out.baseline.rate(rate)[OVERALL] for rate in ("fpr", "recall"))
    constraints = dict(
        zip(CAPS, ([(metrics.false_pos_rate, fpr, "<")], _group_limits(task)), strict=True)
    )
    equality = metrics.false_pos_rate
    for name, limits in ((name, constraints[name]) for name in caps):
        predictor = FairPredictor(
            lambda rows: rows[:, :2].copy(),
            tuning,
            inferred_groups=(lambda rows: rows[:, 2:]) if task.inferred else False,
            # A further group for uncertain rows would make its grid 14 to 30 times as large.
            threshold=0,
        )
        for at, share in enumerate((0.95, 0.97)):
            title = f"OxonFair, {name}, recall floor {share}"
            try:
                predictor.fit(
                    equality.diff if held_out.gap.minority else equality.max_diff,
                    metrics.recall,
                    share * recall,
                    additional_constraints=limits,
                    recompute=at == 0 or predictor.frontier is None,
                )
            except IndexError:
                # Its grid holds no point within the limits, so a user would keep the baseline.
                yield title, None
            else:
                yield title, np.asarray(predictor.predict(test))


def _group_limits(task: Task) -> list[tuple[object, float, str]]:
    """Our own limits on each group's FPR and recall, as OxonFair constraints."""
    held_out = task.held_out
    groups = single_groups(held_out.groups)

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
    reduction.fit(
        numbers[: len(train)], train.labels, sensitive_features=single_groups(train.groups)
    )
    yield "Fairlearn reduction", reduction.predict(numbers[len(train) :], random_state=task.seed)
