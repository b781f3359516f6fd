"""Choosing a reader by what a file holds, since its extension may be wrong."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenhand.data.named import named_table
from evenhand.data.reading import parquet
from evenhand.data.reading.delimited import read_delimited
from evenhand.data.reading.parts import Part, find_parts
from evenhand.data.reading.records import read_records
from evenhand.data.reading.text import decode, read_bytes
from evenhand.data.reading.workbook import read_workbook
from evenhand.data.stacking import stacked
from evenhand.data.table import Table
from evenhand.errors import InputError, listing
from evenhand.notes import merged

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_RECORD = r'[ \t]*(?:\[\s*)?\{\s*"'
_MARKUP_START = re.compile(r"\s*<(?:!doctype|html|table|\?xml)\b", re.IGNORECASE)


def read_table(source: str | Path, expected: Sequence[str] = ()) -> Table:
    """Read a file, a folder or glob of parts, or `dataset:NAME`, whole.

    `expected` column names help to find the header.
    """
    parts, warnings = find_parts(source)
    tables = [part.completed(table) for part in parts for table in read_part(part, expected)]
    if not (tables := [table for table in tables if len(table)]):
        raise no_rows(source)
    if not parts[0].whole:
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


def read_part(part: Part, expected: Sequence[str]) -> list[Table]:
    """The one table in it, or none if it is an empty file among many."""
    path, source = Path(part.source), part.source
    if source.startswith("dataset:"):
        return [named_table(source.removeprefix("dataset:"))]
    content = read_bytes(path)
    if content.startswith(parquet.MAGIC):
        return [parquet.read_parquet(content, source)]
    if content.startswith(WORKBOOKS):
        return [read_workbook(content, source, expected)]
    text, warnings = decode(content, source)
    if part.whole and text.strip() in ("", "[]"):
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
