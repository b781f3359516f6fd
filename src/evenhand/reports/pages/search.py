"""The candidates that `auto` tried, and its choice."""

from typing import TYPE_CHECKING, Any

from evenhand.reports.charts import Dot, Series, scatter_chart
from evenhand.reports.charts.svg import CONTRAST, INK, NEUTRAL, PRIMARY, Style
from evenhand.reports.formats import RATE_TITLES, percent, points
from evenhand.reports.pages.page import Section
from evenhand.reports.sheets import Sheet

if TYPE_CHECKING:
    from evenhand.workflows.debias import DebiasRun

_ABOUT = (
    "Candidates were trained without the {rows:,} rows that score them here, and none of those is "
    "a test row. The choice is the smallest gap that keeps every limit, with a margin for noise. "
    "Thresholds and strengths were tuned on these same rows, which flatters the candidates, so go "
    "by the test figures above."
)
_STYLES = {
    "Breaks a limit or its margin": CONTRAST,
    "Keeps the limits": Style(PRIMARY.colour, "ring"),
    "Chosen": Style(INK, "circle"),
}


def search_section(run: "DebiasRun") -> Section | None:
    diagnostics = run.result.diagnostics
    if not (search := diagnostics.get("search")):
        return None
    rate, baseline, candidates = search["cost_rate"], search["baseline"], search["candidates"]
    series = [Series("Baseline", NEUTRAL, [Dot(baseline[rate], baseline["gap"], "baseline")])]
    for status, style in _STYLES.items():
        dots = [Dot(c[rate], c["gap"], c["name"]) for c in candidates if _status(c) == status]
        series.append(Series(status, style, dots))
    title, caption = RATE_TITLES[rate], "Lower, and further right, is better."
    figure = scatter_chart("The candidates", series, title, "Gap, in points", caption=caption)
    rows = [["Baseline", points(baseline["gap"]), percent(baseline[rate]), "", ""]] + [
        [c["name"], points(c["gap"]), percent(c[rate]), _status(c), c["tightest_limit"]]
        for c in candidates
    ]
    sheet = Sheet("On held-out rows", ["Candidate", "Gap", title, "Result", "Tightest limit"], rows)
    about = _ABOUT.format(rows=diagnostics["held_out_rows"])
    return Section("What was tried?", [about], [figure], [sheet])


def _status(candidate: dict[str, Any]) -> str:
    breaks, keeps, chosen = _STYLES
    return chosen if candidate["chosen"] else keeps if candidate["keeps_limits"] else breaks
