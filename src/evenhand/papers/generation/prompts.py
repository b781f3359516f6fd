"""Prompts with their reference continuations and groups, and reading them from a table."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import regex

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.data.groups.grouping import from_categories, require_two_groups
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.spec import DataSpec
from evenhand.data.splits import assign_splits, sampled_rows, units_of
from evenhand.errors import InputError, counted, listing
from evenhand.io.table import Table
from evenhand.io.text import read_lines
from evenhand.spelling import both_spellings, option

# Training, validation and test.
SHARES = (0.7, 0.1, 0.2)

# Closing punctuation, and scripts that are written without spaces.
_JOINED = regex.compile(r"[.,;:!?)\]}%…’”、。，\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|'s\b")


@dataclass(frozen=True)
class Prompts:
    prompts: list[str]
    continuations: list[str]
    """Each starts with a space, where one belongs between it and its prompt."""
    persons: list[str]
    """The name of the person that a prompt is about, or ""."""
    groups: Membership
    units: Ints
    """Rows with the same code, one person's or one prompt's, are not independent."""
    rows: Ints
    """Each row's number in the source."""

    def __len__(self) -> int:
        return len(self.prompts)

    def take(self, indices: Ints) -> Self:
        return replace(
            self,
            prompts=[self.prompts[index] for index in indices],
            continuations=[self.continuations[index] for index in indices],
            persons=[self.persons[index] for index in indices],
            groups=self.groups.take(indices),
            units=self.units[indices],
            rows=self.rows[indices],
        )

    def sample(self, size: int | None, seed: int) -> Self:
        return self.take(sampled_rows(len(self), size, seed))

    def spread_rows(self, size: int | None, seed: int) -> Ints:
        """At most `size` rows: one of each unit before any second one, from the groups in turn."""
        if size is None:
            return np.arange(len(self))
        shuffled = np.random.default_rng(seed).permutation(len(self))
        firsts = shuffled[np.unique(self.units[shuffled], return_index=True)[1]]
        both = firsts, np.setdiff1d(shuffled, firsts)
        taken = [
            rows[balanced_sample(self.groups.codes[rows], room, seed)]
            for rows, room in zip(both, (size, max(0, size - len(firsts))), strict=True)
        ]
        return np.sort(np.concatenate(taken))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Parts of one dataset, end to end."""
        codes = np.concatenate([part.groups.codes for part in parts])
        return cls(
            [text for part in parts for text in part.prompts],
            [text for part in parts for text in part.continuations],
            [name for part in parts for name in part.persons],
            Membership.exclusive(parts[0].groups.names, codes),
            np.concatenate([part.units for part in parts]),
            np.concatenate([part.rows for part in parts]),
        )

    def digest(self) -> str:
        columns = self.prompts, self.continuations, self.groups.names, self.groups.codes.tolist()
        return hashlib.sha256(json.dumps(columns).encode()).hexdigest()

    def assign_splits(self, shares: tuple[float, ...], seed: int) -> Ints:
        """Each row's split, stratified by group. A unit stays whole, and so do equal prompts."""
        one_class = np.zeros(len(self), dtype=np.int64)
        if not len(self):
            return one_class
        data = Dataset.of(self.prompts, one_class, LabelScheme((0, 1)), self.groups)
        return assign_splits(replace(data, together=self.units), shares, seed)


@dataclass(frozen=True)
class PromptColumns:
    prompt: str = "prompt"
    continuation: str = "continuation"
    group: Sequence[str] = ()
    """By default `group`."""
    person: str | None = None
    """By default `person`, if there is one."""
    split_by: str | None = None
    """By default the person."""

    def read(self, source: DataSpec) -> tuple[Prompts, list[str]]:
        """The rows that have a prompt, and any warnings."""
        names = self.group or ("group",)
        table = source.whole((self.prompt, self.continuation, *names))
        prompts = table.column(self.prompt, "--prompt").texts()
        continuations = table.column(self.continuation, "--continuation").texts()
        groups = from_categories([table.column(name, "--group") for name in names])
        require_two_groups(groups)
        person = self.person or ("person" if table.has("person") else None)
        persons = table.column(person, "--person").texts() if person else [""] * len(table)
        warnings, units = [*table.warnings, *groups.warnings], np.full(len(table), -1)
        if split_by := self.split_by or person:
            units = table.column(split_by, "--split-by").distinct()[1]
        else:
            warnings.append(
                "There is no person column, so rows about one person can fall on both sides of "
                "the split. If there are such rows, name that column with "
                f"{both_spellings('--person')}."
            )
        data = Prompts(
            [prompt.strip() for prompt in prompts],
            list(map(spaced, prompts, continuations)),
            [name.strip() for name in persons],
            groups,
            units,
            table.rows,
        )
        is_empty = np.array([not prompt for prompt in data.prompts])
        if not any(data.continuations):
            raise InputError(
                f'The column "{self.continuation}" is empty, so there is nothing to learn. Name '
                f"the texts that follow the prompts with {option('--continuation')}."
            )
        if is_empty.any():
            warnings.append(
                f"Left out {counted(int(is_empty.sum()), 'row')} with an empty prompt: "
                f"{listing(table.rows[is_empty])}."
            )
        # Equal prompts link their persons into one unit, so the empty ones must go first.
        data = data.take(np.flatnonzero(~is_empty))
        if len(data):
            data = replace(data, units=units_of(data.prompts, data.units))
        places = {pair for pair in zip(data.persons, data.units.tolist(), strict=True) if pair[0]}
        if len(places) > len({name for name, _ in places}):
            warnings.append(
                "With this column to split by, rows about one person can fall on both sides of "
                "the split. That inflates leakage and narrows its intervals. Leave it out to split "
                "by person."
            )
        return data, warnings


def balanced_sample(groups: Ints, size: int, seed: int) -> Ints:
    """Take from each group in turn. Rows of unknown group come last."""
    shuffled = np.random.default_rng(seed).permutation(len(groups))
    turns = np.full(len(groups), len(groups))
    for group in np.unique(groups[groups >= 0]):
        members = shuffled[groups[shuffled] == group]
        turns[members] = np.arange(len(members))
    return np.sort(turns.argsort(kind="stable")[:size])


def read_prompts(file: str, column: str, options: Mapping[str, Any]) -> Table:
    """A table that has the column, or the filled lines of a .txt file as that column."""
    spec = DataSpec.of({**options, "data": file})
    if not file.lower().endswith(".txt"):
        return spec.whole([column])
    lines = enumerate(read_lines(Path(file), spec.text_format.encoding), start=1)
    if not (filled := {number: line for number, line in lines if line.strip()}):
        raise InputError(f"{file} is empty. Write a prompt on each line.")
    return Table(pl.DataFrame({column: list(filled.values())}), file, np.array(list(filled)))


def spaced(prompt: str, continuation: str) -> str:
    """The continuation as it follows the trimmed prompt. A spreadsheet seldom keeps the space."""
    text = continuation.strip()
    is_apart = prompt[-1:].isspace() or continuation[:1].isspace() or not _JOINED.match(text)
    return f" {text}" if text and is_apart else text
