"""The command `sample`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand.cli import options as o
from evenhand.cli.console import report, say
from evenhand.cli.options import Option, command

# The log's encoding and delimiter are not the sample's, and --positive names a label in an audit.
_NOT_FOR_THE_AUDIT = ("data", "size", "out", "favour", "seed", "positive", "encoding", "delimiter")


@command(
    o.DATA,
    Option("--size", "N", "How many rows to pick.", type=int, required=True),
    o.OUT_FILE,
    Option("--pred y_pred", "COL", "The column of predictions."),
    Option("--score scores", "COL", "The column of scores, on any scale."),
    Option("--model", "REF", f"A model to run. {o.REF_HELP}"),
    Option(
        "--threshold",
        "X",
        "A score above this is flagged. By default a model's own rule, or 0.5.",
        type=float,
    ),
    Option("--favour", "fpr|recall|both", "The rate to make most exact.", default="fpr"),
    Option("--seed", "N", "The same log and seed give the same rows.", default=0),
    *o.EXTERNAL_MODEL,
    *o.GROUPING,
    o.TEXT,
    Option(
        "--positive",
        "VALUE",
        "A prediction that means flagged. Repeatable.",
        o.COLUMNS,
        multiple=True,
    ),
    *o.READING,
)
def sample(out: Path, **arguments: Any) -> None:
    """Pick the rows of an unlabelled log that are worth labelling."""
    result = evenhand.sample(out=out, **arguments)
    report(result)
    weight, stratum = result.columns
    audit = ["evenhand", "audit", str(out), *_shared_options(), "--weight", weight]
    say(f'Label the rows of {out} from the top down, in a column "label". Then run:')
    say(f"  {shlex.join([*audit, '--strata', stratum])}")


def _shared_options() -> Iterator[str]:
    """Those that name the classifier and the groups, as they were given."""
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        is_given = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if is_given and name not in _NOT_FOR_THE_AUDIT:
            value = context.params[name]
            values = [",".join(value)] if name == "members" else value
            for each in values if parameter.multiple else [value]:
                yield from parameter.opts if each is True else [*parameter.opts, str(each)]
