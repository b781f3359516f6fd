"""Results go to stdout. Notes and progress go to stderr: bars in a terminal, lines in a log."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.io.files import write_json, write_text
from evenhand.progress import Advance, Display
from evenhand.render.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


_PIPED_WIDTH = 100
_SECONDS_UNSHOWN = 0.5
_SECONDS_UNLOGGED = 2
_SECONDS_BETWEEN_LINES = 60


def show(view: "RenderableType") -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False).print(view)


def report(result: Any, json: Path | None = None, html: Path | None = None) -> None:
    """Write the files that were asked for, and then show the result of a public function."""
    if json:
        write_json(json, result.to_dict())
    if html:
        write_text(html, result.to_html())
    warn(result.warnings)
    show(result)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        say(f"Note: {warning}")


@dataclass
class _Step:
    description: str
    total: int | None
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, done: int) -> None:
        self.done += done

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def __str__(self) -> str:
        share = f": {self.done:,} of {self.total:,}" if self.total else ""
        return f"{printable(self.description)}{share} ({self.seconds:.0f} s)"


def step_display() -> Display:
    steps: list[_Step] = []

    @contextmanager
    def display(description: str, total: int | None) -> Iterator[Advance]:
        watcher = _bars if sys.stderr.isatty() else _log_lines
        steps.append(_Step(description, total))
        try:
            # The outermost step's watcher shows the steps inside it too.
            with watcher(steps) if len(steps) == 1 else nullcontext():
                yield steps[-1].advance
        finally:
            steps.pop()

    return display


@contextmanager
def _bars(steps: list[_Step]) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def draw() -> "RenderableType":
        grid = Table.grid(padding=(0, 1))
        for step in [each for each in steps[:] if each.seconds > _SECONDS_UNSHOWN]:
            grid.add_row(ProgressBar(step.total, step.done, width=20), Text(str(step)))
        return grid

    console = Console(stderr=True)
    with Live(console=console, get_renderable=draw, transient=True, redirect_stdout=False):
        yield


@contextmanager
def _log_lines(steps: list[_Step]) -> Iterator[None]:
    finished = threading.Event()

    def log() -> None:
        pause = _SECONDS_UNLOGGED
        while not finished.wait(pause):
            say("; ".join(map(str, steps[:])))
            pause = _SECONDS_BETWEEN_LINES

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
