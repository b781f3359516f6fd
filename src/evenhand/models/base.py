"""What every model and trainer offers."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.scoring.model import Model


class TrainedModel(Model):
    """A model that evenhand fitted, and can save."""

    kind: ClassVar[str]
    """Its name in `store.KINDS`."""

    @abstractmethod
    def shifted(self, log_odds: float) -> Self:
        """A copy whose positive classes' logits are higher by `log_odds`."""

    @abstractmethod
    def write(self, folder: Path) -> dict[str, Any]:
        """Write the weights into an empty folder, and return the settings that `read` needs."""

    @classmethod
    @abstractmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        """Load what `write` wrote. Only with `trust` may that run the folder's own code."""

    def with_threshold(self, threshold: float) -> Self:
        """A copy that scores above 0.5 where this one scores above `threshold`."""
        return self.shifted(float(np.log1p(-threshold) - np.log(threshold)))


class Trainer(Protocol):
    def describe(self) -> dict[str, Any]:
        """The name and settings, for reports. JSON values only."""

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> TrainedModel:
        """Fit from scratch. The validation rows serve only to stop early."""


@dataclass(frozen=True)
class Blends:
    """Synthetic rows, each `share` of the way from training row `first` to row `second`."""

    first: Ints
    second: Ints
    share: Floats


@runtime_checkable
class BlendingTrainer(Trainer, Protocol):
    """A trainer that offers its features, and can also fit on points between rows."""

    def features(self, train: Dataset, seed: int) -> Any:
        """A dense or sparse matrix with a row for each training row."""

    def fit_blended(
        self, train: Dataset, validation: Dataset, blends: Blends, seed: int
    ) -> TrainedModel:
        """Fit on the training rows and the blends, which have their first row's label."""
