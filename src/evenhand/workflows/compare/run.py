"""Running each method on each split, in parallel and resumably."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from evenhand import parallel
from evenhand.data.dataset import Dataset
from evenhand.data.groups.grouping import group_warnings
from evenhand.data.splits import Split
from evenhand.devices import auto_meaning
from evenhand.errors import InputError, counted, first_line
from evenhand.io.writers import write_table
from evenhand.methods.base import MethodResult, ModelCache, Problem
from evenhand.methods.registry import CONTROLS, make_method, with_controls
from evenhand.methods.training import evaluate, fit_baseline, notice_of
from evenhand.models.base import Trainer
from evenhand.models.references import make_trainer, require_savable
from evenhand.models.store import is_model_folder, load_model, save_model
from evenhand.options import check_seed
from evenhand.parallel import in_parallel
from evenhand.scan.experiment import ExperimentData
from evenhand.spelling import option
from evenhand.stats.harm import Limits
from evenhand.workflows.compare.folder import (
    MANIFEST,
    PREDICTIONS,
    ComparisonFolder,
    Record,
    versions_of,
)
from evenhand.workflows.compare.pooling import out_of_fold, pool, predictions_frame
from evenhand.workflows.compare.summary import Comparison, summarise
from evenhand.workflows.probing import probe
from evenhand.workflows.provenance import provenance_of

_RERUN = (
    "{} had to be run again, being outdated: results under older versions of a method or of the "
    "no-harm limits are never averaged with new ones."
)


@dataclass(frozen=True)
class TrialRunner:
    """All that a worker needs. Run `n` splits and trains with the seed `seed + n`."""

    experiment: ExperimentData
    model: Any
    """A spec, or a scikit-learn pipeline."""
    limits: Limits
    seed: int
    folder: ComparisonFolder
    folds: int | None = None
    """With folds, `seed` deals them once, and the runs test on them in turn."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker gets paths and specs, and reads the rows for itself."""
        rest = self.model, self.limits, self.seed, self.folder, self.folds
        if parallel.is_joined() and self.experiment.read_again:
            return _read_again, (self.experiment.read_again, self._digest, *rest)
        return TrialRunner, (self.experiment, *rest)

    @cached_property
    def _digest(self) -> str:
        return self.experiment.digest()

    def split(self, run: int) -> Split:
        if self.folds is None:
            return self.experiment.split(self.seed + run)
        return self.experiment.fold(run % self.folds, self.folds, self.seed)

    def problem(self, run: int) -> Problem:
        """The run's problem. Its baseline is trained once, and then read from the folder."""
        split, path = self.split(run), self.folder.baseline(run)
        # Custom types in a saved baseline are those of the pipeline that the user just passed.
        is_own_code = not isinstance(self.model, str) or self.model.startswith("python:")
        with self._on_its_device():
            saved = load_model(path, trust=is_own_code) if is_model_folder(path) else None
        trainer, gap = make_trainer(self.model), self.experiment.gap
        problem = fit_baseline(
            trainer, split.train, split.validation, gap, self.limits, self.seed + run, saved
        )
        if saved is None:
            save_model(problem.baseline, path)
        return replace(problem, cache=ModelCache(self.folder.cache(run)))

    def prepare(self, run: int) -> None:
        self.problem(run)

    def trial(self, run: int, method: str) -> Record:
        problem, started = self.problem(run), time.perf_counter()
        record: Record = {"method": method, "run": run, "seed": problem.seed}
        record["versions"] = versions_of(method)
        try:
            chosen, test = make_method(method), self.split(run).test
            with self._on_its_device():
                result = chosen.apply(problem)
            evaluation = evaluate(problem, result, test)
            record |= evaluation.to_dict()
            record |= {"diagnostics": result.diagnostics, "seconds": time.perf_counter() - started}
            record["warnings"] = list(result.warnings)
            if chosen.probed:
                record["measures"] = self._measures(run, problem, result, test)
            if self.folds or run == 0:
                before, after = (each.decisions.tolist() for each in evaluation.predictions)
                record["predictions"] = {"before": before, "after": after}
        except Exception as error:
            record["error"] = _described(error)
        self.folder.keep(record)
        return record

    def claim(self, trainer: Trainer) -> None:
        experiment = self.experiment
        self.folder.claim(
            {
                "data": experiment.digest(),
                "positive": experiment.data.scheme.positive,
                "split": experiment.split_digest(),
                "model": trainer.describe(),
                "gap": {"kind": experiment.gap.kind, "minority": experiment.gap.minority},
                "limits": asdict(self.limits),
                "seed": self.seed,
                "folds": self.folds,
            }
        )

    def _on_its_device(self) -> AbstractContextManager[None]:
        return auto_meaning(getattr(make_trainer(self.model), "device", "auto"))

    def _measures(self, run: int, problem: Problem, result: MethodResult, test: Dataset) -> Record:
        def measured(each: MethodResult) -> Record:
            return probe(each, problem.train, test)

        baseline = MethodResult(problem.baseline)
        before = self.folder.baseline_measures(run, lambda: measured(baseline))
        return {"before": before, "after": before if result.kept else measured(result)}


def _read_again(recipe: Callable[[], ExperimentData], digest: str, *rest: Any) -> TrialRunner:
    runner = TrialRunner(recipe(), *rest)
    if runner.experiment.digest() != digest or not MANIFEST.is_in(runner.folder.path):
        raise InputError(
            f"A Ray node does not see the same {runner.experiment.source} and "
            f"{runner.folder.path} as this machine. Keep both on a disk that every node shares."
        )
    return runner


def _described(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"


def compare(
    experiment: ExperimentData,
    model: Any,
    methods: Sequence[str],
    out: Path,
    *,
    runs: int = 10,
    seed: int = 0,
    limits: Limits | None = None,
    jobs: int | None = None,
    folds: int | None = None,
    seeds: int = 1,
    controls: Collection[str] = tuple(CONTROLS),
) -> Comparison:
    """With `folds`, each is run with `seeds` seeds, whatever `runs` is, and they are pooled."""
    if seeds < 1:
        raise InputError(f"{option('--seeds')} is {seeds}. Pass 1 or more.")
    if seeds > 1 and folds is None:
        raise InputError(
            f"{option('--seeds')} trains each fold several times, so it needs "
            f"{option('--folds', '5')}. Without folds, every run has a seed of its own already."
        )
    runs = runs if folds is None else folds * seeds
    if runs < 1 and folds is None:
        raise InputError(f"{option('--runs')} is {runs}. Pass 1 or more.")
    check_seed(seed + max(runs, 1) - 1)
    runner = TrialRunner(experiment, model, limits or Limits(), seed, ComparisonFolder(out), folds)
    trainer, split = make_trainer(model), runner.split(0)
    require_savable(trainer)
    asked = list(dict.fromkeys(method.strip() for method in methods))
    if not asked:
        raise InputError(f"Name one or more methods to compare, with {option('--method')}.")
    every = with_controls(asked, bool(experiment.data.scheme.positive), controls)
    pairs = [(run, method) for run in range(runs) for method in every]
    unfit = _unfit(every, runner, trainer, runs)
    if all(method in unfit for method in asked):
        raise InputError(unfit[asked[0]])
    runner.claim(trainer)

    records = {pair: record for pair in pairs if (record := runner.folder.finished(*pair))}
    outdated = sum(runner.folder.is_outdated(*pair) for pair in pairs if pair not in records)
    for run, method in set(pairs) - set(records):
        if method in unfit:
            records[run, method] = {"method": method, "run": run, "seed": seed + run}
            records[run, method]["error"] = unfit[method]
    waiting = [pair for pair in pairs if pair not in records]
    jobs = default_jobs(model) if jobs is None else jobs
    untrained = sorted(
        {(run,) for run, _ in waiting if not is_model_folder(runner.folder.baseline(run))}
    )
    in_parallel("Training baselines", runner.prepare, untrained, jobs)
    records |= zip(
        waiting, in_parallel("Running methods", runner.trial, waiting, jobs), strict=True
    )

    notice = notice_of(trainer)
    warnings = (
        *filter(None, [notice]),
        *([_RERUN.format(counted(outdated, "stored trial"))] if outdated else []),
        *experiment.warnings,
        *experiment.split_warnings(split, folds),
        *group_warnings(experiment.data.groups),
    )
    comparison = summarise(
        [records[pair] for pair in pairs],
        provenance_of(experiment, split, trainer, seed),
        tuple(dict.fromkeys(warnings)),
        test_is_fixed=experiment.has_fixed_test,
        folds=folds,
    )
    comparison = replace(comparison, notice=notice)
    # Other runs share test rows, and pooling would count those rows twice.
    is_pooled = folds or (runs == 1 and comparison.measures)
    return _with_pooled(comparison, runner, runs) if is_pooled else comparison


def default_jobs(model: Any) -> int:
    """Every core, except for a transformer, which fills the cores and the memory by itself."""
    return 1 if isinstance(model, str) and model.startswith("hf:") else -1


def _with_pooled(comparison: Comparison, runner: TrialRunner, runs: int) -> Comparison:
    records, tests = comparison.records, [runner.split(run).test for run in range(runs)]
    if not (predictions := out_of_fold(records, tests, runner.folds or 1)):
        return comparison
    write_table(predictions_frame(predictions), runner.folder.path / PREDICTIONS)
    return replace(comparison, pooled=pool(predictions, runner.experiment.gap))


def _unfit(
    methods: Sequence[str], runner: TrialRunner, trainer: Trainer, runs: int
) -> dict[str, str]:
    """Why each method that has work left cannot run. A mistyped spec stops everything."""
    made = {method: make_method(method) for method in methods}
    train, reasons = runner.split(0).train, {}
    for method in methods:
        try:
            if not all(runner.folder.finished(run, method) for run in range(runs)):
                made.pop(method).check(trainer, train)
        except InputError as error:
            reasons[method] = str(error)
    return reasons
