"""What the labelled rows teach about a text: its label, given the frozen model, and its groups.

Each is a logistic regression, and the search mixes their outputs, the *signals*. It sees only the
signals of rows that a fit has not seen.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.models.correction import Linear
from evenhand.models.features import Features
from evenhand.models.linear import logistic_regression

# The inverse strength of each penalty. They were set on development splits of the benchmark.
_NGRAMS_C, _DENSE_C, _GROUPS_C = 1.0, 1.0, 0.18
# An n-gram's prior variance is this plus its squared log-count ratio: between plain logistic
# regression and Wang and Manning's NBSVM, and as good as the two together.
_LABEL_FLOOR, _GROUP_FLOOR = 0.3, 1.0
# The frozen model's log-odds enter a fit with this spread, at which their weight is all but free.
_BASE_SPREAD = 0.5

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Fit:
    """What was learned from one set of rows."""

    labels: list[Linear]
    """For the n-grams and for the dense features, if there are any: what they add to the base."""
    groups: Linear

    @classmethod
    def mean(cls, fits: Sequence["Fit"]) -> "Fit":
        labels = [Linear.mean(same) for same in zip(*(each.labels for each in fits), strict=True)]
        return cls(labels, Linear.mean([each.groups for each in fits]))

    def signals(self, features: Features) -> "Signals":
        labels = np.stack([each(features) for each in self.labels], axis=-1)
        return Signals(
            labels, self.groups(features.words_present() if features.ngrams.shape[1] else features)
        )


@dataclass(frozen=True)
class Signals:
    labels: Floats
    """Rows × outputs × kinds of features."""
    groups: Floats
    """Rows × groups: the log-odds of being in each, less those of an average row."""


class Learner:
    """Fits on any subset of one dataset's rows, which are vectorised once."""

    def __init__(self, data: Dataset, features: Features, base: Floats, members: Bools) -> None:
        """`base` is rows × outputs, and `members` rows × the groups that get a signal."""
        self.data, self.features, self.members = data, features, members
        self.targets = targets_of(data)
        spread = np.maximum(base.std(axis=0), 1e-9)
        self._base = (_BASE_SPREAD * (base - base.mean(axis=0)) / spread).astype(np.float32)
        self._dense = _Whitened(features.dense) if features.dense.shape[1] else None
        self._words = features.words_present() if features.ngrams.shape[1] else None

    def fit(self, rows: Ints) -> Fit:
        weights, labels = self.data.weights[rows], []
        if self._words is not None:
            columns = [
                _fit_ngrams(self.features.ngrams[rows], target, weights, base)
                for target, base in zip(self.targets[rows].T, self._base[rows].T, strict=True)
            ]
            labels.append(_stacked(columns, 0, self.features.dense.shape[1]))
        if self._dense is not None:
            columns = [
                self._dense.fit(rows, target, weights, base)
                for target, base in zip(self.targets[rows].T, self._base[rows].T, strict=True)
            ]
            labels.append(_stacked(columns, self.features.ngrams.shape[1], 0))
        return Fit(labels, _stacked([self._fit_group(rows, each) for each in self.members.T], 0, 0))

    def _fit_group(self, rows: Ints, is_member: Bools) -> tuple[Floats, float]:
        is_known = self.data.groups.is_known
        # A row whose group is unknown may well be a member, so it is no counter-example.
        rows = rows if is_member[~is_known].any() else rows[is_known[rows]]
        target, weights = is_member[rows], self.data.weights[rows]
        if self._words is not None:
            slopes, intercept = _fit_ngrams(self._words[rows], target, weights, None)
        else:
            assert self._dense is not None
            slopes, intercept = self._dense.fit(rows, target, weights, None)
        if not _is_mixed(target, weights):
            return slopes, 0.0
        return slopes, intercept - logit(np.average(target, weights=weights))


def targets_of(data: Dataset) -> Bools:
    """Rows × outputs. With two classes, the one output stands for the flagged or else the last."""
    classes = len(data.scheme.classes)
    if classes > 2:
        return np.eye(classes, dtype=bool)[data.labels]
    return (data.is_positive if data.scheme.positive else data.labels == 1)[:, None]


def _fit_ngrams(
    counts: sparse.csr_array, target: Bools, weights: Floats, base: Matrix | None
) -> tuple[Floats, float]:
    """It overwrites `counts`. Without `base`, the target is a group."""
    size = counts.shape[1]
    sides = np.repeat(target, np.diff(counts.indptr))
    inside = np.bincount(counts.indices[sides], minlength=size)
    outside = np.bincount(counts.indices, minlength=size) - inside
    ratios = np.log((1 + inside) / (size + inside.sum()) * (size + outside.sum()) / (1 + outside))
    c, floor = (_GROUPS_C, _GROUP_FLOOR) if base is None else (_NGRAMS_C, _LABEL_FLOOR)
    scales = np.sqrt(floor + ratios**2).astype(np.float32)
    counts.data *= scales[counts.indices]
    if base is not None:
        counts = sparse.hstack([counts, sparse.csr_array(base[:, None])], format="csr")
    slopes, intercept = _solve(counts, target, weights, c)
    return slopes[:size] * scales, intercept


class _Whitened:
    """A network's features vary mostly in a few directions, and a penalty would hide the rest."""

    def __init__(self, dense: Matrix) -> None:
        self.centre = dense.mean(axis=0)
        centred = dense - self.centre
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(dense))
        damped = variances.clip(min=0) + max(variances.mean(), 1e-12)
        length = np.sqrt(max((variances / damped).sum(), 1e-12))
        self.matrix = (axes / np.sqrt(damped) / length).astype(np.float32)
        self.rows = centred @ self.matrix

    def fit(
        self, rows: Ints, target: Bools, weights: Floats, base: Matrix | None
    ) -> tuple[Floats, float]:
        """The slopes are for the features as they were."""
        inputs = self.rows[rows] if base is None else np.column_stack([self.rows[rows], base])
        slopes, intercept = _solve(inputs, target, weights, _DENSE_C)
        slopes = self.matrix @ slopes[: len(self.matrix)]
        return slopes, intercept - float(self.centre @ slopes)


def _is_mixed(target: Bools, weights: Floats) -> bool:
    return bool(weights[target].any() and weights[~target].any())


def _solve(inputs: Any, target: Bools, weights: Floats, c: float) -> tuple[Floats, float]:
    if not _is_mixed(target, weights):
        return np.zeros(inputs.shape[1]), 0.0
    # A rough fit ranks as well. Dual coordinate descent is the quickest, but scikit-learn retires
    # it from version 1.10, which is also the first to have `alpha`.
    solver = logistic_regression(c, solver="newton-cg", tol=1e-3)
    if not hasattr(solver, "alpha"):
        solver.set_params(solver="liblinear", dual=True, tol=1.0, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Liblinear failed to converge")
        solver.fit(inputs, target, weights / weights.mean())
    return solver.coef_[0], float(solver.intercept_[0])


def _stacked(columns: Sequence[tuple[Floats, float]], before: int, after: int) -> Linear:
    """The fits as the outputs of one function, with no weight on the other kind of features."""
    slopes, intercepts = zip(*columns, strict=True)
    weights = np.pad(np.column_stack(slopes).astype(np.float32), ((before, after), (0, 0)))
    return Linear(weights, np.array(intercepts))
