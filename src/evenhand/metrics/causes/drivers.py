"""The words that go with a group's false positives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Bools, Ints
from evenhand.data.tokens import token_spans
from evenhand.metrics.causes.terms import rows_by_term, surprise, words_in

Flagger = Callable[[list[str]], Bools]

_MAX_WORDS = 5
_MAX_TRIED = 10
_MAX_RETRIED_TEXTS = 20
_LEAST_FLAGS = 3
_LEAST_SURPRISE = 2.5


@dataclass(frozen=True)
class Driver:
    word: str
    harmless_rows: int
    """Those of the group's that hold the word."""
    false_positives: int
    retried: int | None = None
    """With a model: how many of those it was asked about again, without the word."""
    cleared: int | None = None
    """How many of the retried texts it then let through."""

    @property
    def share_cleared(self) -> float:
        return (self.cleared or 0) / (self.retried or 1)


class Suspects:
    """The words that several flagged harmless texts hold."""

    def __init__(self, texts: Sequence[str], words: Sequence[Sequence[str]], is_flagged: Bools):
        self.texts, self.is_flagged = texts, is_flagged
        self.holders = {
            word: rows
            for word, rows in rows_by_term(words, _LEAST_FLAGS).items()
            if is_flagged[rows].sum() >= _LEAST_FLAGS
        }
        self.in_all_texts = surprise(self.holders.values(), is_flagged)

    def drivers(self, among: Bools, flag: Flagger | None) -> list[Driver]:
        """In one group's texts. With `flag`, deleting the word must also change a decision."""
        drivers = []
        for word, rows in self._likeliest(among):
            flagged = rows[self.is_flagged[rows]]
            driver = Driver(word, len(rows), len(flagged))
            if flag is not None:
                retried = [_without(self.texts[row], word) for row in flagged[:_MAX_RETRIED_TEXTS]]
                driver = replace(driver, retried=len(retried), cleared=int((~flag(retried)).sum()))
            if driver.cleared != 0:
                drivers.append(driver)
        return sorted(drivers, key=lambda each: -each.share_cleared * each.false_positives)[
            :_MAX_WORDS
        ]

    def _likeliest(self, among: Bools) -> list[tuple[str, Ints]]:
        own = [rows[among[rows]] for rows in self.holders.values()]
        places = np.cumsum(among) - 1
        in_group = surprise((places[rows] for rows in own), self.is_flagged[among])
        # A word that the whole group uses cannot stand out within it, but does among all texts.
        scores = np.maximum(in_group, np.minimum(self.in_all_texts, surprise(own, self.is_flagged)))
        words = list(self.holders)
        return [
            (words[at], own[at])
            for at in np.argsort(-scores, kind="stable")
            if scores[at] >= _LEAST_SURPRISE and self.is_flagged[own[at]].sum() >= _LEAST_FLAGS
        ][:_MAX_TRIED]


def _without(text: str, word: str) -> str:
    kept, done = [], 0
    for start, end in token_spans(text):
        if words_in(text[start:end]) == [word]:
            kept.append(text[done:start])
            done = end
    return " ".join(part.strip() for part in [*kept, text[done:]]).strip()
