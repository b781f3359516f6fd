"""Labels from a column for each annotator, or from one that lists each row's votes."""

from collections import ChainMap
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.labels import label_key, whole_number
from evenhand.data.lists import split_cells
from evenhand.data.meanings import UNNAMED, Meanings, places_of, yes_or_no
from evenhand.errors import InputError, listing, note_if_any, shorten
from evenhand.io.table import Column, Table
from evenhand.spelling import option

_NO_VOTE = -1


@dataclass(frozen=True)
class Votes:
    columns: tuple[str, ...]
    meanings: Meanings = UNNAMED
    """Yes and no need no naming."""
    share: float | None = 0.5
    """A row is labelled 1 from this share of its votes. None if a label column decides."""

    def __post_init__(self) -> None:
        if len(set(self.columns)) < len(self.columns):
            raise InputError(
                f"{option('--votes')} names {listing(self.columns)}. Name each column once."
            )
        if self.share is not None and not 0 < self.share <= 1:
            raise InputError(
                f"{option('--label-threshold')} is {self.share}. Beside {option('--votes')} it is "
                "the share of votes that flags a row: pass one above 0 and up to 1."
            )

    def counts(self, table: Table) -> tuple[Ints, Ints]:
        """Each row's votes to flag it, and all its votes."""
        columns = [table.column(name, "--votes") for name in self.columns]
        if len(columns) == 1:
            return self._listed_counts(columns[0])
        votes = np.array([*map(self.read, columns)])
        return (votes == 1).sum(axis=0), (votes != _NO_VOTE).sum(axis=0)

    def spellings(self, table: Table) -> dict[str, str]:
        """Each distinct vote, and the place where it first stands."""
        columns = [table.column(name, "--votes") for name in self.columns]
        if len(columns) == 1:
            return places_of(self._listed(columns[0])[0])
        each_columns = (places_of(self.meanings.one_label_a_row(each)) for each in columns)
        return dict(ChainMap(*each_columns))

    def _listed(self, column: Column) -> tuple[Column, Ints, Ints]:
        """The votes in a column's distinct cells, the cell of each, and the cell of each row."""
        cells, codes = column.with_lists_as_text().distinct()
        listed = split_cells(cells, column.title, self._is_known)
        owners = np.repeat(np.arange(len(cells)), [*map(len, listed)])
        firsts = np.unique(codes, return_index=True)[1][-len(cells) :] if cells else owners
        values = pl.Series(column.values.name, [*chain.from_iterable(listed)], pl.String)
        return replace(column, values=values, rows=column.rows[firsts[owners]]), owners, codes

    def _is_known(self, vote: str) -> bool:
        is_named = self.meanings.is_class(vote) or self.meanings.is_gap(vote)
        return is_named or bool(whole_number(vote)) or yes_or_no(vote) is not None

    def _listed_counts(self, column: Column) -> tuple[Ints, Ints]:
        listed, owners, codes = self._listed(column)
        votes = self.read(listed)
        # The last place is for an empty cell.
        to_flag, cast = (
            np.bincount(owners[chosen], minlength=codes.max() + 2)
            for chosen in (votes == 1, votes != _NO_VOTE)
        )
        return to_flag[codes], cast[codes]

    def labels(self, to_flag: Ints, cast: Ints) -> pl.Series:
        """Null for a row without a vote."""
        labels = pl.Series("votes", to_flag / np.maximum(cast, 1) >= (self.share or 0))
        return labels.cast(pl.Int8).scatter(np.flatnonzero(cast == 0), None)

    def warnings(self, votes: Ints, rows: Ints) -> list[str]:
        """About all the labelled rows, of which each entry stands for `rows`."""
        to_flag, cast = votes.T
        if cast.max() < 2:
            raise InputError(
                f"No row has two votes in {listing(self.columns)}. Pass {option('--votes')} with a "
                f"column for each annotator, or a single label as {option('--label')}."
            )
        if self.meanings.flagged and not to_flag.any():
            raise InputError(
                f"No vote is {listing(self.meanings.flagged)}. Pass {option('--positive')} with "
                "the votes that mean flagged, as the columns spell them."
            )
        ties = int(rows[2 * to_flag == cast].sum()) if self.share == 0.5 else 0
        return note_if_any("The votes are tied in {}, and a tie counts as flagged.", ties, "row")

    def read(self, column: Column) -> Ints:
        """1 for a cell that means flagged, 0 for harmless, and -1 for a gap.

        Beside named flagged votes, any other is harmless here. Whether it may be is known only
        from all the chunks' `spellings`.
        """
        meanings = self.meanings
        spellings, codes = meanings.one_label_a_row(column).distinct()
        # Beside numbered classes, 1 is only a class.
        is_numbered = any(label_key(each).isdigit() for each in meanings.flagged)
        votes = []
        for at, spelling in enumerate(spellings):
            if meanings.is_class(spelling):
                votes.append(int(meanings.is_flagged(spelling)))
            elif meanings.is_gap(spelling):
                votes.append(_NO_VOTE)
            elif (truth := yes_or_no(spelling)) is not None or meanings.flagged:
                votes.append(int(bool(truth) and not is_numbered))
            else:
                raise InputError(
                    f'{column.place(int(np.argmax(codes == at)))}: "{shorten(spelling)}" is '
                    "neither yes nor no. Name the votes that mean flagged with "
                    f"{option('--positive')}. If it means that no vote was cast, pass "
                    f"{option('--missing', spelling)}."
                )
        return np.array([*votes, _NO_VOTE], dtype=np.int64)[codes]
