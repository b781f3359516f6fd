"""`evenhand.sweep`: the rationale method at several settings, so that a user can pick one.

Everything is measured on the validation rows. The test rows stay unseen, to judge the pick.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack, cast

import polars as pl

from evenhand.classifiers.model_classifier import predictions_of
from evenhand.data.arguments import refuse_clobbering, several
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, counted
from evenhand.io.files import locked_folder, staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.methods.base import MethodResult, ModelCache, Problem
from evenhand.methods.registry import make_method, model_for
from evenhand.methods.training import fit_baseline
from evenhand.models.base import TrainedModel, Trainer
from evenhand.models.references import make_trainer
from evenhand.models.store import is_model_folder
from evenhand.options import as_seed
from evenhand.papers.options import SWEEP, SweepOptions
from evenhand.papers.rationales.abilities import LearnedGates
from evenhand.papers.rationales.measures import Measures, measure_reading
from evenhand.papers.rationales.methods import Rationale
from evenhand.papers.rationales.report import measures_section, score_cell
from evenhand.progress import step
from evenhand.report.charts.intervals import Bar, Row, interval_chart
from evenhand.report.charts.scatter import Dot, Series, Tick, scatter_chart
from evenhand.report.charts.svg import (
    CONTRAST,
    NEUTRAL,
    PRIMARY,
    SECOND_CONTRAST,
    Style,
    points_tick,
)
from evenhand.report.document import (
    Figure,
    Finding,
    Quote,
    Report,
    ReportTable,
    Section,
    split_figure,
)
from evenhand.report.formats import RATE_TITLES, points, points_cell, share_cell
from evenhand.report.html import render_html
from evenhand.report.sections import value_or_nan
from evenhand.report.tokens import KEY, marked_spans
from evenhand.scan.experiment import ExperimentData, read_experiment
from evenhand.specs import Spec
from evenhand.spelling import option
from evenhand.stats.audit import SCHEMA, measure
from evenhand.stats.harm import SCORE_BUDGET, Limits
from evenhand.stats.intervals import Estimate, as_json
from evenhand.workflows.explain import ExplainResult, explain
from evenhand.workflows.provenance import Provenance, data_name, provenance_of, provenance_section
from evenhand.workflows.result import Result

_EXAMPLES, _SEARCHED = 6, 200

_GAMMA_ZERO = Style(SECOND_CONTRAST.colour, "ring")
_HOW_TO_PICK = (
    "These are the validation rows. Pass a row's method to `debias`, with the same data, "
    "model and seed, to get that model and have it judged on the test rows."
)
_ABOUT = (
    "A lower tolerance counts more words as sensitive, and the selection rate is the share of "
    "words that the model may read. Gamma 0 is the same model without the constraint, and scrub "
    "simply deletes listed words. Leakage is the AUC with which a retrained probe tells the group "
    "from the words read, among texts with the same label."
)
_CAPTION = "Lower, and further right, is better. The table gives intervals, which often overlap."

_FORMER_MODELS = (
    "This sweep reuses models that an earlier release trained in another way, so `debias` would "
    "not give the same ones. To train them again, sweep into a new folder."
)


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
    examples: list[tuple[int, ExplainResult, ExplainResult]]
    """A row's number, and its rationale before and after."""
    provenance: Provenance
    warnings: tuple[str, ...]

    @property
    def best(self) -> Point | None:
        """The narrowest gap among the settings that keep the baseline's score."""
        baseline, *others = self.points
        floor = (1 - SCORE_BUDGET) * baseline.score.value if baseline.score else 0
        kept = [each for each in others if each.gap and each.score and each.score.value >= floor]
        return min(kept, key=lambda point: value_or_nan(point.gap), default=None)

    @property
    def next_steps(self) -> list[str]:
        if not (best := self.best):
            return ["No setting keeps the score. Sweep again with a higher `--selection`."]
        if value_or_nan(best.gap) >= value_or_nan(self.points[0].gap):
            return ["Keep the baseline, or sweep again with other values of `--tolerance`."]
        return [
            f"Judge the narrowest gap on test rows: `evenhand debias DATA --method {best.method}`."
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "score": self.score_name,
            "points": [asdict(point) for point in self.points],
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
            "provenance": self.provenance.to_dict(),
        }


class _Version1Models(ModelCache):
    """Also finds the models of version 1 of the method, whose plans had no `warm_start`."""

    def key(self, plan: str) -> str:
        former = super().key(plan.replace(", warm_start=True", ""))
        is_stored = self.folder and is_model_folder(self.folder / former)
        return former if is_stored else super().key(plan)


def _is_of_version_1(problem: Problem, methods: Iterable[Rationale]) -> bool:
    """Whether version 1 swept this folder. If so, it holds that version's models at gamma 0."""
    former = _Version1Models(problem.cache.folder)
    plans = (repr(problem.identified(method.plans(gamma=0))) for method in methods)
    return any(former.key(plan) != problem.cache.key(plan) for plan in plans)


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
    problem, warnings = replace(problem, cache=cache), experiment.warnings
    methods = {spec: cast(Rationale, make_method(spec)) for spec in specs}
    if _is_of_version_1(problem, methods.values()):
        problem = replace(problem, cache=_Version1Models(keep_in))
        # Version 1 left the threshold alone, and a stored sweep must keep its figures.
        methods = {spec: replace(each, match_recall=False) for spec, each in methods.items()}
        warnings += (_FORMER_MODELS,)
    rate = "accuracy" if experiment.gap.kind == "tpr" else "f1"
    points, models = [_point("baseline", problem, MethodResult(baseline), rate)], {}
    with step("Sweeping", len(specs) + 1) as advance:
        for spec, each in {"scrub": make_method("scrub"), **methods}.items():
            result = each.apply(problem)
            points.append(_point(spec, problem, result, rate))
            models[spec] = result.model
            advance(1)
    shown = min((point for point in points if point.tolerance), key=_distance_from_default)
    before = next(p for p in points if p.selection == shown.selection and p.tolerance is None)
    # Both must call the same tokens sensitive, or a pair of examples would differ in two things.
    free = cast(LearnedGates, models[before.method]).tolerating(cast(float, shown.tolerance))
    examples = _examples(problem, free, models[shown.method])
    provenance = provenance_of(experiment, split, trainer, seed)
    return Sweep(rate, points, shown.method, examples, provenance, warnings)


def _specs(method: str, tolerances: Sequence[float], selections: Sequence[float]) -> list[str]:
    """For each selection rate, gamma 0 and then each tolerance."""
    spec, made = Spec.parse(method), make_method(method)
    if not isinstance(made, Rationale):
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
    if made.keeps_limits:
        # A sweep shows what each setting costs, so no point may turn into the baseline.
        spec = spec.plus({"keep_limits": "false"})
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
) -> list[tuple[int, ExplainResult, ExplainResult]]:
    """A random few with a sensitive token. They are not picked for how the constraint did."""
    data = problem.validation
    data = data.take(problem.random().permutation(len(data))[:_SEARCHED])
    marks = cast(LearnedGates, after).sensitive(data.texts)
    rows = [at for at, each in enumerate(marks) if each.any()][:_EXAMPLES]
    found = [(int(data.rows[at]), data.texts[at]) for at in rows]
    return [(row, explain(before, text), explain(after, text)) for row, text in found]


def sweep_table(sweep: Sweep) -> ReportTable:
    rows = [
        [
            point.method,
            share_cell(as_json(point.score)),
            points_cell(point.gap),
            score_cell(as_json(point.leakage)),
            share_cell(as_json(point.measures.selection)),
        ]
        for point in sweep.points
    ]
    header = ["Method", RATE_TITLES[sweep.score_name], "Gap, in points", "Leakage", "Selection"]
    return ReportTable("", header, rows, _HOW_TO_PICK)


def sweep_report(sweep: Sweep, full: bool) -> Report:
    table = sweep_table(sweep)
    if full:
        figures = [
            _figure(sweep, "The gap", "Gap, in points", lambda p: p.gap, points_tick),
            _figure(sweep, "Leakage", "Leakage, as AUC", lambda p: p.leakage, "{:g}".format),
        ]
        sections = [
            Section(
                "What does each setting cost?", [], figures, [table], about=_ABOUT, is_open=True
            ),
            _example_section(sweep) if sweep.examples else None,
            measures_section({point.method: point.measures.to_dict() for point in sweep.points}),
            provenance_section(sweep.provenance),
        ]
    else:
        # Without the intervals, which leave a terminal no room for the specs.
        rows = [[name, *(split_figure(cell)[0] for cell in cells)] for name, *cells in table.rows]
        sections = [Section(tables=[replace(table, rows=rows)])]
    measured = counted(sweep.provenance.rows["validation"], "validation row")
    subtitle = f"The rationale method, measured on {measured} of {data_name(sweep.provenance)}"
    title = "How much sensitive text should the model use?"
    return Report(title, subtitle, sections, _finding(sweep), sweep.warnings, sweep.next_steps)


def _finding(sweep: Sweep) -> Finding:
    before, best = sweep.points[0].gap, sweep.best
    if not (best and best.gap and before):
        answer = "No setting is shown to keep the baseline's score and give a gap to compare."
        return Finding("Nothing to choose", "neutral", answer=answer)
    gaps = {"Baseline": before, best.method: best.gap}
    rows = [Row(name, [Bar("Gap", gap, points(gap.value))]) for name, gap in gaps.items()]
    return Finding(
        "One setting to try" if best.gap.value < before.value else "No narrower gap",
        "unsure",
        answer=f'Of the settings that keep the score, "{best.method}" has the narrowest gap '
        f"between the groups: {points(best.gap.value)} points, against the baseline's "
        f"{points(before.value)}.",
        certainty="Not yet: it was picked on these same rows, which flatters it.",
        chart=interval_chart("The gap between the groups, in points", rows, tick=points_tick),
    )


def sweep_frame(sweep: Sweep) -> pl.DataFrame:
    rows = []
    for point in sweep.points:
        row = {name: getattr(point, name) for name in ("method", "selection", "tolerance", "gamma")}
        figures = {sweep.score_name: point.score, "gap": point.gap, "leakage": point.leakage}
        figures["selected"] = point.measures.selection
        rows.append(row | {name: value_or_nan(each) for name, each in figures.items()})
    return pl.DataFrame(rows).fill_nan(None)


def save_sweep(sweep: Sweep, folder: Path) -> list[str]:
    with staged_folder(folder) as draft:
        warnings = write_table(sweep_frame(sweep), draft / "sweep.csv")
        write_json(draft / "sweep.json", sweep.to_dict())
        write_text(draft / "sweep.html", render_html(sweep_report(sweep, full=True)))
    return [warning.replace(str(draft), str(folder)) for warning in warnings]


def _figure(
    sweep: Sweep, what: str, axis: str, height: Callable[[Point], Estimate | None], tick: Tick
) -> Figure:
    def dots(points: list[Point], name: Callable[[Point], str]) -> list[Dot]:
        return [Dot(value_or_nan(p.score), value_or_nan(height(p)), name(p)) for p in points]

    baseline, scrub, *swept = sweep.points
    free, constrained = ([p for p in swept if bool(p.tolerance) == side] for side in (False, True))
    series = [
        Series("Baseline", NEUTRAL, dots([baseline], lambda _: "baseline")),
        Series("Gamma 0", _GAMMA_ZERO, dots(free, lambda p: f"gamma 0, selection {p.selection:g}")),
        Series("Scrub", CONTRAST, dots([scrub], lambda _: "scrub")),
        Series("Constrained", PRIMARY, dots(constrained, _settings)),
    ]
    score = RATE_TITLES[sweep.score_name]
    title = f"{what} against {score[0].lower()}{score[1:]}"
    return scatter_chart(title, series, score, axis, caption=_CAPTION, y_tick=tick)


def _settings(point: Point) -> str:
    return f"tolerance {point.tolerance:g}, selection {point.selection:g}"


def _example_section(sweep: Sweep) -> Section:
    quotes = [
        Quote(
            list(marked_spans(each.text, each.tokens)),
            [f"Row {row:,}", side, f'Predicted "{each.prediction}"'],
        )
        for row, *pair in sweep.examples
        for side, each in zip(("Before, at gamma 0", "After"), pair, strict=True)
    ]
    about = f'Texts drawn at random from those with a sensitive word. "After" is {sweep.shown}.'
    return Section("Rationales before and after", [about], quotes=[KEY, *quotes])


@dataclass(frozen=True, repr=False)
class SweepResult(Result):
    """What each setting of a `sweep` costs and buys, on the validation rows.

    Attributes
    ----------
    points : list of Point
        The baseline, the control "scrub", and each setting. Each has its task `score`, its
        `gap`, its `leakage`, and the `method` to pass to `debias` for that model.
    warnings : tuple of str
        What to know before relying on the figures.
    sweep : Sweep
        Everything behind the report. Its fields may change between releases.
    """

    sweep: Sweep
    _file_warnings: tuple[str, ...] = ()

    @property
    def points(self) -> list[Point]:
        return self.sweep.points

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.sweep.warnings, *self._file_warnings)

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        return self.sweep.to_dict()

    def table(self) -> pl.DataFrame:
        """Give a row for each of `points`."""
        return sweep_frame(self.sweep)

    def _report(self, full: bool) -> Report:
        return sweep_report(self.sweep, full)


@SWEEP
def sweep(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[SweepOptions]
) -> SweepResult:
    """Try the rationale method at several settings. It needs the `neural` extra.

    Everything is measured on the validation rows, so the test rows can still judge your pick.

    Returns
    -------
    SweepResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> from pathlib import Path
    >>> _ = Path("tiny.txt").write_text("thanks 0.1 0.2")  # word vectors, to stay offline
    >>> result = evenhand.sweep(
    ...     data=synthetic_forum(200), groups="community", tolerance=0.7, selection=0.5,
    ...     model="lstm,vectors=tiny.txt,hidden=8,epochs=1,min_steps=1",
    ... )
    >>> [point.tolerance for point in result.points]  # baseline, scrub, gamma 0, the setting
    [None, None, None, 0.7]
    """
    folder, method = Path(options["out"]) if options["out"] else None, options["method"]
    if folder is not None:
        outputs = [folder / "sweep.csv", folder / "sweep.json"]
        refuse_clobbering(outputs, options["data"], options["test"])
    with locked_folder(folder) if folder else nullcontext():
        trainer = make_trainer(model_for([method], options["model"]))
        spec = DataSpec.of(options, texts=texts, labels=labels, groups=groups)
        experiment, seed = read_experiment(spec, options["test"]), as_seed(options["seed"])
        grid = several(options["tolerance"]), several(options["selection"])
        models = folder and folder / "sweep-models"
        swept = run_sweep(experiment, trainer, method, *grid, seed, models)
        return SweepResult(swept, tuple(save_sweep(swept, folder)) if folder else ())
