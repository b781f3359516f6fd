"""Erase the group from the baseline's features, and fit its last layer again."""

from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.attribute import Attribute
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.erasure.erasers import Eraser, Grouped, inlp, leace
from evenhand.methods.needs import ENCODERS, LSTM, require_ability, require_groups_to_learn
from evenhand.models.abilities import EncoderTrainer, HasHead
from evenhand.models.base import Trainer
from evenhand.progress import step
from evenhand.specs import require_positive


@dataclass(frozen=True)
class Erasure(Method):
    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True
    name: ClassVar[str]

    within_label: bool = False
    """Spare what the label itself says about the group, which erasing would take from the task."""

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
            model = baseline.with_head(*eraser.folded(*_head(eraser(features), problem.train)))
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


def _head(features: Floats, train: Dataset) -> tuple[Floats, Floats]:
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(solver="newton-cg")
    solver.fit(features, train.labels, train.weights / train.weights.mean())
    if len(train.scheme.classes) > 2:
        return solver.coef_, solver.intercept_
    return np.pad(solver.coef_, ((1, 0), (0, 0))), np.pad(solver.intercept_, (1, 0))
