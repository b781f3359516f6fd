"""Bidirectional LSTMs over embedded tokens and a mask. Padding is on the right."""

import torch
from torch import Tensor, nn

from evenhand.arrays import Floats
from evenhand.models.logits import softmax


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
