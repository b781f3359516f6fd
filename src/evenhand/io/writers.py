"""Writing tables, so that no cell is lost and no text becomes a formula."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from evenhand.errors import InputError, counted, first_line, listing
from evenhand.io.files import scratch_file, staged_file
from evenhand.io.stacking import Spool, exact_series
from evenhand.io.table import FORMULA, cell_text, plain_value

Frames = Iterable[pl.DataFrame]

XLSX_MAX_ROWS = 1_048_575
XLSX_MAX_COLUMNS = 16_384
XLSX_MAX_CHARACTERS = 32_767

_NUMBER = r"\A\s*[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?%?\s*\z"
# Excel keeps 15 digits of a number, which would change the end of a long identifier.
_XLSX_EXACT_BELOW = 10**15
_FORM_WIDTHS = 14, 100
"""In characters: of any column of a form, and of the one that is to be read."""


def check_writable_format(path: Path) -> None:
    """Refuse an unknown extension, before any long work."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(
            f"Cannot tell which format to write {path} in. "
            f"End its name with one of: {listing(_WRITERS)}."
        )


def write_table(frame: pl.DataFrame, path: Path) -> list[str]:
    """Write in the format that the extension names, and return any warnings."""
    return write_chunks([frame], path)


def write_chunks(frames: Frames, path: Path) -> list[str]:
    """As `write_table`, for one or more frames with the same columns."""
    check_writable_format(path)
    with staged_file(path) as draft, draft.open("wb") as file:
        warnings = _WRITERS[path.suffix.lower()](frames, file)
    return [f"{path}: {warning}" for warning in warnings]


def write_form(
    frame: pl.DataFrame, path: Path, answer: str, choices: Sequence[str], prompt: str
) -> None:
    """An xlsx sheet on which people read the last column, and pick an `answer` beside it."""

    def lay_out(book: Any, sheet: Any) -> None:
        last, (narrow, wide) = frame.width, _FORM_WIDTHS
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        sheet.set_column(0, last, narrow, wrapped)
        sheet.set_column(last - 1, last - 1, wide, wrapped)
        sheet.set_row(0, None, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        drop_down = {"validate": "list", "source": list(choices), "input_message": prompt}
        sheet.data_validation(1, last, frame.height, last, drop_down)

    with staged_file(path) as draft, draft.open("wb") as file:
        _write_xlsx([frame.with_columns(pl.lit(None).alias(answer))], file, lay_out)


def _write_delimited(frames: Frames, file: BinaryIO, delimiter: str) -> list[str]:
    is_formula = pl.all().str.contains(rf"\A{FORMULA}") & ~pl.all().str.contains(_NUMBER)
    escaped = 0
    for at, frame in enumerate(frames):
        # The header is written as a row, since escaping could make two column names equal.
        columns = [pl.Series([column.name]).append(column_as_text(column)) for column in frame]
        cells = pl.DataFrame({str(index): each for index, each in enumerate(columns)})[min(at, 1) :]
        escaped += sum(cells.select(is_formula.sum()).row(0))
        quoted = pl.all().str.replace(r"\A", "'")
        cells = cells.select(pl.when(is_formula).then(quoted).otherwise(pl.all()))
        if cells.width == 1:
            # Most readers skip a blank line, but not a line of two quotes.
            cells = cells.fill_null("")
        file.write(cells.write_csv(include_header=False, separator=delimiter).encode())
    if not escaped:
        return []
    return [
        f"put an apostrophe before {counted(escaped, 'cell')} that a spreadsheet would run as a "
        "formula. Write .jsonl, .parquet or .xlsx to keep every text exact."
    ]


def _write_json_lines(frames: Frames, file: BinaryIO) -> list[str]:
    file.writelines(row + b"\n" for row in _json_rows(frames))
    return []


def _write_json(frames: Frames, file: BinaryIO) -> list[str]:
    file.write(b"[\n")
    file.writelines(b",\n" + row if at else row for at, row in enumerate(_json_rows(frames)))
    file.write(b"\n]\n")
    return []


def _write_xlsx(
    frames: Frames, file: BinaryIO, lay_out: Callable[[Any, Any], None] | None = None
) -> list[str]:
    import xlsxwriter

    # xlsxwriter reports a full disk in its own way, so it does not touch the disk.
    content, done = io.BytesIO(), 0
    book = xlsxwriter.Workbook(content, {"in_memory": True, "use_zip64": True})
    sheet = book.add_worksheet()
    if lay_out:
        lay_out(book, sheet)
    for frame in frames:
        if done + frame.height > XLSX_MAX_ROWS or frame.width > XLSX_MAX_COLUMNS:
            raise InputError(
                f"An xlsx sheet holds at most {XLSX_MAX_ROWS:,} rows and {XLSX_MAX_COLUMNS:,} "
                "columns, and this table has more. Write .csv or .parquet."
            )
        for position, column in enumerate(frame):
            _write_cell(sheet, 0, position, column.name, column.name)
            for row, value in enumerate(column.to_list(), start=done + 1):
                _write_cell(sheet, row, position, value, column.name)
        done += frame.height
    book.close()
    file.write(content.getbuffer())
    return []


def _write_parquet(frames: Frames, file: BinaryIO) -> list[str]:
    """Spool the chunks first: a column needs one type, and the last chunk may change it."""
    with scratch_file(Path(file.name)) as scratch:
        spool = Spool(scratch)
        for frame in frames:
            objects = [column for column in frame if column.dtype == pl.Object]
            spool.add(frame.with_columns(exact_series(c.to_list()).alias(c.name) for c in objects))
        mixed = [name for name, dtype in spool.columns.types.items() if dtype == pl.Object]

        def typed(*_: object) -> Iterator[pl.DataFrame]:
            return (
                frame.with_columns(column_as_text(frame[name]) for name in mixed) for frame in spool
            )

        schema = spool.columns.types | dict.fromkeys(mixed, pl.String())
        try:
            register_io_source(typed, schema=schema).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(first_line(error)) from error
    return [f'column "{name}" mixes types, so it was written as text.' for name in mixed]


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
        if text.startswith("<r>") and text.endswith("</r>"):
            # xlsxwriter would copy such a text into the file as XML. In pieces, it is escaped.
            sheet.write_rich_string(row, position, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, position, text)


def column_as_text(column: pl.Series) -> pl.Series:
    """Cells of any type, as a CSV file would hold them."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, map(cell_text, column.to_list()), pl.String)
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def _json_rows(frames: Frames) -> Iterator[bytes]:
    rows = (row for frame in frames for row in frame.iter_rows(named=True))
    return (json.dumps(plain_value(row), ensure_ascii=False).encode() for row in rows)


_WRITERS: dict[str, Callable[[Frames, BinaryIO], list[str]]] = {
    ".csv": lambda frames, file: _write_delimited(frames, file, ","),
    ".tsv": lambda frames, file: _write_delimited(frames, file, "\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
WRITTEN_SUFFIXES = tuple(_WRITERS)
