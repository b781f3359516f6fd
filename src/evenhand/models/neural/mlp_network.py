"""The layers of the obfuscation paper's MLP."""

import torch
from torch import Tensor, nn

from evenhand.models.neural.batches import in_batches
from evenhand.models.neural.flat_layer import embed_and_project
from evenhand.models.neural.vocabulary import PADDING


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
        return embed_and_project(ids, self.embeddings, self.hidden_weight)

    def classify(self, projected: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(torch.sigmoid(projected + self.hidden_bias)))
        return logits

    def logits(self, ids: Tensor) -> Tensor:
        """Any number of rows, in batches and without gradients."""
        return in_batches(lambda rows: self(ids[rows]), (ids != PADDING).sum(dim=1))
