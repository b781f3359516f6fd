"""The obfuscation paper's tables, rerun."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evenhand.errors import InputError
from evenhand.groups.dialect import DIALECTS
from evenhand.workflows.compare.run import compare
from evenhand.workflows.compare.summary import Comparison, MethodSummary
from evenhand.workflows.reproduce.obfuscation_setup import ENCODERS, GUIDE_ROWS, Setup
from evenhand.workflows.reproduce.published import DIALECT_COUNTS, Published, published
from evenhand.workflows.reproduce.request import Request, chosen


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
        sides = {"toxic": data.is_positive, "harmless": ~data.is_positive}
        for (label, side), theirs in zip(sides.items(), DIALECT_COUNTS[dataset], strict=True):
            abstained, *ours = np.bincount(
                data.groups.codes[side] + 1, minlength=1 + len(DIALECTS)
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
        setup.study(dataset, classifier),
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
