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
from evenhand.workflows.sample.strata import Stratum

FLAG = "--add-to"

# A spreadsheet may round a number to two decimals, or a long one to six digits.
_TWO_DECIMALS, _SIX_DIGITS = 0.0051, 1e-5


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

    def positions(self, log_rows: int, log_title: str) -> Ints:
        """Where its rows stand in the log, from 0."""
        column = self._column(self.names.row)
        numbers = self._whole_numbers(column)
        if not (is_first := pl.Series(numbers).is_first_distinct()).all():
            raise InputError(
                f"{column.place(int(is_first.arg_min() or 0))}: that row of the log is in the file "
                "twice. Keep one of the two, with the label that you trust."
            )
        total = self.weights.sum()
        if numbers.max() > log_rows or abs(total - log_rows) > 0.5 + 0.005 * len(numbers):
            self.refuse_log(
                log_title,
                f"its rows stand for {total:,.0f}, and the log has {counted(log_rows, 'row')}",
                "If rows were deleted from the sample, put them back, with blank labels.",
            )
        return numbers - 1

    @property
    def weights(self) -> Floats:
        column = self._column(self.names.weight)
        if not (is_usable := (weights := column.numbers()) > 0).all():
            raise _edited(column, is_usable)
        return weights

    @property
    def rounds(self) -> Ints:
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
                is_same = _are_alike(self._column(name), log.column(name, FLAG), loosely=True)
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
        new = new.with_columns(_texts(Column(new[name], "", self.table.rows)) for name in as_text)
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


def _texts(column: Column) -> pl.Series:
    if column.values.dtype == pl.Struct:
        return column.values.struct.json_encode()
    return column.with_lists_as_text().strings()


def _are_alike(one: Column, other: Column, loosely: bool = False) -> Bools:
    """Whether each pair of cells is the same, but for what saving it may have done.

    `loosely` also allows for rounding, and for letters that were saved in the wrong encoding.
    """
    both = [
        _texts(each).fill_null("").str.strip_chars().str.strip_prefix("'") for each in (one, other)
    ]
    numbers = [
        each.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        for each in both
    ]
    if loosely:
        both = [each.str.replace_all("[^a-zA-Z0-9]", "") for each in both]
    is_same = (both[0].str.to_lowercase() == both[1].str.to_lowercase()).to_numpy()
    tolerance = _TWO_DECIMALS if loosely else 0
    return np.asarray(is_same | np.isclose(numbers[0], numbers[1], _SIX_DIGITS, tolerance))


def _with_edits(logged: Column, returned: Column) -> pl.Series:
    """The log's cells, except where people changed them."""
    if (is_same := _are_alike(logged, returned)).all():
        return logged.values
    cells = _texts(logged).zip_with(pl.Series(is_same), _texts(returned))
    if not logged.values.count():
        return cells
    typed = (
        cells.cast(logged.values.dtype, strict=False) if logged.values.dtype.is_numeric() else cells
    )
    return typed if typed.count() == cells.count() else cells
