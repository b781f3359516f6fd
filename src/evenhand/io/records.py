"""JSON and JSON Lines, read value by value so that no late key or odd value is lost."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io.grid import count_expected, warnings_only
from evenhand.io.nested import flattened, paths_among
from evenhand.io.stacking import exact_series, frame_of, mixed_series
from evenhand.io.table import MAX_NESTING, Table, is_too_deep, name_key
from evenhand.io.text import Text

Numbered = tuple[int, Any]
"""A JSON value, after its line or row number."""

_SAMPLE_BYTES = 2**22
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_SURROGATE_ESCAPE = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<half>ud[89a-f][0-9a-f]{2}))",
    re.IGNORECASE,
)


def json_chunks(text: Text, expected: Sequence[str], required: Sequence[str]) -> Iterator[Table]:
    """The file's rows, and then any warning, in a table with no rows.

    A `required` key that first occurs late is an empty column in the chunks before it.
    """
    source, start = text.source, text.start(_SAMPLE_BYTES)
    parser, columns = _Parser(source, "\n" if "\n" in start else "\r"), _Columns(source, expected)
    if _is_json_lines(start):
        names_ahead: list[str] | None = None
        for block, is_last in text.line_blocks():
            table = columns.table(parser.values(block.decode(), is_last))
            if not is_last and not all(map(table.has, required)):
                names_ahead = names_ahead or _names_until(required, expected, text)
                table = table.with_blanks(names_ahead[table.frame.width :])
            yield table
    else:
        # Any other JSON is usually one value, which cannot be parsed in pieces.
        values = list(parser.values(text.whole(), is_last=True))
        if len(values) == 1:
            values = list(enumerate(_records_in(values[0][1], source, expected), start=1))
        yield columns.table(values)
    if not columns.names:
        raise InputError(f"{source} has no rows. Export it again with its data.")
    if parser.surrogates:
        broken = counted(parser.surrogates, "broken character")
        yield warnings_only(source, [f"{source}: {broken} became U+FFFD."])


def _names_until(required: Sequence[str], expected: Sequence[str], text: Text) -> list[str]:
    """The columns of a JSON Lines file, up to the chunk in which all the required have occurred."""
    parser, columns = _Parser(text.source, "\n"), _Columns(text.source, expected)
    for block, is_last in text.line_blocks():
        if all(map(columns.table(parser.values(block.decode(), is_last)).has, required)):
            break
    return list(columns.names)


def _is_json_lines(start: str) -> bool:
    """Whether the first line is a whole object, and another follows."""
    line, _, rest = start.lstrip().partition("\n")
    try:
        return rest.lstrip().startswith("{") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def mend_surrogates(text: str) -> tuple[str, int]:
    """Replace, and count, the half emoji that are left where texts were cut at a UTF-16 length."""
    count = sum(1 for match in _SURROGATE_ESCAPE.finditer(text) if match["half"])
    if count:
        text = _SURROGATE_ESCAPE.sub(lambda match: "\ufffd" if match["half"] else match[0], text)
    return text, count


class _Parser:
    """Parses the top-level values in a file's consecutive blocks of lines."""

    def __init__(self, source: str, line_end: str) -> None:
        self._source, self._line_end = source, line_end
        self._line, self._unfinished = 1, ""
        self.surrogates = 0

    def values(self, block: str, is_last: bool) -> Iterator[Numbered]:
        """Each value that ends in this block, with the line on which it starts."""
        # Python writes a missing value of pandas as NaN, also among strings.
        decoder = json.JSONDecoder(parse_constant=lambda n: None if n == "NaN" else float(n))
        block, surrogates = mend_surrogates(block)
        self.surrogates += surrogates
        text, first_line = self._unfinished + block, self._line
        line, start, end = first_line, 0, 0
        while following := _NOT_SPACE.search(text, end):
            line += text.count(self._line_end, start, following.start())
            start = following.start()
            try:
                value, end = decoder.raw_decode(text, start)
            except ValueError as error:
                is_cut_off = isinstance(error, json.JSONDecodeError) and error.pos == len(text)
                if is_cut_off and not is_last:
                    self._line, self._unfinished = line, text[start:]
                    return
                raise _syntax_error(error, self._source, line, first_line) from error
            except RecursionError as error:
                raise _too_deep(f"{self._source}, line {line}") from error
            yield line, value
        self._line, self._unfinished = line + text.count(self._line_end, start), ""


class _Columns:
    """Turns a file's records into tables, each with every column that has occurred so far."""

    def __init__(self, source: str, expected: Sequence[str]) -> None:
        self._source, self._paths = source, paths_among(expected)
        self.names: dict[str, None] = {}
        self._spellings: dict[str, str] = {}

    def table(self, values: Iterable[Numbered]) -> Table:
        rows, records = [], []
        known = self.names.keys()
        for row, record in values:
            _check_record(record, self._source, row)
            rows.append(row)
            record = flattened(record, self._paths) if self._paths else record
            records.append(record if record.keys() <= known else self._respelled(record))
        columns = [_column([each.get(name) for each in records]).alias(name) for name in known]
        return Table(frame_of(columns, len(rows)), self._source, np.array(rows, dtype=np.int64))

    def _respelled(self, record: dict[str, Any]) -> dict[str, Any]:
        """A key in another letter case joins the earlier column, unless the record has both."""
        respelled = {}
        for key, value in record.items():
            name = key if key in self.names else self._spellings.setdefault(name_key(key), key)
            name = key if name in record or name in respelled else name
            self.names[name], respelled[name] = None, value
        return respelled


def _too_deep(place: str) -> InputError:
    return InputError(
        f"{place} is nested too deeply: the limit is {MAX_NESTING} levels. "
        "Save one flat object a row."
    )


def _syntax_error(error: ValueError, source: str, line: int, first: int) -> InputError:
    place, cause = f"line {line}", "a number is too long"
    if isinstance(error, json.JSONDecodeError):
        last = first + error.lineno - 1
        place = f"line {last}, character {error.colno}"
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if 1 < line < last:
            cause += f", in the value that starts on line {line}"
    return InputError(
        f"{source}, {place} is not valid JSON ({cause}). Correct it, or export the file again."
    )


def _records_in(value: Any, source: str, expected: Sequence[str]) -> list[Any]:
    """The rows in a file's only value: a list, one row, columns, or a wrapper around a list."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    has_expected = count_expected(list(value), expected) > 0
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [_paired(value["columns"], row) for row in value["data"]]
    if not has_expected and (lists := [key for key in value if _holds_records(value[key])]):
        if len(lists) > 1:
            raise InputError(
                f"{source} holds several lists of rows ({listing(lists)}). Save just one."
            )
        return list(value[lists[0]])
    kinds = {type(column) for column in value.values()}
    if kinds == {list}:
        return _rows_of_columns(value, source)
    if kinds == {dict}:
        if not has_expected and count_expected(list(next(iter(value.values()))), expected):
            return [{"key": key} | record for key, record in value.items()]
        keys = dict.fromkeys(key for column in value.values() for key in column)
        return [{name: column.get(key) for name, column in value.items()} for key in keys]
    return [value]


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _paired(names: list[Any], row: Any) -> Any:
    """A list of cells as an object. Anything else is passed on, to be refused by its number."""
    if isinstance(row, list) and len(row) == len(names):
        return dict(zip(map(str, names), row, strict=True))
    return row


def _rows_of_columns(columns: dict[str, list[Any]], source: str) -> list[Any]:
    if len({len(cells) for cells in columns.values()}) > 1:
        sizes = listing(f"{name} has {len(cells):,}" for name, cells in columns.items())
        raise InputError(f"{source} has columns of different lengths: {sizes}. Make them equal.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _check_record(record: Any, source: str, row: int) -> None:
    is_flat = isinstance(record, dict) and {list, dict}.isdisjoint(map(type, record.values()))
    if not is_flat and is_too_deep(record):
        raise _too_deep(f"{source}, row {row}")
    if not isinstance(record, dict):
        raise InputError(
            f"{source}, row {row} is {shorten(json.dumps(record))}, not an object. "
            'Write each row like {"text": "...", "label": 1}.'
        )


def _column(values: list[Any]) -> pl.Series:
    # Lists and objects are only carried along, and polars takes long to convert them.
    is_flat = {list, dict}.isdisjoint(map(type, values))
    return exact_series(values) if is_flat else mixed_series(values)
