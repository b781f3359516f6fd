"""CSV and TSV. polars parses each block that is a clean rectangle, and the csv module the rest."""

import codecs
import csv
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.errors import InputError
from evenhand.io.grid import (
    SEARCHED_ROWS,
    ColumnChoice,
    Grid,
    RowNumbers,
    TableBuilder,
    count_expected,
    extent,
    find_header,
    used_columns,
    warnings_only,
)
from evenhand.io.table import MAX_ROW, MAX_TEXT, Table
from evenhand.io.text import Text
from evenhand.spelling import both_spellings, option

if TYPE_CHECKING:
    from _csv import Reader

# No decoded text holds half of a surrogate pair, so this splits nothing.
_NO_DELIMITER = "\udfff"
_DELIMITERS = ("\t", ",", ";", "|")
# Files with these delimiters are often written with no quoting at all.
_MAY_BE_UNQUOTED = ("\t", "|", _NO_DELIMITER)
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_SAMPLE_BYTES = 2**19
_WINDOW_BYTES = 2**18
# The regular expression for a text that holds rows grows with the number of columns.
_MAX_PATTERN_WIDTH = 100
_MAX_QUOTED_BYTES = 16 * MAX_TEXT
_LF, _CR, _QUOTE = b'\n\r"'
_QUOTED_CELL = rb'"[^"\\]*(?:\\.[^"\\]*)*(?P<closed>")?'
_LOOKS_LIKE_ROWS = "a quoted text runs over several lines that each look like a row"


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written."""

    delimiter: str
    header: int = 0
    """The header's index among the rows."""
    width: int = 1
    is_spaced: bool = False
    """Whether a space follows each delimiter, as in a typed file."""
    is_quoted: bool = True
    escapes: Literal["quotes", "delimiters"] | None = None
    """What a backslash protects: a quote inside quotes, as Spark writes it, or also a delimiter or
    a line break outside quotes, as MySQL and Hive do."""

    @property
    def separator(self) -> str:
        """The delimiter for polars, which needs one even for a single column."""
        return "\x1f" if self.delimiter == _NO_DELIMITER else self.delimiter

    def split(self, lines: Iterable[str], *, strict: bool = True) -> "Reader":
        # The limit is the whole process's, so only ever raise it.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )

    def first_rows(self, sample: str, count: int) -> list[list[str]]:
        return list(islice(self.split(io.StringIO(sample, newline=""), strict=False), count))


def delimited_chunks(
    text: Text, delimiter: str | None, expected: Sequence[str], choose: ColumnChoice
) -> Iterator[Table]:
    """The file's rows, and then a table with no rows that holds the warnings."""
    sample = text.start(_SAMPLE_BYTES).rstrip("\r\n")
    if declared := _SEP_LINE.match(sample):
        # Excel's `sep=` line stays as an empty row, so that the others keep their numbers.
        sample, delimiter = sample[declared.end() :], delimiter or declared[1]
    fits = [_fit(each, sample, expected) for each in ([delimiter] if delimiter else _DELIMITERS)]
    dialect, warnings = max(fits, key=lambda fit: fit[0])[1], []
    if escaped := _with_escapes(text, dialect):
        dialect = escaped
    elif (row := _stray_quote(text, dialect)) is not None:
        dialect = replace(dialect, is_quoted=False)
        warnings.append(
            f"{text.source}, row {row} has a stray quote, so each line was read as a row and every "
            "quote as part of its text."
        )
    *titles, header = dialect.first_rows(sample, dialect.header + 1) or [[]]
    top = [*titles, (header + [""] * dialect.width)[: dialect.width]]
    used = used_columns(top, _Parser(text, dialect).grids())
    parser, builder = _Parser(text, dialect), TableBuilder(text.source, top, used, expected, choose)
    yield from map(builder.table, parser.grids())
    warnings += [*parser.warnings(extent(header)), *builder.finish()]
    yield warnings_only(text.source, warnings)


class _Fit(NamedTuple):
    """How well a delimiter fits, with the weightiest evidence first."""

    expected_names: int
    evenness: float
    """The share of rows that are as long as the header."""
    width: int


def _fit(delimiter: str, sample: str, expected: Sequence[str]) -> tuple[_Fit, Dialect]:
    """Unlike a general sniffer, this knows which column names to expect, and passes over titles."""
    rows = Dialect(delimiter).first_rows(sample, SEARCHED_ROWS) or [[]]
    header = find_header(rows, expected)
    names = rows[header]
    hits = count_expected(names, expected)
    if len(names) < 2:
        return _Fit(hits, 0, 1), Dialect(_NO_DELIMITER, header)
    is_even = [len(row) == len(names) for row in rows[header:] if row]
    evenness = sum(is_even) / len(is_even)
    # Commas in a few texts of a one-column file must not turn the rows above into a title.
    if any(map(any, rows[:header])) and not hits and (evenness < 0.9 or len(is_even) < 2):
        evenness = -1
    is_spaced = not names[0].startswith(" ") and all(name.startswith(" ") for name in names[1:])
    return _Fit(hits, evenness, len(names)), Dialect(delimiter, header, len(names), is_spaced)


class _RowError(InputError):
    def __init__(self, source: str, row: int, problem: str) -> None:
        self.row = row
        super().__init__(f"{source}, row {row}{problem}")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)


def _first_fault(text: Text, dialect: Dialect) -> int | None:
    try:
        for _ in _Parser(text, dialect).grids():
            pass
    except _RowError as error:
        return error.row
    return None


def _with_escapes(text: Text, dialect: Dialect) -> Dialect | None:
    """Backslashes are escapes only in a file whose rows fit the header better that way."""
    if not text.has_backslash_before(f'"\r\n{dialect.separator}'):
        return None
    best, least = None, _misfits(text, dialect)
    for each in (replace(dialect, escapes="quotes"), replace(dialect, escapes="delimiters")):
        if least and (misfits := _misfits(text, each)) < least:
            best, least = each, misfits
    return best


def _misfits(text: Text, dialect: Dialect) -> float:
    """How many rows differ in length from most. Infinite if one cannot be read at all."""
    parser = _Parser(text, dialect)
    try:
        for _ in parser.grids():
            pass
    except _RowError:
        return math.inf
    return parser.row_lengths.total() - max(parser.row_lengths.values(), default=0)


def _unescaped(
    blocks: Iterable[tuple[bytes, bool]], dialect: Dialect
) -> Iterator[tuple[bytes, bool]]:
    """Respell the escapes as standard CSV. Any other backslash is text, as in MySQL's \\N."""
    ends, cells, escaped = rb"\r\n" + re.escape(dialect.separator.encode()), _QUOTED_CELL, b""
    if dialect.escapes == "delimiters":
        bare_cell = rb"(?<![^%s])[^%s\\]*+(?:\\.[^%s\\]*+)++" % (ends, ends, ends)
        cells, escaped = rb"(?<![^%s])%s|%s" % (ends, _QUOTED_CELL, bare_cell), ends
    cell_pattern, escape = re.compile(cells, re.DOTALL), re.compile(rb'\\(["\\%s])' % escaped)
    is_open, held = False, b""

    def respelled(cell: re.Match[bytes]) -> bytes:
        nonlocal is_open
        if not cell[0].startswith(b'"'):
            return b'"%s"' % escape.sub(rb"\1", cell[0]).replace(b'"', b'""')
        is_open = not cell["closed"]
        return escape.sub(lambda found: found[1].replace(b'"', b'""'), cell[0])

    for block, is_last in blocks:
        held += block
        # After an escaped line break, the cell goes on in the next block.
        if is_last or not held.endswith((b"\\\n", b"\\\r")):
            opening = b'"' * is_open
            yield cell_pattern.sub(respelled, opening + held)[len(opening) :], is_last
            held = b""


def _stray_quote(text: Text, dialect: Dialect) -> int | None:
    """The first row that shows the file's quotes to be plain text. It decides for all the rows."""
    if dialect.delimiter in _MAY_BE_UNQUOTED and any(_QUOTE in b for b, _ in text.line_blocks()):
        row = _first_fault(text, dialect)
        return row if row and _every_line_is_a_row(text, dialect) else None
    return None


def _every_line_is_a_row(text: Text, dialect: Dialect) -> bool:
    if dialect.width == 1:
        return True
    delimiter = dialect.delimiter.encode()
    lines = (line for block, _ in text.line_blocks() for line in block.splitlines())
    rows = filter(None, islice(lines, dialect.header, None))
    return all(row.count(delimiter) == dialect.width - 1 for row in rows)


class _Rectangle(NamedTuple):
    """Rows that all have the header's width, and quotes only around whole cells."""

    height: int
    end: int
    """The position after the last row. A row whose quote closes in a later block may follow."""
    doubtful_rows: dict[int, bytes]
    """By index, the rows with a line break inside quotes and enough delimiters for two rows."""


def _find_rectangle(block: bytes, dialect: Dialect) -> _Rectangle | None:
    """The block's whole rows, if polars can be trusted with them: it pads short rows in silence."""
    if dialect.is_spaced or not dialect.separator.isascii():
        return None
    height, start, stop, doubtful_rows = 0, 0, 0, {}
    # Arrays that stay in the processor's cache make this three times as fast.
    while stop < len(block):
        stop = block.find(b"\n", start + _WINDOW_BYTES) + 1 or len(block)
        window = block[start:stop]
        if (found := _find_row_ends(window, dialect)) is None:
            return None
        ends, quoted_breaks = found
        rows = np.searchsorted(ends, quoted_breaks[quoted_breaks < ends[-1]])
        starts = np.where(rows, ends[rows - 1] + 1, 0)
        for row, first, last in np.column_stack([rows, starts, ends[rows]]).tolist():
            if window.count(ord(dialect.separator), first, last) >= 2 * (dialect.width - 1) > 0:
                doubtful_rows[height + row] = window[first : last + 1]
        height, start = height + len(ends), start + int(ends[-1]) + 1
    return _Rectangle(height, start, doubtful_rows)


def _find_row_ends(block: bytes, dialect: Dialect) -> tuple[Ints, Ints] | None:
    """The positions of the line feeds that end rows, and of the line breaks inside quotes.

    None unless the delimiters and line ends outside quotes repeat the header's exactly.
    """
    data, width = np.frombuffer(block, np.uint8), dialect.width
    has_quotes, has_returns = dialect.is_quoted and _QUOTE in block, _CR in block
    is_syntax = data == ord(dialect.separator)
    for byte in [_LF] + [_QUOTE] * has_quotes + [_CR] * has_returns:
        is_syntax |= data == byte
    positions = np.flatnonzero(is_syntax)
    syntax, quoted_breaks = data.take(positions), positions[:0]
    if has_quotes:
        is_quote = syntax == _QUOTE
        quotes = positions.compress(is_quote)
        # A doubled quote counts as a closing and an opening one, so it passes too.
        if not (is_syntax[quotes[::2] - 1].all() and is_syntax[quotes[1::2] + 1].all()):
            return None
        is_quoted = np.logical_xor.accumulate(is_quote) | is_quote
        quoted_breaks = positions.compress(is_quoted & ((syntax == _LF) | (syntax == _CR)))
        positions, syntax = positions.compress(~is_quoted), syntax.compress(~is_quoted)
    row = dialect.delimiter * (width - 1) + ("\r\n" if _CR in syntax[:width] else "\n")
    row_ends = positions[len(row) - 1 :: len(row)]
    if not (len(row_ends) and syntax.tobytes().startswith(row.encode() * len(row_ends))):
        return None
    if "\r" in row and (data.take(row_ends - 1) != _CR).any():
        return None
    return row_ends, quoted_breaks


class _Parser:
    """One pass over a file. It stops at the first broken row, and remembers the doubtful ones."""

    def __init__(self, text: Text, dialect: Dialect) -> None:
        self._text, self._dialect = text, dialect
        self._rows_done = 0
        self.row_lengths: Counter[int] = Counter()
        self._uneven_by_length: defaultdict[int, RowNumbers] = defaultdict(RowNumbers)
        self._row_holding_rows: int | None = None

    def grids(self) -> Iterator[Grid]:
        unfinished, blocks = b"", self._text.line_blocks()
        for lines, is_last in (
            _unescaped(blocks, self._dialect) if self._dialect.escapes else blocks
        ):
            block = unfinished + lines
            if is_last:
                block = block.rstrip(b"\r\n") + (b"\r\n" if b"\r" in block else b"\n")
            rectangle = _find_rectangle(block, self._dialect)
            if rectangle and (rectangle.end == len(block) or not is_last):
                grid, unfinished = self._parse_rectangle(block, rectangle), block[rectangle.end :]
            else:
                grid, unfinished = self._parse_row_by_row(block, is_last)
            yield replace(grid, is_last=is_last)

    def warnings(self, named_columns: int) -> list[str]:
        source, dialect, warnings = self._text.source, self._dialect, []
        # Some programs end every row but the header with a delimiter.
        widest = max(dialect.width, _median(self.row_lengths))
        uneven = [
            rows
            for length, rows in self._uneven_by_length.items()
            if not named_columns <= length <= widest
        ]
        if uneven:
            warnings.append(
                f"{source} does not have one cell for each column in {sum(uneven, RowNumbers())}. "
                f"Missing cells were read as empty. A text that holds {dialect.delimiter!r} or a "
                "line break needs quotes around it. If that is not the delimiter, name it with "
                f"{both_spellings('--delimiter')}."
            )
        if row := self._row_holding_rows:
            warnings.append(f"{source}, row {row}: {_LOOKS_LIKE_ROWS}. Check that it is one text.")
        return warnings

    def _parse_rectangle(self, block: bytes, rectangle: _Rectangle) -> Grid:
        dialect = self._dialect
        if rows := b"".join(rectangle.doubtful_rows.values()):
            cells = _read_with_polars(rows, len(rows), dialect, list(range(dialect.width)))
            self._check_line_breaks(cells, list(rectangle.doubtful_rows))
        grid = Grid(self._rows_done, partial(_read_with_polars, block, rectangle.end, dialect))
        self._rows_done += rectangle.height
        from_header_on = min(rectangle.height, self._rows_done - dialect.header)
        self.row_lengths[dialect.width] += max(0, from_header_on)
        return grid

    def _parse_row_by_row(self, block: bytes, is_last: bool) -> tuple[Grid, bytes]:
        """The block's whole rows, and the start of a row whose quote closes in a later block."""
        lines, width = block.splitlines(keepends=True), self._dialect.width
        reader = self._dialect.split(map(bytes.decode, lines))
        rows: list[list[str]] = []
        lines_done, fault = 0, None
        try:
            for number, row in enumerate(reader, start=self._rows_done + 1):
                if len(row) != width and number > self._dialect.header:
                    self._check_uneven_row(row, number)
                rows.append(row)
                lines_done = reader.line_num
        except _RowError as error:
            fault = error
        except csv.Error as error:
            may_close = not is_last and sum(map(len, lines[lines_done:])) <= _MAX_QUOTED_BYTES
            if not (may_close and "end of data" in str(error)):
                fault = _RowError(
                    self._text.source,
                    self._rows_done + len(rows) + 1,
                    ": a cell opens with a quote that is not closed at its end. Put the whole "
                    'text in quotes, and write each quote inside it twice ("").',
                )
        # The extra row gives the grid its full width when every other row is short.
        columns = islice(zip_longest(*rows, [""] * width), width)
        series = [pl.Series(str(at), column, pl.String) for at, column in enumerate(columns)]
        cells = pl.DataFrame(series)[:-1]
        # This comes before the fault, which is in a later row.
        self._check_line_breaks(cells, range(len(rows)))
        if fault:
            raise fault
        grid = Grid.of(cells, self._rows_done)
        from_header_on = rows[max(0, self._dialect.header - self._rows_done) :]
        self.row_lengths.update(map(len, filter(None, from_header_on)))
        self._rows_done += len(rows)
        return grid, b"".join(lines[lines_done:])

    def _check_uneven_row(self, row: list[str], number: int) -> None:
        width = self._dialect.width
        if not (cells := extent(row)):
            return
        if cells > width:
            is_escaped = any(cell.endswith("\\") for cell in row[:-1])
            raise _RowError(
                self._text.source,
                number,
                f" has {cells} cells, but the header has {width}. Put quotes around a cell that "
                f"holds {self._dialect.delimiter!r}, or add the missing column name. If that is "
                f"not the delimiter, name it with {option('--delimiter')}."
                + " A backslash stands before a delimiter here, but other rows do not fit the "
                "header if that is read as an escape." * is_escaped,
            )
        self._uneven_by_length[len(row)] += RowNumbers(1, (number,))

    def _check_line_breaks(self, cells: pl.DataFrame, indices: Sequence[int]) -> None:
        """Look for two stray quotes that have paired up around other rows.

        `indices` says where each row of `cells` lies in the current block.
        """
        if self._row_holding_rows or (index := _first_holding_rows(cells, self._dialect)) is None:
            return
        self._row_holding_rows = self._rows_done + indices[index] + 1
        if _every_line_is_a_row(self._text, self._dialect):
            raise _RowError(
                self._text.source,
                self._row_holding_rows,
                f": {_LOOKS_LIKE_ROWS}. If they are rows, remove or double the stray quotes. "
                "If they are one text, save the file as xlsx or JSON Lines.",
            )


def _read_with_polars(
    block: bytes, end: int, dialect: Dialect, positions: list[int]
) -> pl.DataFrame:
    has_quotes = dialect.is_quoted and _QUOTE in block
    return pl.read_csv(
        # The mark keeps polars from taking a first cell such as x^2 for compressed data.
        b"".join([codecs.BOM_UTF8, memoryview(block)[:end]]),
        columns=positions,
        has_header=False,
        separator=dialect.separator,
        quote_char='"' if has_quotes else None,
        schema={str(position): pl.String for position in range(dialect.width)},
        null_values="" if has_quotes else None,
    )


def _first_holding_rows(cells: pl.DataFrame, dialect: Dialect) -> int | None:
    """The index of the first row with a cell whose lines would fit the file as rows."""
    if not 1 < dialect.width <= _MAX_PATTERN_WIDTH:
        return None
    delimiter = rf"\x{{{ord(dialect.delimiter):x}}}"
    cell = rf"[^\r\n{delimiter}]*"
    # In prose a space follows a comma, or a line break, as after "Hi,".
    later = rf"(?:{delimiter}(?:[^\s{delimiter}]{cell}){'?' if dialect.width > 2 else ''})"
    start, last = rf"[\r\n]+{cell}", dialect.width - 1
    found = []
    for at, column in enumerate(cells):
        if len(broken := column.str.contains(r"[\r\n]").arg_true()):
            first, whole = rf"{cell}{later}{{{last - at}}}", rf"{start}{later}{{{last}}}"
            pattern = rf"\A{first}(?:{whole})*{start}{later}{{{at}}}\z"
            found += broken.filter(column[broken].str.contains(pattern)).to_list()
    return min(found, default=None)


def _median(counts: Counter[int]) -> int:
    values = sorted(counts)
    below = np.cumsum([counts[value] for value in values])
    return values[np.argmax(below > counts.total() // 2)] if values else 0
