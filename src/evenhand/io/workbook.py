"""Excel workbooks."""

import io
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.errors import InputError, first_line, listing
from evenhand.io.grid import (
    SEARCHED_ROWS,
    Grid,
    TableBuilder,
    count_expected,
    find_header,
    used_columns,
)
from evenhand.io.table import Table

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")

# Otherwise Python prints its remark on the type of every empty column.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(content: bytes, source: str, expected: Sequence[str]) -> Table:
    """Read the sheet that has the most expected columns: of equals, the first visible one."""
    import fastexcel

    try:
        return _read_best_sheet(fastexcel.read_excel(content), content, source, expected)
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{source} is not a readable workbook ({first_line(error)}). Unpack it if it is a zip "
            "archive, or save it again as xlsx, without a password."
        ) from error


def _read_best_sheet(
    book: "ExcelReader", content: bytes, source: str, expected: Sequence[str]
) -> Table:
    grids = _grids(book)
    if not grids:
        raise InputError(f"{source} has only empty sheets. Export it again with its data.")
    headers = {
        name: find_header(grid.head(SEARCHED_ROWS).rows(), expected) for name, grid in grids.items()
    }
    chosen = max(grids, key=lambda name: count_expected(grids[name].row(headers[name]), expected))
    grid, header = grids[chosen], headers[chosen]
    top = grid.head(header + 1).rows()
    used = used_columns(top, [Grid.of(grid)])
    builder = TableBuilder(source, top, used, expected)
    table = replace(builder.table(Grid.of(grid)), warnings=tuple(builder.finish()))
    if len(table):
        sheet = book.load_sheet(
            chosen, header_row=None, skip_rows=header + 1, schema_sample_rows=None
        )
        typed = sheet.to_polars()[[grid.columns[at] for at in used]][table.rows - header - 2]
        columns = list(map(_exact_column, table.frame, typed))
        if ranges := _merged_ranges(content, chosen):
            places = [column.absolute_index for column in sheet.available_columns()]
            columns = [
                column.gather(_tops(table.rows, ranges.get(places[at], [])))
                for column, at in zip(columns, used, strict=True)
            ]
        table = replace(table, frame=pl.DataFrame(columns))
    if others := [name for name in grids if name != chosen]:
        warning = f'{source}: read the sheet "{chosen}" and not {listing(others)}.'
        return replace(table, warnings=(warning, *table.warnings))
    return table


def _merged_ranges(content: bytes, sheet: str) -> dict[int, list[tuple[int, int]]]:
    """The first and last row of each merged range, by its first column. fastexcel omits them."""
    from xml.etree.ElementTree import ParseError, fromstring
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(io.BytesIO(content)) as archive:
            sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            (own,) = (each.attrib for each in sheets if each.get("name") == sheet)
            (link,) = (value for key, value in own.items() if key.endswith("}id"))
            links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            (path,) = (each.attrib["Target"] for each in links if each.get("Id") == link)
            cells = archive.read(path[1:] if path.startswith("/") else f"xl/{path}")
    except (BadZipFile, KeyError, ParseError, ValueError):
        # fastexcel reads xls and ods too.
        return {}
    ranges: dict[int, list[tuple[int, int]]] = {}
    for letters, first, last in _MERGED_RANGE.findall(cells):
        column = sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1
        ranges.setdefault(column, []).append((int(first), int(last)))
    return ranges


def _tops(rows: Ints, ranges: list[tuple[int, int]]) -> Ints:
    """For each row, the index of the one that holds its value: the top of its merged range."""
    tops = np.arange(len(rows))
    for first, last in ranges:
        start, stop = np.searchsorted(rows, [first, last + 1])
        if start < stop and rows[start] == first:
            tops[start:stop] = start
    return tops


def _grids(book: "ExcelReader") -> dict[str, pl.DataFrame]:
    """The cells, as text, of each sheet that has any. Visible sheets come first."""
    sheets = [
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in book.sheet_names
    ]
    sheets.sort(key=lambda sheet: sheet.visible != "visible")
    return {sheet.name: sheet.to_polars() for sheet in sheets if sheet.height and sheet.width}


def _exact_column(shown: pl.Series, typed: pl.Series) -> pl.Series:
    """Numbers or truth values where a column holds nothing else, and otherwise text.

    As text, fastexcel rounds to nine decimals. With types, it drops "NA" and turns TRUE into 1.
    """
    if typed.null_count() != shown.null_count():
        return shown
    if typed.dtype == pl.Boolean:
        return typed.alias(shown.name)
    as_numbers = shown.cast(pl.Float64, strict=False)
    if not typed.dtype.is_numeric() or as_numbers.null_count() != shown.null_count():
        return shown
    is_whole = ((typed % 1 == 0) & (typed.abs() <= 2**53)).all()
    return (typed.cast(pl.Int64) if is_whole else typed).alias(shown.name)
