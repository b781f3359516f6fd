"""What a report shows beside the numbers: the trade-off curve, and wrongly flagged texts."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import regex

from evenhand.arrays import Floats
from evenhand.data.predictions import Predictions
from evenhand.errors import listing
from evenhand.report.charts.scatter import Trace
from evenhand.report.charts.svg import Style
from evenhand.report.page import Quote, Section, Span
from evenhand.stats.audit import Audit
from evenhand.stats.counts import OVERALL
from evenhand.stats.gaps import Gap
from evenhand.stats.intervals import Estimate

_CURVE_POINTS = 150
_EXAMPLES_PER_GROUP = 5
_MAX_EXAMPLES = 60
ABOUT_THRESHOLDS = (
    "A classifier flags a text whose score passes a threshold. Raising the threshold flags fewer "
    "harmless texts, and catches fewer of those that should be flagged."
)
CURVE_CAPTION = (
    "Lines follow the threshold as it moves. Marks, which can cover each other, show the "
    "thresholds in use."
)
_TEXT_LENGTH = 600
_FATES = {True: ["Still flagged by the new model"], False: ["No longer flagged"], None: []}


@dataclass(frozen=True)
class Curve:
    """One model's rates as its threshold rises. NaN where a rate is undefined."""

    recall: Floats
    fpr: Floats
    minority_fpr: Floats
    majority_fpr: Floats
    gap: Floats


@dataclass(frozen=True)
class Example:
    """A harmless text that was flagged."""

    row: int
    text: str
    groups: list[str]
    still_flagged: bool | None = None
    """Whether the debiased model flags it too. None in an audit."""


def curve(gap: Gap, predictions: Predictions) -> Curve | None:
    """None without scores."""
    if (scores := predictions.scores) is None:
        return None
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
    points = []
    for threshold in np.unique(np.concatenate([[-np.inf], *cuts])):
        (confusion,) = gap.table(predictions.at_threshold(threshold)).confusion()
        fprs = confusion.rate("fpr")
        overall = confusion.rate("recall")[OVERALL], fprs[OVERALL]
        points.append((*overall, *gap.side_means(fprs, names), gap.size(confusion, names)))
    return Curve(*np.array(points).T)


def wrongly_flagged(before: Predictions, after: Predictions | None = None) -> list[Example]:
    """A random few from each group. They are not picked for how the new model does on them."""
    texts, rows, groups = before.texts, before.rows, before.groups
    if texts is None or rows is None:
        return []
    shown: Counter[str] = Counter()
    examples = []
    for at in np.random.default_rng(0).permutation(
        np.flatnonzero(before.flags & ~before.is_positive)
    ):
        names = groups.names_of(at)
        if min(shown[name] for name in names or [""]) < _EXAMPLES_PER_GROUP:
            shown.update(names or [""])
            still_flagged = None if after is None else bool(after.flags[at])
            examples.append(Example(int(rows[at]), texts[at], names, still_flagged))
        if len(examples) == _MAX_EXAMPLES:
            break
    return sorted(examples, key=lambda example: (not example.groups, example.groups, example.row))


def has_minority(audit: Audit) -> bool:
    return audit.gap_kind == "fpr" and audit.bias is not None


def _side_mean(audit: Audit, is_minority: bool) -> float:
    groups = audit.groups.items()
    return fmean(g.fpr.value for n, g in groups if g.fpr and (n in audit.minority) == is_minority)


def trace_of(name: str, style: Style, audit: Audit, curve: Curve | None, measure: str) -> Trace:
    """`measure` names a field of Curve."""
    in_use = value_or_nan(audit.overall.recall), _IN_USE[measure](audit)
    return Trace(name, style, in_use, (curve.recall, getattr(curve, measure)) if curve else None)


def value_or_nan(estimate: Estimate | None) -> float:
    return math.nan if estimate is None else estimate.value


_IN_USE: dict[str, Callable[[Audit], float]] = {
    "fpr": lambda audit: value_or_nan(audit.overall.fpr),
    "minority_fpr": lambda audit: _side_mean(audit, is_minority=True),
    "majority_fpr": lambda audit: _side_mean(audit, is_minority=False),
    "gap": lambda audit: value_or_nan(audit.gap),
}


def examples_section(examples: Sequence[Example], model: str, notice: str) -> Section | None:
    if not examples:
        return None
    quotes = [
        Quote(
            abridged(example.text, _TEXT_LENGTH),
            [
                f"Row {example.row:,}",
                *([listing(example.groups, 6)] if example.groups else []),
                *_FATES[example.still_flagged],
            ],
        )
        for example in examples
    ]
    about = (
        f"These texts are labelled harmless, and {model} flagged them. They are a few drawn at "
        "random from each group, so their numbers say nothing about the rates. A label can be "
        "wrong, too."
    )
    return Section("Wrongly flagged texts", [about, notice], quotes=quotes)


def abridged(text: str, limit: int) -> list[Span]:
    """Both ends of a long text, cut between whole characters so that no emoji falls apart."""
    characters = regex.findall(r"\X", text)
    if len(characters) <= limit:
        return [("kept", text)]
    end = limit // 3
    return [
        ("kept", "".join(characters[:end])),
        ("skipped", f" [{len(characters) - 2 * end:,} characters left out] "),
        ("kept", "".join(characters[-end:])),
    ]
