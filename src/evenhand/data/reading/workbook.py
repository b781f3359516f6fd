"""Excel workbooks."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from evenhand.data.reading.grid import table_from_grid
from evenhand.data.reading.header import SEARCHED_ROWS, count_expected, find_header
from evenhand.data.table import Table
from evenhand.errors import InputError, first_line, listing


def read_workbook(content: bytes, source: str, expected: Sequence[str]) -> Table:
    """Read the first sheet that has the most expected columns."""
    grids = _grids(content, source)
    if not grids:
        raise InputError(f"{source} has only empty sheets. Export it again with its data.")
    headers = {
        name: find_header(grid.head(SEARCHED_ROWS).rows(), expected) for name, grid in grids.items()
    }
    chosen = max(grids, key=lambda name: count_expected(grids[name].row(headers[name]), expected))
    table = table_from_grid(grids[chosen], headers[chosen], source, expected)
    if others := [name for name in grids if name != chosen]:
        warning = f'{source}: read the sheet "{chosen}" and not {listing(others)}.'
        return replace(table, warnings=(warning, *table.warnings))
    return table


def _grids(content: bytes, source: str) -> dict[str, pl.DataFrame]:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        ]
        return {sheet.name: sheet.to_polars() for sheet in sheets if sheet.height and sheet.width}
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{source} is not a readable workbook ({first_line(error)}). Unpack it if it is a zip "
            "archive, or save it again as xlsx, without a password."
        ) from error
