"""What a debiasing method is given, what it returns, and the class that it derives from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.errors import InputError, listing
from evenhand.io.files import staged_once
from evenhand.models.base import TrainedModel, Trainer
from evenhand.models.store import is_model_folder, load_model, save_model
from evenhand.progress import step
from evenhand.spelling import option
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits


@dataclass(frozen=True)
class Eraser:
    """An affine map of features, matrix·x + offset, that removes what tells the group."""

    matrix: Floats
    offset: Floats
    rank: int
    """How many directions it removes."""

    def __call__(self, features: Floats) -> Floats:
        return features @ self.matrix.T + self.offset

    def folded(self, weights: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """Fold the map into a layer that was fitted on erased features, so it takes raw ones."""
        return weights @ self.matrix, weights @ self.offset + intercepts


@dataclass(frozen=True)
class Edit:
    """How a method rewrote one text."""

    row: int
    original: str
    edited: str
    changes: list[tuple[int, int, str]]
    """The start and end of each replaced span of the original, and what replaced it."""
    flipped: bool
    """Whether the guide changed its decision."""
    already_harmless: bool
    """The guide did not flag the original, so there was no decision to change."""
    queries: int
    """How many texts the guide scored."""


@dataclass(frozen=True)
class MethodResult:
    """What a method returns. `Problem.retrain` and `Problem.keep_baseline` make the usual ones.

    Attributes
    ----------
    model : TrainedModel
        The debiased model.
    training : Dataset or None
        The training rows, if the method changed them.
    diagnostics : dict
        JSON values for the report.
    edits : list of Edit
        The texts that the method rewrote.
    kept : str
        Why `model` is the baseline itself, or "" if it is not.
    warnings : tuple of str
        Warnings for the report.
    eraser : Eraser or None
        The map that is folded into the model's last layer, for probes of its features.
    """

    model: TrainedModel
    training: Dataset | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    kept: str = ""
    warnings: tuple[str, ...] = ()
    eraser: Eraser | None = None


@dataclass(frozen=True)
class ModelCache:
    """Models that several methods on one problem need, so that each is trained once."""

    folder: Path | None = None
    """Where other processes, and later ones, find the models. Without it they stay in memory."""
    held: dict[str, TrainedModel] = field(default_factory=dict)

    def get(self, plan: object, train: Callable[[], TrainedModel]) -> TrainedModel:
        """Return the cached model, or else call `train`. The repr of `plan` is the key."""
        key = self.key(repr(plan))
        if key not in self.held:
            self.held[key] = self._load_or_train(key, train)
        return self.held[key]

    def key(self, plan: str) -> str:
        return hashlib.sha256(plan.encode()).hexdigest()[:16]

    def _load_or_train(self, key: str, train: Callable[[], TrainedModel]) -> TrainedModel:
        if self.folder is None:
            return train()
        if is_model_folder(self.folder / key):
            return load_model(self.folder / key)
        model = train()
        with staged_once(self.folder / key) as draft:
            save_model(model, draft)
        return model


@dataclass(frozen=True)
class Aim:
    """The gap that a search narrows, and the limits that it keeps."""

    gap: Gap
    limits: Limits
    growth: float = 1.0
    """In a cross-validation, the verdict has this many times the rows of one fold's search. A
    group that is too small to judge in the search may be large enough in the verdict."""


@dataclass(frozen=True)
class Problem:
    """Everything that a method may see. The test rows are not part of it.

    Attributes
    ----------
    trainer : Trainer
        Fits a model of the kind that the user asked for.
    train, validation : Dataset
        The rows to fit on, and the rows to choose settings on.
    baseline : TrainedModel
        The model that `trainer` fitted on `train`, with no debiasing.
    validation_probabilities : ndarray of shape (rows, classes)
        The baseline's probabilities for the validation rows.
    gap : Gap
        The gap to narrow, and the groups that make up the minority.
    limits : Limits
        How much recall a method may give up, overall and in each group.
    seed : int
        The seed that the baseline was fitted with.
    cache : ModelCache
        Where `shared` keeps its models.
    growth : float
        In a cross-validation, the verdict will rest on this many times these rows.
    """

    trainer: Trainer
    train: Dataset
    validation: Dataset
    baseline: TrainedModel
    validation_probabilities: Floats
    gap: Gap
    limits: Limits
    seed: int
    cache: ModelCache = field(default_factory=ModelCache, repr=False)
    growth: float = 1.0

    @property
    def aim(self) -> Aim:
        return Aim(self.gap, self.limits, self.growth)

    def validation_table(self, *predictions: Ints) -> ContingencyTable:
        """Return the validation rows' contingency table for one or more models' predictions."""
        return self.gap.table(*(Predictions.on(self.validation, each) for each in predictions))

    def trained_minority(self) -> list[str]:
        """The minority's groups, less any that only the test rows have."""
        return [name for name in self.gap.minority if name in self.train.groups.names]

    def random(self) -> np.random.Generator:
        """Return a seeded generator, independent of the one that split the rows."""
        return np.random.default_rng([self.seed, 1])

    def shared(self, plan: object, train: Callable[[], TrainedModel]) -> TrainedModel:
        """The model that `train` makes, trained once for all methods with an equal `plan`."""
        return self.cache.get(self.identified(plan), train)

    def identified(self, plan: object) -> object:
        """A plan together with everything else that decides the model: rows, trainer and seed."""
        rows = self.train.digest(self.validation), hash(tuple(self.train.weights.tolist()))
        return plan, rows, self.trainer.describe(), self.seed

    def keep_baseline(self, why: str, **diagnostics: Any) -> MethodResult:
        """Return the baseline unchanged. `why` completes "The baseline was kept: "."""
        return MethodResult(self.baseline, None, diagnostics, kept=f"The baseline was kept: {why}.")

    def retrain(self, training: Dataset, **diagnostics: Any) -> MethodResult:
        """Fit from scratch with the baseline's seed, so that only the rows differ."""
        with step(f"Retraining on {len(training):,} rows"):
            model = self.trainer.fit(training, self.validation, self.seed)
        return MethodResult(model, training, diagnostics)


class Method:
    """The base class of debiasing methods.

    A method is a frozen dataclass that overrides `apply`. Its fields are its options. Pass an
    instance as `method=` to `debias` or `Debiaser`.

    Attributes
    ----------
    backbone : str
        The spec of the model to use when the user names none.
    probed : bool
        Whether reports measure what the model reads, and what that gives away about the group.
    version : int
        Raise it when the method's results change, and `compare` runs its stored trials again.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> @dataclass(frozen=True)
    ... class DropLongTexts(evenhand.Method):
    ...     longest: int = 200
    ...
    ...     def apply(self, problem):
    ...         texts = problem.train.texts
    ...         short = [row for row, text in enumerate(texts) if len(text) <= self.longest]
    ...         return problem.retrain(problem.train.take(short))
    >>> texts, labels, groups = synthetic_forum(400)
    >>> result = evenhand.debias(texts, labels, groups, method=DropLongTexts(80))
    >>> result.model.predict(["Tried it again: you are clueless."])
    [1]
    """

    backbone: ClassVar[str] = "linear"
    probed: ClassVar[bool] = False
    version: ClassVar[int] = 1

    def check(self, trainer: Trainer, train: Dataset) -> None:
        """Raise InputError if the method cannot work here. This runs before any training."""

    def apply(self, problem: Problem) -> MethodResult:
        """Return the debiased model, or `problem.keep_baseline` with the reason."""
        raise NotImplementedError


def require_positive_class(train: Dataset, method: str) -> None:
    if not train.scheme.positive:
        raise InputError(
            f"{method} needs a class that means flagged. Name one with {option('--positive')}, or "
            "use a method that needs none: obfuscate, raw-false-positives, smote or cda-swap."
        )


def require_group(train: Dataset, name: str | None) -> None:
    if name is not None and name not in train.groups.names:
        raise InputError(
            f'There is no group "{name}". The groups are: {listing(train.groups.names)}. '
            "Set group= to one of them."
        )
