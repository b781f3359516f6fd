"""Results go to stdout, and everything else to stderr."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.errors import InputError
from evenhand.reports.plain_text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_PIPED_WIDTH = 100


def show(view: "RenderableType") -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False).print(view)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        say(f"Note: {warning}")


def refuse_writing_into(data: str, outputs: Iterable[Path | None]) -> None:
    from evenhand.data.reading.parts import would_be_read

    for path in filter(None, outputs):
        if would_be_read(path, data):
            raise InputError(f"{path} would become a part of {data}. Write it somewhere else.")


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    taken = {Path(source).resolve() for source in inputs if source}
    for path in filter(None, outputs):
        if path.resolve() in taken and not path.is_char_device():
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())
