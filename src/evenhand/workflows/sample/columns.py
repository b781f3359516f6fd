"""The columns that `sample` adds to the log's own."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.data.design import STRATUM, WEIGHT
from evenhand.data.new_columns import beside
from evenhand.data.sample_file import COMPARED, LOG, ROUND, ROW
from evenhand.errors import InputError, listing
from evenhand.io.table import Table
from evenhand.spelling import option


class AddedColumns(NamedTuple):
    """Their names in one file. A name that the log already had gets a prefix."""

    row: str
    round: str
    log: str
    compared: str
    weight: str
    stratum: str

    @classmethod
    def found_in(cls, table: Table) -> Self:
        found = cls(
            *(_longest(table, name) for name in (ROW, ROUND, LOG, COMPARED, WEIGHT, STRATUM))
        )
        needed = found.weight, found.stratum
        if absent := [name for name in needed if not table.has(name)]:
            raise InputError(
                f"{table.source or 'The earlier sample'} lacks {listing(absent)}, which `sample` "
                f"writes and {option('--add-to')} needs. Pass the file from `sample` or `merge`, "
                "with all its columns."
            )
        return found


def _longest(table: Table, name: str) -> str:
    return _longest(table, f"evenhand_{name}") if table.has(f"evenhand_{name}") else name


def with_added_columns(
    rows: pl.DataFrame,
    log_name: str,
    positions: Ints,
    rounds: Ints,
    weights: Floats,
    strata: Sequence[str],
    compared: Sequence[str | None],
) -> tuple[pl.DataFrame, list[str]]:
    """The weight and the stratum come last. Also gives a warning for each that is renamed."""
    columns = [pl.Series(ROW, positions + 1), pl.Series(ROUND, rounds)]
    columns += [pl.Series(LOG, [log_name] * rows.height)] if log_name else []
    columns += [pl.Series(COMPARED, compared, pl.String)] if any(compared) else []
    # A spreadsheet saves about ten digits of a number.
    columns += [pl.Series(WEIGHT, [float(f"{weight:.9g}") for weight in weights])]
    return beside(rows, [*columns, pl.Series(STRATUM, strata)], log_name or "The data")
