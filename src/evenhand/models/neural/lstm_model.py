"""A bidirectional LSTM that reads the whole text."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from evenhand.arrays import Bools, Floats
from evenhand.data.labels import LabelScheme
from evenhand.models.base import TrainedModel
from evenhand.models.neural.runtime import device_of, read_network, write_network
from evenhand.models.neural.training import in_batches
from evenhand.models.neural.vocabulary import PADDING, Rows, Vocabulary, WordReader
from evenhand.scoring.model import softmax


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
        ids, mask = texts.batch(rows, device_of(self))
        return nn.functional.embedding(ids, self.vectors, PADDING), mask

    def features(self, texts: Rows, rows: Tensor) -> Tensor:
        return self.classifier.features(*self.embed(texts, rows))

    def shift(self, classes: Bools, log_odds: float) -> None:
        bias = self.classifier.output.bias
        bias.data += log_odds * torch.tensor(classes, device=bias.device)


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
        pooled = in_batches(lambda rows: self.network.features(encoded, rows), encoded.lengths)
        return pooled.double().numpy()

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.network.classifier.probabilities(self.features(texts))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.reader.caveats(texts)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        network.shift(self.scheme.flagged, log_odds)
        return replace(self, network=network)

    def with_head(self, weights: Floats, intercepts: Floats) -> Self:
        network = copy.deepcopy(self.network)
        head = {"weight": torch.tensor(weights), "bias": torch.tensor(intercepts)}
        network.classifier.output.load_state_dict(head)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        write_network(self.network, folder)
        self.reader.vocabulary.write(folder)
        return {"length": self.reader.length}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        network = read_network(folder, lambda weights: LstmNetwork(*sizes_of(weights)))
        return cls(network, WordReader(Vocabulary.read(folder), settings["length"]), scheme)
