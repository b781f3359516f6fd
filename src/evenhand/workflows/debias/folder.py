"""The folder that `debias` writes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import polars as pl

from evenhand.data.dataset import Dataset
from evenhand.io.files import refuse_replacing, staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.models.store import is_model_folder, save_model
from evenhand.workflows.debias.report import debias_page
from evenhand.workflows.debias.run import DebiasRun
from evenhand.workflows.new_columns import beside, group_columns

_MODELS = ("baseline", "model")
_FILES = ("report.json", "report.html", "test.jsonl", "training.jsonl", "edits.jsonl")


@contextmanager
def run_folder(folder: Path, inputs: Sequence[str | Path | None] = ()) -> Iterator[Path]:
    """Yield a draft that replaces an earlier run only when the block succeeds.

    Enter it before training, so that a folder that cannot be used is found out at once.
    """
    holds_a_run = _holds_a_run(folder)
    for path in (folder / name for name in (*_MODELS, *_FILES)):
        is_ours = is_model_folder(path) if path.name in _MODELS else holds_a_run
        refuse_replacing(path, inputs, is_ours, "debias")
    with staged_folder(folder, stale=_FILES) as draft:
        yield draft


def write_run(run: DebiasRun, draft: Path) -> None:
    save_model(run.baseline, draft / "baseline")
    save_model(run.result.model, draft / "model")
    write_json(draft / "report.json", run.to_dict())
    write_text(draft / "report.html", debias_page(run))
    test, _ = beside(_rows(run.test), group_columns(run.test.groups))
    write_table(test, draft / "test.jsonl")
    if (training := run.result.training) is not None:
        extras = pl.Series("weight", training.weights), pl.Series("origin", training.origins)
        write_table(_rows(training).with_columns(extras), draft / "training.jsonl")
    if run.result.edits:
        lines = (json.dumps(asdict(edit)) + "\n" for edit in run.result.edits)
        write_text(draft / "edits.jsonl", "".join(lines))


def _rows(data: Dataset) -> pl.DataFrame:
    labels = data.scheme.decode(data.labels)
    return pl.DataFrame({"row": data.rows, "text": data.texts, "label": labels})


def _holds_a_run(folder: Path) -> bool:
    try:
        return {"schema", "verdict"} <= set(json.loads((folder / "report.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return is_model_folder(folder / "model")
