"""A section for each of an audit's findings, with its own figures, causes and texts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evenhand.errors import counted, shorten
from evenhand.report.document import Quote, Section, capitalised, sentences
from evenhand.report.formats import percent
from evenhand.report.plain import Volume
from evenhand.report.rates import worst_first
from evenhand.report.sections import abridged
from evenhand.workflows.audit.answer import how_many, how_sure, in_a_sentence
from evenhand.workflows.audit.concerns import (
    WORDING,
    Concern,
    Part,
    as_mistakes,
    concerns_of,
    is_grid,
)
from evenhand.workflows.audit.figures import concern_figure

MORE = Section("More figures, texts and methods", is_divider=True)

_MAX_OPEN, _MAX_SECTIONS = 3, 30
_EXAMPLES, _MAX_EXAMPLES = 5, 60
_TEXT_LENGTH = 600
_HEADINGS = {"fpr": "Wrongly flagged texts", "recall": "Missed texts"}
_DRAWN = "drawn at random. A label can be wrong, too."


def evidence_sections(parts: Sequence[Part]) -> list[Section | None]:
    """The first few are open. The first screen has the figures of the very first."""
    concerns = concerns_of(parts)
    shown, rest = concerns[:_MAX_SECTIONS], concerns[_MAX_SECTIONS:]
    sections: list[Section | None] = []
    for at, concern in enumerate(shown):
        # One chart shows all the groups of a part and a rate, but a trend has one of its own.
        is_drawn = not concern.trend and any(
            (each.part, each.rate, each.trend, each.language)
            == (concern.part, concern.rate, None, concern.language)
            for each in shown[:at]
        )
        has_chart = not is_drawn and (at > 0 or is_grid(parts))
        if at == _MAX_OPEN:
            sections.append(Section(counted(len(concerns) - at, "more finding"), is_divider=True))
        section = _evidence(concern, has_chart, is_lead=at == 0)
        sections.append(replace(section, is_open=True, gist="") if at < _MAX_OPEN else section)
    last = Section(f"The last {counted(len(rest), 'finding')}", items=[*map(in_a_sentence, rest)])
    return [*sections, last]


def _evidence(concern: Concern, has_chart: bool, is_lead: bool) -> Section:
    words, part = concern.wording, concern.part
    how = "more and more" if concern.trend else "more often"
    heading = f"{words.subject} in {concern.whose}{concern.in_language} {words.happens} {how}"
    heading = part.placed(heading)
    kept = part.mistakes
    places = np.flatnonzero(concern.among(kept))[:_EXAMPLES] if kept else np.arange(0)
    told = sentences(in_a_sentence(concern), how_sure(concern), how_many(concern))
    if len(places):
        texts = f"Some are folded below{', from all periods' * bool(concern.trend)}, {_DRAWN}"
    else:
        texts = "To read some of them here, give the audit the texts, with `--text`."
    return Section(
        capitalised(heading),
        ["" if is_lead else told, sentences(_counts(concern), _near_misses(concern), texts)],
        [concern_figure(concern)] if has_chart else [],
        quotes=[*_words(concern), *(_quote(part, at) for at in places)],
        gist=f"{percent(concern.share)}, against {percent(concern.usual)}"
        + (" at first" if concern.trend else " elsewhere"),
    )


def _counts(concern: Concern) -> str:
    rows, words = concern.part.rows, concern.wording
    among = concern.among(rows)
    is_wrong = among & (rows.flags != rows.is_positive)
    said = (
        f"The model {words.fate} {rows.sizes @ is_wrong:,} of the {rows.sizes @ among:,} labelled "
        f"{words.texts} in {concern.whose}{concern.in_language}."
    )
    if (volume := Volume.of(rows)).kind == "rows":
        return said
    return f"{said} They stand for {volume.texts(rows.mass @ is_wrong)}."


def _near_misses(concern: Concern) -> str:
    """Whether a lower threshold could catch the missed texts, or the model is blind to them."""
    rows = concern.part.rows
    is_missed = concern.among(rows) & ~rows.flags & (rows.mass > 0)
    if concern.rate != "recall" or rows.scores is None or not is_missed.any():
        return ""
    if np.isin(rows.scores, (0, 1)).all():
        return ""
    scores, weights = rows.scores[is_missed], rows.mass[is_missed]
    middle = np.quantile(scores, 0.5, method="inverted_cdf", weights=weights)
    said = f"Half of them score {middle:.3g} or less, and the threshold is {rows.threshold:g}."
    harmless = rows.mass * ~rows.is_positive
    if not harmless.any():
        return said
    now, then = (harmless @ each / harmless.sum() for each in (rows.flags, rows.scores >= middle))
    return (
        f"{said} A threshold low enough to catch the other half would flag {percent(then)} of all "
        f"harmless texts, up from {percent(now)}."
    )


def _words(concern: Concern) -> list[Quote]:
    """The causes are those of one group's own kind of mistake."""
    if not (why := concern.part.why) or (name := concern.group) is None:
        return []
    if concern.rate == "fpr":
        drivers = why.words_by_group.get(name, [])
        counts = [(each.word, each.false_positives, each.harmless_rows) for each in drivers]
    else:
        counts = [(e.word, e.missed, e.rows) for e in why.missed_words_by_group.get(name, [])]
    words = concern.wording
    listed = ", ".join(f"{shorten(word)} ({wrong:,} of {rows:,})" for word, wrong, rows in counts)
    about = (
        f"Words that go with the {words.mistake}s, and how many of the {words.texts} with each "
        f"were {words.fate}. They are leads, and not proof."
    )
    return [Quote([("kept", listed)], [about])] if counts else []


def example_sections(parts: Sequence[Part]) -> list[Section | None]:
    """Texts of the worst-off groups that no finding names."""
    limit = _MAX_EXAMPLES if len(parts) == 1 else _EXAMPLES
    return [
        Section(
            _HEADINGS[rate],
            [f"{words.texts.capitalize()} that were {words.fate}, from the worst-off groups "
             f"without a section above, {_DRAWN}"],
            quotes=quotes,
        )
        for rate, words in WORDING.items()
        if (quotes := [_quote(p, at) for p in parts for at in _of_the_worst(p, rate, limit)])
    ]  # fmt: skip


def _of_the_worst(part: Part, rate: str, limit: int) -> Iterable[int]:
    """The group that heads the tables, then every other by its rate, however small it is."""
    if not (kept := part.mistakes) or not kept.scheme.positive:
        return []
    audit, rates = part.audit, part.audit.estimates(rate)
    by_rate = sorted(rates, key=lambda name: -as_mistakes(rates[name], rate).value)
    names = dict.fromkeys([*worst_first(audit, rate)[:1], *by_rate])
    is_kind = kept.is_positive == (rate == "recall")
    groups = [[name] for name in names if name not in audit.worse_at(rate)]
    places = (
        at
        for group in [*groups[:limit], []]
        for at in np.flatnonzero(is_kind & kept.groups.in_any(group, not group))[:_EXAMPLES]
    )
    return [*dict.fromkeys(places)][:limit]


def _quote(part: Part, at: int) -> Quote:
    kept = part.mistakes
    assert kept
    assert kept.texts
    assert kept.rows is not None
    facts = [
        f"Row {kept.rows[at]:,}",
        ", ".join(kept.groups.names_of(at)),
        part.name,
        "" if kept.scores is None else f"Score {kept.scores[at]:.3g}",
    ]
    return Quote(abridged(kept.texts[at], _TEXT_LENGTH), [*filter(None, facts)])
