"""Check a new classifier against the one that it would replace."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.table import Column
from evenhand.errors import InputError
from evenhand.metrics.audit import SCHEMA, Audit
from evenhand.metrics.gate import Ceilings, Ruling, past_ceilings, rule, with_shared_minority
from evenhand.metrics.harm import Limits
from evenhand.metrics.intervals import as_json
from evenhand.workflows.audit import Classifier, audit_rows, require_classes
from evenhand.workflows.decisions import Decisions
from evenhand.workflows.inputs import Layout, require_two_groups


@dataclass(frozen=True)
class GateRun:
    before: Audit
    after: Audit
    ruling: Ruling
    limits: Limits
    ceilings: Ceilings
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        ruling = self.ruling
        return {
            "schema": SCHEMA,
            "passed": ruling.passed,
            "reasons": ruling.failures,
            "within_noise": ruling.doubts,
            "gap_rise": as_json(ruling.gap_rise),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "checks": [asdict(check) for check in ruling.checks],
            "limits": asdict(self.limits) | asdict(self.ceilings),
            "warnings": list(self.warnings),
        }


def gate_file(
    source: str | Path,
    layout: Layout,
    classifiers: tuple[Classifier, Classifier],
    limits: Limits,
    ceilings: Ceilings,
) -> GateRun:
    layout.grouping.require()
    table = layout.read(source, *(each.pred for each in classifiers))
    labels = table.column(layout.label, "--label")
    groups = layout.grouping.of_table(table, layout.text)
    pair = [
        classifier.decide(table, layout, f"--{side}-pred")
        for side, classifier in zip(("before", "after"), classifiers, strict=True)
    ]
    run = gate_decisions(labels, pair, groups, layout, limits, ceilings)
    return replace(run, warnings=(*table.warnings, *run.warnings))


def gate_decisions(
    labels: Column,
    pair: Sequence[Decisions],
    groups: Membership,
    layout: Layout,
    limits: Limits,
    ceilings: Ceilings,
) -> GateRun:
    require_two_groups(groups)
    old, new = _in_one_scheme(pair)
    scheme, truth = old.scheme, old.scheme.encode(labels)
    gap = layout.gap_for(scheme, groups)
    cells = gap.cells(groups, scheme, truth, old.classes, new.classes)
    gap = with_shared_minority(gap, cells)
    for decided in pair:
        require_classes(gap, decided)
    before, after = (audit_rows(gap, groups, truth, decided) for decided in (old, new))
    if after.gap is None:
        raise InputError(
            "Fewer than two groups have rows to compare, so the gate would pass any model. "
            "Add harmless rows, or rows of each class, for each group."
        )
    ruling = rule(cells, gap, limits)
    ruling = replace(ruling, failures=ruling.failures + past_ceilings(cells, gap, after, ceilings))
    warnings = tuple(dict.fromkeys((*before.warnings, *after.warnings)))
    return GateRun(before, after, ruling, limits, ceilings, warnings)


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
