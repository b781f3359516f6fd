"""`evenhand.sweep` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import RenderableType

from evenhand.errors import InputError
from evenhand.io.shards import TextFormat
from evenhand.models.trainers import make_trainer
from evenhand.papers.rationales.sweep import Point, Sweep, run_sweep
from evenhand.papers.rationales.sweep_report import (
    brief_sweep_table,
    save_sweep,
    sweep_frame,
    sweep_page,
)
from evenhand.render.terminal import table_view
from evenhand.workflows.experiment import experiment_of, model_for
from evenhand.workflows.inputs import gather, refuse_clobbering, several
from evenhand.workflows.result import ReportedResult


@dataclass(frozen=True, repr=False)
class SweepResult(ReportedResult):
    """What each setting of a `sweep` costs and buys, on the validation rows.

    Attributes
    ----------
    points : list of Point
        The baseline, the control "scrub", and each setting. Each has its task `score`, its
        `gap`, its `leakage`, and the `method` to pass to `debias` for that model.
    warnings : tuple of str
        What to know before relying on the figures.
    sweep : Sweep
        Everything behind the report. Its fields may change between releases.
    """

    sweep: Sweep
    _file_warnings: tuple[str, ...] = ()

    @property
    def points(self) -> list[Point]:
        return self.sweep.points

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.sweep.warnings, *self._file_warnings)

    def to_dict(self) -> dict[str, Any]:
        return self.sweep.to_dict()

    def table(self) -> pl.DataFrame:
        """Give a row for each of `points`."""
        return sweep_frame(self.sweep)

    def to_html(self) -> str:
        return sweep_page(self.sweep)

    def __rich__(self) -> RenderableType:
        return table_view(brief_sweep_table(self.sweep))


def sweep(
    texts: Any = None,
    labels: Any = None,
    groups: Any = None,
    *,
    tolerance: float | Sequence[float] = (0.3, 0.7, 0.9),
    selection: float | Sequence[float] = (0.4, 0.7),
    method: str = "rationale,gamma=0.1",
    model: str | None = None,
    out: str | Path | None = None,
    data: Any = None,
    test: Any = None,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    minority: Any = None,
    positive: Any = None,
    label_threshold: float | None = None,
    gap: str | None = None,
    split: Any = None,
    split_by: Any = None,
    seed: int = 0,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> SweepResult:
    """Try the rationale method at several settings. It needs the `neural` extra.

    Everything is measured on the validation rows, so the test rows can still judge your pick.

    Parameters
    ----------
    texts, labels, groups, data, test, members, infer, terms, split, split_by, seed
        The data and how to split it, as for `debias`.
    tolerance : float or list of float, default (0.3, 0.7, 0.9)
        The tolerances to try. A lower one counts more words as sensitive.
    selection : float or list of float, default (0.4, 0.7)
        The shares of a text that the model may read.
    method : str, default "rationale,gamma=0.1"
        "rationale" or "rationale-probability", with its other options.
    model : str, optional
        "lstm", then any ",key=value".
    out : path, optional
        A folder for the report. It also keeps the models, so a sweep resumes from there.
    minority, positive, label_threshold, gap, encoding, delimiter
        As for `audit`.

    Returns
    -------
    SweepResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> from pathlib import Path
    >>> _ = Path("tiny.txt").write_text("thanks 0.1 0.2")  # word vectors, to stay offline
    >>> result = evenhand.sweep(
    ...     data=synthetic_forum(200), groups="community", tolerance=0.7, selection=0.5,
    ...     model="lstm,vectors=tiny.txt,hidden=8,epochs=1,min_steps=1",
    ... )
    >>> [point.tolerance for point in result.points]  # baseline, scrub, gamma 0, the setting
    [None, None, None, 0.7]
    """
    folder = None if out is None else Path(out)
    if folder is not None:
        refuse_clobbering([folder / "sweep.csv", folder / "sweep.json"], data, test)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give the name of a folder.")
    trainer = make_trainer(model_for([method], model))
    rows = {"texts": texts, "labels": labels, "split": split, "split_by": split_by}
    inputs = gather(data, rows, groups, members, infer, terms, TextFormat(encoding, delimiter))
    columns = inputs.columns("labels", positive, minority, gap, label_threshold)
    experiment = experiment_of(inputs, columns, test)
    grid, models = (several(tolerance), several(selection)), folder and folder / "sweep-models"
    swept = run_sweep(experiment, trainer, method, *grid, seed, models)
    return SweepResult(swept, tuple(save_sweep(swept, folder)) if folder else ())
