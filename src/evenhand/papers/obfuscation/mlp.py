"""The paper's MLP: how it reads a text, the trained model, and its training."""

import copy
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from statistics import median_high
from typing import Any, Self

import numpy as np
import torch
from nltk.stem.porter import PorterStemmer
from numpy.typing import NDArray
from torch import Tensor

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning, clean
from evenhand.models.base import Blends, TrainedModel
from evenhand.models.neural.runtime import (
    Device,
    choose_device,
    read_network,
    seeded,
    write_network,
)
from evenhand.models.neural.training import (
    Objective,
    padded,
    row_weights,
    shuffled_batches,
    train_network,
    weighted_cross_entropy,
)
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.vocabulary import Vocabulary
from evenhand.papers.obfuscation.mlp_network import MlpNetwork, PenalisedAdam
from evenhand.specs import require_fraction, require_not_negative, require_positive

_STEMMER = PorterStemmer()
_PUNCTUATION_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation.replace("'", ""), " "))
_MIN_TEXTS_OF_A_LENGTH = 5
# The first layer grows with the length, so a few long texts must not set it.
_LONGEST_BY_DEFAULT = 512
_NO_BLENDS = Blends(np.arange(0), np.arange(0), np.zeros(0))


def stems(text: str, cleaning: Cleaning) -> list[str]:
    return [stem for word in clean(text, cleaning).lower().split() for stem in _split_stem(word)]


def usual_length(texts: Sequence[str], cleaning: Cleaning) -> int:
    """The greatest count of words that five texts share or, failing that, the median count."""
    lengths = [len(clean(text, cleaning).split()) for text in texts]
    shared = [length for length, n in Counter(lengths).items() if n >= _MIN_TEXTS_OF_A_LENGTH]
    return min(max(*shared, median_high(lengths), 1), _LONGEST_BY_DEFAULT)


@lru_cache(maxsize=1 << 18)
def _split_stem(word: str) -> tuple[str, ...]:
    # The paper stems first, so a word with punctuation attached keeps its ending.
    return tuple(_STEMMER.stem(word).translate(_PUNCTUATION_TO_SPACES).split())


@dataclass(frozen=True, eq=False)
class MlpModel(TrainedModel):
    kind = "mlp"

    network: MlpNetwork
    vocabulary: Vocabulary
    cleaning: Cleaning
    scheme: LabelScheme
    validation_losses: Sequence[float] = ()
    """One for each epoch that training ran."""

    def _probabilities(self, texts: list[str]) -> Floats:
        encoded = self.vocabulary.encode(stems(text, self.cleaning) for text in texts)
        return self.network.logits(padded(encoded, self.network.length)).double().softmax(1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        tokenised = (stems(text, self.cleaning) for text in texts)
        return self.vocabulary.caveats(tokenised, self.network.length)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        bias = network.output.bias
        bias.data += log_odds * torch.tensor(self.scheme.flagged, device=bias.device)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        write_network(self.network, folder)
        self.vocabulary.write(folder)
        return {
            "length": self.network.length,
            "clean": self.cleaning,
            "validation_losses": list(self.validation_losses),
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        def build(weights: dict[str, Tensor]) -> MlpNetwork:
            hidden, classes = len(weights["hidden_bias"]), len(scheme.classes)
            return MlpNetwork(weights["embeddings"], settings["length"], hidden, classes)

        network, vocabulary = read_network(folder, build), Vocabulary.read(folder)
        return cls(network, vocabulary, settings["clean"], scheme, settings["validation_losses"])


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
        require_fraction(self, "dropout")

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
