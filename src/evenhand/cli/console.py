"""Results go to stdout. Notes and progress go to stderr: bars in a terminal, lines in a log."""

import io
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from evenhand.errors import InputError, first_line
from evenhand.io.files import write_json, write_text
from evenhand.progress import Advance, Display
from evenhand.report.text import printable
from evenhand.spelling import caller_warnings

if TYPE_CHECKING:
    from rich.console import RenderableType


_PIPED_WIDTH = 100
_SECONDS_UNSHOWN = 0.5
_SECONDS_UNLOGGED = 2
_SECONDS_BETWEEN_LINES = 60


@dataclass
class _Guarded:
    """A standard stream whose failure is never a traceback, nor the status of a failed gate."""

    stream: TextIO
    holds_results: bool
    failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        with self._checked():
            self.stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._checked():
            self.stream.flush()

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error
            # Python would try the unwritten text again as it exits, and change the status.
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self.stream.fileno())
        # A broken pipe only means that a reader such as `head` has seen enough.
        if self.holds_results and self.failure and not isinstance(self.failure, BrokenPipeError):
            raise InputError(
                f"Cannot write to stdout: {self.failure.strerror or first_line(self.failure)}. "
                "Send it to a place that is writable and has room."
            )


@contextmanager
def guarded_streams() -> Iterator[None]:
    # A stream that was closed when the process started is None.
    out = cast(TextIO, _Guarded(sys.stdout or io.StringIO(), holds_results=True))
    err = cast(TextIO, _Guarded(sys.stderr or io.StringIO(), holds_results=False))
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            # What a model printed before another error may still be waiting.
            with suppress(InputError):
                out.flush()


def show(view: "RenderableType") -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH, highlight=False).print(view)


def report(result: Any, json: Path | None = None, html: Path | None = None) -> None:
    """Write the files that were asked for, and then show the result of a public function."""
    write_reports(result, json, html)
    show(result)


def write_reports(result: Any, json: Path | None, html: Path | None) -> None:
    """Write the files that were asked for, and say the result's warnings."""
    if json:
        content = result.to_dict()
        if about_options := caller_warnings.get():
            content["warnings"] = [*dict.fromkeys([*about_options, *content.get("warnings", ())])]
        write_json(json, content)
    if html:
        write_text(html, result.to_html())
    warn(result.warnings)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        # Those about the options were said before the work began.
        if warning not in caller_warnings.get():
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
