"""What `sample` gives."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.errors import counted, listing
from evenhand.report.document import Figure, Finding, Report, Section, row_limit, sentences
from evenhand.report.formats import points
from evenhand.stats.audit import quoted
from evenhand.stats.intervals import Estimate
from evenhand.workflows.result import Result
from evenhand.workflows.sample.forecast import Forecast, comparison_table, forecast_table

_CHARTED = 6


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
        heading = "The rows that change" if self.is_comparison else "How exact each rate will be"
        # The command line prints the next command itself, with the names of the user's files.
        then = "gate" if self.is_comparison else "audit"
        step = f'Label the rows from the top down, in a column "label". Then run `evenhand {then}`.'
        return Report(
            "Which rows should be labelled?",
            sections=[Section(heading * full, tables=[table], is_open=True)],
            finding=self._finding(full),
            warnings=self.warnings,
            next_steps=[step] if full else [],
        )

    def _finding(self, full: bool) -> Finding:
        overall, earlier = self.overall, self.rows.height - self.added
        top_up = f"Kept the {counted(earlier, 'earlier row')}, and added {self.added:,} below them."
        answer = "Their labels will show how often the classifier is wrong about each group."
        certainty = (
            "Overall, they should give the share of harmless texts flagged to within "
            f"{points(overall.fpr_margin)} points, and of abuse caught to within "
            f"{points(overall.recall_margin)}."
        )
        lacking = [quoted(name) for name, each in self.groups.items() if "fpr" in each.too_small]
        who = f"Likely to have too few labels to judge: {listing(lacking, 3)}." * bool(lacking)
        if self.is_comparison:
            answer = "Their labels will show which classifier is right where the two differ."
            changed = counted(overall.changed, "row")
            certainty, who = (
                f"It holds {overall.picked_changed:,} of the {changed} that change.",
                "",
            )
        return Finding(
            f"{counted(self.added, 'row')} to label",
            "neutral",
            answer=sentences(top_up * bool(earlier), answer),
            who=who,
            certainty=certainty,
            volume=f"The sample stands for all {counted(overall.rows, 'row')} of the log.",
            chart=self._chart() if full else None,
        )

    def _chart(self) -> Figure | None:
        from evenhand.report.charts.intervals import Bar, Row, interval_chart

        most = sorted(self.groups.items(), key=lambda each: -each[1].picked)[:_CHARTED]
        rows = [
            Row(
                name,
                [Bar("Picked", Estimate(*[each.picked] * 3), f"{each.picked:,} of {each.rows:,}")],
            )
            for name, each in most
        ]
        title = "Rows picked, in the groups that have the most"
        return interval_chart(title, rows, tick="{:,.0f}".format) if rows else None
