"""Writing tables, so that no cell is lost and no text becomes a formula."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from evenhand.data.reading.values import exact_series
from evenhand.data.table import cell_text, plain_value
from evenhand.errors import InputError, counted, listing
from evenhand.files import staged_file

XLSX_MAX_ROWS = 1_048_575
XLSX_MAX_COLUMNS = 16_384
XLSX_MAX_CHARACTERS = 32_767

_FORMULA = r"\A(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"\A\s*[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?%?\s*\z"
# Excel keeps 15 digits of a number, which would change the end of a long identifier.
_XLSX_EXACT_BELOW = 10**15


def check_writable_format(path: Path) -> None:
    """Refuse an unknown extension, before any long work."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(
            f"Cannot tell which format to write {path} in. "
            f"End its name with one of: {listing(_WRITERS)}."
        )


def write_table(frame: pl.DataFrame, path: Path) -> list[str]:
    """Write in the format that the extension names, and return any warnings."""
    check_writable_format(path)
    # Each library reports a full disk in its own way, so none of them touches the disk.
    content = io.BytesIO()
    warnings = _WRITERS[path.suffix.lower()](frame, content)
    with staged_file(path) as draft:
        draft.write_bytes(content.getbuffer())
    return [f"{path}: {warning}" for warning in warnings]


def _write_delimited(frame: pl.DataFrame, file: BinaryIO, delimiter: str) -> list[str]:
    # The header goes in as a row: escaping two names could make them equal.
    cells = pl.DataFrame(
        {
            str(index): pl.Series([column.name]).append(_as_text(column))
            for index, column in enumerate(frame)
        }
    )
    is_formula = pl.all().str.contains(_FORMULA) & ~pl.all().str.contains(_NUMBER)
    escaped = sum(cells.select(is_formula.sum()).row(0))
    cells = cells.select(
        pl.when(is_formula).then(pl.all().str.replace(r"\A", "'")).otherwise(pl.all())
    )
    if cells.width == 1:
        # Most readers skip a blank line, but not a line of two quotes.
        cells = cells.fill_null("")
    cells.write_csv(file, include_header=False, separator=delimiter)
    if not escaped:
        return []
    return [
        f"put an apostrophe before {counted(escaped, 'cell')} that a spreadsheet would run as a "
        "formula. Write .jsonl, .parquet or .xlsx to keep every text exact."
    ]


def _write_json_lines(frame: pl.DataFrame, file: BinaryIO) -> list[str]:
    file.writelines(_json_of(row) + b"\n" for row in frame.iter_rows(named=True))
    return []


def _write_json(frame: pl.DataFrame, file: BinaryIO) -> list[str]:
    file.write(b"[\n" + b",\n".join(map(_json_of, frame.iter_rows(named=True))) + b"\n]\n")
    return []


def _write_parquet(frame: pl.DataFrame, file: BinaryIO) -> list[str]:
    frame = frame.with_columns(
        exact_series(column.to_list()).alias(column.name)
        for column in frame
        if column.dtype == pl.Object
    )
    mixed = [column for column in frame if column.dtype == pl.Object]
    frame.with_columns(map(_as_text, mixed)).write_parquet(file)
    return [f'column "{column.name}" mixes types, so it was written as text.' for column in mixed]


def _write_xlsx(frame: pl.DataFrame, file: BinaryIO) -> list[str]:
    import xlsxwriter

    if frame.height > XLSX_MAX_ROWS or frame.width > XLSX_MAX_COLUMNS:
        raise InputError(
            f"An xlsx sheet holds at most {XLSX_MAX_ROWS:,} rows and {XLSX_MAX_COLUMNS:,} columns, "
            f"and this table has {frame.height:,} and {frame.width:,}. Write .csv or .parquet."
        )
    book = xlsxwriter.Workbook(file, {"in_memory": True, "use_zip64": True})
    sheet = book.add_worksheet()
    for position, column in enumerate(frame):
        for row, value in enumerate([column.name, *column.to_list()]):
            _write_cell(sheet, row, position, value, column.name)
    book.close()
    return []


def _write_cell(sheet: Any, row: int, position: int, value: object, column: str) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, position, value)
    elif isinstance(value, int | float) and abs(value) < _XLSX_EXACT_BELOW:
        sheet.write_number(row, position, value)
    elif text := cell_text(value):
        if len(text.encode("utf-16-le")) // 2 > XLSX_MAX_CHARACTERS:
            raise InputError(
                f'Row {row + 1}, column "{column}" is longer than the {XLSX_MAX_CHARACTERS:,} '
                "characters that an xlsx cell holds. Write .csv, .jsonl or .parquet."
            )
        sheet.write_string(row, position, text)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, map(cell_text, column.to_list()), pl.String)
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def _json_of(row: dict[str, Any]) -> bytes:
    return json.dumps(plain_value(row), ensure_ascii=False).encode()


_WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], list[str]]] = {
    ".csv": lambda frame, file: _write_delimited(frame, file, ","),
    ".tsv": lambda frame, file: _write_delimited(frame, file, "\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
