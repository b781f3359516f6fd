"""The sections that only a page shows: charts of rates and of thresholds, and long texts cut."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import regex

from evenhand.arrays import Floats
from evenhand.data.predictions import Predictions
from evenhand.data.text import mask_contacts
from evenhand.report.charts.intervals import MAX_CHARTED, MEANINGS, QUESTIONS, STYLES, rate_figure
from evenhand.report.charts.scatter import Trace, curve_chart
from evenhand.report.charts.svg import CONTRAST, PRIMARY, Style, points_tick
from evenhand.report.document import ReportTable, Section, Span, sentences
from evenhand.report.formats import RATE_TITLES, rate_cell
from evenhand.report.rates import (
    ALL_ROWS,
    INTERVALS,
    main_rates,
    most_affected,
    order_note,
    rate_notes,
    side_by_side,
    terms_in_words,
    worst_first,
)
from evenhand.stats.audit import Audit
from evenhand.stats.counts import OVERALL
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Check
from evenhand.stats.intervals import Estimate, ratio

_CURVE_POINTS = 150
_ABOUT_THRESHOLDS = (
    "A classifier flags a text whose score passes a threshold. Raising the threshold flags fewer "
    "harmless texts, and catches fewer of those that should be flagged."
)
_CURVE_CAPTION = "Lines follow the threshold as it moves. Marks show the thresholds in use."


@dataclass(frozen=True)
class Curve:
    """One model's rates as its threshold rises. NaN where a rate is undefined."""

    recall: Floats
    fpr: Floats
    worst_fpr: Floats
    """Of the group that is most clearly over-flagged at the threshold in use."""
    others_fpr: Floats
    gap: Floats


def rate_sections(
    models: Mapping[str, Audit],
    checks: Sequence[Check] = (),
    notes: Sequence[str] = (),
    with_tables: bool = True,
) -> list[Section]:
    """For each of the two main rates, a chart of some groups, and a table of them all.

    Groups with a broken check are sure of a place in the chart. `notes` go in the first section.
    """
    first = next(iter(models.values()))
    return [
        Section(
            QUESTIONS[rate],
            paragraphs,
            [rate_figure(models, rate, most_affected(first, checks, MAX_CHARTED, rate))],
            [_rate_table(models, rate) if with_tables else None],
            about=sentences(
                MEANINGS[rate], order_note(rate, len(models) > 1) * (len(first.groups) > 1)
            ),
        )
        for rate, paragraphs in zip(
            main_rates(first), ([terms_in_words(first), *notes], []), strict=True
        )
    ]


def _rate_table(models: Mapping[str, Audit], rate: str) -> ReportTable:
    audits = list(models.values())
    groups = side_by_side(audits, worst_first(audits[0], rate))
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


def threshold_section(audit: Audit, predictions: Predictions) -> Section | None:
    """One model's FPR against its recall, for the worst-off group and for everyone else."""
    if (curve := _curve(audit, predictions)) is None:
        return None
    worst = _worst_off(audit)
    traces = [_trace(ALL_ROWS, PRIMARY, audit, curve, "fpr", worst)]
    if worst is not None:
        traces = [
            _trace(worst, CONTRAST, audit, curve, "worst_fpr", worst),
            _trace("Everyone else", PRIMARY, audit, curve, "others_fpr", worst),
        ]
    title = "False positive rate against overall recall"
    figure = curve_chart(title, traces, "False positive rate", _CURVE_CAPTION)
    return Section("What would another threshold do?", [], [figure], about=_ABOUT_THRESHOLDS)


def trade_off_section(
    models: Mapping[str, Audit], scored: Mapping[str, Predictions], note: str
) -> Section | None:
    """Several models' FPRs and gaps against their recalls. Those in `scored` get a whole curve."""
    first = next(iter(models.values()))
    worst = _worst_off(first)
    curves = {name: _curve(first, each) for name, each in scored.items()}
    if not all(curves.values()):
        return None

    def traces(measure: str) -> list[Trace]:
        return [
            _trace(name, STYLES[name], audit, curves.get(name), measure, worst)
            for name, audit in models.items()
        ]

    whose = "all rows" if worst is None else f'"{worst}"'
    measure = "fpr" if worst is None else "worst_fpr"
    title = f"False positive rate of {whose} against recall"
    figures = [curve_chart(title, traces(measure), "False positive rate", _CURVE_CAPTION)]
    if first.gap and first.gap_kind == "fpr":
        title, caption = "The gap against recall", "Lower, and further right, is better."
        figures.append(curve_chart(title, traces("gap"), "Gap, in points", caption, points_tick))
    heading = "Would moving the threshold do as well?"
    return Section(heading, [note], figures, about=_ABOUT_THRESHOLDS)


def _worst_off(audit: Audit) -> str | None:
    return next((name for name in worst_first(audit) if name in audit.over_flagged), None)


def _curve(audit: Audit, predictions: Predictions) -> Curve | None:
    """With the groups of `audit`. None without scores, or without rows of both labels."""
    if (scores := predictions.scores) is None or not (audit.overall.recall and audit.overall.fpr):
        return None
    gap = Gap(audit.gap_kind, audit.minority, audit.minority_is_picked)
    predictions, names = predictions.binarised(), predictions.groups.names
    is_positive = predictions.is_positive
    # A curve has no intervals, so of the design it needs only the weights.
    predictions = replace(predictions, strata=None, clusters=None, unlabelled=None)
    counts = predictions.mass
    # Quantiles of each label's scores, so that neither axis is left with long jumps.
    levels = np.linspace(0, 1, _CURVE_POINTS // 2)
    cuts = [
        np.quantile(scores[side], levels, method="inverted_cdf", weights=counts[side])
        for side in (is_positive, ~is_positive)
        if counts[side].any()
    ]
    worst, points = _worst_off(audit), []
    at = OVERALL if worst is None else names.index(worst)
    for threshold in np.unique(np.concatenate([[-np.inf], *cuts])):
        (confusion,) = gap.table(predictions.at_threshold(threshold)).confusion()
        fprs, (flags, rows) = confusion.rate("fpr"), confusion.fraction("fpr")
        others = ratio(flags[OVERALL] - flags[at], rows[OVERALL] - rows[at])
        recall, size = confusion.rate("recall")[OVERALL], gap.size(confusion, names)
        points.append((recall, fprs[OVERALL], fprs[at], others, size))
    return Curve(*np.array(points).T)


def _trace(
    name: str, style: Style, audit: Audit, curve: Curve | None, measure: str, worst: str | None
) -> Trace:
    """`measure` names a field of Curve."""
    rates = {"fpr": value_or_nan(audit.overall.fpr), "gap": value_or_nan(audit.gap)}
    if worst is not None and (contrast := audit.contrasts["fpr"].groups.get(worst)):
        rates |= {"worst_fpr": contrast.own, "others_fpr": contrast.others.value}
    in_use = value_or_nan(audit.overall.recall), rates.get(measure, math.nan)
    return Trace(name, style, in_use, (curve.recall, getattr(curve, measure)) if curve else None)


def value_or_nan(estimate: Estimate | None) -> float:
    return math.nan if estimate is None else estimate.value


def abridged(text: str, limit: int) -> list[Span]:
    """Both ends of a long text, cut between whole characters so that no emoji falls apart."""
    # Masked first, since half of an address would no longer be recognised as one.
    characters = regex.findall(r"\X", mask_contacts(text))
    if len(characters) <= limit:
        return [("kept", text)]
    end = limit // 3
    return [
        ("kept", "".join(characters[:end])),
        ("skipped", f" [{len(characters) - 2 * end:,} characters left out] "),
        ("kept", "".join(characters[-end:])),
    ]
