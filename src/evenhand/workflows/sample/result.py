"""What `sample` gives."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.errors import counted
from evenhand.report.document import Report, Section, row_limit
from evenhand.workflows.result import Result
from evenhand.workflows.sample.forecast import Forecast, comparison_table, forecast_table


@dataclass(frozen=True, repr=False)
class SampleResult(Result):
    """The rows that `sample` picked, and how exact an audit of them is likely to be.

    Attributes
    ----------
    rows : polars.DataFrame
        The picked rows, in the order to label them, after any earlier ones. They have all their
        columns, their place in the log, their round, a weight and a stratum.
    positions : numpy.ndarray
        Where each of them stands in the log, counting from 0.
    weights : numpy.ndarray
        How many rows of the log each one stands for.
    strata : list of str
        Each one's stratum.
    columns : tuple of str
        The names of those two columns: "weight" and "stratum", unless the log has such columns.
    added : int
        How many of the rows are new. They come last.
    is_comparison : bool
        Whether they were picked to compare two classifiers.
    groups : dict of str to Forecast
        Each group's counts (`rows`, `flagged`, `picked`), and half the likely width of its
        intervals (`fpr_margin`, `recall_margin`). `random_fpr_margin` and `random_recall_margin`
        are those of a random sample of the same size, and `too_small` names the rates that are
        likely to rest on too few rows to judge. In a comparison, `changed` counts the rows whose
        decision changes, and `picked_changed` those of them that were picked.
    overall, in_no_group : Forecast
        The same for all rows together, and for the rows in no group: None if there are none.
    warnings : tuple of str
        Notes on the log, and on what a sample of this size cannot show.
    handouts : tuple of path
        The sheets and the files for Label Studio that were written. With any, the rows also have a
        column `sheet_id`.
    """

    rows: pl.DataFrame
    positions: Ints
    columns: tuple[str, str]
    added: int
    is_comparison: bool
    groups: dict[str, Forecast]
    overall: Forecast
    in_no_group: Forecast | None
    warnings: tuple[str, ...]
    handouts: tuple[Path, ...] = ()

    @property
    def weights(self) -> Floats:
        return self.rows[self.columns[0]].to_numpy()

    @property
    def strata(self) -> list[str]:
        return self.rows[self.columns[1]].to_list()

    def table(self) -> pl.DataFrame:
        """Give the picked rows, as `predict` gives its rows."""
        return self.rows

    def _report(self, full: bool) -> Report:
        tabulate = comparison_table if self.is_comparison else forecast_table
        table = tabulate(self.groups, self.in_no_group, self.overall, row_limit(full))
        title = "How exact will an audit of these rows be?"
        title = "Which rows will compare the two classifiers?" if self.is_comparison else title
        earlier = self.rows.height - self.added
        top_up = f"Kept the {counted(earlier, 'earlier row')}, and added {self.added:,} below them."
        section = Section(paragraphs=[top_up] if earlier else [], tables=[table])
        return Report(title, sections=[section], warnings=self.warnings)
