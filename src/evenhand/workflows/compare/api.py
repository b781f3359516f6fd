"""`evenhand.compare` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.metrics.harm import Limits
from evenhand.render.terminal import as_text
from evenhand.workflows.compare.report import comparison_page, comparison_view, save_comparison
from evenhand.workflows.compare.run import compare as run_comparison
from evenhand.workflows.compare.summary import Comparison, MethodSummary
from evenhand.workflows.compare.tables import results_frame, summary_frame
from evenhand.workflows.debias.api import study_of_arrays
from evenhand.workflows.experiment import model_for
from evenhand.workflows.inputs import GroupArguments, layout_of, several
from evenhand.workflows.result import Result, with_notes


@dataclass(frozen=True, repr=False)
class ComparisonResult(Result):
    comparison: Comparison

    @property
    def methods(self) -> dict[str, MethodSummary]:
        return {method.method: method for method in self.comparison.methods}

    def to_dict(self) -> dict[str, Any]:
        return self.comparison.to_dict()

    def table(self) -> pl.DataFrame:
        """A row for each method."""
        return summary_frame(self.comparison)

    def runs(self) -> pl.DataFrame:
        """A row for each method and run."""
        return results_frame(self.comparison)

    def to_html(self) -> str:
        return comparison_page(self.comparison)

    def __repr__(self) -> str:
        view = as_text(comparison_view(self.comparison))
        return with_notes(view, self.comparison.warnings)


def compare(
    texts: Any,
    labels: Any,
    groups: Any = None,
    *,
    methods: str | Sequence[str],
    out: str | Path,
    model: Any = None,
    runs: int = 10,
    folds: int | None = None,
    jobs: int | None = None,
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
) -> ComparisonResult:
    """`debias` for several methods and splits. Runs are kept in `out`, and resume from there."""
    specs, sources = several(methods), GroupArguments(groups, members, infer, terms)
    comparison = run_comparison(
        study_of_arrays(
            texts, labels, sources, layout_of(positive, gap, minority), split, split_by
        ),
        model_for(specs, model),
        specs,
        Path(out),
        runs=runs,
        folds=folds,
        seed=seed,
        limits=Limits(recall_budget, group_recall_budget),
        jobs=jobs,
    )
    save_comparison(comparison, Path(out))
    return ComparisonResult(comparison)
