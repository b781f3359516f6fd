"""Train a baseline, apply a method, and judge the result on rows that neither has seen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from evenhand.data.dataset import Dataset
from evenhand.data.splits import Split
from evenhand.methods.base import MethodResult, Problem
from evenhand.methods.registry import make_method
from evenhand.methods.threshold import matching_threshold
from evenhand.metrics.audit import SCHEMA, Audit
from evenhand.metrics.counts import ContingencyTable
from evenhand.metrics.gaps import Gap
from evenhand.metrics.harm import Limits
from evenhand.metrics.verdict import Verdict, judge
from evenhand.models.base import TrainedModel, Trainer
from evenhand.progress import step
from evenhand.scoring.model import Model
from evenhand.scoring.sources import Decisions
from evenhand.workflows.audit.run import audit_rows
from evenhand.workflows.evidence import Curve, Example, curve, wrongly_flagged
from evenhand.workflows.experiment import ExperimentData
from evenhand.workflows.probing import Measures, probe
from evenhand.workflows.provenance import Provenance


@dataclass(frozen=True)
class Evaluation:
    before: Audit
    after: Audit
    control: Audit | None
    """The baseline with its threshold moved to the new model's validation recall."""
    control_threshold: float | None
    verdict: Verdict
    limits: Limits
    decisions: tuple[Decisions, Decisions]
    """The baseline's and the new model's, on the test rows."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "controls": {"threshold": self.control.to_dict() if self.control else None},
            "control_threshold": self.control_threshold,
            "verdict": self.verdict.to_dict(),
            "limits": asdict(self.limits),
        }


@dataclass(frozen=True)
class DebiasRun:
    method: str
    baseline: TrainedModel
    result: MethodResult
    evaluation: Evaluation
    test: Dataset
    curves: dict[str, Curve]
    """Under "before" and "after". Empty without a positive class."""
    examples: Sequence[Example]
    provenance: Provenance
    warnings: tuple[str, ...]
    measures: dict[str, Measures] = field(default_factory=dict)
    """Under "before" and "after". Empty unless the method is `probed`."""
    trained_on: Sequence[str] = ()
    """The training and validation texts."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "method": self.method,
            **self.evaluation.to_dict(),
            "measures": self.measures or None,
            "diagnostics": self.result.diagnostics,
            "warnings": list(self.warnings),
            "provenance": self.provenance.to_dict(),
        }


def debias(
    experiment: ExperimentData, trainer: Trainer, method: str, limits: Limits, seed: int
) -> DebiasRun:
    chosen = make_method(method)
    split = experiment.split(seed)
    chosen.check(trainer, split.train)
    problem = fit_baseline(trainer, split.train, split.validation, experiment.gap, limits, seed)
    result = chosen.apply(problem)
    with step("Measuring on the test rows"):
        evaluation = evaluate(problem, result, split.test)

    test, (before, after) = split.test, evaluation.decisions
    curves = {
        name: curve(problem.gap, test.groups, test.is_positive, decided.scores)
        for name, decided in (("before", before), ("after", after))
        if decided.scores is not None
    }
    examples = wrongly_flagged(
        test.texts, test.rows, test.groups, test.scheme, test.labels, before.classes, after.classes
    )
    warnings = (*experiment.warnings, *experiment.split_warnings(split), *evaluation.after.warnings)
    warnings += result.warnings
    provenance = provenance_of(experiment, split, trainer, seed)
    sides = {"before": MethodResult(problem.baseline), "after": result} if chosen.probed else {}
    return DebiasRun(
        method,
        problem.baseline,
        result,
        evaluation,
        test,
        curves,
        examples,
        provenance,
        tuple(dict.fromkeys(warnings)),
        {side: probe(each, split.train, test) for side, each in sides.items()},
        split.train.texts + split.validation.texts,
    )


def provenance_of(
    experiment: ExperimentData, split: Split, trainer: Trainer, seed: int
) -> Provenance:
    rows = {name: len(part) for name, part in vars(split).items()}
    return Provenance(experiment.source, experiment.digest(), trainer.describe(), seed, rows)


def fit_baseline(
    trainer: Trainer,
    train: Dataset,
    validation: Dataset,
    gap: Gap,
    limits: Limits,
    seed: int,
    baseline: TrainedModel | None = None,
) -> Problem:
    """Fit the baseline, unless it is given, and fix the minority on the validation rows."""
    if baseline is None:
        with step(f"Training the baseline on {len(train):,} rows"):
            baseline = trainer.fit(train, validation, seed)
    probabilities = baseline.predict_proba(validation.texts)
    problem = Problem(trainer, train, validation, baseline, probabilities, gap, limits, seed)
    cells = problem.validation_table(baseline.decide(probabilities))
    return replace(problem, gap=gap.with_rule_minority(cells, steady=True))


def evaluate(problem: Problem, result: MethodResult, test: Dataset) -> Evaluation:
    gap, baseline = problem.gap, problem.baseline
    probabilities = baseline.predict_proba(test.texts)

    def decisions(model: Model, threshold: float = 0.5) -> Decisions:
        own = probabilities if model is baseline else model.predict_proba(test.texts)
        scores = model.scores(own) if test.scheme.positive else None
        caveats = tuple(model.caveats(test.texts))
        return Decisions(test.scheme, model.decide(own, threshold), scores, warnings=caveats)

    def audit(decided: Decisions) -> Audit:
        return audit_rows(gap, test.groups, test.labels, decided)

    def paired(first: Decisions, second: Decisions) -> ContingencyTable:
        return gap.cells(test.groups, test.scheme, test.labels, first.classes, second.classes)

    before, after = decisions(baseline), decisions(result.model)
    threshold = matching_threshold(problem, result.model) if test.scheme.positive else None
    control = None if threshold is None else decisions(baseline, threshold)
    control_pair = paired(control, after) if control else None
    return Evaluation(
        audit(before),
        audit(after),
        audit(control) if control else None,
        threshold,
        judge(paired(before, after), gap, problem.limits, control_pair, result.kept),
        problem.limits,
        (before, after),
    )
