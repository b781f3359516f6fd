"""The layers of the paper's MLP, and their optimiser."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from evenhand.models.neural.training import in_batches
from evenhand.models.neural.vocabulary import PADDING

# More bands skip more padding, but make each matrix product smaller.
_BANDS = 4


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
        return in_batches(lambda rows: self(ids[rows]), (ids != PADDING).sum(dim=1))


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
        # Fused Adam divides by this as it reads. It is how torch's own GradScaler unscales.
        self._adam.grad_scale = divisor / unit  # type: ignore[attr-defined]
        self._adam.step()
