"""CSV and TSV."""

import codecs
import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.io.grid import (
    SEARCHED_ROWS,
    Block,
    count_expected,
    extent,
    find_header,
    grid_of,
    some_rows,
    table_from_grid,
)
from evenhand.io.table import MAX_TEXT, Table
from evenhand.io.text import require_row_end

# No decoded text holds half of a surrogate pair, so this splits nothing.
NO_DELIMITER = "\udfff"

_DELIMITERS = ("\t", ",", ";", "|")
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_SAMPLE = 200_000
_LINE_END = r"(?:\r\n?+|\n)"
# Files with these delimiters are often written with no quoting at all.
_MAY_BE_UNQUOTED = ("\t", "|", NO_DELIMITER)
# The patterns below grow with the number of columns.
_MAX_PATTERN_WIDTH = 100


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: int = 0
    """The header's index among the rows."""
    width: int = 1
    is_spaced: bool = False
    """Whether a space follows each delimiter, as in a typed file."""
    is_quoted: bool = True

    def split(self, text: str, *, strict: bool = True) -> Iterator[list[str]]:
        # The limit is the whole process's, so only ever raise it.
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
        return csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )

    def header_line(self, text: str) -> str:
        """The header as it is written, without its line end."""
        found = re.match(rf"(?:{self._row}{_LINE_END}){{{self.header}}}({self._row})", text)
        return found[1] if found else text.splitlines()[self.header]

    def whole_rows(self, text: str) -> str:
        """The text up to its last line end that is outside quotes, without trailing line ends."""
        end = max(text.rfind("\n"), text.rfind("\r"), 0)
        if (
            self.is_quoted
            and '"' in text
            and (rows := re.match(rf"(?:{self._row}{_LINE_END})*+", text))
        ):
            # A quote that stays open for longer than any text may is a stray one.
            end = rows.end() if end - rows.end() <= 2 * MAX_TEXT else end
        return text[:end].rstrip("\r\n")

    @property
    def _row(self) -> str:
        delimiter, start = re.escape(self.delimiter), ' *"' if self.is_spaced else '"'
        cell = rf'(?:{start}(?:[^"]++|"")*+"|(?!{start}))[^\r\n{delimiter}]*+'
        return rf"{cell}(?:{delimiter}{cell})*+"


class _Fit(NamedTuple):
    """How well a delimiter fits, with the weightiest evidence first."""

    expected_names: int
    evenness: float
    """The share of rows that are as long as the header."""
    width: int


def find_dialect(text: str, expected: Sequence[str]) -> tuple[str, Dialect]:
    """The layout, and the text with Excel's `sep=` line blanked so that rows keep their numbers."""
    delimiters: Sequence[str] = _DELIMITERS
    if declared := _DECLARATION.match(text):
        text, delimiters = text[declared.end() :], [declared[1]]
    trials = [_try(delimiter, text[:_SAMPLE], expected) for delimiter in delimiters]
    return text, max(trials, key=lambda trial: trial[0])[1]


def _try(delimiter: str, sample: str, expected: Sequence[str]) -> tuple[_Fit, Dialect]:
    rows = list(islice(Dialect(delimiter).split(sample, strict=False), SEARCHED_ROWS)) or [[]]
    header = find_header(rows, expected)
    names = rows[header]
    hits = count_expected(names, expected)
    if len(names) < 2:
        return _Fit(hits, 0, 1), Dialect(NO_DELIMITER, header)
    is_even = [len(row) == len(names) for row in rows[header:] if row]
    evenness = sum(is_even) / len(is_even)
    # Commas in a few texts of a one-column file must not turn the rows above into a title.
    if any(map(any, rows[:header])) and not hits and (evenness < 0.9 or len(is_even) < 2):
        evenness = -1
    is_spaced = not names[0].startswith(" ") and all(name.startswith(" ") for name in names[1:])
    return _Fit(hits, evenness, len(names)), Dialect(delimiter, header, len(names), is_spaced)


class _QuoteError(InputError):
    def __init__(self, block: Block, row: int, message: str) -> None:
        self.row = row + block.offset
        super().__init__(f"{block.source}, row {self.row}: {message}")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


def read_delimited(text: str, source: str, expected: Sequence[str]) -> Table:
    text, dialect = find_dialect(text.rstrip("\r\n"), expected)
    return _read_block(text, dialect, Block(source), expected)[0]


def delimited_chunks(
    blocks: Iterator[str], source: str, expected: Sequence[str]
) -> Iterator[Table]:
    """The same rows as `read_delimited` gives, from text that comes in blocks."""
    waiting, dialect = find_dialect(next(blocks), expected)
    header, offset = dialect.header_line(waiting), 0
    for block in blocks:
        rows = dialect.whole_rows(waiting)
        if len(rows) > waiting.index(header) + len(header):
            table, height, dialect = _read_block(
                rows, dialect, Block(source, offset, False), expected
            )
            yield table
            offset, dialect = offset + height - 1, replace(dialect, header=0)
            waiting = header + waiting[len(rows) :]
        waiting += block
        require_row_end(waiting, source)
    yield _read_block(waiting.rstrip("\r\n\x1a"), dialect, Block(source, offset), expected)[0]


def _read_block(
    text: str, dialect: Dialect, block: Block, expected: Sequence[str]
) -> tuple[Table, int, Dialect]:
    """The table, the text's number of rows with those skipped, and the layout to go on with."""
    try:
        grid, warnings = _read_quoted(text, dialect, block)
    except _QuoteError as error:
        if dialect.delimiter not in _MAY_BE_UNQUOTED or not _every_line_is_a_row(text, dialect):
            raise
        dialect = replace(dialect, is_quoted=False)
        grid = grid_of(dialect.split(text), dialect.width)
        warnings = [
            f"{block.source}, row {error.row} has a stray quote, so each line was read as a row "
            "and every quote as part of its text."
        ]
    table = table_from_grid(grid, dialect.header, block, expected)
    return replace(table, warnings=(*warnings, *table.warnings)), grid.height, dialect


def _read_quoted(text: str, dialect: Dialect, block: Block) -> tuple[pl.DataFrame, list[str]]:
    warnings = []
    if (grid := _read_regular(text, dialect)) is None:
        rows = _split_strictly(text, dialect, block)
        warnings = _check_widths(rows, dialect, block)
        grid = grid_of(rows, dialect.width)
    if (row := _row_holding_rows(grid, dialect)) is not None:
        problem = "a quoted text runs over several lines that each look like a row"
        if _every_line_is_a_row(text, dialect):
            raise _QuoteError(
                block,
                row,
                f"{problem}. If they are rows, remove or double the stray quotes. "
                "If they are one text, save the file as xlsx or JSON Lines.",
            )
        place = f"{block.source}, row {row + block.offset}"
        warnings.append(f"{place}: {problem}. Check that it is one text.")
    return grid, warnings


def _read_regular(text: str, dialect: Dialect) -> pl.DataFrame | None:
    """Read a plain RFC 4180 rectangle, quickly. polars would pad short rows without a word."""
    if dialect.header or dialect.is_spaced or not dialect.is_quoted or not _suits_patterns(dialect):
        return None
    # The mark keeps polars from taking a header such as x^2 for compressed data.
    content = b"".join([codecs.BOM_UTF8, text.encode(), b"\n"])
    delimiter = re.escape(dialect.delimiter)
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{delimiter}]*)'
    row = rf"{cell}(?:{delimiter}{cell}){{{dialect.width - 1}}}"
    if not pl.Series([content]).cast(pl.String).str.contains(rf"\A\uFEFF(?:{row}\r?\n)+\z").item():
        return None
    return pl.read_csv(content, has_header=False, separator=dialect.delimiter, infer_schema=False)


def _split_strictly(text: str, dialect: Dialect, block: Block) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        for row in dialect.split(text):
            rows.append(row)
    except csv.Error as error:
        raise _QuoteError(
            block,
            len(rows) + 1,
            "a cell opens with a quote that is not closed at its end. Put the whole text in "
            'quotes, and write each quote inside it twice ("").',
        ) from error
    return rows or [[]]


def _check_widths(rows: list[list[str]], dialect: Dialect, block: Block) -> list[str]:
    """Refuse rows with more cells than the header, and warn of other uneven ones."""
    names = extent(rows[dialect.header])
    # Some programs end every row but the header with a delimiter.
    widest = max(dialect.width, statistics.median_high(map(len, rows[dialect.header :])))
    uneven, source = [], block.source
    for number, row in enumerate(rows[dialect.header :], start=dialect.header + 1 + block.offset):
        if len(row) > dialect.width and extent(row) > dialect.width:
            raise InputError(
                f"{source}, row {number} has {extent(row)} cells, but the header has "
                f"{dialect.width}. Put quotes around a cell that holds {dialect.delimiter!r}, "
                "or add the missing column name."
            )
        if not names <= len(row) <= widest and extent(row):
            uneven.append(number)
    if not uneven:
        return []
    return [
        f"{source} does not have one cell for each column in {some_rows(np.array(uneven))}. "
        f"Missing cells were read as empty. A text that holds {dialect.delimiter!r} or a line "
        "break needs quotes around it."
    ]


def _row_holding_rows(grid: pl.DataFrame, dialect: Dialect) -> int | None:
    """The first row where two stray quotes may have paired up around other rows."""
    if not _suits_patterns(dialect):
        return None
    delimiter = re.escape(dialect.delimiter)
    cell = rf"[^\r\n{delimiter}]*"
    # In prose a space follows a comma, or a line break, as after "Hi,".
    later = rf"(?:{delimiter}(?:[^\s{delimiter}]{cell}){'?' if dialect.width > 2 else ''})"
    start, last = rf"[\r\n]+{cell}", dialect.width - 1
    found = []
    for at, column in enumerate(grid):
        if column.str.contains(r"[\r\n]").any():
            first, whole = rf"{cell}{later}{{{last - at}}}", rf"{start}{later}{{{last}}}"
            pattern = rf"\A{first}(?:{whole})*{start}{later}{{{at}}}\z"
            found += column.str.contains(pattern).arg_true().to_list()
    return int(min(found)) + 1 if found else None


def _suits_patterns(dialect: Dialect) -> bool:
    return dialect.delimiter in ",;\t|" and dialect.width <= _MAX_PATTERN_WIDTH


def _every_line_is_a_row(text: str, dialect: Dialect) -> bool:
    lines = list(replace(dialect, is_quoted=False).split(text))[dialect.header :]
    return all(len(cells) == dialect.width for cells in lines if cells)
