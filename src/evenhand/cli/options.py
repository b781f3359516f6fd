"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

COLUMNS, GROUPS, SPLIT, LIMITS = "Columns and labels", "Groups", "Split", "Limits on harm"
FILES = "Reading files"
DATA_HELP = "A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, a folder or glob, or dataset:NAME."
REF_HELP = "A saved folder, `hf:NAME`, `python:module:attribute` or a skops file."


def option(metavar: str, description: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel=panel)


Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
Ref = Annotated[str, typer.Argument(metavar="REF", help=REF_HELP)]
OutFolder = Annotated[Path, option("DIR", "The folder to write.")]
OutFile = Annotated[Path, option("FILE", "The file to write, in the format of its extension.")]
Json = Annotated[Path | None, option("FILE", "Also write the result as JSON.")]
Html = Annotated[Path | None, option("FILE", "Also write a self-contained HTML report.")]

Text = Annotated[str, option("COL", "The column of texts.", COLUMNS)]
Label = Annotated[str, option("COL", "The column of true labels.", COLUMNS)]
Positive = Annotated[
    list[str] | None, option("VALUE", "A label that means flagged. Repeatable.", COLUMNS)
]
LabelThreshold = Annotated[
    float | None, option("X", "The labels are shares of votes: X or more means flagged.", COLUMNS)
]
Gap = Annotated[
    str | None,
    option("fpr|tpr", "The disparity. By default fpr, or tpr without a flagged label.", COLUMNS),
]

Encoding = Annotated[
    str | None, option("NAME", "A text file's encoding, such as `cp1251`, if it is misread.", FILES)
]
Delimiter = Annotated[
    str | None, option("CHAR", "What separates a CSV's cells, or `tab`, if it is misread.", FILES)
]

Group = Annotated[
    list[str] | None, option("COL", "A column of categories. Repeat it to cross columns.", GROUPS)
]
Members = Annotated[
    list[str] | None, option("COL,COL", "A 0/1 column for each group. They may overlap.", GROUPS)
]
Infer = Annotated[str | None, option("dialect|identity", "Infer groups from the texts.", GROUPS)]
Terms = Annotated[Path | None, option("FILE", "Your own terms, for --infer identity.", GROUPS)]
Minority = Annotated[
    list[str] | None, option("NAME", "A minority group, in place of the rule. Repeatable.", GROUPS)
]

ModelSpec = Annotated[
    str | None,
    option(
        "SPEC",
        "`linear`, `mlp`, `lstm`, `hf:NAME` or `python:module:attribute`, then any `,key=value`. "
        "By default the method's own, which is mostly `linear`.",
    ),
]
Budget = Annotated[
    int | None, option("N", "The most fits that `auto` may make. By default 4 for a neural model.")
]
ModelPositive = Annotated[
    list[str] | None, option("CLASS", "An external model's class that means flagged. Repeatable.")
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Load pickles and custom types, which can run any code.")
]

Test = Annotated[str | None, option("FILE", "Test on this file, and not on part of DATA.", SPLIT)]
Split = Annotated[str | None, option("COL", "Your own split: train, validation, test.", SPLIT)]
SplitBy = Annotated[str | None, option("COL", "Keep each author or thread on one side.", SPLIT)]
Seed = Annotated[int, option("N", "The seed of the split and of training.", SPLIT)]

RecallBudget = Annotated[float, option("SHARE", "How far overall recall may fall.", LIMITS)]
GroupRecallBudget = Annotated[float, option("SHARE", "How far a group's recall may fall.", LIMITS)]

Runs = Annotated[int, option("N", "How many runs, each with its own split.")]
Jobs = Annotated[int | None, option("N", "Processes. By default one a core, or 1 for `hf:`.")]
Ray = Annotated[
    str | None, option("local|ADDRESS", "Run on Ray: start it here, or join a cluster.")
]


def member_columns(members: Members) -> list[str]:
    names = (name.strip() for listed in members or () for name in listed.split(","))
    return [name for name in names if name]
