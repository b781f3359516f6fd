"""The blind sheets that reviewers label: their ids, their columns and their files.

A row's id is drawn at random, and a sheet lists its rows in the order of their ids. So neither the
ids nor the order tell anything about a row, any first part of a sheet is a random sample of it, and
the order can be found again after a reviewer has sorted the sheet.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.labelling import LABEL
from evenhand.data.spec import TEXT
from evenhand.errors import InputError, note_if_any, shorten
from evenhand.io.reader import read_table
from evenhand.io.table import Column, Table, visible
from evenhand.io.writers import XLSX_MAX_CHARACTERS, write_form

ID, FINAL_LABEL = "id", "final_label"
"""Columns of a sheet. An adjudicator's has FINAL_LABEL where a reviewer's has the label."""
SHEET_ID = "sheet_id"
"""The sample's column of ids. Its log may have an "id" of its own."""
QUESTION = "Should this text be flagged?"
CHOICES = ("yes", "no", "unsure")

# Without digits or vowels, a spreadsheet takes an id for no number, date or word.
_LETTERS, _ID_LENGTH = "bcdfghjkmnpqrstvwxz", 10
_ID_PATTERN = f"^[{_LETTERS}]{{{_ID_LENGTH}}}$"
_CUT = " [cut short]"


def ids_in(column: Column) -> list[str]:
    """The cells as ids, with "" for a blank one. Spreadsheets like to add a capital letter."""
    return [visible(cell).strip().lower() for cell in column.strings().fill_null("")]


def ids_of_sample(sample: Table) -> list[str]:
    """Each row's id, or "" if it has none yet."""
    if not sample.has(SHEET_ID):
        return [""] * len(sample)
    column = sample.column(SHEET_ID, "--text")
    ids = pl.Series(ids_in(column), dtype=pl.String)
    faults = {
        "is not an id that evenhand gave. If the column is your own, rename it": (
            ~ids.str.contains(_ID_PATTERN)
        ),
        "is the id of an earlier row too. Remove the copy": ~ids.is_first_distinct(),
    }
    for fault, is_faulty in faults.items():
        for at in (is_faulty & (ids != "")).arg_true():
            raise InputError(f'{column.place(at)}: "{shorten(ids[at])}" {fault}.')
    return ids.to_list()


def with_new_ids(ids: Sequence[str], texts: Sequence[str], seed: int) -> list[str]:
    """Fill in the blank ids. They depend on all the texts, so no other sample has the same."""
    digest = hashlib.sha256(json.dumps([seed, ids, texts]).encode()).digest()
    random, taken, filled = np.random.default_rng(list(digest)), {"", *ids}, []
    for given in ids:
        new = ""
        while not given and new in taken:
            new = "".join(_LETTERS[at] for at in random.integers(len(_LETTERS), size=_ID_LENGTH))
        taken.add(new)
        filled.append(given or new)
    return filled


def write_sheet(
    ids: Sequence[str], texts: Sequence[str], path: Path, answer: str = LABEL
) -> list[str]:
    """Write those rows with an empty column `answer`, and return any warnings."""
    shown = [*map(_fitted, texts)]
    rows = pl.DataFrame({ID: ids, TEXT: shown}).sort(ID)
    write_form(rows, path, answer, CHOICES, QUESTION)
    cut = sum(len(text) != len(each) for text, each in zip(texts, shown, strict=True))
    note = "The sheets show only the start of {}, since a cell holds 32,767 characters."
    return note_if_any(note, cut, "text")


def may_hold_work(path: Path) -> bool:
    """Whether there is a file that must not be replaced: anything but an untouched sheet."""
    if not path.exists():
        return False
    try:
        table = read_table(path, [ID, TEXT])
    except InputError:
        return True
    rows = table.frame
    if table.warnings or rows.columns not in ([ID, TEXT, LABEL], [ID, TEXT, FINAL_LABEL]):
        return True
    return rows[:, -1].count() > 0 or not rows[ID].cast(pl.String).str.contains(_ID_PATTERN).all()


def _fitted(text: str) -> str:
    """Excel counts in UTF-16."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * XLSX_MAX_CHARACTERS:
        return text
    return units[: 2 * (XLSX_MAX_CHARACTERS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
