"""Greedy decoding of many prompts at once, with a key/value cache."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from transformers import DynamicCache

from evenhand import progress
from evenhand.generation.language_model import LanguageModel, Padded, Tokens
from evenhand.generation.pairs import gates_of

MAX_TOKENS = 30
_ROWS_IN_A_BATCH = 64


class Decoder(Protocol):
    """A batch of texts that grow a token at a time."""

    def next_scores(self) -> Tensor:
        """Rows × vocabulary logits."""

    def extend(self, tokens: Tensor, rows: Tensor) -> None:
        """Add a token to each row, and go on with only `rows`."""


class CachedDecoder:
    def __init__(self, model: LanguageModel, prompts: Padded, gates: Tensor | None) -> None:
        self.model, self.cache = model, DynamicCache(config=model.network.config)
        self.waiting, self.mask = model.prompted(prompts, gates)

    def next_scores(self) -> Tensor:
        output = self.model.forward(self.waiting, self.mask, self.cache)
        return torch.as_tensor(output.logits[:, -1])

    def extend(self, tokens: Tensor, rows: Tensor) -> None:
        if len(rows) < len(tokens):
            self.cache.batch_select_indices(rows)
        self.waiting = self.model.embed(tokens[rows, None])
        self.mask = torch.nn.functional.pad(self.mask[rows], (0, 1), value=True)


def continue_prompts(
    model: LanguageModel, prompts: Tokens, gates: Tokens | None = None, tokens: int = MAX_TOKENS
) -> list[Tensor]:
    """Each prompt's likeliest next tokens, up to the end token or `tokens` of them."""

    def of_batch(rows: Tensor) -> list[Tensor]:
        batch = Padded.of(prompts, rows, model.device)
        decoder = CachedDecoder(model, batch, gates_of(gates, rows))
        return greedy(decoder, len(rows), tokens, model.end)

    return by_length(of_batch, prompts, _ROWS_IN_A_BATCH, "Continuing prompts")


def greedy(decoder: Decoder, size: int, tokens: int, end: int) -> list[Tensor]:
    written = torch.full((size, tokens), end)
    going = torch.arange(size)
    for position in range(tokens):
        chosen = decoder.next_scores().argmax(dim=1)
        written[going, position] = chosen.cpu()
        unfinished = (chosen != end).nonzero()[:, 0]
        if not len(going := going[unfinished.cpu()]):
            break
        decoder.extend(chosen, unfinished)
    return [row[row != end] for row in written]


def by_length(
    of_batch: Callable[[Tensor], list[Tensor]], texts: Tokens, size: int, title: str
) -> list[Tensor]:
    """Call `of_batch` on the numbers of rows of like length, and restore the rows' order."""
    found: dict[int, Tensor] = {}
    order = torch.tensor([len(ids) for ids in texts]).argsort(stable=True)
    with torch.no_grad(), progress.step(title, len(texts)) as advance:
        for rows in torch.split(order, size):
            found.update(zip(rows.tolist(), of_batch(rows), strict=True))
            advance(len(rows))
    return [found[row] for row in range(len(texts))]
