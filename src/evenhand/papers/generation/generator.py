"""A frozen language model with gates and a ban: what it writes, and which tokens it used."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from evenhand.data.text import token_spans
from evenhand.errors import InputError
from evenhand.models.neural.vocabulary import padded_rows
from evenhand.papers.generation import language_model
from evenhand.papers.generation.bias import BiasModel, TokenJudge, extractor_input
from evenhand.papers.generation.gender import GENDERED_WORDS
from evenhand.papers.generation.language_model import LanguageModel, Padded, Tokens, per_token
from evenhand.papers.generation.settings import WITH_BAN, WITH_GATES
from evenhand.papers.rationales.gates import Constraint, Extractor, HardKuma, rerank, with_marks
from evenhand.report.tokens import Token, sensitive_words_used
from evenhand.spelling import option
from evenhand.stats.audit import SCHEMA

_CONTEXT_CAVEAT = (
    "The gates see the whole prompt, so a word that is not used can still sway the continuation, "
    "by changing the other words' gates."
)
_ROWS_IN_A_BATCH = 256


@dataclass(frozen=True, eq=False)
class Generator:
    model: LanguageModel
    bias: BiasModel
    task: Extractor
    tolerance: float
    is_gated: bool = True
    """Whether it uses the task extractor. An evaluation runs that extractor in any case."""
    banned: frozenset[str] = frozenset()
    """Words that it never writes."""

    def as_system(self, name: str) -> Self:
        banned = self.words_to_ban if name in WITH_BAN else frozenset()
        return replace(self, is_gated=name in WITH_GATES, banned=banned)

    @property
    def words_to_ban(self) -> frozenset[str]:
        """A stored generator keeps the list that it was chosen with."""
        return self.banned or GENDERED_WORDS

    @property
    def caveats(self) -> tuple[str, ...]:
        return (_CONTEXT_CAVEAT,) if self.is_gated and self.task.context else ()

    def write(self, prompts: Tokens, tokens: int = language_model.MAX_TOKENS) -> list[str]:
        gates = self.gates(prompts) if self.is_gated else None
        written = language_model.continue_prompts(self.model, prompts, gates, tokens, self.banned)
        return self.model.decode(written)

    def gates(self, prompts: Tokens) -> list[Tensor]:
        return _per_token(self.model, lambda *batch: self.gate(*batch)[0], prompts)

    def gate(self, embedded: Tensor, mask: Tensor) -> tuple[Tensor, HardKuma]:
        """A batch's gates and their distributions."""
        if isinstance(self.bias, TokenJudge):
            marks = Constraint(self.tolerance, 0).is_sensitive(self.bias.energies(embedded, mask))
            embedded = with_marks(embedded, marks)
        return self.task.gates(embedded, mask)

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


def task_extractor(model: LanguageModel, bias: BiasModel, hidden: int, context: bool) -> Extractor:
    """An untrained one. Beside a `TokenJudge`, it is also told which tokens are sensitive."""
    return Extractor(model.width + isinstance(bias, TokenJudge), hidden, context).to(model.device)


def bias_energies(model: LanguageModel, bias: BiasModel, prompts: Tokens) -> list[Tensor]:
    return _per_token(model, bias.energies, prompts)


def _per_token(
    model: LanguageModel, forward: Callable[[Tensor, Tensor], Tensor], prompts: Tokens
) -> list[Tensor]:
    def of_batch(batch: Padded) -> Tensor:
        return forward(extractor_input(model, batch.ids), batch.mask)

    return per_token(of_batch, prompts, model.device, _ROWS_IN_A_BATCH, "Gating prompts")


@dataclass(frozen=True)
class Continuation:
    prompt: str
    continuation: str
    tokens: list[Token]
    """The prompt's."""
    warnings: tuple[str, ...] = ()

    @property
    def notice(self) -> str | None:
        if not (words := sensitive_words_used(self.tokens)):
            return None
        return (
            f"This continuation used wording that can give a group away: {words}. "
            "Review it, or reword the prompt, before you rely on it."
        )

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self), "notice": self.notice}


def continue_texts(
    generator: Generator, prompts: Sequence[str], tokens: int, place: Callable[[int], str]
) -> list[Continuation]:
    """`place` names a prompt in an error."""
    if tokens < 1:
        raise InputError(
            f"{option('--max-tokens', tokens)} leaves nothing to write. Pass 1 or more."
        )
    model = generator.model
    encoded = language_model.checked_prompts(model, prompts, tokens, place)
    texts, sensitive = generator.write(encoded, tokens), generator.sensitive(encoded)
    gates = (
        generator.gates(encoded) if generator.is_gated else [torch.ones(len(e)) for e in encoded]
    )
    return [
        Continuation(prompt, text, marked_tokens(model, prompt, *marks), generator.caveats)
        for prompt, text, *marks in zip(prompts, texts, gates, sensitive, strict=True)
    ]


def marked_tokens(
    model: LanguageModel, prompt: str, gates: Tensor, sensitive: Tensor
) -> list[Token]:
    """The prompt's words. One is used, or sensitive, if any of the model's pieces of it is."""
    indent = len(prompt) - len(prompt.lstrip())
    firsts, lasts = indent + torch.tensor(model.spans(prompt.strip())).T
    tokens = []
    for start, end in token_spans(prompt):
        pieces = (firsts < end) & (lasts > start)
        gate = (gates * pieces).max().item()
        is_sensitive = bool((sensitive & pieces).any())
        tokens.append(Token(prompt[start:end], start, end, gate, gate > 0, is_sensitive))
    return tokens
