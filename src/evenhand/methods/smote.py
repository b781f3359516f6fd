"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer, 2002). It balances classes, and ignores groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.models.base import BlendingTrainer, Blends, Trainer
from evenhand.progress import step
from evenhand.specs import require_positive


@dataclass(frozen=True)
class Smote(Method):
    """Add points between neighbours of each smaller class, until the classes are equal."""

    neighbours: int = 5

    def __post_init__(self) -> None:
        require_positive(self, "neighbours")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        _blending(trainer)

    def apply(self, problem: Problem) -> MethodResult:
        trainer, train = _blending(problem.trainer), problem.train
        if np.ptp(np.bincount(train.labels)) == 0:
            return problem.keep_baseline("the classes are already equal in size")
        with step("Finding neighbours"):
            features = trainer.features(train, problem.seed)
            blends = blend(features, train.labels, self.neighbours, problem.random())
        with step(f"Retraining with {len(blends.first):,} synthetic rows"):
            model = trainer.fit_blended(train, problem.validation, blends, problem.seed)
        # The new rows are vectors and not texts, so there is no training file to hand over.
        return MethodResult(model, None, {"synthetic_rows": len(blends.first)})


def blend(features: Any, labels: Ints, neighbours: int, random: np.random.Generator) -> Blends:
    from sklearn.neighbors import NearestNeighbors

    sizes = np.bincount(labels)
    firsts, seconds = [], []
    for label in np.flatnonzero(sizes < sizes.max()):
        rows = np.flatnonzero(labels == label)
        first = np.resize(random.permutation(len(rows)), sizes.max() - len(rows))
        second = first
        if reach := min(neighbours, len(rows) - 1):
            finder = NearestNeighbors(n_neighbors=reach, algorithm="brute").fit(features[rows])
            nearest = finder.kneighbors(return_distance=False)
            second = nearest[first, random.integers(reach, size=len(first))]
        firsts.append(rows[first])
        seconds.append(rows[second])
    first, second = np.concatenate(firsts), np.concatenate(seconds)
    return Blends(first, second, random.random(len(first)))


def _blending(trainer: Trainer) -> BlendingTrainer:
    if not isinstance(trainer, BlendingTrainer):
        raise InputError(
            f"smote needs a model's features, and {trainer.describe()['name']} does not offer "
            "them. The models that do are: linear, mlp."
        )
    return trainer
