"""Running methods × runs, in parallel and resumably."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.data.writing import write_table
from evenhand.errors import InputError
from evenhand.methods.registry import make_method, with_controls
from evenhand.metrics.harm import Limits
from evenhand.models.base import Trainer
from evenhand.models.store import is_model_folder
from evenhand.models.trainers import make_trainer, require_savable
from evenhand.workflows.compare.bench import Bench
from evenhand.workflows.compare.folder import PREDICTIONS, ComparisonFolder
from evenhand.workflows.compare.folds import check_folds
from evenhand.workflows.compare.pooled import Predictions, pool
from evenhand.workflows.compare.summary import Comparison, summarise
from evenhand.workflows.debias import provenance_of
from evenhand.workflows.inputs import group_warnings
from evenhand.workflows.parallel import in_parallel
from evenhand.workflows.splitting import Study, check_seed

__all__ = ["Bench", "compare", "default_jobs"]


def compare(
    study: Study,
    model: Any,
    methods: Sequence[str],
    out: Path,
    *,
    runs: int = 10,
    seed: int = 0,
    limits: Limits | None = None,
    jobs: int | None = None,
    folds: int | None = None,
) -> Comparison:
    """With `folds`, each fold is a run, whatever `runs` is, and their predictions are pooled."""
    if folds is not None:
        check_folds(study, folds)
        runs = folds
    if runs < 1:
        raise InputError(f"--runs is {runs}. Pass 1 or more.")
    check_seed(seed + runs - 1)
    bench = Bench(study, model, limits or Limits(), seed, ComparisonFolder(out), folds)
    trainer, split = make_trainer(model), bench.split(0)
    require_savable(trainer)
    asked = list(dict.fromkeys(method.strip() for method in methods))
    if not asked:
        raise InputError("Name one or more methods to compare, with --method.")
    every = with_controls(asked, bool(study.data.scheme.positive))
    pairs = [(run, method) for run in range(runs) for method in every]
    unfit = _unfit(every, bench, trainer, runs)
    if all(method in unfit for method in asked):
        raise InputError(unfit[asked[0]])
    bench.claim(trainer)

    records = {pair: record for pair in pairs if (record := bench.folder.finished(*pair))}
    for run, method in set(pairs) - set(records):
        if method in unfit:
            records[run, method] = {"method": method, "run": run, "seed": seed + run}
            records[run, method]["error"] = unfit[method]
    waiting = [pair for pair in pairs if pair not in records]
    jobs = default_jobs(model) if jobs is None else jobs
    untrained = sorted(
        {(run,) for run, _ in waiting if not is_model_folder(bench.folder.baseline(run))}
    )
    in_parallel("Training baselines", bench.prepare, untrained, jobs)
    records |= zip(waiting, in_parallel("Running methods", bench.trial, waiting, jobs), strict=True)

    warnings = (*study.warnings, *study.split_warnings(split), *group_warnings(study.data.groups))
    comparison = summarise(
        [records[pair] for pair in pairs],
        provenance_of(study, split, trainer, seed),
        tuple(dict.fromkeys(warnings)),
        test_is_fixed=study.test is not None or study.parts is not None,
    )
    # Other runs share test rows, and pooling would count those rows twice.
    is_pooled = folds or (runs == 1 and comparison.measures)
    return _with_pooled(comparison, bench, runs) if is_pooled else comparison


def default_jobs(model: Any) -> int:
    """Every core, except for a transformer, which fills the cores and the memory by itself."""
    return 1 if isinstance(model, str) and model.startswith("hf:") else -1


def _with_pooled(comparison: Comparison, bench: Bench, runs: int) -> Comparison:
    records, tests = comparison.records, [bench.split(run).test for run in range(runs)]
    if (predictions := Predictions.of(records, tests)) is None:
        return comparison
    write_table(predictions.frame(), bench.folder.path / PREDICTIONS)
    return replace(comparison, pooled=pool(predictions, records, bench.study.gap, runs))


def _unfit(methods: Sequence[str], bench: Bench, trainer: Trainer, runs: int) -> dict[str, str]:
    """Why each method that has work left cannot run. A mistyped spec stops everything."""
    made = {method: make_method(method) for method in methods}
    train, reasons = bench.split(0).train, {}
    for method in methods:
        try:
            if not all(bench.folder.finished(run, method) for run in range(runs)):
                made.pop(method).check(trainer, train)
        except InputError as error:
            reasons[method] = str(error)
    return reasons
