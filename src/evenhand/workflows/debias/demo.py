"""The main job, on the bundled synthetic sample."""

from dataclasses import replace
from pathlib import Path

from evenhand.data.sample import synthetic_forum
from evenhand.io.writers import write_table
from evenhand.workflows.debias.api import DebiasResult, debias, run_folder, write_run

SAMPLE = "synthetic-forum.csv"
NOTICE = (
    "The data is synthetic: an invented forum, with a bias against its skaters planted in it. "
    "The figures say nothing about any real community."
)
# Few enough ambiguous comments that the bias can be undone within the recall limits, and enough
# rows for the test split to show it.
_ROWS, _AMBIGUOUS_SHARE = 12_000, 0.07


def run_demo(out: Path) -> DebiasResult:
    """Write the sample into `out`, and beside it a run that debiases a model of it."""
    with run_folder(out) as draft:
        write_table(synthetic_forum(_ROWS, _AMBIGUOUS_SHARE), draft / SAMPLE)
        run = debias(data=draft / SAMPLE, groups="community").run
        provenance = replace(run.provenance, source=SAMPLE)
        run = replace(run, provenance=provenance, warnings=(NOTICE, *run.warnings))
        write_run(run, draft)
    return DebiasResult(run)
