"""Reading a file a chunk at a time, so that its size does not matter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from evenhand.data.reading import parquet
from evenhand.data.reading.blocks import text_blocks
from evenhand.data.reading.delimited import delimited_chunks
from evenhand.data.reading.formats import WORKBOOKS, is_json, read_part, refuse_markup
from evenhand.data.reading.parts import Part
from evenhand.data.reading.records import is_json_lines, json_lines_chunks
from evenhand.data.reading.text import byte_blocks, first_bytes
from evenhand.data.table import Table, name_key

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
    held: tuple[str, ...] = ()
    for table in _chunks(part, wanted):
        held += table.warnings
        if len(table):
            yield part.completed(replace(table, warnings=held))
            held = ()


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
        lines = json_lines_chunks(chain([first], blocks), part.source)
        tables = _with_late_keys(lines, path, expected)
    else:
        tables = iter(read_part(part, expected))
    for table in tables:
        yield replace(table, warnings=(*warnings, *table.warnings))


def _with_late_keys(tables: Iterator[Table], path: Path, expected: list[str]) -> Iterator[Table]:
    """A key that some rows lack is an empty cell there, even if a whole chunk lacks it."""
    occurs: dict[str, bool] = {}
    for table in tables:
        absent = [name for name in expected if not table.has(name)]
        occurs |= {name: True for name in expected if name not in absent}
        occurs |= {name: _has_key(path, name) for name in absent if name not in occurs}
        blank = [pl.lit(None, pl.String).alias(name) for name in set(absent) if occurs[name]]
        yield replace(table, frame=table.frame.with_columns(blank))


def _has_key(path: Path, name: str) -> bool:
    key = re.compile(rf'"{re.escape(name)}"\s*:', re.IGNORECASE)
    return any(map(key.search, text_blocks(path, str(path), CHUNK_BYTES)[0]))
