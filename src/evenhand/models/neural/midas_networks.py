"""MIDAS's three networks. Each maps unpadded rows of word ids to one logit a row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from evenhand.models.neural.vocabulary import PADDING

WINDOWS = (2, 3, 4)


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
        self.members = nn.ModuleDict(
            {
                "cnn": Cnn(embeddings, sizes),
                "lstm": BiLstm(embeddings, sizes),
                "lstm_gru": BiLstmGru(embeddings, sizes),
            }
        )

    def forward(self, ids: Tensor) -> Tensor:
        """The mean of the members' probabilities."""
        logits = torch.stack([member(ids) for member in self.members.values()])
        return logits.double().sigmoid().mean(dim=0)
