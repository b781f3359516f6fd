"""What the API returns: each result prints, converts and shows itself in a notebook."""

from abc import ABC, abstractmethod
from typing import Any

import polars as pl

from evenhand.metrics.audit import Audit
from evenhand.metrics.rates import RATES
from evenhand.render.html import notebook_view
from evenhand.render.text import printable

_COUNTS = ("rows", "tp", "fp", "tn", "fn")


class Result(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What the command writes as JSON."""

    @abstractmethod
    def table(self) -> pl.DataFrame:
        """The main figures. Use `.to_pandas()` on it for pandas."""

    @abstractmethod
    def to_html(self) -> str:
        """The self-contained report."""

    def _repr_html_(self) -> str:
        return notebook_view(self.to_html())


def with_notes(view: str, warnings: tuple[str, ...]) -> str:
    return "\n".join([view, *(f"Note: {printable(warning)}" for warning in warnings)])


def rates_frame(audit: Audit) -> pl.DataFrame:
    ends = {"": "value", "_low": "low", "_high": "high"}
    schema: dict[str, Any] = {"group": pl.String, **dict.fromkeys(_COUNTS, pl.Int64)}
    schema |= {rate + suffix: pl.Float64 for rate in RATES for suffix in ends}
    rows = [
        (
            name,
            *(getattr(rates, count) for count in _COUNTS),
            *(getattr(getattr(rates, rate), end, None) for rate in RATES for end in ends.values()),
        )
        for name, rates in (*audit.groups.items(), (None, audit.overall))
    ]
    return pl.DataFrame(rows, schema, orient="row")
