"""Reading a file a chunk at a time, in the format that its content shows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.errors import InputError, first_line, listing
from evenhand.io.delimited import delimited_chunks, read_delimited
from evenhand.io.records import is_json_lines, json_lines_chunks, read_records
from evenhand.io.shards import DETECTED, Shard, TextFormat, find_shards
from evenhand.io.stacking import stacked
from evenhand.io.table import Table, name_key
from evenhand.io.text import byte_blocks, decode, first_bytes, read_bytes, text_blocks
from evenhand.io.workbook import read_workbook
from evenhand.notes import merged

MAGIC = b"PAR1"

_ROWS_MEASURED = 1000
_NARROW = 48
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_RECORD = r'[ \t]*(?:\[\s*)?\{\s*"'
_MARKUP_START = re.compile(r"\s*<(?:!doctype|html|table|\?xml)\b", re.IGNORECASE)
CHUNK_BYTES = 4 * 2**20


def read_parquet(content: bytes, source: str) -> Table:
    with _naming_damage(source):
        frame = pl.read_parquet(content)
    return Table(frame, source, np.arange(1, frame.height + 1))


def parquet_chunks(
    path: Path, source: str, size: int, choose: Callable[[list[str]], list[str]]
) -> Iterator[Table]:
    """Chunks of about `size` bytes, with the columns that `choose` picks from the file's."""
    with _naming_damage(source):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        scan = scan.select(pl.selectors.by_name(choose(scan.collect_schema().names())))
        head = scan.head(_ROWS_MEASURED).collect()
        # A text costs many times its size to work on. A category or a number is only counted.
        width = head.estimated_size() / max(1, head.height)
        rows, done = max(1, int(size / max(1, width / 4 if width < _NARROW else width))), 0
        for frame in scan.collect_batches(chunk_size=rows) if head.height else [head]:
            yield Table(frame, source, np.arange(done + 1, done + frame.height + 1))
            done += frame.height


@contextmanager
def _naming_damage(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{source} is a damaged or incomplete Parquet file ({first_line(error)}). "
            "Copy or export it again."
        ) from error


def read_table(
    source: str | Path, expected: Sequence[str] = (), text_format: TextFormat = DETECTED
) -> Table:
    """Read a file, or a folder or glob of shards, whole.

    `expected` column names help to find the header.
    """
    shards, warnings = find_shards(source, text_format)
    tables = [shard.completed(table) for shard in shards for table in read_shard(shard, expected)]
    if not (tables := [table for table in tables if len(table)]):
        raise no_rows(source)
    if not shards[0].whole:
        return tables[0]
    frame = stacked([table.frame for table in tables])
    for table in tables:
        warnings += table.warnings
        if absent := [name for name in frame.columns if not table.has(name)]:
            warnings.append(f"{table.source} lacks {listing(absent)}, read there as empty.")
    starts = np.cumsum([0, *(table.rows[-1] for table in tables[:-1])]).tolist()
    rows = np.concatenate([table.rows + start for table, start in zip(tables, starts, strict=True)])
    files = tuple(zip(starts, (table.source for table in tables), strict=True))
    return Table(frame, str(source), rows, tuple(merged(warnings)), files)


def read_shard(shard: Shard, expected: Sequence[str]) -> list[Table]:
    """The one table in it, or none if it is an empty file among many."""
    path, source = Path(shard.source), shard.source
    content = read_bytes(path)
    if content.startswith(MAGIC):
        return [read_parquet(content, source)]
    if content.startswith(WORKBOOKS):
        return [read_workbook(content, source, expected)]
    text, warnings = decode(content, source)
    if shard.whole and text.strip() in ("", "[]"):
        return []
    if not text or text.isspace():
        raise InputError(f"{source} is empty. Export it again with its data.")
    refuse_markup(text, source)
    table = (read_records if is_json(text, path) else read_delimited)(text, source, expected)
    return [replace(table, warnings=(*warnings, *table.warnings))]


def no_rows(source: str | Path) -> InputError:
    return InputError(f"{source} has a header but no rows. Export it again with its data.")


def refuse_markup(text: str, source: str) -> None:
    if _MARKUP_START.match(text):
        raise InputError(f"{source} holds HTML or XML, not a table. Save the data as CSV or xlsx.")


def is_json(text: str, path: Path) -> bool:
    start = text[:4096].lstrip()
    if _JSON_SUFFIXES.isdisjoint(map(str.lower, path.suffixes)):
        # A bracket is not enough, since a title or a column name may start with one.
        return bool(re.match(_JSON_RECORD, start))
    return start.startswith(("[", "{")) or bool(re.search("\n" + _JSON_RECORD, start))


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


def read_chunks(shard: Shard, wanted: Wanted) -> Iterator[Table]:
    """The part's rows in order. A small file, a pipe, xlsx and plain JSON come as one chunk."""
    tables = _with_absent_columns(map(shard.completed, _chunks(shard, wanted)), shard, wanted)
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


def _with_absent_columns(tables: Iterator[Table], shard: Shard, wanted: Wanted) -> Iterator[Table]:
    """A column that occurs elsewhere in the source is empty where a chunk or a part lacks it."""
    occurs: dict[str, bool] = {}
    for table in tables:
        absent = [name for name in dict.fromkeys(wanted.required) if not table.has(name)]
        occurs |= {name: _occurs(name, shard, wanted) for name in absent if name not in occurs}
        if blank := [name for name in absent if occurs[name]]:
            frame = table.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in blank)
            note = (
                f"{shard.source} lacks {listing(blank)} in some or all rows, read there as empty."
            )
            table = replace(table, frame=frame, warnings=(*table.warnings, note))
        yield table


def _occurs(name: str, shard: Shard, wanted: Wanted) -> bool:
    if not shard.is_file:
        return False
    for each in find_shards(shard.whole)[0] if shard.whole else [shard]:
        # Only in JSON Lines can a later chunk have a named column that the first has not.
        path = Path(each.source).expanduser()
        may_differ = is_json(first_bytes(path).decode(errors="replace"), path)
        tables = islice(_chunks(each, wanted), None if may_differ else 1)
        if any(each.completed(table).has(name) for table in tables):
            return True
    return False


def _chunks(shard: Shard, wanted: Wanted) -> Iterator[Table]:
    path = Path(shard.source).expanduser()
    if not shard.is_file:
        return iter(read_shard(shard, wanted.names))
    if first_bytes(path).startswith(MAGIC):
        in_name = {name_key(name) for name, _ in shard.partition}
        own = [name for name in wanted.required if name_key(name) not in in_name]
        return parquet_chunks(path, shard.source, CHUNK_BYTES, replace(wanted, required=own).among)
    first = next(byte_blocks(path, CHUNK_BYTES), b"")
    if len(first) < CHUNK_BYTES or first.startswith((MAGIC, *WORKBOOKS)):
        return iter(read_shard(shard, wanted.names))
    return _text_chunks(path, shard, wanted.names)


def _text_chunks(path: Path, shard: Shard, expected: list[str]) -> Iterator[Table]:
    blocks, warnings = text_blocks(path, shard.source, CHUNK_BYTES)
    first = next(blocks)
    refuse_markup(first, shard.source)
    if not is_json(first, path):
        tables = delimited_chunks(chain([first], blocks), shard.source, expected)
    elif is_json_lines(first):
        tables = json_lines_chunks(chain([first], blocks), shard.source)
    else:
        tables = iter(read_shard(shard, expected))
    for table in tables:
        yield replace(table, warnings=(*warnings, *table.warnings))
