"""An audit by language: its table of rates, and what its headline says of the languages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from evenhand.errors import listing
from evenhand.report.document import Figure, Finding, ReportTable, Section, row_limit, sentences
from evenhand.report.formats import SHORT_RATE_TITLES, percent, rate_cell
from evenhand.report.plain import PLAIN_RATES, in_words
from evenhand.report.rates import ALL_ROWS, INTERVALS, ROLES, rate_notes
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.rates import GroupRates
from evenhand.workflows.audit.concerns import WORDING, Part
from evenhand.workflows.result import rates_frame

_RATES = ("precision", "recall", "fpr", "accuracy")
_ROLES = ROLES | {"flag_rate": "flagged more often"}
_LANGUAGE_GAPS = {
    "fpr": "Harmless texts are flagged more often",
    "recall": "More abuse is missed",
    "flag_rate": "More texts are flagged",
}
_WORSE = "*"
_MAX_NAMED, _MAX_CHARTED = 3, 5
_ABOUT = (
    "A classifier may serve one language worse than another. A community that mostly writes in "
    "that language would then seem to be singled out, so this audit compares each group only with "
    "other texts in the same languages. The tables of groups give their rates in all languages "
    "together."
)
_NO_LANGUAGE_GAP = "No language stands out from the others. That is no proof that none differs."
_WITHIN = "Groups are compared only with other texts in the same languages."


def with_languages(finding: Finding, parts: Sequence[Part], full: bool) -> Finding:
    """Add the languages that fare worse than the others, in any of a report's policies or tiers.

    Where no group does, they are the news, and take over the answer.
    """
    if not parts[0].languages:
        return finding
    gaps = {}
    for rate, said in _LANGUAGE_GAPS.items():
        names = dict.fromkeys(
            name for each in parts for name in each.audit.languages_worse_at(rate)
        )
        if names:
            whose = f"language{'s' * (len(names) > 1)} {listing(map(quoted, names), _MAX_NAMED)}"
            gaps[rate] = f"{said} in the {whose}."
    has_groups = bool(parts[0].audit.groups)
    finding = replace(finding, reasons=[*finding.reasons, *[_WITHIN] * has_groups])
    if not gaps:
        return finding if has_groups else replace(finding, who=_NO_LANGUAGE_GAP)
    rate = next(iter(gaps))
    part = next(each for each in parts if each.audit.languages_worse_at(rate))
    audit, words = part.audit, WORDING.get(rate)
    if finding.tone == "bad" or not words:
        first, *others = gaps.values()
        return replace(
            finding, who=sentences(finding.who, first), reasons=[*finding.reasons, *others]
        )
    between = audit.contrasts[rate].between_languages
    assert between is not None
    name = between.worse[0]
    shares = (between.groups[name].own, between.groups[name].others.value)
    own, rest = in_words(*(share if rate == "fpr" else 1 - share for share in shares))
    return replace(
        finding,
        label="Languages differ",
        tone="bad",
        answer=sentences(*gaps.values()),
        who=sentences(
            f"In {quoted(name)}{part.where and ' ' + part.where}, {own} {words.texts} are "
            f"{words.fate}, against {rest} in the other languages.",
            "Within a language, no group is shown to be treated worse." * has_groups,
        ),
        certainty=sentences("That difference is beyond chance.", finding.certainty),
        chart=_chart(audit, part.languages, rate) if full else None,
    )


def _chart(audit: Audit, languages: Mapping[str, Audit], rate: str) -> Figure:
    from evenhand.report.charts.intervals import Bar, Row, interval_chart

    def row(name: str, own: GroupRates) -> Row:
        bar = Bar(PLAIN_RATES[rate], getattr(own, rate), rate_cell(own, rate, with_interval=False))
        return Row(name, [bar], own is audit.overall, name in worse)

    worse = audit.languages_worse_at(rate)
    names = [*dict.fromkeys([*worse, *languages])][:_MAX_CHARTED]
    shown = {name: languages[name].overall for name in names}
    caption = sentences(
        f"{len(names)} of {len(languages):,} languages." * (len(names) < len(languages)),
        "A line spans the plausible values.",
        rate_notes(shown.values(), [rate]),
    )
    rows = [*map(row, shown, shown.values()), row(ALL_ROWS, audit.overall)]
    return interval_chart(f"{PLAIN_RATES[rate]}, by language", rows, caption=caption)


def languages_section(parts: Sequence[Part], full: bool) -> Section:
    tables = [
        table
        for each in parts
        if each.languages
        for table in (_rates_table(each, full), _groups_table(each, row_limit(full)))
    ]
    heading = "How does each language fare?" * full
    return Section(heading, tables=tables, about=_ABOUT, is_open=len(parts) == 1)


def _rates_table(part: Part, full: bool) -> ReportTable:
    audit, languages = part.audit, part.languages
    if not audit.has_labels:
        rates: Sequence[str] = ["flag_rate"]
    else:
        rates = _RATES if audit.scheme.positive else ["accuracy"]
    worse = {rate: audit.languages_worse_at(rate) for rate in rates}
    marked = {name for names in worse.values() for name in names}
    names = sorted(languages, key=lambda name: name not in marked)[: row_limit(full)]

    def row(name: str, own: GroupRates, is_language: bool = True) -> list[str]:
        marks = (f" {_WORSE}" * (is_language and name in worse[rate]) for rate in rates)
        # A terminal has room for three intervals.
        cells = (rate_cell(own, rate, full or rate in rates[:3]) for rate in rates)
        return [
            name,
            f"{own.rows:,}",
            *(cell + mark for cell, mark in zip(cells, marks, strict=True)),
        ]

    rows = [row(name, languages[name].overall) for name in names]
    more = len(languages) - len(names)
    note = sentences(
        f"{_WORSE} {'Worse' if audit.has_labels else 'Higher'} than in the other languages, beyond "
        "noise." * bool(marked),
        INTERVALS,
        rate_notes((languages[name].overall for name in names), rates),
        f"The JSON report and the CSV table have {more:,} more." * bool(more),
    )
    header = ["Language", "Rows", *(SHORT_RATE_TITLES[rate] for rate in rates)]
    rows.append(row(ALL_ROWS, audit.overall, is_language=False))
    return ReportTable(part.titled("By language"), header, rows, note)


def _groups_table(part: Part, limit: int) -> ReportTable:
    """The groups that stand out in one language taken alone."""
    rows = [
        [
            language,
            name,
            _ROLES[rate],
            SHORT_RATE_TITLES[rate],
            percent(found.groups[name].own),
            percent(found.groups[name].others.value),
        ]
        for rate, overall in part.audit.contrasts.items()
        for language, found in overall.languages.items()
        for name in found.worse
    ]
    header = ["Language", "Group", "Finding", "Rate", "In the group", "Everyone else"]
    note = "Beyond noise, allowing for the number of groups and of languages."
    return ReportTable(part.titled("Groups within a language"), header, rows[:limit], note)


def language_frame(audit: Audit, languages: Mapping[str, Audit]) -> pl.DataFrame:
    """As an audit's table, with a row for each language."""
    groups = {name: each.overall for name, each in languages.items()}
    return rates_frame(replace(audit, groups=groups)).rename({"group": "language"})
