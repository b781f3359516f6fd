"""The paper's MLP: its layers, how it reads a text, and its training."""

import copy
import math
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
from torch import Tensor, nn

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning, clean
from evenhand.models.base import Blends, TrainedModel
from evenhand.models.neural import training
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.vocabulary import PADDING, Vocabulary
from evenhand.specs import require_fraction, require_not_negative, require_positive

# More bands skip more padding, but make each matrix product smaller.
_BANDS = 4

_STEMMER = PorterStemmer()
_PUNCTUATION_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation.replace("'", ""), " "))
_MIN_TEXTS_OF_A_LENGTH = 5
# The first layer grows with the length, so a few long texts must not set it.
_LONGEST_BY_DEFAULT = 512
_NO_BLENDS = Blends(np.arange(0), np.arange(0), np.zeros(0))


class _EmbedAndProject(torch.autograd.Function):
    """Equal to `embedding(ids, table, padding_idx=PADDING).flatten(1) @ weight`.

    Padding must be on the right, and its row of the table zero. Gradients are added straight into
    `table.grad` and `weight.grad`, so use `backward`, not `torch.autograd.grad`.
    """

    # About half of a batch of tweets is padding. With the longest texts first, each band of
    # positions is a plain matrix product over only the leading rows.

    @staticmethod
    def forward(context: Any, ids: Tensor, table: Tensor, weight: Tensor) -> Tensor:
        lengths, order = (ids != PADDING).sum(dim=1).sort(descending=True, stable=True)
        ids, dim = ids[order], table.shape[1]
        output = weight.new_zeros(len(ids), weight.shape[1])
        bands = []
        for rows, start, end in _bands(lengths.tolist()):
            words, part = ids[:rows, start:end].reshape(-1), slice(start * dim, end * dim)
            vectors = table.index_select(0, words).view(rows, -1)
            output[:rows].addmm_(vectors, weight[part])
            bands.append((words, vectors, part))
        context.kept = order, bands, table, weight
        return output[order.argsort()]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None, None]:
        order, bands, table, weight = context.kept
        gradient = gradients[0][order]
        # Returning gradients would make autograd allocate and add a whole table at every step.
        for each in (table, weight):
            if each.grad is None:
                each.grad = torch.zeros_like(each)
        for words, vectors, part in bands:
            leading = gradient[: len(vectors)]
            weight.grad[part].addmm_(vectors.T, leading)
            table.grad.index_add_(0, words, (leading @ weight[part].T).view(len(words), -1))
        table.grad[PADDING] = 0
        return None, None, None


def _bands(lengths: list[int]) -> list[tuple[int, int, int]]:
    """Rows, first position and end of each rectangle that together cover descending lengths."""
    step = math.ceil(len(lengths) / _BANDS)
    bands, start = [], 0
    for first in reversed(range(0, len(lengths), step)):
        if (end := lengths[first]) > start:
            bands.append((min(first + step, len(lengths)), start, end))
            start = end
    return bands


class MlpNetwork(nn.Module):
    """Embeddings, flattened; a linear layer; sigmoid; dropout; a linear layer."""

    def __init__(
        self, embeddings: Tensor, length: int, hidden: int, classes: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.length = length
        first = nn.Linear(length * embeddings.shape[1], hidden)
        self.embeddings = nn.Parameter(embeddings)
        # Inputs × outputs, so that the weights of neighbouring positions are one slice of memory.
        self.hidden_weight = nn.Parameter(first.weight.detach().T.contiguous())
        self.hidden_bias = first.bias
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden, classes)

    def forward(self, ids: Tensor) -> Tensor:
        return self.classify(self.project(ids))

    def project(self, ids: Tensor) -> Tensor:
        """The first layer before its bias, which is linear in the embedded vectors."""
        ids = ids.to(self.embeddings.device)
        output: Tensor = _EmbedAndProject.apply(ids, self.embeddings, self.hidden_weight)  # type: ignore[no-untyped-call]
        return output

    def classify(self, projected: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(torch.sigmoid(projected + self.hidden_bias)))
        return logits

    def logits(self, ids: Tensor) -> Tensor:
        """Any number of rows, in batches and without gradients."""
        return training.in_batches(lambda rows: self(ids[rows]), (ids != PADDING).sum(dim=1))


class PenalisedAdam:
    """Equal to adding `l1 * |weights|` to the loss, clipping the gradient, and a step of Adam.

    Every weight moves at every step, so the time goes on passes over memory. This makes three:
    the penalty's gradient, the norm, and a fused step that also applies the clipping.
    """

    def __init__(
        self, network: nn.Module, lr: float, l1: float, weight_decay: float, clip: float
    ) -> None:
        weights = list(network.parameters())
        self._l1, self._clip = l1, clip
        self._weights = nn.utils.parameters_to_vector(weights).detach()
        self._gradient = self._weights.grad = torch.zeros_like(self._weights)
        # The network's own tensors become views, so that each pass is one call.
        sizes = [weight.numel() for weight in weights]
        parts = torch.split(self._weights, sizes), torch.split(self._gradient, sizes)
        for weight, values, gradient in zip(weights, *parts, strict=True):
            weight.data, weight.grad = values.view_as(weight), gradient.view_as(weight)
        self._adam = torch.optim.Adam([self._weights], lr, weight_decay=weight_decay, fused=True)

    def penalty(self) -> float:
        return self._l1 * self._weights.abs().sum().item()

    def __call__(self, loss: Tensor) -> None:
        # The gradient is held in units of l1, in which the penalty's part is just the sign.
        unit = self._l1 or 1.0
        if self._l1:
            torch.sign(self._weights, out=self._gradient)
        else:
            self._gradient.zero_()
        torch.autograd.backward(loss / unit)
        divisor = self._gradient.new_ones(())
        if self._clip:
            norm = self._gradient.dot(self._gradient).sqrt() * unit
            divisor = ((norm + 1e-6) / self._clip).clamp(min=1)
        # Fused Adam divides by this as it reads, as for torch's own GradScaler, but not on MPS.
        if self._gradient.is_mps:
            self._gradient /= divisor / unit
        else:
            self._adam.grad_scale = divisor / unit  # type: ignore[attr-defined]
        self._adam.step()


def stems(text: str, cleaning: Cleaning) -> list[str]:
    return [stem for word in clean(text, cleaning).lower().split() for stem in _split_stem(word)]


def _padded_ids(texts: Sequence[str], known: Vocabulary, cleaning: Cleaning, length: int) -> Tensor:
    return training.padded(known.encode(stems(text, cleaning) for text in texts), length)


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
        ids = _padded_ids(texts, self.vocabulary, self.cleaning, self.network.length)
        return self.network.logits(ids).double().softmax(1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        tokenised = (stems(text, self.cleaning) for text in texts)
        return self.vocabulary.caveats(tokenised, self.network.length)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        training.shift_logits(network.output, self.scheme.flagged, log_odds)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        training.write_network(self.network, folder)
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

        network, vocabulary = training.read_network(folder, build), Vocabulary.read(folder)
        return cls(network, vocabulary, settings["clean"], scheme, settings["validation_losses"])


@dataclass(frozen=True)
class MlpTrainer:
    """The defaults are the paper's, except for the vectors and the cleaning."""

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
    device: training.Device = "auto"

    def __post_init__(self) -> None:
        require_positive(self, "dim", "length", "hidden", "epochs", "patience", "batch", "lr")
        require_not_negative(self, "l1", "weight_decay", "clip")
        require_fraction(self, "dropout")

    def describe(self) -> dict[str, Any]:
        vectors = WordVectors(self.vectors, self.dim)
        return {"name": "mlp", **asdict(self), "vectors": vectors.describe()}

    def features(self, train: Dataset, seed: int) -> NDArray[np.float32]:
        """Each row's flattened word vectors, as they are before training."""
        with training.seeded(seed, torch.device("cpu")):
            _, ids, embeddings = self._read(train)
        return embeddings[ids].flatten(1).numpy()

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> MlpModel:
        return self.fit_blended(train, validation, _NO_BLENDS, seed)

    def fit_blended(
        self, train: Dataset, validation: Dataset, blends: Blends, seed: int
    ) -> MlpModel:
        device = training.choose_device(self.device)
        with training.seeded(seed, device):
            vocabulary, ids, embeddings = self._read(train)
            length, classes = ids.shape[1], len(train.scheme.classes)
            network = MlpNetwork(embeddings, length, self.hidden, classes, self.dropout).to(device)
            adam = PenalisedAdam(network, self.lr, self.l1, self.weight_decay, self.clip)
            held_out = _padded_ids(validation.texts, vocabulary, self.clean, length)
            check = partial(_validation_loss, network, adam, held_out, validation)
            objective = training.Objective(
                partial(training.shuffled_batches, len(train) + len(blends.first), self.batch),
                BlendedLoss(network, ids, train, blends),
                check if len(validation) else None,
            )
            losses = training.train_network(
                network, objective, adam, "the MLP", self.epochs, self.patience
            )
        return MlpModel(network, vocabulary, self.clean, train.scheme, losses)

    def _read(self, train: Dataset) -> tuple[Vocabulary, Tensor, Tensor]:
        """The training rows' vocabulary, their padded ids, and the starting embeddings."""
        tokenised = [stems(text, self.clean) for text in train.texts]
        vocabulary = Vocabulary.of(tokenised)
        length = self.length or usual_length(train.texts, self.clean)
        embeddings = WordVectors(self.vectors, self.dim).embeddings(vocabulary.words)
        return vocabulary, training.padded(vocabulary.encode(tokenised), length), embeddings


class BlendedLoss:
    """A batch's loss. Row numbers beyond the training rows are the blends."""

    def __init__(self, network: MlpNetwork, ids: Tensor, train: Dataset, blends: Blends) -> None:
        real = np.arange(len(train))
        first = np.concatenate([real, blends.first])
        self.network, self.ids = network, ids
        self.first = torch.tensor(first)
        self.second = torch.tensor(np.concatenate([real, blends.second]))
        self.share = torch.tensor(np.concatenate([np.zeros(len(train)), blends.share])).float()
        self.labels = torch.tensor(train.labels[first])
        self.weights = training.row_weights(train.weights[first])

    def __call__(self, rows: Tensor) -> Tensor:
        projected = self.network.project(self.ids[self.first[rows]])
        share = self.share[rows, None]
        if share.any():
            # The projection is linear, so blending after it is blending the embedded vectors.
            # A real row's partner becomes all padding, which costs nothing.
            partners = self.network.project(self.ids[self.second[rows]] * (share > 0))
            projected = projected.lerp(partners, share.to(projected.device))
        logits = self.network.classify(projected)
        return training.weighted_cross_entropy(logits, self.labels[rows], self.weights[rows])


def _validation_loss(network: MlpNetwork, adam: PenalisedAdam, ids: Tensor, data: Dataset) -> float:
    return training.loss_on(data, network.logits(ids)) + adam.penalty()
