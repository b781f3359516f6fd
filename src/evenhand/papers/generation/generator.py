"""A frozen language model with the extractors that gate its prompts."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand.models.neural.vocabulary import padded_rows
from evenhand.papers.generation.language_model import LanguageModel, Padded, Tokens, by_length
from evenhand.papers.rationales.gates import Constraint, Extractor, energy, rerank

_CONTEXT_CAVEAT = (
    "The gates see the whole prompt, so a word that is not used can still sway the continuation, "
    "by changing the other words' gates."
)
_EMBEDDING_NORM = 4.0
_ROWS_IN_A_BATCH = 256


def extractor_input(model: LanguageModel, ids: Tensor) -> Tensor:
    """Embeddings of one length, about GPT-2's, so that one learning rate suits every model."""
    return _EMBEDDING_NORM * torch.nn.functional.normalize(model.embed(ids), dim=-1)


@dataclass(frozen=True, eq=False)
class Generator:
    model: LanguageModel
    bias: Extractor
    task: Extractor
    tolerance: float

    @property
    def caveats(self) -> tuple[str, ...]:
        return (_CONTEXT_CAVEAT,) if self.task.context else ()

    def gates(self, prompts: Tokens) -> list[Tensor]:
        return _per_token(self.model, lambda *batch: self.task.gates(*batch)[0], prompts)

    def sensitive(self, prompts: Tokens) -> list[Tensor]:
        energies = bias_energies(self.model, self.bias, prompts)
        return [Constraint(self.tolerance, gamma=0).is_sensitive(each) for each in energies]

    def reranked_gates(self, prompts: Tokens, keep: float) -> list[Tensor]:
        """The gates, less the most sensitive tokens', until `keep` of each prompt is left."""
        every = torch.arange(len(prompts))
        gates = padded_rows(self.gates(prompts), every)
        energies = padded_rows(bias_energies(self.model, self.bias, prompts), every)
        kept = rerank(gates, energies, Padded.of(prompts, every, gates.device).mask, keep)
        return [row[: len(ids)] for row, ids in zip(kept, prompts, strict=True)]


def sensitive_used(sensitive: Tokens, gates: Tokens) -> float | None:
    """The share of the sensitive tokens whose gate is open."""
    is_open = torch.cat(list(gates))[torch.cat(list(sensitive))] > 0
    return is_open.double().mean().item() if len(is_open) else None


def bias_energies(model: LanguageModel, bias: Extractor, prompts: Tokens) -> list[Tensor]:
    return _per_token(model, lambda *batch: energy(bias(*batch)), prompts)


def _per_token(
    model: LanguageModel, forward: Callable[[Tensor, Tensor], Tensor], prompts: Tokens
) -> list[Tensor]:
    def of_batch(rows: Tensor) -> list[Tensor]:
        batch = Padded.of(prompts, rows, model.device)
        values = forward(extractor_input(model, batch.ids), batch.mask).cpu()
        return [row[mask] for row, mask in zip(values, batch.mask.cpu(), strict=True)]

    return by_length(of_batch, prompts, _ROWS_IN_A_BATCH, "Gating prompts")
