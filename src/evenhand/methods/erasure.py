"""Erasing the group from a model's features with LEACE or INLP, and refitting its last layer.

LEACE is by Belrose et al. (2023), and INLP by Ravfogel et al. (2020). Both stop only linear probes.
"""

from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Attribute, Dataset
from evenhand.errors import InputError
from evenhand.methods.base import Eraser, Method, MethodResult, Problem
from evenhand.methods.options import ENCODERS, LSTM, require_ability, require_groups_to_learn
from evenhand.models.abilities import EncoderTrainer, HasHead
from evenhand.models.base import Trainer
from evenhand.progress import step
from evenhand.specs import require_positive

# Features are float32, so an axis this much narrower than the widest holds only rounding.
_NARROWEST_VARIANCE = 1e-10
_WEAKEST_CORRELATION = 1e-8
# INLP stops once a probe's balanced accuracy is within this of a constant guess.
_NEAR_ENOUGH = 0.01


@dataclass(frozen=True)
class Grouped:
    """The features of rows that are in exactly one group."""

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
    learned, scored = _balanced_weights(train), _balanced_weights(validation)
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


def _balanced_weights(rows: Grouped) -> Floats:
    totals = np.bincount(rows.groups, rows.weights)[rows.groups]
    weights = rows.weights / np.where(totals > 0, totals, 1)
    return np.asarray(weights / weights.mean())


@dataclass(frozen=True)
class Erasure(Method):
    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True
    name: ClassVar[str]

    within_label: bool = False
    """Erase only what tells the group among rows of one label, and so spare the task."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(trainer, EncoderTrainer, self.name, "dense features", ENCODERS)
        require_groups_to_learn(train, self.name)

    def apply(self, problem: Problem) -> MethodResult:
        baseline = cast(HasHead, problem.baseline)
        features = baseline.features(problem.train.texts)
        with step(f"Erasing the groups with {self.name}"):
            eraser = self.eraser(problem, features)
            if not eraser.rank:
                why = "no linear probe tells the groups apart in its features"
                return problem.keep_baseline(why, directions_removed=0)
            model = baseline.with_head(
                *eraser.folded(*_refitted_head(eraser(features), problem.train))
            )
        diagnostics = {"directions_removed": eraser.rank, "features": features.shape[1]}
        return MethodResult(model, None, diagnostics, eraser=eraser)

    def eraser(self, problem: Problem, features: Floats) -> Eraser:
        raise NotImplementedError


@dataclass(frozen=True)
class Leace(Erasure):
    name: ClassVar[str] = "leace"

    def eraser(self, problem: Problem, features: Floats) -> Eraser:
        attribute = Attribute.of(problem.train)
        weights = attribute.weights(problem.train, self.within_label)
        return leace(features, attribute.shares, weights)


@dataclass(frozen=True)
class Inlp(Erasure):
    name: ClassVar[str] = "inlp"

    rounds: int = 100

    def __post_init__(self) -> None:
        require_positive(self, "rounds")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        super().check(trainer, train)
        if len(set(Attribute.of(train).codes.tolist()) - {-1}) < 2:
            raise InputError(
                "inlp learns from rows that are in exactly one group, and fewer than two groups "
                "have any. Use leace, which allows for overlaps."
            )

    def eraser(self, problem: Problem, features: Floats) -> Eraser:
        names = Attribute.of(problem.train).names
        train = self._grouped(problem.train, features, names)
        held_out = cast(HasHead, problem.baseline).features(problem.validation.texts)
        validation = self._grouped(problem.validation, held_out, names)
        return inlp(train, validation if len(validation.groups) else train, self.rounds)

    def _grouped(self, data: Dataset, features: Floats, names: tuple[str, ...]) -> Grouped:
        attribute = Attribute.of(data, names)
        rows, weights = attribute.codes >= 0, attribute.weights(data, self.within_label)
        return Grouped(features[rows], attribute.codes[rows], weights[rows])


def _refitted_head(features: Floats, train: Dataset) -> tuple[Floats, Floats]:
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(solver="newton-cg")
    solver.fit(features, train.labels, train.weights / train.weights.mean())
    if len(train.scheme.classes) > 2:
        return solver.coef_, solver.intercept_
    return np.pad(solver.coef_, ((1, 0), (0, 0))), np.pad(solver.intercept_, (1, 0))
