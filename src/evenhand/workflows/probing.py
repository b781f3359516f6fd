"""What a model reads, and what that gives away about the group.

These are the rationale paper's measures. They are loaded only for a method that is `probed`.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from evenhand.data.dataset import Dataset
from evenhand.methods.base import MethodResult
from evenhand.report.document import ReportTable, Section

Measures = dict[str, Any]
"""One model's measures, as they stand in the JSON."""

_PAPER = "evenhand.papers.rationales"


def probe(result: MethodResult, train: Dataset, test: Dataset) -> Measures:
    measure_reading = resolve_name(f"{_PAPER}.measures:measure_reading")
    return dict(measure_reading(result, train, test).to_dict())


def measure_tables(models: Mapping[str, Measures]) -> list[ReportTable]:
    return resolve_name(f"{_PAPER}.report:measure_tables")(models) if models else []


def brief_leakage_tables(models: Mapping[str, Measures]) -> list[ReportTable]:
    return resolve_name(f"{_PAPER}.report:brief_leakage_tables")(models) if models else []


def measures_section(models: Mapping[str, Measures]) -> Section | None:
    return resolve_name(f"{_PAPER}.report:measures_section")(models) if models else None
