"""The rationale method at several settings, so that a user can pick one.

Everything is measured on the validation rows. The test rows stay unseen, to judge the pick.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

from evenhand.errors import InputError
from evenhand.methods.base import MethodResult, ModelCache, Problem
from evenhand.methods.registry import make_method
from evenhand.metrics.audit import SCHEMA, measure
from evenhand.metrics.harm import Limits
from evenhand.metrics.intervals import Estimate
from evenhand.models.base import TrainedModel, Trainer
from evenhand.options import option
from evenhand.papers.rationales.abilities import LearnedGates
from evenhand.papers.rationales.measures import Measures, measure_reading
from evenhand.papers.rationales.methods import Rationale
from evenhand.progress import step
from evenhand.scoring.sources import predictions_of
from evenhand.specs import Spec
from evenhand.workflows.debias.run import fit_baseline, provenance_of
from evenhand.workflows.experiment import ExperimentData
from evenhand.workflows.explain.run import Explanation, explain
from evenhand.workflows.provenance import Provenance

_EXAMPLES, _SEARCHED = 6, 200


@dataclass(frozen=True)
class Point:
    method: str
    """The spec that gives this model again, or "baseline"."""
    selection: float | None
    tolerance: float | None
    gamma: float | None
    score: Estimate | None
    gap: Estimate | None
    measures: Measures

    @property
    def leakage(self) -> Estimate | None:
        """The retrained probe's AUC: within labels, if that is defined."""
        found = self.measures.leakage.get("retrained")
        return found.auc if found else None


@dataclass(frozen=True)
class Sweep:
    score_name: str
    points: list[Point]
    shown: str
    """The method whose rationales the examples set beside those of gamma 0."""
    examples: list[tuple[int, Explanation, Explanation]]
    """A row's number, and its rationale before and after."""
    provenance: Provenance
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "score": self.score_name,
            "points": [asdict(point) for point in self.points],
            "warnings": list(self.warnings),
            "provenance": self.provenance.to_dict(),
        }


def run_sweep(
    experiment: ExperimentData,
    trainer: Trainer,
    method: str,
    tolerances: Sequence[float],
    selections: Sequence[float],
    seed: int = 0,
    keep_in: Path | None = None,
) -> Sweep:
    """The models are kept in `keep_in`, so that a stopped or widened sweep trains none twice."""
    specs = _specs(method, tolerances, selections)
    split, cache = experiment.split(seed), ModelCache(keep_in)
    make_method(method).check(trainer, split.train)
    data = split.train, split.validation
    key = split.train.digest(split.validation), trainer.describe(), seed
    baseline = cache.get(key, lambda: trainer.fit(*data, seed))
    problem = fit_baseline(trainer, *data, experiment.gap, Limits(), seed, baseline)
    problem = replace(problem, cache=cache)
    rate = "accuracy" if experiment.gap.kind == "tpr" else "f1"
    points, models = [_point("baseline", problem, MethodResult(baseline), rate)], {}
    with step("Sweeping", len(specs) + 1) as advance:
        for spec in ("scrub", *specs):
            result = make_method(spec).apply(problem)
            points.append(_point(spec, problem, result, rate))
            models[spec] = result.model
            advance(1)
    shown = min((point for point in points if point.tolerance), key=_distance_from_default)
    before = next(p for p in points if p.selection == shown.selection and p.tolerance is None)
    # Both must call the same tokens sensitive, or a pair of examples would differ in two things.
    free = cast(LearnedGates, models[before.method]).tolerating(cast(float, shown.tolerance))
    examples = _examples(problem, free, models[shown.method])
    provenance = provenance_of(experiment, split, trainer, seed)
    return Sweep(rate, points, shown.method, examples, provenance, experiment.warnings)


def _specs(method: str, tolerances: Sequence[float], selections: Sequence[float]) -> list[str]:
    """For each selection rate, gamma 0 and then each tolerance."""
    spec = Spec.parse(method)
    if not isinstance(make_method(method), Rationale):
        raise InputError(f"A sweep is of rationale or rationale-probability, not of {spec.name}.")
    if swept := sorted({"tolerance", "selection"} & set(spec.options)):
        raise InputError(
            f"The sweep sets {swept[0]} itself. Pass its values with {option(f'--{swept[0]}')}."
        )
    if not (tolerances and selections):
        raise InputError(
            f"A sweep needs one or more values of {option('--tolerance')}, "
            f"and of {option('--selection')}."
        )
    settings = [{"gamma": "0"}, *({"tolerance": f"{each:g}"} for each in sorted(set(tolerances)))]
    specs = [
        str(spec.plus({"selection": f"{selection:g}", **each}))
        for selection in sorted(set(selections))
        for each in settings
    ]
    for each in specs:
        make_method(each)
    return specs


def _point(spec: str, problem: Problem, result: MethodResult, rate: str) -> Point:
    model, options = result.model, Spec.parse(spec).options
    audit = measure(predictions_of(model, problem.validation), problem.gap)
    selection, tolerance = (
        float(options[name]) if name in options else None for name in ("selection", "tolerance")
    )
    measures = measure_reading(result, problem.train, problem.validation)
    gamma, score = result.diagnostics.get("gamma"), getattr(audit.overall, rate)
    return Point(spec, selection, tolerance, gamma, score, audit.gap, measures)


def _distance_from_default(point: Point) -> float:
    given = (point.tolerance or 0, Rationale.tolerance), (point.selection or 0, Rationale.selection)
    return sum(abs(value - default) for value, default in given)


def _examples(
    problem: Problem, before: TrainedModel, after: TrainedModel
) -> list[tuple[int, Explanation, Explanation]]:
    """A random few with a sensitive token. They are not picked for how the constraint did."""
    data = problem.validation
    data = data.take(problem.random().permutation(len(data))[:_SEARCHED])
    marks = cast(LearnedGates, after).sensitive(data.texts)
    rows = [at for at, each in enumerate(marks) if each.any()][:_EXAMPLES]
    return [
        (int(data.rows[at]), explain(before, data.texts[at]), explain(after, data.texts[at]))
        for at in rows
    ]
