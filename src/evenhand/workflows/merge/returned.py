"""Reading one file as a reviewer, an adjudicator or Label Studio gave it back."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from evenhand.data.labelling import LABEL
from evenhand.data.meanings import Meanings, yes_or_no
from evenhand.data.sheets import FINAL_LABEL, ID, SHEET_ID, ids_in
from evenhand.data.spec import TEXT
from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io import label_studio
from evenhand.io.table import Column, Table, name_key
from evenhand.spelling import both_spellings, option
from evenhand.workflows.merge.answers import ANNOTATOR, UNSURE, Reviewer, answers_in

COLUMNS = (ID, SHEET_ID, TEXT, LABEL, FINAL_LABEL)


@dataclass(frozen=True)
class Ruling:
    """An adjudicator's label."""

    id: str
    answer: int
    place: str


@dataclass
class Returned:
    table: Table
    ids: list[str]
    reviewers: list[Reviewer] = field(default_factory=list)
    """Those with any answer. An export may have many, and so may sheets pasted into one."""
    rulings: list[Ruling] = field(default_factory=list)
    passed_over: set[str] = field(default_factory=set)
    """Rows without an answer that came before an answered one, in the order handed out."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls, table: Table, known: Collection[str], label: str | None, meanings: Meanings
    ) -> Self:
        """`known` are the sample's ids. `label` is the column of answers, if the user named one."""
        export = label_studio.annotations_in(table, [SHEET_ID, TEXT])
        table = table if export is None else export
        id_column = _id_column(table)
        found = cls(table, ids_in(id_column))
        answers: list[int | None] = [None] * len(table)
        if table.has(FINAL_LABEL):
            column = table.column(FINAL_LABEL, "--label")
            found.rulings = [
                Ruling(found.ids[at], answer, column.place(at))
                for at, answer in enumerate(answers_in(column, meanings))
                if answer is not None and answer != UNSURE
            ]
        # The named column may be one that only some of the reviewers added.
        name = label if label and (table.has(label) or not table.has(LABEL)) else LABEL
        if table.has(name) or not table.has(FINAL_LABEL):
            answers = answers_in(table.column(name, "--label"), meanings)
        pairs = zip(found.ids, answers, strict=True)
        answered = {key for key, answer in pairs if answer is not None}
        _refuse_strangers(id_column, known, answered | {each.id for each in found.rulings})
        found._add_reviewers(answers, known, is_export=export is not None)
        # Label Studio leaves a skipped task out of its CSV and JSON-MIN exports altogether.
        offered, last = found.ids if export is None else known, max(answered, default="")
        found.passed_over = {key for key in offered if key < last} - answered
        found.warnings = [*table.warnings]
        if not (answered or found.rulings):
            found.warnings.append(f"{table.title} has no labels yet.")
        if export is None:
            found.warnings += _stray_answer_notes(table, name, answers)
        return found

    @property
    def texts(self) -> list[tuple[str, str]]:
        """Each row's id, with its text. Empty if the texts were deleted."""
        if not self.table.has(TEXT):
            return []
        texts = self.table.column(TEXT, "--text").texts()
        return [*zip(self.ids, texts, strict=True)]

    def refuse_shuffled(self, texts: Mapping[str, str]) -> None:
        """If some columns were sorted without the others, the labels may be beside the wrong ids.

        `texts` has the sample's text for each id. A text that was only edited is let through.
        """
        others, moved = set(map(text_key, texts.values())) - {""}, []
        for at, (key, shown) in enumerate(self.texts):
            own = texts.get(key, shown)
            # A narrow encoding saves other characters as "?", which can make two texts alike.
            is_garbled = "?" in shown and not own.isascii()
            if text_key(own) != text_key(shown) and text_key(shown) in others and not is_garbled:
                moved.append(at)
        if moved:
            raise InputError(
                f"{self.table.column(TEXT, '--text').place(moved[0])} holds the text of another "
                f"id than its own ({counted(len(moved), 'such row')} in all), so it is not known "
                "which text a label is for. Perhaps some columns were sorted without the others. "
                "Undo that, or put the right id beside each text."
            )

    def _add_reviewers(
        self, answers: Sequence[int | None], known: Collection[str], is_export: bool
    ) -> None:
        """A row's second answer under one name goes to a second reviewer, so that both are kept."""
        names = [Path(self.table.source).stem] * len(answers)
        if is_export:
            accounts = self.table.column(label_studio.ANNOTATOR, "--label").texts()
            names = [ANNOTATOR + account for account in accounts]
        turns = Counter[tuple[str, str]]()
        reviewers: dict[tuple[str, int], Reviewer] = {}
        for key, name, answer in zip(self.ids, names, answers, strict=True):
            if key not in known:
                continue
            turns[name, key] += 1
            if (own := (name, turns[name, key])) not in reviewers:
                # A comma would split the column's name in --votes.
                reviewers[own] = Reviewer(re.sub(r"[\s,~]+", "_", name), source=self.table.title)
            reviewers[own].ids.add(key)
            if answer is not None:
                reviewers[own].answers[key] = answer
        self.reviewers = [each for each in reviewers.values() if each.answers]


def text_key(text: str) -> str:
    """A text's letters and digits, which outlast a change of quotes, spaces or line ends."""
    return re.sub(r"[\W_]+", "", text).casefold()


def _stray_answer_notes(table: Table, read: str, answers: Sequence[int | None]) -> list[str]:
    """Some reviewers answer in a column of their own."""
    is_blank = pl.Series([answer is None for answer in answers])
    notes = []
    for cells in table.frame.select(~pl.selectors.nested() & ~pl.selectors.object()):
        if name_key(cells.name) in map(name_key, (read, FINAL_LABEL)):
            continue
        strays = cells.filter(is_blank).drop_nulls().unique()
        if len(strays) and all(yes_or_no(str(each)) is not None for each in strays):
            notes.append(
                f'{table.title} has yes or no in the column "{cells.name}", in rows where "{read}" '
                f"is blank. If those are labels, name the column with {both_spellings('--label')}."
            )
    return notes


def _id_column(table: Table) -> Column:
    for name in filter(table.has, (SHEET_ID, ID)):
        return table.column(name, "--label")
    raise InputError(
        f'{table.title} has no column "{ID}", so its labels cannot be matched to their rows. Its '
        f"columns are: {listing(table.frame.columns)}. Put the ids back from the sheet as it was "
        "handed out."
    )


def _refuse_strangers(column: Column, known: Collection[str], answered: Collection[str]) -> None:
    ids = ids_in(column)
    if not any(key in known for key in ids):
        raise InputError(
            f"No id in {column.source} is in the sample, so it is a sheet of another sample, or of "
            "a later round. Merge it with the file that was written beside it. If that was "
            f"replaced, the same `sample` command and {option('--seed')} write it again."
        )
    if strangers := [at for at, key in enumerate(ids) if key in answered and key not in known]:
        key = ids[strangers[0]]
        fault = f'"{shorten(key)}" is not an id in the sample' if key else "there is no id"
        raise InputError(
            f"{column.place(strangers[0])}: {fault}, so the label beside it would be lost "
            f"({counted(len(strangers), 'such row')} in all). Correct the id or remove the row. If "
            "the sheet is of a later round, merge it with that round's sample."
        )
