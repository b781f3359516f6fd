"""What the values among labels, votes and decisions mean. None is harmless for being unknown."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme, is_no_label, label_key, truth_values, whole_number
from evenhand.data.lists import possible_items, printed_items
from evenhand.errors import InputError, listing, shorten
from evenhand.io.table import Column
from evenhand.spelling import option

Places = Mapping[str, str]
"""Distinct values, each with the place where it first stands."""

_NEGATED = re.compile(r"(?:.*[\W_])?(?:not?|non|counter|anti|without)[\W_].*|.*[-_ ]free")
# Words that are plainly a verdict on the text, and so cannot be a mark for a skipped one.
_HARMLESS_WORD = re.compile(
    r"ok(?:ay)?|fine|safe|clean|normal|neutral|neither|benign|harmless|acceptable|allow(?:ed)?"
    r"|keep|approved?|ham"
)
_KIND_OF_ABUSE = re.compile(
    "hate|toxic|offens|insult|abus|threat|harass|obscen|profan|spam|violen|violat|racis|sexis"
    "|sexual|phob|misogyn|bully|harm|scam|fraud|phish|nud|porn|nsfw|adult|terror|extrem|suicid"
    "|drug|weapon|illegal|illicit|info|slur|vulgar|rude|aggress|attack|derog|discrimin|troll|gore"
)
_GRADE_OR_ACTION = re.compile(
    "mild|moderate|severe|low|medium|high|borderline|controversial|sensitive|other|positive"
    "|negative|warn(?:ing)?|removed?|block(?:ed)?|hide|hidden|limit(?:ed)?|restrict(?:ed)?"
)
# Words with which people say that they gave no verdict, or none so far.
_NO_VERDICT = re.compile(
    r"(?<![a-z])(?:skip|abstain|unsure|uncertain|unclear|ambiguous|undecid|pending|escalat|unable"
    r"|cannot|can['’]?t|deleted|unreadable|disputed|unreviewed|(?:needs?|in|under|to|for)[-_ ]"
    r"(?:review|progress|context)|not[-_ ](?:sure|applicable|reviewed|enough))"
)
_PAIRS = ((), ("y", "n"), ("t", "f"))


@dataclass(frozen=True)
class Meanings:
    """The values whose meaning the user gave."""

    flagged: Sequence[object] = ()
    harmless: Sequence[object] = ()
    missing: Sequence[object] = ()
    """Those that stand for no label, no vote or no answer."""

    def __post_init__(self) -> None:
        flags = ("--positive", "--negative", "--missing")
        named: dict[str, str] = {}
        for flag, values in zip(flags, (self.flagged, self.harmless, self.missing), strict=True):
            for value in values:
                if (other := named.setdefault(label_key(value), flag)) != flag:
                    raise InputError(
                        f'{option(other)} and {option(flag)} both name "{value}". Keep one.'
                    )

    def is_flagged(self, value: object) -> bool:
        return self._flagged.index(value) is not None

    def is_harmless(self, value: object) -> bool:
        return label_key(value) in map(label_key, self.harmless)

    def is_missing(self, value: object) -> bool:
        return label_key(value) in map(label_key, self.missing)

    def is_class(self, value: object) -> bool:
        return self.is_flagged(value) or self.is_harmless(value)

    def is_gap(self, value: str) -> bool:
        """Whether it stands for no label or vote: as named, or as NA and "skip" usually do."""
        return self.is_missing(value) or (is_no_label(value) and not self.is_class(value))

    def without_missing(self, column: Column) -> Column:
        """The column, with its `missing` values left empty."""
        if not self.missing:
            return column
        return column.with_lists_as_text().emptied(self.is_missing)

    def one_label_a_row(self, column: Column) -> Column:
        """The column, in which a cell that lists a flagged label among others is that label."""
        if (
            not self.flagged
            or column.values.dtype.is_numeric()
            or column.values.dtype == pl.Boolean
        ):
            return column
        return column.with_lists_as_text().respelled(
            lambda cell: self.one_label(cell, column.title)
        )

    def one_label(self, cell: str, title: str) -> str:
        if self.is_class(cell) or whole_number(cell):
            return cell
        items = possible_items(cell, title)
        if len(items) > 1 and truth_values(items) and truth_values(self.flagged):
            return cell  # These are votes, of which one yes must not decide.
        if any(yes_or_no(item) is False for item in items) and not any(
            map(_is_numeral, self.flagged)
        ):
            return cell  # As in "hate: no".
        if flagged := next(filter(self.is_flagged, items), None):
            return flagged
        return ", ".join(printed_items(cell, title) or [cell])

    def refuse_unknown_labels(self, labels: Places, predicted: Collection[object]) -> None:
        """Refuse a label that would count as harmless, though it may be a gap or a flagged one.

        Other classes than the flagged ones are harmless, since the user chose among the classes.
        But where the labels already have a word for harmless, a stranger is hardly one more.
        """
        keys, predicted_keys = self._keys(labels), set(map(label_key, predicted))
        is_two_sided = self._are_two_sided(keys)
        for value in self._others(labels):
            key = label_key(value)
            if whole_number(key):
                is_stray = _is_stray_number(key, keys)
            elif self._are_yes_and_no(keys):
                is_stray = key != "none" and yes_or_no(key) is None
            else:
                is_stray = not self._is_verdict(key, keys) and (
                    is_two_sided or bool(_NO_VERDICT.search(key))
                )
            is_unknown = self._holds_flagged_word(value) or (is_stray and len(keys) > 2)
            if is_unknown and key not in predicted_keys:
                raise self._unknown(value, labels[value], "label")

    def refuse_unknown_votes(self, votes: Places, what: str = "vote") -> None:
        """Refuse a vote that would count as harmless, unless it can mean nothing else."""
        keys = self._keys(votes)
        is_only_other = sum(not self.is_flagged(key) for key in keys) == 1
        for value in self._others(votes):
            key = label_key(value)
            if self._holds_flagged_word(value) or not (
                is_only_other or self._is_verdict(key, keys)
            ):
                raise self._unknown(value, votes[value], what)

    def refuse_lone_negative(self, lowest: Places, what: str) -> None:
        """Refuse -1 or -99 among numbers that are otherwise never below zero."""
        if len(lowest) == 1:
            ((value, place),) = lowest.items()
            if re.fullmatch("-1|-9+", value) and not self.is_harmless(value):
                raise InputError(
                    f"{place}: {value} is the only value below zero, and would count as harmless. "
                    f"If it means that the row has no {what}, pass {option('--missing', value)}. "
                    f"If it is a real {what}, pass {option('--negative', value)}."
                )

    @cached_property
    def _flagged(self) -> LabelScheme:
        return LabelScheme(tuple(map(str, self.flagged)))

    def _keys(self, values: Places) -> set[str]:
        return {label_key(each) for each in values if not self.is_gap(each)}

    def _are_yes_and_no(self, keys: Collection[str]) -> bool:
        is_yes_flagged = all(yes_or_no(str(each)) for each in self.flagged)
        return is_yes_flagged and any(yes_or_no(key) is False for key in keys)

    def _are_two_sided(self, keys: Collection[str]) -> bool:
        """Whether the others are a word for harmless and a few strangers, and no list of kinds."""
        others = [key for key in keys if not self.is_flagged(key)]
        harmless = [key for key in others if self._says_harmless(key)]
        rest = [key for key in others if key not in harmless]
        # A class such as "neutral" lies between two others.
        has_opposite = bool(set(harmless) - {"neutral", "neither"})
        return has_opposite and len(rest) < 4 and not any(self._is_verdict(x, keys) for x in rest)

    def _says_harmless(self, key: str) -> bool:
        denied = re.sub(r"^no[nt]?[-_ ]?", "", key)
        return bool(_HARMLESS_WORD.fullmatch(key)) or (denied != key and self.is_flagged(denied))

    def _is_verdict(self, key: str, keys: Collection[str]) -> bool:
        if yes_or_no(key) is not None:
            return True
        if self._are_yes_and_no(keys) or _NO_VERDICT.search(key):
            return False
        if whole_number(key):
            return not (_is_stray_number(key, keys) or self._is_past_the_scale(int(key), keys))
        if key == "none":
            # Beside "ok" it is Python's None, and beside "spam" it is none of the kinds.
            return not any(
                _HARMLESS_WORD.fullmatch(each) or _NEGATED.fullmatch(each) for each in keys
            )
        is_familiar = _KIND_OF_ABUSE.search(key) or _GRADE_OR_ACTION.fullmatch(key)
        return bool(is_familiar) or self._says_harmless(key)

    def _is_past_the_scale(self, step: int, keys: Collection[str]) -> bool:
        """As 6 is, where 1 to 3 are harmless and 4 and 5 are flagged. It is often "can't tell"."""
        steps = [int(key) for key in keys if whole_number(key)]
        flagged = [each for each in steps if self.is_flagged(each)]
        return bool(flagged) and min(steps) < min(flagged) and step > max(flagged)

    def _others(self, values: Places) -> list[str]:
        """Those that would count as harmless only because they are not flagged."""
        if not self.flagged:
            return []
        return [each for each in values if not (self.is_class(each) or self.is_gap(each))]

    def _holds_flagged_word(self, value: str) -> bool:
        """As "hate insult", "hate_insult" and "HateInsult" do, which may be one label or two."""
        if _is_numeral(value) or _NEGATED.fullmatch(words := _words(value)):
            return False
        flagged = filter(None, map(_words, self.flagged))
        return any(f" {each} " in f" {words} " for each in flagged)

    def _unknown(self, value: str, place: str, what: str) -> InputError:
        return InputError(
            f'{place}: it is not clear what "{shorten(value)}" means beside the flagged {what} '
            f"{listing(self.flagged)}. If it means that there is no {what}, pass "
            f"{option('--missing', value)}. If it is harmless, pass {option('--negative', value)}, "
            f"and if it is flagged, add {option('--positive', value)}."
        )


UNNAMED = Meanings()


def yes_or_no(value: str) -> bool | None:
    """As `truth_values`, for one value on its own, which may be the N of Y and N."""
    readings = (truth_values([value, *pair]) for pair in _PAIRS)
    return next((truths[0] for truths in readings if truths), None)


def places_of(column: Column) -> dict[str, str]:
    spellings, codes = column.distinct()
    found, firsts = np.unique(codes, return_index=True)
    pairs = zip(found.tolist(), firsts.tolist(), strict=True)
    return {spellings[code]: column.place(first) for code, first in pairs if code >= 0}


def negative_extremes(column: Column, numbers: Floats) -> dict[str, str]:
    """The lowest and the highest of the column's `numbers` below zero, if it has any."""
    below = np.flatnonzero(numbers < 0)
    ends = [below[pick(numbers[below])] for pick in (np.argmin, np.argmax)] if len(below) else []
    return {f"{numbers[at]:g}": column.place(at) for at in ends}


def _words(value: object) -> str:
    """In lower case, with a space for whatever parts them."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(value))
    return " ".join(re.findall(r"[^\W_]+", label_key(spaced)))


def _is_numeral(value: object) -> bool:
    return bool(re.fullmatch(r"-?\d+(?:[.,]\d+)?", label_key(value)))


def _is_stray_number(key: str, keys: Collection[str]) -> bool:
    """Whether it lies apart from the numbered classes, as -1, 9 and 99 do from 0 and 1."""
    if not whole_number(key):
        return False
    others = [int(each) for each in keys if whole_number(each) and each != key]
    if int(key) < 0:
        return min(others, default=0) >= 0
    highest = max(others, default=0)
    return int(key) > (highest + 1 if set(key) == {"9"} else 4 * highest + 1)
