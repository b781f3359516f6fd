"""Reading a file a chunk at a time, in the format that its content shows.

A small file is one chunk. The chunk size changes neither the rows nor the errors and warnings.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.errors import InputError, first_line, listing
from evenhand.io.delimited import delimited_chunks
from evenhand.io.grid import warnings_only
from evenhand.io.records import json_chunks
from evenhand.io.shards import DETECTED, Shard, TextFormat, find_shards
from evenhand.io.stacking import stacked
from evenhand.io.table import Table, name_key
from evenhand.io.text import Content, Text
from evenhand.io.workbook import read_workbook
from evenhand.notes import merged

CHUNK_BYTES = 4 * 2**20

_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_RECORD = r'[ \t]*(?:\[\s*)?\{\s*"'
_MARKUP_START = re.compile(r"<(?:!doctype|html|table|\?xml)\b", re.IGNORECASE)
_START_BYTES = 2**14
_ROWS_MEASURED = 1000
_NARROW_ROW_BYTES = 48


@dataclass(frozen=True)
class Wanted:
    """The columns that a command looks for."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    keeps_others: bool = True
    """If False, the other columns of a CSV or Parquet file are not parsed."""

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def missing_from(self, columns: Iterable[str]) -> list[str]:
        present = set(map(name_key, columns))
        return [name for name in dict.fromkeys(self.required) if name_key(name) not in present]

    def among(self, columns: list[str]) -> list[str]:
        """The columns to read: all of them if one is missing, so that the error can list them."""
        if self.keeps_others or self.missing_from(columns):
            return columns
        keys = set(map(name_key, self.names))
        return [column for column in columns if name_key(column) in keys] or columns[:1]


def read_table(
    source: str | Path, expected: Sequence[str] = (), text_format: TextFormat = DETECTED
) -> Table:
    """Read a file, or a folder or glob of shards, whole.

    `expected` column names help to find the header.
    """
    shards, warnings = find_shards(source, text_format)
    chunks_by_shard = (list(read_chunks(shard, Wanted((), expected))) for shard in shards)
    if not (tables := [_joined(chunks) for chunks in chunks_by_shard if chunks]):
        raise no_rows(source)
    if not shards[0].whole:
        return tables[0]
    frame = stacked([table.frame for table in tables])
    for table in tables:
        warnings += table.warnings
        if absent := [name for name in frame.columns if not table.has(name)]:
            warnings.append(_lacks(table.source, absent))
    starts = np.cumsum([0, *(table.rows[-1] for table in tables[:-1])]).tolist()
    rows = np.concatenate([table.rows + start for table, start in zip(tables, starts, strict=True)])
    files = tuple(zip(starts, (table.source for table in tables), strict=True))
    return Table(frame, str(source), rows, tuple(merged(warnings)), files)


def read_chunks(shard: Shard, wanted: Wanted) -> Iterator[Table]:
    """The shard's rows in order, in chunks of about `CHUNK_BYTES`. No chunk is empty.

    The last chunk holds the shard's warnings. xlsx and plain JSON come as one chunk.
    """
    held: Table | None = None
    warnings: list[str] = []
    absent: list[str] | None = None
    for table in _parsed(shard, wanted):
        warnings += table.warnings
        if not len(table):
            continue
        if held is not None:
            yield held
        held = replace(shard.with_partition(table), warnings=())
        if absent is None:
            missing = wanted.missing_from(held.frame.columns)
            absent = [name for name in missing if _is_in_another_shard(name, shard, wanted)]
        held = held.with_blanks(absent)
    if held is not None:
        warnings += [_lacks(shard.source, absent)] if absent else []
        yield replace(held, warnings=tuple(warnings))


def no_rows(source: str | Path) -> InputError:
    return InputError(f"{source} has a header but no rows. Export it again with its data.")


def _joined(chunks: list[Table]) -> Table:
    frame = stacked([chunk.frame for chunk in chunks])
    return replace(chunks[-1], frame=frame, rows=np.concatenate([chunk.rows for chunk in chunks]))


def _lacks(source: str, names: list[str]) -> str:
    return f"{source} lacks {listing(names)}, read there as empty."


def _is_in_another_shard(name: str, shard: Shard, wanted: Wanted) -> bool:
    others = find_shards(shard.whole, shard.text_format)[0] if shard.whole else []
    for other in others:
        if other != shard and other.is_file:
            first = next(filter(len, _parsed(other, wanted)), None)
            if first is not None and other.with_partition(first).has(name):
                return True
    return False


def _parsed(shard: Shard, wanted: Wanted) -> Iterator[Table]:
    """The shard's tables, of which any may have warnings and no rows.

    The first table with rows has every required column that the shard has.
    """
    content = Content.at(shard.source)
    in_file = wanted.missing_from(name for name, _ in shard.partition)
    wanted = Wanted(in_file, wanted.names, wanted.keeps_others)
    start = content.start(len(_PARQUET_START))
    if start == _PARQUET_START:
        yield from _parquet_chunks(content, wanted)
    elif start in _WORKBOOK_STARTS:
        yield read_workbook(content.whole(), shard.source, wanted.names)
    else:
        text = Text(content, shard.text_format.encoding, CHUNK_BYTES, has_option=True)
        yield warnings_only(shard.source, text.warnings)
        yield from _text_chunks(text, shard, wanted)


def _text_chunks(text: Text, shard: Shard, wanted: Wanted) -> Iterator[Table]:
    start = text.start(_START_BYTES).strip()
    if start in ("", "[]") and (whole := text.whole().strip()) in ("", "[]"):
        if shard.whole:
            return iter([])
        if not whole:
            raise InputError(f"{shard.source} is empty. Export it again with its data.")
    if _MARKUP_START.match(start):
        raise InputError(
            f"{shard.source} holds HTML or XML, not a table. Save the data as CSV or xlsx."
        )
    if _is_json(start, Path(shard.source)):
        return json_chunks(text, wanted.names, wanted.required)
    return delimited_chunks(text, shard.text_format.delimiter, wanted.names, wanted.among)


def _is_json(start: str, path: Path) -> bool:
    if _JSON_SUFFIXES.isdisjoint(map(str.lower, path.suffixes)):
        # A bracket is not enough, since a title or a column name may start with one.
        return bool(re.match(_JSON_RECORD, start))
    return start.startswith(("[", "{")) or bool(re.search("\n" + _JSON_RECORD, start))


def _parquet_chunks(content: Content, wanted: Wanted) -> Iterator[Table]:
    origin = content.whole() if content.is_gzip else content.origin
    try:
        file = io.BytesIO(origin) if isinstance(origin, bytes) else origin
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        scan = scan.select(pl.selectors.by_name(wanted.among(scan.collect_schema().names())))
        head = scan.head(_ROWS_MEASURED).collect()
        row_bytes = head.estimated_size() / max(1, head.height)
        # A text costs many times its size to work on. A category or a number is only counted.
        row_cost = row_bytes / 4 if row_bytes < _NARROW_ROW_BYTES else row_bytes
        rows, done = max(1, int(CHUNK_BYTES / max(1, row_cost))), 0
        for frame in scan.collect_batches(chunk_size=rows) if head.height else []:
            yield Table(frame, content.source, np.arange(done + 1, done + frame.height + 1))
            done += frame.height
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{content.source} is a damaged or incomplete Parquet file ({first_line(error)}). "
            "Copy or export it again."
        ) from error
