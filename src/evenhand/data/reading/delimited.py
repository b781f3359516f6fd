"""CSV and TSV. Python's parser decides, and polars stands in where they must agree."""

import codecs
import csv
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.data.reading.blocks import require_row_end
from evenhand.data.reading.grid import Block, grid_of, some_rows, table_from_grid
from evenhand.data.reading.header import extent
from evenhand.data.reading.layout import NO_DELIMITER, Layout, find_layout
from evenhand.data.table import Table
from evenhand.errors import InputError

# Files with these delimiters are often written with no quoting at all.
_MAY_BE_UNQUOTED = ("\t", "|", NO_DELIMITER)
# The patterns below grow with the number of columns.
_MAX_PATTERN_WIDTH = 100


class _QuoteError(InputError):
    def __init__(self, block: Block, row: int, message: str) -> None:
        self.row = row + block.offset
        super().__init__(f"{block.source}, row {self.row}: {message}")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


def read_delimited(text: str, source: str, expected: Sequence[str]) -> Table:
    text, layout = find_layout(text.rstrip("\r\n"), expected)
    return _read_block(text, layout, Block(source), expected)[0]


def delimited_chunks(
    blocks: Iterator[str], source: str, expected: Sequence[str]
) -> Iterator[Table]:
    """The same rows as `read_delimited` gives, from text that comes in blocks."""
    waiting, layout = find_layout(next(blocks), expected)
    header, offset = layout.header_line(waiting), 0
    for block in blocks:
        rows = layout.whole_rows(waiting)
        if len(rows) > waiting.index(header) + len(header):
            table, height, layout = _read_block(
                rows, layout, Block(source, offset, False), expected
            )
            yield table
            offset, layout = offset + height - 1, replace(layout, header=0)
            waiting = header + waiting[len(rows) :]
        waiting += block
        require_row_end(waiting, source)
    yield _read_block(waiting.rstrip("\r\n\x1a"), layout, Block(source, offset), expected)[0]


def _read_block(
    text: str, layout: Layout, block: Block, expected: Sequence[str]
) -> tuple[Table, int, Layout]:
    """The table, the text's number of rows with those skipped, and the layout to go on with."""
    try:
        grid, warnings = _read_quoted(text, layout, block)
    except _QuoteError as error:
        if layout.delimiter not in _MAY_BE_UNQUOTED or not _every_line_is_a_row(text, layout):
            raise
        layout = replace(layout, is_quoted=False)
        grid = grid_of(layout.split(text), layout.width)
        warnings = [
            f"{block.source}, row {error.row} has a stray quote, so each line was read as a row "
            "and every quote as part of its text."
        ]
    table = table_from_grid(grid, layout.header, block, expected)
    return replace(table, warnings=(*warnings, *table.warnings)), grid.height, layout


def _read_quoted(text: str, layout: Layout, block: Block) -> tuple[pl.DataFrame, list[str]]:
    warnings = []
    if (grid := _read_regular(text, layout)) is None:
        rows = _split_strictly(text, layout, block)
        warnings = _check_widths(rows, layout, block)
        grid = grid_of(rows, layout.width)
    if (row := _row_holding_rows(grid, layout)) is not None:
        problem = "a quoted text runs over several lines that each look like a row"
        if _every_line_is_a_row(text, layout):
            raise _QuoteError(
                block,
                row,
                f"{problem}. If they are rows, remove or double the stray quotes. "
                "If they are one text, save the file as xlsx or JSON Lines.",
            )
        place = f"{block.source}, row {row + block.offset}"
        warnings.append(f"{place}: {problem}. Check that it is one text.")
    return grid, warnings


def _read_regular(text: str, layout: Layout) -> pl.DataFrame | None:
    """Read a plain RFC 4180 rectangle, quickly. polars would pad short rows without a word."""
    if layout.header or layout.is_spaced or not layout.is_quoted or not _suits_patterns(layout):
        return None
    # The mark keeps polars from taking a header such as x^2 for compressed data.
    content = b"".join([codecs.BOM_UTF8, text.encode(), b"\n"])
    delimiter = re.escape(layout.delimiter)
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{delimiter}]*)'
    row = rf"{cell}(?:{delimiter}{cell}){{{layout.width - 1}}}"
    if not pl.Series([content]).cast(pl.String).str.contains(rf"\A\uFEFF(?:{row}\r?\n)+\z").item():
        return None
    return pl.read_csv(content, has_header=False, separator=layout.delimiter, infer_schema=False)


def _split_strictly(text: str, layout: Layout, block: Block) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for row in layout.split(text):
            rows.append(row)
    except csv.Error as error:
        raise _QuoteError(
            block,
            len(rows) + 1,
            "a cell opens with a quote that is not closed at its end. Put the whole text in "
            'quotes, and write each quote inside it twice ("").',
        ) from error
    return rows or [[]]


def _check_widths(rows: list[list[str]], layout: Layout, block: Block) -> list[str]:
    """Refuse rows with more cells than the header, and warn of other uneven ones."""
    names = extent(rows[layout.header])
    # Some programs end every row but the header with a delimiter.
    widest = max(layout.width, statistics.median_high(map(len, rows[layout.header :])))
    uneven, source = [], block.source
    for number, row in enumerate(rows[layout.header :], start=layout.header + 1 + block.offset):
        if len(row) > layout.width and extent(row) > layout.width:
            raise InputError(
                f"{source}, row {number} has {extent(row)} cells, but the header has "
                f"{layout.width}. Put quotes around a cell that holds {layout.delimiter!r}, "
                "or add the missing column name."
            )
        if not names <= len(row) <= widest and extent(row):
            uneven.append(number)
    if not uneven:
        return []
    return [
        f"{source} does not have one cell for each column in {some_rows(np.array(uneven))}. "
        f"Missing cells were read as empty. A text that holds {layout.delimiter!r} or a line "
        "break needs quotes around it."
    ]


def _row_holding_rows(grid: pl.DataFrame, layout: Layout) -> int | None:
    """The first row where two stray quotes may have paired up around other rows."""
    if not _suits_patterns(layout):
        return None
    delimiter = re.escape(layout.delimiter)
    cell = rf"[^\r\n{delimiter}]*"
    # In prose a space follows a comma, or a line break, as after "Hi,".
    later = rf"(?:{delimiter}(?:[^\s{delimiter}]{cell}){'?' if layout.width > 2 else ''})"
    start, last = rf"[\r\n]+{cell}", layout.width - 1
    found = []
    for at, column in enumerate(grid):
        if column.str.contains(r"[\r\n]").any():
            first, whole = rf"{cell}{later}{{{last - at}}}", rf"{start}{later}{{{last}}}"
            pattern = rf"\A{first}(?:{whole})*{start}{later}{{{at}}}\z"
            found += column.str.contains(pattern).arg_true().to_list()
    return int(min(found)) + 1 if found else None


def _suits_patterns(layout: Layout) -> bool:
    return layout.delimiter in ",;\t|" and layout.width <= _MAX_PATTERN_WIDTH


def _every_line_is_a_row(text: str, layout: Layout) -> bool:
    lines = list(replace(layout, is_quoted=False).split(text))[layout.header :]
    return all(len(cells) == layout.width for cells in lines if cells)
