"""A comparison's answer: which method helps, for whom, at whose cost, and how sure that is."""

from collections.abc import Sequence

from evenhand.errors import counted, listing
from evenhand.report.charts.intervals import Bar, Row, interval_chart
from evenhand.report.charts.svg import change_tick
from evenhand.report.document import Figure, Finding, sentences
from evenhand.report.formats import percent, points
from evenhand.report.plain import in_words
from evenhand.report.worse_off import MISTAKES
from evenhand.stats.audit import quoted
from evenhand.stats.harm import ROUNDING
from evenhand.workflows.compare.summary import Change, Comparison, MethodSummary
from evenhand.workflows.compare.tables import finished, method_title

_MAX_NAMES, _CHARTED = 6, 5
_MEANINGS = {
    "improved": "Helped beyond noise, with mean rates inside the limits on harm",
    "harmful": "Broke a no-harm limit beyond noise",
    "inconclusive": "Inconclusive on these runs",
    "unchanged": "Kept the baseline",
    None: "Failed in every run",
}
_COUNTED = {
    "fpr": "{} flagged in 1,000 harmless texts",
    "recall": "{} missed in 1,000 abusive texts",
    "accuracy": "{} in 1,000 texts given the wrong class",
}


def finding_of(comparison: Comparison, full: bool) -> Finding:
    """The facts are those of the most promising method."""
    reasons, ranked = _reasons(comparison.methods), comparison.ranked
    if not ranked:
        return Finding("No results", "neutral", "", reasons, answer="Every method failed.")
    best, improved = ranked[0], [method for method in ranked if method.outcome == "improved"]
    label = f"{len(improved)} of {counted(len(ranked), 'method')} improved"
    answer = f'"{best.method}" helps{" most" * (len(improved) > 1)}. {_gain(best)}'
    if not improved:
        controls = [f'"{e.method}"' for e in finished(comparison) if e.outcome == "improved"]
        control = f", though a control is ({listing(controls, 2)})" * bool(controls)
        label, answer = "No clear improvement", f"No method is shown to help without harm{control}."
    return Finding(
        label,
        "good" if improved and best.harm_ruled_out else "unsure",
        "",
        reasons,
        answer=answer,
        who=_worse_off(best),
        certainty=_certainty(best),
        volume=_volume(best),
        chart=_chart(comparison) if full else None,
    )


def _gain(method: MethodSummary) -> str:
    if worst := method.worst_fpr:
        before, after = in_words(worst.before, worst.after)
        return f"The worst-off group has {after} harmless texts flagged, down from {before}."
    if not (gap := method.gap):
        return ""
    return (
        f"The gap between the groups falls from {points(gap.before)} to {points(gap.after)} points."
    )


def _mistakes(rates: dict[str, Change]) -> dict[str, tuple[float, float]]:
    """Each kind's share, before and after."""
    kinds = [rate for rate in ("fpr", "recall") if rate in rates] or {"accuracy"} & set(rates)
    return {
        rate: (each.before, each.after) if rate == "fpr" else (1 - each.before, 1 - each.after)
        for rate in kinds
        for each in [rates[rate]]
    }


def _worse_off(method: MethodSummary) -> str:
    if method.outcome == "unchanged":
        return f'"{method.method}" kept the baseline, so nothing changes for anyone.'
    rises = [
        (after - before, name, f"{MISTAKES[rate]} {percent(before)} → {percent(after)}")
        for name, rates in method.groups.items()
        for rate, (before, after) in _mistakes(rates).items()
        if after - before > ROUNDING
    ]
    if not rises:
        return f'With "{method.method}", no group did worse on average.'
    (_, name, figures), others = max(rises), len({name for _, name, _ in rises}) - 1
    more = f" and {others:,} more" * bool(others)
    worst = f"{quoted(name, method.groups)} ({figures})"
    return f'Worse off on average with "{method.method}": {worst}{more}.'


def _certainty(method: MethodSummary) -> str:
    """No harm is claimed only where the gate would pass."""
    runs = counted(method.runs, "run")
    if method.outcome == "harmful":
        return f"Over {runs}, its harm is more than chance can explain."
    if method.outcome == "unchanged":
        return ""
    if method.outcome == "inconclusive":
        doubt = "it may break a limit on harm" if method.broken_limits else "no gain is clear"
        return f"Over {runs}, {doubt}."
    control = {
        True: ", and it beats simply moving the threshold",
        False: ", but no lead over simply moving the threshold is shown",
        None: "",
    }[method.beats_threshold]
    harm = "Some runs do not rule out harm."
    harm = "The gate would pass it in every run." if method.harm_ruled_out else harm
    return sentences(f"Over {runs}, the gain is beyond chance{control}.", harm)


def _volume(method: MethodSummary) -> str:
    """Each run tests on other rows, so there is no one set of texts to count in."""
    changes = [
        _COUNTED[rate].format(f"{abs(rise):,} {'more' if rise > 0 else 'fewer'}")
        for rate, (before, after) in _mistakes(method.overall).items()
        if (rise := round(1000 * (after - before)))
    ]
    return f"About {', and '.join(changes)}." * bool(changes)


def _chart(comparison: Comparison) -> Figure | None:
    """The best methods, and then any controls that there is room for."""
    ranked = comparison.ranked
    methods = [*ranked, *(each for each in finished(comparison) if each not in ranked)]
    is_fpr = bool(ranked[0].worst_fpr)
    show, rows = percent if is_fpr else points, []
    for method in methods[:_CHARTED]:
        if aim := method.aim:
            bar = Bar("Change", aim.drawn, f"{show(aim.before)} → {show(aim.after)}")
            note = f"{method.outcome}" + ", with no interval" * (aim.difference is None)
            rows.append(Row(method_title(method), [bar], is_total=method.is_control, note=note))
    what = "the worst-off group's flags per 100 harmless texts" if is_fpr else "the gap, in points"
    caption = "Left is better. A line that crosses 0 could be chance."
    return interval_chart(f"Change in {what}", rows, None, caption, change_tick) if rows else None


def _reasons(methods: Sequence[MethodSummary]) -> list[str]:
    reasons = [
        f"{meaning}: {_some(names)}."
        for outcome, meaning in _MEANINGS.items()
        if (names := [method_title(method) for method in methods if method.outcome == outcome])
    ]
    if len(methods) > 1 and any(method.outcome == "improved" for method in methods):
        reasons.append(
            "Each method is judged by itself. The more that are tried, the likelier it is that "
            "one looks improved by chance."
        )
    return reasons


def _some(names: Sequence[str]) -> str:
    # A spec may hold commas.
    more = len(names) - _MAX_NAMES
    return "; ".join(names[:_MAX_NAMES]) + (f"; and {more} more" if more > 0 else "")
