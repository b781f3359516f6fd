"""Methods on the pooled test rows of all folds."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from evenhand.errors import counted, listing
from evenhand.metrics.intervals import Estimate
from evenhand.reports.formats import UNDEFINED, points_cell
from evenhand.reports.sheets import Sheet, sentences
from evenhand.reports.tables.measures import share_cell
from evenhand.workflows.compare.folder import BASELINE

if TYPE_CHECKING:
    from evenhand.workflows.compare.pooled import Pooled
    from evenhand.workflows.compare.summary import Comparison


def pooled_sheet(pooled: "Pooled") -> Sheet:
    before = pooled.methods[BASELINE].scores.gap
    rows = [
        [
            name,
            *(share_cell(asdict(rate) if rate else None) for rate in (each.accuracy, each.f1)),
            points_cell(each.gap),
            "" if name == BASELINE else _change(before, each.gap),
        ]
        for name, each in ((name, method.scores) for name, method in pooled.methods.items())
    ]
    source = f"of {pooled.folds} folds, pooled" if pooled.folds > 1 else "of one split"
    note = sentences(
        "The 95% intervals allow for which rows were drawn, and not for the luck of training.",
        f"The minority is: {listing(pooled.minority)}." if pooled.minority else "",
    )
    header = ["Method", "Accuracy", "F1", "Gap, in points", "Change in the gap"]
    return Sheet(f"On the {counted(pooled.rows, 'test row')} {source}", header, rows, note)


def paired_sheet(pooled: "Pooled", reference: str) -> Sheet:
    rows = [
        [name, *(points_cell(each, signed=True) for each in vars(differences).values())]
        for name, method in pooled.methods.items()
        if (differences := method.against.get(reference))
    ]
    title = f"Each method less {'the baseline' if reference == BASELINE else reference}"
    note = "In points, with paired 95% intervals. One that holds zero could be noise."
    return Sheet(title, ["Method", "Accuracy", "F1", "Gap"], rows, note)


def pooled_sheets(comparison: "Comparison") -> list[Sheet]:
    """Where methods were probed, only the controls that were too bear on them."""
    if (pooled := comparison.pooled) is None:
        return []
    references = dict.fromkeys(name for each in pooled.methods.values() for name in each.against)
    shown = [name for name in references if name in (comparison.measures or references)]
    return [pooled_sheet(pooled), *(paired_sheet(pooled, name) for name in shown)]


def _change(before: Estimate | None, after: Estimate | None) -> str:
    if not (before and after and before.value):
        return UNDEFINED
    return f"{after.value / before.value - 1:+z.0%}"
