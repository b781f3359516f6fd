"""A bidirectional LSTM over word vectors that reads the whole text, and its trainer."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from evenhand.arrays import Floats
from evenhand.classifiers.model import softmax
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.models.base import AdversaryPlan, TrainedModel, VectorEdit
from evenhand.models.neural import training
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.vocabulary import FIRST_WORD, PADDING, Rows, Vocabulary, WordReader
from evenhand.specs import require_fraction, require_not_negative, require_positive

_DEFAULT_DIM = 64
# A network learns more slowly on frozen vectors, so it gets this many times the epochs.
_FROZEN_EPOCH_FACTOR = 2


class BiLstm(nn.Module):
    """Padding changes no output, though nothing is packed: packing is several times slower."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.onward = nn.LSTM(dim, hidden, batch_first=True)
        self.backward = nn.LSTM(dim, hidden, batch_first=True)

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """Rows × tokens × twice `hidden`."""
        mirror = _mirror(mask)

        def mirrored(tokens: Tensor) -> Tensor:
            return tokens.flatten(0, 1).index_select(0, mirror).view_as(tokens)

        backward = mirrored(self.backward(mirrored(embedded))[0])
        return torch.cat([self.onward(embedded)[0], backward], dim=2)


class LstmClassifier(nn.Module):
    def __init__(self, dim: int, hidden: int, classes: int, dropout: float = 0) -> None:
        super().__init__()
        self.lstm = BiLstm(dim, hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(2 * hidden, classes)

    def features(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """Each state's highest value over the text. An LSTM's states are above −1."""
        states: Tensor = self.lstm(embedded, mask)
        return states.masked_fill(~mask[..., None], -1).max(dim=1).values

    def classify(self, features: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(features))
        return logits

    def probabilities(self, features: Floats) -> Floats:
        weights, intercepts = (each.numpy(force=True) for each in self.output.parameters())
        return softmax(features @ weights.T + intercepts)

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        return self.classify(self.features(embedded, mask))


def _mirror(mask: Tensor) -> Tensor:
    """Flat positions that reverse each row's real tokens and leave its padding at the end."""
    rows, width = mask.shape
    positions = torch.arange(width, device=mask.device)
    within = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - positions, positions)
    return (within + width * torch.arange(rows, device=mask.device)[:, None]).flatten()


class LstmNetwork(nn.Module):
    def __init__(
        self, vectors: Tensor, hidden: int, classes: int, dropout: float = 0, tune: bool = False
    ) -> None:
        super().__init__()
        self.vectors = nn.Parameter(vectors, requires_grad=tune)
        self.classifier = LstmClassifier(vectors.shape[1], hidden, classes, dropout)

    def embed(self, texts: Rows, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's embedded tokens, and its mask."""
        ids, mask = texts.batch(rows, training.device_of(self))
        return nn.functional.embedding(ids, self.vectors, PADDING), mask

    def features(self, texts: Rows, rows: Tensor) -> Tensor:
        return self.classifier.features(*self.embed(texts, rows))


def sizes_of(weights: dict[str, Tensor]) -> tuple[Tensor, int, int]:
    """The vectors, hidden size and class count of a saved LstmNetwork."""
    classes, width = weights["classifier.output.weight"].shape
    return weights["vectors"], width // 2, classes


@dataclass(frozen=True, eq=False)
class LstmModel(TrainedModel):
    kind = "lstm"

    network: LstmNetwork
    reader: WordReader
    scheme: LabelScheme

    def features(self, texts: Sequence[str]) -> Floats:
        encoded = self.reader.rows(texts)
        pooled = training.in_batches(
            lambda rows: self.network.features(encoded, rows), encoded.lengths
        )
        return pooled.double().numpy()

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.network.classifier.probabilities(self.features(texts))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.reader.caveats(texts)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        training.shift_logits(network.classifier.output, self.scheme.flagged, log_odds)
        return replace(self, network=network)

    def with_head(self, weights: Floats, intercepts: Floats) -> Self:
        network = copy.deepcopy(self.network)
        training.set_weights(network.classifier.output, weights, intercepts)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        training.write_network(self.network, folder)
        self.reader.vocabulary.write(folder)
        return {"length": self.reader.length}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        network = training.read_network(folder, lambda weights: LstmNetwork(*sizes_of(weights)))
        return cls(network, WordReader(Vocabulary.read(folder), settings["length"]), scheme)


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded texts with their targets and weights."""

    rows: Rows
    targets: Tensor
    """Class indices, or rows × classes shares."""
    weights: Tensor

    @classmethod
    def of(cls, data: Dataset, reader: WordReader) -> Self:
        weights = training.row_weights(data.weights) if len(data) else torch.ones(0)
        return cls(reader.rows(data.texts), torch.tensor(data.labels), weights)

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        return training.weighted_cross_entropy(logits, self.targets[rows], self.weights[rows])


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
    device: training.Device = "auto"

    def __post_init__(self) -> None:
        require_positive(
            self, "dim", "length", "hidden", "epochs", "patience", "batch", "lr", "min_steps"
        )
        require_not_negative(self, "weight_decay", "clip")
        require_fraction(self, "dropout")

    def describe(self) -> dict[str, Any]:
        return {"name": "lstm", **asdict(self), "vectors": self.word_vectors.describe()}

    def fit(
        self, train: Dataset, validation: Dataset, seed: int, edit: VectorEdit | None = None
    ) -> LstmModel:
        def loss(examples: Examples, rows: Tensor) -> Tensor:
            return examples.loss(network.classifier(*network.embed(examples.rows, rows)), rows)

        reader = WordReader.of(train.texts, self.length)
        with training.seeded(seed, training.choose_device(self.device)):
            vectors = self.embeddings(reader)
            if edit is not None:
                edited = edit(reader.vocabulary.words, vectors[FIRST_WORD:].double().numpy())
                vectors[FIRST_WORD:] = torch.tensor(edited)
            network = self._network(vectors, train)
            examples = Examples.of(train, reader), Examples.of(validation, reader)
            self.train(network, loss, examples, "the LSTM")
        return LstmModel(network, reader, train.scheme)

    def fit_on_vectors(
        self, train: Dataset, validation: Dataset, edit: VectorEdit, seed: int
    ) -> LstmModel:
        factor = _FROZEN_EPOCH_FACTOR if self.tune else 1
        frozen = replace(
            self, tune=False, epochs=factor * self.epochs, patience=factor * self.patience
        )
        return frozen.fit(train, validation, seed, edit)

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> LstmModel:
        model = cast(LstmModel, start)
        texts = model.reader.rows(train.texts)

        def forward(rows: Tensor) -> tuple[Tensor, Tensor]:
            features = network.features(texts, rows)
            return features, network.classifier.classify(features)

        with training.seeded(seed, training.choose_device(self.device)):
            network = self._network(model.network.vectors.detach().clone(), train)
            network.load_state_dict(model.network.state_dict())
            batches = partial(texts.epoch, self.batch, self.min_steps)
            learner = training.Learner(
                network, 2 * self.hidden, batches, forward, self.descent(network)
            )
            training.train_against_adversary(learner, train, plan)
        return replace(model, network=network)

    @property
    def word_vectors(self) -> WordVectors:
        vectors = WordVectors(self.vectors, self.dim)
        return vectors if self.dim or vectors.file else WordVectors(self.vectors, _DEFAULT_DIM)

    def embeddings(self, reader: WordReader) -> Tensor:
        return self.word_vectors.embeddings(reader.vocabulary.words)

    def descent(self, network: nn.Module) -> training.Descent:
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        adam = torch.optim.Adam(weights, self.lr, weight_decay=self.weight_decay, fused=True)
        return training.Descent(adam, self.clip)

    def train(
        self,
        network: nn.Module,
        loss: Callable[[Examples, Tensor], Tensor],
        examples: tuple[Examples, Examples],
        title: str,
    ) -> None:
        """Train on the first examples, and keep the epoch that does best on the second."""
        train, validation = examples
        held_out = partial(loss, validation), validation.rows.lengths, 2 * self.batch
        objective = training.Objective(
            partial(train.rows.epoch, self.batch, self.min_steps),
            partial(loss, train),
            partial(training.mean_over_batches, *held_out) if validation.weights.any() else None,
        )
        training.train_network(
            network, objective, self.descent(network), title, self.epochs, self.patience
        )

    def _network(self, vectors: Tensor, train: Dataset) -> LstmNetwork:
        classes = len(train.scheme.classes)
        network = LstmNetwork(vectors, self.hidden, classes, self.dropout, self.tune)
        return network.to(training.choose_device(self.device))
