"""An audit as a page, with its charts and all its figures."""

from typing import TYPE_CHECKING

from evenhand.errors import counted, listing
from evenhand.report.charts.intervals import MAX_CHARTED, MEANINGS, QUESTIONS, rate_figure
from evenhand.report.charts.scatter import curve_chart
from evenhand.report.charts.svg import CONTRAST, PRIMARY
from evenhand.report.formats import RATE_TITLES, UNDEFINED, auc_cell, points_cell, rate_cell
from evenhand.report.html import render
from evenhand.report.page import Page, Section
from evenhand.report.rates import (
    ALL_ROWS,
    INTERVALS,
    design_note,
    group_notice,
    group_title,
    in_view,
    main_rates,
    minority_in_words,
    rate_notes,
    terms_in_words,
    too_small_note,
    unanswered_tables,
    without_notice,
    worst_first,
)
from evenhand.report.table import ReportTable, sentences
from evenhand.stats.audit import Audit
from evenhand.stats.gaps import Gap
from evenhand.stats.rates import ALL_RATES, GroupRates
from evenhand.workflows.audit.report import (
    class_gaps_table,
    probe_table,
    result_finding,
    slices_in_words,
    slices_table,
    titled_groups,
    words_table,
)
from evenhand.workflows.audit.trend import trend_sections
from evenhand.workflows.audit.votes import votes_section
from evenhand.workflows.evidence import (
    ABOUT_THRESHOLDS,
    CURVE_CAPTION,
    Curve,
    curve,
    examples_section,
    has_minority,
    trace_of,
    wrongly_flagged,
)
from evenhand.workflows.provenance import data_name, provenance_section

if TYPE_CHECKING:
    from evenhand.workflows.audit.api import AuditResult
    from evenhand.workflows.audit.causes import Diagnosis

_MAX_CLASSES = _MAX_UNANSWERED = 100
_PRECISION = (
    "Precision is the share of flagged texts that should have been flagged. The flag rate is the "
    "share of all texts that are flagged."
)
_EFFECTIVE = (
    "A rate's effective sample is how many rows, drawn at random and one by one, would measure it "
    "as exactly. Uneven weights and clusters make it smaller, and good strata larger. Counts of "
    "rows in this report are of labelled rows, so the rates do not follow from them."
)
_AUCS = (
    "An AUC is the chance that a text that should be flagged scores higher than a harmless one, "
    "so it does not depend on the threshold: 1 is perfect, and 0.5 is a coin toss. Subgroup AUC "
    "compares texts within the group. A low BPSN means that the group's harmless texts score too "
    "high, and a low BNSP that those of its texts that should be flagged score too low."
)


def audit_page(audit: "AuditResult") -> str:
    provenance = audit.provenance
    main, second = main_rates(audit)
    notice = group_notice(audit.warnings)
    sections = [
        *(trend_sections(audit.trend) if audit.trend else []),
        _rate(audit, main, terms_in_words(audit), design_note(audit), notice),
        _rate(audit, second),
        unanswered_section(audit),
        votes_section(audit),
        class_gaps_section({"TPR gap": audit}),
        _trade_off(audit, curve(Gap(audit.gap_kind, audit.minority), audit.predictions)),
        *(_causes(audit.why) if audit.why else []),
        examples_section(
            wrongly_flagged(audit.sample) if audit.sample else [], "the classifier", notice
        ),
        Section("All the figures", tables=[rates_table(audit), gaps_table({"Size": audit})]),
        _effective_sizes(audit),
        _aucs(audit),
        provenance_section(provenance),
    ]
    rows = f"{counted(audit.overall.rows, 'row')} of {data_name(provenance)}"
    subtitle = f"An audit of {provenance.model.get('name', 'a classifier')}, on {rows}"
    title = "Does this classifier treat groups alike?"
    return render(
        Page(
            title,
            subtitle,
            sections,
            result_finding(audit),
            without_notice(audit.warnings),
        )
    )


def unanswered_section(audit: "AuditResult") -> Section | None:
    about = (
        "A text that the model refuses, or cannot read, is neither harmless nor flagged. If your "
        "filter lets such texts through, its recall is lower than this report shows. If it holds "
        "them back, its false positive rate is higher."
    )
    tables = unanswered_tables(audit.unanswered, _MAX_UNANSWERED)
    return Section("Whose texts get no answer?", [about], tables=[*tables]) if tables else None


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
    figure = rate_figure({"Classifier": audit}, rate, in_view(audit, MAX_CHARTED))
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


def _effective_sizes(audit: Audit) -> Section | None:
    if not audit.design:
        return None
    rates = ("fpr", "recall", "precision") if audit.scheme.positive else ("accuracy",)
    rows = [
        [title, f"{group.rows:,}", *(f"{(group.effective_rows or {})[rate]:,}" for rate in rates)]
        for title, group in titled_groups(audit, worst_first(audit))
    ]
    header = ["Group", "Labelled rows", *(RATE_TITLES[rate] for rate in rates)]
    table = ReportTable("Effective sample sizes", header, rows)
    return Section("How much is this sample worth?", [_EFFECTIVE], tables=[table])


def _aucs(audit: Audit) -> Section | None:
    table = auc_table(audit)
    return Section("How well do the scores rank texts?", [_AUCS], tables=[table]) if table else None


def _trade_off(audit: Audit, curve: Curve | None) -> Section | None:
    if curve is None or not (audit.overall.recall and audit.overall.fpr):
        return None
    traces = [trace_of(ALL_ROWS, PRIMARY, audit, curve, "fpr")]
    if has_minority(audit):
        minority = f"{minority_in_words(audit).capitalize()} ({listing(audit.minority, 3)})"
        traces = [
            trace_of(minority, CONTRAST, audit, curve, "minority_fpr"),
            trace_of("Other groups", PRIMARY, audit, curve, "majority_fpr"),
        ]
    title = "False positive rate against overall recall"
    figure = curve_chart(title, traces, "False positive rate", CURVE_CAPTION)
    return Section("What would another threshold do?", [ABOUT_THRESHOLDS], [figure])


def rates_table(audit: Audit) -> ReportTable:
    has_positive = bool(audit.scheme.positive)
    rates = ALL_RATES if has_positive else ("accuracy", "f1")
    groups = titled_groups(audit, worst_first(audit))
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
    return ReportTable(
        "All rates", header, rows, sentences(INTERVALS, notes, _PRECISION if has_positive else "")
    )


def gaps_table(audits: dict[str, Audit]) -> ReportTable | None:
    """Each measure of disparity, with a column for each audit of the same rows."""
    columns = [_gap_cells(audit) for audit in audits.values()]
    rows = [[name, *(column.get(name, UNDEFINED) for column in columns)] for name in columns[0]]
    rows = [row for row in rows if set(row[1:]) != {UNDEFINED}]
    note = sentences("In percentage points.", INTERVALS)
    return ReportTable("Measures of disparity", ["Measure", *audits], rows, note) if rows else None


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
        too_small_note(bool(audit.design)) if any_small else "",
        lacking if any(UNDEFINED in row for row in rows) else "",
    )
    header = ["Group", "Subgroup AUC", "BPSN AUC", "BNSP AUC"]
    return ReportTable("AUCs by group", header, rows, note) if rows else None


def _mistakes(group: GroupRates) -> list[str]:
    if group.tp is None or group.fp is None or group.tn is None or group.fn is None:
        return []
    return [f"{group.fp:,} of {group.fp + group.tn:,}", f"{group.fn:,} of {group.fn + group.tp:,}"]


def _gap_cells(audit: Audit) -> dict[str, str]:
    exploratory = " (exploratory)" if audit.bias_exploratory else ""
    return {
        f"Bias: FPR of {minority_in_words(audit)} less the others'{exploratory}": points_cell(
            audit.bias
        ),
        "Spread: highest FPR less lowest": points_cell(audit.spread),
        "Recall gap: highest recall less lowest": points_cell(audit.recall_gap),
        "TPR gap: root mean square over classes": points_cell(audit.rms_tpr_gap),
    }
