"""Rerunning the paper's tables, and its figure of bias against the number of added rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.groups.dialect import DIALECTS
from evenhand.metrics.harm import Limits
from evenhand.models.trainers import make_trainer
from evenhand.papers.obfuscation.methods import Obfuscate
from evenhand.papers.obfuscation.setup import (
    DIALECT_COUNTS,
    ENCODERS,
    GUIDE_ROWS,
    Published,
    Setup,
    published,
)
from evenhand.papers.reproduce import Request, chosen
from evenhand.specs import Spec
from evenhand.workflows.compare.folder import ComparisonFolder, Record
from evenhand.workflows.compare.run import TrialRunner, compare, default_jobs
from evenhand.workflows.compare.summary import Comparison, MethodSummary, value_of
from evenhand.workflows.debias.run import evaluate
from evenhand.workflows.parallel import in_parallel

# The sensitivity figure adds obfuscated rows in steps of this many.
STEP = 20


@dataclass(frozen=True)
class DialectCounts:
    dataset: str
    label: str
    ours: Sequence[int]
    """In the order of DIALECTS."""
    theirs: Sequence[int]
    abstained: int


@dataclass(frozen=True)
class RerunTable:
    """One of the paper's tables, run again here."""

    dataset: str
    classifier: str
    rows: dict[str, MethodSummary]
    """By the paper's name for the row. Controls and added methods go by their own."""
    theirs: Published
    comparison: Comparison
    folder: Path


def dataset_table(request: Request) -> list[DialectCounts]:
    setup, counts = Setup.of(request), []
    for dataset in setup.datasets:
        data = setup.tweets(dataset)
        masks = {"toxic": data.is_positive, "harmless": ~data.is_positive}
        for (label, mask), theirs in zip(masks.items(), DIALECT_COUNTS[dataset], strict=True):
            abstained, *ours = np.bincount(
                data.groups.codes[mask] + 1, minlength=1 + len(DIALECTS)
            ).tolist()
            counts.append(DialectCounts(dataset, label, ours, theirs, abstained))
    return counts


def mlp_tables(request: Request) -> list[RerunTable]:
    return _tables(request, ["mlp"])


def mlm_tables(request: Request) -> list[RerunTable]:
    return _tables(request, list(ENCODERS))


def guide_tables(request: Request) -> list[RerunTable]:
    """The obfuscation rows of every table, which the viability figures count."""
    rows = chosen(request.rows, GUIDE_ROWS, "--row")
    return _tables(replace(request, rows=rows), ["mlp", *ENCODERS])


def _tables(request: Request, offered: list[str]) -> list[RerunTable]:
    setup = Setup.of(request)
    tables = [
        _table(setup, dataset, classifier)
        for classifier in chosen(request.classifiers, offered, "--classifier")
        for dataset in setup.datasets
        if setup.rows(dataset, classifier)
    ]
    if not tables:
        raise InputError("The chosen tables have no such row. Choose another --row or --dataset.")
    return tables


def _table(setup: Setup, dataset: str, classifier: str) -> RerunTable:
    request, specs = setup.request, setup.rows(dataset, classifier)
    folder = request.out / f"{dataset}-{classifier}"
    comparison = compare(
        setup.experiment(dataset, classifier),
        setup.model(classifier),
        [*specs.values(), *request.methods],
        folder,
        runs=request.runs,
        seed=request.seed,
        jobs=request.jobs,
    )
    names = {spec: name for name, spec in reversed(specs.items())}
    rows = {names.get(each.method, each.method): each for each in comparison.methods}
    return RerunTable(dataset, classifier, rows, published(dataset, classifier), comparison, folder)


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
        experiment, model = setup.experiment(dataset, "mlp"), setup.model("mlp")
        runner = TrialRunner(experiment, model, Limits(), request.seed, folder)
        method = setup.method(GUIDE_ROWS["obf-tc"])
        jobs = default_jobs(model) if request.jobs is None else request.jobs
        figures.append(Sensitivity(dataset, bias_by_size(runner, method, request.runs, jobs)))
    return figures


def bias_by_size(
    runner: TrialRunner, method: str, subsets: int, jobs: int
) -> dict[int, list[float]]:
    """One split and one seed throughout, so that only the added rows differ."""
    obfuscate = Spec.parse(method).build(Obfuscate)
    runner.claim(make_trainer(runner.model))
    problem = runner.problem(0)
    added, _ = obfuscate.synthesise(problem, obfuscate.collect(problem))
    # There is only one subset that holds every row.
    samples = [(size, draw) for size in range(STEP, len(added), STEP) for draw in range(subsets)]
    samples.append((len(added), 0))
    tasks = [(runner, method, added, size, draw) for size, draw in samples]
    records = in_parallel("Retraining on subsets", _subset_trial, tasks, jobs)
    biases = {0: [value_of(records[0]["before"]["bias"])]}
    for (size, _), record in zip(samples, records, strict=True):
        biases.setdefault(size, []).append(value_of(record["after"]["bias"]))
    return biases


def _subset_trial(runner: TrialRunner, method: str, added: Dataset, size: int, draw: int) -> Record:
    name = f"{size} rows, draw {draw}, of {method}"
    if record := runner.folder.finished(0, name):
        return record
    problem = runner.problem(0)
    rows = np.random.default_rng([runner.seed, size, draw]).permutation(len(added))[:size]
    result = problem.retrain(problem.train.plus(added.take(np.sort(rows))))
    evaluation = evaluate(problem, result, runner.experiment.split(problem.seed).test)
    record = {"method": name, "run": 0, "seed": problem.seed, **evaluation.to_dict()}
    runner.folder.keep(record)
    return record
