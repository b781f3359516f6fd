"""Changes to a two-class linear model's weights, for much less than a fit each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.models.linear import LinearModel, LinearTrainer

_CG_STEPS = 7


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
        cls, trainer: LinearTrainer, model: LinearModel, train: Dataset, positive_mask: Bools
    ) -> Self:
        weights = train.weights * trainer.class_weights(train.scheme, train.labels)
        return cls(trainer.c, features_of(model, train.texts), positive_mask[train.labels], weights)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.c, self.features[rows], self.is_positive[rows], self.weights[rows])

    def fit(self) -> Floats:
        from sklearn.linear_model import LogisticRegression

        # Not warm-started: the full model's weights know the rows that a fold must not.
        solver = LogisticRegression(C=self.c, solver="newton-cg", max_iter=200)
        solver.fit(self.features, self.is_positive, self.weights)
        return np.append(solver.coef_[0], solver.intercept_).astype(np.float64)

    def fit_rescaled(self) -> Floats:
        """Fit with each n-gram scaled by its log-count ratio, as in Wang and Manning's NBSVM."""
        holding = [
            1.0 + np.bincount(self.features[side].indices, minlength=self.features.shape[1])
            for side in (self.is_positive, ~self.is_positive)
        ]
        ratios = np.log(holding[0] / holding[0].sum() * holding[1].sum() / holding[1])
        scaled = self.features.copy()
        scaled.data *= ratios.astype(scaled.dtype)[scaled.indices]
        return np.asarray(replace(self, features=scaled).fit() * np.append(ratios, 1))

    def gradient(self, strengths: Floats) -> Floats:
        """The descent direction of a loss that raises each row's log-odds by its strength."""
        single = strengths.astype(np.float32)
        return np.concatenate([self.features.T @ single, single.sum(axis=0, keepdims=True)])

    def residuals(self, fitted: Floats) -> Floats:
        """Each row's pull on the fitted model."""
        return np.asarray(
            self.weights * (self.is_positive - expit(log_odds(self.features, fitted)))
        )

    def responses(self, fitted: Floats, gradients: Floats) -> Floats:
        """How the fit would move under each column of `gradients`, by one Newton step each."""
        chances = expit(log_odds(self.features, fitted))
        curvature = (self.c * self.weights * chances * (1 - chances))[:, None]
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


def features_of(model: LinearModel, texts: list[str]) -> sparse.csr_array:
    # Single precision halves the memory that every pass reads.
    return model.ngrams.transform(texts).astype(np.float32)


def log_odds(features: sparse.csr_array, weights: NDArray[np.floating]) -> Floats:
    return np.asarray(features @ weights[:-1].astype(np.float32, copy=False) + weights[-1])


def weights_of(model: LinearModel, positive_mask: Bools) -> Floats:
    return np.vstack([model.weights, model.intercepts]) @ np.where(positive_mask, 1.0, -1.0)


def with_change(model: LinearModel, change: Floats, positive_mask: Bools) -> LinearModel:
    return replace(
        model,
        weights=model.weights + np.outer(change[:-1], positive_mask),
        intercepts=model.intercepts + change[-1] * positive_mask,
    )
