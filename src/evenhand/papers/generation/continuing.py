"""Continuing prompts, and saying which of their tokens were used."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from evenhand.data.source import DataSource
from evenhand.data.text import token_spans
from evenhand.errors import InputError
from evenhand.io.shards import TextFormat
from evenhand.io.table import Column, Table
from evenhand.io.text import read_lines
from evenhand.metrics.audit import SCHEMA
from evenhand.papers.generation.generator import Generator
from evenhand.papers.generation.language_model import MAX_TOKENS, LanguageModel, continue_prompts
from evenhand.papers.generation.training import checked_prompts
from evenhand.workflows.explain.run import Token, sensitive_words_used
from evenhand.workflows.new_columns import beside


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


@dataclass(frozen=True)
class PromptTable:
    table: Table
    prompts: Column

    @classmethod
    def of(cls, prompt: str) -> Self:
        if not prompt.strip():
            raise InputError("The prompt is empty. Give the start of a text to continue.")
        # Bytes that a terminal could not decode arrive as lone surrogates.
        prompt = prompt.encode(errors="replace").decode()
        table = Table(pl.DataFrame({"prompt": [prompt]}), "", np.arange(1))
        return cls(table, table.column("prompt", "--prompt"))

    @classmethod
    def read(cls, source: str, column: str, text_format: TextFormat) -> Self:
        if not source.lower().endswith(".txt"):
            table = DataSource(source, text_format).whole((column,))
        else:
            lines = enumerate(read_lines(Path(source), text_format.encoding), start=1)
            filled = {number: line for number, line in lines if line.strip()}
            if not filled:
                raise InputError(f"{source} is empty. Write a prompt on each line.")
            frame = pl.DataFrame({column: list(filled.values())})
            table = Table(frame, source, np.array(list(filled)))
        return cls(table, table.column(column, "--prompt"))

    def continued(self, generator: Generator, tokens: int) -> list[Continuation]:
        def place(at: int) -> str:
            source = self.table.source
            return f"{source}, row {self.table.rows[at]}: the prompt" if source else "The prompt"

        return continue_texts(generator, self.prompts.texts(), tokens, place)

    def beside(self, results: Sequence[Continuation]) -> tuple[pl.DataFrame, list[str]]:
        """The table with each row's continuation and notice, and any warnings."""
        keys = "continuation", "notice"
        columns = [pl.Series(k, [getattr(each, k) for each in results], pl.String) for k in keys]
        frame, warnings = beside(self.table.frame, columns, self.table.source)
        return frame, [*self.table.warnings, *warnings]


def continue_texts(
    generator: Generator,
    prompts: Sequence[str],
    tokens: int = MAX_TOKENS,
    place: Callable[[int], str] = lambda at: "The prompt",
) -> list[Continuation]:
    """`place` names a prompt in an error."""
    if tokens < 1:
        raise InputError(f"--max-tokens {tokens} leaves nothing to write. Pass 1 or more.")
    model = generator.model
    encoded = checked_prompts(model, prompts, tokens, place)
    gates, sensitive = generator.gates(encoded), generator.sensitive(encoded)
    texts = model.decode(continue_prompts(model, encoded, gates, tokens))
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
