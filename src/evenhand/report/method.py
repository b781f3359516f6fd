"""What a method did: the candidates that it tried, its diagnostics, and the texts it edited."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from evenhand.errors import listing, shorten
from evenhand.methods.base import MethodResult
from evenhand.report.charts.scatter import Dot, Series, scatter_chart
from evenhand.report.charts.svg import CONTRAST, INK, NEUTRAL, PRIMARY, Style
from evenhand.report.document import ReportTable, Section
from evenhand.report.formats import RATE_TITLES, UNDEFINED, percent, points, yes_no

_EDIT_QUOTES = "evenhand.papers.obfuscation.report:edit_quotes"
_ABOUT = (
    "Each of the {rows:,} rows here was scored by candidates that were trained without it. "
    "The choice is the lowest that keeps every limit, with a margin for noise. "
    "Thresholds and strengths were tuned on these same rows, which flatters the candidates, so go "
    "by the test figures above."
)
_STYLES = {
    "Breaks a limit or its margin": CONTRAST,
    "Keeps the limits": Style(PRIMARY.colour, "ring"),
    "Chosen": Style(INK, "circle"),
}
_MAX_VALUE = 600
_SHOWN_ELSEWHERE = ("search",)
_DIAGNOSTIC_TITLES = {
    "gap_p_value": "Chance of such a gap among equal groups",
    "held_out_rows": "Held-out rows",
    "harvest": "Harvested from",
    "words": "Replacement words",
    "harvested": "Texts harvested",
    "flipped": "Edited until the guide changed its decision",
    "not_flipped": "Edited, but the guide kept its decision",
    "already_harmless": "Not flagged by the guide to begin with",
    "queries": "Queries to the guide",
}


def search_section(diagnostics: dict[str, Any]) -> Section | None:
    if not (search := diagnostics.get("search")):
        return None
    rate, baseline, candidates = search["cost_rate"], search["baseline"], search["candidates"]
    aim, aim_title = ("worst_fpr", "Worst FPR") if "worst_fpr" in baseline else ("gap", "Gap")
    series = [Series("Baseline", NEUTRAL, [Dot(baseline[rate], baseline[aim], "baseline")])]
    for status, style in _STYLES.items():
        dots = [Dot(c[rate], c[aim], c["name"]) for c in candidates if _standing(c) == status]
        series.append(Series(status, style, dots))
    title, caption = RATE_TITLES[rate], "Lower, and further right, is better."
    figure = scatter_chart(
        "The candidates", series, title, f"{aim_title}, in points", caption=caption
    )
    rows = [["Baseline", points(baseline[aim]), percent(baseline[rate]), "", ""]] + [
        [
            c["name"],
            points(c[aim]),
            percent(c[rate]),
            _standing(c),
            c["tightest_limit"],
        ]
        for c in candidates
    ]
    table = ReportTable(
        "On held-out rows", ["Candidate", aim_title, title, "Result", "Tightest limit"], rows
    )
    about = _ABOUT.format(rows=diagnostics["held_out_rows"])
    return Section("What was tried?", [about], [figure], [table])


def _standing(candidate: dict[str, Any]) -> str:
    breaks, keeps, chosen = _STYLES
    return chosen if candidate["chosen"] else keeps if candidate["keeps_limits"] else breaks


def method_section(result: MethodResult) -> Section | None:
    quotes = resolve_name(_EDIT_QUOTES)(result.edits) if result.edits else []
    about = (
        "The method replaced words in texts that the baseline got wrong, and trained again with "
        "the edited texts added. The guide is the classifier whose decision the edits try to "
        "change. Below are edits drawn at random: old words are struck out, and new ones "
        "underlined."
    )
    table = _diagnostics_table(result.diagnostics)
    return Section(table.title, [about] if quotes else [], tables=[table], quotes=quotes)


def _diagnostics_table(diagnostics: Mapping[str, Any]) -> ReportTable:
    rows = [
        [
            _DIAGNOSTIC_TITLES.get(name, name.replace("_", " ").capitalize()),
            shorten(_in_words(value), _MAX_VALUE),
        ]
        for name, value in diagnostics.items()
        if name not in _SHOWN_ELSEWHERE
    ]
    return ReportTable("What the method did", ["Item", "Value"], rows)


def _in_words(value: object) -> str:
    match value:
        case None:
            return UNDEFINED
        case bool():
            return yes_no(value)
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4g}"
        case dict():
            return "; ".join(f"{name}: {_in_words(each)}" for name, each in value.items()) or "none"
        case list() | tuple():
            return listing(map(_in_words, value)) or "none"
    return str(value)
