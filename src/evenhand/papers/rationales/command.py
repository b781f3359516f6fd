"""evenhand sweep"""

from pathlib import Path
from typing import Annotated

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, say, show, warn
from evenhand.errors import InputError


def sweep(
    data: o.Data,
    out: Annotated[Path, o.option("DIR", "The folder to write. An earlier run there resumes.")],
    tolerance: Annotated[str, o.option("X,X", "The tolerances to try.")] = "0.3,0.7,0.9",
    selection: Annotated[str, o.option("X,X", "The selection rates to try.")] = "0.4,0.7",
    method: Annotated[
        str, o.option("SPEC", "`rationale` or `rationale-probability`, with its other options.")
    ] = "rationale,gamma=0.1",
    model: o.ModelSpec = None,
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
) -> None:
    """Try the rationale method at several settings, and plot what each costs and buys."""
    from evenhand.models.trainers import make_trainer
    from evenhand.papers.rationales.sweep import sweep as run_sweep
    from evenhand.papers.rationales.sweep_report import brief_sweep_table, save_sweep
    from evenhand.render.terminal import table_view
    from evenhand.workflows.experiment import model_for, read_experiment

    grid = _numbers(tolerance, "--tolerance"), _numbers(selection, "--selection")
    refuse_overwriting([out / "sweep.csv", out / "sweep.json"], [data, test])
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give the name of a folder.")
    trainer = make_trainer(model_for([method], model))
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    experiment = read_experiment(data, layout, test, split, split_by)
    swept = run_sweep(experiment, trainer, method, *grid, seed, out / "sweep-models")
    warn([*swept.warnings, *save_sweep(swept, out)])
    show(table_view(brief_sweep_table(swept)))
    say(f"The plots and examples are in {out / 'sweep.html'}.")


def _numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f'{flag} cannot be "{text}". Pass numbers, as in 0.5,0.7.') from error
