"""evenhand compare"""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import options as o
from evenhand.cli.console import say, show, warn
from evenhand.errors import InputError


def compare(
    words: Annotated[list[str], typer.Argument(metavar="DATA", help=o.DATA_HELP)],
    out: Annotated[Path, o.option("DIR", "The folder to write. An earlier run there resumes.")],
    method: Annotated[list[str], o.option("SPEC...", "The methods. Controls are added.")],
    model: o.ModelSpec = None,
    budget: o.Budget = None,
    runs: o.Runs = 10,
    folds: Annotated[
        int | None, o.option("N", "In place of --runs: test on every row once, and pool.")
    ] = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    test: o.Test = None,
    split: o.Split = None,
    split_by: o.SplitBy = None,
    seed: o.Seed = 0,
    recall_budget: o.RecallBudget = 0.05,
    group_recall_budget: o.GroupRecallBudget = 0.10,
) -> None:
    """Compare methods over several splits, beside the controls."""
    from evenhand.metrics.harm import Limits
    from evenhand.reports.saving import save_comparison
    from evenhand.reports.terminal import comparison_view
    from evenhand.workflows.cluster import on_ray
    from evenhand.workflows.compare.run import compare as run_comparison
    from evenhand.workflows.defaults import model_for, with_budget
    from evenhand.workflows.splitting import read_study

    data, more_methods = _data_and_methods(words)
    methods = with_budget([*method, *more_methods], budget)
    limits = Limits(recall_budget, group_recall_budget)
    model = model_for(methods, model)
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    study = read_study(data, layout, test, split, split_by)
    with on_ray(ray):
        comparison = run_comparison(
            study, model, methods, out, runs=runs, seed=seed, limits=limits, jobs=jobs, folds=folds
        )
    warn([*comparison.warnings, *save_comparison(comparison, out)])
    show(comparison_view(comparison))
    say(f"The report is {out / 'report.html'}, and each run is a row of {out / 'results.csv'}.")


def _data_and_methods(words: list[str]) -> tuple[str, list[str]]:
    """An option takes one value, so the rest of `--method a b c` arrives beside DATA."""
    from evenhand.methods.registry import METHODS
    from evenhand.specs import Spec

    others = [word for word in words if Spec.parse(word).name not in METHODS]
    if others:
        data = max(others, key=lambda word: word.startswith("dataset:") or Path(word).exists())
        return data, [word for word in words if word != data]
    raise InputError(f"DATA is missing. Pass {o.DATA_HELP[0].lower()}{o.DATA_HELP[1:]}")
