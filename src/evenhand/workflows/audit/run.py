"""Measure how a classifier treats each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evenhand.arrays import Ints
from evenhand.data.membership import Membership
from evenhand.errors import InputError
from evenhand.io.table import Column
from evenhand.metrics.audit import Audit, measure
from evenhand.metrics.gaps import Gap
from evenhand.scoring.sources import Decisions
from evenhand.workflows.audit.causes import Diagnosis, diagnose
from evenhand.workflows.counting import count_file
from evenhand.workflows.evidence import Curve, Example, curve, wrongly_flagged
from evenhand.workflows.inputs import Classifier, Layout, group_warnings
from evenhand.workflows.provenance import Provenance, digest_of


@dataclass(frozen=True)
class AuditRun:
    audit: Audit
    provenance: Provenance
    curve: Curve | None = None
    examples: Sequence[Example] = ()
    why: Diagnosis | None = None

    def to_dict(self) -> dict[str, object]:
        return self.audit.to_dict() | {
            "why": self.why.to_dict() if self.why else None,
            "provenance": self.provenance.to_dict(),
        }


def audit_file(
    source: str | Path,
    layout: Layout,
    classifier: Classifier,
    with_evidence: bool = False,
    with_causes: bool = False,
) -> AuditRun:
    """`with_evidence` adds the HTML report's curve and examples, and `with_causes` adds `why`."""
    found = count_file(source, layout, classifier, with_texts=with_evidence or with_causes)
    labels, decided, groups, texts = found.labels, found.decided, found.groups, found.texts
    described = classifier.describe()
    run = audit_decisions(labels, decided, groups, layout, described, texts, with_evidence)
    if with_causes and texts:
        rows = np.arange(len(texts))
        sample = labels.take(rows), decided.take(rows), groups.take(rows)
        run = replace(run, why=diagnose(texts, *sample, layout.grouping.terms))
    return replace(run, audit=run.audit.warned(found.warnings))


def audit_decisions(
    labels: Column,
    decided: Decisions,
    groups: Membership,
    layout: Layout,
    classifier: dict[str, object],
    texts: list[str],
    with_evidence: bool = True,
) -> AuditRun:
    """The `texts`, which serve as examples, are those of the first rows."""
    scheme, truth = decided.scheme, decided.scheme.encode(labels)
    gap = layout.gap_for(scheme, groups)
    require_classes(gap, decided)
    audit = audit_rows(gap, groups, truth, decided, minority_is_fixed=bool(gap.minority))
    digest = digest_of(gap.cells(groups, scheme, truth, decided.classes))
    run = AuditRun(audit, Provenance(labels.source, digest, classifier))
    if with_evidence and decided.scores is not None:
        picked = Gap(gap.kind, audit.minority)
        run = replace(run, curve=curve(picked, groups, scheme.flagged[truth], decided.scores))
    if with_evidence and texts:
        sides = truth[: len(texts)], decided.classes[: len(texts)]
        run = replace(run, examples=wrongly_flagged(texts, labels.rows, groups, scheme, *sides))
    return run


def require_classes(gap: Gap, decided: Decisions) -> None:
    if gap.kind == "tpr" and decided.only_sides:
        raise InputError(
            "--gap tpr needs a predicted class for each row, and this classifier only says "
            "flagged or not. Pass --gap fpr."
        )


def audit_rows(
    gap: Gap, groups: Membership, truth: Ints, decided: Decisions, minority_is_fixed: bool = True
) -> Audit:
    cells = gap.cells(groups, decided.scheme, truth, decided.classes)
    audit = measure(cells, gap, minority_is_fixed)
    if decided.scores is not None:
        audit = audit.with_aucs(decided.scores, decided.scheme.flagged[truth], groups)
    return audit.warned([*decided.warnings, *group_warnings(groups)])
