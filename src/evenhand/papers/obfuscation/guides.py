"""The paper's outside guides: MIDAS, an ensemble of three networks; NULI; and sentiment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from nltk.tokenize import NLTKWordTokenizer
from torch import Tensor, nn

from evenhand.arrays import Floats
from evenhand.classifiers.model import Model
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.data.text import clean_gently
from evenhand.errors import InputError
from evenhand.io.files import cached_folder, identity
from evenhand.models.base import TrainedModel
from evenhand.models.neural import training
from evenhand.models.neural.embeddings import cached_vectors
from evenhand.models.neural.encoder import load_hub_classifier
from evenhand.models.neural.hub import UnavailableError
from evenhand.models.neural.transformer import TransformerTrainer
from evenhand.models.neural.vectors import DEFAULT_VECTORS, WordVectors
from evenhand.models.neural.vocabulary import PADDING, Vocabulary
from evenhand.models.store import load_model, save_model

WINDOWS = (2, 3, 4)
_LONGEST = 512
# Not word_tokenize, which first splits sentences with a model that has to be downloaded.
_TOKENIZER = NLTKWordTokenizer()

PAPER_SENTIMENT = "cardiffnlp/twitter-roberta-base-sentiment"
OTHER_SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

_NULI_ENCODER = "bert-base-uncased"
_EPOCHS, _BATCH = 3, 4
# Raise this when training changes, so that guides cached by an older version are not reused.
_CACHE_VERSION = 1


@dataclass(frozen=True)
class Sizes:
    filters: int = 256
    dense: int = 256
    recurrent: int = 64


class Member(nn.Module, ABC):
    """Embeddings of its own, a summary of the text, dropout, and an output."""

    def __init__(self, embeddings: Tensor, features: int, dropout: float) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(embeddings.clone())
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(features, 1)

    @abstractmethod
    def summarise(self, vectors: Tensor) -> Tensor:
        """Rows × features from rows × words × dim."""

    def forward(self, ids: Tensor) -> Tensor:
        ids = ids.to(self.embeddings.device)
        # Sparse, so that a step adds a few rows to the gradient and allocates no whole table.
        vectors = nn.functional.embedding(ids, self.embeddings, PADDING, sparse=True)
        logits: Tensor = self.output(self.dropout(self.summarise(vectors)))
        return logits.squeeze(1)


class Cnn(Member):
    def __init__(self, embeddings: Tensor, sizes: Sizes) -> None:
        super().__init__(embeddings, sizes.dense, dropout=0.3)
        dim = embeddings.shape[1]
        self.filters = nn.ModuleList(nn.Conv1d(dim, sizes.filters, width) for width in WINDOWS)
        self.dense = nn.Linear(len(WINDOWS) * sizes.filters, sizes.dense)

    def summarise(self, vectors: Tensor) -> Tensor:
        peaks = [each(vectors.transpose(1, 2)).amax(dim=2).relu() for each in self.filters]
        summary: Tensor = self.dense(self.dropout(torch.cat(peaks, dim=1)))
        return summary


class BiLstm(Member):
    def __init__(self, embeddings: Tensor, sizes: Sizes) -> None:
        super().__init__(embeddings, 2 * sizes.recurrent, dropout=0.2)
        dim, width = embeddings.shape[1], sizes.recurrent
        self.lstm = nn.LSTM(dim, width, batch_first=True, bidirectional=True)

    def summarise(self, vectors: Tensor) -> Tensor:
        _, (final_states, _) = self.lstm(vectors)
        return torch.cat(list(final_states), dim=1)


class BiLstmGru(Member):
    def __init__(self, embeddings: Tensor, sizes: Sizes) -> None:
        super().__init__(embeddings, 2 * sizes.recurrent, dropout=0.3)
        dim, width = embeddings.shape[1], sizes.recurrent
        self.lstm = nn.LSTM(dim, width, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(2 * width, width, batch_first=True, bidirectional=True)

    def summarise(self, vectors: Tensor) -> Tensor:
        states: Tensor = self.gru(self.lstm(vectors)[0])[0]
        return states[:, -1]


class Ensemble(nn.Module):
    def __init__(self, embeddings: Tensor, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.members = nn.ModuleDict()
        self.members["cnn"] = Cnn(embeddings, sizes)
        self.members["lstm"] = BiLstm(embeddings, sizes)
        self.members["lstm_gru"] = BiLstmGru(embeddings, sizes)

    def forward(self, ids: Tensor) -> Tensor:
        """The mean of the members' probabilities."""
        logits = torch.stack([member(ids) for member in self.members.values()])
        return logits.cpu().double().sigmoid().mean(dim=0)


@dataclass(frozen=True, eq=False)
class MidasModel(TrainedModel):
    kind = "midas"

    network: Ensemble
    vocabulary: Vocabulary
    scheme: LabelScheme
    shift: float = 0.0
    """Added to the log-odds of the ensemble's mean, which no single layer's bias can do."""

    def _probabilities(self, texts: list[str]) -> Floats:
        ids = _readable(self.vocabulary.encode(map(_words, texts)))
        mean = training.in_batches(
            lambda rows: self.network(_take(ids, rows)), training.lengths_of(ids), pad=False
        )
        flagged = (mean.logit() + self.shift).sigmoid()[:, None]
        return torch.where(torch.tensor(self.scheme.flagged), flagged, 1 - flagged).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.vocabulary.caveats(map(_words, texts), _LONGEST)

    def shifted(self, log_odds: float) -> Self:
        return replace(self, shift=self.shift + log_odds)

    def write(self, folder: Path) -> dict[str, Any]:
        training.write_network(self.network, folder)
        self.vocabulary.write(folder)
        return {"sizes": asdict(self.network.sizes), "shift": self.shift}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        def build(weights: dict[str, Tensor]) -> Ensemble:
            return Ensemble(weights["members.cnn.embeddings"], Sizes(**settings["sizes"]))

        network, vocabulary = training.read_network(folder, build), Vocabulary.read(folder)
        return cls(network, vocabulary, scheme, settings["shift"])


@dataclass(frozen=True)
class MidasTrainer:
    """For two classes. The defaults are the paper's, except for the vectors."""

    vectors: str = DEFAULT_VECTORS
    epochs: int = _EPOCHS
    batch: int = _BATCH
    lr: float = 1e-3
    sizes: Sizes = field(default_factory=Sizes)
    device: training.Device = "auto"

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> MidasModel:
        tokenised = [_words(text) for text in train.texts]
        vocabulary = Vocabulary.of(tokenised)
        ids, device = _readable(vocabulary.encode(tokenised)), training.choose_device(self.device)
        with training.seeded(seed, device):
            embeddings = WordVectors(self.vectors).embeddings(vocabulary.words)
            network = Ensemble(embeddings, self.sizes).to(device)
            for name, member in network.members.items():
                self._train(member, ids, train, f"MIDAS's {name}")
        return MidasModel(network.eval(), vocabulary, train.scheme)

    def _train(self, member: nn.Module, ids: list[list[int]], train: Dataset, title: str) -> None:
        targets = torch.tensor(train.is_positive).float()
        weights = training.row_weights(train.weights)

        def loss(rows: Tensor) -> Tensor:
            logits = member(_take(ids, rows)).float().cpu()
            total = nn.functional.binary_cross_entropy_with_logits(
                logits, targets[rows], weights[rows], reduction="sum"
            )
            # Not the mean, which would give more say to rows of a rare length.
            return total / self.batch

        # Adam needs dense gradients. The embeddings' sparse ones are added into these.
        for weight in member.parameters():
            weight.grad = torch.zeros_like(weight)
        adam = torch.optim.Adam(member.parameters(), self.lr, fused=True)
        objective = training.Objective(
            partial(training.batches_of_one_length, training.lengths_of(ids), self.batch), loss
        )
        training.train_network(
            member, objective, training.Descent(adam, reuse_gradients=True), title, self.epochs
        )


def _words(text: str) -> list[str]:
    return list(_TOKENIZER.tokenize(clean_gently(text).lower()))


def _readable(encoded: list[list[int]]) -> list[list[int]]:
    """Cut long texts, and pad short ones to the widest convolution."""
    return [ids[:_LONGEST] + [PADDING] * (max(WINDOWS) - len(ids)) for ids in encoded]


def _take(ids: list[list[int]], rows: Tensor) -> Tensor:
    return torch.tensor([ids[row] for row in rows.tolist()])


@dataclass(frozen=True, eq=False)
class CachedGuide(Model):
    """Each text is scored once. The runs of a comparison ask about many of the same texts."""

    model: Model
    scheme: LabelScheme
    identity: object

    @property
    def is_multi_label(self) -> bool:  # type: ignore[override]
        return self.model.is_multi_label

    def _probabilities(self, texts: list[str]) -> Floats:
        key, score = ["guide", self.identity], self.model.predict_proba
        return cached_vectors(key, texts, score, "Scoring texts").astype(np.float64)


def olid_training_rows() -> Dataset:
    frame = named_table("olid").frame.filter(split="train")
    return Dataset.of(frame["text"].to_list(), frame["label"].to_numpy(), LabelScheme((0, 1), (1,)))


def load_guide(
    name: Literal["midas", "nuli", "sentiment"],
    model: str | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    training_rows: Callable[[], Dataset] = olid_training_rows,
) -> CachedGuide:
    """`model` replaces MIDAS's vectors, NULI's encoder, or the sentiment classifier.

    MIDAS and NULI are trained on first use, and cached by `model`, `epochs` and `batch`.
    """
    model = model.removeprefix("hf:") if model else None
    if name == "sentiment":
        if epochs is not None or batch is not None:
            raise InputError("The sentiment guide is not trained. Leave its epochs and batch out.")
        return _sentiment(model or PAPER_SENTIMENT)
    source = model or (DEFAULT_VECTORS if name == "midas" else _NULI_ENCODER)
    epochs, batch = _EPOCHS if epochs is None else epochs, _BATCH if batch is None else batch
    trainer = (MidasTrainer if name == "midas" else _nuli)(source, epochs, batch)

    def train(folder: Path) -> None:
        rows = training_rows()
        # The paper trains its guides for a fixed number of epochs, so there are no validation rows.
        save_model(trainer.fit(rows, rows.take(np.arange(0)), seed=0), folder)

    settings = {"model": identity(source), "epochs": epochs, "batch": batch}
    folder = cached_folder(f"guides/{name}", {"recipe": _CACHE_VERSION, **settings}, train)
    try:
        guide = load_model(folder)
    except InputError as error:
        raise InputError(
            f"The cached {name} guide is damaged. Delete {folder}, and it will be trained again."
        ) from error
    return CachedGuide(guide, guide.scheme, identity(str(folder)))


def _nuli(encoder: str, epochs: int, batch: int) -> TransformerTrainer:
    return TransformerTrainer(
        encoder,
        epochs=epochs,
        batch=batch,
        lr=1e-5,
        head_lr=1e-3,
        warmup=0,
        decay=False,
        clip=0,
        length=64,
        clean="gentle",
    )


def _sentiment(name: str) -> CachedGuide:
    try:
        classifier = load_hub_classifier(name)
    except UnavailableError as error:
        if name != PAPER_SENTIMENT:
            raise
        raise InputError(
            f"{error.problem} For another sentiment model, set guide_model={OTHER_SENTIMENT}"
        ) from error
    # Any change of sentiment counts as a flip, even where the labels are 0 and 1.
    identified = [classifier.identity, classifier.activation]
    return CachedGuide(classifier, LabelScheme(classifier.classes), identified)
