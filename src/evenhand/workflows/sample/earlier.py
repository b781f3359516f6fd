"""The file that a top-up adds to, as it comes back from a spreadsheet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.labelling import LABEL, Labelling
from evenhand.data.labels import LabelScheme, classes_in
from evenhand.data.meanings import Meanings
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, counted, shorten
from evenhand.io.stacking import stacked
from evenhand.io.table import Column, Table, name_key
from evenhand.workflows.sample.columns import AddedColumns
from evenhand.workflows.sample.handout import LOGS_LABEL
from evenhand.workflows.sample.log import Log
from evenhand.workflows.sample.matching import NOT_FOUND, are_alike, places_in_log, texts_of
from evenhand.workflows.sample.strata import Stratum

FLAG = "--add-to"


@dataclass(frozen=True)
class EarlierFile:
    table: Table
    names: AddedColumns

    @classmethod
    def read(cls, given: Any) -> Self:
        table = DataSpec.at(given).whole(["weight", "stratum"])
        return cls(table, AddedColumns.found_in(table))

    @property
    def title(self) -> str:
        return self.table.source or "The earlier sample"

    def positions(self, log: Log, log_title: str) -> Ints:
        """Where its rows stand in the log, from 0."""
        log_rows, total = log.scored.rows, self.weights.sum()
        numbered = self._numbered() if self.table.has(self.names.row) else None
        is_beyond = numbered is not None and numbered.max() >= log_rows
        if is_beyond or abs(total - log_rows) > 0.5 + 0.005 * len(self.table):
            self.refuse_log(
                log_title,
                f"its rows stand for {total:,.0f}, and the log has {counted(log_rows, 'row')}",
                "If rows were deleted from the sample, put them back, with blank labels.",
            )
        return self._looked_up(log, log_title) if numbered is None else numbered

    def _looked_up(self, log: Log, log_title: str) -> Ints:
        added = {*map(name_key, self.names)}
        names = [name for name in self.table.frame.columns if name_key(name) not in added]
        found = places_in_log(self.table, names, log.chunks())
        if len(lost := np.flatnonzero(found == NOT_FOUND)):
            self.refuse_log(
                log_title,
                f"the log lacks {counted(len(lost), 'row')} of it, such as row "
                f"{self.table.rows[lost[0]]:,}",
                "If a row's id and text were edited or deleted, restore one of them.",
            )
        return found

    def _numbered(self) -> Ints:
        column = self._column(self.names.row)
        numbers = self._whole_numbers(column)
        if not (is_first := pl.Series(numbers).is_first_distinct()).all():
            raise InputError(
                f"{column.place(int(is_first.arg_min() or 0))}: that row of the log is in the file "
                "twice. Keep one of the two, with the label that you trust."
            )
        return numbers - 1

    @property
    def weights(self) -> Floats:
        column = self._column(self.names.weight)
        if not (is_usable := (weights := column.numbers()) > 0).all():
            raise _edited(column, is_usable)
        return weights

    @property
    def has_rounds(self) -> bool:
        return self.table.has(self.names.round)

    @property
    def rounds(self) -> Ints:
        """Without their column, all count as the first, unless a stratum's name says otherwise."""
        if not self.has_rounds:
            return np.array([max(each.layer, 1) for each in self.strata])
        return self._whole_numbers(self._column(self.names.round))

    @property
    def strata(self) -> tuple[Stratum, ...]:
        column = self._column(self.names.stratum)
        found = [Stratum.named(name) for name in column.texts()]
        if None in found:
            raise _edited(column, np.array([each is not None for each in found]))
        return tuple(filter(None, found))

    def labels(self, meanings: Meanings) -> tuple[Ints, Bools]:
        """The rows whose label can guide the plan, and whether each should be flagged.

        Labels are kept whatever they are, so those that cannot be read are only passed over here.
        """
        if not self.table.has(LABEL):
            return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=bool)
        try:
            column = Labelling(meanings=meanings).read(self.table)
            labelled = np.flatnonzero(column.distinct()[1] >= 0)
            classes = classes_in(column.take(labelled))
            scheme = LabelScheme.of(classes, filter(meanings.is_flagged, map(str, classes)))
            if scheme.positive:
                return labelled, scheme.flagged[scheme.encode(column.take(labelled))]
        except InputError:
            pass
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=bool)

    @property
    def blank_labels(self) -> int:
        if not self.table.has(LABEL):
            return 0
        return int((self._column(LABEL).with_lists_as_text().distinct()[1] < 0).sum())

    def check_against(self, own: pl.DataFrame, read: Sequence[str], log_title: str) -> None:
        """`own` has the log's rows at this file's positions, and `read` names columns of it."""
        log = replace(self.table, frame=own)
        for name in read:
            if self.table.has(name) and log.has(name):
                is_same = are_alike(self._column(name), log.column(name, FLAG), loosely=True)
                if (differing := int((~is_same).sum())) > len(own) / 2:
                    reason = f'its "{name}" differs from the log\'s in {counted(differing, "row")}'
                    self.refuse_log(log_title, reason)

    def refuse_log(self, log_title: str, reason: str, other_fix: str = "") -> NoReturn:
        raise InputError(
            f"{self.title} was not drawn from {log_title} as it is now: {reason}. Pass the log "
            f"that it was drawn from, with the same rows in the same order. {other_fix}".strip()
        )

    def joined(self, own: pl.DataFrame, new: pl.DataFrame, read: Sequence[str]) -> pl.DataFrame:
        """This file's rows and then the `new` ones, without the columns that `sample` adds.

        `own` has this file's rows as the log has them. Those cells undo what a spreadsheet did to
        ids, scores and texts. What people added or changed is kept, except in the columns `read`.
        """
        if self.table.has(LOGS_LABEL) and LOGS_LABEL not in own.columns:
            # The first round moved the log's own labels aside, to leave room for the reviewers'.
            moved = {name: LOGS_LABEL for name in own.columns if name_key(name) == LABEL}
            own, new = own.rename(moved), new.rename(moved)
        spelling = {name_key(name): name for name in own.columns}
        of_the_log, kept = {*map(name_key, read)}, []
        for cells in self.table.frame:
            key = name_key(cells.name)
            if key in map(name_key, self.names):
                continue
            if key not in spelling:
                kept.append(cells)
            elif key not in of_the_log:
                logged = replace(self._column(cells.name), values=own[spelling[key]])
                kept.append(_with_edits(logged, self._column(cells.name)))
        old = own.with_columns(kept)
        as_text = [name for name in new.columns if old[name].dtype != new[name].dtype]
        new = new.with_columns(texts_of(Column(new[name], "", self.table.rows)) for name in as_text)
        return stacked([old, new])

    def _column(self, name: str) -> Column:
        return self.table.column(name, FLAG)

    def _whole_numbers(self, column: Column) -> Ints:
        numbers = np.nan_to_num(column.numbers(), posinf=0, neginf=0)
        if not (is_usable := (numbers >= 1) & (numbers < 2**53) & (numbers % 1 == 0)).all():
            raise _edited(column, is_usable)
        return numbers.astype(np.int64)


def _edited(column: Column, is_usable: Bools) -> InputError:
    at = int(is_usable.argmin())
    return InputError(
        f'{column.place(at)}: `sample` did not write "{shorten(column.texts()[at])}" there. '
        "Restore the cell or, if the row was added by hand, remove the row."
    )


def _with_edits(logged: Column, returned: Column) -> pl.Series:
    """The log's cells, except where people changed them."""
    if (is_same := are_alike(logged, returned)).all():
        return logged.values
    cells = texts_of(logged).zip_with(pl.Series(is_same), texts_of(returned))
    if not logged.values.count():
        return cells
    typed = (
        cells.cast(logged.values.dtype, strict=False) if logged.values.dtype.is_numeric() else cells
    )
    return typed if typed.count() == cells.count() else cells
