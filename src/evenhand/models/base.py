"""What every model and trainer offers, and the protocols for what only some do.

A method asks for one of these protocols with `isinstance`, and never for a class, so a new kind
of model works with every method whose protocol it offers.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.calls import CallLimit
from evenhand.classifiers.model import Model
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme

if TYPE_CHECKING:
    from scipy.sparse import csr_array

VectorEdit = Callable[[Sequence[str], Floats], Floats]
"""Takes words and a vector for each, and returns new vectors."""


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
    """Fits a model to labelled rows.

    A trainer may also have a `notice`, as ExternalTrainer does, which is read with `getattr`.
    If it were declared here, `isinstance` would require it for every protocol below.
    """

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
        """Fit on the training rows and the blends. A blend has the label of its `first` row."""


@runtime_checkable
class HasFeatures(Protocol):
    def features(self, texts: Sequence[str]) -> Floats:
        """Return the dense input of the last, linear layer, with a row for each text."""


@runtime_checkable
class HasHead(HasFeatures, Protocol):
    def with_head(self, weights: Floats, intercepts: Floats) -> TrainedModel:
        """Return a copy with another last layer. `weights` is classes × features."""


@runtime_checkable
class FixedFeatureModel(Protocol):
    """A two-class model whose log-odds are linear in features that refitting does not change.

    A weight vector has an entry for each feature, and ends in the intercept. `positive_mask`
    marks the class that log-odds above zero stand for.
    """

    def fixed_features(
        self, texts: Sequence[str], originals: Sequence[str] | None = None
    ) -> "csr_array":
        """Return rows × features in single precision, which halves what each pass reads.

        If the texts are edits of some `originals`, their embeddings are reused, to save time.
        """

    def weight_vector(self, positive_mask: Bools) -> Floats: ...

    def with_weight_change(self, change: Floats, positive_mask: Bools) -> TrainedModel:
        """Return a copy with `change` added to its weight vector."""


@runtime_checkable
class CallsHosted(Protocol):
    """A hosted model, or one that may call a hosted one, as a repair does."""

    def with_calls(self, limit: CallLimit, refresh: bool) -> Model: ...


@runtime_checkable
class OpenHosted(CallsHosted, Protocol):
    """A hosted model itself, with what it takes to open it again."""

    reference: str
    positive: Sequence[str]
    saved: dict[str, str]


@runtime_checkable
class Rationalising(Protocol):
    """A model that reads only the tokens it selects, and knows which give the group away."""

    def gates(self, texts: Sequence[str]) -> list[Floats]:
        """Return a gate from 0 to 1 for each token that the model can reach in each text."""

    def sensitive(self, texts: Sequence[str]) -> list[Bools]:
        """Return whether each of those tokens gives the group away."""

    def sees_context(self) -> bool:
        """Return whether a gate depends on the other tokens too."""


@runtime_checkable
class QuickTrainer(Trainer, Protocol):
    refits_quickly: ClassVar[bool]
    """Whether a search can afford dozens of fits."""


@runtime_checkable
class FixedFeatureTrainer(Trainer, Protocol):
    """Fits a FixedFeatureModel by logistic regression with an L2 penalty."""

    @property
    def c(self) -> float:
        """The inverse strength of the penalty."""

    def loss_weights(self, train: Dataset) -> Floats:
        """Return each row's weight in the loss, including any balancing of the classes."""


@runtime_checkable
class ExternalTrainer(Trainer, Protocol):
    """Fits a user's own estimator. Each check raises InputError, before any training."""

    @property
    def notice(self) -> str | None:
        """What a report must say first, if "before" is not the model that the user named."""
        return None

    def require_savable(self) -> None: ...

    def require_weights(self) -> None: ...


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
    """Its models pool a text into one dense vector, and offer HasHead."""

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> TrainedModel:
        """Continue training a copy of `start`, so that its features hide the group."""
