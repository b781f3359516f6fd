"""What each reviewer answered, and which of several files are one reviewer's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from evenhand.data.labels import label_key
from evenhand.data.meanings import Meanings, yes_or_no
from evenhand.errors import InputError, counted, shorten
from evenhand.io.table import Column
from evenhand.spelling import option

YES, NO, UNSURE = 1, 0, -1
ANNOTATOR = "annotator_"
"""How the name of an account in Label Studio starts. Any other name is a file's."""

# What people type in other languages, and what a spreadsheet there makes of TRUE and FALSE.
_OTHER_SPELLINGS = {
    YES: "flag flagged ja j oui sí si sì sim tak да 是 はい wahr vrai verdadero vero verdadeiro "
    "waar prawda истина",
    NO: "nein nee nej non não nao nie нет 否 いいえ falsch faux falso onwaar fałsz ложь",
}
_NUMBERED = re.compile(r"(.*)-(\d+)")


def answers_in(column: Column, meanings: Meanings) -> list[int | None]:
    """YES, NO or UNSURE for each cell, and None for a blank one."""
    spellings, codes = column.distinct()
    answers = [_answer(spelling, meanings) for spelling in spellings]
    for code, spelling in enumerate(spellings):
        if answers[code] is None:
            raise InputError(
                f'{column.place(int(np.argmax(codes == code)))}: "{shorten(spelling)}" is neither '
                f"yes nor no. Correct the cell, or say what it means: "
                f"{option('--positive', spelling)} for flagged, {option('--negative', spelling)} "
                f"for harmless, or {option('--missing', spelling)} for unsure."
            )
    return [None if code < 0 else answers[code] for code in codes]


def _answer(spelling: str, meanings: Meanings) -> int | None:
    if meanings.is_class(spelling):
        return YES if meanings.is_flagged(spelling) else NO
    if meanings.is_gap(spelling):
        return UNSURE
    if (truth := yes_or_no(spelling)) is not None:
        return YES if truth else NO
    key = label_key(spelling)
    return next(
        (answer for answer, words in _OTHER_SPELLINGS.items() if key in words.split()), None
    )


@dataclass
class Reviewer:
    name: str
    """A file's or an account's. "~2" is added to tell two of one name apart."""
    answers: dict[str, int] = field(default_factory=dict)
    """By the row's id."""
    ids: set[str] = field(default_factory=set)
    """The rows on the sheet, answered or not."""
    source: str = ""
    """The file that it came from. Empty for answers that an earlier merge put in the sample."""

    @property
    def votes(self) -> dict[str, int]:
        return {key: answer for key, answer in self.answers.items() if answer != UNSURE}

    @property
    def base_name(self) -> str:
        return self.name.partition("~")[0]

    def may_be(self, other: "Reviewer") -> bool:
        """Whether the two are the same account, or hold the same sheet's rows."""
        names = self.base_name, other.base_name
        if any(name.startswith(ANNOTATOR) for name in names):
            return names[0] == names[1]
        # With an overlap of 1, sample-1 and sample-2 have the same rows, and are two sheets.
        own, others = map(_NUMBERED.fullmatch, names)
        if own and others and own[1] == others[1] and own[2] != others[2]:
            return False
        return self.ids <= other.ids or other.ids <= self.ids

    def differences(self, other: "Reviewer") -> int:
        others = other.votes
        return sum(others.get(key, vote) != vote for key, vote in self.votes.items())


def without_copies(
    stored: Iterable[Reviewer], returned: Iterable[Reviewer]
) -> tuple[list[Reviewer], list[str]]:
    """Each reviewer once, under a name of their own, and notes on what was taken for a copy.

    A copy would agree with itself, and so flatter the agreement. Two files that contradict each
    other are never joined, so that neither answer is lost.
    """
    reviewers = [Reviewer(each.name, dict(each.answers), set(each.ids)) for each in stored]
    notes = []
    for new in returned:
        alike = [each for each in reviewers if each.may_be(new)]
        if same := next((each for each in alike if not each.differences(new)), None):
            if same.source and same.answers.keys() & new.answers.keys():
                notes.append(
                    f'{new.source} repeats answers of "{same.name}" and contradicts none, so it '
                    "counts as a copy, and not as another reviewer."
                )
            same.answers = new.answers | same.answers | new.votes
            same.ids |= new.ids
            continue
        if alike:
            notes.append(
                f'{new.source} has the rows of "{alike[0].name}", with another answer in '
                f"{counted(alike[0].differences(new), 'row')}, so it counts as another reviewer. "
                "If it is a corrected version, merge again from the first sample, without the old "
                "version."
            )
        name, taken, copy = new.name, {each.name.casefold() for each in reviewers}, 1
        while name.casefold() in taken:
            copy += 1
            name = f"{new.name}~{copy}"
        reviewers.append(Reviewer(name, dict(new.answers), set(new.ids), new.source))
    return reviewers, notes
