"""Check a new classifier against the one that it would replace."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from evenhand.data.labels import LabelScheme
from evenhand.data.source import DataSource
from evenhand.errors import InputError
from evenhand.groups.grouping import group_warnings, require_two_groups
from evenhand.metrics.audit import SCHEMA, Audit, measure
from evenhand.metrics.gate import AbsoluteLimits, GateDecision, decide, past_absolute_limits
from evenhand.metrics.harm import Limits
from evenhand.metrics.intervals import as_json
from evenhand.options import both_spellings
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import PredictionSource
from evenhand.workflows.counting import count_rows
from evenhand.workflows.inputs import Columns


@dataclass(frozen=True)
class GateRun:
    before: Audit
    after: Audit
    ruling: GateDecision
    limits: Limits
    absolute_limits: AbsoluteLimits
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        ruling = self.ruling
        return {
            "schema": SCHEMA,
            "passed": ruling.passed,
            "reasons": ruling.failures,
            "within_noise": ruling.within_noise,
            "gap_before": ruling.gaps[0],
            "gap_after": ruling.gaps[1],
            "gap_rise": as_json(ruling.gap_rise),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "checks": [asdict(check) for check in ruling.checks],
            "limits": asdict(self.limits) | asdict(self.absolute_limits),
            "warnings": list(self.warnings),
        }


def run_gate(
    data: DataSource,
    columns: Columns,
    sources: Sequence[PredictionSource],
    limits: Limits,
    absolute_limits: AbsoluteLimits,
) -> GateRun:
    """`sources` are the old classifier and the new one."""
    columns.grouping.require()
    counted = count_rows(data, columns, sources, with_texts=False)
    (old, new), pair = _in_one_scheme(counted.predictions), _in_one_scheme(counted.paired)
    require_two_groups(new.groups)
    gap = columns.gap_for(new.scheme, new.groups)
    before, after = (measure(each, gap, bool(gap.minority)) for each in (old, new))
    if after.gap is None:
        raise InputError(
            "Fewer than two groups have rows to compare, so the gate would pass any model. "
            "Add harmless rows, or rows of each class, for each group."
        )
    ruling = decide(*pair, gap, limits)
    past = past_absolute_limits(new, gap, after, absolute_limits)
    ruling = replace(ruling, failures=ruling.failures + past)
    warnings = [*counted.warnings, *_unchecked(before, after), *old.warnings, *new.warnings]
    warnings += group_warnings(new.groups)
    return GateRun(before, after, ruling, limits, absolute_limits, tuple(dict.fromkeys(warnings)))


def _unchecked(before: Audit, after: Audit) -> Iterator[str]:
    """Ways in which the new model could be worse that the limits do not cover."""
    if after.gap_kind != "fpr":
        return
    if after.overall.recall is None:
        yield "No row should be flagged, so recall is unchecked: a model that flags nothing passes."
    old, new = before.overall.fpr, after.overall.fpr
    if after.ungrouped and old and new and new.low > old.value:
        yield (
            f"The false positive rate of all rows rose from {old.value:.1%} to {new.value:.1%}. "
            f"Rows in no group can fail the gate only through {both_spellings('--max-fpr')}."
        )


def _in_one_scheme(pair: Sequence[Predictions]) -> tuple[Predictions, Predictions]:
    """Either model may predict a class that no row is labelled with."""
    old, new = pair
    extra = [label for label in new.scheme.classes if old.scheme.index(label) is None]
    scheme = LabelScheme((*old.scheme.classes, *extra), old.scheme.positive or new.scheme.positive)
    return old.in_scheme(scheme), new.in_scheme(scheme)
