"""Changes to the weights of a linear head on fixed features, each far cheaper than a refit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.models.base import FixedFeatureModel, FixedFeatureTrainer

# Conjugate-gradient steps. A direction need only be rough, since the search sets its length.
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
        # Not warm-started: the full model's weights know the rows that a fold must not.
        solver = LogisticRegression(C=self.c, solver="newton-cg", max_iter=200)
        solver.fit(self.features, self.is_positive, self.weights)
        return np.append(solver.coef_[0], solver.intercept_).astype(np.float64)

    def fit_rescaled(self) -> Floats:
        """Fit with each feature scaled by its log-count ratio, as in Wang and Manning's NBSVM."""
        positive, negative = (
            1.0 + np.bincount(self.features[rows].indices, minlength=self.features.shape[1])
            for rows in (self.is_positive, ~self.is_positive)
        )
        ratios = np.log(positive / positive.sum() * negative.sum() / negative)
        scaled = self.features.copy()
        scaled.data *= ratios.astype(scaled.dtype)[scaled.indices]
        return np.asarray(replace(self, features=scaled).fit() * np.append(ratios, 1))

    def gradient(self, strengths: Floats) -> Floats:
        """The descent direction of a loss that raises each row's log-odds by its strength."""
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
