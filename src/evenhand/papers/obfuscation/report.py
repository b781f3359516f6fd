"""The texts that obfuscation edited, as a report shows them."""

import random
from collections.abc import Iterator, Sequence

from evenhand.errors import counted
from evenhand.methods.base import Edit
from evenhand.report.document import Quote, Span
from evenhand.report.sections import abridged

_MAX_EDITS = 20
_STRETCH_LENGTH = 240
_MAX_CHANGES = 40


def edit_quotes(edits: Sequence[Edit]) -> list[Quote]:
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


def _effect(edit: Edit) -> str:
    if edit.already_harmless:
        return "The guide did not flag it to begin with"
    return f"The guide {'changed' if edit.flipped else 'kept'} its decision"


def _marked(edit: Edit) -> Iterator[Span]:
    changes, done = sorted(edit.changes), 0
    for start, end, replacement in changes[:_MAX_CHANGES]:
        yield from abridged(edit.original[done:start], _STRETCH_LENGTH)
        yield "removed", edit.original[start:end]
        yield "added", replacement
        done = end
    if len(changes) > _MAX_CHANGES:
        yield "skipped", f" [and {counted(len(changes) - _MAX_CHANGES, 'more change')}]"
    else:
        yield from abridged(edit.original[done:], _STRETCH_LENGTH)
