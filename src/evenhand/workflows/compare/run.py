"""Running methods × runs, in parallel and resumably."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.methods.base import Problem
from evenhand.methods.registry import make_method, with_controls
from evenhand.metrics.harm import Limits
from evenhand.models.base import Trainer
from evenhand.models.store import is_model_folder, load_model, save_model
from evenhand.models.trainers import make_trainer, require_savable
from evenhand.workflows.compare.folder import ComparisonFolder, Record
from evenhand.workflows.compare.summary import Comparison, summarise
from evenhand.workflows.debias import evaluate, pose, provenance_of
from evenhand.workflows.inputs import group_warnings
from evenhand.workflows.parallel import in_parallel
from evenhand.workflows.splitting import Study, check_seed


@dataclass(frozen=True)
class Bench:
    """All that a worker needs. Run `n` splits and trains with the seed `seed + n`."""

    study: Study
    model: Any
    """A spec, or a scikit-learn pipeline."""
    limits: Limits
    seed: int
    folder: ComparisonFolder

    def problem(self, run: int) -> Problem:
        """The run's problem. Its baseline is trained once, and then read from the folder."""
        split, path = self.study.split(self.seed + run), self.folder.baseline(run)
        # Custom types in a saved baseline are those of the pipeline that the user just passed.
        is_own_code = not isinstance(self.model, str) or self.model.startswith("python:")
        saved = load_model(path, trust=is_own_code) if is_model_folder(path) else None
        trainer, gap = make_trainer(self.model), self.study.gap
        problem = pose(
            trainer, split.train, split.validation, gap, self.limits, self.seed + run, saved
        )
        if saved is None:
            save_model(problem.baseline, path)
        return problem

    def prepare(self, run: int) -> None:
        self.problem(run)

    def trial(self, run: int, method: str) -> Record:
        problem, started = self.problem(run), time.perf_counter()
        record: Record = {"method": method, "run": run, "seed": problem.seed}
        try:
            result = make_method(method).apply(problem)
            record |= evaluate(problem, result, self.study.split(problem.seed).test).to_dict()
            record |= {"diagnostics": result.diagnostics, "seconds": time.perf_counter() - started}
        except Exception as error:
            record["error"] = _described(error)
        self.folder.keep(record)
        return record

    def claim(self, trainer: Trainer) -> None:
        study = self.study
        self.folder.claim(
            {
                "data": study.digest(),
                "positive": study.data.scheme.positive,
                "split": study.split_digest(),
                "model": trainer.describe(),
                "gap": asdict(study.gap),
                "limits": asdict(self.limits),
                "seed": self.seed,
            }
        )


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
) -> Comparison:
    if runs < 1:
        raise InputError(f"--runs is {runs}. Pass 1 or more.")
    check_seed(seed + runs - 1)
    bench = Bench(study, model, limits or Limits(), seed, ComparisonFolder(out))
    trainer, split = make_trainer(model), study.split(seed)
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
    return summarise(
        [records[pair] for pair in pairs],
        provenance_of(study, split, trainer, seed),
        tuple(dict.fromkeys(warnings)),
        test_is_fixed=study.test is not None or study.parts is not None,
    )


def default_jobs(model: Any) -> int:
    """Every core, except for a transformer, which fills the cores and the memory by itself."""
    return 1 if isinstance(model, str) and model.startswith("hf:") else -1


def _unfit(methods: Sequence[str], bench: Bench, trainer: Trainer, runs: int) -> dict[str, str]:
    """Why each method that has work left cannot run. A mistyped spec stops everything."""
    made = {method: make_method(method) for method in methods}
    train, reasons = bench.study.split(bench.seed).train, {}
    for method in methods:
        try:
            if not all(bench.folder.finished(run, method) for run in range(runs)):
                made.pop(method).check(trainer, train)
        except InputError as error:
            reasons[method] = str(error)
    return reasons


def _described(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"
