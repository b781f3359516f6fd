"""Reading a file a chunk at a time, so that its size does not matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import polars as pl

from evenhand.data.reading import parquet
from evenhand.data.reading.blocks import text_blocks
from evenhand.data.reading.delimited import delimited_chunks
from evenhand.data.reading.formats import WORKBOOKS, is_json, read_part, refuse_markup
from evenhand.data.reading.parts import Part, find_parts
from evenhand.data.reading.records import is_json_lines, json_lines_chunks
from evenhand.data.reading.text import byte_blocks, first_bytes
from evenhand.data.table import Table, name_key
from evenhand.errors import listing

CHUNK_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Wanted:
    """The columns that a command looks for."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    keeps_others: bool = True

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def among(self, columns: list[str]) -> list[str]:
        """All of them if one is missing, so that the error can list what there is."""
        present, keys = set(map(name_key, columns)), set(map(name_key, self.names))
        if self.keeps_others or not present.issuperset(map(name_key, self.required)):
            return columns
        return [column for column in columns if name_key(column) in keys]


def read_chunks(part: Part, wanted: Wanted) -> Iterator[Table]:
    """The part's rows in order. A small file, a pipe, xlsx and plain JSON come as one chunk."""
    tables = _with_absent_columns(map(part.completed, _chunks(part, wanted)), part, wanted)
    # One is held back, so that a chunk with no rows can leave its warnings with a neighbour.
    held: Table | None = None
    for table in tables:
        if held is None:
            held = table
        elif len(held) and len(table):
            yield held
            held = table
        else:
            held = replace(max(held, table, key=len), warnings=held.warnings + table.warnings)
    if held:
        yield held


def _with_absent_columns(tables: Iterator[Table], part: Part, wanted: Wanted) -> Iterator[Table]:
    """A column that occurs elsewhere in the source is empty where a chunk or a part lacks it."""
    occurs: dict[str, bool] = {}
    for table in tables:
        absent = [name for name in dict.fromkeys(wanted.required) if not table.has(name)]
        occurs |= {name: _occurs(name, part, wanted) for name in absent if name not in occurs}
        if blank := [name for name in absent if occurs[name]]:
            frame = table.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in blank)
            note = f"{part.source} lacks {listing(blank)} in some or all rows, read there as empty."
            table = replace(table, frame=frame, warnings=(*table.warnings, note))
        yield table


def _occurs(name: str, part: Part, wanted: Wanted) -> bool:
    if not part.is_file:
        return False
    for each in find_parts(part.whole)[0] if part.whole else [part]:
        # Only in JSON Lines can a later chunk have a named column that the first has not.
        path = Path(each.source).expanduser()
        may_differ = is_json(first_bytes(path).decode(errors="replace"), path)
        tables = islice(_chunks(each, wanted), None if may_differ else 1)
        if any(each.completed(table).has(name) for table in tables):
            return True
    return False


def _chunks(part: Part, wanted: Wanted) -> Iterator[Table]:
    path = Path(part.source).expanduser()
    if not part.is_file:
        return iter(read_part(part, wanted.names))
    if first_bytes(path).startswith(parquet.MAGIC):
        in_name = {name_key(name) for name, _ in part.partition}
        own = [name for name in wanted.required if name_key(name) not in in_name]
        return parquet.parquet_chunks(
            path, part.source, CHUNK_BYTES, replace(wanted, required=own).among
        )
    first = next(byte_blocks(path, CHUNK_BYTES), b"")
    if len(first) < CHUNK_BYTES or first.startswith((parquet.MAGIC, *WORKBOOKS)):
        return iter(read_part(part, wanted.names))
    return _text_chunks(path, part, wanted.names)


def _text_chunks(path: Path, part: Part, expected: list[str]) -> Iterator[Table]:
    blocks, warnings = text_blocks(path, part.source, CHUNK_BYTES)
    first = next(blocks)
    refuse_markup(first, part.source)
    if not is_json(first, path):
        tables = delimited_chunks(chain([first], blocks), part.source, expected)
    elif is_json_lines(first):
        tables = json_lines_chunks(chain([first], blocks), part.source)
    else:
        tables = iter(read_part(part, expected))
    for table in tables:
        yield replace(table, warnings=(*warnings, *table.warnings))
