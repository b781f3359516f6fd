"""CSV and TSV. Python's parser decides, and polars stands in where they must agree."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.data.reading.grid import grid_of, some_rows, table_from_grid
from evenhand.data.reading.header import extent
from evenhand.data.reading.layout import NO_DELIMITER, Layout, find_layout
from evenhand.data.table import Table
from evenhand.errors import InputError

# Files with these delimiters are often written with no quoting at all.
_MAY_BE_UNQUOTED = ("\t", "|", NO_DELIMITER)
# The patterns below grow with the number of columns.
_MAX_PATTERN_WIDTH = 200
_QUOTING_ADVICE = 'Put the whole text in quotes, and write each quote inside it twice ("").'


class _QuoteError(InputError):
    def __init__(self, source: str, row: int, problem: str) -> None:
        super().__init__(f"{source}, row {row}: {problem}. {_QUOTING_ADVICE}")
        self.row = row


def read_delimited(text: str, source: str, expected: Sequence[str]) -> Table:
    text, layout = find_layout(text.rstrip("\r\n"), expected)
    try:
        grid, warnings = _read_quoted(text, layout, source)
    except _QuoteError as error:
        if layout.delimiter not in _MAY_BE_UNQUOTED or not _every_line_is_a_row(text, layout):
            raise
        grid = grid_of(list(layout.split(text, quoted=False)))
        warnings = [
            f"{source}, row {error.row} has a stray quote, so each line was read as a row "
            "and every quote as part of its text."
        ]
    table = table_from_grid(grid, layout.header, source, expected)
    return replace(table, warnings=(*warnings, *table.warnings))


def _read_quoted(text: str, layout: Layout, source: str) -> tuple[pl.DataFrame, list[str]]:
    if _is_regular(text, layout):
        grid = pl.read_csv(
            text.encode() + b"\n", has_header=False, separator=layout.delimiter, infer_schema=False
        )
        warnings = []
    else:
        rows = _split_strictly(text, layout, source)
        warnings = _check_widths(rows, layout, source)
        grid = grid_of(rows)
    if (row := _row_holding_rows(grid, layout)) is not None:
        problem = "a quoted text runs over several lines that each look like a row"
        if _every_line_is_a_row(text, layout):
            raise _QuoteError(source, row, f"{problem}, so its quotes may be stray ones")
        warnings.append(f"{source}, row {row}: {problem}. Check that it is one text.")
    return grid, warnings


def _is_regular(text: str, layout: Layout) -> bool:
    """Whether the file is a plain RFC 4180 rectangle. polars misreads others without a word."""
    if layout.header or layout.is_spaced or not _suits_patterns(layout):
        return False
    delimiter = re.escape(layout.delimiter)
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{delimiter}]*)'
    row = rf"{cell}(?:{delimiter}{cell}){{{layout.width - 1}}}"
    return bool(pl.Series([text]).str.contains(rf"\A{row}(?:\r?\n{row})*\z").item())


def _split_strictly(text: str, layout: Layout, source: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for row in layout.split(text):
            rows.append(row)
    except csv.Error as error:
        problem = "a cell opens with a quote that is not closed at the cell's end"
        raise _QuoteError(source, len(rows) + 1, problem) from error
    return rows


def _check_widths(rows: list[list[str]], layout: Layout, source: str) -> list[str]:
    """Refuse rows with more cells than the header, and warn of those with fewer."""
    names = extent(rows[layout.header]) if rows else 0
    short = []
    for number, row in enumerate(rows[layout.header :], start=layout.header + 1):
        if len(row) > layout.width and extent(row) > layout.width:
            raise InputError(
                f"{source}, row {number} has {extent(row)} cells, but the header has "
                f"{layout.width}. Put quotes around a cell that holds {layout.delimiter!r}, "
                "or add the missing column name."
            )
        if len(row) < names and extent(row):
            short.append(number)
    if not short:
        return []
    return [
        f"{source} has fewer cells than column names in {some_rows(np.array(short))}. "
        "The missing cells were read as empty. A text with a line break needs quotes around it."
    ]


def _row_holding_rows(grid: pl.DataFrame, layout: Layout) -> int | None:
    """The first row where two stray quotes may have paired up around other rows."""
    if not _suits_patterns(layout):
        return None
    delimiter = re.escape(layout.delimiter)
    cell = rf"[^\r\n{delimiter}]*"
    # In prose a space follows a comma. Between cells it does not.
    later = rf"(?:{delimiter}(?:[^\s{delimiter}]{cell})?)"
    start, last = rf"[\r\n]+{cell}", layout.width - 1
    found = grid.select(
        pl.any_horizontal(
            pl.col(name).str.contains(
                rf"\A{cell}{later}{{{last - at}}}(?:{start}{later}{{{last}}})*"
                rf"{start}{later}{{{at}}}\z"
            )
            for at, name in enumerate(grid.columns[: layout.width])
        )
    )
    indices = found.to_series().arg_true()
    return int(indices[0]) + 1 if len(indices) else None


def _suits_patterns(layout: Layout) -> bool:
    return layout.delimiter in ",;\t|" and layout.width <= _MAX_PATTERN_WIDTH


def _every_line_is_a_row(text: str, layout: Layout) -> bool:
    lines = list(layout.split(text, quoted=False))[layout.header :]
    return all(len(cells) == layout.width for cells in lines if cells)
