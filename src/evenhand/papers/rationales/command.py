"""`evenhand sweep`."""

from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand.cli import options as o
from evenhand.cli.console import report, say
from evenhand.cli.options import Option, command
from evenhand.errors import InputError


def _numbers(_: click.Context, option: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        flag = option.opts[0]
        raise InputError(f'{flag} cannot be "{text}". Pass numbers, as in 0.5,0.7.') from error


@command(
    o.DATA,
    o.OUT_RESUMED,
    Option(
        "--tolerance", "X,X", "The tolerances to try.", default="0.3,0.7,0.9", callback=_numbers
    ),
    Option(
        "--selection", "X,X", "The selection rates to try.", default="0.4,0.7", callback=_numbers
    ),
    Option(
        "--method",
        "SPEC",
        "`rationale` or `rationale-probability`, with its other options.",
        default="rationale,gamma=0.1",
    ),
    o.MODEL_SPEC,
    *o.TRAINING_DATA,
)
def sweep(out: Path, **arguments: Any) -> None:
    """Try the rationale method at several settings, and plot what each costs and buys."""
    report(evenhand.sweep(out=out, **arguments))
    say(f"The plots and examples are in {out / 'sweep.html'}.")
