"""A causal language model whose prompts can be gated: its likelihoods, and greedy decoding."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DynamicCache

from evenhand import progress
from evenhand.arrays import Floats
from evenhand.errors import InputError
from evenhand.models.neural.hub import load_checkpoint, locate, quiet
from evenhand.models.neural.training import Device, choose_device, device_of, in_batches, lengths_of
from evenhand.models.neural.vocabulary import padded_rows
from evenhand.papers.generation.gender import words_in
from evenhand.papers.generation.prompts import Prompts

Tokens = Sequence[Tensor]
"""A value for each token of each text, such as its id or its gate."""

MAX_TOKENS = 30
# Each step of decoding reads all the weights, so a batch is as large as its cache allows.
_TOKENS_IN_A_BATCH = 16_384


@dataclass(frozen=True)
class Padded:
    """Rows × tokens ids, and the mask of real tokens."""

    ids: Tensor
    mask: Tensor

    @classmethod
    def of(cls, texts: Tokens, rows: Tensor, device: torch.device) -> Self:
        ids = padded_rows(texts, rows)
        lengths = torch.tensor([len(texts[row]) for row in rows.tolist()])
        return cls(ids.to(device), (torch.arange(ids.shape[1]) < lengths[:, None]).to(device))


@dataclass(frozen=True, eq=False)
class LanguageModel:
    network: Any
    tokenizer: Any
    longest: int
    """The most tokens that a prompt and its continuation can have together."""
    commit: str | None = None
    """The hub's commit that it was loaded from."""

    @classmethod
    def load(cls, name: str, device: Device = "auto", revision: str | None = None) -> Self:
        source = locate(name, revision)
        checkpoint = load_checkpoint(source, AutoModelForCausalLM)
        network, tokenizer = checkpoint.network.to(choose_device(device)), checkpoint.tokenizer
        # transformers puts a causal head on BERT too, which then sees the words it should predict.
        is_encoder = getattr(network.config, "is_decoder", None) is False
        if is_encoder or not checkpoint.has_head or tokenizer.eos_token_id is None:
            raise InputError(
                f"{name} is not a causal language model. Choose one that is, such as hf:gpt2."
            )
        # Given a slice of the states, a frozen layer copies its weights once for every row.
        head = network.get_output_embeddings()
        head.register_forward_pre_hook(lambda _, given: given[0].contiguous())
        return cls(network.requires_grad_(False), tokenizer, checkpoint.longest, source.commit)

    def save(self, folder: Path) -> None:
        with quiet():
            self.network.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    @property
    def device(self) -> torch.device:
        return device_of(self.network)

    @property
    def width(self) -> int:
        return int(self.network.get_input_embeddings().embedding_dim)

    @property
    def end(self) -> int:
        return int(self.tokenizer.eos_token_id)

    @cached_property
    def start(self) -> list[int]:
        """The token that the tokenizer puts before every text, if any. It has no gate."""
        return [id for id in self.tokenizer("a").input_ids[:1] if id == self.tokenizer.bos_token_id]

    def encode(self, texts: Sequence[str]) -> list[Tensor]:
        encoded = self._tokenised(texts).input_ids if texts else []
        return [torch.tensor(ids, dtype=torch.int64) for ids in encoded]

    def spans(self, text: str) -> list[tuple[int, int]]:
        return list(self._tokenised([text], return_offsets_mapping=True).offset_mapping[0])

    def decode(self, texts: Tokens) -> list[str]:
        return [self.tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in texts]

    def spells_any(self, ids: Tensor, words: frozenset[str]) -> bool:
        """Whether the text has one of the words, in any case and from any pieces."""
        return not words.isdisjoint(words_in(self.decode([ids])[0]))

    def targets(self, continuations: Sequence[str], length: int) -> list[Tensor]:
        """Each continuation's tokens and the end token, cut to `length`."""
        end = torch.tensor([self.end])
        return [torch.cat([ids, end])[:length] for ids in self.encode(continuations)]

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.network.get_input_embeddings()(ids)
        return embedded

    def prompted(self, prompts: Padded, gates: Tensor | None) -> tuple[Tensor, Tensor]:
        """Gated embeddings and their mask, padded on the left so that all rows end together.

        The network adds positions afterwards, so a shut token still fills its place.
        """
        embedded = self.embed(prompts.ids)
        if gates is not None:
            embedded = embedded * gates.to(embedded)[..., None]
        start = prompts.ids.new_tensor(self.start).expand(len(embedded), -1)
        embedded = torch.cat([self.embed(start), embedded], dim=1)
        mask = torch.cat([torch.ones_like(start, dtype=torch.bool), prompts.mask], dim=1)
        order = mask.int().argsort(dim=1, stable=True)
        return embedded.take_along_dim(order[..., None], dim=1), mask.gather(1, order)

    def forward(
        self, embedded: Tensor, mask: Tensor, cache: Any = None, last: int = 1, **options: Any
    ) -> Any:
        """Logits for the `last` positions. `cache` grows in place, and `mask` covers it too."""
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -embedded.shape[1] :]
        return self.network(
            inputs_embeds=embedded,
            attention_mask=mask.long(),
            position_ids=positions,
            logits_to_keep=last,
            use_cache=cache is not None,
            **{self._cache_keyword: cache},
            **options,
        )

    def logits(self, prompts: Padded, gates: Tensor | None, targets: Padded) -> Tensor:
        """Rows × tokens × vocabulary: what the model expects before each token of a target."""
        embedded, mask = self.prompted(prompts, gates)
        embedded = torch.cat([embedded, self.embed(targets.ids[:, :-1])], dim=1)
        mask, width = torch.cat([mask, targets.mask[:, :-1]], dim=1), targets.ids.shape[1]
        logits: Tensor = self.forward(embedded, mask, last=width).logits[:, -width:]
        return logits.float()

    def losses(self, prompts: Padded, gates: Tensor | None, targets: Padded) -> Tensor:
        return summed_losses(self.logits(prompts, gates, targets), targets)

    @cached_property
    def _cache_keyword(self) -> str:
        """transformers renamed it within version 5."""
        is_new = "cache" in inspect.signature(self.network.forward).parameters
        return "cache" if is_new else "past_key_values"

    def _tokenised(self, texts: Sequence[str], **options: Any) -> Any:
        # A user's "<|endoftext|>" is text, and the caller checks lengths.
        return self.tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
            **options,
        )


@dataclass(frozen=True, eq=False)
class Pairs:
    """Encoded prompts, and the continuation that each should lead to."""

    prompts: Tokens
    targets: Tokens

    @classmethod
    def of(cls, model: LanguageModel, data: Prompts, length: int) -> Self:
        return cls(model.encode(data.prompts), model.targets(data.continuations, length))

    @cached_property
    def counts(self) -> Tensor:
        """The tokens in each target."""
        return lengths_of(self.targets)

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


def summed_losses(logits: Tensor, targets: Padded) -> Tensor:
    """Each target's negative log-likelihood, summed over its tokens."""
    each = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), targets.ids.flatten(), reduction="none"
    )
    return (each.view_as(targets.ids) * targets.mask).sum(dim=1)


def checked_prompts(
    model: LanguageModel, prompts: Sequence[str], room: int, place: Callable[[int], str]
) -> list[Tensor]:
    """Encoded prompts that leave `room` tokens for a continuation. `place` names a prompt."""
    longest = model.longest - len(model.start) - room
    if longest < 1:
        raise InputError(
            f"The model reads {model.longest:,} tokens, so a continuation of {room:,} leaves none "
            "for the prompt. Ask for a shorter one."
        )
    encoded = model.encode([prompt.strip() for prompt in prompts])
    for at, ids in enumerate(encoded):
        if not len(ids):
            raise InputError(f"{place(at)} is empty. Give the start of a text to continue.")
        if len(ids) > longest:
            raise InputError(
                f"{place(at)} is too long: it has {len(ids):,} tokens, and the model reads "
                f"{longest:,} beside a continuation of {room:,}. Shorten it."
            )
    return encoded


def gates_of(gates: Tokens | None, rows: Tensor) -> Tensor | None:
    return None if gates is None else padded_rows(gates, rows)


class CachedDecoder:
    """A batch of texts that grow a token at a time."""

    def __init__(self, model: LanguageModel, prompts: Padded, gates: Tensor | None) -> None:
        self.model, self.cache = model, DynamicCache(config=model.network.config)
        self.waiting, self.mask = model.prompted(prompts, gates)

    def next_scores(self) -> Tensor:
        """Rows × vocabulary logits."""
        output = self.model.forward(self.waiting, self.mask, self.cache)
        return torch.as_tensor(output.logits[:, -1])

    def extend(self, tokens: Tensor, rows: Tensor) -> None:
        """Add a token to each row, and go on with only `rows`."""
        if len(rows) < len(tokens):
            self.cache.batch_select_indices(rows)
        self.waiting = self.model.embed(tokens[rows, None])
        self.mask = torch.nn.functional.pad(self.mask[rows], (0, 1), value=True)


def continue_prompts(
    model: LanguageModel,
    prompts: Tokens,
    gates: Tokens | None = None,
    tokens: int = MAX_TOKENS,
    banned: frozenset[str] = frozenset(),
) -> list[Tensor]:
    """Each prompt's likeliest next tokens, up to the end token or `tokens` of them."""

    def of_batch(rows: Tensor) -> list[Tensor]:
        batch = Padded.of(prompts, rows, model.device)
        return greedy(CachedDecoder(model, batch, gates_of(gates, rows)), tokens, banned)

    size = max(1, _TOKENS_IN_A_BATCH // (tokens + max(map(len, prompts))))
    return by_length(of_batch, prompts, size, "Continuing prompts")


def with_ban(
    model: LanguageModel,
    prompts: Tokens,
    gates: Tokens | None,
    written: Tokens,
    banned: frozenset[str],
) -> list[Tensor]:
    """What `written` would have been under a ban. Only rows that run into it are written again."""
    rows = [
        row
        for row, ids in enumerate(written)
        if any(model.spells_any(ids[: at + 1], banned) for at in range(len(ids)))
    ]
    if not rows:
        return list(written)
    their_prompts, their_gates = [prompts[r] for r in rows], gates and [gates[r] for r in rows]
    again = continue_prompts(model, their_prompts, their_gates, banned=banned)
    changed = dict(zip(rows, again, strict=True))
    return [changed.get(row, ids) for row, ids in enumerate(written)]


def greedy(
    decoder: CachedDecoder, tokens: int, banned: frozenset[str] = frozenset()
) -> list[Tensor]:
    """A token that would complete a banned word gives way to the next likeliest."""
    model, going = decoder.model, torch.arange(len(decoder.mask))
    written = torch.full((len(going), tokens), model.end)
    for position in range(tokens):
        scores = decoder.next_scores()
        written[going, position] = scores.argmax(dim=1).cpu()
        for at, row in enumerate(going.tolist() if banned else ()):
            # A list of banned tokens would not do: the model would spell the word from others.
            while model.spells_any(written[row, : position + 1], banned):
                scores[at, int(written[row, position])] = -torch.inf
                written[row, position] = int(scores[at].argmax())
        chosen = written[going, position]
        unfinished = (chosen != model.end).nonzero()[:, 0]
        if not len(going := going[unfinished]):
            break
        decoder.extend(chosen.to(model.device), unfinished.to(model.device))
    return [row[row != model.end] for row in written]


def by_length(
    of_batch: Callable[[Tensor], list[Tensor]], texts: Tokens, size: int, title: str
) -> list[Tensor]:
    """Call `of_batch` on the numbers of rows of similar length, and restore the rows' order."""
    found: dict[int, Tensor] = {}
    order = lengths_of(texts).argsort(stable=True)
    with torch.no_grad(), progress.step(title, len(texts)) as advance:
        for rows in torch.split(order, size):
            found.update(zip(rows.tolist(), of_batch(rows), strict=True))
            advance(len(rows))
    return [found[row] for row in range(len(texts))]


def per_token(
    forward: Callable[[Padded], Tensor], texts: Tokens, device: torch.device, size: int, title: str
) -> list[Tensor]:
    """What `forward` gives for each real token of each text, without the padding."""

    def of_batch(rows: Tensor) -> list[Tensor]:
        batch = Padded.of(texts, rows, device)
        return [row[mask] for row, mask in zip(forward(batch).cpu(), batch.mask.cpu(), strict=True)]

    return by_length(of_batch, texts, size, title)
