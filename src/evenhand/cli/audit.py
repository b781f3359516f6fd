"""The command `audit`."""

from pathlib import Path
from typing import Any

import evenhand
from evenhand.cli import options as o
from evenhand.cli.console import report
from evenhand.cli.options import Option, command
from evenhand.errors import InputError

_TIME = "Over time"


@command(
    o.DATA,
    Option("--pred y_pred", "COL", "Audit this column of predictions."),
    Option(
        "--score scores", "COL", "Audit this column of scores, or give it to a repaired --model."
    ),
    Option("--model", "REF", f"Audit a model. {o.REF_HELP}"),
    Option(
        "--threshold",
        "X",
        "A score above this is flagged. By default a model's own rule, or 0.5.",
        type=float,
    ),
    *o.EXTERNAL_MODEL,
    *o.HOSTED,
    Option(
        "--why/--no-why", None, "Look in the texts for the causes of false positives.", default=True
    ),
    o.JSON,
    o.HTML,
    o.RAY,
    *o.GROUPING,
    o.TEXT,
    *o.label_options("y_true"),
    o.POLICY,
    o.VOTES,
    Option("--time times", "COL", "A column of dates, to test each group for a trend.", _TIME),
    Option("--every", "day|week|month", "The period. By default it fits the dates' span.", _TIME),
    Option("--date-order", "dmy|mdy|ymd", "How to read 01/02/24, if no cell shows it.", _TIME),
    *o.DESIGN,
    o.PARTLY_LABELLED,
    *o.READING,
)
def audit(json: Path | None, html: Path | None, **arguments: Any) -> None:
    """Measure how a classifier treats each group, and look for the causes."""
    from evenhand.workflows.inputs import refuse_clobbering

    if arguments["threshold"] is None:
        del arguments["threshold"]
    elif arguments["y_pred"] is not None:
        raise InputError("--threshold cuts scores. Pass it with --score or --model.")
    if arguments["model_positive"] and arguments["model"] is None:
        raise InputError("--model-positive names a model's class. Pass it with --model.")
    if not (html or arguments["why"] or arguments["model"] or arguments["infer"]):
        # Nothing would show the texts, so they need not be read.
        del arguments["texts"]
    refuse_clobbering([json, html], arguments["data"], arguments["terms"], arguments["model"])
    report(evenhand.audit(**o.without_default_label(arguments)), json, html)
