"""evenhand debias"""

from typing import Annotated

from evenhand.cli import options as o
from evenhand.cli.console import say, show, warn


def debias(
    data: o.Data,
    out: o.OutFolder,
    method: Annotated[
        str | None, o.option("SPEC", "A method, then any `,key=value`. By default `auto`.")
    ] = None,
    model: o.ModelSpec = None,
    budget: o.Budget = None,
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
    """Train a baseline and a debiased model, and judge the two on held-out rows."""
    from evenhand.methods.registry import DEFAULT_METHOD
    from evenhand.metrics.harm import Limits
    from evenhand.models.trainers import make_trainer, require_savable
    from evenhand.reports.html import debias_page
    from evenhand.reports.terminal import debias_view
    from evenhand.workflows.debias import debias as run_debias
    from evenhand.workflows.defaults import model_for, with_budget
    from evenhand.workflows.run_folder import run_folder, write_run
    from evenhand.workflows.splitting import read_study

    (method,) = with_budget([method or DEFAULT_METHOD], budget)
    limits = Limits(recall_budget, group_recall_budget)
    trainer = make_trainer(model_for([method], model))
    require_savable(trainer)
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    with run_folder(out, [data, test, terms]) as draft:
        study = read_study(data, layout, test, split, split_by)
        run = run_debias(study, trainer, method, limits, seed)
        write_run(run, debias_page(run), draft)
    warn(run.warnings)
    show(debias_view(run))
    say(f"The report is {out / 'report.html'}, and the model is in {out / 'model'}.")
