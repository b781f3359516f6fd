"""Adding columns to a user's table without overwriting any of theirs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from rich.console import RenderableType

from evenhand.data.membership import UNKNOWN, Membership
from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError
from evenhand.groups.columns import MAX_GROUPS
from evenhand.groups.grouping import Grouping
from evenhand.io.files import scratch_file
from evenhand.io.reader import Wanted, no_rows
from evenhand.io.shards import Shard
from evenhand.io.stacking import Spool, frame_of
from evenhand.io.table import Table
from evenhand.io.writers import check_writable_format, write_chunks
from evenhand.models.references import ModelReference
from evenhand.notes import merged
from evenhand.progress import step
from evenhand.render.formats import percent
from evenhand.render.table import ReportTable
from evenhand.render.terminal import MAX_TERMINAL_ROWS, TableView
from evenhand.scoring.sources import reading_caveats
from evenhand.workflows import parallel
from evenhand.workflows.inputs import group_warnings


def group_columns(groups: Membership) -> list[pl.Series]:
    """One `group` column or, where groups may overlap, a 0/1 column for each."""
    if not groups.may_overlap:
        names = pl.Series("group", [*groups.names, None], dtype=pl.String)
        return [names.gather(groups.codes % len(names))]
    unknown = np.flatnonzero(groups.codes == UNKNOWN)
    return [
        pl.Series(name, groups.in_any([name]), dtype=pl.Int8).scatter(unknown, None)
        for name in groups.names
    ]


def beside(
    frame: pl.DataFrame, columns: Sequence[pl.Series], source: str = "The table"
) -> tuple[pl.DataFrame, list[str]]:
    """The wider frame, and a warning for each column that had to take another name."""
    warnings = []
    for column in columns:
        name, taken = column.name, {each.casefold() for each in frame.columns}
        while name.casefold() in taken:
            name = f"evenhand_{name}"
        if name != column.name:
            warnings.append(
                f'{source} already has a column "{column.name}", so the new one is "{name}".'
            )
        frame = frame.with_columns(column.alias(name))
    return frame, warnings


@dataclass(frozen=True)
class Annotated:
    rows: int
    counts: dict[str, int]
    """The rows in each group, or with each prediction."""
    warnings: list[str]
    ungrouped: int = 0


@dataclass(frozen=True)
class _Added:
    """The new columns of one chunk."""

    columns: list[pl.Series]
    counts: dict[str, int]
    notes: list[str] = field(default_factory=list)
    ungrouped: int = 0


_Adder = Callable[[Table], _Added]


def add_groups(source: str | Path, grouping: Grouping, out: Path, text: str = "text") -> Annotated:
    grouping.require()
    wanted, add = Wanted([text, *grouping.columns]), partial(_groups, grouping, text)
    if grouping.infer != "identity":
        return _annotate(source, wanted, add, out)
    # A chunk has no column for an identity that none of its texts mentions.
    return _annotate(
        source,
        wanted,
        add,
        out,
        lambda new: new.select(map(new.get_column, sorted(new.columns))).fill_null(0),
    )


def add_predictions(
    source: str | Path, reference: ModelReference, out: Path, text: str = "text"
) -> Annotated:
    return _annotate(source, Wanted([text]), partial(_predictions, reference, text), out)


def _groups(grouping: Grouping, text: str, table: Table) -> _Added:
    groups = grouping.of_table(table, text)
    counts = {name: int(groups.in_any([name]).sum()) for name in groups.names}
    ungrouped = int((~groups.in_any(groups.names)).sum())
    return _Added(group_columns(groups), counts, group_warnings(groups), ungrouped)


def _predictions(reference: ModelReference, text: str, table: Table) -> _Added:
    model, texts = reference.model, table.column(text, "--text").texts()
    probabilities = model.predict_proba(texts)
    classes = model.decide(probabilities)
    predictions = pl.Series("prediction", model.classes, strict=False).gather(classes)
    sizes = np.bincount(classes, minlength=len(model.classes)).tolist()
    return _Added(
        [predictions, pl.Series("score", model.scores(probabilities))],
        dict(zip(map(str, model.classes), sizes, strict=True)),
        list(reading_caveats(model, texts)),
    )


def _annotate(
    source: str | Path,
    wanted: Wanted,
    add: _Adder,
    out: Path,
    finish: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone,
) -> Annotated:
    check_writable_format(out)
    shards, notes = DataSource(source).shards()
    rows, ungrouped, counts = 0, 0, Counter[str]()
    with scratch_file(out) as theirs, scratch_file(out) as ours:
        given, new = Spool(theirs), Spool(ours)
        with step("Working through the rows") as advance:
            for table, added in _added_chunks(shards, wanted, add):
                given.add(table.frame)
                new.add(frame_of(added.columns, len(table)))
                counts.update(added.counts)
                if len(counts) > MAX_GROUPS:
                    raise InputError(
                        f"{source} has more than the {MAX_GROUPS:,} groups that are supported. "
                        "Choose a column of categories."
                    )
                notes += [*table.warnings, *added.notes]
                rows, ungrouped = rows + len(table), ungrouped + added.ungrouped
                advance(len(table))
        if not rows:
            raise no_rows(source)

        def whole() -> Iterator[pl.DataFrame]:
            for frame, columns in zip(given, new, strict=True):
                frame, renamed = beside(frame, finish(columns).get_columns(), str(source))
                notes.extend(renamed)
                yield frame

        notes += write_chunks(whole(), out)
    return Annotated(rows, dict(counts), merged(notes), ungrouped)


def _added_chunks(
    shards: Sequence[Shard | Table], wanted: Wanted, add: _Adder
) -> Iterator[tuple[Table, _Added]]:
    if not (parallel.is_joined() and isinstance(shards[0], Shard) and shards[0].is_file):
        yield from ((table, add(table)) for shard in shards for table in chunks_of(shard, wanted))
        return
    # Only the new columns travel back, and the rows are read here again.
    results = parallel.in_order(_added_to_shard, [(shard, wanted, add) for shard in shards])
    for shard, added in zip(shards, results, strict=True):
        yield from zip(chunks_of(shard, wanted), added, strict=True)


def _added_to_shard(shard: Shard | Table, wanted: Wanted, add: _Adder) -> list[_Added]:
    return [add(table) for table in chunks_of(shard, wanted)]


def counts_view(annotated: "Annotated", heading: str) -> RenderableType:
    """`heading` names the first column, such as "Group" or "Prediction"."""
    counts = sorted(annotated.counts.items(), key=lambda entry: -entry[1])
    shown, more = counts[:MAX_TERMINAL_ROWS], len(counts) - MAX_TERMINAL_ROWS
    if annotated.ungrouped:
        shown.append(("(none)", annotated.ungrouped))
    total = max(annotated.rows, 1)
    rows = [[name, f"{count:,}", percent(count / total)] for name, count in shown]
    note = (
        f"The largest {MAX_TERMINAL_ROWS} are shown; the file has {more:,} more."
        if more > 0
        else ""
    )
    return TableView(ReportTable("", [heading, "Rows", "Share"], rows, note))
