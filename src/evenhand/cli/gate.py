"""The command `gate`."""

from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand.cli import options as o
from evenhand.cli.console import warn, write_report
from evenhand.cli.options import Option, command

FAILED = 1


@command(
    o.DATA,
    Option("--before before_model", "REF", f"The old model. {o.REF_HELP}"),
    Option("--after after_model", "REF", "The new model."),
    Option("--before-pred before", "COL", "The old model's predictions."),
    Option("--after-pred after", "COL", "The new model's predictions."),
    Option("--before-score before_scores", "COL", "The old model's scores."),
    Option("--after-score after_scores", "COL", "The new model's scores."),
    Option("--before-threshold", "X", "The old model flags a score above this.", type=float),
    Option("--after-threshold", "X", "The new model flags a score above this.", type=float),
    Option("--match", "recall|flag-rate", "Find the new threshold that keeps this overall rate."),
    Option("--unlabelled", None, "Need no labels, and judge nothing.", is_flag=True),
    Option(
        "--policy policies",
        "LABEL=OLD[@X],NEW[@X]",
        "A column of labels, and each side's score column or category. Repeatable.",
        multiple=True,
    ),
    *o.EXTERNAL_MODEL,
    *o.HOSTED,
    Option("--before-positive", "CLASS", "As --model-positive, for the old model.", multiple=True),
    Option("--after-positive", "CLASS", "As --model-positive, for the new model.", multiple=True),
    o.JSON,
    *o.GROUPING,
    o.TEXT,
    *o.label_options("y_true"),
    o.VOTES,
    *o.DESIGN,
    o.PARTLY_LABELLED,
    Option("--max-gap", "SHARE", "Also fail if the new gap is above this.", o.LIMITS, type=float),
    Option("--max-fpr", "SHARE", "Also fail if a group's FPR is above this.", o.LIMITS, type=float),
    *o.BUDGETS,
    *o.READING,
)
def gate(json: Path | None, **arguments: Any) -> None:
    """Exit with 1 if a new model is worse than the old beyond noise. Prints Markdown."""
    from evenhand.workflows.inputs import refuse_clobbering

    inputs = (arguments[name] for name in ("data", "terms", "before_model", "after_model"))
    refuse_clobbering([json], *inputs)
    result = evenhand.gate(**o.without_default_label(arguments))
    if json:
        write_report(json, result.to_dict())
    warn(result.warnings)
    print(result, end="")
    if result.passed is False:
        raise click.exceptions.Exit(FAILED)
