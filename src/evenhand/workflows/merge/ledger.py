"""A sample with every answer to it, and the label that follows for each row.

The merged file holds the whole ledger, so it can be merged again. The result is the same whether
the sheets come all at once or one at a time.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import polars as pl

from evenhand.data.labelling import LABEL, PROVISIONAL
from evenhand.data.meanings import Meanings
from evenhand.data.sheets import SHEET_ID, ids_of_sample
from evenhand.errors import InputError, listing, note_if_any
from evenhand.io.table import Table
from evenhand.spelling import option
from evenhand.workflows.merge.answers import NO, UNSURE, YES, Reviewer, answers_in, without_copies
from evenhand.workflows.merge.returned import Returned, Ruling

STATUS, ANSWER_PREFIX = "label_status", "label_by_"
_WORDS = {YES: "yes", NO: "no", UNSURE: "unsure"}


class Status(StrEnum):
    GIVEN = "given"
    SINGLE = "single"
    AGREED = "agreed"
    ADJUDICATED = "adjudicated"
    DISPUTED = "disputed"
    SKIPPED = "skipped"
    WAITING = "waiting"


@dataclass(frozen=True)
class Ledger:
    sample: Table
    ids: list[str]
    """For each row. It is "" for one that was never handed out."""
    written: list[int | None]
    """Each row's label in the sample."""
    settled: dict[int, tuple[int, Status]]
    """By position, the labels that no reviewer's answer can change: given or adjudicated."""
    reviewers: list[Reviewer]
    skipped: frozenset[str]

    @classmethod
    def of(cls, sample: Table, meanings: Meanings) -> Self:
        """From a sample, or from a merged file."""
        ids = ids_of_sample(sample)
        absent = [name for name in (LABEL, STATUS) if not sample.has(name)]
        sample = sample.with_blanks(absent)
        labels = answers_in(sample.column(LABEL, "--label"), meanings)
        written = [None if label == UNSURE else label for label in labels]
        statuses = sample.column(STATUS, "--label").texts()
        reviewers = []
        for name in (name for name in sample.frame.columns if name.startswith(ANSWER_PREFIX)):
            pairs = zip(ids, answers_in(sample.column(name, "--label"), meanings), strict=True)
            answers = {key: answer for key, answer in pairs if answer is not None}
            reviewers.append(Reviewer(name.removeprefix(ANSWER_PREFIX), answers, set(answers)))
        skipped = {key for key, was in zip(ids, statuses, strict=True) if was == Status.SKIPPED}
        ledger = cls(sample, ids, written, {}, reviewers, frozenset(skipped))
        settled = {}
        for at, (label, was, votes) in enumerate(zip(written, statuses, ledger.votes, strict=True)):
            follows_votes = was in (Status.SINGLE, Status.AGREED) and set(votes) == {label}
            if label is not None and not follows_votes:
                # A label that someone typed into a merged file is an adjudication too.
                is_given = was in ("", Status.GIVEN, Status.WAITING)
                settled[at] = label, Status.GIVEN if is_given else Status.ADJUDICATED
        return replace(ledger, settled=settled)

    def with_returned(self, files: Sequence[Returned]) -> tuple[Self, list[str]]:
        """The ledger with those files' answers too, and any warnings."""
        returned = (reviewer for file in files for reviewer in file.reviewers)
        reviewers, warnings = without_copies(self.reviewers, returned)
        settled = self._with_rulings([ruling for file in files for ruling in file.rulings])
        skipped = self.skipped.union(*(file.passed_over for file in files))
        ledger = replace(self, reviewers=reviewers, settled=settled, skipped=skipped)
        contradicted = sum(
            status is Status.GIVEN and 1 - label in ledger.votes[at]
            for at, (label, status) in settled.items()
        )
        note = "A reviewer disagrees with the label that the sample had in {}. That label was kept."
        return ledger, [*warnings, *note_if_any(note, contradicted, "row")]

    @cached_property
    def votes(self) -> list[list[int]]:
        """Each row's yeses and noes."""
        each_reviewers = [each.votes for each in self.reviewers]
        return [[votes[key] for votes in each_reviewers if key in votes] for key in self.ids]

    @cached_property
    def outcomes(self) -> list[tuple[int | None, Status]]:
        """Each row's label, and where it comes from."""
        return [self.settled.get(at) or self._outcome(at) for at in range(len(self.ids))]

    def rows(self) -> pl.DataFrame:
        """The merged file: the sample with its labels, and a column for each reviewer."""
        column = self.sample.column(LABEL, "--label")
        cells = column.strings().to_list()
        spelled = self._spellings(cells)
        labels, provisional = [], []
        for at, (label, status) in enumerate(self.outcomes):
            is_kept = label is not None and label == self.written[at]
            labels.append(cells[at] if is_kept else spelled.get(label))
            provisional.append(spelled[self._stand_in(at)] if status is Status.DISPUTED else None)
        are_numbers = {*labels, *provisional} <= {"0", "1", None}
        dtype = pl.Int64 if are_numbers else pl.String
        answers = {
            ANSWER_PREFIX + each.name: [
                _WORDS[each.answers[key]] if key in each.answers else None for key in self.ids
            ]
            for each in self.reviewers
        }
        return self.sample.frame.with_columns(
            pl.Series(column.values.name, labels, pl.String).cast(dtype),
            pl.Series(STATUS, [status.value for _, status in self.outcomes]),
            pl.Series(PROVISIONAL, provisional, pl.String).cast(dtype),
            *(pl.Series(name, own, pl.String) for name, own in answers.items()),
        )

    def rows_lost_from(self, earlier: "Ledger") -> int:
        """How many of another file's rows have a label or a vote that this ledger lacks."""
        places = {key: at for at, key in enumerate(self.ids) if key}
        lost = 0
        for at, key in enumerate(earlier.ids):
            here = places.get(key)
            votes, label = (
                ([], None) if here is None else (self.votes[here], self.outcomes[here][0])
            )
            is_changed = at in earlier.settled and earlier.settled[at][0] != label
            lost += is_changed or not set(earlier.votes[at]) <= set(votes)
        return lost

    def _outcome(self, at: int) -> tuple[int | None, Status]:
        key, votes = self.ids[at], self.votes[at]
        if len(set(votes)) > 1:
            return None, Status.DISPUTED
        if votes:
            return votes[0], Status.AGREED if len(votes) > 1 else Status.SINGLE
        is_skipped = key in self.skipped or any(key in each.answers for each in self.reviewers)
        return None, Status.SKIPPED if is_skipped else Status.WAITING

    def _stand_in(self, at: int) -> int:
        """A disputed row's label for now: the majority's, or else one reviewer's, drawn by lot.

        The disputed rows are the hard ones, so to leave them out would skew the rates, and so would
        calling every tie flagged. By lot, such a row is as good as any that one reviewer saw.
        """
        lead = 2 * sum(self.votes[at]) - len(self.votes[at])
        return int(lead > 0) if lead else zlib.crc32(self.ids[at].encode()) % 2

    def _spellings(self, cells: Sequence[str | None]) -> dict[int | None, str]:
        """New labels are spelled as most of the sample's own are, or else as 1 and 0."""
        spelled: dict[int | None, str] = {YES: "1", NO: "0"}
        counts = Counter(zip(self.written, cells, strict=True))
        for (label, cell), _ in reversed(counts.most_common()):
            if label is not None and cell:
                spelled[label] = cell
        return spelled

    def _with_rulings(self, rulings: Sequence[Ruling]) -> dict[int, tuple[int, Status]]:
        settled, places = dict(self.settled), {key: at for at, key in enumerate(self.ids)}
        sources: dict[int, str] = {}
        for ruling in rulings:
            at = places[ruling.id]
            label, _ = settled.setdefault(at, (ruling.answer, Status.ADJUDICATED))
            if label != ruling.answer:
                other = sources.get(at) or self.sample.column(LABEL, "--label").place(at)
                raise InputError(
                    f"{ruling.place} says {_WORDS[ruling.answer]}, and {other} says "
                    f"{_WORDS[label]} of the same row. Both are final, so clear one of them."
                )
            sources.setdefault(at, ruling.place)
        return settled


def require_ids(sample: Table) -> None:
    if not sample.has(SHEET_ID):
        raise InputError(
            f'{sample.title} has no column "{SHEET_ID}". Its columns are: '
            f"{listing(sample.frame.columns)}. Pass first the file that `sample` wrote with "
            f"{option('--sheets')} or {option('--label-studio')}, and then the sheets."
        )
