"""The options, and the way of training, that every network on the LSTM backbone shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from evenhand.data.dataset import Dataset
from evenhand.models.neural.batches import mean_over_batches
from evenhand.models.neural.devices import Device
from evenhand.models.neural.loop import (
    Descent,
    Objective,
    row_weights,
    train_network,
    weighted_cross_entropy,
)
from evenhand.models.neural.options import require_not_negative, require_share
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.words import Rows, WordReader
from evenhand.specs import require_positive

_DEFAULT_DIM = 64


@dataclass(frozen=True, eq=False)
class Examples:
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
class LstmSettings:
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
    """Small data comes round again until an epoch has this many batches."""
    patience: int = 1
    batch: int = 32
    lr: float = 4e-3
    weight_decay: float = 0.0
    clip: float = 5.0
    device: Device = "auto"

    def __post_init__(self) -> None:
        require_positive(self, "dim", "length", "hidden", "epochs", "patience", "batch", "lr")
        require_positive(self, "min_steps")
        require_not_negative(self, "weight_decay", "clip")
        require_share(self, "dropout")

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
        check = partial(validation.mean, partial(loss, validation), 2 * self.batch)
        objective = Objective(
            partial(train.rows.epoch, self.batch, self.min_steps),
            partial(loss, train),
            check if validation.weights.any() else None,
        )
        train_network(network, objective, self.descent(network), title, self.epochs, self.patience)
