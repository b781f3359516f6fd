"""`evenhand.compare` and its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from rich.console import RenderableType

from evenhand.data.arguments import several
from evenhand.data.spec import DataSpec
from evenhand.io.files import locked_folder
from evenhand.methods.registry import model_for, with_budget
from evenhand.options import as_seed
from evenhand.parallel import on_ray
from evenhand.scan.experiment import read_experiment
from evenhand.stats.harm import Limits
from evenhand.workflows.compare.report import comparison_page, comparison_view, save_comparison
from evenhand.workflows.compare.run import compare as run_comparison
from evenhand.workflows.compare.summary import Comparison, MethodSummary
from evenhand.workflows.compare.tables import results_frame, summary_frame
from evenhand.workflows.options import COMPARE, CompareOptions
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


@COMPARE
def compare(
    texts: Any = None, labels: Any = None, groups: Any = None, **options: Unpack[CompareOptions]
) -> ComparisonResult:
    """Run `debias` for several methods on several splits, beside the controls.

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
    methods, out = with_budget(several(options["methods"]), options["budget"]), Path(options["out"])
    model = model_for(methods, options["model"])
    limits = Limits(options["recall_budget"], options["group_recall_budget"])
    with locked_folder(out):
        spec = DataSpec.of(options, texts=texts, labels=labels, groups=groups)
        experiment = read_experiment(spec, options["test"])
        with on_ray(options["ray"]):
            comparison = run_comparison(
                experiment,
                model,
                methods,
                out,
                runs=options["runs"],
                folds=options["folds"],
                seeds=options["seeds"],
                seed=as_seed(options["seed"]),
                limits=limits,
                jobs=options["jobs"],
            )
        return ComparisonResult(comparison, tuple(save_comparison(comparison, out)))
