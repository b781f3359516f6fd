"""Whom a new model leaves worse off, whom it may, and who is too small to check."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evenhand.errors import first_few
from evenhand.report.document import FULL_ROWS, Figure, ReportTable, Section, capitalised, sentences
from evenhand.report.formats import percent, points_cell
from evenhand.report.plain import Volume
from evenhand.stats.audit import plain
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.effects import Effect, effects_of, worst_first
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.harm import LimitedRate

_ALL_ROWS = "all rows"
MISTAKES = {
    "fpr": "harmless texts flagged",
    "recall": "abuse missed",
    "accuracy": "texts in the wrong class",
    "f1": "shortfall in macro F1",
}
_OF_FLAGGED_ROWS = {"fpr": "wrong flags kept", "recall": "right flags lost"}
_CHARTED, _IN_OVERVIEW, _TABULATED = 4, 3, 8
_RISE = "Rise, in points"
_ORDER = (
    "Harm beyond chance comes first, and changes on too few labels come last. Otherwise the groups "
    "run from the largest rise down. Brackets hold 95% intervals, each for one group alone."
)


def party(limited: LimitedRate) -> str:
    """Whose rate it is, such as '"north"'. A name is never cut, since two could then look alike."""
    return limited.whose if limited.group is None else f'"{plain(limited.group)}"'


def within(limited: LimitedRate) -> str:
    return "overall" if party(limited) == _ALL_ROWS else f"in {party(limited)}"


@dataclass(frozen=True)
class WorseOff:
    parts: Mapping[str, Evaluation]
    """By the name of each tier or policy."""

    @cached_property
    def effects(self) -> list[Effect]:
        return [each for name, part in self.parts.items() for each in effects_of(part, name)]

    @cached_property
    def worse(self) -> list[Effect]:
        """Every rate that is measured as worse, however slightly, the worst first."""
        return worst_first(each for each in self.effects if each.is_worse)

    def in_words(self) -> str:
        """Each party is named once, for the worst that holds of it."""
        in_doubt, too_small = self._unproved
        telling = [each for each in self.worse if each.is_telling]
        if harmed := [each for each in telling if each.check.beyond_noise]:
            others = {*in_doubt, *too_small, *(party(each.check) for each in self.worse)}
            others -= {_ALL_ROWS, *(party(each.check) for each in harmed)}
            rest = f"Not ruled out for {len(others):,} more." * bool(others)
            return sentences(f"Worse off: {self._with_figures(harmed, 2)}.", rest)
        said, seen = [], {party(each.check) for each in telling}
        if telling:
            worst = next((e for e in telling if party(e.check) != _ALL_ROWS), telling[0])
            is_allowed = worst.rise.low > 0 and all(each.check.excess <= 0 for each in telling)
            title = "Worse off, within your limits" if is_allowed else "Perhaps worse off"
            said.append(f"{title}: {self._with_figures(telling, 1)}.")
        for title, names in (("Harm not ruled out", in_doubt), ("Too small to check", too_small)):
            if names := _parties(name for name in names if name not in seen):
                said.append(f"{title}: {first_few(names, 1 if len(said) > 1 else 2)}.")
        if not all(map(_can_vouch, self.parts.values())):
            return sentences("These rows cannot clear anyone.", *said[:1])
        return sentences(*said) or "Nobody is worse off, and every group has the labels to show it."

    def sections(self, volumes: Mapping[str, Volume], unit: float, full: bool) -> list[Section]:
        """`unit` turns the effects' weights into those of the `volumes`."""
        rows = [
            [
                f"{_title(each)}: {self._mistake(each)}",
                percent(each.before),
                percent(each.after),
                points_cell(each.rise, signed=True),
                volumes[each.part].number(each.rise.value * each.weight * unit)
                * (each.check.rate != "f1"),
                _standing(each),
            ]
            for each in self.worse
        ]
        header = ["Worse off", "Before", "After", _RISE, "More texts", "Your limit"]
        first, rest = rows[:_TABULATED], rows[_TABULATED:]
        note = sentences(
            f"The texts are counted {next(iter(volumes.values())).where}.",
            _ORDER * (len(rows) > 1 and full),
            f"The page lists {len(rest):,} more." * (bool(rest) and not full),
        )
        table = ReportTable("", header, first, note)
        in_doubt, too_small = self._unproved
        in_doubt = [f"{name} together" if name == _ALL_ROWS else name for name in in_doubt]
        limit = FULL_ROWS if full else _TABULATED
        unproved = [
            f"Harm is not ruled out for {first_few(in_doubt, limit)}." * bool(in_doubt),
            f"There are too few labels to check {first_few(too_small, limit)}." * bool(too_small),
        ]
        if not full:
            table = replace(table.without([_RISE]), note=sentences(note, *unproved))
            return [Section(tables=[table]) if rows else Section(paragraphs=unproved)]
        return [
            Section("Who is worse off?", tables=[table], is_open=True),
            Section("Who else does worse in these rows?", tables=[ReportTable("", header, rest)]),
            Section("For whom is harm not ruled out?", unproved),
        ]

    def chart(self, gain: Effect | None) -> Figure | None:
        """The gain beside the worst changes or, with many policies, every policy by group."""
        from evenhand.report.charts import svg
        from evenhand.report.charts.intervals import Bar, Row, interval_chart

        if len(self.parts) > _IN_OVERVIEW:
            return self._overview()
        worse = [each for each in self.worse if each.is_telling and each.check.rate != "f1"]
        totals = [each for each in self.effects if party(each.check) == _ALL_ROWS]
        totals.sort(key=lambda each: not each.is_worse)
        ranked = [*worse[:1], *([gain] if gain else []), *worse[1:2], *totals, *worse[2:]]
        shown = [*dict.fromkeys(ranked)][:_CHARTED]
        # The chart opens on what the answer says: any clear harm, or else the gain.
        first = None if any(each.check.beyond_noise for each in self.worse) else gain
        shown.sort(key=lambda each: (each != first, each in totals, -each.rise.value))
        rows = [
            Row(
                _title(each),
                [Bar("Change", each.rise, f"{percent(each.before)} → {percent(each.after)}")],
                is_marked=each.is_worse,
                note=self._mistake(each),
            )
            for each in shown
        ]
        title = "Change in mistakes per 100 texts: left is better"
        caption = "A line that crosses 0 could be chance."
        return interval_chart(title, rows, None, caption, svg.change_tick) if rows else None

    def _overview(self) -> Figure:
        from evenhand.report.charts.grid import Cell, Mark, grid_chart

        def cell(name: str, part: str) -> Cell:
            own = [e for e in self.effects if (e.part, party(e.check)) == (part, name)]
            if any(each.check.beyond_noise for each in own):
                # F1 may break its limit alone, and the rates that got worse then say why.
                worse = [each.check for each in own if each.is_worse and each.check.rate != "f1"]
                kinds = {
                    each.rate == "fpr" for each in [e for e in worse if e.beyond_noise] or worse
                }
                return Cell("", "both" if len(kinds) > 1 else "bad" if True in kinds else "low")
            if not own:
                return Cell("", "none")
            # No test rules out a loss of recall in the rows in no group.
            is_open = own[0].check.scope == "ungrouped" or not _can_vouch(self.parts[part])
            is_open |= name in dict(_open_questions(self.parts[part]))
            return Cell("", "unsure" if is_open else "good")

        titles = {party(each.check): _name(each) for each in (*self.worse, *self.effects)}
        names = [name for name in titles if name != _ALL_ROWS]
        rows = [
            (titles.get(name, name), [cell(name, part) for part in self.parts])
            for name in (*names[:_IN_OVERVIEW], _ALL_ROWS)
        ]
        legend: dict[Mark, str] = {
            "bad": "More harmless texts flagged",
            "low": "More misses",
            "unsure": "Harm not ruled out",
            "good": "Harm ruled out",
            "none": "Not measured",
        }
        caption = f"{_IN_OVERVIEW} of {len(names):,} groups, any who do worse first."
        caption *= len(names) > _IN_OVERVIEW
        return grid_chart("Who is worse off, and where", [*self.parts], rows, legend, caption)

    @cached_property
    def _unproved(self) -> tuple[list[str], list[str]]:
        """Those for whom harm is not ruled out, and those who are too small to check."""
        questions = [each for part in self.parts.values() for each in _open_questions(part)]
        # A few more mistakes on a few rows show no harm, but such a group is named first.
        slightly = [party(each.check) for each in self.worse if not each.is_telling]
        in_doubt = dict.fromkeys(name for name, is_small in questions if not is_small)
        too_small = dict.fromkeys([*slightly, *(name for name, is_small in questions if is_small)])
        harmed = {party(each.check) for each in self.worse if each.check.beyond_noise}
        return (
            [name for name in in_doubt if name not in harmed],
            [name for name in too_small if name not in harmed and name not in in_doubt],
        )

    def _with_figures(self, effects: Sequence[Effect], limit: int) -> str:
        """The first two parties by name, and up to `limit` of them with their worst change."""
        names = _parties(party(each.check) for each in effects)
        for at, name in enumerate(names[:limit]):
            worst = next(each for each in effects if party(each.check) == name)
            change = f"{self._mistake(worst)} {percent(worst.before)} → {percent(worst.after)}"
            names[at] += f" ({worst.part}: {change})" if worst.part else f" ({change})"
        return first_few(names, 2)

    def _mistake(self, effect: Effect) -> str:
        rate = "accuracy" if effect.check.label is not None else effect.check.rate
        is_queue = self.parts[effect.part].has_only_flagged_rows
        return (MISTAKES | _OF_FLAGGED_ROWS if is_queue else MISTAKES)[rate]


def _name(effect: Effect) -> str:
    whose = effect.check.whose
    return whose if effect.check.group else capitalised(whose)


def _title(effect: Effect) -> str:
    return f"{_name(effect)}, {effect.part}" if effect.part else _name(effect)


def _can_vouch(evaluation: Evaluation) -> bool:
    return evaluation.is_held_out and not evaluation.objection


def _open_questions(evaluation: Evaluation) -> Iterator[tuple[str, bool]]:
    """Each party for whom harm is not ruled out, and whether its rate rests on too few rows."""
    proof, is_by_class = evaluation.proof, evaluation.gap.kind == "tpr"
    rows = {(each.rate, party(each)): each.rows for each in evaluation.ruling.checks}
    for bound in proof.not_ruled_out:
        yield party(bound), False
    unchecked = [LimitedRate(evaluation.before.main_rate, "group", e) for e in proof.unchecked]
    unchecked += [
        LimitedRate("recall", "overall", label=name)
        if is_by_class
        else LimitedRate("recall", "group", name)
        for name in proof.unchecked_recall
    ]
    for each in unchecked:
        yield party(each), rows.get((each.rate, party(each)), 0) < MIN_ROWS


def _parties(names: Iterator[str]) -> list[str]:
    """Each once. All rows together are no further party, so they stand only if they are alone."""
    distinct = [*dict.fromkeys(names)]
    return [name for name in distinct if name != _ALL_ROWS] or distinct


def _standing(effect: Effect) -> str:
    check = effect.check
    if check.beyond_noise:
        return "✗ broken, beyond chance"
    if not effect.is_telling:
        return "too few labels to judge"
    return "past it, but within noise" if check.excess > 0 else "within it"
