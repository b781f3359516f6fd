"""`evenhand.debias` and its result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.io.sequences import as_column, check_aligned
from evenhand.methods.registry import DEFAULT_METHOD
from evenhand.metrics.audit import Audit
from evenhand.metrics.harm import Limits
from evenhand.metrics.verdict import Verdict
from evenhand.models.base import TrainedModel
from evenhand.models.trainers import make_trainer
from evenhand.render.terminal import as_text
from evenhand.workflows.debias.folder import run_folder, write_run
from evenhand.workflows.debias.report import debias_page, debias_view
from evenhand.workflows.debias.run import DebiasRun
from evenhand.workflows.debias.run import debias as run_debias
from evenhand.workflows.experiment import ExperimentData, model_for
from evenhand.workflows.inputs import GroupArguments, Layout, dataset_of, layout_of, text_warnings
from evenhand.workflows.result import Result, rates_frame, with_notes


@dataclass(frozen=True, repr=False)
class DebiasResult(Result):
    run: DebiasRun

    @property
    def model(self) -> TrainedModel:
        return self.run.result.model

    @property
    def baseline(self) -> TrainedModel:
        return self.run.baseline

    @property
    def before(self) -> Audit:
        return self.run.evaluation.before

    @property
    def after(self) -> Audit:
        return self.run.evaluation.after

    @property
    def verdict(self) -> Verdict:
        return self.run.evaluation.verdict

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.warnings

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand debias --out` writes."""
        with run_folder(Path(folder)) as draft:
            write_run(self.run, self.to_html(), draft)

    def to_dict(self) -> dict[str, Any]:
        return self.run.to_dict()

    def table(self) -> pl.DataFrame:
        """An audit's table for each of the models "before", "after" and "threshold"."""
        control = self.run.evaluation.control
        audits = {"before": self.before, "after": self.after, "threshold": control}
        return pl.concat(
            rates_frame(audit).select(pl.lit(name).alias("model"), pl.all())
            for name, audit in audits.items()
            if audit
        )

    def to_html(self) -> str:
        return debias_page(self.run)

    def __repr__(self) -> str:
        return with_notes(as_text(debias_view(self.run)), self.warnings)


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
    experiment = study_of_arrays(
        texts, labels, sources, layout_of(positive, gap, minority), split, split_by
    )
    limits = Limits(recall_budget, group_recall_budget)
    return DebiasResult(run_debias(experiment, trainer, method, limits, seed))


def study_of_arrays(
    texts: Any, labels: Any, groups: GroupArguments, layout: Layout, split: Any, split_by: Any
) -> ExperimentData:
    check_aligned({"texts": texts, "labels": labels, "split": split, "split_by": split_by})
    groups.require()
    data = dataset_of(texts, labels, groups, layout.positive)
    if split_by is not None:
        data = replace(data, together=as_column(split_by, "split_by").distinct()[1])
    return ExperimentData(
        data,
        layout.gap_for(data.scheme, data.groups),
        parts=None if split is None else as_column(split, "split"),
        warnings=(*data.groups.warnings, *text_warnings(data)),
    )
