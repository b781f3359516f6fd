"""What `merge` found: the labels, the reviewers' agreement, and what is left to do."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import Figure, Finding, Report, ReportTable, Section, row_limit
from evenhand.report.formats import UNDEFINED, percent
from evenhand.stats.agreement import Agreement, agreement_of
from evenhand.stats.intervals import proportion
from evenhand.workflows.merge.answers import Reviewer
from evenhand.workflows.merge.ledger import Ledger, Status
from evenhand.workflows.result import Result

SCHEMA = 1
# Krippendorff's own lower limit for drawing even tentative conclusions.
_LOW_ALPHA = 0.667
_CHARTED = 6
_MEANINGS = {
    Status.GIVEN: "The sample already had a label",
    Status.SINGLE: "One reviewer answered",
    Status.AGREED: "Several reviewers gave the same answer",
    Status.ADJUDICATED: "An adjudicator decided",
    Status.DISPUTED: "The reviewers disagree",
    Status.SKIPPED: "The reviewer was unsure, or passed it over",
    Status.WAITING: "No reviewer has reached it",
}


@dataclass(frozen=True)
class ReviewerCounts:
    yes: int
    no: int
    unsure: int
    shared: int
    """Of the yeses and noes, those on a row that another reviewer answered too."""
    disputed: int


@dataclass(frozen=True, repr=False)
class MergeResult(Result):
    """The labelled sample, how far its reviewers agree, and the rows that are still open.

    Attributes
    ----------
    rows : polars.DataFrame
        Every row and column of the sample, with `label`, `label_status`, `provisional_label` and
        a column `label_by_NAME` for each reviewer.
    counts : dict of str to int
        How many rows have each status: given, single, agreed, adjudicated, disputed, skipped and
        waiting.
    agreement : Agreement
        On the `rows` that several reviewers answered, unweighted: the share that is `unanimous`,
        and Krippendorff's `alpha`.
    reviewers : dict of str to ReviewerCounts
        Each reviewer's answers (`yes`, `no`, `unsure`), how many of them are `shared` with another
        reviewer, and how many of those are `disputed`.
    to_adjudicate : polars.DataFrame
        The disputed and the skipped rows: `id`, `text`, `status`, and the votes `yes` and `no`.
        Add a column `final_label`, and it can be merged as a sheet.
    out, adjudication_sheet : path or None
        The files that were written.
    warnings : tuple of str
        Notes on the files, and on what could skew an audit of these labels.
    """

    rows: pl.DataFrame
    counts: dict[str, int]
    agreement: Agreement
    reviewers: dict[str, ReviewerCounts]
    to_adjudicate: pl.DataFrame
    out: Path | None
    adjudication_sheet: Path | None
    warnings: tuple[str, ...]

    @classmethod
    def of(
        cls,
        ledger: Ledger,
        rows: pl.DataFrame,
        to_adjudicate: pl.DataFrame,
        out: Path | None,
        sheet: Path | None,
        warnings: Sequence[str],
    ) -> Self:
        """Count what a ledger holds."""
        found = Counter(status for _, status in ledger.outcomes)
        counts = {status.value: found[status] for status in Status}
        pairs = zip(ledger.ids, ledger.votes, strict=True)
        shared = {key: votes for key, votes in pairs if len(votes) > 1}
        tallies = np.array([(sum(each), len(each)) for each in shared.values()]).reshape(-1, 2)
        agreement = agreement_of(tallies, np.ones(len(shared)), len(shared))
        reviewers = {each.name: _counts_of(each, shared) for each in ledger.reviewers}
        notes = (*warnings, *_bias_warnings(counts, agreement))
        return cls(rows, counts, agreement, reviewers, to_adjudicate, out, sheet, notes)

    def table(self) -> pl.DataFrame:
        """Give the merged rows, as `sample` gives its rows."""
        return self.rows

    def to_dict(self) -> dict[str, Any]:
        """Give the figures as `--json` writes them. They hold no text."""
        return {
            "schema": SCHEMA,
            "rows": self.rows.height,
            "labelled": self._labelled,
            "counts": self.counts,
            "agreement": asdict(self.agreement),
            "reviewers": {name: asdict(each) for name, each in self.reviewers.items()},
            "to_adjudicate": self.to_adjudicate["id"].to_list(),
            "warnings": list(self.warnings),
        }

    @property
    def _labelled(self) -> int:
        return self.rows.height - self.to_adjudicate.height - self.counts[Status.WAITING]

    def _report(self, full: bool) -> Report:
        statuses = [
            [status, f"{rows:,}", _MEANINGS[Status(status)]]
            for status, rows in self.counts.items()
            if rows
        ]
        by_status = ReportTable("", ["Status", "Rows", "Meaning"], statuses)
        return Report(
            "Reviewers' labels",
            sections=[
                Section("Rows", tables=[by_status], is_open=True),
                Section("Agreement", [self._agreement_in_words()], tables=[self._reviewer_table()]),
                Section("To adjudicate", tables=[self._open_table(row_limit(full))]),
            ],
            finding=self._finding(full),
            warnings=self.warnings,
            next_steps=self._next_steps(),
        )

    def _finding(self, full: bool) -> Finding:
        rows, found = self.rows.height, self.agreement
        label = "Complete"
        answer = f"The whole sample, of {counted(rows, 'row')}, is labelled."
        if self._labelled < rows:
            left = {"an adjudicator": self.to_adjudicate.height}
            left["a reviewer"] = self.counts[Status.WAITING]
            waits = " and ".join(
                f"{number:,} for {whom}" for whom, number in left.items() if number
            )
            label = "Not finished"
            done = f"{self._labelled:,} of {counted(rows, 'row')}"
            answer = f"There are labels for {done}, with {waits} to do."
        certainty = "Not known: no row has answers from two reviewers."
        if found.unanimous is not None:
            shared = counted(found.rows, "shared row")
            certainty = f"The reviewers agree on {percent(found.unanimous)} of {shared}."
            is_low = found.alpha is not None and found.alpha < _LOW_ALPHA
            certainty += " That is too little to rely on." * is_low
        return Finding(
            label,
            "good" if self._labelled == rows else "unsure",
            answer=answer,
            who=f"Labelled by {listing(self.reviewers, 3)}." * bool(self.reviewers),
            certainty=certainty,
            chart=self._chart() if full else None,
        )

    def _chart(self) -> Figure | None:
        """The reviewers with the most labels."""
        from evenhand.report.charts.intervals import Bar, Row, interval_chart

        busiest = sorted(self.reviewers.items(), key=lambda each: -each[1].yes - each[1].no)
        rows = [
            Row(name, [Bar("Said yes", share, percent(share.value))])
            for name, each in busiest[:_CHARTED]
            if (share := proportion(each.yes, each.yes + each.no))
        ]
        caption = "A sample favours flagged texts, so these are not the shares in your traffic."
        return interval_chart("How often each said yes", rows, caption=caption) if rows else None

    def _agreement_in_words(self) -> str:
        if self.agreement.unanimous is None:
            return "To find out how far the reviewers agree, make the sheets with an overlap."
        if (alpha := self.agreement.alpha) is None:
            return ""
        return f"Krippendorff's alpha is {alpha:.2f}, where 1 is full agreement and 0 is chance."

    def _reviewer_table(self) -> ReportTable:
        rows = [
            [
                name,
                f"{each.yes + each.no:,}",
                percent(each.yes / (each.yes + each.no)) if each.yes + each.no else UNDEFINED,
                f"{each.unsure:,}",
                f"{each.disputed:,} of {each.shared:,}",
            ]
            for name, each in self.reviewers.items()
        ]
        header = ["Reviewer", "Labels", "Said yes", "Unsure", "Disputed, of shared"]
        note = "Sheets of one round are dealt at random, so their shares of yes should be alike."
        return ReportTable("", header, rows, note)

    def _open_table(self, limit: int) -> ReportTable:
        """It shows no texts, which may be offensive or private. They are on the sheet."""
        listed = self.to_adjudicate.sort("status", "id").head(limit)
        rows = [
            [shorten(key), status, str(yes), str(no)]
            for key, _, status, yes, no in listed.iter_rows()
        ]
        rest = self.to_adjudicate.height - limit
        return ReportTable(
            "", ["Id", "Status", "Yes", "No"], rows, f"And {rest:,} more." * (rest > 0)
        )

    def _next_steps(self) -> list[str]:
        steps = []
        if self.out and self.adjudication_sheet:
            final = self.out.with_stem(f"{self.out.stem}-final")
            words = ["evenhand", "merge", self.out, self.adjudication_sheet, "--out", final]
            steps.append(
                f"Have someone fill in {self.adjudication_sheet}. Then run "
                f"`{shlex.join(map(str, words))}`."
            )
        if self.counts[Status.WAITING]:
            steps.append("Merge again when the rest of the labels are in.")
        if self.out and self._labelled:
            is_early = self._labelled < self.rows.height and not self.counts[Status.SKIPPED]
            when = " It need not wait for the rest." * is_early
            audit = shlex.join(["evenhand", "audit", str(self.out)])
            steps.append(
                f"Run `{audit}`, with the classifier and the groups that `sample` was given.{when}"
            )
        return steps


def _counts_of(reviewer: Reviewer, shared: dict[str, list[int]]) -> ReviewerCounts:
    votes = reviewer.votes
    own = [shared[key] for key in votes if key in shared]
    yes, disputed = sum(votes.values()), sum(len(set(each)) > 1 for each in own)
    unsure = len(reviewer.answers) - len(votes)
    return ReviewerCounts(yes, len(votes) - yes, unsure, len(own), disputed)


def _bias_warnings(counts: dict[str, int], agreement: Agreement) -> list[str]:
    warnings = []
    if skipped := counts[Status.SKIPPED]:
        warnings.append(
            f"The reviewers were unsure of {counted(skipped, 'row')}, or left them blank and went "
            "on to later ones, as happens too when a sheet is sorted and then half done. Such rows "
            "are no random part of the sample, so an audit may be skewed until they have a label."
        )
    if agreement.alpha is not None and agreement.alpha < _LOW_ALPHA:
        warnings.append(
            f"The reviewers agree little: alpha is {agreement.alpha:.2f} on "
            f"{counted(agreement.rows, 'row')}. Rows that only one of them saw are as uncertain, "
            "so go through the disputes together before you label more."
        )
    return warnings
