"""The page for several methods over several runs."""

from typing import TYPE_CHECKING

from evenhand.errors import counted
from evenhand.reports.findings.comparison import comparison_finding
from evenhand.reports.pages.common import (
    data_name,
    group_notice,
    provenance_section,
    without_notice,
)
from evenhand.reports.pages.measures import measures_section, pooled_section
from evenhand.reports.pages.method_charts import changes_figure, trade_off_section
from evenhand.reports.pages.page import Page, Section
from evenhand.reports.sheets import Sheet
from evenhand.reports.tables.comparison import (
    finished,
    outcomes_sheet,
    paper_sheet,
)
from evenhand.reports.tables.comparison_details import (
    evidence_sheet,
    failures_sheet,
    group_means_sheet,
)

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Comparison


def comparison_report(comparison: "Comparison") -> Page:
    sections = [
        trade_off_section(comparison),
        _outcomes(comparison),
        pooled_section(comparison),
        measures_section(comparison.measures),
        _detail(failures_sheet(comparison)),
        _detail(evidence_sheet(comparison)),
        _detail(group_means_sheet(comparison), group_notice(comparison.warnings)),
        _detail(paper_sheet(comparison)),
        provenance_section(comparison.provenance),
    ]
    controls = sum(method.is_control for method in comparison.methods)
    runs = len({record["run"] for record in comparison.records})
    subtitle = (
        f"{counted(len(comparison.methods) - controls, 'method')} and "
        f"{counted(controls, 'control')}, over {counted(runs, 'run')} on "
        f"{data_name(comparison.provenance)}"
    )
    finding, warnings = comparison_finding(comparison), without_notice(comparison.warnings)
    return Page("Which method narrows the gap?", subtitle, sections, finding, warnings)


def _outcomes(comparison: "Comparison") -> Section | None:
    if not (methods := finished(comparison)):
        return None
    figure, sheet = changes_figure(methods), outcomes_sheet(comparison)
    return Section("Which changes are beyond noise?", [], [figure], [sheet], max_open_rows=50)


def _detail(sheet: Sheet | None, *paragraphs: str) -> Section | None:
    if not (sheet and sheet.rows):
        return None
    return Section(sheet.title, paragraphs, sheets=[sheet], max_open_rows=12)
