"""The pass that adds columns to each chunk, and writes the chunks out or keeps them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError
from evenhand.groups.columns import MAX_GROUPS
from evenhand.groups.grouping import Grouping, group_warnings
from evenhand.io.files import scratch_file
from evenhand.io.reader import Wanted, no_rows
from evenhand.io.shards import Shard
from evenhand.io.stacking import Spool, frame_of, stacked
from evenhand.io.table import Table
from evenhand.io.writers import check_writable_format, write_chunks
from evenhand.models.references import ModelReference
from evenhand.notes import merged
from evenhand.progress import step
from evenhand.scoring.model import reading_warnings
from evenhand.workflows import parallel
from evenhand.workflows.new_columns import beside, group_columns


@dataclass(frozen=True)
class NewColumns:
    """What is added to one chunk."""

    columns: list[pl.Series]
    counts: dict[str, int]
    """The rows in each group, or with each prediction."""
    warnings: list[str]
    ungrouped: int = 0


@dataclass(frozen=True)
class Annotator:
    wanted: Wanted
    add: Callable[[Table], NewColumns]
    finish: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone
    """Tidies the new columns, once every chunk has had its say in which there are."""


@dataclass
class Annotated:
    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    ungrouped: int = 0
    warnings: list[str] = field(default_factory=list)
    table: pl.DataFrame | None = None
    new: pl.DataFrame | None = None
    """All the columns, and the new ones alone. None if they were written to a file."""


def group_annotator(grouping: Grouping, text: str) -> Annotator:
    grouping.require()

    def add(chunk: Table) -> NewColumns:
        groups = grouping.of_table(chunk, text)
        counts = {name: int(groups.in_any([name]).sum()) for name in groups.names}
        ungrouped = int((~groups.in_any(groups.names)).sum())
        return NewColumns(group_columns(groups), counts, group_warnings(groups), ungrouped)

    def with_every_identity(new: pl.DataFrame) -> pl.DataFrame:
        # A chunk has no column for an identity that none of its texts mentions.
        return new.select(map(new.get_column, sorted(new.columns))).fill_null(0)

    wanted = Wanted([text, *grouping.columns])
    if grouping.infer == "identity":
        return Annotator(wanted, add, with_every_identity)
    return Annotator(wanted, add)


def prediction_columns(reference: ModelReference, text: str, chunk: Table) -> NewColumns:
    model, texts = reference.model, chunk.column(text, "--text").texts()
    probabilities = model.predict_proba(texts)
    decisions = model.decide(probabilities)
    predictions = pl.Series("prediction", model.classes, strict=False).gather(decisions)
    sizes = np.bincount(decisions, minlength=len(model.classes)).tolist()
    return NewColumns(
        [predictions, pl.Series("score", model.scores(probabilities))],
        dict(zip(map(str, model.classes), sizes, strict=True)),
        reading_warnings(model, texts),
    )


def annotate(data: DataSource, annotator: Annotator, out: Path | None) -> Annotated:
    """Without `out`, the rows are kept in memory."""
    result, source = Annotated(), data.name or "The data"
    chunks = _annotated_chunks(data, annotator, result)
    if out is None:
        given, new = map(stacked, zip(*chunks, strict=True))
        result.new = annotator.finish(new)
        result.table, renamed = beside(given, result.new.get_columns(), source)
        result.warnings += renamed
    else:
        check_writable_format(out)
        _write(chunks, annotator, out, source, result.warnings)
    result.warnings = merged(result.warnings)
    return result


def _annotated_chunks(
    data: DataSource, annotator: Annotator, total: Annotated
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Each chunk's own columns and its new ones. Their counts are added to `total`."""
    shards, total.warnings[:] = data.shards()
    notes: list[str] = []
    with step("Working through the rows") as advance:
        for chunk, new in _with_new_columns(shards, annotator):
            total.counts.update(new.counts)
            if len(total.counts) > MAX_GROUPS:
                raise InputError(
                    f"{chunk.title} has more than the {MAX_GROUPS:,} groups that are supported. "
                    "Choose a column of categories."
                )
            total.rows, total.ungrouped = total.rows + len(chunk), total.ungrouped + new.ungrouped
            total.warnings += chunk.warnings
            notes += new.warnings
            yield chunk.frame, frame_of(new.columns, len(chunk))
            advance(len(chunk))
    # After the reader's, which come with a shard's last chunk, wherever that starts.
    total.warnings += notes
    if data.name and not total.rows:
        raise no_rows(data.name)


def _with_new_columns(
    shards: Sequence[Shard | Table], annotator: Annotator
) -> Iterator[tuple[Table, NewColumns]]:
    wanted, first = annotator.wanted, shards[0]
    if not (parallel.is_joined() and isinstance(first, Shard) and first.is_file):
        chunks = (chunk for shard in shards for chunk in chunks_of(shard, wanted))
        yield from ((chunk, annotator.add(chunk)) for chunk in chunks)
        return
    # Only the new columns travel back from Ray, and the rows are read here again.
    results = parallel.in_order(_new_columns_of, [(shard, annotator) for shard in shards])
    for shard, new in zip(shards, results, strict=True):
        yield from zip(chunks_of(shard, wanted), new, strict=True)


def _new_columns_of(shard: Shard, annotator: Annotator) -> list[NewColumns]:
    return [annotator.add(chunk) for chunk in chunks_of(shard, annotator.wanted)]


def _write(
    chunks: Iterator[tuple[pl.DataFrame, pl.DataFrame]],
    annotator: Annotator,
    out: Path,
    source: str,
    warnings: list[str],
) -> None:
    """The chunks wait on disk, since a late one can add a column or change its type."""
    with scratch_file(out) as theirs, scratch_file(out) as ours:
        given, new = Spool(theirs), Spool(ours)
        for own_columns, new_columns in chunks:
            given.add(own_columns)
            new.add(new_columns)

        def joined() -> Iterator[pl.DataFrame]:
            for frame, columns in zip(given, new, strict=True):
                frame, renamed = beside(frame, annotator.finish(columns).get_columns(), source)
                warnings.extend(renamed)
                yield frame

        warnings += write_chunks(joined(), out)
