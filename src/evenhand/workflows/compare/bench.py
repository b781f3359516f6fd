"""One trial of one method, as a worker runs it."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from evenhand.data.dataset import Dataset
from evenhand.data.splits import Split
from evenhand.errors import InputError, first_line
from evenhand.methods.base import MethodResult, Problem
from evenhand.methods.registry import make_method
from evenhand.methods.shelf import Shelf
from evenhand.metrics.harm import Limits
from evenhand.models.base import Trainer
from evenhand.models.store import is_model_folder, load_model, save_model
from evenhand.models.trainers import make_trainer
from evenhand.workflows import cluster
from evenhand.workflows.compare.folder import SETTINGS, ComparisonFolder, Record
from evenhand.workflows.compare.folds import fold_split
from evenhand.workflows.debias import evaluate, pose
from evenhand.workflows.measures import measure_reading
from evenhand.workflows.splitting import Study


@dataclass(frozen=True)
class Bench:
    """All that a worker needs. Run `n` splits and trains with the seed `seed + n`."""

    study: Study
    model: Any
    """A spec, or a scikit-learn pipeline."""
    limits: Limits
    seed: int
    folder: ComparisonFolder
    folds: int | None = None
    """With folds, `seed` deals them once, and run `n` tests on fold `n`."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker gets paths and specs, and reads the rows for itself."""
        rest = self.model, self.limits, self.seed, self.folder, self.folds
        if cluster.is_joined() and self.study.recipe:
            return _read_again, (self.study.recipe, self._digest, *rest)
        return Bench, (self.study, *rest)

    @cached_property
    def _digest(self) -> str:
        return self.study.digest()

    def split(self, run: int) -> Split:
        if self.folds is None:
            return self.study.split(self.seed + run)
        return fold_split(self.study, self.folds, run, self.seed)

    def problem(self, run: int) -> Problem:
        """The run's problem. Its baseline is trained once, and then read from the folder."""
        split, path = self.split(run), self.folder.baseline(run)
        # Custom types in a saved baseline are those of the pipeline that the user just passed.
        is_own_code = not isinstance(self.model, str) or self.model.startswith("python:")
        saved = load_model(path, trust=is_own_code) if is_model_folder(path) else None
        trainer, gap = make_trainer(self.model), self.study.gap
        problem = pose(
            trainer, split.train, split.validation, gap, self.limits, self.seed + run, saved
        )
        if saved is None:
            save_model(problem.baseline, path)
        return replace(problem, shelf=Shelf(self.folder.shelf(run)))

    def prepare(self, run: int) -> None:
        self.problem(run)

    def trial(self, run: int, method: str) -> Record:
        problem, started = self.problem(run), time.perf_counter()
        record: Record = {"method": method, "run": run, "seed": problem.seed}
        try:
            chosen, test = make_method(method), self.split(run).test
            result = chosen.apply(problem)
            evaluation = evaluate(problem, result, test)
            record |= evaluation.to_dict()
            record |= {"diagnostics": result.diagnostics, "seconds": time.perf_counter() - started}
            record["warnings"] = list(result.warnings)
            if chosen.probed:
                record["measures"] = self._measures(run, problem, result, test)
            if self.folds or run == 0:
                before, after = (each.classes.tolist() for each in evaluation.decisions)
                record["predictions"] = {"before": before, "after": after}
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
                "folds": self.folds,
            }
        )

    def _measures(self, run: int, problem: Problem, result: MethodResult, test: Dataset) -> Record:
        def measured(each: MethodResult) -> Record:
            return measure_reading(each, problem.train, test).to_dict()

        baseline = MethodResult(problem.baseline)
        before = self.folder.baseline_measures(run, lambda: measured(baseline))
        return {"before": before, "after": measured(result)}


def _read_again(recipe: Callable[[], Study], digest: str, *rest: Any) -> Bench:
    bench = Bench(recipe(), *rest)
    if bench.study.digest() != digest or not (bench.folder.path / SETTINGS).exists():
        raise InputError(
            f"A Ray node does not see the same {bench.study.source} and {bench.folder.path} as "
            "this machine. Keep both on a disk that every node shares."
        )
    return bench


def _described(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"
