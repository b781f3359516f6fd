"""The commands, and how the process ends."""

import gc
import io
import signal
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated, NoReturn

import typer

from evenhand import progress
from evenhand._version import __version__
from evenhand.cli.console import say, step_display
from evenhand.errors import InputError
from evenhand.options import COMMAND_LINE, called_from

BAD_INPUT, INTERRUPTED = 2, 130

_OWN = "evenhand.cli.commands"
COMMANDS = {
    **{name: f"{_OWN}:{name}" for name in ("demo", "audit", "debias", "compare", "gate")},
    "sweep": "evenhand.papers.rationales.command:sweep",
    **{name: f"{_OWN}:{name}" for name in ("predict", "explain", "groups", "serve")},
    "reproduce": "evenhand.papers.command:reproduce",
    "generate": "evenhand.papers.generation.command:app",
}


def build_app(arguments: Sequence[str]) -> typer.Typer:
    """Load only the command that is asked for, or all of them for help or a mistyped name."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_evenhand)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        if isinstance(command := resolve_name(COMMANDS[name]), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"evenhand {__version__}")
        raise typer.Exit


def _evenhand(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find which communities a text classifier treats worse, fix it, and show the evidence."""


def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    try:
        with progress.shown_on(step_display()), called_from(COMMAND_LINE):
            build_app(arguments)(list(arguments), prog_name="evenhand")
    except InputError as error:
        say(f"Error: {error}")
        return BAD_INPUT
    except MemoryError:
        say(
            "Error: The machine ran out of memory. Use fewer rows, a smaller model or fewer --jobs."
        )
        return BAD_INPUT
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            say("Interrupted. Earlier results are as they were.")
        if not isinstance(ending.code, int):
            raise
        return ending.code
    return 0


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A command imports much and frees little, so frequent collections would only cost time.
    gc.set_threshold(50_000)
    # Unwind on `kill` as on Ctrl-C, so that drafts are removed and workers stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
