"""Embed, flatten and multiply, without the work that padding would waste."""

import math
from typing import Any

import torch
from torch import Tensor

from evenhand.models.neural.vocabulary import PADDING

_BANDS = 4


def embed_and_project(ids: Tensor, table: Tensor, weight: Tensor) -> Tensor:
    """Equal to `embedding(ids, table, padding_idx=PADDING).flatten(1) @ weight`.

    Padding must be on the right, and its row of the table zero. Gradients are added straight into
    `table.grad` and `weight.grad`, so use `backward`, not `torch.autograd.grad`.
    """
    output: Tensor = _EmbedAndProject.apply(ids, table, weight)  # type: ignore[no-untyped-call]
    return output


class _EmbedAndProject(torch.autograd.Function):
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
