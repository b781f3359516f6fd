"""Train a baseline, apply a method, and judge the result on rows that neither has seen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from evenhand.classifiers.classifier import predictions_of
from evenhand.classifiers.model import hashes_of, record_training
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.data.splits import Split, train_and_validation
from evenhand.errors import counted, merged
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.controls import matching_threshold
from evenhand.methods.registry import make_method
from evenhand.models.base import TrainedModel, Trainer
from evenhand.options import check_seed
from evenhand.progress import step
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.audit import SCHEMA, Audit, faults_of, measure
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Check, Limits, harm_checks
from evenhand.stats.intervals import Estimate, as_json
from evenhand.stats.next_steps import debias_steps
from evenhand.stats.sample_design import queue_warnings
from evenhand.stats.verdict import Verdict, gap_fall, judge
from evenhand.workflows.evidence import Curve, Example, curve, wrongly_flagged
from evenhand.workflows.probing import Measures, probe
from evenhand.workflows.provenance import Provenance


@dataclass(frozen=True)
class Retrained:
    """The same correction, fitted with no regard to groups and set to the new model's recall."""

    audit: Audit
    broken: list[Check]
    """The no-harm limits that it breaks."""
    lead: Estimate | None
    """Its gap less the new model's."""

    @classmethod
    def of(
        cls, before: Predictions, after: Predictions, own: Predictions, gap: Gap, limits: Limits
    ) -> Self:
        pair = gap.table(before, own)
        checks = harm_checks(pair, gap.kind, limits, pair.bootstrap())
        broken = [check for check in checks if check.is_broken]
        return cls(measure(own, gap), broken, gap_fall(gap.table(own, after), gap))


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
    retrained: Retrained | None = None

    def warned(self, first: Sequence[str], *others: Sequence[str]) -> tuple[str, ...]:
        """A report's warnings: `first`, any faults, the `others`, and those on the test rows."""
        # An audit's advice on a fault names options that only it has, so `faults` words it afresh.
        advice = self.after.fault and self.after.fault.warning
        own = [each for each in self.after.warnings if each != advice]
        own += [] if self.before.fault else queue_warnings(self.before.overall, self.before.design)
        return tuple(dict.fromkeys(filter(None, chain(first, self.faults, *others, own))))

    @property
    def faults(self) -> list[str]:
        """A sentence for each of the two models that does not work at all."""
        new = {} if self.verdict.outcome == "unchanged" else {"The new model": self.after}
        return faults_of({"The baseline": self.before, **new})

    def to_dict(self) -> dict[str, Any]:
        controls, verdict = (
            {"threshold": self.control and self.control.to_dict()},
            self.verdict.to_dict(),
        )
        if retrained := self.retrained:
            controls["retrained"] = retrained.audit.to_dict()
            verdict["lead_over_retrained"] = as_json(retrained.lead)
            verdict["retrained_breaks"] = [check.to_dict() for check in retrained.broken]
        return {
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "controls": controls,
            "control_threshold": self.control_threshold,
            "verdict": verdict,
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
    folds: int | None = None
    """If set, every row is a test row, judged by models that were trained without its fold."""

    @property
    def judged_on(self) -> str:
        rows = self.evaluation.before.overall.rows
        return (
            f"{counted(rows, 'row')} in {self.folds} folds"
            if self.folds
            else counted(rows, "test row")
        )

    @property
    def before_in_words(self) -> str:
        where = "each fold's training rows" if self.folds else "the training split"
        return f'"Before" is {self.provenance.model.get("name")}, trained here on {where}.'

    @property
    def next_steps(self) -> list[str]:
        return debias_steps(
            self.evaluation.verdict, self.evaluation.before, self.method, bool(self.folds)
        )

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
            "folds": self.folds,
            **self.evaluation.to_dict(),
            "measures": self.measures or None,
            "diagnostics": self.result.diagnostics,
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
            "provenance": self.provenance.to_dict(),
        }


def run_debias(
    experiment: ExperimentData,
    trainer: Trainer,
    method: str | Method,
    limits: Limits,
    seed: int,
    folds: int | None = None,
) -> DebiasRun:
    """With `folds`, the verdict is on every row, and the model that ships has seen them all."""
    chosen, warnings = make_method(method), [*experiment.warnings]
    train = partial(train_both, trainer, chosen, gap=experiment.gap, limits=limits, seed=seed)
    if folds is None:
        split = experiment.split(seed)
        problem, result = train(split.train, split.validation)
        with step("Measuring on the test rows"):
            evaluation = evaluate(problem, result, split.test)
        test, provenance = split.test, provenance_of(experiment, split, trainer, seed)
        sides = {"before": MethodResult(problem.baseline), "after": result} if chosen.probed else {}
        measures = {side: probe(each, split.train, test) for side, each in sides.items()}
        warnings += experiment.split_warnings(split)
    else:
        check_seed(seed)
        experiment.check_folds(folds)
        splits = [experiment.fold(fold, folds, seed) for fold in range(folds)]
        test, measures = experiment.data, {}
        whole = Split(*train_and_validation(test, seed), test)
        problem, result = train(whole.train, whole.validation)
        with step("Repeating it all in each fold", folds) as advance:
            tested = []
            for split in splits:
                trained = train(split.train, split.validation, growth=folds / (folds - 1))
                tested.append(_test_predictions(*trained, split.test))
                advance(1)
        before, after, control = (pooled(each) for each in zip(*tested, strict=True))
        assert before is not None
        assert after is not None
        # A minority that one fold picked was picked on the rows that judge the others.
        evaluation = judged(before, after, experiment.gap, limits, control, result.kept)
        provenance = provenance_of(experiment, whole, trainer, seed)
    notice = notice_of(trainer)
    return DebiasRun(
        str(method),
        problem.baseline,
        result,
        evaluation,
        test,
        wrongly_flagged(*evaluation.predictions),
        provenance,
        evaluation.warned([notice], warnings, result.warnings),
        measures,
        notice,
        experiment.columns,
        folds,
    )


def train_both(
    trainer: Trainer,
    method: Method,
    train: Dataset,
    validation: Dataset,
    gap: Gap,
    limits: Limits,
    seed: int,
    growth: float = 1.0,
) -> tuple[Problem, MethodResult]:
    """Train the baseline and apply the method. Both models remember which texts they have seen."""
    method.check(trainer, train)
    problem = replace(fit_baseline(trainer, train, validation, gap, limits, seed), growth=growth)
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
    before, after, control = _test_predictions(problem, result, test)
    found = judged(before, after, problem.gap, problem.limits, control, result.kept)
    return replace(found, control_threshold=control.threshold if control else None)


def _test_predictions(
    problem: Problem, result: MethodResult, test: Dataset
) -> tuple[Predictions, Predictions, Predictions | None]:
    """The baseline's, the new model's and, if a class means flagged, the threshold control's."""
    baseline = problem.baseline
    probabilities = baseline.predict_proba(test.texts)
    before = predictions_of(baseline, test, probabilities)
    after = before if result.model is baseline else predictions_of(result.model, test)
    if not test.scheme.positive:
        return before, after, None
    threshold = matching_threshold(problem, result.model)
    return before, after, predictions_of(baseline, test, probabilities, threshold)


def pooled(folds: Sequence[Predictions | None]) -> Predictions | None:
    """The folds' predictions, in the order of the data's rows."""
    if not (known := [each for each in folds if each is not None]):
        return None
    whole = Predictions.pooled(known)
    assert whole.rows is not None
    notes = merged(note for each in known for note in each.warnings)
    return replace(whole.take(np.argsort(whole.rows, kind="stable")), warnings=tuple(notes))


def judged(
    before: Predictions,
    after: Predictions,
    gap: Gap,
    limits: Limits,
    control: Predictions | None,
    kept: str,
    retrained: Predictions | None = None,
) -> Evaluation:
    """`kept` says why the baseline is what ships. Then it is "after" too, whatever a fold found."""
    if kept:
        after, control = before, control and before
    return Evaluation(
        measure(before, gap),
        measure(after, gap),
        measure(control, gap) if control else None,
        None,
        judge(before, after, gap, limits, control, kept),
        limits,
        (before, after),
        Retrained.of(before, after, retrained, gap, limits) if retrained else None,
    )
