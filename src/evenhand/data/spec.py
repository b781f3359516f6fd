"""DataSpec, and the options that it is made from. Every command that reads rows takes them.

To add an option, declare it in one of the TypedDicts here, and use it in DataSpec. The help is
built from this file, so it imports the numeric libraries only once there are rows to read.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypedDict

from evenhand.errors import InputError
from evenhand.options import Option, SettingsOptions, refuse_inapplicable
from evenhand.spelling import keyword_for, option

if TYPE_CHECKING:
    from evenhand.data.design import DesignColumns
    from evenhand.data.groups.grouping import Grouping
    from evenhand.data.labelling import Labelling
    from evenhand.data.policies import Policy
    from evenhand.data.times import Calendar
    from evenhand.io.reader import Shard, TextFormat, Wanted
    from evenhand.io.table import Table

TEXT = "text"
_NAMED = "dataset:"
COLUMNS, GROUPS, SAMPLING = "Columns and labels", "Groups", "How the rows were sampled"
SPLIT, _TIME, _FILES = "Split", "Over time", "Reading files"

Data = Annotated[
    Any,
    Option(
        "DATA",
        "A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, a folder or glob, or dataset:NAME.",
        python_type="path or data frame",
        python_help="Or a pandas or polars frame, or a dict of columns. With `data`, a column may "
        "be given by its name. Without it, a column is a list, an array or a Series.",
    ),
]
Texts = Annotated[Any, Option("--text COL", 'The texts. By default the column "text".', COLUMNS)]
Labels = Annotated[
    Any, Option("--label COL", 'The true labels. By default the column "label".', COLUMNS)
]
Groups = Annotated[
    Any,
    Option(
        "--group COL",
        "Each row's group. Several columns are crossed, and so is a column with --infer.",
        GROUPS,
        repeats=True,
        replaces=("--members", "--infer", "--terms"),
    ),
]
Positive = Annotated[
    Any,
    Option(
        "--positive VALUE",
        "The labels that mean flagged. Evident ones, such as 1 beside 0, need no naming.",
        COLUMNS,
        repeats=True,
        python_type="label or list of labels",
        replaces=("--label-threshold",),
    ),
]
Negative = Annotated[
    Any,
    Option(
        "--negative VALUE",
        "A label, vote or decision that means harmless, where that is not evident.",
        COLUMNS,
        repeats=True,
        python_type="label or list of labels",
    ),
]
Missing = Annotated[
    Any,
    Option(
        "--missing VALUE",
        "A value, such as -1, that stands for no label, no vote or no answer. Blank cells, NULL "
        "and the like need no naming.",
        COLUMNS,
        repeats=True,
        python_type="value or list of values",
    ),
]
SplitBy = Annotated[
    Any,
    Option("--split-by COL", "Rows with one value, such as an author's, stay in one split.", SPLIT),
]


class FileOptions(SettingsOptions, total=False):
    encoding: Annotated[
        str | None,
        Option("--encoding NAME", "A text file's encoding, such as cp1251.", _FILES),
    ]
    delimiter: Annotated[
        str | None,
        Option("--delimiter CHAR", "What separates a CSV's cells, or `tab`.", _FILES),
    ]


class TableOptions(FileOptions, total=False):
    data: Data


class GroupOptions(TableOptions, total=False):
    members: Annotated[
        Any,
        Option(
            "--members COL,COL",
            "For groups that overlap: a 0/1 column for each, or one that lists each row's groups.",
            GROUPS,
            repeats=True,
            has_commas=True,
            replaces=("--group", "--infer", "--terms"),
        ),
    ]
    infer: Annotated[
        str | None,
        Option(
            "--infer dialect|identity",
            "Infer the groups from the texts.",
            GROUPS,
            replaces=("--group", "--members"),
        ),
    ]
    terms: Annotated[
        str | Path | None,
        Option("--terms FILE", "Your own list of terms, for --infer=identity.", GROUPS),
    ]


class RowOptions(GroupOptions, total=False):
    """For every command that reads labelled rows."""

    positive: Positive
    negative: Negative
    missing: Missing
    label_threshold: Annotated[
        float | None,
        Option(
            "--label-threshold X",
            "For labels that are shares of votes: this share or more means flagged.",
            COLUMNS,
            replaces=("--positive",),
        ),
    ]
    votes: Annotated[
        Any,
        Option(
            "--votes COL,COL",
            "A column for each annotator, or one that lists each row's votes. Unless --label is "
            "given, a row should be flagged if half of its votes say so, or the share in "
            "--label-threshold.",
            COLUMNS,
            repeats=True,
            has_commas=True,
        ),
    ]
    gap: Annotated[
        str | None,
        Option(
            "--gap fpr|tpr",
            "The disparity to measure. By default fpr, or tpr if no label means flagged.",
            COLUMNS,
        ),
    ]
    minority: Annotated[
        Any,
        Option(
            "--minority NAME",
            "The groups that you fear for, to set against the rest.",
            GROUPS,
            repeats=True,
        ),
    ]
    weights: Annotated[
        Any,
        Option(
            "--weight COL",
            "How many rows of the traffic each row stands for, on any scale. A file from `sample` "
            "needs neither this nor --strata.",
            SAMPLING,
            replaces=("--partly-labelled",),
        ),
    ]
    strata: Annotated[
        Any,
        Option(
            "--strata COL",
            "The parts of the traffic that were sampled separately. A label may then be blank.",
            SAMPLING,
            replaces=("--partly-labelled",),
        ),
    ]
    clusters: Annotated[
        Any,
        Option(
            "--cluster COL",
            "Authors, threads or templates, whose rows are not independent.",
            SAMPLING,
        ),
    ]
    partly_labelled: Annotated[
        bool,
        Option(
            "--partly-labelled",
            "The rows are a whole log, most of it with blank labels. Within each group and "
            "decision, the labelled rows are a random sample.",
            SAMPLING,
            default=False,
            replaces=("--weight", "--strata"),
        ),
    ]


class TimeOptions(TypedDict, total=False):
    times: Annotated[
        Any, Option("--time COL", "Each row's date, to test each group's rates for a trend.", _TIME)
    ]
    every: Annotated[
        str | None,
        Option(
            "--every day|week|month",
            "The period. By default days for up to three weeks, weeks for up to a year, and then "
            "months.",
            _TIME,
        ),
    ]
    date_order: Annotated[
        str | None,
        Option(
            "--date-order dmy|mdy|ymd",
            "How to read a date such as 01/02/24, where no other date in the column shows it.",
            _TIME,
        ),
    ]


class LanguageOptions(TypedDict, total=False):
    language: Annotated[
        Any,
        Option(
            "--language COL",
            "Each row's language. Groups are then compared within languages, and each language "
            "gets an audit of its own.",
            GROUPS,
        ),
    ]


class ProxyOptions(TypedDict, total=False):
    proxy: Annotated[
        Any,
        Option(
            "--proxy COL",
            "A cheap label that every row has, such as an LLM judge's: yes and no, its replies, "
            "or a score on any scale. It saves people's labels, and never stands in for them.",
            SAMPLING,
        ),
    ]


class HeldOutOptions(RowOptions, total=False):
    """For every command that fits a model on some rows, and judges it on others."""

    test: Annotated[
        Any,
        Option(
            "--test FILE",
            "The rows to judge on, in place of a part of the data. They have the same columns.",
            SPLIT,
            python_type="path, data frame or tuple",
            python_help="Without `data`, pass a tuple (texts, labels, groups), followed by the "
            "scores if you pass those.",
            replaces=("--split", "--folds"),
        ),
    ]
    split_by: SplitBy


class SplitOptions(HeldOutOptions, total=False):
    split: Annotated[
        Any,
        Option(
            "--split COL",
            'Your own split: "train", "validation" or "test" for each row.',
            SPLIT,
            replaces=("--test", "--folds"),
        ),
    ]


_COLUMN_KEYWORDS = [
    keyword
    for options in (SplitOptions, TimeOptions, LanguageOptions, ProxyOptions)
    for keyword, hint in options.__annotations__.items()
    if Option.of(hint).is_column
]


@dataclass(frozen=True)
class DataSpec:
    """Where the rows are, and what their columns mean. The rows have yet to be read."""

    origin: "str | Table"
    """A file, a folder or glob, a named dataset, or a table in memory, which is one chunk."""
    text_format: "TextFormat"
    columns: Mapping[str, str]
    """The column that each keyword names, such as "scores". One that was not given is absent."""
    has_table: bool
    """Whether a whole table was passed, in which "text" and "label" need no naming."""
    labelling: "Labelling"
    grouping: "Grouping"
    design: "DesignColumns"
    calendar: "Calendar | None"
    policies: Sequence["Policy"]
    gap: str | None
    minority: Sequence[str]

    def __post_init__(self) -> None:
        is_blank_unlabelled = self.design.allows_blank_labels and not self.labelling.is_absent
        if is_blank_unlabelled and self.labelling.meanings.is_harmless(""):
            raise InputError(
                "In these rows a blank label means that nobody has labelled the row yet, but "
                f"{option('--negative', '')} would count it as harmless. Fill in the blank cells "
                "that do mean harmless, and leave that option out."
            )

    @classmethod
    def of(
        cls, options: Mapping[str, Any], /, keeps_others: bool = False, sides: int = 1, **more: Any
    ) -> Self:
        """From a command's options, and `more` columns, such as `labels`, `groups` or `scores`.

        `keeps_others` keeps the columns of a frame that no option names. `sides` is how many
        classifiers each policy names.
        """
        from evenhand.data.arguments import gather, several
        from evenhand.data.design import DesignColumns
        from evenhand.data.groups.grouping import Grouping
        from evenhand.data.labelling import Labelling
        from evenhand.data.meanings import Meanings
        from evenhand.data.policies import parse_policies, policy_columns
        from evenhand.io.reader import TextFormat

        get, data = options.get, options.get("data")
        text_format = TextFormat(get("encoding"), get("delimiter"))
        policies = parse_policies(get("policies"), sides)
        given = {keyword: get(keyword) for keyword in ("texts", *_COLUMN_KEYWORDS)} | more
        if policies and given.pop("proxy") is not None:
            fix = f"Leave it out, or pass one policy's labels with {option('--label')}."
            refuse_inapplicable("--proxy", f"{option('--proxy')} speaks for one policy. {fix}")
        origin, names = gather(data, given | policy_columns(policies, data), keeps_others)
        if not any(isinstance(each, str | Path) for each in (origin, get("test"), get("add_to"))):
            _refuse_file_options(options)
        groups, members, votes = (names.pop(each, ()) for each in ("groups", "members", "votes"))
        columns = {keyword: name for keyword, (name,) in names.items()}
        weight, strata, cluster = map(columns.get, ("weights", "strata", "clusters"))
        terms = Path(options["terms"]) if get("terms") else None
        if terms and get("infer") != "identity":
            fix = f"Pass {option('--infer', 'identity')} with it."
            refuse_inapplicable("--terms", f"{option('--terms')} lists identity terms. {fix}")
            terms = None
        meanings = Meanings(*(several(get(each)) for each in ("positive", "negative", "missing")))
        return cls(
            origin,
            text_format,
            columns,
            has_table=data is not None,
            labelling=Labelling(columns.get("labels"), meanings, get("label_threshold"), votes),
            grouping=Grouping(groups, members, get("infer"), terms),
            design=DesignColumns(weight, strata, cluster, bool(get("partly_labelled"))),
            calendar=_calendar(columns.get("times"), get("every"), get("date_order")),
            policies=policies,
            gap=get("gap"),
            minority=[str(name) for name in several(get("minority"))],
        )

    @classmethod
    def at(cls, data: Any, **options: Any) -> Self:
        """As `of`, for code that has no command's options: `DataSpec.at(path, infer="dialect")`."""
        columns = {key: options.pop(key, None) for key in ("labels", "groups", "scores")}
        return cls.of({"data": data, **options}, True, **columns)

    @property
    def name(self) -> str:
        """Empty for rows that were passed in Python."""
        return self.origin if isinstance(self.origin, str) else self.origin.source

    @property
    def text(self) -> str:
        return self.columns.get("texts", TEXT)

    @property
    def proxy(self) -> str | None:
        """The column of cheap labels, if there is one."""
        return self.columns.get("proxy")

    @property
    def language(self) -> str | None:
        """The column of languages, if there is one."""
        return self.columns.get("language")

    @property
    def has_texts(self) -> bool:
        return self.has_table or "texts" in self.columns

    def require_texts(self) -> str:
        """The texts' column, for work that cannot do without them."""
        if not self.has_texts:
            raise InputError(_not_passed("--text"))
        return self.text

    def require_labels(self) -> None:
        from evenhand.data.labelling import NoLabelsError

        if not (self.has_table or self.labelling.is_named):
            raise NoLabelsError(_not_passed("--label"))

    def without_labels(self, refusal: Callable[[str], str]) -> Self:
        """The same rows, with no label read. `refusal` gives the error for a flag about labels."""
        from evenhand.data.labelling import Labelling

        labelling = self.labelling
        needing = {
            "--label": labelling.column is not None,
            "--label-threshold": labelling.threshold is not None,
            "--votes": bool(labelling.vote_columns),
            "--gap": self.gap == "tpr",
            "--partly-labelled": self.design.partly_labelled,
        }
        for flag in filter(needing.get, needing):
            refuse_inapplicable(flag, refusal(flag))
        absent = Labelling(meanings=labelling.meanings, is_absent=True)
        design = replace(self.design, partly_labelled=False)
        return replace(self, labelling=absent, design=design, gap=None)

    def by_policy(self) -> list[Self]:
        """A spec with each policy's labels or, without policies, just this one."""
        if not self.policies:
            return [self]
        if self.gap == "tpr":
            raise InputError(f"A policy flags a row or not. Leave out {option('--gap', 'tpr')}.")
        labellings = self.labelling.by_policy([each.label for each in self.policies])
        return [replace(self, labelling=each) for each in labellings]

    def as_sampled(self, rows: "Table") -> Self:
        """With the weights and strata that these rows carry, if they come from `sample`."""
        return replace(self, design=self.design.with_those_of_sample(rows))

    def shards(self) -> tuple[Sequence["Shard | Table"], list[str]]:
        """The pieces to pass to `chunks`, in order, and any warnings about them."""
        from evenhand.io.reader import find_shards

        table = self._in_memory()
        return find_shards(self.name, self.text_format) if table is None else ([table], [])

    def chunks(self, wanted: "Wanted", shard: "Shard | Table | None" = None) -> Iterator["Table"]:
        """The rows of one shard, or of all. Row numbers start again in each shard."""
        from evenhand.io.reader import Shard, read_chunks

        for each in self.shards()[0] if shard is None else [shard]:
            yield from read_chunks(each, wanted) if isinstance(each, Shard) else [each]

    def first_rows(self, names: Sequence[str]) -> "Table":
        """The first chunk, with any of these columns that it has. A pipe would lose those rows."""
        from evenhand.io.reader import Wanted

        wanted = Wanted((), names, keeps_others=False)
        if (found := next(filter(len, self.chunks(wanted)), None)) is None:
            raise self.no_rows()
        return found

    def whole(self, expected: Sequence[str] = ()) -> "Table":
        """All the rows at once. `expected` column names help to find a file's header."""
        from evenhand.io.reader import read_table

        table = self._in_memory()
        return read_table(self.name, expected, self.text_format) if table is None else table

    @property
    def is_pipe(self) -> bool:
        """A pipe can be read only once."""
        if not isinstance(self.origin, str):
            return False
        path = Path(self.origin).expanduser()
        return path.is_fifo() or path.is_char_device() or path.is_socket()

    def rereadable(self, expected: Sequence[str]) -> Self:
        """The same rows, in a form that is cheap and safe to read more than once."""
        is_held = self.is_pipe or self.name.startswith(_NAMED)
        return replace(self, origin=self.whole(expected)) if is_held else self

    def no_rows(self) -> InputError:
        from evenhand.io.reader import no_rows

        return (
            no_rows(self.name) if self.name else InputError("There are no rows. Pass one or more.")
        )

    def _in_memory(self) -> "Table | None":
        if not isinstance(self.origin, str):
            return self.origin
        if not self.origin.startswith(_NAMED):
            return None
        from evenhand.data.named import named_table

        return named_table(self.origin.removeprefix(_NAMED))


def _not_passed(flag: str) -> str:
    return f"Pass {keyword_for(flag)} with a value for each row, or data= with a table."


def _refuse_file_options(options: Mapping[str, Any]) -> None:
    for flag in (f"--{each}" for each in ("encoding", "delimiter") if options.get(each)):
        message = f"{option(flag)} says how to read a file, and these rows are in memory."
        refuse_inapplicable(flag, f"{message} Leave it out.")


def _calendar(column: str | None, every: str | None, order: str | None) -> "Calendar | None":
    if column is not None:
        from evenhand.data.times import Calendar

        return Calendar(column, every, order)
    for flag in ["--every"] * bool(every) + ["--date-order"] * bool(order):
        refuse_inapplicable(
            flag, f"{option(flag)} needs a column of dates. Pass {option('--time')} with it."
        )
    return None
