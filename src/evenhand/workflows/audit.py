"""Measure how a classifier treats each group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.arrays import Ints
from evenhand.data.membership import Membership
from evenhand.data.table import Column, Table
from evenhand.errors import InputError
from evenhand.metrics.audit import Audit, measure
from evenhand.metrics.gaps import Gap
from evenhand.models.references import open_model
from evenhand.progress import step
from evenhand.workflows import decisions
from evenhand.workflows.decisions import Decisions
from evenhand.workflows.diagnosis import Diagnosis, diagnose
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

    def decide(self, table: Table, layout: Layout, pred_flag: str = "--pred") -> Decisions:
        labels, positive = table.column(layout.label, "--label"), layout.positive
        if self.pred is not None:
            return decisions.from_predictions(table.column(self.pred, pred_flag), labels, positive)
        if self.score is not None:
            scores = table.column(self.score, "--score")
            return decisions.from_scores(scores, labels, positive, self.cut_off)
        texts = table.column(layout.text, "--text").texts()
        model = open_model(str(self.model), self.model_positive, self.trust)
        with step(f"Scoring {len(texts):,} texts"):
            is_named = bool(self.model_positive)
            return decisions.from_model(model, texts, labels, positive, self.cut_off, is_named)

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
    table = layout.read(source, classifier.pred, classifier.score)
    labels = table.column(layout.label, "--label")
    groups = layout.grouping.of_table(table, layout.text)
    decided = classifier.decide(table, layout)
    wants_texts = (with_evidence or with_causes) and table.has(layout.text)
    texts = table.column(layout.text, "--text").texts() if wants_texts else []
    described = classifier.describe()
    run = audit_decisions(labels, decided, groups, layout, described, texts, with_evidence)
    if with_causes and texts:
        why = diagnose(texts, labels, decided, groups, layout.grouping.terms)
        run = replace(run, why=why)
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
    require_classes(gap, decided)
    audit = audit_rows(gap, groups, truth, decided, minority_is_fixed=bool(gap.minority))
    provenance = Provenance(labels.source, digest_of(groups, truth, decided.classes), classifier)
    run = AuditRun(audit, provenance)
    if with_evidence and decided.scores is not None:
        picked = Gap(gap.kind, audit.minority)
        run = replace(run, curve=curve(picked, groups, scheme.flagged[truth], decided.scores))
    if with_evidence and texts:
        examples = wrongly_flagged(texts, labels.rows, groups, scheme, truth, decided.classes)
        run = replace(run, examples=examples)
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
