"""`evenhand.compare` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import RenderableType

from evenhand.io.files import locked_folder
from evenhand.io.reader import TextFormat
from evenhand.parallel import on_ray
from evenhand.spelling import keywords
from evenhand.stats.harm import Limits
from evenhand.workflows.compare.report import comparison_page, comparison_view, save_comparison
from evenhand.workflows.compare.run import compare as run_comparison
from evenhand.workflows.compare.summary import Comparison, MethodSummary
from evenhand.workflows.compare.tables import results_frame, summary_frame
from evenhand.workflows.experiment import experiment_of, model_for, with_budget
from evenhand.workflows.inputs import Seed, as_seed, gather, several
from evenhand.workflows.result import ReportedResult


@dataclass(frozen=True, repr=False)
class ComparisonResult(ReportedResult):
    """What `compare` found.

    Attributes
    ----------
    methods : dict of str to MethodSummary
        For each method and control: its `outcome` over all runs, the mean `gap` and `overall`
        rates before and after, its `broken_limits`, and any `errors`.
    warnings : tuple of str
        What to know before relying on the figures.
    comparison : Comparison
        Everything behind the report. Its fields may change between releases.
    """

    comparison: Comparison
    _file_warnings: tuple[str, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.comparison.warnings, *self._file_warnings)

    @property
    def methods(self) -> dict[str, MethodSummary]:
        return {method.method: method for method in self.comparison.methods}

    def to_dict(self) -> dict[str, Any]:
        return self.comparison.to_dict()

    def table(self) -> pl.DataFrame:
        """Give a row for each method."""
        return summary_frame(self.comparison)

    def runs(self) -> pl.DataFrame:
        """Give a row for each method and run."""
        return results_frame(self.comparison)

    def to_html(self) -> str:
        return comparison_page(self.comparison)

    def __rich__(self) -> RenderableType:
        return comparison_view(self.comparison)


@keywords(methods="--method")
def compare(
    texts: Any = None,
    labels: Any = None,
    groups: Any = None,
    *,
    methods: str | Sequence[str],
    out: str | Path,
    model: Any = None,
    budget: int | None = None,
    runs: int = 10,
    folds: int | None = None,
    seeds: int = 1,
    jobs: int | None = None,
    ray: str | None = None,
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
    seed: Seed = 0,
    recall_budget: float = 0.05,
    group_recall_budget: float = 0.10,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> ComparisonResult:
    """Run `debias` for several methods on several splits, beside the controls.

    Parameters
    ----------
    texts, labels, groups, data, test, members, infer, terms, split, split_by
        The data and how to split it, as for `debias`.
    methods : str or list of str
        The methods' specs. The controls that bear on them are added.
    out : path
        The folder for the tables and the report. It also keeps each finished trial, so a
        comparison that was stopped, or that gains methods or runs, resumes from there.
    runs : int, default 10
        How many splits. Run `n` has the seed `seed + n`.
    folds : int, optional
        In place of `runs`: cross-validate, and also judge the folds' pooled predictions.
    seeds : int, default 1
        With `folds`: train each fold this many times. The pooled figures are then means over the
        seeds, and their intervals allow for the luck of training. Choose the number beforehand.
    jobs : int, optional
        How many processes. By default one a core, or one in all for an "hf:" model.
    ray : str, optional
        "local" or a cluster's address, to run each trial as a Ray task.
    model, budget, seed, recall_budget, group_recall_budget
        As for `debias`.
    minority, positive, label_threshold, gap, encoding, delimiter
        As for `audit`.

    Returns
    -------
    ComparisonResult

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> result = evenhand.compare(
    ...     data=synthetic_forum(400), groups="community", methods="reweigh",
    ...     runs=2, jobs=1, out="comparison",
    ... )
    >>> list(result.methods)
    ['reweigh', 'threshold', 'raw-false-positives']
    """
    specs = with_budget(several(methods), budget)
    model, limits = model_for(specs, model), Limits(recall_budget, group_recall_budget)
    with locked_folder(Path(out)):
        rows = {"texts": texts, "labels": labels, "split": split, "split_by": split_by}
        inputs = gather(data, rows, groups, members, infer, terms, TextFormat(encoding, delimiter))
        columns = inputs.columns("labels", positive, minority, gap, label_threshold)
        experiment = experiment_of(inputs, columns, test)
        with on_ray(ray):
            comparison = run_comparison(
                experiment,
                model,
                specs,
                Path(out),
                runs=runs,
                folds=folds,
                seeds=seeds,
                seed=as_seed(seed),
                limits=limits,
                jobs=jobs,
            )
        return ComparisonResult(comparison, tuple(save_comparison(comparison, Path(out))))
