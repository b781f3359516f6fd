"""The obfuscation paper's tables, with ours beside theirs."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal

from evenhand.errors import counted
from evenhand.groups.dialect import DIALECTS
from evenhand.reports.formats import UNDEFINED, percent, points, yes_no
from evenhand.reports.sheets import Sheet
from evenhand.reports.tables.comparison import difference_cell, reference
from evenhand.workflows.compare.summary import Change, MethodSummary
from evenhand.workflows.reproduce.obfuscation_setup import GUIDE_ROWS
from evenhand.workflows.reproduce.obfuscation_tables import DialectCounts, RerunTable
from evenhand.workflows.reproduce.sensitivity import Sensitivity

_COLUMNS = {
    "fpr_majority": "FPR majority",
    "fpr_minority": "FPR minority",
    "fpr_all": "FPR all",
    "f1_majority": "F1 majority",
    "f1_minority": "F1 minority",
    "f1_all": "F1 all",
}


def counts_sheet(counts: Sequence[DialectCounts]) -> Sheet:
    rows = [
        [
            f"{each.dataset}, {each.label}",
            *(
                f"{ours:,} ({theirs:,})"
                for ours, theirs in zip(each.ours, each.theirs, strict=True)
            ),
            f"{each.abstained:,}",
        ]
        for each in counts
    ]
    return Sheet(
        "Table 1", ["Tweets", *DIALECTS, "No dialect"], rows, "The paper's are in brackets."
    )


def bias_sheet(table: RerunTable) -> Sheet:
    rows = [
        [
            _title(name, method),
            _beside(method.paper.get("bias"), table.theirs.changes.get(name, {}).get("bias")),
            difference_cell(method.paper.get("bias")),
            _beside(method.overall.get("recall")),
            yes_no(method.viable)
            + (
                f" ({yes_no(table.theirs.is_viable(name))})" if name in table.theirs.changes else ""
            ),
            method.outcome or "failed",
        ]
        for name, method in table.rows.items()
    ]
    base = reference(table.comparison)
    bias = points(base.paper["bias"].before) if base and "bias" in base.paper else UNDEFINED
    note = (
        f"Means of {counted(base.runs if base else 0, 'run')}. The baseline's bias is {bias} "
        f"points (the paper's: {points(table.theirs.original['bias'])}). Percentages are changes "
        "from the baseline, and the paper's figures are in brackets. The change in points has its "
        "paired 95% interval."
    )
    header = ["Row", "Bias, %", "Bias, points", "Recall, %", "Viable", "Outcome"]
    return Sheet(f"{table.classifier} on {table.dataset}: bias", header, rows, note)


def columns_sheet(table: RerunTable) -> Sheet:
    theirs, base = table.theirs, reference(table.comparison)
    rows = [
        [
            _title(name, method),
            *(
                _beside(method.paper.get(column), theirs.changes.get(name, {}).get(column))
                for column in _COLUMNS
            ),
        ]
        for name, method in table.rows.items()
    ]
    if base and base.paper:
        rates = (
            f"{percent(base.paper[column].before)} ({percent(theirs.original[column])})"
            for column in _COLUMNS
        )
        rows.insert(0, ["Baseline", *rates])
    note = "Below the baseline, changes from it in percent. The paper's figures are in brackets."
    title = f"{table.classifier} on {table.dataset}: FPR and F1"
    return Sheet(title, ["Row", *_COLUMNS.values()], rows, note)


def viability_sheet(tables: Sequence[RerunTable], by: Literal["guide", "dataset"]) -> Sheet:
    cells: dict[str, list[tuple[RerunTable, str]]] = {}
    for table in tables:
        for row in (name for name in GUIDE_ROWS if name in table.rows and table.rows[name].runs):
            cells.setdefault(row if by == "guide" else table.dataset, []).append((table, row))
    cells["All"] = [cell for same in cells.values() for cell in same]
    header = [by.capitalize(), "Viable", "Bias, %", "Improved"]
    header += ["Viable in the paper", "Bias in the paper, %"]
    note = (
        "Each count is of table rows that were run here, and of the same rows in the paper. "
        "The bias is the mean change over the viable rows."
    )
    rows = [[name, *_viability(same)] for name, same in cells.items()]
    return Sheet(f"By {by}", header, rows, note)


def sensitivity_sheet(found: Sensitivity) -> Sheet:
    rows = [
        [
            f"{size:,}",
            f"{len(biases):,}",
            points(fmean(biases)),
            points(stdev(biases)) if len(biases) > 1 else UNDEFINED,
        ]
        for size, biases in found.biases.items()
    ]
    header = ["Rows added", "Subsets", "Mean test bias", "Standard deviation"]
    return Sheet(found.dataset, header, rows, "In points, on one split and with one seed.")


def _viability(cells: Sequence[tuple[RerunTable, str]]) -> list[str]:
    methods = [table.rows[row] for table, row in cells]
    ours = [method.paper["bias"].relative or 0.0 for method in methods if method.viable]
    theirs = [
        table.theirs.changes[row]["bias"] for table, row in cells if table.theirs.is_viable(row)
    ]
    improved = sum(method.outcome == "improved" for method in methods)

    def count_and_mean(changes: list[float]) -> list[str]:
        mean = points(fmean(changes), signed=True) if changes else UNDEFINED
        return [f"{len(changes)} of {len(cells)}", mean]

    return [*count_and_mean(ours), f"{improved} of {len(cells)}", *count_and_mean(theirs)]


def _title(name: str, method: MethodSummary) -> str:
    return f"{name.partition(',')[0]} (control)" if method.is_control else name


def _beside(ours: Change | None, theirs: float | None = None) -> str:
    relative = None if ours is None else ours.relative
    cell = UNDEFINED if relative is None else f"{100 * relative:+z.1f}"
    return cell if theirs is None else f"{cell} ({100 * theirs:+z.1f})"
