"""The main job, on the bundled synthetic sample."""

from dataclasses import replace
from pathlib import Path

from evenhand.data.sample import synthetic_forum
from evenhand.groups.grouping import Grouping
from evenhand.io.writers import write_table
from evenhand.methods.registry import DEFAULT_METHOD
from evenhand.metrics.harm import Limits
from evenhand.models.trainers import DEFAULT_MODEL, make_trainer
from evenhand.workflows.debias.run import DebiasRun, debias
from evenhand.workflows.experiment import read_experiment
from evenhand.workflows.inputs import Layout

SAMPLE = "synthetic-forum.csv"
NOTICE = (
    "The data is synthetic: an invented forum, with a bias against its skaters planted in it. "
    "The figures say nothing about any real community."
)
# Few enough ambiguous comments that the bias can be undone within the recall limits, and enough
# rows for the test split to show it.
_ROWS, _AMBIGUOUS_SHARE = 12_000, 0.07


def run_demo(folder: Path) -> DebiasRun:
    """Write the sample into `folder`, and debias a model of it."""
    write_table(synthetic_forum(_ROWS, _AMBIGUOUS_SHARE), folder / SAMPLE)
    experiment = read_experiment(folder / SAMPLE, Layout(grouping=Grouping(group=("community",))))
    experiment = replace(experiment, source=SAMPLE, warnings=(NOTICE, *experiment.warnings))
    return debias(experiment, make_trainer(DEFAULT_MODEL), DEFAULT_METHOD, Limits(), seed=0)
