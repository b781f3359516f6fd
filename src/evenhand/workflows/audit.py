"""Measure how a classifier treats each group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.arrays import Ints
from evenhand.data.membership import Membership
from evenhand.data.table import Column
from evenhand.errors import InputError
from evenhand.metrics.audit import Audit, measure
from evenhand.metrics.gaps import Gap
from evenhand.models.references import open_model
from evenhand.progress import step
from evenhand.workflows import decisions
from evenhand.workflows.decisions import Decisions
from evenhand.workflows.evidence import Curve, Example, curve, wrongly_flagged
from evenhand.workflows.inputs import Layout, group_warnings
from evenhand.workflows.provenance import Provenance, digest_of


@dataclass(frozen=True)
class Classifier:
    """Where the decisions to audit come from."""

    pred: str | None = None
    score: str | None = None
    model: str | None = None
    threshold: float | None = None
    model_positive: Sequence[str] = ()
    trust: bool = False

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.pred, self.score, self.model)) != 1:
            raise InputError("Pass exactly one of --pred COLUMN, --score COLUMN and --model REF.")
        if self.threshold is not None and self.pred is not None:
            raise InputError("--threshold cuts scores. Pass it with --score or --model.")
        if not math.isfinite(self.cut_off) or (self.model and not 0 <= self.cut_off <= 1):
            wanted = "a number from 0 to 1" if self.model else "a finite number"
            raise InputError(f"--threshold is {self.threshold}. Pass {wanted}.")
        if self.model_positive and self.model is None:
            raise InputError("--model-positive names a model's class. Pass it with --model.")

    @property
    def cut_off(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    def describe(self) -> dict[str, object]:
        if self.pred is not None:
            return {"name": f'the predictions in "{self.pred}"'}
        return {"name": self.model or f'the scores in "{self.score}"', "threshold": self.cut_off}


@dataclass(frozen=True)
class AuditRun:
    audit: Audit
    provenance: Provenance
    curve: Curve | None = None
    examples: Sequence[Example] = ()

    def to_dict(self) -> dict[str, object]:
        return self.audit.to_dict() | {"provenance": self.provenance.to_dict()}


def audit_file(
    source: str | Path, layout: Layout, classifier: Classifier, with_evidence: bool = False
) -> AuditRun:
    """`with_evidence` adds the curve and the examples that the HTML report shows."""
    table = layout.read(source, classifier.pred, classifier.score)
    labels = table.column(layout.label, "--label")
    groups = layout.grouping.of_table(table, layout.text)
    needs_texts = classifier.model or (with_evidence and table.has(layout.text))
    texts = table.column(layout.text, "--text").texts() if needs_texts else []
    if classifier.pred is not None:
        column = table.column(classifier.pred, "--pred")
        decided = decisions.from_predictions(column, labels, layout.positive)
    elif classifier.score is not None:
        column = table.column(classifier.score, "--score")
        decided = decisions.from_scores(column, labels, layout.positive, classifier.cut_off)
    else:
        model = open_model(str(classifier.model), classifier.model_positive, classifier.trust)
        is_named = bool(classifier.model_positive)
        with step(f"Scoring {len(texts):,} texts"):
            decided = decisions.from_model(
                model, texts, labels, layout.positive, classifier.cut_off, is_named
            )
    described = classifier.describe()
    run = audit_decisions(labels, decided, groups, layout, described, texts, with_evidence)
    return replace(run, audit=run.audit.warned(table.warnings))


def audit_decisions(
    labels: Column,
    decided: Decisions,
    groups: Membership,
    layout: Layout,
    classifier: dict[str, object],
    texts: list[str],
    with_evidence: bool = True,
) -> AuditRun:
    scheme, truth = decided.scheme, decided.scheme.encode(labels)
    gap = layout.gap_for(scheme, groups)
    if gap.kind == "tpr" and decided.only_sides:
        raise InputError(
            "--gap tpr needs a predicted class for each row, and this classifier only says "
            "flagged or not. Pass --gap fpr."
        )
    audit = audit_rows(gap, groups, truth, decided, minority_is_fixed=bool(gap.minority))
    provenance = Provenance(labels.source, digest_of(groups, truth, decided.classes), classifier)
    if not with_evidence:
        return AuditRun(audit, provenance)
    trade_off, picked = None, Gap(gap.kind, audit.minority)
    if decided.scores is not None:
        trade_off = curve(picked, groups, scheme.flagged[truth], decided.scores)
    flagged = (
        wrongly_flagged(texts, labels.rows, groups, scheme, truth, decided.classes) if texts else []
    )
    return AuditRun(audit, provenance, trade_off, flagged)


def audit_rows(
    gap: Gap, groups: Membership, truth: Ints, decided: Decisions, minority_is_fixed: bool = True
) -> Audit:
    cells = gap.cells(groups, decided.scheme, truth, decided.classes)
    audit = measure(cells, gap, minority_is_fixed)
    if decided.scores is not None:
        audit = audit.with_aucs(decided.scores, decided.scheme.flagged[truth], groups)
    return audit.warned([*decided.warnings, *group_warnings(groups)])
