"""An audit of several policies: its result, and policies against groups in terminal and page."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from rich.console import RenderableType

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import Report
from evenhand.report.formats import RATE_TITLES, UNDEFINED, p_value_phrase, rate_cell
from evenhand.report.page import Finding, Page, Section
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    INTERVALS,
    design_note,
    extremes_in_words,
    group_notice,
    in_view,
    left_out,
    rate_notes,
    unanswered_tables,
    without_notice,
)
from evenhand.report.table import ReportTable, sentences
from evenhand.report.terminal import MAX_TERMINAL_ROWS, tables_and_verdict
from evenhand.stats.audit import SCHEMA, rate_warnings
from evenhand.stats.harm import RATE_NAMES
from evenhand.stats.multiple import holm
from evenhand.stats.next_steps import policy_steps
from evenhand.stats.rates import GroupRates
from evenhand.stats.trend import Trend
from evenhand.workflows.audit.report import result_finding, stands_out
from evenhand.workflows.audit.trend import (
    GETTING_WORSE,
    changes,
    joined,
    no_trend_in_words,
    trend_sections,
)
from evenhand.workflows.provenance import data_name, provenance_table
from evenhand.workflows.result import ReportedResult, rates_frame

if TYPE_CHECKING:
    from evenhand.workflows.audit.api import AuditResult

_TESTS = {"fpr": "gap_p_value", "recall": "recall_gap_p_value"}
_FARES = {"fpr": "is over-flagged", "recall": "is under-protected"}
_MAX_NAMED = 3
_MAX_PAGE_ROWS = 100
_MAX_PAGE_COLUMNS = 6


@dataclass(frozen=True, repr=False)
class PoliciesResult(ReportedResult):
    """What `audit` found under several policies.

    Attributes
    ----------
    policies : dict of str to AuditResult
        Each policy's audit, under the name of its labels. The counts, rates and intervals are
        those of an audit of that policy alone. The p-values, and so `gap_found` and
        `recall_gap_found`, allow for the number of policies.
    uncorrected : dict of str to dict
        Each policy's `gap_p_value` and `recall_gap_p_value`, as its audit alone would give them.
    warnings : tuple of str
        What to know before relying on the figures.
    next_steps : list of str
        What to run or label next.
    """

    policies: dict[str, "AuditResult"]
    uncorrected: dict[str, dict[str, float | None]]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, alone: Mapping[str, "AuditResult"]) -> Self:
        """Join audits that were each made alone, with Holm's correction for their number."""
        own = {
            name: {test: getattr(audit, test) for test in _TESTS.values()}
            for name, audit in alone.items()
        }
        corrected = dict(alone)
        for test in _TESTS.values():
            for name, value in zip(own, holm([each[test] for each in own.values()]), strict=True):
                changed: dict[str, Any] = {test: value}
                corrected[name] = replace(corrected[name], **changed)
        return cls(corrected, own, _gathered_warnings(alone))

    @property
    def next_steps(self) -> list[str]:
        return policy_steps(self.policies)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "policies": {name: audit.to_dict() for name, audit in self.policies.items()},
            "uncorrected": self.uncorrected,
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
        }

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each policy."""
        return pl.concat(
            rates_frame(audit).select(pl.lit(name).alias("policy"), pl.all())
            for name, audit in self.policies.items()
        )

    def to_html(self) -> str:
        from evenhand.report.html import render

        return render(_page(self))

    def __rich__(self) -> RenderableType:
        tables = [_against_groups(self.policies, rate, MAX_TERMINAL_ROWS, False) for rate in _TESTS]
        first = next(iter(self.policies.values()))
        tables += unanswered_tables(first.unanswered, MAX_TERMINAL_ROWS)
        return tables_and_verdict([*tables, _findings_table(self)], _finding(self))


def _gathered_warnings(audits: Mapping[str, "AuditResult"]) -> tuple[str, ...]:
    """Each once, after the policies that it is about. The tables mark small groups themselves."""
    about = defaultdict(list)
    for name, audit in audits.items():
        marked = set(rate_warnings(audit))
        for warning in audit.warnings:
            if warning not in marked:
                about[warning].append(name)
    return tuple(
        warning if len(names) == len(audits) else f"{listing(names)}: {warning}"
        for warning, names in about.items()
    )


def _finding(result: PoliciesResult) -> Finding:
    audits, total = result.policies, len(result.policies)
    working = {name: audit for name, audit in audits.items() if not audit.fault}
    faults = [
        f'under "{shorten(name)}", the model {audit.fault.symptom}'
        for name, audit in audits.items()
        if audit.fault
    ]
    trends = {name: audit.trend for name, audit in working.items() if audit.trend}
    worse = [
        f'under "{shorten(name)}", {each}'
        for name, trend in trends.items()
        for each in changes(trend, worse=True)
    ]
    gaps = {name: found for name, audit in working.items() if (found := _gaps_in_words(audit))}
    clearest = sorted(gaps, key=lambda name: -_least_gap(audits[name]))
    named = [f'under "{shorten(name)}", {gaps[name]}' for name in clearest]
    clauses = [joined(worse)] * bool(worse) + named[:_MAX_NAMED]
    if others := clearest[_MAX_NAMED:]:
        clauses.append(f"there are also gaps under {listing(others)}")
    clauses += faults
    policies = f"{total} {'policy' if total == 1 else 'policies'}"
    if worse or gaps:
        label = GETTING_WORSE if worse else f"Gaps found under {len(gaps)} of {policies}"
        finding = Finding(label, "bad", "")
    elif faults:
        finding = Finding(f"The model does not work under {len(faults)} of {policies}", "bad", "")
    elif any(audit.gap for audit in audits.values()):
        finding = Finding("No clear gap", "unsure", "")
        clauses = [
            f"allowing for {policies}, the groups' rates differ by no more than noise could "
            "explain. That does not show that they are treated alike"
        ]
    else:
        finding = Finding("No gap measured", "neutral", "")
        clauses = ["no policy has rows of two or more groups to compare"]
    if trends and not worse:
        clauses.append(no_trend_in_words(next(iter(trends.values()))))
    clause = ". ".join([clauses[0], *(each[0].upper() + each[1:] for each in clauses[1:])])
    return replace(finding, clause=clause, next_steps=result.next_steps)


def _least_gap(audit: "AuditResult") -> float:
    return max(each.low for each in (audit.spread, audit.recall_gap) if each)


def _is_found(audit: "AuditResult", rate: str) -> bool:
    return audit.gap_found if rate == "fpr" else audit.recall_gap_found


def _worst_served(audit: "AuditResult", rate: str) -> str | None:
    """The group at whose door a gap can be laid, if there is one."""
    pair = audit.extremes(rate)
    return pair[0] if pair and _is_found(audit, rate) and stands_out(audit, rate) else None


def _gaps_in_words(audit: "AuditResult") -> str:
    def whose(rate: str) -> str:
        name = _worst_served(audit, rate)
        return "the groups differ" if name is None else f'"{shorten(name)}" {_FARES[rate]}'

    return ", and ".join(
        f"{whose(rate)} (the {RATE_NAMES[rate]} is {extremes_in_words(audit, rate)})"
        for rate in _TESTS
        if _is_found(audit, rate)
    )


def _findings_table(result: PoliciesResult) -> ReportTable:
    def cell(audit: "AuditResult", rate: str) -> str:
        if (value := getattr(audit, _TESTS[rate])) is None:
            return UNDEFINED
        return f"{'✗ found' if _is_found(audit, rate) else 'not clear'} ({p_value_phrase(value)})"

    def worsening(trend: Trend | None) -> str:
        if not (trend and changes(trend, worse=True)):
            return "none clearly"
        return f"✗ {listing(trend.getting_worse, _MAX_NAMED) or 'no single group'}"

    rows = [
        [name, *(cell(audit, rate) for rate in _TESTS), worsening(audit.trend)]
        for name, audit in result.policies.items()
    ]
    first = next(iter(result.policies.values()))
    note = sentences(
        "The more policies are tested, the likelier a chance gap. The p-values allow for that.",
        "The figures allow for how the rows were sampled." if first.design else "",
    )
    header = ["Policy", "Gap in false positive rate", "Gap in recall", GETTING_WORSE]
    table = ReportTable("Which gaps are beyond noise?", header, rows, note)
    return table if first.trend else table.without([GETTING_WORSE])


def _against_groups(
    audits: Mapping[str, "AuditResult"], rate: str, limit: int, with_intervals: bool
) -> ReportTable:
    """A row for each group, and a column for each policy."""
    worst = {policy: _worst_served(audit, rate) for policy, audit in audits.items()}
    sizes = {name: each.rows for audit in audits.values() for name, each in audit.groups.items()}
    names = sorted(sizes, key=lambda name: (name not in worst.values(), -sizes[name]))[:limit]
    shown: list[GroupRates] = []

    def cell(group: GroupRates | None, is_worst: bool = False) -> str:
        if group is None:
            return UNDEFINED
        shown.append(group)
        value, space, rest = rate_cell(group, rate, with_intervals).partition(" ")
        # A figure has room for one mark, and a second goes after its interval.
        if is_worst and rate in group.too_small:
            return f"{value}{space}{rest} ✗"
        return value + "✗" * is_worst + space + rest

    rows = [
        [name, *(cell(each.groups.get(name), worst[at] == name) for at, each in audits.items())]
        for name in names
    ]
    if names and any(each.ungrouped for each in audits.values()):
        rows.append([IN_NO_GROUP, *(cell(each.in_no_group) for each in audits.values())])
    rows.append([ALL_ROWS, *(cell(each.overall) for each in audits.values())])
    note = sentences(
        "✗ The worst-served group, where there is a gap beyond noise." * any(worst.values()),
        INTERVALS * with_intervals,
        rate_notes(shown, [rate]),
        left_out(len(names), len(sizes)),
    )
    return ReportTable(RATE_TITLES[rate], ["Group", *audits], rows, note)


def _page(result: PoliciesResult) -> Report:
    from evenhand.report.charts.intervals import MAX_CHARTED, MEANINGS, QUESTIONS, rate_figure
    from evenhand.workflows.audit.page import unanswered_section

    audits = [*result.policies.items()]
    fitting = [
        dict(audits[at : at + _MAX_PAGE_COLUMNS]) for at in range(0, len(audits), _MAX_PAGE_COLUMNS)
    ]
    sections: list[Section | None] = [
        Section(
            QUESTIONS[rate],
            [MEANINGS[rate], group_notice(result.warnings) * (rate == "fpr")],
            tables=[_against_groups(each, rate, _MAX_PAGE_ROWS, True) for each in fitting],
        )
        for rate in _TESTS
    ]
    findings = _findings_table(result)
    first = audits[0][1]
    sections += [Section(findings.title, tables=[findings]), unanswered_section(first)]
    for name, audit in audits:
        figures = [rate_figure({name: audit}, rate, in_view(audit, MAX_CHARTED)) for rate in _TESTS]
        sections.append(
            Section(name, [result_finding(audit).sentence, design_note(audit)], figures[:1])
        )
        sections.append(Section("", figures=figures[1:]))
        sections += trend_sections(audit.trend, name) if audit.trend else []
    made = provenance_table(replace(first.provenance, model={}, data_sha256=""))
    rows = [
        [name, str(own.model["name"]), _threshold(own.model["threshold"]), own.data_sha256]
        for name, own in ((name, audit.provenance) for name, audit in audits)
    ]
    each_policy = ReportTable("", ["Policy", "Model", "Threshold", "Data SHA-256"], rows)
    sections.append(Section(made.title, tables=[made, each_policy]))
    subtitle = (
        f"An audit of {listing(result.policies, 6)}, on "
        f"{counted(first.overall.rows, 'row')} of {data_name(first.provenance)}"
    )
    title = "Does each policy treat groups alike?"
    return Page(title, subtitle, sections, _finding(result), without_notice(result.warnings))


def _threshold(value: object) -> str:
    return "its own decision" if value is None else str(value)
