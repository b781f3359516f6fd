"""What some models and trainers offer beyond `base`. A method asks for these by protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from evenhand.arrays import Bools, Floats
from evenhand.data.dataset import Dataset
from evenhand.models.base import TrainedModel, Trainer

Scale = Literal["energy", "probability"]
Pace = Literal["quick", "paper"]
VectorEdit = Callable[[Sequence[str], Floats], Floats]
"""From words and a vector for each to new vectors."""


@runtime_checkable
class HasFeatures(Protocol):
    def features(self, texts: Sequence[str]) -> Floats:
        """Rows × what the last, linear layer reads."""


@runtime_checkable
class HasHead(HasFeatures, Protocol):
    def with_head(self, weights: Floats, intercepts: Floats) -> TrainedModel:
        """A copy with another last layer. `weights` is classes × features."""


@runtime_checkable
class Selective(Protocol):
    """A model that reads only some tokens."""

    def gates(self, texts: Sequence[str]) -> list[Floats]:
        """For each text, from 0 to 1 for each of its `token_spans`, up to the last one in reach."""


@runtime_checkable
class Rationalising(Selective, Protocol):
    """A model whose gates are learned, and which knows the tokens that give the group away."""

    def probabilities_under(self, texts: Sequence[str], gates: Sequence[Floats]) -> Floats:
        """What the classifier makes of other gates than the extractor's."""

    def sees_context(self) -> bool:
        """Whether a gate depends on the other tokens too."""

    def sensitive(self, texts: Sequence[str]) -> list[Bools]: ...

    def guess_groups(self, texts: Sequence[str]) -> list[str]:
        """What the bias extractor's own classifier says."""

    def reranked(self, budget: float) -> TrainedModel:
        """A copy that keeps at most this share of a text, dropping its most sensitive tokens."""

    def tolerating(self, tolerance: float) -> TrainedModel:
        """A copy that calls other tokens sensitive. Its decisions are the same."""


@dataclass(frozen=True)
class BiasPlan:
    """How to train the bias extractor."""

    selection: float | None
    context: bool
    joint: bool
    within_label: bool
    pace: Pace


@dataclass(frozen=True)
class TaskPlan:
    """How to train the task extractor and its classifier."""

    selection: float
    context: bool
    pace: Pace
    tolerance: float = 0.7
    gamma: float = 0.0
    scale: Scale = "energy"


@runtime_checkable
class VectorTrainer(Trainer, Protocol):
    def fit_on_vectors(
        self, train: Dataset, validation: Dataset, edit: VectorEdit, seed: int
    ) -> TrainedModel:
        """Fit on edited word vectors, which stay frozen."""


@dataclass(frozen=True)
class AdversaryPlan:
    weight: float
    epochs: int
    within_label: bool


@runtime_checkable
class EncoderTrainer(Trainer, Protocol):
    """Its models pool a text into one dense vector, and are HasHead."""

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> TrainedModel:
        """Train a copy of `start` on, so that its features hide the group."""
