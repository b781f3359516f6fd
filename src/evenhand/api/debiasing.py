"""evenhand.debias and evenhand.compare"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.api.arguments import GroupArguments, dataset_of, layout_of, several
from evenhand.api.results import ComparisonResult, DebiasResult
from evenhand.data.sequences import as_column, check_aligned
from evenhand.methods.registry import DEFAULT_METHOD
from evenhand.metrics.harm import Limits
from evenhand.models.trainers import make_trainer
from evenhand.reports.saving import save_comparison
from evenhand.workflows.compare.run import compare as run_comparison
from evenhand.workflows.debias import debias as run_debias
from evenhand.workflows.defaults import model_for
from evenhand.workflows.inputs import Layout, text_warnings
from evenhand.workflows.splitting import Study


def debias(
    texts: Any,
    labels: Any,
    groups: Any = None,
    *,
    model: Any = None,
    method: str = DEFAULT_METHOD,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    minority: Any = None,
    positive: Any = None,
    gap: str | None = None,
    split: Any = None,
    split_by: Any = None,
    seed: int = 0,
    recall_budget: float = 0.05,
    group_recall_budget: float = 0.10,
) -> DebiasResult:
    """Train a baseline and a debiased model, and judge the two on held-out rows.

    `model` is a spec or a scikit-learn text pipeline. Groups are given as for `audit`. `split`
    names each row's part, and rows with the same `split_by` value stay on one side.
    """
    trainer = make_trainer(model_for([method], model))
    sources = GroupArguments(groups, members, infer, terms)
    study = _study(texts, labels, sources, layout_of(positive, gap, minority), split, split_by)
    limits = Limits(recall_budget, group_recall_budget)
    return DebiasResult(run_debias(study, trainer, method, limits, seed))


def compare(
    texts: Any,
    labels: Any,
    groups: Any = None,
    *,
    methods: str | Sequence[str],
    out: str | Path,
    model: Any = None,
    runs: int = 10,
    folds: int | None = None,
    jobs: int | None = None,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    minority: Any = None,
    positive: Any = None,
    gap: str | None = None,
    split: Any = None,
    split_by: Any = None,
    seed: int = 0,
    recall_budget: float = 0.05,
    group_recall_budget: float = 0.10,
) -> ComparisonResult:
    """`debias` for several methods and splits. Runs are kept in `out`, and resume from there."""
    specs, sources = several(methods), GroupArguments(groups, members, infer, terms)
    comparison = run_comparison(
        _study(texts, labels, sources, layout_of(positive, gap, minority), split, split_by),
        model_for(specs, model),
        specs,
        Path(out),
        runs=runs,
        folds=folds,
        seed=seed,
        limits=Limits(recall_budget, group_recall_budget),
        jobs=jobs,
    )
    save_comparison(comparison, Path(out))
    return ComparisonResult(comparison)


def _study(
    texts: Any, labels: Any, groups: GroupArguments, layout: Layout, split: Any, split_by: Any
) -> Study:
    check_aligned({"texts": texts, "labels": labels, "split": split, "split_by": split_by})
    groups.require()
    data = dataset_of(texts, labels, groups, layout.positive)
    if split_by is not None:
        data = replace(data, together=as_column(split_by, "split_by").distinct()[1])
    return Study(
        data,
        layout.gap_for(data.scheme, data.groups),
        parts=None if split is None else as_column(split, "split"),
        warnings=(*data.groups.warnings, *text_warnings(data)),
    )
