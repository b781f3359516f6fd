"""Training the obfuscation paper's MLP."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand.data.cleaning import Cleaning
from evenhand.data.dataset import Dataset
from evenhand.models.base import Blends
from evenhand.models.neural.batches import padded, shuffled_batches
from evenhand.models.neural.devices import Device, choose_device, seeded
from evenhand.models.neural.loop import (
    Objective,
    row_weights,
    train_network,
    weighted_cross_entropy,
)
from evenhand.models.neural.mlp_model import MlpModel
from evenhand.models.neural.mlp_network import MlpNetwork
from evenhand.models.neural.options import require_not_negative, require_share
from evenhand.models.neural.penalised import PenalisedAdam
from evenhand.models.neural.stems import stems, usual_length
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.vocabulary import Vocabulary
from evenhand.specs import require_positive

__all__ = ["MlpModel", "MlpTrainer"]

_NO_BLENDS = Blends(np.arange(0), np.arange(0), np.zeros(0))


@dataclass(frozen=True)
class MlpTrainer:
    """The defaults are the paper's, but for the vectors and the cleaning."""

    vectors: str = DEFAULT_VECTORS
    dim: int | None = None
    length: int | None = None
    hidden: int = 128
    dropout: float = 0.5
    epochs: int = 50
    patience: int = 5
    batch: int = 64
    lr: float = 1e-4
    l1: float = 1e-6
    weight_decay: float = 1e-5
    clip: float = 0.5
    clean: Cleaning = "gentle"
    device: Device = "auto"

    def __post_init__(self) -> None:
        require_positive(self, "dim", "length", "hidden", "epochs", "patience", "batch", "lr")
        require_not_negative(self, "l1", "weight_decay", "clip")
        require_share(self, "dropout")

    def describe(self) -> dict[str, Any]:
        vectors = WordVectors(self.vectors, self.dim)
        return {"name": "mlp", **asdict(self), "vectors": vectors.describe()}

    def features(self, train: Dataset, seed: int) -> NDArray[np.float32]:
        """Each row's flattened word vectors, as they are before training."""
        with seeded(seed, torch.device("cpu")):
            _, ids, embeddings = self._read(train)
        return embeddings[ids].flatten(1).numpy()

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> MlpModel:
        return self.fit_blended(train, validation, _NO_BLENDS, seed)

    def fit_blended(
        self, train: Dataset, validation: Dataset, blends: Blends, seed: int
    ) -> MlpModel:
        device = choose_device(self.device)
        with seeded(seed, device):
            vocabulary, ids, embeddings = self._read(train)
            length, classes = ids.shape[1], len(train.scheme.classes)
            network = MlpNetwork(embeddings, length, self.hidden, classes, self.dropout).to(device)
            adam = PenalisedAdam(network, self.lr, self.l1, self.weight_decay, self.clip)
            held_out = vocabulary.encode(stems(text, self.clean) for text in validation.texts)
            check = partial(_validation_loss, network, adam, padded(held_out, length), validation)
            objective = Objective(
                partial(shuffled_batches, len(train) + len(blends.first), self.batch),
                _BlendedLoss(network, ids, train, blends),
                check if len(validation) else None,
            )
            losses = train_network(network, objective, adam, "the MLP", self.epochs, self.patience)
        return MlpModel(network, vocabulary, self.clean, train.scheme, losses)

    def _read(self, train: Dataset) -> tuple[Vocabulary, Tensor, Tensor]:
        """The training rows' vocabulary, their padded ids, and the starting embeddings."""
        tokenised = [stems(text, self.clean) for text in train.texts]
        vocabulary = Vocabulary.of(tokenised)
        length = self.length or usual_length(train.texts, self.clean)
        embeddings = WordVectors(self.vectors, self.dim).embeddings(vocabulary.words)
        return vocabulary, padded(vocabulary.encode(tokenised), length), embeddings


class _BlendedLoss:
    """A batch's loss. Row numbers beyond the training rows are the blends."""

    def __init__(self, network: MlpNetwork, ids: Tensor, train: Dataset, blends: Blends) -> None:
        real = np.arange(len(train))
        first = np.concatenate([real, blends.first])
        self.network, self.ids = network, ids
        self.first = torch.tensor(first)
        self.second = torch.tensor(np.concatenate([real, blends.second]))
        self.share = torch.tensor(np.concatenate([np.zeros(len(train)), blends.share])).float()
        self.labels = torch.tensor(train.labels[first])
        self.weights = row_weights(train.weights[first])

    def __call__(self, rows: Tensor) -> Tensor:
        projected = self.network.project(self.ids[self.first[rows]])
        share = self.share[rows, None]
        if share.any():
            # The projection is linear, so blending after it is blending the embedded vectors.
            # A real row's partner becomes all padding, which costs nothing.
            partners = self.network.project(self.ids[self.second[rows]] * (share > 0))
            projected = projected.lerp(partners, share.to(projected.device))
        logits = self.network.classify(projected)
        return weighted_cross_entropy(logits, self.labels[rows], self.weights[rows])


def _validation_loss(network: MlpNetwork, adam: PenalisedAdam, ids: Tensor, data: Dataset) -> float:
    labels, weights = torch.tensor(data.labels), row_weights(data.weights)
    return weighted_cross_entropy(network.logits(ids), labels, weights).item() + adam.penalty()
