"""LEACE (Belrose et al., 2023) and INLP (Ravfogel et al., 2020), on plain arrays."""

from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats, Ints

# Features are float32, so an axis this much narrower than the widest holds only rounding.
_NARROWEST_VARIANCE = 1e-10
_WEAKEST_CORRELATION = 1e-8
_NEAR_ENOUGH = 0.01


@dataclass(frozen=True)
class Eraser:
    """x ↦ matrix·x + offset."""

    matrix: Floats
    offset: Floats
    rank: int
    """The directions that it removes."""

    def __call__(self, features: Floats) -> Floats:
        return features @ self.matrix.T + self.offset

    def folded(self, weights: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """The linear layer that does on raw features what this one does on erased ones."""
        return weights @ self.matrix, weights @ self.offset + intercepts


@dataclass(frozen=True)
class Grouped:
    features: Floats
    groups: Ints
    weights: Floats


def leace(features: Floats, concept: Floats, weights: Floats) -> Eraser:
    """The least change that leaves the features uncorrelated with `concept`, rows × classes."""
    shares = weights[:, None] / weights.sum()
    mean = (shares * features).sum(axis=0)
    x, z = features - mean, concept - (shares * concept).sum(axis=0)
    variances, axes = np.linalg.eigh(x.T @ (shares * x))
    is_real = variances > _NARROWEST_VARIANCE * variances[-1]
    spreads, axes = np.sqrt(variances[is_real]), axes[:, is_real]
    whiten, unwhiten = (axes / spreads).T, axes * spreads
    directions, strengths, _ = np.linalg.svd(whiten @ x.T @ (shares * z), full_matrices=False)
    directions = directions[:, strengths > _WEAKEST_CORRELATION]
    removed = unwhiten @ directions @ directions.T @ whiten
    return Eraser(np.eye(len(mean)) - removed, removed @ mean, directions.shape[1])


def inlp(train: Grouped, validation: Grouped, rounds: int) -> Eraser:
    """Project out one probe after another, until the next does no better than a constant.

    Groups weigh the same: at plain accuracy, a good probe for a rare group loses to the constant.
    """
    from sklearn.linear_model import LogisticRegression

    width = train.features.shape[1]
    learned, scored = _balanced(train), _balanced(validation)
    constant = np.bincount(validation.groups, scored).max() / scored.sum()
    kept = np.eye(width)
    for _ in range(rounds):
        probe = LogisticRegression(solver="newton-cg", tol=1e-3)
        probe.fit(train.features @ kept, train.groups, learned)
        accuracy = probe.score(validation.features @ kept, validation.groups, scored)
        if accuracy <= constant + _NEAR_ENOUGH:
            break
        # Each probe is fitted within what is left, so the null spaces intersect exactly.
        _, strengths, directions = np.linalg.svd(probe.coef_)
        kept = kept @ directions[np.count_nonzero(strengths > 1e-6 * strengths[0]) :].T
        if not kept.shape[1]:
            break
    return Eraser(kept @ kept.T, np.zeros(width), width - kept.shape[1])


def _balanced(rows: Grouped) -> Floats:
    totals = np.bincount(rows.groups, rows.weights)[rows.groups]
    weights = rows.weights / np.where(totals > 0, totals, 1)
    return np.asarray(weights / weights.mean())
