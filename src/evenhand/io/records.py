"""JSON and JSON Lines, read value by value so that no late key or odd value is lost."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io.grid import count_expected
from evenhand.io.stacking import exact_series, object_series
from evenhand.io.table import MAX_NESTING, Table, is_too_deep
from evenhand.io.text import require_row_end

_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_SURROGATE_ESCAPE = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<half>ud[89a-f][0-9a-f]{2}))",
    re.IGNORECASE,
)


def read_records(text: str, source: str, expected: Sequence[str]) -> Table:
    text, warnings = mend_surrogates(text, source)
    rows, records = zip(*_values_by_line(text, source), strict=True)
    if len(records) == 1:
        records = tuple(_records_in(records[0], source, expected))
        rows = tuple(range(1, len(records) + 1))
    return _table_of(records, rows, source, warnings)


def is_json_lines(start: str) -> bool:
    """Whether the first line is a whole object, and another follows."""
    line, _, rest = start.lstrip().partition("\n")
    try:
        return isinstance(json.loads(line), dict) and rest.lstrip().startswith("{")
    except (ValueError, RecursionError):
        return False


def json_lines_chunks(blocks: Iterable[str], source: str) -> Iterator[Table]:
    waiting, line = "", 1
    for block in chain(blocks, [None]):
        waiting += block or ""
        require_row_end(waiting, source)
        end = len(waiting) if block is None else waiting.rfind("\n") + 1
        text, warnings = mend_surrogates(waiting[:end], source)
        if values := list(_values_by_line(text, source, line)):
            rows, records = zip(*values, strict=True)
            yield _table_of(records, rows, source, warnings)
        waiting, line = waiting[end:], line + text.count("\n")


def mend_surrogates(text: str, source: str) -> tuple[str, list[str]]:
    """Replace the half emoji that is left where a text was cut at a length in UTF-16."""
    halves = sum(1 for match in _SURROGATE_ESCAPE.finditer(text) if match["half"])
    if not halves:
        return text, []
    mended = _SURROGATE_ESCAPE.sub(lambda match: "\ufffd" if match["half"] else match[0], text)
    return mended, [f"{source}: {counted(halves, 'broken character')} became U+FFFD."]


def _values_by_line(text: str, source: str, first: int = 1) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    # Python writes a missing value of pandas as NaN, also among strings.
    decoder = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
    line_end = "\n" if "\n" in text else "\r"
    line, start, end = first, 0, 0
    while following := _NOT_SPACE.search(text, end):
        line += text.count(line_end, start, following.start())
        start = following.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise _syntax_error(error, source, line, first) from error
        except RecursionError as error:
            raise _too_deep(f"{source}, line {line}") from error
        yield line, value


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


def _table_of(
    records: Sequence[Any], rows: Sequence[int], source: str, warnings: list[str]
) -> Table:
    for row, record in zip(rows, records, strict=True):
        is_flat = isinstance(record, dict) and {list, dict}.isdisjoint(map(type, record.values()))
        if not is_flat and is_too_deep(record):
            raise _too_deep(f"{source}, row {row}")
        if not isinstance(record, dict):
            raise InputError(
                f"{source}, row {row} is {shorten(json.dumps(record))}, not an object. "
                'Write each row like {"text": "...", "label": 1}.'
            )
    names = dict.fromkeys(name for record in records for name in record)
    if not names:
        raise InputError(f"{source} has no rows. Export it again with its data.")
    frame = pl.DataFrame({name: _column([each.get(name) for each in records]) for name in names})
    return Table(frame, source, np.array(rows, dtype=np.int64), tuple(warnings))


def _column(values: list[Any]) -> pl.Series:
    # Lists and objects are only carried along, and polars takes long to convert them.
    if {list, dict}.isdisjoint(map(type, values)):
        return exact_series(values)
    return object_series(values)
