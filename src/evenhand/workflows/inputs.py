"""From the arguments of a public function to a source of rows, and what its columns mean.

Arrays become the columns of a table in memory, so that they take the same path as a file.
"""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from evenhand.data.dataset import Dataset
from evenhand.data.design import DesignColumns
from evenhand.data.groups.grouping import Grouping, are_marks
from evenhand.data.labels import (
    LabelScheme,
    classes_in,
    from_shares,
    labelled_rows,
    refuse_shares,
    threshold_warnings,
)
from evenhand.data.membership import Membership
from evenhand.data.source import DataSource
from evenhand.data.votes import Votes
from evenhand.errors import InputError, listing
from evenhand.io.files import refuse_overwriting
from evenhand.io.nested import roots_of, with_fields
from evenhand.io.reader import DETECTED, TextFormat, would_be_read
from evenhand.io.table import (
    Column,
    Table,
    any_column,
    as_column,
    as_frame,
    as_text_column,
    check_aligned,
    from_torch,
    table_in_memory,
)
from evenhand.spelling import one_of, option
from evenhand.stats.gaps import Gap

if TYPE_CHECKING:
    from evenhand.data.times import Calendar
    from evenhand.models.references import ModelReference

TEXT, LABEL = "text", "label"

Seed = int | np.random.RandomState | np.random.Generator

_MAX_CLASS_SHARE = 0.5


@dataclass(frozen=True)
class Columns:
    """What a table's columns mean, and which disparity to measure."""

    text: str = TEXT
    label: str = LABEL
    positive: Sequence[object] = ()
    grouping: Grouping = field(default_factory=Grouping)
    gap: str | None = None
    minority: Sequence[str] = ()
    label_threshold: float | None = None
    """Makes a label of a share of votes: one of this or more means flagged."""
    design: DesignColumns = field(default_factory=DesignColumns)
    votes: Votes | None = None
    calendar: "Calendar | None" = None
    label_flag: str = "--label"
    """The option that names the labels' column."""

    def __post_init__(self) -> None:
        if self.label_threshold is None:
            return
        name = option("--label-threshold")
        if not math.isfinite(self.label_threshold):
            raise InputError(f"{name} is {self.label_threshold}. Pass a number.")
        if self.positive:
            raise InputError(f"{name} says what is flagged. Leave out {option('--positive')}.")

    @property
    def label_names(self) -> list[str]:
        """The columns that the labels are read from."""
        return [*self.votes.columns] if self.votes and self.votes_decide else [self.label]

    @property
    def votes_decide(self) -> bool:
        return self.votes is not None and self.votes.share is not None

    def labels(self, table: Table) -> Column:
        if self.votes and self.votes_decide:
            labels = self.votes.labels(*self.votes.counts(table))
            return Column(labels, table.source, table.rows, table.files)
        column = table.column(self.label, self.label_flag)
        if self.label_threshold is None:
            return column
        return replace(column, values=from_shares(column, self.label_threshold))

    def threshold_warnings(self, table: Table) -> list[str]:
        if self.label_threshold is None:
            return []
        return threshold_warnings(table.column(self.label, "--label"), self.label_threshold)

    def labelled(self, table: Table) -> Table:
        """The rows that have a label, with the warnings about the labels."""
        table.column(self.text, "--text")  # Of two missing columns, name the texts' first.
        is_labelled, notes = labelled_rows(self.labels(table), self.positive)
        table = replace(table, warnings=(*table.warnings, *notes, *self.threshold_warnings(table)))
        return table if is_labelled.all() else table.take(np.flatnonzero(is_labelled))

    def dataset(self, table: Table, scheme: LabelScheme | None = None) -> Dataset:
        texts, labels = table.column(self.text, "--text"), self.labels(table)
        scheme = scheme or training_scheme(labels, self.positive)
        groups = self.grouping.of_table(table, self.text)
        return Dataset.of(texts.texts(), scheme.encode(labels), scheme, groups, table.rows)

    def gap_for(self, scheme: LabelScheme, *groups: Membership) -> Gap:
        names = list(dict.fromkeys(name for each in groups for name in each.names))
        return Gap.choose(self.gap, self.minority, scheme, names)


@dataclass(frozen=True)
class Inputs:
    source: DataSource
    names: dict[str, str]
    """The column that each argument stands for. Arguments that were None are absent."""
    grouping: Grouping
    has_defaults: bool
    """Whether the caller passed a table, in which "text" and "label" need no naming."""
    votes: tuple[str, ...] = ()
    """A column for each annotator."""

    def name(self, argument: str, default: str) -> str:
        """The column of an argument that is needed."""
        if argument not in self.names and not self.has_defaults:
            raise InputError(f"Pass {argument} with a value for each row, or data= with a table.")
        return self.names.get(argument, default)

    @property
    def text(self) -> str:
        return self.name("texts", TEXT)

    @property
    def has_texts(self) -> bool:
        return self.has_defaults or "texts" in self.names

    def columns(
        self,
        label: str,
        positive: Any,
        minority: Any,
        gap: str | None,
        label_threshold: float | None,
        partly_labelled: bool = False,
    ) -> Columns:
        """`label` is the name of the argument that holds the true labels.

        The arguments "weights", "strata" and "clusters" give the design, if they were gathered.
        """
        groups = [str(name) for name in several(minority)]
        text = self.text if self.has_texts or self.grouping.infer else TEXT
        weight, strata, cluster = map(self.names.get, ("weights", "strata", "clusters"))
        design = DesignColumns(weight, strata, cluster, partly_labelled)
        columns = Columns(text, LABEL, (), self.grouping, gap, groups, design=design)
        if self.votes and label not in self.names:
            share = 0.5 if label_threshold is None else label_threshold
            return replace(columns, votes=Votes(self.votes, several(positive), share))
        return replace(
            columns,
            label=self.name(label, LABEL),
            positive=several(positive),
            label_threshold=label_threshold,
            votes=Votes(self.votes, several(positive), None) if self.votes else None,
        )


def gather(
    data: Any,
    arguments: Mapping[str, Any],
    groups: Any = None,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    text_format: TextFormat = DETECTED,
    *,
    keeps_others: bool = False,
    votes: Any = None,
) -> Inputs:
    """Each of `arguments`, `groups` and `members` holds a value a row, or names columns of `data`.

    `keeps_others` keeps the columns of a frame that no argument names. `votes` is several columns.
    """
    given = {name: _sized(value) for name, value in arguments.items() if value is not None}
    if data is not None and not (
        _is_path(data) or isinstance(data, Mapping) or hasattr(data, "iloc")
    ):
        data = as_frame(data)
    names: dict[str, list[str]] = {}
    arrays: dict[str, Any] = {}
    for argument, value in ({"groups": groups, "members": members, "votes": votes} | given).items():
        if value is None:
            names[argument] = []
        elif data is not None and _are_names(value, data):
            names[argument] = [*several(value)]
        else:
            own = {argument: value} if argument in given else _group_columns(value, argument)
            own = {_unused(name, arrays): values for name, values in own.items()}
            names[argument], arrays = [*own], arrays | own
    group_columns = tuple(names.pop("groups")), tuple(names.pop("members"))
    grouping = Grouping(*group_columns, infer, Path(terms) if terms else None)
    voters = tuple(names.pop("votes"))
    single = {argument: _only(argument, columns) for argument, columns in names.items()}
    if _is_path(data):
        if arrays:
            raise InputError(
                f"data is a file, so {listing(arrays)} must be the name of a column in it. To pass "
                "values, read the file into a frame first."
            )
        return Inputs(DataSource(os.fspath(data), text_format), single, grouping, True, voters)
    named = [*single.values(), *grouping.columns, *voters]
    roots = [root for name in named for root in roots_of(name)]
    needed = None if keeps_others else [TEXT, LABEL, *named, *roots]
    frame = _frame(data, needed, arrays, single.get("texts"), (*grouping.columns, *voters))
    frame = with_fields(frame, named)
    return Inputs(DataSource(table_in_memory(frame)), single, grouping, data is not None, voters)


def several(value: Any) -> tuple[Any, ...]:
    """An argument that may be absent, one value or many."""
    if (value := from_torch(value)) is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def as_seed(seed: Seed | None) -> int:
    """A whole number, or one drawn from a numpy RandomState or Generator, which moves it on."""
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        # 31 bits leave room for the seeds of later runs, which count up from this one.
        return int.from_bytes(seed.bytes(4)) >> 1
    if not isinstance(seed, int | np.integer | None):
        raise InputError(f"The seed is {seed!r}. Pass a whole number, or a numpy RandomState.")
    return int(seed or 0)


def paths_among(*arguments: Any) -> list[str | Path]:
    """Those that name a file, which an output must therefore not replace."""
    return [each for each in arguments if _is_path(each)]


def refuse_clobbering(outputs: Sequence[str | Path | None], data: Any, *inputs: Any) -> None:
    """An output may neither replace an input, nor land where it would be read as more data."""
    paths = [Path(each) for each in outputs if each]
    refuse_overwriting(paths, paths_among(data, *inputs))
    for path in paths:
        if _is_path(data) and would_be_read(path, os.fspath(data)):
            raise InputError(f"{path} would become a part of {data}. Write it somewhere else.")


def training_scheme(labels: Column, positive: Sequence[object]) -> LabelScheme:
    refuse_shares(labels, positive)
    classes = classes_in(labels)
    if len(classes) < 2:
        raise InputError(
            f'{labels.title} holds only the label "{listing(classes)}", and a classifier needs '
            "two or more to learn from. Add rows with another label."
        )
    if len(classes) > max(20, _MAX_CLASS_SHARE * len(labels)):
        raise InputError(
            f"{labels.title} has {len(classes):,} different values in {len(labels):,} rows. "
            f"Pass {option('--label')} with a column of classes."
        )
    return LabelScheme.of(classes, positive)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _are_names(value: Any, data: Any) -> bool:
    """A list of strings could also be a value for each row of a frame."""
    if isinstance(value, str):
        return True
    if not (isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)):
        return False
    if _is_path(data) or not value:
        return True
    columns = data if isinstance(data, Mapping) else data.columns
    return len(set(value)) == len(value) and any(
        each in columns for name in value for each in (name, *roots_of(name))
    )


def _only(argument: str, columns: list[str]) -> str:
    if len(columns) != 1:
        raise InputError(f"{argument} names {len(columns)} columns. Pass the name of one.")
    return columns[0]


def _frame(
    data: Any,
    needed: list[str] | None,
    arrays: dict[str, Any],
    text: str | None,
    groups: Sequence[str],
) -> pl.DataFrame:
    columns = [
        as_text_column(values, name)
        if name == text
        else _group_column(values, name)
        if name in groups
        else as_column(values, name).values
        for name, values in arrays.items()
    ]
    frame = None if data is None else as_frame(data, needed)
    check_aligned({"data": data if hasattr(data, "iloc") else frame, **arrays})
    return pl.DataFrame(columns) if frame is None else frame.with_columns(columns)


def _group_column(values: Any, name: str) -> pl.Series:
    """Its rows may hold lists of groups."""
    is_one_column = isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1
    return any_column(values, name) if is_one_column else as_column(values, name).values


def _are_lists_of_names(rows: list[Any]) -> bool:
    """As opposed to the rows of a matrix of 0 and 1."""
    if any(not isinstance(row, list | tuple) or len(row) != len(rows[0]) for row in rows):
        cells = [cell for row in rows if isinstance(row, list | tuple) for cell in row]
        return not all(cell in (0, 1) for cell in cells)
    names = {cell for row in rows for cell in row if isinstance(cell, str)}
    return bool(names) and not are_marks(sorted(names))


def _group_columns(values: Any, name: str) -> dict[str, Any]:
    """One column, or those of a dict, a data frame or a matrix."""
    values = from_torch(values)
    if isinstance(values, Mapping):
        named = {str(key): _sized(each) for key, each in values.items()}
    elif hasattr(values, "columns"):
        named = {str(key): values[key] for key in values.columns}
    elif isinstance(values, np.ndarray) and values.ndim == 2:
        named = {str(at): each for at, each in enumerate(values.T)}
    elif isinstance(values, list) and values and isinstance(values[0], list | tuple):
        if name == "votes" or (name == "members" and _are_lists_of_names(values)):
            return {name: [list(row) if isinstance(row, tuple) else row for row in values]}
        if any(not isinstance(row, list | tuple) or len(row) != len(values[0]) for row in values):
            raise InputError(
                f"The rows of {name} differ in length. For groups that overlap, pass members, "
                "with a 0/1 column for each group or a list of names for each row."
            )
        named = {str(at): each for at, each in enumerate(zip(*values, strict=True))}
    else:
        named = {name: _sized(values)}
    if not named:
        raise InputError(f"{name} has no columns. Pass one or more.")
    return named


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    """A group may be called "labels" or "texts" too."""
    return _unused(f"{name} argument", taken) if name in taken else name


def _sized(values: Any) -> Any:
    """A generator as a list, so that its length can be checked."""
    return list(values) if isinstance(values, Iterator) else values


def require_one_classifier(y_pred: Any, scores: Any, model: "ModelReference | None") -> None:
    """A model that was repaired from scores counts as one with them."""
    given = sum(source is not None for source in (y_pred, scores, model))
    if given != 1 and not (y_pred is None and model and model.needs_scores):
        choices = one_of("--pred COLUMN", "--score COLUMN", "--model REF")
        raise InputError(f"Pass exactly one of {choices}.")
