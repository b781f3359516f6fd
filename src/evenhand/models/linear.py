"""Logistic regression on word and character n-grams, and cheap changes to its weights."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy import sparse
from scipy.special import expit
from threadpoolctl import threadpool_limits

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.model import softmax
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning
from evenhand.models.base import Blends, FixedFeatureModel, FixedFeatureTrainer, TrainedModel
from evenhand.models.features import NGRAMS, Featuriser, check_features
from evenhand.models.ngrams import Ngrams
from evenhand.specs import require_positive

if TYPE_CHECKING:
    from evenhand.models.neural.embeddings import Embedder

# Conjugate-gradient steps. A rough direction is enough, since the search chooses how far to go.
_CG_STEPS = 7
_EMBEDDING_SCALE = 3.0

# Below this share of flagged rows, balance=auto gives both classes the same total weight.
RARE_SHARE = 1 / 3


def logistic_regression(c: float, **settings: Any) -> Any:
    """scikit-learn's, with inverse penalty `c`. From version 1.10 it takes `alpha`, and not `C`."""
    # scikit-learn is slow to import, and predicting does without it.
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(**settings)
    return solver.set_params(**{"alpha": 1 / c} if hasattr(solver, "alpha") else {"C": c})


@dataclass(frozen=True)
class LinearRows:
    """Training rows, vectorised once. A weight vector ends in the intercept."""

    c: float
    features: sparse.csr_array
    is_positive: Bools
    """Whether each row's label is the one that positive log-odds stand for."""
    weights: Floats

    @classmethod
    def of(
        cls,
        trainer: FixedFeatureTrainer,
        model: FixedFeatureModel,
        train: Dataset,
        positive_mask: Bools,
    ) -> Self:
        features, weights = model.fixed_features(train.texts), trainer.loss_weights(train)
        return cls(trainer.c, features, positive_mask[train.labels], weights)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.c, self.features[rows], self.is_positive[rows], self.weights[rows])

    def fit(self) -> Floats:
        # Starting from the full model's weights would leak the held-out rows into a fold's fit.
        solver = logistic_regression(self.c, solver="newton-cg", max_iter=200)
        solver.fit(self.features, self.is_positive, self.weights)
        return np.append(solver.coef_[0], solver.intercept_).astype(np.float64)

    def fit_rescaled(self) -> Floats:
        """Fit with each feature scaled by its log-count ratio, as in Wang and Manning's NBSVM."""
        positive, negative = (
            1.0 + np.bincount(self.features[rows].indices, minlength=self.features.shape[1])
            for rows in (self.is_positive, ~self.is_positive)
        )
        ratios = np.log(positive / positive.sum() * negative.sum() / negative)
        # An embedding is present in every row, so it has no count ratio. It gets the scale of an
        # n-gram that says much about the label.
        ratios[positive + negative - 2 == len(self.is_positive)] = _EMBEDDING_SCALE
        scaled = self.features.copy()
        scaled.data *= ratios.astype(scaled.dtype)[scaled.indices]
        return np.asarray(replace(self, features=scaled).fit() * np.append(ratios, 1))

    def gradient(self, strengths: Floats) -> Floats:
        """The gradient, by the weights, of the sum of each row's log-odds times its strength."""
        single = strengths.astype(np.float32)
        return np.concatenate([self.features.T @ single, single.sum(axis=0, keepdims=True)])

    def residuals(self, fitted: Floats) -> Floats:
        """Return each row's weighted error, which is its share of the fit's gradient."""
        probabilities = expit(log_odds(self.features, fitted))
        return np.asarray(self.weights * (self.is_positive - probabilities))

    def newton_steps(self, fitted: Floats, gradients: Floats) -> Floats:
        """Return the Newton step that the fit would take for each column of `gradients`."""
        probabilities = expit(log_odds(self.features, fitted))
        curvature = (self.c * self.weights * probabilities * (1 - probabilities))[:, None]
        residual = gradients.astype(np.float32)
        solution, direction = np.zeros_like(residual), residual.copy()
        size = (residual**2).sum(axis=0)
        for _ in range(_CG_STEPS):
            curved = self.gradient(curvature * log_odds(self.features, direction))
            curved[:-1] += direction[:-1]
            stride = size / np.maximum((direction * curved).sum(axis=0), 1e-30)
            solution += stride * direction
            residual -= stride * curved
            size, last = (residual**2).sum(axis=0), size
            direction = residual + size / np.maximum(last, 1e-30) * direction
        return self.c * solution.astype(np.float64)


def log_odds(features: sparse.csr_array, weights: NDArray[np.floating]) -> Floats:
    return np.asarray(features @ weights[:-1].astype(np.float32, copy=False) + weights[-1])


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(TrainedModel):
    kind = "linear"

    scheme: LabelScheme
    ngrams: Ngrams
    weights: Floats
    """Features × classes."""
    intercepts: Floats
    embedder: "Embedder | None" = None

    @property
    def featuriser(self) -> Featuriser:
        return Featuriser(self.ngrams, self.embedder)

    def _probabilities(self, texts: list[str]) -> Floats:
        return softmax(self.featuriser.product(texts, self.weights) + self.intercepts)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.featuriser.caveats(texts, "it is guessing")

    def shifted(self, log_odds: float) -> Self:
        return replace(self, intercepts=self.intercepts + log_odds * self.scheme.flagged)

    def fixed_features(
        self, texts: Sequence[str], originals: Sequence[str] | None = None
    ) -> sparse.csr_array:
        ngrams = self.ngrams.transform(texts)
        return self.featuriser.matrix(originals or texts, ngrams).astype(np.float32)

    def weight_vector(self, positive_mask: Bools) -> Floats:
        return np.vstack([self.weights, self.intercepts]) @ np.where(positive_mask, 1.0, -1.0)

    def with_weight_change(self, change: Floats, positive_mask: Bools) -> Self:
        return replace(
            self,
            weights=self.weights + np.outer(change[:-1], positive_mask),
            intercepts=self.intercepts + change[-1] * positive_mask,
        )

    def write(self, folder: Path) -> dict[str, Any]:
        arrays = self.featuriser.arrays() | {"weights": self.weights, "intercepts": self.intercepts}
        (folder / "weights.safetensors").write_bytes(save(arrays))
        return self.featuriser.write(folder)

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        arrays = load_file(folder / "weights.safetensors")
        found, weights = Featuriser.read(folder, settings, arrays), arrays["weights"]
        if weights.shape != (found.size, len(scheme.classes)):
            raise ValueError("its classes or settings do not fit the weights")
        return cls(scheme, found.ngrams, weights, arrays["intercepts"], found.embedder)


@dataclass(frozen=True)
class LinearTrainer:
    refits_quickly: ClassVar[bool] = True

    c: float = 4.0
    """The inverse strength of the L2 penalty."""
    min_texts: int = 2
    balance: Literal["auto", "true", "false"] = "auto"
    clean: Cleaning = "gentle"
    encoder: str | None = None
    """`hf:NAME`, whose embeddings are added to the n-grams."""

    def __post_init__(self) -> None:
        require_positive(self, "c", "min_texts")
        check_features(self.encoder or NGRAMS)

    def describe(self) -> dict[str, Any]:
        # A stored comparison resumes only if this description is unchanged. Leaving out unset
        # options keeps it so when a new option is added.
        return {"name": "linear", **{k: v for k, v in asdict(self).items() if v is not None}}

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> LinearModel:
        featuriser, features = self._vectorise(train)
        return self._solve(featuriser, features, train)

    def features(self, train: Dataset, seed: int) -> sparse.csr_array:
        return self._vectorise(train)[1]

    def fit_blended(
        self, train: Dataset, validation: Dataset, blends: Blends, seed: int
    ) -> LinearModel:
        featuriser, features = self._vectorise(train)
        share = blends.share[:, None]
        between = features[blends.first] * (1 - share) + features[blends.second] * share
        rows = np.concatenate([np.arange(len(train)), blends.first])
        features = sparse.vstack([features, between], format="csr")
        return self._solve(featuriser, features, train.take(rows))

    def loss_weights(self, train: Dataset) -> Floats:
        has_positive = bool(train.scheme.positive)
        binarised = train.is_positive.astype(np.int64) if has_positive else train.labels
        is_rare = has_positive and np.average(binarised, weights=train.traffic) < RARE_SHARE
        if self.balance == "false" or (self.balance == "auto" and not is_rare):
            return train.weights
        sizes = np.bincount(binarised, train.traffic)
        return np.asarray(train.weights * (sizes.sum() / (len(sizes) * sizes[binarised])))

    def _vectorise(self, train: Dataset) -> tuple[Featuriser, sparse.csr_array]:
        return Featuriser.fit(train.texts, self.encoder or NGRAMS, self.clean, self.min_texts)

    def _solve(
        self, featuriser: Featuriser, features: sparse.csr_array, train: Dataset
    ) -> LinearModel:
        solver = logistic_regression(self.c, solver="newton-cg", tol=1e-5, max_iter=200)
        # One thread is as fast on sparse rows, and sums in the same order on every machine.
        with threadpool_limits(1):
            solver.fit(features, train.labels, self.loss_weights(train))
        slopes, intercepts = solver.coef_.T, solver.intercept_
        if len(train.scheme.classes) == 2:
            slopes, intercepts = np.pad(slopes, ((0, 0), (1, 0))), np.pad(intercepts, (1, 0))
        slopes = np.ascontiguousarray(slopes)
        return LinearModel(train.scheme, featuriser.ngrams, slopes, intercepts, featuriser.embedder)
