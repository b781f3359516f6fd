"""From the user's file to prompts, and the checks on a prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from evenhand.data.prompts import Prompts, spaced
from evenhand.data.reading import read_table
from evenhand.data.splits import units_of
from evenhand.errors import InputError, counted, listing
from evenhand.generation.language_model import LanguageModel
from evenhand.groups.columns import from_categories
from evenhand.workflows.inputs import require_two_groups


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

    def read(self, source: str | Path) -> tuple[Prompts, list[str]]:
        """The rows that have a prompt, and any warnings."""
        names = self.group or ("group",)
        table = read_table(source, (self.prompt, self.continuation, *names))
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
                "the split. Pass --person or --split-by if there are such rows."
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
                "the texts that follow the prompts with --continuation."
            )
        if is_empty.any():
            warnings.append(
                f"Left out {counted(int(is_empty.sum()), 'row')} with an empty prompt: "
                f"{listing(table.rows[is_empty])}."
            )
        # Only now, or the empty prompt would link everyone who has one.
        data = data.take(np.flatnonzero(~is_empty))
        if len(data):
            data = replace(data, units=units_of(data.prompts, data.units))
        return data, warnings + _scattered(data)


def _scattered(data: Prompts) -> list[str]:
    places = {place for place in zip(data.persons, data.units.tolist(), strict=True) if place[0]}
    if len(places) == len({person for person, _ in places}):
        return []
    return [
        "With this --split-by, rows about one person can fall on both sides of the split. That "
        "inflates leakage and narrows its intervals. Leave it out to split by person."
    ]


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
