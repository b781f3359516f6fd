"""Choosing a reader by what a file holds, since its extension may be wrong."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.named import named_table
from evenhand.data.reading.delimited import read_delimited
from evenhand.data.reading.records import read_records
from evenhand.data.reading.text import decode, read_bytes
from evenhand.data.reading.workbook import read_workbook
from evenhand.data.table import Table
from evenhand.errors import InputError, first_line

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_RECORD = r'[ \t]*(?:\[\s*)?\{\s*"'
_MARKUP_START = re.compile(r"\s*<(?:!doctype|html|table|\?xml)\b", re.IGNORECASE)


def read_table(source: str | Path, expected: Sequence[str] = ()) -> Table:
    """Read a file or `dataset:NAME`. `expected` column names help to find the header."""
    if isinstance(source, str) and source.startswith("dataset:"):
        return named_table(source.removeprefix("dataset:"))
    table = _read_file(Path(source), expected)
    if not len(table):
        raise InputError(f"{table.source} has a header but no rows. Export it again with its data.")
    return table


def _read_file(path: Path, expected: Sequence[str]) -> Table:
    content, source = read_bytes(path), str(path)
    if content.startswith(_PARQUET):
        return _read_parquet(content, source)
    if content.startswith(_WORKBOOKS):
        return read_workbook(content, source, expected)
    text, warnings = decode(content, source)
    if not text or text.isspace():
        raise InputError(f"{source} is empty. Export it again with its data.")
    if _MARKUP_START.match(text):
        raise InputError(f"{source} holds HTML or XML, not a table. Save the data as CSV or xlsx.")
    if _is_json(text, path):
        table = read_records(text, source, expected)
    else:
        table = read_delimited(text, source, expected)
    return replace(table, warnings=(*warnings, *table.warnings))


def _is_json(text: str, path: Path) -> bool:
    start = text[:4096].lstrip()
    if _JSON_SUFFIXES.isdisjoint(map(str.lower, path.suffixes)):
        # A bracket is not enough, since a title or a column name may start with one.
        return bool(re.match(_JSON_RECORD, start))
    return start.startswith(("[", "{")) or bool(re.search("\n" + _JSON_RECORD, start))


def _read_parquet(content: bytes, source: str) -> Table:
    try:
        frame = pl.read_parquet(content)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{source} is a damaged or incomplete Parquet file ({first_line(error)}). "
            "Copy or export it again."
        ) from error
    return Table(frame, source, np.arange(1, frame.height + 1))
