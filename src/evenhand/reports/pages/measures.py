"""The sections on pooled predictions, and on what models read."""

from typing import TYPE_CHECKING

from evenhand.reports.pages.page import Section
from evenhand.reports.tables.measures import PROBES_IN_WORDS, ByModel, measure_sheets
from evenhand.reports.tables.pooled import pooled_sheets

if TYPE_CHECKING:
    from evenhand.workflows.compare.summary import Comparison
    from evenhand.workflows.debias import DebiasRun

_SIDES = {"before": "Baseline", "after": "New model"}


def measures_of(run: "DebiasRun") -> ByModel:
    return {_SIDES[side]: each.to_dict() for side, each in run.measures.items()}


def measures_section(models: ByModel) -> Section | None:
    if not (sheets := measure_sheets(models)):
        return None
    return Section("What is still known of the group?", [PROBES_IN_WORDS], sheets=sheets)


def pooled_section(comparison: "Comparison") -> Section | None:
    if not (sheets := pooled_sheets(comparison)):
        return None
    return Section("How do they compare on the same rows?", sheets=sheets)
