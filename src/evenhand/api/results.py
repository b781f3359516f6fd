"""What the API returns: each result prints, converts and shows itself in a notebook."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.metrics.audit import Audit
from evenhand.metrics.intervals import Estimate
from evenhand.metrics.rates import RATES, GroupRates
from evenhand.metrics.verdict import Verdict
from evenhand.models.base import TrainedModel
from evenhand.reports import html, terminal
from evenhand.reports.plain_text import printable
from evenhand.workflows.audit import AuditRun
from evenhand.workflows.compare.results import results_frame, summary_frame
from evenhand.workflows.compare.summary import Comparison, MethodSummary
from evenhand.workflows.debias import DebiasRun
from evenhand.workflows.diagnosis import Diagnosis
from evenhand.workflows.run_folder import run_folder, write_run

_COUNTS = ("rows", "tp", "fp", "tn", "fn")


class Result(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command writes as JSON."""

    @abstractmethod
    def table(self) -> pl.DataFrame:
        """The main figures. Use `.to_pandas()` on it for pandas."""

    @abstractmethod
    def to_html(self) -> str:
        """The self-contained report."""

    def _repr_html_(self) -> str:
        return html.notebook_view(self.to_html())


@dataclass(frozen=True, repr=False)
class AuditResult(Result):
    run: AuditRun

    @property
    def groups(self) -> dict[str, GroupRates]:
        return self.run.audit.groups

    @property
    def overall(self) -> GroupRates:
        return self.run.audit.overall

    @property
    def minority(self) -> tuple[str, ...]:
        return self.run.audit.minority

    @property
    def gap(self) -> Estimate | None:
        return self.run.audit.gap

    @property
    def why(self) -> Diagnosis | None:
        return self.run.why

    @property
    def gap_found(self) -> bool:
        return self.run.audit.gap_found

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.audit.warnings

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict()

    def table(self) -> pl.DataFrame:
        """A row for each group, and a last one, without a name, for all rows together."""
        return _rates_frame(self.run.audit)

    def to_html(self) -> str:
        return html.audit_page(self.run)

    def __repr__(self) -> str:
        return _with_notes(terminal.as_text(terminal.audit_view(self.run)), self.warnings)


@dataclass(frozen=True, repr=False)
class DebiasResult(Result):
    run: DebiasRun

    @property
    def model(self) -> TrainedModel:
        return self.run.result.model

    @property
    def baseline(self) -> TrainedModel:
        return self.run.baseline

    @property
    def before(self) -> Audit:
        return self.run.evaluation.before

    @property
    def after(self) -> Audit:
        return self.run.evaluation.after

    @property
    def verdict(self) -> Verdict:
        return self.run.evaluation.verdict

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.warnings

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand debias --out` writes."""
        with run_folder(Path(folder)) as draft:
            write_run(self.run, self.to_html(), draft)

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict()

    def table(self) -> pl.DataFrame:
        """An audit's table for each of the models "before", "after" and "threshold"."""
        control = self.run.evaluation.control
        audits = {"before": self.before, "after": self.after, "threshold": control}
        return pl.concat(
            _rates_frame(audit).select(pl.lit(name).alias("model"), pl.all())
            for name, audit in audits.items()
            if audit
        )

    def to_html(self) -> str:
        return html.debias_page(self.run)

    def __repr__(self) -> str:
        return _with_notes(terminal.as_text(terminal.debias_view(self.run)), self.warnings)


@dataclass(frozen=True, repr=False)
class ComparisonResult(Result):
    comparison: Comparison

    @property
    def methods(self) -> dict[str, MethodSummary]:
        return {method.method: method for method in self.comparison.methods}

    def to_dict(self) -> dict[str, Any]:
        return self.comparison.to_dict()

    def table(self) -> pl.DataFrame:
        """A row for each method."""
        return summary_frame(self.comparison)

    def runs(self) -> pl.DataFrame:
        """A row for each method and run."""
        return results_frame(self.comparison)

    def to_html(self) -> str:
        return html.comparison_page(self.comparison)

    def __repr__(self) -> str:
        view = terminal.as_text(terminal.comparison_view(self.comparison))
        return _with_notes(view, self.comparison.warnings)


def _with_notes(view: str, warnings: tuple[str, ...]) -> str:
    return "\n".join([view, *(f"Note: {printable(warning)}" for warning in warnings)])


def _rates_frame(audit: Audit) -> pl.DataFrame:
    ends = {"": "value", "_low": "low", "_high": "high"}
    schema: dict[str, Any] = {"group": pl.String, **dict.fromkeys(_COUNTS, pl.Int64)}
    schema |= {rate + suffix: pl.Float64 for rate in RATES for suffix in ends}
    rows = [
        (
            name,
            *(getattr(rates, count) for count in _COUNTS),
            *(getattr(getattr(rates, rate), end, None) for rate in RATES for end in ends.values()),
        )
        for name, rates in (*audit.groups.items(), (None, audit.overall))
    ]
    return pl.DataFrame(rows, schema, orient="row")
