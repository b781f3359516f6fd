"""The page for one classifier."""

from typing import TYPE_CHECKING

from evenhand.errors import counted
from evenhand.metrics.audit import Audit
from evenhand.reports.findings.audit import audit_finding
from evenhand.reports.pages.common import (
    data_name,
    group_notice,
    provenance_section,
    terms_in_words,
    without_notice,
)
from evenhand.reports.pages.page import Page, Section
from evenhand.reports.pages.quotes import examples_section
from evenhand.reports.pages.rates import MAX_CHARTED, MEANINGS, QUESTIONS, rate_figure
from evenhand.reports.pages.trade_off import audit_trade_off
from evenhand.reports.tables.audit import auc_sheet, class_gaps_sheet, gaps_sheet, rates_sheet
from evenhand.reports.tables.causes import probe_sheet, slices_in_words, slices_sheet, words_sheet
from evenhand.reports.tables.groups import main_rates, worst_first

if TYPE_CHECKING:
    from evenhand.workflows.audit import AuditRun
    from evenhand.workflows.diagnosis import Diagnosis

_MAX_CLASSES = 100
_AUCS = (
    "An AUC is the chance that a text that should be flagged scores higher than a harmless one, "
    "so it does not depend on the threshold: 1 is perfect, and 0.5 is a coin toss. Subgroup AUC "
    "compares texts within the group. A low BPSN means that the group's harmless texts score too "
    "high, and a low BNSP that those of its texts that should be flagged score too low."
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
        Section("All the figures", sheets=[rates_sheet(audit), gaps_sheet({"Size": audit})]),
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
    sheet = class_gaps_sheet(audits, _MAX_CLASSES)
    return Section("Which classes are treated unevenly?", [about], sheets=[sheet])


def _rate(audit: Audit, rate: str, *more: str) -> Section:
    figure = rate_figure({"Classifier": audit}, rate, worst_first(audit)[:MAX_CHARTED])
    return Section(QUESTIONS[rate], [MEANINGS[rate], *more], [figure])


def _causes(why: "Diagnosis") -> list[Section | None]:
    sheets, probe = [words_sheet(why), slices_sheet(why)], probe_sheet(why)
    warning = (
        "Content warning: the folded tables quote words from the data, which may be offensive."
    )
    paragraphs = [slices_in_words(why), warning if any(sheets) else ""]
    question = "Does an identity word move the score?"
    return [
        Section("Why are harmless texts flagged?", paragraphs, sheets=sheets, max_open_rows=0),
        Section(question, sheets=[probe], max_open_rows=40) if probe else None,
    ]


def _aucs(audit: Audit) -> Section | None:
    sheet = auc_sheet(audit)
    return Section("How well do the scores rank texts?", [_AUCS], sheets=[sheet]) if sheet else None
