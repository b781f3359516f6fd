"""Train a baseline, apply a method, and judge the result on rows that neither has seen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.splits import Split
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.controls import matching_threshold
from evenhand.methods.registry import make_method
from evenhand.metrics.audit import SCHEMA, Audit, faults_of, measure
from evenhand.metrics.gaps import Gap
from evenhand.metrics.harm import Limits
from evenhand.metrics.next_steps import debias_steps
from evenhand.metrics.verdict import Verdict, judge
from evenhand.models.base import TrainedModel, Trainer
from evenhand.progress import step
from evenhand.scoring.model import hashes_of, record_training
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import predictions_of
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
    predictions: tuple[Predictions, Predictions]
    """The baseline's and the new model's, on the test rows."""

    @property
    def faults(self) -> list[str]:
        """A sentence for each of the two models that does not work at all."""
        new = {} if self.verdict.outcome == "unchanged" else {"The new model": self.after}
        return faults_of({"The baseline": self.before, **new})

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
    examples: Sequence[Example]
    provenance: Provenance
    warnings: tuple[str, ...]
    measures: dict[str, Measures] = field(default_factory=dict)
    """Under "before" and "after". Empty unless the method is `probed`."""
    notice: str = ""
    """Says so if the baseline is not the model that the user named."""
    columns: str = ""
    """Which of the data's columns were used, in words."""

    @property
    def next_steps(self) -> list[str]:
        return debias_steps(self.evaluation.verdict, self.evaluation.before, self.method)

    @property
    def curves(self) -> dict[str, Curve]:
        """Under "before" and "after". Empty without a flagged class."""
        before, pair = self.evaluation.before, self.evaluation.predictions
        found = (curve(Gap(before.gap_kind, before.minority), each) for each in pair)
        return {side: each for side, each in zip(("before", "after"), found, strict=True) if each}

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "method": self.method,
            **self.evaluation.to_dict(),
            "measures": self.measures or None,
            "diagnostics": self.result.diagnostics,
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
            "provenance": self.provenance.to_dict(),
        }


def run_debias(
    experiment: ExperimentData, trainer: Trainer, method: str | Method, limits: Limits, seed: int
) -> DebiasRun:
    chosen, split = make_method(method), experiment.split(seed)
    problem, result = train_both(
        trainer, chosen, split.train, split.validation, experiment.gap, limits, seed
    )
    with step("Measuring on the test rows"):
        evaluation = evaluate(problem, result, split.test)
    warnings = [*experiment.warnings, *experiment.split_warnings(split)]
    # An audit's advice on a fault names options that debias lacks, so `faults` words it afresh.
    advice = evaluation.after.fault and evaluation.after.fault.warning
    warnings += [each for each in (*evaluation.after.warnings, *result.warnings) if each != advice]
    notice = notice_of(trainer)
    warnings = [*filter(None, [notice]), *evaluation.faults, *warnings]
    sides = {"before": MethodResult(problem.baseline), "after": result} if chosen.probed else {}
    return DebiasRun(
        str(method),
        problem.baseline,
        result,
        evaluation,
        split.test,
        wrongly_flagged(*evaluation.predictions),
        provenance_of(experiment, split, trainer, seed),
        tuple(dict.fromkeys(warnings)),
        {side: probe(each, split.train, split.test) for side, each in sides.items()},
        notice,
        experiment.columns,
    )


def train_both(
    trainer: Trainer,
    method: Method,
    train: Dataset,
    validation: Dataset,
    gap: Gap,
    limits: Limits,
    seed: int,
) -> tuple[Problem, MethodResult]:
    """Train the baseline and apply the method. Both models remember which texts they have seen."""
    method.check(trainer, train)
    problem = fit_baseline(trainer, train, validation, gap, limits, seed)
    result = method.apply(problem)
    hashes = np.unique(hashes_of(train.texts + validation.texts))
    for model in (problem.baseline, result.model):
        record_training(model, hashes)
    return problem, result


def notice_of(trainer: Trainer) -> str:
    """Says so if training starts from a model that is already fitted, and so changes it."""
    return getattr(trainer, "notice", None) or ""


def provenance_of(
    experiment: ExperimentData, split: Split, trainer: Trainer, seed: int
) -> Provenance:
    rows = {name: len(part) for name, part in vars(split).items()}
    model = trainer.describe() | getattr(trainer, "commits", {})
    return Provenance(experiment.source, experiment.digest(), model, seed, rows)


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
    table = problem.validation_table(baseline.decide(probabilities))
    return replace(problem, gap=gap.with_rule_minority(table, steady=True))


def evaluate(problem: Problem, result: MethodResult, test: Dataset) -> Evaluation:
    gap, baseline = problem.gap, problem.baseline
    probabilities = baseline.predict_proba(test.texts)
    before = predictions_of(baseline, test, probabilities)
    after = before if result.model is baseline else predictions_of(result.model, test)
    threshold = matching_threshold(problem, result.model) if test.scheme.positive else None
    control = (
        None if threshold is None else predictions_of(baseline, test, probabilities, threshold)
    )
    return Evaluation(
        measure(before, gap),
        measure(after, gap),
        None if control is None else measure(control, gap),
        threshold,
        judge(before, after, gap, problem.limits, control, result.kept),
        problem.limits,
        (before, after),
    )
