"""The plans for training a rationale model, and what the paper asks of models and trainers.

None of this needs torch, so a method can be checked before the neural extra is imported.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from evenhand.arrays import Floats
from evenhand.models.base import Rationalising, TrainedModel

Scale = Literal["energy", "probability"]
Pace = Literal["quick", "paper"]


# A plan's repr is hashed into the name of a stored model's folder. Change it only if training
# changes, since stored models are then trained again.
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
    warm_start: bool = False


@runtime_checkable
class WordNetworkTrainer(Protocol):
    """Trains any network over word vectors, as LstmTrainer does, so each word can have a gate."""

    def embeddings(self, reader: Any) -> Any: ...

    def train(self, network: Any, loss: Any, examples: Any, title: str) -> None: ...


@runtime_checkable
class Selective(Protocol):
    """A model that reads only some tokens, whether it learned which or was given a list."""

    def gates(self, texts: Sequence[str]) -> list[Floats]: ...


@runtime_checkable
class LearnedGates(Rationalising, Protocol):
    """A rationale model, as the paper's methods and measures use it."""

    def probabilities_under(self, texts: Sequence[str], gates: Sequence[Floats]) -> Floats:
        """Return the classifier's probabilities with these gates in place of the extractor's."""

    def guess_groups(self, texts: Sequence[str]) -> list[str]:
        """Return the group that the bias extractor's own classifier predicts for each text."""

    def reranked(self, budget: float) -> TrainedModel:
        """Return a copy that drops its most sensitive tokens until this share of a text is left."""

    def tolerating(self, tolerance: float) -> TrainedModel:
        """Return a copy with another tolerance for sensitive tokens, and the same decisions."""
