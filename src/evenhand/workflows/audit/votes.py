"""What an audit's reports say of the annotators' votes."""

from evenhand.report.document import ReportTable, Section, sentences
from evenhand.report.formats import UNDEFINED, percent, points_cell, rate_cell, yes_no
from evenhand.report.rates import ALL_ROWS, in_view, left_out
from evenhand.stats.agreement import Agreement, VoteCheck
from evenhand.stats.audit import Audit

_RULES = {
    "unanimous": ("Unanimous rows only", "on unanimous rows"),
    "any": ("Flagged by any vote", "if any vote flags a row"),
    "all": ("Flagged by all votes", "if it takes all votes"),
}
_ABOUT = (
    "Where annotators disagree, a flag that looks wrong may be a fair reading of the text. A gap "
    "that remains on the rows that they all agree about is the model's, unless they share a bias."
)


def votes_in_words(votes: VoteCheck) -> list[str]:
    """Whether the finding holds if the votes are counted in other ways."""
    changed, unclear = (
        ", and ".join(
            _RULES[rule][1]
            for rule, holds in votes.holds.items()
            if not holds and votes.too_few_rows[rule] == is_unclear
        )
        for is_unclear in (False, True)
    )
    clauses = []
    if changed:
        clauses.append(f"The finding changes {changed}, so it may rest on disputed labels")
    if unclear:
        clauses.append(f"Too few rows are left to tell whether the finding holds {unclear}")
    if not changed and not unclear:
        clauses.append("The finding is the same however the annotators' votes are counted")
    return clauses


def votes_section(audit: Audit, votes: VoteCheck, limit: int) -> Section:
    names = in_view(audit, limit)
    rows = [[name, *_agreement_cells(votes.groups[name])] for name in names]
    note = sentences(
        "On rows with two or more votes. Krippendorff's alpha is 1 for full agreement, and 0 for "
        "what chance gives.",
        left_out(len(names), len(audit.groups)),
    )
    agreement = ReportTable(
        "Agreement between annotators",
        ["Group", "Rows", "Unanimous", "Alpha"],
        [*rows, [ALL_ROWS, *_agreement_cells(votes.overall)]],
        note,
    )
    audits = {"As audited": audit} | {_RULES[rule][0]: each for rule, each in votes.audits.items()}
    overall = ReportTable(
        "All rows under other ways to label",
        ["Labels", "False positive rate", "Recall"],
        [[title, *_overall_cells(each)] for title, each in audits.items()],
    )
    findings = ReportTable(
        "The gaps under other ways to label",
        ["Labels", "Gap", "Found", "Recall gap", "Found"],
        [[title, *_gap_cells(each)] for title, each in audits.items()],
        "In percentage points.",
    )
    has_gaps = any(each and (each.gap or each.recall_gap) for each in audits.values())
    tables = [agreement, overall, findings if has_gaps else None]
    return Section("Is it the model, or the labels?", tables=tables, about=_ABOUT)


def _overall_cells(audit: Audit | None) -> list[str]:
    return [rate_cell(audit.overall, rate) if audit else UNDEFINED for rate in ("fpr", "recall")]


def _agreement_cells(agreement: Agreement) -> list[str]:
    return [
        f"{agreement.rows:,}",
        UNDEFINED if agreement.unanimous is None else percent(agreement.unanimous),
        UNDEFINED if agreement.alpha is None else f"{agreement.alpha:z.2f}",
    ]


def _gap_cells(audit: Audit | None) -> list[str]:
    if audit is None:
        return [UNDEFINED] * 4
    gaps = (audit.gap, audit.gap_found), (audit.recall_gap, audit.recall_gap_found)
    return [
        cell for gap, found in gaps for cell in (points_cell(gap), yes_no(found if gap else None))
    ]
