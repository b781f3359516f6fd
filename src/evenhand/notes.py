"""Warnings that count something, and can be added up across the chunks of a file."""

from collections.abc import Iterable
from typing import Self

from evenhand.errors import counted

_MOST_KEPT = 30


class CountedNote(str):
    """A sentence such as "The text is empty in 3 rows.", made from a template with one {}."""

    template: str
    number: int
    noun: str

    def __new__(cls, template: str, number: int, noun: str) -> Self:
        note = super().__new__(cls, template.format(counted(number, noun)))
        note.template, note.number, note.noun = template, number, noun
        return note

    def __getnewargs__(self) -> tuple[str, int, str]:  # type: ignore[override]
        return self.template, self.number, self.noun


def note_if_any(template: str, number: int, noun: str) -> list[str]:
    return [CountedNote(template, number, noun)] if number else []


def merged(notes: Iterable[str]) -> list[str]:
    """Each note once, with the counts summed. A flood of them is cut short, and says so."""
    found: dict[str, str] = {}
    for note in notes:
        key = note.template if isinstance(note, CountedNote) else note
        if isinstance(note, CountedNote) and isinstance(earlier := found.get(key), CountedNote):
            note = CountedNote(key, earlier.number + note.number, note.noun)
        found[key] = note
    totals = [note for note in found.values() if isinstance(note, CountedNote)]
    others = [note for note in found.values() if not isinstance(note, CountedNote)]
    rest = note_if_any("Left out here: {} more.", max(0, len(others) - _MOST_KEPT), "note")
    return [*others[:_MOST_KEPT], *totals, *rest]
