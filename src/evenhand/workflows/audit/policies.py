"""An audit of several policies: its result, and its report of policies against groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from evenhand.errors import listing
from evenhand.report.document import BRIEF_ROWS, FULL_ROWS, Report, ReportTable, Section, sentences
from evenhand.report.formats import RATE_TITLES, UNDEFINED, p_value_phrase, rate_cell
from evenhand.report.rates import (
    ALL_ROWS,
    IN_NO_GROUP,
    INTERVALS,
    ROLES,
    design_note,
    group_notice,
    left_out,
    rate_notes,
    unanswered_section,
)
from evenhand.stats.audit import SCHEMA, quoted, rate_warnings
from evenhand.stats.rates import GroupRates
from evenhand.stats.trend import Trend
from evenhand.workflows.audit.answer import GETTING_WORSE, headline
from evenhand.workflows.audit.concerns import Part, changed, concerns_of
from evenhand.workflows.audit.languages import languages_section
from evenhand.workflows.audit.result import AuditResult, completed
from evenhand.workflows.audit.trend import trend_table
from evenhand.workflows.provenance import provenance_table
from evenhand.workflows.result import Result, rates_frame, write_rates

_TESTS = {"fpr": "gap_p_value", "recall": "recall_gap_p_value"}
_MAX_NAMED = 3
_MAX_STEPS = 4
_MAX_TRENDS = 10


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
    has_labels : bool
        If False, each policy's audit has flag rates alone.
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
        return _next_steps(self.policies, self._parts())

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

    def _parts(self) -> list[Part]:
        return [part for name, audit in self.policies.items() for part in audit._parts(name)]

    def language_table(self) -> pl.DataFrame:
        """Give an audit's table of languages for each policy."""
        tables = [
            audit.language_table().select(pl.lit(name).alias("policy"), pl.all())
            for name, audit in self.policies.items()
        ]
        # Only some policies may have tiers, and so a column for them.
        return pl.concat(tables, how="diagonal").select(
            max(tables, key=lambda each: each.width).columns
        )

    def to_csv(self, path: str | Path) -> list[str]:
        """Write `language_table` or, without languages, `table`. Returns any warnings."""
        has_languages = any(audit.languages for audit in self.policies.values())
        return write_rates(self.language_table() if has_languages else self.table(), path)

    @property
    def has_labels(self) -> bool:
        return all(each.has_labels for each in self.policies.values())

    def _report(self, full: bool) -> Report:
        first, parts = next(iter(self.policies.values())), self._parts()
        shown = replace(self, policies=_by_tier(self.policies))
        what = (
            listing(self.policies) if len(self.policies) < 4 else f"{len(self.policies)} policies"
        )
        report = Report(
            "Does each policy treat groups alike?",
            first._subtitle(what),
            _full_sections(shown, parts) if full else _brief_sections(shown, parts),
            headline(parts, full),
            self.warnings,
            self.next_steps,
        )
        return completed(report, parts, full)


def _one_of(audit: AuditResult, policies: int) -> AuditResult:
    contrasts = {rate: each.one_of(policies) for rate, each in audit.contrasts.items()}
    tiers = {name: _one_of(each, policies) for name, each in audit.tiers.items()}
    languages = {name: _one_of(each, policies) for name, each in audit.languages.items()}
    return replace(audit, contrasts=contrasts, tiers=tiers, languages=languages)


def _by_tier(policies: Mapping[str, AuditResult]) -> dict[str, AuditResult]:
    """For the report, each tier of a policy stands on its own, as "hate@0.9"."""
    return {
        f"{name}@{tier}" if tier else name: each
        for name, audit in policies.items()
        for tier, each in (audit.tiers or {"": audit}).items()
    }


def _next_steps(audits: Mapping[str, AuditResult], parts: Sequence[Part]) -> list[str]:
    """Each policy's first step, the most urgent first. Those that share one are named together."""
    found = [each.part.policy for each in concerns_of(parts)]
    urgent = dict.fromkeys([*found, *(name for name, audit in audits.items() if audit.fault)])
    widest = sorted(audits, key=lambda name: -gap.high if (gap := audits[name].gap) else 0)
    named = defaultdict(list)
    for name in urgent or widest:
        named[audits[name].next_steps[0]].append(quoted(name))
    steps = [f"Under {listing(names, _MAX_NAMED)}: {step}" for step, names in named.items()]
    causes = "To look for the causes, audit one policy alone, with `--label` and its texts."
    return steps[:_MAX_STEPS] + [causes] * bool(found)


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


def _findings_table(result: PoliciesResult) -> ReportTable:
    def cell(audit: AuditResult, rate: str) -> str:
        if (value := getattr(audit, _TESTS[rate])) is None:
            return UNDEFINED
        return f"{'✗ found' if audit.worse_at(rate) else 'not clear'} ({p_value_phrase(value)})"

    def worsening(trend: Trend | None) -> str:
        if not (trend and changed(trend, for_the_worse=True)):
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
    every = dict.fromkeys(name for audit in audits.values() for name in audit.groups)

    def rank(name: str) -> tuple[bool, float]:
        """By its worst marked cell or, without one, by its worst that is large enough to judge."""
        values = [
            estimate.value if rate == "recall" else -estimate.value
            for policy, audit in audits.items()
            if (group := audit.groups.get(name)) and (estimate := getattr(group, rate))
            if (name in worst[policy] if name in marked else rate not in group.too_small)
        ]
        return name not in marked, min(values, default=2)

    names = sorted(every, key=rank)[:limit]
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
        left_out(len(names), len(every), first="marked ones" if marked else "worst"),
    )
    return ReportTable(RATE_TITLES[rate], ["Group", *audits], rows, note)


def _brief_sections(result: PoliciesResult, parts: Sequence[Part]) -> list[Section | None]:
    audits = result.policies
    return [
        Section(tables=[_against_groups(audits, rate, BRIEF_ROWS, False) for rate in _TESTS]),
        languages_section(parts, full=False),
        unanswered_section(next(iter(audits.values())).unanswered, BRIEF_ROWS),
        Section(tables=[_findings_table(result)]),
    ]


def _full_sections(result: PoliciesResult, parts: Sequence[Part]) -> list[Section | None]:
    from evenhand.report.charts.intervals import MEANINGS, QUESTIONS
    from evenhand.workflows.audit.evidence import MORE, evidence_sections, example_sections
    from evenhand.workflows.audit.figures import overview_section

    audits, findings = result.policies, _findings_table(result)
    first = next(iter(audits.values()))
    notes = {"fpr": [design_note(first), group_notice(result.warnings)], "recall": []}
    trends = [
        replace(table, title=f"{name}: {table.title}")
        for name, audit in audits.items()
        if (table := audit.trend and trend_table(audit, audit.trend, _MAX_TRENDS))
    ]
    return [
        *evidence_sections(parts),
        MORE,
        overview_section(parts),
        *(
            Section(
                QUESTIONS[rate],
                notes[rate],
                tables=[_against_groups(audits, rate, FULL_ROWS, True)],
                about=MEANINGS[rate],
                max_open_rows=FULL_ROWS,
            )
            for rate in _TESTS
        ),
        Section("Is any group getting worse?", tables=trends),
        *example_sections(parts),
        Section(findings.title, tables=[findings]),
        languages_section(parts, full=True),
        unanswered_section(first.unanswered, FULL_ROWS),
        _provenance_section(audits),
    ]


def _provenance_section(audits: Mapping[str, AuditResult]) -> Section:
    first = next(iter(audits.values()))
    made = provenance_table(replace(first.provenance, model={}, data_sha256=""))
    rows = [
        [name, str(own.model["name"]), _threshold(own.model["threshold"]), own.data_sha256]
        for name, own in ((name, audit.provenance) for name, audit in audits.items())
    ]
    each_policy = ReportTable("", ["Policy", "Model", "Threshold", "Data SHA-256"], rows)
    return Section(made.title, tables=[made, each_policy])


def _threshold(value: object) -> str:
    return "its own decision" if value is None else str(value)
