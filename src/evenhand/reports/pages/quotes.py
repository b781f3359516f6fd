"""Texts from the user's data: those wrongly flagged, and those that a method edited."""

import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import regex

from evenhand.errors import counted, listing
from evenhand.reports.pages.page import Quote, Section, Span
from evenhand.workflows.evidence import Example

if TYPE_CHECKING:
    from evenhand.methods.base import Edit

_MAX_EDITS = 20
_MAX_CHANGES = 40
_TEXT_LENGTH, _STRETCH_LENGTH = 600, 240
_FATES = {True: ["Still flagged by the new model"], False: ["No longer flagged"], None: []}


def examples_section(examples: Sequence[Example], model: str, notice: str) -> Section | None:
    if not examples:
        return None
    quotes = [
        Quote(
            _abridged(example.text, _TEXT_LENGTH),
            [
                f"Row {example.row:,}",
                *([listing(example.groups, 6)] if example.groups else []),
                *_FATES[example.still_flagged],
            ],
        )
        for example in examples
    ]
    about = (
        f"These texts are labelled harmless, and {model} flagged them. They are a few drawn at "
        "random from each group, so their numbers say nothing about the rates. A label can be "
        "wrong, too."
    )
    return Section("Wrongly flagged texts", [about, notice], quotes=quotes)


def edit_quotes(edits: Sequence["Edit"]) -> list[Quote]:
    """A random few of the texts that changed. They are not picked for having worked."""
    changed = [edit for edit in edits if edit.changes]
    shown = random.Random(0).sample(changed, min(len(changed), _MAX_EDITS))
    return [
        Quote(
            list(_marked(edit)),
            [f"Row {edit.row:,}", f"{counted(len(edit.changes), 'word')} replaced", _effect(edit)],
        )
        for edit in sorted(shown, key=lambda edit: edit.row)
    ]


def _effect(edit: "Edit") -> str:
    if edit.already_harmless:
        return "The guide did not flag it to begin with"
    return f"The guide {'changed' if edit.flipped else 'kept'} its decision"


def _marked(edit: "Edit") -> Iterator[Span]:
    changes, done = sorted(edit.changes), 0
    for start, end, replacement in changes[:_MAX_CHANGES]:
        yield from _abridged(edit.original[done:start], _STRETCH_LENGTH)
        yield "removed", edit.original[start:end]
        yield "added", replacement
        done = end
    if len(changes) > _MAX_CHANGES:
        yield "skipped", f" [and {counted(len(changes) - _MAX_CHANGES, 'more change')}]"
    else:
        yield from _abridged(edit.original[done:], _STRETCH_LENGTH)


def _abridged(text: str, limit: int) -> list[Span]:
    """Both ends of a long text, cut between whole characters so that no emoji falls apart."""
    characters = regex.findall(r"\X", text)
    if len(characters) <= limit:
        return [("kept", text)]
    end = limit // 3
    return [
        ("kept", "".join(characters[:end])),
        ("skipped", f" [{len(characters) - 2 * end:,} characters left out] "),
        ("kept", "".join(characters[-end:])),
    ]
