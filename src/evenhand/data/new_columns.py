"""Adding columns to a user's table without overwriting any of theirs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.data.membership import UNKNOWN, Membership


def group_columns(groups: Membership) -> list[pl.Series]:
    """One `group` column or, where groups may overlap, a 0/1 column for each."""
    if not groups.may_overlap:
        names = pl.Series("group", [*groups.names, None], dtype=pl.String)
        return [names.gather(groups.codes % len(names))]
    unknown = np.flatnonzero(groups.codes == UNKNOWN)
    return [
        pl.Series(name, groups.in_any([name]), dtype=pl.Int8).scatter(unknown, None)
        for name in groups.names
    ]


def beside(
    frame: pl.DataFrame, columns: Sequence[pl.Series], source: str = "The table"
) -> tuple[pl.DataFrame, list[str]]:
    """The wider frame, and a warning for each column that had to take another name."""
    warnings = []
    for column in columns:
        name, taken = column.name, {each.casefold() for each in frame.columns}
        while name.casefold() in taken:
            name = f"evenhand_{name}"
        if name != column.name:
            warnings.append(
                f'{source} already has a column "{column.name}", so the new one is "{name}".'
            )
        frame = frame.with_columns(column.alias(name))
    return frame, warnings
