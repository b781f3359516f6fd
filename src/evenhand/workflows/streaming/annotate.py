"""Write a table back with its groups, or with a model's predictions."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.reading.chunks import Wanted, read_chunks
from evenhand.data.reading.formats import no_rows
from evenhand.data.reading.parts import Part, find_parts
from evenhand.data.spool import Spool
from evenhand.data.stacking import frame_of
from evenhand.data.table import Table
from evenhand.data.writing import check_writable_format, write_chunks
from evenhand.errors import InputError
from evenhand.files import scratch_file
from evenhand.groups.columns import MAX_GROUPS
from evenhand.groups.grouping import Grouping
from evenhand.models.references import ModelReference
from evenhand.notes import merged
from evenhand.progress import step
from evenhand.workflows import cluster
from evenhand.workflows.decisions import reading_caveats
from evenhand.workflows.inputs import group_warnings
from evenhand.workflows.new_columns import beside, group_columns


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
    parts, notes = find_parts(source)
    rows, ungrouped, counts = 0, 0, Counter[str]()
    with scratch_file(out) as theirs, scratch_file(out) as ours:
        given, new = Spool(theirs), Spool(ours)
        with step("Working through the rows") as advance:
            for table, added in _added_chunks(parts, wanted, add):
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


def _added_chunks(parts: list[Part], wanted: Wanted, add: _Adder) -> Iterator[tuple[Table, _Added]]:
    if not (cluster.is_joined() and parts[0].is_file):
        yield from ((table, add(table)) for part in parts for table in read_chunks(part, wanted))
        return
    # Only the new columns travel back, and the rows are read here again.
    results = cluster.in_order(_added_to_part, [(part, wanted, add) for part in parts])
    for part, added in zip(parts, results, strict=True):
        yield from zip(read_chunks(part, wanted), added, strict=True)


def _added_to_part(part: Part, wanted: Wanted, add: _Adder) -> list[_Added]:
    return [add(table) for table in read_chunks(part, wanted)]
