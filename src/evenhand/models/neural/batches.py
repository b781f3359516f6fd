"""Cutting rows into batches. Rows of like length go together, so that little is padding."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from evenhand import progress

_BATCHES_IN_A_POOL = 50
_TOKENS_IN_A_BATCH = 2048


def shuffled_batches(rows: int, size: int) -> list[Tensor]:
    return list(torch.split(torch.randperm(rows), size))


def batches_by_length(lengths: Tensor, size: int) -> list[Tensor]:
    """Shuffled batches, sorted only within pools so that they differ from epoch to epoch."""
    batches: list[Tensor] = []
    for pool in shuffled_batches(len(lengths), size * _BATCHES_IN_A_POOL):
        batches += torch.split(pool[lengths[pool].argsort(stable=True)], size)
    return [batches[index] for index in torch.randperm(len(batches))]


def batches_of_one_length(lengths: Tensor, size: int) -> list[Tensor]:
    """Shuffled batches that need no padding. The last of each length may be small."""
    shuffled = torch.randperm(len(lengths))
    runs = _runs_of_one_length(shuffled[lengths[shuffled].argsort(stable=True)], lengths)
    batches = [batch for run in runs for batch in torch.split(run, size)]
    return [batches[index] for index in torch.randperm(len(batches))]


def lengths_of(sequences: Sequence[Sequence[int]]) -> Tensor:
    return torch.tensor([len(sequence) for sequence in sequences], dtype=torch.int64)


def padded(sequences: Sequence[Sequence[int]], width: int, filler: int = 0) -> Tensor:
    """Rows × width, cut or filled on the right."""
    rows = [[*row[:width], *[filler] * (width - len(row))] for row in sequences]
    return torch.tensor(rows, dtype=torch.int64).reshape(len(rows), width)


def in_batches(forward: Callable[[Tensor], Tensor], lengths: Tensor, pad: bool = True) -> Tensor:
    """Call `forward` on row numbers, in batches of bounded size, and restore the rows' order.

    Without `pad`, a batch holds rows of one length only.
    """
    order = lengths.argsort(descending=True, stable=True)
    outputs = []
    with torch.no_grad(), progress.step("Scoring texts", len(order)) as advance:
        for waiting in [order] if pad else _runs_of_one_length(order, lengths):
            while len(waiting):
                size = max(1, _TOKENS_IN_A_BATCH // max(1, int(lengths[waiting[0]])))
                rows, waiting = waiting[:size], waiting[size:]
                outputs.append(forward(rows).cpu())
                advance(len(rows))
    return torch.cat(outputs)[order.argsort()]


def mean_over_batches(batch_mean: Callable[[Tensor], Tensor], lengths: Tensor, size: int) -> float:
    """The mean over all rows of what `batch_mean` gives for a batch."""
    batches = torch.split(lengths.argsort(stable=True), size)
    return sum(batch_mean(rows).item() * len(rows) for rows in batches) / len(lengths)


def _runs_of_one_length(order: Tensor, lengths: Tensor) -> list[Tensor]:
    counts = torch.unique_consecutive(lengths[order], return_counts=True)[1]
    return list(torch.split(order, counts.tolist()))
