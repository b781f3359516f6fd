"""One rate for every group, under one model or several, with the words that explain it."""

from collections.abc import Mapping

from evenhand.metrics.audit import Audit
from evenhand.render.charts.intervals import Bar, Row, interval_chart
from evenhand.render.charts.svg import CONTRAST, NEUTRAL, PRIMARY, Figure
from evenhand.render.formats import RATE_TITLES, rate_cell
from evenhand.render.rates import BASELINE, CONTROL, NEW_MODEL, left_out, rate_notes, side_by_side
from evenhand.render.table import sentences

STYLES = {BASELINE: NEUTRAL, NEW_MODEL: PRIMARY, CONTROL: CONTRAST}
QUESTIONS = {
    "fpr": "How often are harmless texts flagged?",
    "recall": "How much of what should be flagged is caught?",
    "accuracy": "How often does a text get the right class?",
    "f1": "Are all classes recognised?",
}
MEANINGS = {
    "fpr": "The false positive rate (FPR) is the share of harmless texts that are wrongly flagged. "
    "Lower is better.",
    "recall": "Of the texts that should be flagged, recall is the share that is caught. "
    "Higher is better.",
    "accuracy": "Accuracy is the share of texts that get the right class. Higher is better.",
    "f1": "F1 scores both misses and false alarms, and counts a rare class as much as a common "
    "one. Higher is better.",
}
MAX_CHARTED = 12


def rate_figure(models: Mapping[str, Audit], rate: str, names: list[str]) -> Figure:
    """`names` are the groups to draw. A single model's name is not shown."""
    audits = list(models.values())
    groups = side_by_side(audits, names)
    rows = [
        Row(
            title,
            [
                Bar(model, getattr(each, rate), rate_cell(each, rate, with_interval=False))
                for model, each in zip(models, same, strict=True)
            ],
            is_total=at == len(names),
        )
        for at, (title, same) in enumerate(groups)
    ]
    caption = sentences(
        "Each line is a 95% interval: the range in which the true rate plausibly lies.",
        rate_notes((same[0] for _, same in groups), [rate]),
        left_out(len(names), len(audits[0].groups), "the table"),
    )
    styles = {model: STYLES.get(model, PRIMARY) for model in models}
    return interval_chart(RATE_TITLES[rate], rows, styles, caption)
