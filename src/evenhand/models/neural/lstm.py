"""Training a bidirectional LSTM over word vectors."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from evenhand.data.dataset import Dataset
from evenhand.models.abilities import AdversaryPlan, VectorEdit
from evenhand.models.base import TrainedModel
from evenhand.models.neural.adversary import Learner, train_against_adversary
from evenhand.models.neural.lstm_model import LstmModel, LstmNetwork
from evenhand.models.neural.runtime import Device, choose_device, seeded
from evenhand.models.neural.training import (
    Descent,
    Objective,
    mean_over_batches,
    row_weights,
    train_network,
    weighted_cross_entropy,
)
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.vocabulary import FIRST_WORD, Rows, WordReader
from evenhand.specs import require_fraction, require_not_negative, require_positive

_DEFAULT_DIM = 64
# A network learns more slowly on frozen vectors, so it gets this many times the epochs.
_FROZEN_EPOCH_FACTOR = 2


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded texts with their targets and weights."""

    rows: Rows
    targets: Tensor
    """Class indices, or rows × classes shares."""
    weights: Tensor

    @classmethod
    def of(cls, data: Dataset, reader: WordReader) -> Self:
        weights = row_weights(data.weights) if len(data) else torch.ones(0)
        return cls(reader.rows(data.texts), torch.tensor(data.labels), weights)

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        return weighted_cross_entropy(logits, self.targets[rows], self.weights[rows])

    def mean(self, batch_mean: Callable[[Tensor], Tensor], size: int) -> float:
        return mean_over_batches(batch_mean, self.rows.lengths, size)


@dataclass(frozen=True)
class LstmTrainer:
    """The defaults suit a few thousand rows on a CPU. The rationale paper's networks are larger."""

    vectors: str = DEFAULT_VECTORS
    dim: int | None = None
    tune: bool = True
    """Whether training changes the word vectors."""
    length: int = 256
    hidden: int = 32
    dropout: float = 0.3
    epochs: int = 4
    min_steps: int = 100
    """A small dataset is repeated until an epoch has this many batches."""
    patience: int = 1
    batch: int = 32
    lr: float = 4e-3
    weight_decay: float = 0.0
    clip: float = 5.0
    device: Device = "auto"

    def __post_init__(self) -> None:
        require_positive(
            self, "dim", "length", "hidden", "epochs", "patience", "batch", "lr", "min_steps"
        )
        require_not_negative(self, "weight_decay", "clip")
        require_fraction(self, "dropout")

    def describe(self) -> dict[str, Any]:
        return {"name": "lstm", **asdict(self), "vectors": self.word_vectors.describe()}

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> LstmModel:
        return self._fit(train, validation, None, seed)

    def fit_on_vectors(
        self, train: Dataset, validation: Dataset, edit: VectorEdit, seed: int
    ) -> LstmModel:
        factor = _FROZEN_EPOCH_FACTOR if self.tune else 1
        frozen = replace(
            self, tune=False, epochs=factor * self.epochs, patience=factor * self.patience
        )
        return frozen._fit(train, validation, edit, seed)

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> LstmModel:
        model = cast(LstmModel, start)
        texts = model.reader.rows(train.texts)

        def forward(rows: Tensor) -> tuple[Tensor, Tensor]:
            features = network.features(texts, rows)
            return features, network.classifier.classify(features)

        with seeded(seed, choose_device(self.device)):
            network = self._network(model.network.vectors.detach().clone(), train)
            network.load_state_dict(model.network.state_dict())
            batches = partial(texts.epoch, self.batch, self.min_steps)
            learner = Learner(network, 2 * self.hidden, batches, forward, self.descent(network))
            train_against_adversary(learner, train, plan)
        return replace(model, network=network)

    @property
    def word_vectors(self) -> WordVectors:
        vectors = WordVectors(self.vectors, self.dim)
        return vectors if self.dim or vectors.is_file else WordVectors(self.vectors, _DEFAULT_DIM)

    def embeddings(self, reader: WordReader) -> Tensor:
        return self.word_vectors.embeddings(reader.vocabulary.words)

    def descent(self, network: nn.Module) -> Descent:
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        adam = torch.optim.Adam(weights, self.lr, weight_decay=self.weight_decay, fused=True)
        return Descent(adam, self.clip)

    def train(
        self,
        network: nn.Module,
        loss: Callable[[Examples, Tensor], Tensor],
        examples: tuple[Examples, Examples],
        title: str,
    ) -> None:
        """Train on the first examples, and keep the epoch that does best on the second."""
        train, validation = examples
        validation_loss = partial(validation.mean, partial(loss, validation), 2 * self.batch)
        objective = Objective(
            partial(train.rows.epoch, self.batch, self.min_steps),
            partial(loss, train),
            validation_loss if validation.weights.any() else None,
        )
        train_network(network, objective, self.descent(network), title, self.epochs, self.patience)

    def _fit(
        self, train: Dataset, validation: Dataset, edit: VectorEdit | None, seed: int
    ) -> LstmModel:
        def loss(examples: Examples, rows: Tensor) -> Tensor:
            return examples.loss(network.classifier(*network.embed(examples.rows, rows)), rows)

        reader = WordReader.of(train.texts, self.length)
        with seeded(seed, choose_device(self.device)):
            vectors = self.embeddings(reader)
            if edit is not None:
                edited = edit(reader.vocabulary.words, vectors[FIRST_WORD:].double().numpy())
                vectors[FIRST_WORD:] = torch.tensor(edited)
            network = self._network(vectors, train)
            examples = Examples.of(train, reader), Examples.of(validation, reader)
            self.train(network, loss, examples, "the LSTM")
        return LstmModel(network, reader, train.scheme)

    def _network(self, vectors: Tensor, train: Dataset) -> LstmNetwork:
        classes = len(train.scheme.classes)
        network = LstmNetwork(vectors, self.hidden, classes, self.dropout, self.tune)
        return network.to(choose_device(self.device))
