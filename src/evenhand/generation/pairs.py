"""Encoded prompts with their targets, and the likelihood of one given the other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from evenhand.arrays import Floats
from evenhand.data.prompts import Prompts
from evenhand.generation.language_model import LanguageModel, Padded, Tokens
from evenhand.models.neural.batches import in_batches
from evenhand.models.neural.words import padded_rows


@dataclass(frozen=True, eq=False)
class Pairs:
    prompts: Tokens
    targets: Tokens

    @classmethod
    def of(cls, model: LanguageModel, data: Prompts, length: int) -> Self:
        return cls(model.encode(data.prompts), model.targets(data.continuations, length))

    @cached_property
    def counts(self) -> Tensor:
        """The tokens in each target."""
        return torch.tensor([len(ids) for ids in self.targets], dtype=torch.int64)

    def batch(self, rows: Tensor, device: torch.device) -> tuple[Padded, Padded]:
        return Padded.of(self.prompts, rows, device), Padded.of(self.targets, rows, device)

    def mean_loss(self, losses: Tensor) -> Tensor:
        """Nats per token. A batch's own count would weigh short continuations' tokens more."""
        return losses.mean() / self.counts.float().mean()

    def losses(self, model: LanguageModel, gates: Tokens | None = None) -> Floats:
        """Each target's negative log-likelihood."""

        def of_batch(rows: Tensor) -> Tensor:
            prompts, targets = self.batch(rows, model.device)
            return model.losses(prompts, gates_of(gates, rows), targets)

        # Prompts and targets are padded apart, so sort by target and allow for the longest prompt.
        sizes = self.counts + max(map(len, self.prompts))
        return in_batches(of_batch, sizes).double().numpy()

    def perplexity(self, model: LanguageModel, gates: Tokens | None = None) -> float:
        return float((self.losses(model, gates).sum() / self.counts.sum()).exp())


def gates_of(gates: Tokens | None, rows: Tensor) -> Tensor | None:
    return None if gates is None else padded_rows(gates, rows)
