"""An audit of several policies: its result, and its report of policies against groups."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from evenhand.errors import counted, listing, shorten
from evenhand.report.document import (
    BRIEF_ROWS,
    FULL_ROWS,
    Finding,
    Report,
    ReportTable,
    Section,
    sentences,
)
from evenhand.report.formats import RATE_TITLES, UNDEFINED, p_value_phrase, rate_cell
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    INTERVALS,
    ROLES,
    design_note,
    group_notice,
    in_view,
    left_out,
    rate_notes,
    unanswered_section,
)
from evenhand.stats.audit import SCHEMA, quoted, rate_warnings
from evenhand.stats.rates import GroupRates
from evenhand.stats.trend import Trend
from evenhand.workflows.audit.finding import as_one_clause, groups_found
from evenhand.workflows.audit.result import AuditResult, headline_of
from evenhand.workflows.audit.trend import (
    GETTING_WORSE,
    changes,
    joined,
    no_trend_in_words,
    trend_sections,
)
from evenhand.workflows.provenance import data_name, provenance_table
from evenhand.workflows.result import Result, rates_frame

_TESTS = {"fpr": "gap_p_value", "recall": "recall_gap_p_value"}
_MAX_NAMED = 3
_MAX_STEPS = 4
_MAX_PAGE_COLUMNS = 6


@dataclass(frozen=True, repr=False)
class PoliciesResult(Result):
    """What `audit` found under several policies.

    Attributes
    ----------
    policies : dict of str to AuditResult
        Each policy's audit, under the name of its labels. The counts, rates and intervals are
        those of an audit of that policy alone. The p-values, and so `over_flagged` and
        `under_protected`, allow for the number of policies.
    uncorrected : dict of str to dict
        Each policy's `gap_p_value` and `recall_gap_p_value`, as its audit alone would give them.
    warnings : tuple of str
        What to know before relying on the figures.
    next_steps : list of str
        What to run or label next.
    """

    policies: dict[str, AuditResult]
    uncorrected: dict[str, dict[str, float | None]]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, alone: Mapping[str, AuditResult]) -> Self:
        """Join audits that were each made alone, with Bonferroni's correction for their number."""
        own = {
            name: {test: getattr(audit, test) for test in _TESTS.values()}
            for name, audit in alone.items()
        }
        corrected = {name: _one_of(audit, len(alone)) for name, audit in alone.items()}
        return cls(corrected, own, _gathered_warnings(alone))

    @property
    def next_steps(self) -> list[str]:
        return _next_steps(self.policies)

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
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

    def _report(self, full: bool) -> Report:
        first = next(iter(self.policies.values()))
        shown = replace(self, policies=_by_tier(self.policies))
        return Report(
            "Does each policy treat groups alike?",
            f"An audit of {listing(self.policies, 6)}, on "
            f"{counted(first.overall.rows, 'row')} of {data_name(first.provenance)}",
            _full_sections(shown) if full else _brief_sections(shown),
            _finding(shown),
            self.warnings,
            self.next_steps,
        )


def _one_of(audit: AuditResult, policies: int) -> AuditResult:
    contrasts = {rate: each.one_of(policies) for rate, each in audit.contrasts.items()}
    tiers = {name: _one_of(each, policies) for name, each in audit.tiers.items()}
    return replace(audit, contrasts=contrasts, tiers=tiers)


def _by_tier(policies: Mapping[str, AuditResult]) -> dict[str, AuditResult]:
    """For the report, each tier of a policy stands on its own, as "hate@0.9"."""
    return {
        f"{name}@{tier}" if tier else name: each
        for name, audit in policies.items()
        for tier, each in (audit.tiers or {"": audit}).items()
    }


def _next_steps(audits: Mapping[str, AuditResult]) -> list[str]:
    """Each policy's first step, with policies that share one named together."""
    urgent = {
        name: audit
        for name, audit in audits.items()
        if audit.fault or audit.gap_found or audit.recall_gap_found
    }
    named = defaultdict(list)
    for name, audit in (urgent or audits).items():
        named[audit.next_steps[0]].append(quoted(name))
    steps = [f"Under {listing(names, 6)}: {step}" for step, names in named.items()]
    causes = "To look for the causes, audit one policy alone, with `--label` and its texts."
    return [causes] * any(audit.gap_found for audit in audits.values()) + steps[:_MAX_STEPS]


def _gathered_warnings(audits: Mapping[str, AuditResult]) -> tuple[str, ...]:
    """Each warning once. One that is not about every policy starts with its policies' names.

    Those on small groups are left out, as the tables mark such groups.
    """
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
    gaps = {name: found for name, audit in audits.items() if (found := _gaps_in_words(audit))}
    clearest = sorted(gaps, key=lambda name: -_least_gap(audits[name]))
    named = [f'under "{shorten(name)}", {gaps[name]}' for name in clearest]
    named[_MAX_NAMED:] = [
        f'under "{shorten(name)}", {_names_only(audits[name])}' for name in clearest[_MAX_NAMED:]
    ]
    clauses = [joined(worse)] * bool(worse) + named + faults
    policies = f"{total} {'policy' if total == 1 else 'policies'}"
    if worse or gaps:
        label = GETTING_WORSE if worse else f"Gaps found under {len(gaps)} of {policies}"
        finding = Finding(label, "bad", "")
    elif faults:
        finding = Finding(f"The model does not work under {len(faults)} of {policies}", "bad", "")
    elif any(audit.gap for audit in audits.values()):
        finding = Finding("No clear gap", "unsure", "")
        clauses = [
            f"allowing for {policies}, no group is shown to be worse off than everyone else. "
            "That does not show that they are treated alike"
        ]
    else:
        finding = Finding("No gap measured", "neutral", "")
        clauses = ["no policy has a group, and other rows to compare it with"]
    if trends and not worse:
        clauses.append(no_trend_in_words(next(iter(trends.values()))))
    return replace(finding, clause=as_one_clause(clauses))


def _least_gap(audit: AuditResult) -> float:
    return max(each.widest.low for each in audit.contrasts.values() if each.widest)


def _gaps_in_words(audit: AuditResult) -> str:
    found = [each for rate in ROLES for each in groups_found(audit, rate)]
    return as_one_clause(found) if found else ""


def _names_only(audit: AuditResult) -> str:
    found = {role: audit.worse_at(rate) for rate, role in ROLES.items()}
    return ", and ".join(
        f"{listing(map(quoted, names), len(names))} {'is' if len(names) == 1 else 'are'} {role}"
        for role, names in found.items()
        if names
    )


def _findings_table(result: PoliciesResult) -> ReportTable:
    def cell(audit: AuditResult, rate: str) -> str:
        if (value := getattr(audit, _TESTS[rate])) is None:
            return UNDEFINED
        return f"{'✗ found' if audit.worse_at(rate) else 'not clear'} ({p_value_phrase(value)})"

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
    audits: Mapping[str, AuditResult], rate: str, limit: int, with_intervals: bool
) -> ReportTable:
    """A row for each group, and a column for each policy."""
    worst = {policy: audit.worse_at(rate) for policy, audit in audits.items()}
    marked = {name for names in worst.values() for name in names}
    sizes = {name: each.rows for audit in audits.values() for name, each in audit.groups.items()}
    names = sorted(sizes, key=lambda name: (name not in marked, -sizes[name]))[:limit]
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
        [name, *(cell(each.groups.get(name), name in worst[at]) for at, each in audits.items())]
        for name in names
    ]
    if names and any(each.ungrouped for each in audits.values()):
        rows.append([IN_NO_GROUP, *(cell(each.in_no_group) for each in audits.values())])
    rows.append([ALL_ROWS, *(cell(each.overall) for each in audits.values())])
    note = sentences(
        f"✗ {ROLES[rate].capitalize()}: worse than everyone else, beyond noise." * bool(marked),
        INTERVALS * with_intervals,
        rate_notes(shown, [rate]),
        left_out(len(names), len(sizes)),
    )
    return ReportTable(RATE_TITLES[rate], ["Group", *audits], rows, note)


def _brief_sections(result: PoliciesResult) -> list[Section | None]:
    audits = result.policies
    return [
        Section(tables=[_against_groups(audits, rate, BRIEF_ROWS, False) for rate in _TESTS]),
        unanswered_section(next(iter(audits.values())).unanswered, BRIEF_ROWS),
        Section(tables=[_findings_table(result)]),
    ]


def _full_sections(result: PoliciesResult) -> list[Section | None]:
    from evenhand.report.charts.intervals import MAX_CHARTED, MEANINGS, QUESTIONS, rate_figure

    audits = [*result.policies.items()]
    fitting = [
        dict(audits[at : at + _MAX_PAGE_COLUMNS]) for at in range(0, len(audits), _MAX_PAGE_COLUMNS)
    ]
    sections: list[Section | None] = [
        Section(
            QUESTIONS[rate],
            [MEANINGS[rate], group_notice(result.warnings) * (rate == "fpr")],
            tables=[_against_groups(each, rate, FULL_ROWS, True) for each in fitting],
        )
        for rate in _TESTS
    ]
    findings = _findings_table(result)
    first = audits[0][1]
    sections += [
        Section(findings.title, tables=[findings]),
        unanswered_section(first.unanswered, FULL_ROWS),
    ]
    for name, audit in audits:
        figures = [rate_figure({name: audit}, rate, in_view(audit, MAX_CHARTED)) for rate in _TESTS]
        sections.append(
            Section(name, [headline_of(audit).sentence, design_note(audit)], figures[:1])
        )
        sections.append(Section("", figures=figures[1:]))
        sections += trend_sections(audit.trend, full=True, policy=name) if audit.trend else []
    made = provenance_table(replace(first.provenance, model={}, data_sha256=""))
    rows = [
        [name, str(own.model["name"]), _threshold(own.model["threshold"]), own.data_sha256]
        for name, own in ((name, audit.provenance) for name, audit in audits)
    ]
    each_policy = ReportTable("", ["Policy", "Model", "Threshold", "Data SHA-256"], rows)
    sections.append(Section(made.title, tables=[made, each_policy]))
    return sections


def _threshold(value: object) -> str:
    return "its own decision" if value is None else str(value)
