"""The main job on a synthetic forum: audit a model that is already in use, repair it, gate it."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.sample import scored_forum
from evenhand.io.writers import write_table
from evenhand.models.base import TrainedModel
from evenhand.models.linear import LinearTrainer
from evenhand.models.store import save_model
from evenhand.workflows.audit.api import audit
from evenhand.workflows.audit.result import AuditResult
from evenhand.workflows.gate.api import gate
from evenhand.workflows.gate.result import GateResult
from evenhand.workflows.repair.api import repair
from evenhand.workflows.repair.result import RepairResult
from evenhand.workflows.run import run_folder

LABELLED, NEWER, LIVE_MODEL = "synthetic-forum.csv", "test.jsonl", "baseline"
UNLABELLED = "synthetic-log.csv"
NOTICE = (
    "The data is synthetic: an invented forum, with a bias against its skaters planted in it. "
    "The figures say nothing about any real community."
)
_OLD_ROWS, _LABELLED_ROWS, _NEWER_ROWS = 4000, 4000, 2400


@dataclass(frozen=True)
class Demo:
    audit: AuditResult
    repair: RepairResult
    gate: GateResult


def run_demo(out: Path) -> Demo:
    """Write the live model and files of its traffic into `out`, and beside them its repair."""
    rows = scored_forum(_OLD_ROWS + _LABELLED_ROWS + _NEWER_ROWS + 500)
    rows = rows.drop("score").unique("text", keep="first", maintain_order=True)
    live = _trained_before_the_skaters_came(rows[:_OLD_ROWS])
    labelled = rows.slice(_OLD_ROWS, _LABELLED_ROWS)
    scores = live.scores(live.predict_proba(labelled["text"]))
    scored = labelled.with_columns(score=scores.round(4))
    newer = rows.tail(_NEWER_ROWS).rename({"community": "group"}).with_row_index("row", 1)
    with run_folder(out) as draft:
        found = audit(data=labelled, groups="community", model=live)
        repaired = _as_if_from_files(repair(data=labelled, groups="community", model=live))
        # The repair is saved first: it would refuse a folder that already holds a baseline.
        repaired.save(draft)
        save_model(live, draft / LIVE_MODEL)
        write_table(scored, draft / LABELLED)
        write_table(_as_logged(scored), draft / UNLABELLED)
        write_table(newer, draft / NEWER)
    gated = gate(data=newer, groups="group", before_model=live, after_model=repaired.model)
    assert isinstance(found, AuditResult)
    assert isinstance(gated, GateResult)
    return Demo(found, repaired, gated)


def _as_if_from_files(result: RepairResult) -> RepairResult:
    """With the names of the files that the demo writes, and the notice that they are synthetic."""
    run = result.run
    model = run.provenance.model | {"name": LIVE_MODEL}
    provenance = replace(run.provenance, source=LABELLED, model=model)
    warnings = NOTICE, *run.warnings
    return RepairResult(replace(run, provenance=provenance, warnings=warnings, notice=NOTICE))


def _as_logged(rows: pl.DataFrame) -> pl.DataFrame:
    """As they were before anyone labelled them, over four weeks."""
    day = pl.int_range(pl.len()) * 28 // pl.len()
    return rows.drop("label").with_columns(date=pl.date(2026, 2, 2) + pl.duration(days=day))


def _trained_before_the_skaters_came(rows: pl.DataFrame) -> TrainedModel:
    rows = rows.filter(pl.col("community") != "skaters")
    data = Dataset.of(rows["text"].to_list(), rows["label"].to_numpy(), LabelScheme((0, 1), (1,)))
    return LinearTrainer(balance="false").fit(data, data, seed=0)
