"""The verdict on a new model, in the terminal and as a page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from evenhand.errors import listing, shorten
from evenhand.report.charts.intervals import MAX_CHARTED, MEANINGS, QUESTIONS, STYLES, rate_figure
from evenhand.report.charts.scatter import Dot, Series, Trace, curve_chart, scatter_chart
from evenhand.report.charts.svg import CONTRAST, INK, NEUTRAL, PRIMARY, Style, points_tick
from evenhand.report.formats import (
    RATE_TITLES,
    TOO_SMALL,
    UNDEFINED,
    percent,
    points,
    points_cell,
    rate_cell,
    yes_no,
)
from evenhand.report.html import render
from evenhand.report.page import TONES, Finding, Page, Section
from evenhand.report.rates import (
    BASELINE,
    CONTROL,
    INTERVALS,
    NEW_MODEL,
    RETRAINED,
    brief_change_table,
    extremes_in_words,
    group_notice,
    main_rates,
    minority_in_words,
    most_affected,
    rate_notes,
    side_by_side,
    terms_in_words,
    too_small_note,
    without_notice,
    worst_first,
)
from evenhand.report.table import ReportTable, sentences
from evenhand.report.terminal import MAX_TERMINAL_ROWS, tables_and_verdict
from evenhand.stats.audit import Audit
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.harm import RATE_NAMES, SCORE_BUDGET, Check
from evenhand.stats.rates import RATES
from evenhand.stats.verdict import Verdict
from evenhand.workflows.audit.page import class_gaps_section
from evenhand.workflows.audit.report import gap_meaning
from evenhand.workflows.evidence import (
    ABOUT_THRESHOLDS,
    CURVE_CAPTION,
    examples_section,
    has_minority,
    trace_of,
)
from evenhand.workflows.probing import Measures, brief_leakage_tables, measures_section
from evenhand.workflows.provenance import data_name, provenance_section

if TYPE_CHECKING:
    from evenhand.methods.base import MethodResult
    from evenhand.workflows.debias.run import DebiasRun, Evaluation


_EDIT_QUOTES = "evenhand.papers.obfuscation.report:edit_quotes"
_ABOUT = (
    "Each of the {rows:,} rows here was scored by candidates that were trained without it. "
    "The choice is the smallest gap that keeps every limit, with a margin for noise. "
    "Thresholds and strengths were tuned on these same rows, which flatters the candidates, so go "
    "by the test figures above."
)
_IN_FOLDS = (
    "Each row was judged by a model that was fitted and chosen without its fold. The model that "
    "ships was then made in the same way from all the rows."
)
_WHO = {
    NEW_MODEL: "The new model is what the method made of that baseline.",
    CONTROL: "The threshold control is the baseline, set to catch about as much as the new model.",
    RETRAINED: "The retrained control is the same correction fitted with no regard to groups, and "
    "set to catch about as much too.",
}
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
_SIDES = {"before": "Baseline", "after": "New model"}

_MEANINGS = {
    "improved": "On these test rows, the new model treats the groups more evenly.",
    "harmful": "On these test rows, the method did harm.",
    "inconclusive": "These test rows do not show that the new model is an improvement.",
    "unchanged": "There is no new model.",
}
_MAX_HARM_REASONS = 4


def debias_view(
    run: "DebiasRun", more: Sequence[ReportTable] = (), details: Sequence[str] = ()
) -> RenderableType:
    """`more` tables and `details` are a workflow's own."""
    evaluation = run.evaluation
    checks = evaluation.verdict.checks
    table = brief_change_table(evaluation.before, evaluation.after, checks, MAX_TERMINAL_ROWS)
    table = replace(table, title=f"{run.method}, on {run.judged_on}")
    tables = [table, *more, *brief_leakage_tables(measures_of(run))]
    lines = [run.result.kept, *details, _what_was_used(run)]
    return tables_and_verdict(tables, _finding(run), lines)


def _finding(run: "DebiasRun") -> Finding:
    return replace(debias_finding(run.evaluation), notice=run.notice, next_steps=run.next_steps)


def _what_was_used(run: "DebiasRun") -> str:
    before = run.evaluation.before
    is_picked = has_minority(before) and before.minority_is_picked
    picked = "The over-flagged groups were picked on the validation rows." if is_picked else ""
    return sentences(run.before_in_words, _IN_FOLDS if run.folds else "", run.columns, picked)


def debias_page(run: "DebiasRun", own: Section | None = None) -> str:
    """`own` is a workflow's own section, which follows the summary."""
    evaluation = run.evaluation
    main, second = main_rates(evaluation.before)
    notice = group_notice(run.warnings)
    sections = [
        _summary(run),
        own,
        _rate(evaluation, main, terms_in_words(evaluation.before), notice),
        _rate(evaluation, second),
        class_gaps_section(models_of(evaluation)),
        debias_trade_off(run),
        _checks(evaluation),
        measures_section(measures_of(run)),
        examples_section(run.examples, "the baseline", notice),
        search_section(run),
        _method(run.result),
        provenance_section(run.provenance),
    ]
    subtitle = (
        f'The method "{run.method}", judged on {run.judged_on} of {data_name(run.provenance)}'
    )
    title = "Is the new model fairer?"
    warnings = [each for each in without_notice(run.warnings) if each != run.notice]
    return render(Page(title, subtitle, sections, _finding(run), warnings))


def _summary(run: "DebiasRun") -> Section:
    models = models_of(run.evaluation)
    meanings = sentences(*(_WHO[name] for name in models if name != BASELINE))
    return Section("At a glance", [_what_was_used(run), meanings], tables=[summary_table(models)])


def _rate(evaluation: "Evaluation", rate: str, *more: str) -> Section:
    models = models_of(evaluation)
    names = most_affected(evaluation.before, evaluation.verdict.checks, MAX_CHARTED)
    figure = rate_figure(models, rate, names)
    return Section(QUESTIONS[rate], [MEANINGS[rate], *more], [figure], [change_table(models, rate)])


def _checks(evaluation: "Evaluation") -> Section | None:
    if evaluation.verdict.outcome == "unchanged":
        return None
    checks = evaluation.verdict.checks
    broken = [check for check in checks if check.is_broken]
    others = [check for check in checks if not check.is_broken]
    small = too_small_to_judge(checks)
    tally = f"No-harm checks: {len(others) - small:,} within the limit, {len(broken):,} broken" + (
        f", {small:,} with too few rows to judge." if small else "."
    )
    tables = [
        checks_table("Limits that are broken", broken),
        checks_table("The other checks" if broken else "The checks", others),
    ]
    return Section("Is any group worse off?", [tally, limits_in_words(evaluation)], tables=tables)


def _method(result: "MethodResult") -> Section | None:
    quotes = resolve_name(_EDIT_QUOTES)(result.edits) if result.edits else []
    if not (quotes or result.diagnostics):
        return None
    about = (
        "The method replaced words in texts that the baseline got wrong, and trained again with "
        "the edited texts added. The guide is the classifier whose decision the edits try to "
        "change. Below are edits drawn at random: old words are struck out, and new ones "
        "underlined."
    )
    table = diagnostics_table(result.diagnostics)
    return Section(table.title, [about] if quotes else [], tables=[table], quotes=quotes)


def debias_trade_off(run: "DebiasRun") -> Section | None:
    before = run.evaluation.before
    if not ((found := run.curves) and before.overall.recall and before.overall.fpr):
        return None
    curves = {BASELINE: found["before"], NEW_MODEL: found["after"]}
    models = models_of(run.evaluation)

    def traces(measure: str) -> list[Trace]:
        return [
            trace_of(name, STYLES[name], audit, curves.get(name), measure)
            for name, audit in models.items()
        ]

    whose = minority_in_words(before) if has_minority(before) else "all rows"
    measure = "minority_fpr" if has_minority(before) else "fpr"
    title = f"False positive rate of {whose} against recall"
    figures = [curve_chart(title, traces(measure), "False positive rate", CURVE_CAPTION)]
    if before.gap and before.gap_kind == "fpr":
        title, caption = "The gap against recall", "Lower, and further right, is better."
        figures.append(curve_chart(title, traces("gap"), "Gap, in points", caption, points_tick))
    paragraphs = [ABOUT_THRESHOLDS, _control_in_words(run) if CONTROL in models else ""]
    return Section("Would moving the threshold do as well?", paragraphs, figures)


def _control_in_words(run: "DebiasRun") -> str:
    threshold = run.evaluation.control_threshold
    moved = "moved to" if threshold is None else f"set to {threshold:.4g},"
    return (
        "That can shrink a gap with no method at all. The threshold control is the baseline with "
        f"its threshold {moved} where it has the new model's recall, on other rows than those "
        "that judge it. The method has earned something only if its gap is smaller than the "
        "control's, beyond noise."
    )


def search_section(run: "DebiasRun") -> Section | None:
    diagnostics = run.result.diagnostics
    if not (search := diagnostics.get("search")):
        return None
    rate, baseline, candidates = search["cost_rate"], search["baseline"], search["candidates"]
    series = [Series("Baseline", NEUTRAL, [Dot(baseline[rate], baseline["gap"], "baseline")])]
    for status, style in _STYLES.items():
        dots = [Dot(c[rate], c["gap"], c["name"]) for c in candidates if _standing(c) == status]
        series.append(Series(status, style, dots))
    title, caption = RATE_TITLES[rate], "Lower, and further right, is better."
    figure = scatter_chart("The candidates", series, title, "Gap, in points", caption=caption)
    rows = [["Baseline", points(baseline["gap"]), percent(baseline[rate]), "", ""]] + [
        [
            c["name"],
            points(c["gap"]),
            percent(c[rate]),
            _standing(c),
            c["tightest_limit"],
        ]
        for c in candidates
    ]
    table = ReportTable(
        "On held-out rows", ["Candidate", "Gap", title, "Result", "Tightest limit"], rows
    )
    about = _ABOUT.format(rows=diagnostics["held_out_rows"])
    return Section("What was tried?", [about], [figure], [table])


def _standing(candidate: dict[str, Any]) -> str:
    breaks, keeps, chosen = _STYLES
    return chosen if candidate["chosen"] else keeps if candidate["keeps_limits"] else breaks


def diagnostics_table(diagnostics: Mapping[str, Any]) -> ReportTable:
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


def measures_of(run: "DebiasRun") -> dict[str, Measures]:
    return {_SIDES[side]: each for side, each in run.measures.items()}


def debias_finding(evaluation: "Evaluation") -> Finding:
    verdict = evaluation.verdict
    outcome = verdict.outcome
    reasons = _reasons(verdict)
    if evaluation.before.gap:
        reasons = [f"The gap is {gap_meaning(evaluation.before)}. Smaller is better.", *reasons]
    if outcome != "unchanged" and (unjudged := too_small_to_judge(verdict.checks)):
        checks = f"{unjudged:,} of the {len(verdict.checks):,}"
        reasons = [*reasons, f"There are too few rows to judge {checks} no-harm checks."]
    clause = _clause(evaluation) + _extremes(evaluation)
    if faults := evaluation.faults:
        clause = f"{' '.join(faults)} {clause[0].upper()}{clause[1:]}".replace("The", "the", 1)
        return Finding(outcome.capitalize(), "bad", clause, reasons)
    return Finding(outcome.capitalize(), TONES[outcome], clause, reasons, _MEANINGS[outcome])


def _extremes(evaluation: "Evaluation") -> str:
    """A mean over several groups can hide both the worst and the best."""
    rate = evaluation.after.main_rate
    if not (extremes := extremes_in_words(evaluation.after, rate)):
        return ""
    now = "" if evaluation.verdict.outcome == "unchanged" else " now"
    return f". At worst and at best, the {RATE_NAMES[rate]} is{now} {extremes}"


def _clause(evaluation: "Evaluation") -> str:
    verdict, gap = evaluation.verdict, evaluation.before.gap
    if verdict.outcome == "unchanged":
        stays = f", so the gap stays at {points(gap.value)} points" if gap else ""
        return f"the method kept the baseline{stays}"
    change = _gap_change(evaluation)
    if verdict.outcome == "harmful":
        harms = _named([check for check in verdict.checks if check.beyond_noise])
        return f"the new model breaks a no-harm limit beyond noise ({harms}); {change}"
    if verdict.outcome == "improved":
        control = {
            True: ", and it beats simply moving the threshold",
            False: ", but it is not shown to beat simply moving the threshold",
            None: "",
        }
        unjudged = too_small_to_judge(verdict.checks)
        caveat = f" (too few rows to judge {unjudged:,} of them)" if unjudged else ""
        return f"{change}, with no limit on harm broken{caveat}{control[verdict.beats_threshold]}"
    broken = _named([check for check in verdict.checks if check.is_broken])
    return f"{change}; a no-harm limit may be broken ({broken})" if broken else change


def _gap_change(evaluation: "Evaluation") -> str:
    before, after, fall = evaluation.before.gap, evaluation.after.gap, evaluation.verdict.gap_fall
    if before is None or after is None or fall is None:
        return "the test rows have fewer than two groups to compare"
    span = f"from {points(before.value)} to {points(after.value)} points"
    if fall.low > 0 or fall.high < 0:
        return f"the gap {'fell' if fall.low > 0 else 'grew'} {span}, which is beyond noise"
    if before.value == after.value:
        return f"the gap stayed at {points(before.value)} points"
    return f"the gap went {span}, which could be noise"


def _named(checks: list[Check]) -> str:
    return listing((check.name for check in checks), 2)


def _reasons(verdict: Verdict) -> list[str]:
    """The verdict's own, which give the gap, then each broken limit, then the rest."""
    broken = sum(check.is_broken for check in verdict.checks)
    if broken <= _MAX_HARM_REASONS + 1:
        return verdict.reasons
    more = f"{broken - _MAX_HARM_REASONS} more limits are broken: see the no-harm checks."
    return [*verdict.reasons[: 1 + _MAX_HARM_REASONS], more, *verdict.reasons[1 + broken :]]


def checks_table(title: str, checks: Sequence[Check]) -> ReportTable:
    ordered = sorted(checks, key=lambda check: (not check.beyond_noise, not check.is_broken))
    rows = [
        [
            f"{RATE_TITLES[check.rate]}, {check.whose}",
            _status(check),
            percent(check.before),
            percent(check.after) + (TOO_SMALL if check.rows < MIN_ROWS else ""),
            percent(check.limit),
        ]
        for check in ordered
    ]
    is_small = any(check.rows < MIN_ROWS for check in checks)
    note = f"{too_small_note()} Such a rate counts against a model only beyond noise."
    return ReportTable(
        title, ["Check", "Result", BASELINE, NEW_MODEL, "Limit"], rows, note * is_small
    )


def too_small_to_judge(checks: Sequence[Check]) -> int:
    return sum(check.rows < MIN_ROWS and not check.is_broken for check in checks)


def limits_in_words(evaluation: "Evaluation") -> str:
    limits, everyone = evaluation.limits, "The rows in no group have a group's limits."
    if evaluation.before.gap_kind == "tpr":
        return (
            f"As shares of the baseline's, accuracy may fall by at most {SCORE_BUDGET:.0%}, "
            f"overall and in each group, and each class's recall by "
            f"{100 * limits.group_recall_budget:g}%. {everyone}"
        )
    return (
        "The false positive rate may not rise, overall or in any group. As shares of the "
        f"baseline's, a group's F1 may fall by at most {SCORE_BUDGET:.0%}, a group's recall by "
        f"{100 * limits.group_recall_budget:g}%, and overall recall by "
        f"{100 * limits.recall_budget:g}%. {everyone}"
    )


def _status(check: Check) -> str:
    if check.is_broken:
        return "✗ broken, beyond noise" if check.beyond_noise else "✗ broken, could be noise"
    return "too small to judge" if check.rows < MIN_ROWS else "✓ within the limit"


def models_of(evaluation: "Evaluation") -> dict[str, Audit]:
    """The audits worth showing. A baseline that was kept is the new model and its control too."""
    retrained = {RETRAINED: evaluation.retrained.audit} if evaluation.retrained else {}
    if evaluation.verdict.outcome == "unchanged":
        return {BASELINE: evaluation.before, **retrained}
    control = {CONTROL: evaluation.control} if evaluation.control else {}
    return {BASELINE: evaluation.before, NEW_MODEL: evaluation.after, **control, **retrained}


def summary_table(models: dict[str, Audit]) -> ReportTable:
    audits = list(models.values())
    rows = [["Gap, in points", *(points_cell(audit.gap) for audit in audits)]] + [
        [
            f"{RATE_TITLES[rate]}, all rows",
            *(rate_cell(audit.overall, rate) for audit in audits),
        ]
        for rate in RATES
        if getattr(audits[0].overall, rate)
    ]
    note = sentences(INTERVALS, too_small_note() if audits[0].overall.too_small else "")
    return ReportTable("", ["Measure", *models], rows, note)


def change_table(models: dict[str, Audit], rate: str) -> ReportTable:
    audits = list(models.values())
    groups = side_by_side(audits, worst_first(audits[0]))
    rows = [
        [
            title,
            *(rate_cell(each, rate) for each in same),
            f"{same[0].rows_under(rate):,}",
        ]
        for title, same in groups
    ]
    counted = {"fpr": "Harmless rows", "recall": "Rows to flag"}.get(rate, "Rows")
    note = sentences(INTERVALS, rate_notes((same[0] for _, same in groups), [rate]))
    return ReportTable(f"{RATE_TITLES[rate]} by group", ["Group", *models, counted], rows, note)
