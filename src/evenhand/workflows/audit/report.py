"""An audit in the terminal and as a page. A gap that was not found is never said to be absent."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from evenhand.errors import counted, listing, shorten
from evenhand.metrics.audit import Audit
from evenhand.metrics.intervals import Estimate
from evenhand.metrics.rates import RATES, GroupRates
from evenhand.render.charts.curves import curve_chart
from evenhand.render.charts.svg import CONTRAST, PRIMARY
from evenhand.render.formats import (
    RATE_TITLES,
    UNDEFINED,
    auc_cell,
    interval,
    percent,
    points,
    points_cell,
    points_phrase,
    rate_cell,
)
from evenhand.render.html import render
from evenhand.render.page import Finding, Page, Section
from evenhand.render.rates import (
    ALL_ROWS,
    INTERVALS,
    MAX_CHARTED,
    MEANINGS,
    QUESTIONS,
    group_notice,
    group_title,
    left_out,
    main_rates,
    rate_figure,
    rate_notes,
    terms_in_words,
    too_small_note,
    without_notice,
    worst_first,
)
from evenhand.render.table import ReportTable, sentences
from evenhand.render.terminal import MAX_TERMINAL_ROWS, tables_and_verdict
from evenhand.render.text import printable
from evenhand.workflows.audit.causes_report import (
    brief_causes,
    probe_table,
    slices_in_words,
    slices_table,
    words_table,
)
from evenhand.workflows.evidence import (
    ABOUT_THRESHOLDS,
    CURVE_CAPTION,
    Curve,
    examples_section,
    has_minority,
    trace_of,
)
from evenhand.workflows.provenance import data_name, provenance_section

if TYPE_CHECKING:
    from evenhand.workflows.audit.causes import Diagnosis
    from evenhand.workflows.audit.run import AuditRun

_MAX_TERMINAL_CLASSES = 8
_MAX_CLASSES = 100
_AUCS = (
    "An AUC is the chance that a text that should be flagged scores higher than a harmless one, "
    "so it does not depend on the threshold: 1 is perfect, and 0.5 is a coin toss. Subgroup AUC "
    "compares texts within the group. A low BPSN means that the group's harmless texts score too "
    "high, and a low BNSP that those of its texts that should be flagged score too low."
)


def audit_view(run: "AuditRun") -> RenderableType:
    audit = run.audit
    tables = [brief_rates_table(audit, MAX_TERMINAL_ROWS)]
    if audit.gap_kind == "tpr" and audit.gap:
        tables.append(
            replace(class_gaps_table({"TPR gap": audit}, _MAX_TERMINAL_CLASSES), title="")
        )
    causes = [Text(printable(line)) for line in brief_causes(run.why)] if run.why else []
    return Group(
        tables_and_verdict(tables, audit_finding(audit)), *([Text(), *causes] if causes else [])
    )


def audit_report(run: "AuditRun") -> Page:
    audit, provenance = run.audit, run.provenance
    main, second = main_rates(audit)
    notice = group_notice(audit.warnings)
    sections = [
        _rate(audit, main, terms_in_words(audit), notice),
        _rate(audit, second),
        class_gaps_section({"TPR gap": audit}),
        audit_trade_off(audit, run.curve),
        *(_causes(run.why) if run.why else []),
        examples_section(run.examples, "the classifier", notice),
        Section("All the figures", tables=[rates_table(audit), gaps_table({"Size": audit})]),
        _aucs(audit),
        provenance_section(provenance),
    ]
    rows = f"{counted(audit.overall.rows, 'row')} of {data_name(provenance)}"
    subtitle = f"An audit of {provenance.model.get('name', 'a classifier')}, on {rows}"
    title = "Does this classifier treat groups alike?"
    return Page(title, subtitle, sections, audit_finding(audit), without_notice(audit.warnings))


def class_gaps_section(audits: dict[str, Audit]) -> Section | None:
    first = next(iter(audits.values()))
    if first.gap_kind != "tpr" or first.gap is None:
        return None
    about = (
        "A class's true positive rate (TPR) is the share of its texts that are recognised. Its gap "
        "is zero where that share is the same in every group."
    )
    table = class_gaps_table(audits, _MAX_CLASSES)
    return Section("Which classes are treated unevenly?", [about], tables=[table])


def _rate(audit: Audit, rate: str, *more: str) -> Section:
    figure = rate_figure({"Classifier": audit}, rate, worst_first(audit)[:MAX_CHARTED])
    return Section(QUESTIONS[rate], [MEANINGS[rate], *more], [figure])


def _causes(why: "Diagnosis") -> list[Section | None]:
    tables, probe = [words_table(why), slices_table(why)], probe_table(why)
    warning = (
        "Content warning: the folded tables quote words from the data, which may be offensive."
    )
    paragraphs = [slices_in_words(why), warning if any(tables) else ""]
    question = "Does an identity word move the score?"
    return [
        Section("Why are harmless texts flagged?", paragraphs, tables=tables, max_open_rows=0),
        Section(question, tables=[probe], max_open_rows=40) if probe else None,
    ]


def _aucs(audit: Audit) -> Section | None:
    table = auc_table(audit)
    return Section("How well do the scores rank texts?", [_AUCS], tables=[table]) if table else None


def audit_page(run: "AuditRun") -> str:
    return render(audit_report(run))


def audit_trade_off(audit: Audit, curve: Curve | None) -> Section | None:
    if curve is None or not (audit.overall.recall and audit.overall.fpr):
        return None
    traces = [trace_of(ALL_ROWS, PRIMARY, audit, curve, "fpr")]
    if has_minority(audit):
        minority = f"Minority ({listing(audit.minority, 3)})"
        traces = [
            trace_of(minority, CONTRAST, audit, curve, "minority_fpr"),
            trace_of("Other groups", PRIMARY, audit, curve, "majority_fpr"),
        ]
    title = "False positive rate against overall recall"
    figure = curve_chart(title, traces, "False positive rate", CURVE_CAPTION)
    return Section("What would another threshold do?", [ABOUT_THRESHOLDS], [figure])


def audit_finding(audit: Audit) -> Finding:
    widest = audit.spread if audit.gap_kind == "fpr" else audit.rms_tpr_gap
    if audit.gap is None or widest is None:
        return Finding("No gap measured", "neutral", _why_unmeasured(audit))
    reasons = [*_gap_reasons(audit, audit.gap), _test_reason(audit)]
    if audit.gap_found:
        return Finding("Gap found", "bad", _contrast(audit, audit.gap), reasons)
    clause = (
        "the differences between groups could be noise, but these rows cannot rule out one "
        f"as large as {points(widest.high)} points"
    )
    return Finding("No clear gap", "unsure", clause, reasons)


def _gap_reasons(audit: Audit, gap: Estimate) -> list[str]:
    reasons = [f"The gap is {points_phrase(gap)}: {gap_meaning(audit)}."]
    if audit.gap_kind == "fpr" and audit.bias is not None:
        if audit.bias.value < 0:
            reasons.append("The minority is wrongly flagged less often than the other groups.")
        if audit.bias_exploratory:
            reasons.append(
                "That figure is exploratory. The minority was picked for its high rates on these "
                "same rows, which overstates the gap."
            )
    return reasons


def gap_meaning(audit: Audit) -> str:
    if audit.gap_kind == "tpr":
        return (
            "how much more often a class is recognised in its best-served group than in its "
            "worst, as a root mean square over classes"
        )
    if audit.bias is None:
        return "the highest group's false positive rate less the lowest's"
    return (
        f"how far the mean false positive rate of the minority ({listing(audit.minority, 6)}) "
        "lies from that of the other groups"
    )


def _why_unmeasured(audit: Audit) -> str:
    if not audit.groups:
        return "there are no groups to compare, so the rates are for all rows together"
    if len(audit.groups) == 1:
        return "a gap lies between two or more groups, and there is only one"
    if audit.gap_kind == "fpr":
        return "fewer than two groups have harmless rows to compare"
    return "no class has rows in two or more groups"


def _contrast(audit: Audit, gap: Estimate) -> str:
    if audit.gap_kind == "tpr":
        return (
            "some classes are recognised more often in one group than in another, by "
            f"{points_phrase(gap)} as a root mean square, and most of all "
            f'"{shorten(widest_classes(audit)[0])}"'
        )
    rates = {name: group.fpr for name, group in audit.groups.items() if group.fpr}
    large = [name for name in rates if "fpr" not in audit.groups[name].too_small]
    # Tiny groups hold the extremes by chance, so the example comes from the others if it can.
    names = large if _stand_apart([rates[name] for name in large]) else list(rates)
    highest = max(names, key=lambda name: rates[name].low)
    lowest = min((name for name in names if name != highest), key=lambda name: rates[name].high)
    kind = "an exploratory gap" if audit.bias_exploratory else "a gap"
    return (
        f"harmless texts are flagged {percent(rates[highest].value)} of the time in "
        f'"{shorten(highest)}" and {percent(rates[lowest].value)} in "{shorten(lowest)}"; all '
        f"groups together give {kind} of {points(gap.value)} points ({interval(gap)})"
    )


def _stand_apart(rates: list[Estimate]) -> bool:
    return len(rates) > 1 and max(rate.low for rate in rates) > min(rate.high for rate in rates)


def _test_reason(audit: Audit) -> str:
    if audit.gap_p_value is None:
        return "These rows allow no test of whether the groups' rates are equal."
    p_value = "p < 0.001" if audit.gap_p_value < 0.001 else f"p = {audit.gap_p_value:.3f}"
    if audit.gap_found:
        return f"Groups with equal rates would seldom differ this much by chance ({p_value})."
    return (
        f"Groups with equal rates could differ this much by chance ({p_value}). That does not "
        "show that they are treated alike: more rows would narrow the intervals."
    )


def brief_rates_table(audit: Audit, limit: int) -> ReportTable:
    names, rates = worst_first(audit)[:limit], main_rates(audit)
    groups = _titled(audit, names)
    rows = [
        [title, f"{group.rows:,}", *(rate_cell(group, rate) for rate in rates)]
        for title, group in groups
    ]
    note = sentences(
        INTERVALS,
        rate_notes((group for _, group in groups), rates),
        _ungrouped(audit),
        left_out(len(names), len(audit.groups)),
    )
    return ReportTable("", ["Group", "Rows", *(RATE_TITLES[rate] for rate in rates)], rows, note)


def rates_table(audit: Audit) -> ReportTable:
    has_positive = bool(audit.scheme.positive)
    rates = RATES if has_positive else ("accuracy", "f1")
    groups = _titled(audit, worst_first(audit))
    counts = ["Wrongly flagged", "Missed"] if has_positive else []
    rows = [
        [
            title,
            f"{group.rows:,}",
            *_mistakes(group),
            *(rate_cell(group, rate) for rate in rates),
        ]
        for title, group in groups
    ]
    header = ["Group", "Rows", *counts, *(RATE_TITLES[rate] for rate in rates)]
    notes = rate_notes((group for _, group in groups), rates)
    return ReportTable("All rates", header, rows, sentences(INTERVALS, notes, _ungrouped(audit)))


def gaps_table(audits: dict[str, Audit]) -> ReportTable | None:
    """Each measure of disparity, with a column for each audit of the same rows."""
    columns = [_gap_cells(audit) for audit in audits.values()]
    rows = [[name, *(column.get(name, UNDEFINED) for column in columns)] for name in columns[0]]
    rows = [row for row in rows if set(row[1:]) != {UNDEFINED}]
    note = sentences("In percentage points.", INTERVALS)
    return ReportTable("Measures of disparity", ["Measure", *audits], rows, note) if rows else None


def class_gaps_table(audits: dict[str, Audit], limit: int) -> ReportTable:
    first = next(iter(audits.values()))
    labels = widest_classes(first)[:limit]
    rows = [
        [label, *(points_cell(audit.tpr_gaps[label]) for audit in audits.values())]
        for label in labels
    ]
    more = len(first.tpr_gaps) - len(labels)
    note = sentences(
        "The best-served group's true positive rate less the worst's, in points.",
        f"{UNDEFINED}: fewer than two groups have the class." * any(UNDEFINED in r for r in rows),
        f"The widest {len(labels)} are shown; the JSON report has {more:,} more." if more else "",
    )
    return ReportTable("TPR gap by class", ["Class", *audits], rows, note)


def widest_classes(audit: Audit) -> list[str]:
    gaps = audit.tpr_gaps
    return sorted(gaps, key=lambda label: -gap.value if (gap := gaps[label]) else 1)


def auc_table(audit: Audit) -> ReportTable | None:
    rows, any_small = [], False
    for name in worst_first(audit):
        group = audit.groups[name]
        if group.auc is not None:
            few_harmless, few_harmful = "fpr" in group.too_small, "recall" in group.too_small
            any_small |= few_harmless or few_harmful
            cells = (
                auc_cell(group.auc.subgroup, few_harmless or few_harmful),
                auc_cell(group.auc.bpsn, few_harmless),
                auc_cell(group.auc.bnsp, few_harmful),
            )
            rows.append([group_title(audit, name), *cells])
    lacking = f"{UNDEFINED}: one of the two sets of rows to compare is empty."
    note = sentences(
        INTERVALS,
        too_small_note() if any_small else "",
        lacking if any(UNDEFINED in row for row in rows) else "",
    )
    header = ["Group", "Subgroup AUC", "BPSN AUC", "BNSP AUC"]
    return ReportTable("AUCs by group", header, rows, note) if rows else None


def _titled(audit: Audit, names: list[str]) -> list[tuple[str, GroupRates]]:
    groups = [(group_title(audit, name), audit.groups[name]) for name in names]
    return [*groups, (ALL_ROWS, audit.overall)]


def _mistakes(group: GroupRates) -> list[str]:
    if group.tp is None or group.fp is None or group.tn is None or group.fn is None:
        return []
    return [f"{group.fp:,} of {group.fp + group.tn:,}", f"{group.fn:,} of {group.fn + group.tp:,}"]


def _ungrouped(audit: Audit) -> str:
    if not (audit.groups and audit.ungrouped):
        return ""
    return f'"{ALL_ROWS}" includes {counted(audit.ungrouped, "row")} in no group.'


def _gap_cells(audit: Audit) -> dict[str, str]:
    exploratory = " (exploratory)" if audit.bias_exploratory else ""
    return {
        f"Bias: minority's FPR less majority's{exploratory}": points_cell(audit.bias),
        "Spread: highest FPR less lowest": points_cell(audit.spread),
        "TPR gap: root mean square over classes": points_cell(audit.rms_tpr_gap),
    }
