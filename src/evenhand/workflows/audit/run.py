"""Measure how a classifier treats each group."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from evenhand.data.source import DataSource
from evenhand.metrics.audit import Audit, measure
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import PredictionSource
from evenhand.workflows.counting import count_rows
from evenhand.workflows.inputs import TEXT, Columns
from evenhand.workflows.provenance import Provenance, digest_of

if TYPE_CHECKING:
    from evenhand.workflows.audit.causes import Diagnosis


@dataclass(frozen=True)
class AuditRun:
    audit: Audit
    provenance: Provenance
    predictions: Predictions
    sample: Predictions | None = None
    """Some of the rows, with their texts."""
    why: "Diagnosis | None" = None

    def to_dict(self) -> dict[str, object]:
        return self.audit.to_dict() | {
            "why": self.why.to_dict() if self.why else None,
            "provenance": self.provenance.to_dict(),
        }


def run_audit(
    data: DataSource, columns: Columns, source: PredictionSource, with_texts: bool, why: bool
) -> AuditRun:
    """`with_texts` keeps a sample of the texts, for examples, duplicates and `why`."""
    counted = count_rows(data, columns, [source], with_texts)
    (predictions,), sample = counted.predictions, counted.sample
    gap = columns.gap_for(predictions.scheme, predictions.groups)
    audit = measure(predictions, gap, minority_is_fixed=bool(gap.minority)).warned(counted.warnings)
    provenance = Provenance(data.name, digest_of(gap.table(predictions)), source.describe())
    if sample is None:
        if with_texts and columns.text != TEXT:
            audit = audit.warned([f'No texts could be read from a column "{columns.text}".'])
        return AuditRun(audit, provenance, predictions)
    from evenhand.workflows.audit.causes import diagnose

    causes = diagnose(sample, counted.sources[0].scorer, columns.grouping.terms) if why else None
    return AuditRun(audit, provenance, predictions, sample, causes)
