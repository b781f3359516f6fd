"""The arguments and options that several commands share.

Each is named for the keyword of the public function that takes it, so a command passes them on
as they are.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from evenhand.cli.console import warn
from evenhand.errors import shorten
from evenhand.spelling import caller_warnings

COLUMNS, GROUPS, SPLIT = "Columns and labels", "Groups", "Split"
LIMITS, FILES, SAMPLING = "Limits on harm", "Reading files", "How the rows were sampled"
DATA_HELP = "A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, a folder or glob, or dataset:NAME."
REF_HELP = (
    "A saved folder, `hf:NAME`, `python:module:attribute`, a skops file, `openai:MODEL`, "
    "`chat:MODEL,policy=FILE` or `tei:URL`."
)


class Option(click.Option):
    """An option with a heading to stand under in the help."""

    def __init__(
        self,
        names: str,
        metavar: str | None,
        description: str,
        heading: str = "Options",
        **more: Any,
    ) -> None:
        super().__init__(
            names.split(), metavar=metavar, help=description, show_default=True, **more
        )
        self.heading = heading


class Argument(click.Argument):
    def __init__(self, name: str, metavar: str, description: str, **more: Any) -> None:
        super().__init__([name], metavar=metavar, **more)
        self.heading, self.description = "Arguments", description

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return str(self.metavar), self.description


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        warnings = tuple(
            _repeated(each, times, values[each.name or ""])
            for each, times in Counter(given).items()
            if times > 1 and isinstance(each, click.Option) and not each.multiple
        )
        warn(warnings)
        token = caller_warnings.set(warnings)
        ctx.call_on_close(lambda: caller_warnings.reset(token))
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "heading", "Options")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _repeated(option: click.Option, times: int, last: object) -> str:
    flags = [*option.opts, *option.secondary_opts]
    used = flags[0 if last else -1] if option.is_flag else f'{flags[0]} "{shorten(str(last), 200)}"'
    return f"{' or '.join(flags)} was given {times} times, and only the last was used: {used}."


def command(*parameters: click.Parameter) -> Callable[[Callable[..., None]], Command]:
    """Make a command of a function, with its name and its docstring."""
    return lambda run: Command(run.__name__, callback=run, params=[*parameters], help=run.__doc__)


def _split_at_commas(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    names = (name.strip() for listed in lists for name in listed.split(","))
    return [name for name in names if name]


def label_options(keyword: str) -> list[Option]:
    """`keyword` is the function's name for the true labels."""
    return [
        Option(f"--label {keyword}", "COL", "The column of true labels.", COLUMNS, default="label"),
        Option(
            "--positive", "VALUE", "A label that means flagged. Repeatable.", COLUMNS, multiple=True
        ),
        Option(
            "--label-threshold",
            "X",
            "The labels are shares of votes: X or more means flagged.",
            COLUMNS,
            type=float,
        ),
        Option(
            "--gap",
            "fpr|tpr",
            "The disparity. By default fpr, or tpr without a flagged label.",
            COLUMNS,
        ),
        Option(
            "--minority",
            "NAME",
            "A group to set against the rest. Repeatable.",
            GROUPS,
            multiple=True,
        ),
    ]


DATA = Argument("data", "DATA", DATA_HELP)
REF = Argument("model", "REF", REF_HELP)

OUT_FOLDER = Option("--out", "DIR", "The folder to write.", type=Path, required=True)
OUT_RESUMED = Option(
    "--out", "DIR", "The folder to write. An earlier run there resumes.", type=Path, required=True
)
OUT_FILE = Option(
    "--out", "FILE", "The file to write, in the format of its extension.", type=Path, required=True
)
JSON = Option("--json", "FILE", "Also write the result as JSON.", type=Path)
HTML = Option("--html", "FILE", "Also write a self-contained HTML report.", type=Path)

TEXT = Option("--text texts", "COL", "The column of texts.", COLUMNS, default="text")
READING = (
    Option(
        "--encoding", "NAME", "A text file's encoding, such as cp1251, if it is misread.", FILES
    ),
    Option(
        "--delimiter", "CHAR", "What separates a CSV's cells, or `tab`, if it is misread.", FILES
    ),
)

GROUP = Option(
    "--group groups",
    "COL",
    "A column of categories. Repeat it to cross columns.",
    GROUPS,
    multiple=True,
)
GROUPING = (
    GROUP,
    Option(
        "--members",
        "COL,COL",
        "A 0/1 column for each group, or one column that lists each row's groups.",
        GROUPS,
        multiple=True,
        callback=_split_at_commas,
    ),
    Option("--infer", "dialect|identity", "Infer groups from the texts.", GROUPS),
    Option("--terms", "FILE", "Your own terms, for --infer identity.", GROUPS, type=Path),
)

WEIGHT = Option(
    "--weight weights", "COL", "How many rows of the traffic each row stands for.", SAMPLING
)
STRATA = Option(
    "--strata", "COL", "The parts that were sampled separately. Labels may then be blank.", SAMPLING
)
CLUSTER = Option(
    "--cluster clusters", "COL", "Authors, threads or templates whose rows are alike.", SAMPLING
)
DESIGN = (WEIGHT, STRATA, CLUSTER)
PARTLY_LABELLED = Option(
    "--partly-labelled",
    None,
    "DATA is the whole log, labelled at random within each group and decision.",
    SAMPLING,
    is_flag=True,
)
VOTES = Option(
    "--votes",
    "COL,COL",
    "A column for each annotator, or one that lists the votes. They decide, unless --label does.",
    COLUMNS,
    multiple=True,
    callback=_split_at_commas,
)


def without_default_label(arguments: dict[str, Any]) -> dict[str, Any]:
    """Beside --votes or --policy, a label column counts only if it was named."""
    source = click.get_current_context().get_parameter_source("y_true")
    is_default = source == click.core.ParameterSource.DEFAULT
    has_others = arguments["votes"] or arguments.get("policies")
    return arguments | {"y_true": None} if has_others and is_default else arguments


MODEL_SPEC = Option(
    "--model",
    "SPEC",
    "`linear`, `mlp`, `lstm`, `hf:NAME` or `python:module:attribute`, then any `,key=value`. "
    "By default the method's own, which is mostly `linear`.",
)
BUDGET = Option(
    "--budget",
    "N",
    "The most fits that `auto` may make. By default 4 for a neural model.",
    type=int,
)
EXTERNAL_MODEL = (
    Option(
        "--model-positive",
        "CLASS",
        "An external model's class that means flagged. Repeatable.",
        multiple=True,
    ),
    Option("--trust", None, "Load pickles and custom types, which can run any code.", is_flag=True),
)

HOSTED = (
    Option("--max-calls", "N", "The most requests to make to a hosted model.", type=int),
    Option("--refresh", None, "Ask a hosted model again, whatever is cached.", is_flag=True),
)
POLICY = Option(
    "--policy policies",
    "LABEL=OUTPUT[@X]",
    "A label column, then a score column or a model's category, and any threshold. Repeatable.",
    COLUMNS,
    multiple=True,
)

SPLIT_BY = Option("--split-by", "COL", "Keep each author or thread in one split.", SPLIT)
SEED = Option("--seed", "N", "The seed of the split and of training.", SPLIT, default=0)
TRAINING_DATA = (
    *GROUPING,
    TEXT,
    *label_options("labels"),
    Option("--test", "FILE", "Test on this file, and not on part of DATA.", SPLIT),
    Option("--split", "COL", "Your own split: train, validation, test.", SPLIT),
    SPLIT_BY,
    SEED,
    *READING,
)
BUDGETS = (
    Option("--recall-budget", "SHARE", "How far overall recall may fall.", LIMITS, default=0.05),
    Option(
        "--group-recall-budget", "SHARE", "How far a group's recall may fall.", LIMITS, default=0.1
    ),
)

RUNS = Option("--runs", "N", "How many runs, each with its own split.", default=10)
POOLING = (
    Option("--folds", "N", "In place of --runs: test on every row once, and pool.", type=int),
    Option("--seeds", "N", "Train each fold this many times, and average.", default=1),
)
JOBS = Option("--jobs", "N", "Processes. By default one a core, or 1 for `hf:`.", type=int)
RAY = Option("--ray", "local|ADDRESS", "Run on Ray: start it here, or join a cluster.")
