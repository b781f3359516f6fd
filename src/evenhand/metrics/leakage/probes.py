"""Classifiers that try to tell the group, and how well they do."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from evenhand.arrays import Floats, Ints
from evenhand.metrics.auc import auc
from evenhand.metrics.intervals import Estimate, from_draws, proportion
from evenhand.metrics.tallies import defined_mean, ratio

_MIN_ROWS = 5
_DRAWS = 1000
_LANDMARKS = 300

Probe = Callable[[Any], Floats]
"""From a view to rows × groups probabilities."""


@dataclass(frozen=True)
class Sample:
    """Rows with one known group each."""

    view: Any
    groups: Ints
    labels: Ints

    def with_label(self, label: int) -> "Sample":
        rows = np.flatnonzero(self.labels == label)
        return Sample(self.view[rows], self.groups[rows], self.labels[rows])


@dataclass(frozen=True)
class ProbeScore:
    f1: Estimate | None
    """Macro-F1."""
    constant_f1: float
    """That of always naming the commonest group."""
    accuracy: Estimate | None
    constant_accuracy: float
    auc: Estimate | None
    """The mean over pairs of groups. A constant scores 0.5, however rare a group is."""


def fit_probe(sample: Sample, count: int, curved: bool = False, balance: bool = False) -> Probe:
    """Logistic regression for `count` groups. If `curved`, on an RBF kernel's features."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    present = np.unique(sample.groups)
    if len(present) < 2:
        return lambda view: np.tile(np.isin(range(count), present) * 1.0, (view.shape[0], 1))
    steps = [] if sparse.issparse(sample.view) else [StandardScaler()]
    if curved:
        steps.append(Nystroem(n_components=min(_LANDMARKS, len(sample.groups)), random_state=0))
    solver = LogisticRegression(
        C=30 if curved else 1, class_weight="balanced" if balance else None, tol=1e-3, max_iter=300
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline = make_pipeline(*steps, solver).fit(sample.view, sample.groups)
    return lambda view: np.asarray(pipeline.predict_proba(view) @ np.eye(count)[present])


def score_probe(probe: Probe, sample: Sample) -> ProbeScore:
    probabilities, truth = probe(sample.view), sample.groups
    confusion = np.zeros((probabilities.shape[1],) * 2)
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    sizes = confusion.sum(axis=1)
    constant = np.outer(sizes, np.arange(len(sizes)) == sizes.argmax())
    prior = np.outer(sizes > 0, sizes > 0) / len(sizes)
    draws = np.random.default_rng(0).standard_gamma(confusion + prior, (_DRAWS, *prior.shape))
    return ProbeScore(
        from_draws(float(_macro_f1(confusion)), _macro_f1(draws)),
        float(_macro_f1(constant)),
        proportion(float(np.trace(confusion)), len(truth)),
        float(sizes.max() / len(truth)),
        _pairwise_auc(probabilities, truth),
    )


def has_two_groups(sample: Sample) -> bool:
    return bool(np.count_nonzero(np.bincount(sample.groups) >= _MIN_ROWS) >= 2)


def mean_estimate(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """The mean of the values and of the bounds, which errs on the wide side."""
    defined = [(each.value, each.low, each.high) for each in estimates if each]
    return Estimate(*np.mean(defined, axis=0).tolist()) if defined else None


def _macro_f1(confusion: Floats) -> Floats:
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    return defined_mean(ratio(2 * hits, confusion.sum(axis=-1) + confusion.sum(axis=-2)))


def _pairwise_auc(probabilities: Floats, truth: Ints) -> Estimate | None:
    logs = np.log(probabilities.clip(min=1e-300))
    # Only the ten largest groups, since the pairs grow with the square.
    sizes = np.bincount(truth)
    groups = [group for group in np.argsort(-sizes)[:10] if sizes[group] >= _MIN_ROWS]

    def of_pair(first: int, second: int) -> Estimate | None:
        odds = logs[:, first] - logs[:, second]
        return auc(odds[truth == first], odds[truth == second])

    return mean_estimate(of_pair(*pair) for pair in combinations(groups, 2))
