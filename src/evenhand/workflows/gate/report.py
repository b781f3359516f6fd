"""A gate's result, as Markdown for a pull request."""

from typing import TYPE_CHECKING

from evenhand.errors import counted
from evenhand.render.formats import interval, points
from evenhand.render.markdown import blocks, bullets, table_markdown
from evenhand.render.rates import brief_change_table

if TYPE_CHECKING:
    from evenhand.workflows.gate.run import GateRun


_MAX_GROUPS = 20
_MAX_ITEMS = 10
_PASSED = (
    "No group, nor the gap, is worse beyond noise. A pass does not show that the models are "
    "equally fair: a smaller change than these rows can detect would pass too."
)


def gate_markdown(run: "GateRun") -> str:
    ruling = run.ruling
    table = brief_change_table(run.before, run.after, ruling.checks, _MAX_GROUPS)
    return blocks(
        [
            f"## Fairness gate: {'passed' if ruling.passed else 'failed'}",
            _PASSED if ruling.passed else _listed(ruling.failures),
            _gap(run),
            table_markdown(table).rstrip(),
            *(
                ["Worse, but within noise:", _listed(ruling.within_noise)]
                if ruling.within_noise
                else []
            ),
            *(["Notes:", _listed([*run.warnings])] if run.warnings else []),
        ]
    )


def _gap(run: "GateRun") -> str:
    (before, after), rise = run.ruling.gaps, run.ruling.gap_rise
    if rise is None:
        return ""
    return (
        f"On {counted(run.after.overall.rows, 'row')}, the gap went from {points(before)} "
        f"to {points(after)} points (95% interval of the change: "
        f"{interval(rise, signed=True)})."
    )


def _listed(items: list[str]) -> str:
    more = len(items) - _MAX_ITEMS
    return bullets(
        [*items[:_MAX_ITEMS], *([f"And {more:,} more: the JSON report has all."] * (more > 0))]
    )
