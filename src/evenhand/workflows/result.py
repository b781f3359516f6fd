"""What the results of the public functions share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from rich.console import RenderableType

from evenhand.report.document import Report
from evenhand.report.rates import ALL_ROWS
from evenhand.report.terminal import as_text, render_terminal
from evenhand.report.text import printable
from evenhand.stats.audit import Audit
from evenhand.stats.rates import ALL_RATES

_COUNTS = ("rows", "tp", "fp", "tn", "fn")


class Result(ABC):
    """It builds one Report, which the terminal, Markdown and the page all show."""

    if TYPE_CHECKING:
        # A field in some results, and a property in others.
        @property
        def warnings(self) -> Sequence[str]: ...

    @abstractmethod
    def table(self) -> pl.DataFrame:
        """Give the main figures. Call `.to_pandas()` on them for pandas."""

    @abstractmethod
    def _report(self, full: bool) -> Report:
        """Charts, long tables and whatever else is slow to make go only in the `full` report."""

    def to_markdown(self, full: bool = False) -> str:
        """Give the report as Markdown. With `full`, it has all the tables of the page."""
        from evenhand.report.markdown import render_markdown

        return render_markdown(self._report(full))

    def to_html(self) -> str:
        """Give the report as one self-contained page."""
        from evenhand.report.html import render_html

        return render_html(self._report(full=True))

    def __rich__(self) -> RenderableType:
        return render_terminal(self._report(full=False))

    def __repr__(self) -> str:
        notes = (f"Note: {printable(warning)}" for warning in self.warnings)
        return "\n".join([as_text(self.__rich__()), *notes])

    def _repr_html_(self) -> str:
        from evenhand.report.html import notebook_view

        return notebook_view(self.to_html())


def write_rates(table: pl.DataFrame, path: str | Path) -> list[str]:
    """In a file, an empty cell means undefined, so the row for all rows together gets a name."""
    from evenhand.io.writers import write_table

    return write_table(
        table.with_columns(pl.col("^(group|language)$").fill_null(ALL_ROWS)), Path(path)
    )


def rates_by_model(audits: Mapping[str, Audit | None]) -> pl.DataFrame:
    return pl.concat(
        rates_frame(audit).select(pl.lit(name).alias("model"), pl.all())
        for name, audit in audits.items()
        if audit
    )


def rates_frame(audit: Audit) -> pl.DataFrame:
    ends = {"": "value", "_low": "low", "_high": "high"}
    schema: dict[str, Any] = {"group": pl.String, **dict.fromkeys(_COUNTS, pl.Int64)}
    schema |= {rate + suffix: pl.Float64 for rate in ALL_RATES for suffix in ends}
    rows = [
        (
            name,
            *(getattr(rates, count) for count in _COUNTS),
            *(
                getattr(getattr(rates, rate), end, None)
                for rate in ALL_RATES
                for end in ends.values()
            ),
        )
        for name, rates in (*audit.groups.items(), (None, audit.overall))
    ]
    return pl.DataFrame(rows, schema, orient="row")
