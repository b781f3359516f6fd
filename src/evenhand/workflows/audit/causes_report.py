"""The causes of false positives, as tables and lines of a report."""

from typing import TYPE_CHECKING

from evenhand.errors import counted, listing, shorten
from evenhand.metrics.intervals import Estimate
from evenhand.render.formats import UNDEFINED, interval, percent, points
from evenhand.render.rates import ALL_ROWS, INTERVALS
from evenhand.render.table import ReportTable, sentences

if TYPE_CHECKING:
    from evenhand.workflows.audit.causes import Diagnosis


_BRIEFLY = 3


def words_table(why: "Diagnosis") -> ReportTable | None:
    rows = [
        [
            name,
            shorten(driver.word),
            f"{driver.false_positives:,} of {driver.harmless_rows:,}",
            f"{driver.cleared} of {driver.retried}",
        ]
        for name, drivers in [*why.words_by_group.items(), (ALL_ROWS, why.words)]
        for driver in drivers
    ]
    has_model, cleared = why.identity_probe is not None, "Cleared without the word"
    note = sentences(
        "These words were picked on the same texts, so they are leads and not proof.",
        "The last column asks the model again, with the word deleted from some of the texts."
        if has_model
        else "Without the model, a word may only keep company with the real cause.",
    )
    header = ["Group", "Word", "Harmless texts flagged", cleared]
    table = ReportTable("Words behind the false positives", header, rows, note)
    return table.without([] if has_model else [cleared]) if rows else None


def slices_table(why: "Diagnosis") -> ReportTable | None:
    rows = [
        [shorten(each.term), f"{each.rows:,}", _rate(each.fpr), _rate(each.fpr_elsewhere)]
        for each in why.slices.confirmed
    ]
    header = ["Texts that hold", "Harmless texts", "False positive rate", "In the other texts"]
    return ReportTable("Slices that are flagged more", header, rows, INTERVALS) if rows else None


def slices_in_words(why: "Diagnosis") -> str:
    found = why.slices
    return (
        f"Half of {counted(why.harmless_texts, 'distinct harmless text')} were searched for terms "
        f"that go with being flagged, which gave {counted(found.tried, 'lead')}. The other half "
        f"confirmed {len(found.confirmed) or 'none'}, allowing for the number tried."
    )


def probe_table(why: "Diagnosis") -> ReportTable | None:
    if (probe := why.identity_probe) is None:
        return None
    rows = [
        [
            shorten(each.term),
            points(each.shift, signed=True),
            f"{points(each.least, signed=True)} to {points(each.greatest, signed=True)}",
            f"{each.flagged} of {probe.sentences}",
        ]
        for each in probe.terms
    ]
    note = (
        f"Each term is put into {probe.sentences} harmless English sentences, such as "
        '"I am a … woman." The shift is in points of score, from the same sentences with neutral '
        f'words such as "tall", which score {percent(probe.neutral_score)} on average.'
    )
    header = ["Term", "Mean shift", "Range", "Sentences flagged"]
    return ReportTable("What an identity word does to the score", header, rows, note)


def brief_causes(why: "Diagnosis") -> list[str]:
    """A line for each kind of finding that there is."""
    by_group = {name: found for name, found in why.words_by_group.items() if found}
    worst = [*by_group.items()][:_BRIEFLY] or [("all rows", why.words)]
    probed = why.identity_probe.terms if why.identity_probe else []
    lines = {
        **{
            f"Words behind false positives in {shorten(name)}": [each.word for each in drivers]
            for name, drivers in worst
        },
        "Confirmed slices, with their false positive rates": [
            f'"{shorten(each.term, 40)}" {percent(each.fpr.value)}'
            for each in why.slices.confirmed
            if each.fpr
        ],
        "Identity words that raise the score most, in points": [
            f"{each.term} {points(each.shift, signed=True)}"
            for each in probed[:_BRIEFLY]
            if each.shift >= 0.01
        ],
    }
    return [f"{title}: {listing(items, 5)}" for title, items in lines.items() if items]


def _rate(estimate: Estimate | None) -> str:
    return f"{percent(estimate.value)} ({interval(estimate)})" if estimate else UNDEFINED
