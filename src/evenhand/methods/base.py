"""Models that several methods on one problem need, so that each is trained once."""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from shutil import rmtree
from typing import Any, ClassVar

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError, listing
from evenhand.metrics.counts import ContingencyTable
from evenhand.metrics.gaps import Gap
from evenhand.metrics.harm import Limits
from evenhand.models.base import TrainedModel, Trainer
from evenhand.models.store import is_model_folder, load_model, save_model
from evenhand.progress import step


@dataclass(frozen=True)
class ModelCache:
    folder: Path | None = None
    """Where other processes, and later ones, find the models. Without it they stay in memory."""
    held: dict[str, TrainedModel] = field(default_factory=dict)

    def get(self, plan: object, train: Callable[[], TrainedModel]) -> TrainedModel:
        """The model that `train` makes. The repr of `plan` must tell it from every other."""
        key = hashlib.sha256(repr(plan).encode()).hexdigest()[:16]
        if key not in self.held:
            self.held[key] = train() if self.folder is None else _kept(self.folder / key, train)
        return self.held[key]


def _kept(path: Path, train: Callable[[], TrainedModel]) -> TrainedModel:
    if is_model_folder(path):
        return load_model(path)
    model, draft = train(), path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        save_model(model, draft)
        # A rename is all or nothing. Of two workers that race, the second finds the name taken.
        draft.rename(path)
    except OSError:
        if not is_model_folder(path):
            raise
    finally:
        rmtree(draft, ignore_errors=True)
    return model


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


@dataclass(frozen=True)
class MethodResult:
    model: TrainedModel
    training: Dataset | None = None
    """The training rows, if the method changed them."""
    diagnostics: dict[str, Any] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    kept: str = ""
    """Why `model` is the baseline itself, if it is."""
    warnings: tuple[str, ...] = ()
    eraser: Eraser | None = None
    """The map that is folded into the model's last layer, for probes of its features."""


@dataclass(frozen=True)
class Problem:
    """All that a method may see. The test rows are not part of it."""

    trainer: Trainer
    train: Dataset
    validation: Dataset
    baseline: TrainedModel
    validation_probabilities: Floats
    """The baseline's."""
    gap: Gap
    limits: Limits
    seed: int
    cache: ModelCache = field(default_factory=ModelCache, repr=False)

    def validation_table(self, *predictions: Ints) -> ContingencyTable:
        data = self.validation
        return self.gap.cells(data.groups, data.scheme, data.labels, *predictions)

    validation_cells = validation_table
    """Its name in release 0.1.0."""

    def trained_minority(self) -> list[str]:
        """The minority's groups, less any that only the test rows have."""
        return [name for name in self.gap.minority if name in self.train.groups.names]

    def random(self) -> np.random.Generator:
        # A second key keeps these draws apart from the split's, which has the same seed.
        return np.random.default_rng([self.seed, 1])

    def shared(self, plan: object, train: Callable[[], TrainedModel]) -> TrainedModel:
        """The model that `train` makes, trained once for all methods with an equal `plan`."""
        rows = self.train.digest(self.validation), hash(tuple(self.train.weights.tolist()))
        return self.cache.get((plan, rows, self.trainer.describe(), self.seed), train)

    def keep_baseline(self, why: str, **diagnostics: Any) -> MethodResult:
        return MethodResult(self.baseline, None, diagnostics, kept=f"The baseline was kept: {why}.")

    def retrain(self, training: Dataset, **diagnostics: Any) -> MethodResult:
        """Fit from scratch with the baseline's seed, so that only the rows differ."""
        with step(f"Retraining on {len(training):,} rows"):
            model = self.trainer.fit(training, self.validation, self.seed)
        return MethodResult(model, training, diagnostics)


class Method:
    """A frozen dataclass whose fields are the options of its spec."""

    backbone: ClassVar[str] = "linear"
    """The spec of the model to use when the user names none."""
    probed: ClassVar[bool] = False
    """Whether reports measure what its model reads, and what that gives away about the group."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        """Raise InputError if the method cannot work here. This runs before any training."""

    def apply(self, problem: Problem) -> MethodResult:
        raise NotImplementedError


def require_positive_class(train: Dataset, method: str) -> None:
    if not train.scheme.positive:
        raise InputError(
            f"{method} needs a class that means flagged. Name one with --positive, or use a "
            "method that needs none: obfuscate, raw-false-positives, smote or cda-swap."
        )


def require_group(train: Dataset, name: str | None) -> None:
    if name is not None and name not in train.groups.names:
        raise InputError(
            f'There is no group "{name}". The groups are: {listing(train.groups.names)}. '
            "Set group= to one of them."
        )
