"""The texts behind a change of model: the mistakes that it adds, removes and leaves."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.data.predictions import Predictions
from evenhand.errors import listing
from evenhand.report.document import Quote, Section
from evenhand.stats.effects import Effect, worst_first
from evenhand.stats.evaluation import Evaluation

Kind = tuple[str, bool, bool]
"""The rate that a text counts in, and whether the old and the new model get it wrong."""

_HEADINGS: dict[Kind, str] = {
    ("recall", False, True): "Abuse that only the new model misses",
    ("fpr", False, True): "Harmless texts that only the new model flags",
    ("accuracy", False, True): "Texts that only the new model gets wrong",
    ("fpr", True, False): "Harmless texts that are no longer flagged",
    ("recall", True, False): "Abuse that only the new model catches",
    ("fpr", True, True): "Harmless texts that stay flagged",
}
_ABOUT = (
    "A few from each group, starting with the group where this matters most. Their numbers say "
    "nothing about the rates, and a label can be wrong too."
)
_OF_A_GROUP, _OF_A_KIND, _TEXT_LENGTH = 4, 16, 600


@dataclass(frozen=True)
class Case:
    kind: Kind
    groups: Sequence[str]
    place: str
    text: str


def cases_of(evaluation: Evaluation) -> Iterator[Case]:
    """A random few of each kind from each combination of groups, where the rows have texts."""
    old, new = evaluation.predictions
    if old.texts is None or old.rows is None:
        return
    if evaluation.gap.kind == "fpr":
        rates = np.where(old.is_positive, "recall", "fpr")
        was_wrong, is_wrong = (each.flags != old.is_positive for each in (old, new))
    else:
        rates = np.full(len(old), "accuracy")
        was_wrong, is_wrong = (each.decisions != old.labels for each in (old, new))
    taken: Counter[tuple[Kind, int]] = Counter()
    for at in np.random.default_rng(0).permutation(np.flatnonzero(was_wrong | is_wrong)):
        kind = str(rates[at]), bool(was_wrong[at]), bool(is_wrong[at])
        taken[key := (kind, int(old.groups.codes[at]))] += 1
        if taken[key] <= _OF_A_GROUP:
            yield Case(kind, old.groups.names_of(at), f"Row {old.rows[at]:,}", old.texts[at])


def cases_between(old: Predictions | None, new: Predictions | None) -> Iterator[Case]:
    """The mistakes that only one of two models makes, given each one's among the same rows."""
    for own, other, was_wrong in ((old, new, True), (new, old, False)):
        if own is None or own.texts is None or own.rows is None:
            continue
        shared = () if other is None or other.rows is None else other.rows
        for at in np.flatnonzero(~np.isin(own.rows, shared)).tolist():
            kind = "recall" if own.is_positive[at] else "fpr", was_wrong, not was_wrong
            yield Case(kind, own.groups.names_of(at), f"Row {own.rows[at]:,}", own.texts[at])


def case_sections(
    cases: Iterable[Case], effects: Sequence[Effect], notice: str = ""
) -> list[Section]:
    """A section for each kind. That of the worst change comes first, and is the one left open."""
    by_kind: dict[Kind, list[Case]] = {kind: [] for kind in _HEADINGS}
    for case in cases:
        by_kind.get(case.kind, []).append(case)
    worse = worst_first(each for each in effects if each.is_worse and each.check.rate != "f1")
    first = (worse[0].check.rate, False, True) if worse else None
    return [
        Section(
            _HEADINGS[kind],
            [_ABOUT, notice],
            quotes=_quotes(by_kind[kind], _groups_in_order(effects, kind)),
            is_open=kind == first,
        )
        for kind in sorted(by_kind, key=lambda kind: kind != first)
        if by_kind[kind]
    ]


def _groups_in_order(effects: Sequence[Effect], kind: Kind) -> list[str | None]:
    """Those where that kind matters most come first. None stands for the rows in no group."""
    rate, was_wrong, is_wrong = kind
    own = [each for each in effects if each.check.rate == rate and each.check.scope != "overall"]
    if was_wrong:
        own.sort(key=lambda e: (not e.is_telling, -e.after if is_wrong else e.rise.value))
    else:
        own = worst_first(own)
        own.sort(key=lambda each: not each.is_worse)
    return [each.check.group for each in own]


def _quotes(cases: Sequence[Case], order: Sequence[str | None]) -> list[Quote]:
    # Imported here, so that a gate that writes no page loads no chart.
    from evenhand.report.sections import abridged

    places = {name: at for at, name in enumerate(order)}

    def place(case: Case) -> int:
        names: Sequence[str | None] = case.groups or [None]
        return min(places.get(name, len(order)) for name in names)

    shown: Counter[int] = Counter()
    quotes: list[Quote] = []
    for case in sorted(cases, key=place):
        shown[place(case)] += 1
        if shown[place(case)] <= _OF_A_GROUP and len(quotes) < _OF_A_KIND:
            facts = [listing(case.groups, 6) or "In no group", case.place]
            quotes.append(Quote(abridged(case.text, _TEXT_LENGTH), facts))
    return quotes
