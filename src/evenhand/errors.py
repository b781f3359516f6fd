"""The error that bad input raises, and the wording of errors and warnings."""

import signal
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

_MOST_KEPT = 30


class InputError(ValueError):
    """Bad input. The message names the cause and the fix.

    Examples
    --------
    >>> import evenhand
    >>> try:
    ...     evenhand.audit("toxic", "flagged", data={"is_toxic": [0, 1], "flagged": [0, 1]})
    ... except evenhand.InputError as error:
    ...     print(error)
    The data has no column "toxic". Its columns are: is_toxic, flagged. Pass y_true="is_toxic".
    """


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Join values for a message, cutting long lists and long values short."""
    return first_few([shorten(str(value)) for value in values], limit)


def first_few(names: Sequence[str], limit: int) -> str:
    """Such as "a, b and 3 more". The names stay whole."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def shorten(text: str, limit: int = 60) -> str:
    """Cut out the middle, because long names often differ only at one of their ends."""
    if len(text) <= limit:
        return text
    end = text[len(text) - limit // 3 :]
    if " " in end[: len(end) // 2]:
        end = end[end.index(" ") :]
    return f"{text[: limit - 1 - limit // 3].rstrip()}…{end}"


def counted(number: int, noun: str) -> str:
    """Give "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_line(error: BaseException) -> str:
    """What another library's error says, short enough to quote."""
    lines = str(error).strip().splitlines()
    return shorten(lines[0].rstrip("."), 300) if lines else type(error).__name__


@contextmanager
def exits_refused() -> Iterator[None]:
    """A model that calls `sys.exit()` must not choose the exit status: 0 would pass a gate."""
    try:
        yield
    except SystemExit as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        # Ray, for one, answers `kill` with sys.exit(), wherever the process happens to be.
        on_kill = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
        if any(frame.f_code is on_kill for frame, _ in frames):
            raise
        *_, place = (
            f"{frame.f_code.co_filename}, line {line}"
            for frame, line in frames
            if frame.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names
        )
        code = "" if error.code is None else shorten(repr(error.code), 300)
        raise InputError(
            f"The model called sys.exit({code}) in {place}. Remove that call or, if the file is "
            'also a script, put it under `if __name__ == "__main__":`.'
        ) from error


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
