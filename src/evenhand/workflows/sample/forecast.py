"""How wide an audit's intervals are likely to be, once the sample is labelled."""

from dataclasses import dataclass

import numpy as np
from rich.console import RenderableType

from evenhand.arrays import Bools
from evenhand.metrics.intervals import proportion
from evenhand.render.formats import percent, points
from evenhand.render.table import ReportTable, sentences
from evenhand.render.terminal import MAX_TERMINAL_ROWS, table_view
from evenhand.workflows.sample.plan import Cells, Plan


@dataclass(frozen=True)
class Forecast:
    """For one group. A margin is half the width of a 95% interval."""

    rows: int
    flagged: int
    picked: int
    fpr_margin: float
    recall_margin: float
    random_fpr_margin: float
    """With a random sample of the same size."""
    random_recall_margin: float


def forecast(cells: Cells, plan: Plan, patterns: Bools, picked: int) -> Forecast:
    """For the rows that have one of these patterns, if the guessed risks were the true ones."""
    inside = patterns[cells.pattern]
    rows, flagged, stratum = cells.rows[inside], cells.flagged[inside], plan.stratum[inside]
    planned, random = [], []
    for rate in ("fpr", "recall"):
        counted = rows * cells.share_in(rate)[inside]
        total = counted.sum()
        value = (counted[flagged].sum() + 0.5) / (total + 1)
        pulls = (flagged - value) / total
        mean, square = (
            np.bincount(stratum, counted * pulls**power, len(plan.rows)) / plan.rows
            for power in (1, 2)
        )
        variance = plan.rows * plan.weights @ (square - mean**2)
        planned.append(_margin(value, value * (1 - value) / variance))
        random.append(_margin(value, total * plan.picked.sum() / plan.rows.sum()))
    return Forecast(int(rows.sum()), int(rows[flagged].sum()), picked, *planned, *random)


def _margin(rate: float, rows: float) -> float:
    estimate = proportion(rate * rows, rows)
    assert estimate is not None
    return (estimate.high - estimate.low) / 2


def forecast_view(
    groups: dict[str, Forecast], in_no_group: Forecast | None, overall: Forecast
) -> RenderableType:
    shown = sorted(groups.items(), key=lambda item: -item[1].rows)[:MAX_TERMINAL_ROWS]
    shown += [("(no group)", in_no_group)] if in_no_group else []
    rows = [
        [
            name,
            f"{each.rows:,}",
            percent(each.flagged / each.rows),
            f"{each.picked:,}",
            f"{points(each.fpr_margin)} ({points(each.random_fpr_margin)})",
            f"{points(each.recall_margin)} ({points(each.random_recall_margin)})",
        ]
        for name, each in [*shown, ("(all)", overall)]
    ]
    note = sentences(
        "± is half the likely width of the 95% interval, in points. In brackets is that of a "
        "random sample of the same size. Both are rough, since they guess the labels.",
        f"The largest {MAX_TERMINAL_ROWS} of {len(groups):,} groups are shown."
        * (len(groups) > MAX_TERMINAL_ROWS),
    )
    header = ["Group", "Rows", "Flagged", "Picked", "FPR ±", "Recall ±"]
    return table_view(ReportTable("", header, rows, note))
