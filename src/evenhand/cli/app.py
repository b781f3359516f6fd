"""The commands, and how the process ends."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any, NoReturn

import click

from evenhand import progress
from evenhand._released import OldRepairWarning
from evenhand._version import __version__
from evenhand.cli.console import guarded_streams, say, step_display
from evenhand.errors import InputError, exits_refused, listing
from evenhand.spelling import COMMAND_LINE, called_from

BAD_INPUT, INTERRUPTED = 2, 130

_OWN = "evenhand.cli.commands"
COMMANDS = {
    **{name: f"{_OWN}:{name}" for name in ("demo", "sample", "merge", "audit", "gate")},
    **{name: f"{_OWN}:{name}" for name in ("repair", "debias", "compare")},
    "sweep": "evenhand.papers.command:sweep",
    **{name: f"{_OWN}:{name}" for name in ("predict", "explain", "groups", "serve")},
    "reproduce": "evenhand.papers.command:reproduce",
    "generate": "evenhand.papers.command:generate",
}


class _Commands(click.Group):
    """Loads a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return resolve_name(COMMANDS[name]) if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with exits_refused():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            # Left to click, it would put an empty line before our message.
            raise click.Abort from None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS:
            ctx.fail(f'There is no command "{args[0]}". The commands are: {listing(COMMANDS)}.')
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="evenhand %(version)s", help="Show the version.")
def app() -> None:
    """Find which communities a text classifier treats worse, fix it, and show the evidence."""


@guarded_streams()
def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    try:
        with progress.shown_on(step_display()), called_from(COMMAND_LINE):
            status = int(app.main(list(arguments), "evenhand", standalone_mode=False) or 0)
        sys.stdout.flush()
        return status
    except click.ClickException as error:
        error.show()
    except InputError as error:
        say(f"Error: {error}")
    except MemoryError:
        say(
            "Error: The machine ran out of memory. Use fewer rows, a smaller model or fewer --jobs."
        )
    except click.Abort:
        say("Interrupted. Earlier results are as they were.")
        return INTERRUPTED
    return BAD_INPUT


def _show_warning(otherwise: Callable[..., None], message: object, *more: Any) -> None:
    """Python would add a path and a line of source, which mean nothing to a command's user."""
    if isinstance(message, OldRepairWarning):
        say(f"Note: {message}")
    else:
        otherwise(message, *more)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A command imports much and frees little, so frequent collections would only cost time.
    gc.set_threshold(50_000)
    # Idle BLAS threads spin for a tenth of a second by default, on the cores that polars needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Unwind on `kill` as on Ctrl-C, so that drafts are removed and workers stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = partial(_show_warning, warnings.showwarning)
    status = run(sys.argv[1:])
    # Otherwise Python would search every imported object for garbage on its way out.
    gc.freeze()
    sys.exit(status)
