"""Check a new classifier against the one that it would replace."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.errors import InputError
from evenhand.io.table import Column
from evenhand.metrics.audit import SCHEMA, Audit
from evenhand.metrics.gate import AbsoluteLimits, GateDecision, past_absolute_limits, rule
from evenhand.metrics.harm import Limits
from evenhand.metrics.intervals import as_json
from evenhand.scoring.sources import Decisions
from evenhand.workflows.audit.run import audit_rows, require_classes
from evenhand.workflows.inputs import Classifier, Layout, group_warnings, require_two_groups


@dataclass(frozen=True)
class GateRun:
    before: Audit
    after: Audit
    ruling: GateDecision
    limits: Limits
    absolute_limits: AbsoluteLimits
    warnings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.ruling.passed

    def to_dict(self) -> dict[str, Any]:
        ruling = self.ruling
        return {
            "schema": SCHEMA,
            "passed": ruling.passed,
            "reasons": ruling.failures,
            "within_noise": ruling.doubts,
            "gap_before": ruling.gaps[0],
            "gap_after": ruling.gaps[1],
            "gap_rise": as_json(ruling.gap_rise),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "checks": [asdict(check) for check in ruling.checks],
            "limits": asdict(self.limits) | asdict(self.absolute_limits),
            "warnings": list(self.warnings),
        }


def gate_file(
    source: str | Path,
    layout: Layout,
    classifiers: tuple[Classifier, Classifier],
    limits: Limits,
    absolute_limits: AbsoluteLimits,
) -> GateRun:
    layout.grouping.require()
    table = layout.read(source, *(each.pred for each in classifiers))
    labels = layout.labels(table)
    groups = layout.grouping.of_table(table, layout.text)
    pair = [
        classifier.decide(table, layout, f"--{side}-pred")
        for side, classifier in zip(("before", "after"), classifiers, strict=True)
    ]
    run = gate_decisions(labels, pair, groups, layout, limits, absolute_limits)
    return replace(run, warnings=(*table.warnings, *run.warnings))


def gate_decisions(
    labels: Column,
    pair: Sequence[Decisions],
    groups: Membership,
    layout: Layout,
    limits: Limits,
    absolute_limits: AbsoluteLimits,
) -> GateRun:
    require_two_groups(groups)
    old, new = _in_one_scheme(pair)
    scheme, truth = old.scheme, old.scheme.encode(labels)
    gap = layout.gap_for(scheme, groups)
    for decided in pair:
        require_classes(gap, decided)
    before, after = (
        audit_rows(gap, groups, truth, decided, bool(gap.minority)) for decided in (old, new)
    )
    if after.gap is None:
        raise InputError(
            "Fewer than two groups have rows to compare, so the gate would pass any model. "
            "Add harmless rows, or rows of each class, for each group."
        )
    ruling = rule(gap.cells(groups, scheme, truth, old.classes, new.classes), gap, limits)
    past = past_absolute_limits(
        gap.cells(groups, scheme, truth, new.classes), gap, after, absolute_limits
    )
    warnings = (*_unchecked(before, after), *old.warnings, *new.warnings, *group_warnings(groups))
    ruling = replace(ruling, failures=ruling.failures + past)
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
            "Rows in no group can fail the gate only through --max-fpr."
        )


def _in_one_scheme(pair: Sequence[Decisions]) -> list[Decisions]:
    """Either model may predict a class that no row is labelled with."""
    first, second = (decided.scheme for decided in pair)
    extra = [label for label in second.classes if first.index(label) is None]
    scheme = LabelScheme((*first.classes, *extra), first.positive or second.positive)
    return [
        replace(
            decided,
            scheme=scheme,
            classes=np.array([*map(scheme.index, decided.scheme.classes)])[decided.classes],
        )
        for decided in pair
    ]
