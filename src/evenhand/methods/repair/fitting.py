"""Logistic regression on a text's features beside the frozen model's log-odds, fitted in folds."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_softmax

from evenhand.arrays import Bools, Floats, Ints
from evenhand.methods.repair.problem import RepairProblem
from evenhand.models.repair.lexicon import Lexicon, Reading
from evenhand.progress import step

# On the squares of the weights and, where they cannot be negative, on their sum.
_PENALTY, _SPARSITY = 4.0, 0.2
# A feature's prior variance is this plus its squared log-count ratio, which is between plain
# logistic regression and Wang and Manning's NBSVM.
_LEAST_VARIANCE = 0.1
_DENSE_SCALE = 2.0
# The frozen model always has a say, so a higher score never makes a text less likely to be flagged.
_LEAST_BASE_WEIGHT = 0.02
# Keeps the weights that have no prior finite, where the labels can be told apart perfectly.
_SLIGHT_PENALTY = 0.1
# A rough fit ranks as well as an exact one.
_MOST_STEPS, _SETTLED, _STEPS_REMEMBERED = 40, 1e-3, 5
_USUAL_CURVATURE = 0.15

Link = Literal["sigmoid", "softmax"]


@dataclass(frozen=True)
class Features:
    """Rows × features, as the product `terms @ parts`."""

    terms: Any
    """Sparse for words, and dense for what a network's last layer reads."""
    parts: sparse.csr_array
    scales: Floats
    """Each feature's prior spread."""
    words: int
    """How many of the features, from the first, are whole words. They suffice to tell a group."""

    @classmethod
    def of_words(cls, lexicon: Lexicon, reading: Reading) -> Self:
        return cls(reading.terms, reading.parts, lexicon.scales, len(lexicon.words))

    @classmethod
    def of_vectors(cls, vectors: Floats) -> Self:
        size = vectors.shape[1]
        return cls(vectors, sparse.eye_array(size, format="csr"), np.full(size, _DENSE_SCALE), size)

    def __matmul__(self, weights: Floats) -> Floats:
        return np.asarray(self.terms @ (self.parts @ weights))

    def sums(self, values: Floats) -> Floats:
        """Features × columns: the sum over the rows of each feature times each column."""
        return np.asarray(self.parts.T @ (self.terms.T @ values))

    def take(self, rows: Ints) -> Self:
        return replace(self, terms=self.terms[rows])

    def first(self, count: int) -> Self:
        return replace(self, parts=self.parts[:, :count], scales=self.scales[:count])


@dataclass(frozen=True)
class FoldFits:
    """A linear function of the features for each fold, fitted on the other folds.

    What ships is their mean. One more fit, on all the rows, would give larger log-odds than those
    on which the cuts were tested.
    """

    weights: Floats
    """Folds × features × outputs."""
    offsets: Floats
    """Folds × outputs. They centre each function on the rows that it was fitted on."""
    fold_of: Ints

    def held_out(self, features: Features) -> Floats:
        """For the same rows: what each one gets from the fit that did not see it."""
        found = np.empty((len(self.fold_of), self.offsets.shape[1]))
        for fold, (weights, offsets) in enumerate(zip(self.weights, self.offsets, strict=True)):
            rows = np.flatnonzero(self.fold_of == fold)
            found[rows] = features.take(rows) @ weights + offsets
        return found

    @property
    def mean(self) -> tuple[Floats, Floats]:
        return self.weights.mean(axis=0), self.offsets.mean(axis=0)


def fit_in_folds(
    features: Features,
    base: Floats,
    targets: Bools,
    weights: Floats,
    fold_of: Ints,
    *,
    only_adds: bool,
    link: Link = "sigmoid",
) -> FoldFits:
    """Fit what the features say of the `targets`, rows × outputs, beyond what `base` says.

    With `only_adds`, no weight is negative. A row with a weight of 0 takes no part.
    """
    fits, folds = [], int(fold_of.max()) + 1
    with step("Fitting the correction", folds) as advance:
        for fold in range(folds):
            rows = np.flatnonzero((fold_of != fold) & (weights > 0))
            own = _scaled(weights[rows])
            fits.append(_fit(features.take(rows), base[rows], targets[rows], own, only_adds, link))
            advance(1)
    slopes, offsets = map(np.array, zip(*fits, strict=True))
    return FoldFits(slopes, offsets, fold_of)


def fit_cues(
    problem: RepairProblem, features: Features, members: Bools, *, only_adds: bool
) -> FoldFits:
    """The log-odds that a text is each group's in `members`, less those of an average text."""
    # A row whose group is unknown may well be a member, so it is no counter-example.
    known, no_base = problem.taught * problem.data.groups.is_known, np.zeros(members.shape)
    words = features.first(features.words)
    fits = fit_in_folds(words, no_base, members, known, problem.fold_of, only_adds=only_adds)
    rest = len(features.scales) - features.words
    return replace(fits, weights=np.pad(fits.weights, ((0, 0), (0, rest), (0, 0))))


def log_count_ratios(features: Features, targets: Bools, weights: Floats) -> Floats:
    """Features × outputs: how much likelier each feature is in the rows with the target."""
    share = np.average(targets, axis=0, weights=weights).clip(1e-6, 1 - 1e-6)
    inside, outside = (features.sums(weights[:, None] * each) for each in (targets, ~targets))
    return np.asarray(np.log((inside / share + 2) / (outside / (1 - share) + 2)))


def stack(
    columns: Sequence[Floats], targets: Bools, weights: Floats, link: Link = "sigmoid"
) -> tuple[Floats, Floats]:
    """The weight of each column, and the offsets, that predict the targets best.

    The first column is the frozen model's. The others are held-out, so one that overfits, as words
    do on long texts, gets little weight.
    """
    inputs, size, weights = np.stack(columns, axis=-1), len(columns), _scaled(weights)

    def loss(values: Floats) -> tuple[float, Floats]:
        value, errors = _log_loss(inputs @ values[:size] + values[size:], targets, weights, link)
        slopes = np.append(np.tensordot(errors, inputs, 2), errors.sum(axis=0))
        pull = _SLIGHT_PENALTY * values
        return value + float(pull @ values) / 2, slopes + pull

    lowest = [_LEAST_BASE_WEIGHT] + [0] * (size - 1) + [-np.inf] * targets.shape[1]
    start = np.append(np.full(size, 0.5), np.zeros(targets.shape[1]))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest)).x
    return found[:size], found[size:]


def _fit(
    features: Features, base: Floats, targets: Bools, weights: Floats, only_adds: bool, link: Link
) -> tuple[Floats, Floats]:
    """The features' weights, and the offsets that centre them. The base's weight is dropped."""
    scales = np.outer(features.scales, np.ones(targets.shape[1]))
    if not len(targets) or (targets == targets[0]).all():
        return 0 * scales, np.zeros(targets.shape[1])
    if sparse.issparse(features.terms):
        scales *= np.sqrt(_LEAST_VARIANCE + log_count_ratios(features, targets, weights) ** 2)
    total, sparsity = weights.sum(), _SPARSITY * only_adds
    means = features.sums(weights) / total
    base = (base - base.mean(axis=0)) / base.std(axis=0).clip(min=1e-9)
    # The solver's steps are in units of each weight's own curvature, which saves most of them.
    squares = (features.parts**2).T @ ((features.terms**2).T @ weights)
    steps = (_USUAL_CURVATURE * squares[:, None] * scales**2 + _PENALTY) ** -0.5
    free_step = (_USUAL_CURVATURE * total) ** -0.5

    def unpacked(values: Floats) -> tuple[Floats, Floats]:
        own, free = np.split(values, [scales.size])
        return own.reshape(scales.shape) * steps, free.reshape(2, -1) * free_step

    def loss(values: Floats) -> tuple[float, Floats]:
        own, free = unpacked(values)
        slopes = own * scales
        logits = features @ slopes - means @ slopes + base * free[0] + free[1]
        value, errors = _log_loss(logits, targets, weights, link)
        value += _PENALTY * (own**2).sum() / 2 + sparsity * own.sum()
        by_feature = features.sums(errors) - np.outer(means, errors.sum(axis=0))
        gradient = (by_feature * scales + _PENALTY * own + sparsity) * steps
        by_free = np.array([(errors * base).sum(axis=0), errors.sum(axis=0)]) * free_step
        return value, np.append(gradient, by_free)

    start = np.zeros(scales.size + 2 * targets.shape[1])
    lowest = np.where(np.arange(len(start)) < scales.size * only_adds, 0, -np.inf)
    slopes = unpacked(_descend(loss, start, lowest))[0] * scales
    return slopes, -means @ slopes


def _descend(
    loss: Callable[[Floats], tuple[float, Floats]], values: Floats, lowest: Floats
) -> Floats:
    """The spectral projected gradient method of Birgin, Martínez and Raydan.

    SciPy's L-BFGS-B reads its bounds one at a time in Python, which takes longer than this fit.
    """
    (value, slopes), length = loss(values), 0.1
    recent = deque([value], _STEPS_REMEMBERED)
    for _ in range(_MOST_STEPS):
        move = np.maximum(values - length * slopes, lowest) - values
        value, new_slopes = loss(values + move)
        while value > max(recent) and np.abs(move).max() > 1e-9:
            move /= 3
            value, new_slopes = loss(values + move)
        length = min(float(move @ move) / max(float(move @ (new_slopes - slopes)), 1e-12), 100)
        values, slopes = values + move, new_slopes
        recent.append(value)
        if len(recent) == recent.maxlen and max(recent) - min(recent) <= _SETTLED * value:
            break
    return values


def _scaled(weights: Floats) -> Floats:
    """So that the rows which take part have a mean weight of 1."""
    return np.asarray(weights * np.count_nonzero(weights) / (weights.sum() or 1))


def _log_loss(logits: Floats, targets: Bools, weights: Floats, link: Link) -> tuple[float, Floats]:
    """The loss, and its slope in each logit."""
    if link == "softmax":
        logs = log_softmax(logits, axis=1)
        return -float(weights @ logs[targets]), weights[:, None] * (np.exp(logs) - targets)
    losses = np.logaddexp(0, np.where(targets, -logits, logits)).sum(axis=1)
    return float(weights @ losses), weights[:, None] * (expit(logits) - targets)
