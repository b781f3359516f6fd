"""How wide an audit's intervals are likely to be, once the sample is labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.arrays import numbered
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.report.document import ReportTable, sentences
from evenhand.report.formats import percent, points
from evenhand.report.rates import ALL_ROWS, IN_NO_GROUP
from evenhand.stats.counts import MIN_ROWS, ContingencyTable, with_totals
from evenhand.stats.intervals import Estimate, proportion
from evenhand.workflows.sample.rounds import Sample

RATES = ("fpr", "recall")

_UNKNOWN = Estimate(0.5, 0.0, 1.0)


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
    too_small: tuple[str, ...]
    """The rates that are likely to rest on too few rows to judge."""
    changed: int = 0
    """In a comparison: the rows whose decision changes at any tier, and how many were picked."""
    picked_changed: int = 0


def forecasts(names: Sequence[str], sample: Sample) -> list[Forecast]:
    """For each group, the rows in no group, and all rows: an audit of the guessed labels."""
    cells, table = sample.cells, ContingencyTable.of(_guessed(names, sample))
    planned = [table.effective(rate).estimates() for rate in RATES]
    # The table's weights add up to the sample's size, as the rows of a random sample would.
    fractions = map(table.confusion()[0].fraction, RATES)
    random = [list(map(proportion, *fraction)) for fraction in fractions]
    worth = {rate: table.effective_rows(rate) for rate in RATES}
    picked = np.bincount(sample.cell_of, minlength=len(cells))
    kinds = cells.rows, cells.rows * cells.flagged, picked
    kinds_changed = cells.rows * cells.changed, picked * cells.changed
    counts = np.array([*map(cells.by_pattern, (*kinds, *kinds_changed))])
    found = []
    for at, inside in enumerate(with_totals(cells.patterns).T):
        rows, flagged, taken, changed, taken_changed = map(int, counts[:, inside].sum(axis=1))
        fpr, recall, *others = (_margin(each[at] or _UNKNOWN) for each in (*planned, *random))
        too_small = tuple(rate for rate in RATES if worth[rate][at] < MIN_ROWS)
        margins = fpr, recall, others[0], others[1]
        found.append(Forecast(rows, flagged, taken, *margins, too_small, changed, taken_changed))
    return found


def _guessed(names: Sequence[str], sample: Sample) -> Predictions:
    """Each picked row twice: the share of it that is guessed harmless, and then the rest."""
    cells, twice = sample.cells, np.tile(sample.cell_of, 2)
    strata = np.tile(numbered(sample.strata), 2)
    risk = cells.risk[sample.cell_of]
    shares: Any = np.concatenate([1 - risk, risk])
    return Predictions(
        LabelScheme((0, 1), (1,)),
        np.repeat([0, 1], len(risk)),
        cells.flagged[twice].astype(np.int64),
        Membership(tuple(names), cells.patterns, cells.pattern[twice]),
        counts=shares,
        weights=np.tile(sample.weights, 2),
        strata=strata,
    )


def _margin(estimate: Estimate) -> float:
    return (estimate.high - estimate.low) / 2


def forecast_table(
    groups: dict[str, Forecast], in_no_group: Forecast | None, overall: Forecast, limit: int
) -> ReportTable:
    shown, cut_short = _largest(groups, in_no_group, overall, limit)
    rows = [
        [
            name,
            f"{each.rows:,}",
            percent(each.flagged / each.rows),
            f"{each.picked:,}",
            f"{points(each.fpr_margin)} ({points(each.random_fpr_margin)})",
            f"{points(each.recall_margin)} ({points(each.random_recall_margin)})",
        ]
        for name, each in shown
    ]
    note = sentences(
        "± is half the likely width of the 95% interval, in points. In brackets is that of a "
        "random sample of the same size. Both are rough, since they guess the labels.",
        cut_short,
    )
    header = ["Group", "Rows", "Flagged", "Picked", "FPR ±", "Recall ±"]
    return ReportTable("", header, rows, note)


def comparison_table(
    groups: dict[str, Forecast], in_no_group: Forecast | None, overall: Forecast, limit: int
) -> ReportTable:
    shown, cut_short = _largest(groups, in_no_group, overall, limit)
    rows = [
        [name, *(f"{n:,}" for n in (each.rows, each.changed, each.picked, each.picked_changed))]
        for name, each in shown
    ]
    note = sentences(
        "Only the rows whose decision changes carry the difference between the two. The gate needs "
        "the others to know how many rows are harmless, and how many should be flagged.",
        cut_short,
    )
    return ReportTable("", ["Group", "Rows", "Changed", "Picked", "Picked and changed"], rows, note)


def _largest(
    groups: dict[str, Forecast], in_no_group: Forecast | None, overall: Forecast, limit: int
) -> tuple[list[tuple[str, Forecast]], str]:
    """A table's lines, and a note if some groups have none."""
    shown = sorted(groups.items(), key=lambda item: -item[1].rows)[:limit]
    shown += [(IN_NO_GROUP, in_no_group)] if in_no_group else []
    note = f"The largest {limit} of {len(groups):,} groups are shown." * (len(groups) > limit)
    return [*shown, (ALL_ROWS, overall)], note
