"""What moving a threshold does to the false positives, the gap and the recall."""

import math
from collections.abc import Callable
from statistics import fmean
from typing import TYPE_CHECKING

from evenhand.errors import listing
from evenhand.metrics.audit import Audit
from evenhand.metrics.intervals import Estimate
from evenhand.reports.charts.curves import Trace, curve_chart
from evenhand.reports.charts.scales import points_tick
from evenhand.reports.charts.svg import CONTRAST, PRIMARY, Style
from evenhand.reports.pages.page import Section
from evenhand.reports.pages.rates import STYLES
from evenhand.reports.tables.debias import BASELINE, NEW_MODEL, models_of
from evenhand.reports.tables.groups import ALL_ROWS
from evenhand.workflows.evidence import Curve

if TYPE_CHECKING:
    from evenhand.workflows.debias import DebiasRun

_THRESHOLD = (
    "A classifier flags a text whose score passes a threshold. Raising the threshold flags fewer "
    "harmless texts, and catches fewer of those that should be flagged."
)
_CAPTION = (
    "Lines follow the threshold as it moves. Marks, which can cover each other, show the "
    "thresholds in use."
)


def audit_trade_off(audit: Audit, curve: Curve | None) -> Section | None:
    if curve is None or not (audit.overall.recall and audit.overall.fpr):
        return None
    traces = [_trace(ALL_ROWS, PRIMARY, audit, curve, "fpr")]
    if _has_sides(audit):
        minority = f"Minority ({listing(audit.minority, 3)})"
        traces = [
            _trace(minority, CONTRAST, audit, curve, "minority_fpr"),
            _trace("Other groups", PRIMARY, audit, curve, "majority_fpr"),
        ]
    title = "False positive rate against overall recall"
    figure = curve_chart(title, traces, "False positive rate", _CAPTION)
    return Section("What would another threshold do?", [_THRESHOLD], [figure])


def debias_trade_off(run: "DebiasRun") -> Section | None:
    before = run.evaluation.before
    if not (run.curves and before.overall.recall and before.overall.fpr):
        return None
    curves = {BASELINE: run.curves["before"], NEW_MODEL: run.curves["after"]}
    models = models_of(run.evaluation)

    def traces(measure: str) -> list[Trace]:
        return [
            _trace(name, STYLES[name], audit, curves.get(name), measure)
            for name, audit in models.items()
        ]

    whose, measure = (
        ("The minority's", "minority_fpr") if _has_sides(before) else ("Overall", "fpr")
    )
    title = f"{whose} false positive rate against recall"
    figures = [curve_chart(title, traces(measure), "False positive rate", _CAPTION)]
    if before.gap and before.gap_kind == "fpr":
        title, caption = "The gap against recall", "Lower, and further right, is better."
        figures.append(curve_chart(title, traces("gap"), "Gap, in points", caption, points_tick))
    paragraphs = [_THRESHOLD, _control_in_words(run) if len(models) > 1 else ""]
    return Section("Would moving the threshold do as well?", paragraphs, figures)


def _control_in_words(run: "DebiasRun") -> str:
    return (
        "That can shrink a gap with no method at all. The threshold control is the baseline with "
        f"its threshold set to {run.evaluation.control_threshold:.4g}, where it has the new "
        "model's recall on the validation rows. The method has earned something only if its gap "
        "is smaller than the control's, beyond noise."
    )


def _has_sides(audit: Audit) -> bool:
    return audit.gap_kind == "fpr" and audit.bias is not None


def _side_mean(audit: Audit, is_minority: bool) -> float:
    groups = audit.groups.items()
    return fmean(g.fpr.value for n, g in groups if g.fpr and (n in audit.minority) == is_minority)


def _trace(name: str, style: Style, audit: Audit, curve: Curve | None, measure: str) -> Trace:
    """`measure` names a field of Curve."""
    in_use = _value(audit.overall.recall), _IN_USE[measure](audit)
    return Trace(name, style, in_use, (curve.recall, getattr(curve, measure)) if curve else None)


def _value(estimate: Estimate | None) -> float:
    return math.nan if estimate is None else estimate.value


_IN_USE: dict[str, Callable[[Audit], float]] = {
    "fpr": lambda audit: _value(audit.overall.fpr),
    "minority_fpr": lambda audit: _side_mean(audit, is_minority=True),
    "majority_fpr": lambda audit: _side_mean(audit, is_minority=False),
    "gap": lambda audit: _value(audit.gap),
}
