"""Where each row's true label comes from: a column of labels, of shares, or annotators' votes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from evenhand.data.labels import LabelScheme, from_shares
from evenhand.data.meanings import UNNAMED, Meanings, Places, negative_extremes
from evenhand.data.votes import Votes
from evenhand.errors import InputError, listing, note_if_any, shorten
from evenhand.io.table import Column, Table, name_key
from evenhand.spelling import option

LABEL = "label"
PROVISIONAL = "provisional_label"
"""In a file from `merge`, what stands in for the blank label of a row that reviewers dispute."""
FLAGS = LabelScheme(("not flagged", "flagged"), ("flagged",))
"""The classes of rows that have decisions and no labels."""
_NO_OFFENCE = "none"


class NoLabelsError(InputError):
    """The column of labels is not there. An audit may then go on without any."""


@dataclass(frozen=True)
class Labelling:
    column: str | None = None
    """None leaves the labels to the votes or, without any, to the column "label"."""
    meanings: Meanings = UNNAMED
    """The labels, or the votes, that the user named as flagged, harmless or missing."""
    threshold: float | None = None
    """Makes a label of a share of votes: this share or more means flagged."""
    vote_columns: tuple[str, ...] = ()
    flag: str = "--label"
    """The option that names `column`."""
    is_absent: bool = False
    """No label is read. Every row gets the same one, so that it can be counted like any other."""

    def __post_init__(self) -> None:
        if self.threshold is None or self.votes_decide:
            return
        name = option("--label-threshold")
        if not math.isfinite(self.threshold):
            raise InputError(f"{name} is {self.threshold}. Pass a number.")
        if self.meanings.flagged:
            raise InputError(f"{name} says what is flagged. Leave out {option('--positive')}.")

    @property
    def is_named(self) -> bool:
        return bool(self.column or self.vote_columns or self.is_absent)

    @property
    def votes_decide(self) -> bool:
        return bool(self.vote_columns) and self.column is None

    @property
    def votes(self) -> Votes | None:
        if not self.vote_columns:
            return None
        share = 0.5 if self.threshold is None else self.threshold
        return Votes(self.vote_columns, self.meanings, share if self.votes_decide else None)

    @property
    def positive(self) -> Sequence[object]:
        """The labels that mean flagged. Votes give labels of 0 and 1, which need no naming."""
        if self.is_absent:
            return self.meanings.flagged or FLAGS.positive
        return () if self.votes_decide else self.meanings.flagged

    @property
    def names(self) -> list[str]:
        """The columns that the labels are read from."""
        if self.is_absent:
            return []
        return [*self.vote_columns] if self.votes_decide else [self.column or LABEL]

    def read(self, table: Table) -> Column:
        if self.is_absent:
            # A class that the user named as flagged lets a model's classes be matched by name.
            stand_in = (self.meanings.flagged or FLAGS.classes)[0]
            labels = pl.repeat(str(stand_in), len(table), eager=True)
        elif self.votes and self.votes_decide:
            labels = self.votes.labels(*self.votes.counts(table))
        else:
            column = self._cells(table)
            if self.threshold is None:
                return self.meanings.one_label_a_row(column)
            return replace(column, values=from_shares(column, self.threshold))
        return Column(labels, table.source, table.rows, table.files)

    def values_to_check(self, table: Table) -> dict[str, Places]:
        """The chunk's values that `read` turns into 0 and 1, and whose meaning may be in doubt."""
        found: dict[str, Places] = {}
        if self.votes and self.meanings.flagged:
            found["vote"] = self.votes.spellings(table)
        if (self.threshold or 0) > 0 and not (self.votes_decide or self.is_absent):
            column = self._cells(table)
            found["label"] = negative_extremes(column, column.numbers())
        return found

    def check_values(self, found: Mapping[str, Places]) -> None:
        """Given all the chunks' `values_to_check`, refuse any that is harmless only by default."""
        self.meanings.refuse_unknown_votes(found.get("vote", {}))
        self.meanings.refuse_lone_negative(found.get("label", {}), "label")

    def warnings(self, table: Table) -> list[str]:
        """About one chunk's labels."""
        stand_ins = self._stand_ins(table)
        note = (
            "The reviewers still dispute {}. Until it is adjudicated, such a row counts with the "
            "majority's label or, in a tie, with that of one reviewer, drawn by lot."
        )
        return [] if stand_ins is None else note_if_any(note, stand_ins.count(), "row")

    def _stand_ins(self, table: Table) -> pl.Series | None:
        """The provisional labels of the rows that have no other. None if there are no such rows."""
        if [*map(name_key, self.names)] != [LABEL] or not table.has(PROVISIONAL):
            return None
        is_labelled = table.column(self.names[0], self.flag).distinct()[1] >= 0
        stand_ins = table.column(PROVISIONAL, self.flag).strings().replace("", None)
        stand_ins = stand_ins.set(pl.Series(is_labelled), None)
        return stand_ins if stand_ins.count() else None

    def _cells(self, table: Table) -> Column:
        try:
            column = table.column(self.names[0], self.flag)
        except InputError as error:
            raise (error if table.has(self.names[0]) else NoLabelsError(*error.args)) from None
        if (stand_ins := self._stand_ins(table)) is not None:
            values = column.values
            if values.dtype == pl.Boolean:
                stand_ins = stand_ins.str.to_lowercase().is_in(["1", "true"])
            elif values.dtype.is_numeric():
                stand_ins = stand_ins.cast(values.dtype, strict=False)
            else:
                values = column.strings()
            column = replace(column, values=values.zip_with(stand_ins.is_null(), stand_ins))
        if self.meanings.is_harmless("") and self.threshold is None:
            # Where a cell lists a row's offences, a harmless row has none.
            cells = column.with_lists_as_text().strings().str.strip_chars()
            column = replace(column, values=cells.fill_null("").replace("", _NO_OFFENCE))
        return self.meanings.without_missing(column)

    def by_policy(self, policies: Sequence[str]) -> list[Self]:
        """Each policy's labels: its own column, or the votes whose names start with its name."""
        flag = option("--policy")
        if self.is_absent:
            return [self] * len(policies)
        if self.column is not None:
            raise InputError(f"{flag} names the labels. Leave out {option('--label')}.")
        votes: dict[str, tuple[str, ...]] = dict.fromkeys(policies, ())
        for name in self.vote_columns:
            owners = [each for each in policies if name_key(name).startswith(name_key(each))]
            if not owners:
                raise InputError(
                    f"Beside {flag}, each column of {option('--votes')} must start with the name "
                    f'of its policy ({listing(policies)}), and "{shorten(name)}" does not. '
                    "Rename it."
                )
            votes[max(owners, key=len)] += (name,)
        return [
            replace(self, column=None if own else policy, vote_columns=own, flag="--policy")
            for policy, own in votes.items()
        ]
