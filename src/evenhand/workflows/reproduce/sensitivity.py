"""The obfuscation paper's Figure 4: the bias, as more obfuscated false positives are added."""

from dataclasses import dataclass

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.methods.obfuscation.method import Obfuscate
from evenhand.metrics.harm import Limits
from evenhand.models.trainers import make_trainer
from evenhand.specs import Spec
from evenhand.workflows.compare.folder import ComparisonFolder, Record
from evenhand.workflows.compare.run import Bench, default_jobs
from evenhand.workflows.compare.summary import value_of
from evenhand.workflows.debias import evaluate
from evenhand.workflows.parallel import in_parallel
from evenhand.workflows.reproduce.obfuscation_setup import GUIDE_ROWS, Setup
from evenhand.workflows.reproduce.request import Request

STEP = 20


@dataclass(frozen=True)
class Sensitivity:
    dataset: str
    biases: dict[int, list[float]]
    """The test bias of each subset, by its size. Size 0 is the baseline."""


def sensitivity_figures(request: Request) -> list[Sensitivity]:
    """`request.runs` is the number of subsets of each size."""
    if request.runs < 1:
        raise InputError(f"--runs is {request.runs}. Pass 1 or more.")
    setup, figures = Setup.of(request), []
    for dataset in setup.datasets:
        folder = ComparisonFolder(request.out / f"{dataset}-sensitivity")
        study, model = setup.study(dataset, "mlp"), setup.model("mlp")
        bench = Bench(study, model, Limits(), request.seed, folder)
        method = setup.method(GUIDE_ROWS["obf-tc"])
        jobs = default_jobs(model) if request.jobs is None else request.jobs
        figures.append(Sensitivity(dataset, bias_by_size(bench, method, request.runs, jobs)))
    return figures


def bias_by_size(bench: Bench, method: str, subsets: int, jobs: int) -> dict[int, list[float]]:
    """One split and one seed throughout, so that only the added rows differ."""
    obfuscate = Spec.parse(method).build(Obfuscate)
    bench.claim(make_trainer(bench.model))
    problem = bench.problem(0)
    added, _ = obfuscate.synthesise(problem, obfuscate.collect(problem))
    # There is only one subset that holds every row.
    draws = [(size, draw) for size in range(STEP, len(added), STEP) for draw in range(subsets)]
    draws.append((len(added), 0))
    tasks = [(bench, method, added, size, draw) for size, draw in draws]
    records = in_parallel("Retraining on subsets", _subset_trial, tasks, jobs)
    biases = {0: [value_of(records[0]["before"]["bias"])]}
    for (size, _), record in zip(draws, records, strict=True):
        biases.setdefault(size, []).append(value_of(record["after"]["bias"]))
    return biases


def _subset_trial(bench: Bench, method: str, added: Dataset, size: int, draw: int) -> Record:
    name = f"{size} rows, draw {draw}, of {method}"
    if record := bench.folder.finished(0, name):
        return record
    problem = bench.problem(0)
    rows = np.random.default_rng([bench.seed, size, draw]).permutation(len(added))[:size]
    result = problem.retrain(problem.train.plus(added.take(np.sort(rows))))
    evaluation = evaluate(problem, result, bench.study.split(problem.seed).test)
    record = {"method": name, "run": 0, "seed": problem.seed, **evaluation.to_dict()}
    bench.folder.keep(record)
    return record
