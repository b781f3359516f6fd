"""Thresholds as users write them, and the scores that lie exactly on one.

A score is flagged if it is above the threshold. Many vendors mean "4 or more", so that is spelled
`4+` or `>=4`, and becomes the float just below 4.
"""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.arguments import several
from evenhand.errors import InputError, counted, listing
from evenhand.spelling import both_spellings, option

MAX_TIERS = 10
_SPELLING = re.compile(r"\s*(?P<sign>>=|≥|>)?\s*(?P<number>.+?)\s*(?P<plus>\+)?\s*")
# A scale of severities or likelihoods has at most this many levels.
_WHOLE_LEVELS, _FRACTION_LEVELS = 21, 6
_FEWEST_TIES = 5
# The ties' share of the rows that would be flagged with them.
_NOTABLE_SHARE, _DECISIVE_SHARE = 0.05, 0.2


class Settled(float):
    """A threshold of which it is known what happens to the scores that lie on it."""


def parse_threshold(value: str | float, flag: str = "--threshold") -> float:
    """The number that a score must exceed, from 0.5, ">4", ">=4" or "4+"."""
    spelled = _SPELLING.fullmatch(value) if isinstance(value, str) else None
    try:
        number = (
            value if isinstance(value, Settled) else float(spelled["number"] if spelled else value)
        )
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or (spelled and spelled["sign"] and spelled["plus"]):
        raise InputError(
            f'{option(flag)} cannot be "{value}". Pass a finite number, such as 0.8 to flag '
            "the scores above 0.8, or 4+ to flag those of 4 or more."
        )
    if not (spelled and (spelled["sign"] or spelled["plus"])):
        return number
    return Settled(number if spelled["sign"] == ">" else math.nextafter(number, -math.inf))


def parse_tiers(given: Any, flag: str = "--threshold") -> tuple[float, ...]:
    """The thresholds at which a team acts, such as review and removal, from the lowest up.

    `given` is None, a threshold, a list of them, or text like "0.5,0.9".
    """
    parts = [
        part
        for each in several(given)
        for part in (
            [part.strip() for part in each.split(",")] if isinstance(each, str) else [each]
        )
    ]
    if len(parts) == 2 and parts[0] == "0" and str(parts[1]).isdigit():
        raise InputError(
            f'{option(flag)} is "0,{parts[1]}". A comma separates tiers, so write 0.{parts[1]} for '
            f"one threshold, or 0.0,{parts[1]} for two."
        )
    tiers = sorted(parse_threshold(part, flag) for part in parts)
    if len(set(tiers)) < len(tiers) or len(tiers) > MAX_TIERS:
        raise InputError(
            f"{option(flag)} has the thresholds {listing(map(show_threshold, tiers))}. "
            f"Give each once, and {MAX_TIERS} at most."
        )
    return tuple(tiers)


def show_threshold(threshold: float) -> str:
    """As `parse_threshold` reads it: "0.5", or "4+" for 4 or more."""
    above = math.nextafter(threshold, math.inf) + 0.0
    if above == 0 or (float(f"{above:.12g}") == above and threshold != 0):
        return f"{above:.12g}+"
    return repr(float(threshold)).removesuffix(".0")


@dataclass(frozen=True)
class Ties:
    """How the scores lie around a threshold. Those of several chunks can be added."""

    threshold: float
    below: int = 0
    tied: int = 0
    above: int = 0
    levels: frozenset[float] = frozenset()
    """The distinct scores or, if they are many, enough of them to show that."""

    @classmethod
    def of(cls, threshold: float, scores: Floats, counts: Ints | None = None) -> Self:
        sides = (scores < threshold, scores == threshold, scores > threshold)
        below, tied, above = (
            int(np.sum(each if counts is None else counts[each])) for each in sides
        )
        # Most scores are evidently continuous from their first rows, and sorting them all is slow.
        levels = np.unique(scores[:1000])
        levels = levels if len(levels) > _WHOLE_LEVELS else np.unique(scores)
        return cls(threshold, below, tied, above, frozenset(levels[: _WHOLE_LEVELS + 1].tolist()))

    def __add__(self, other: "Ties") -> "Ties":
        sizes = self.below + other.below, self.tied + other.tied, self.above + other.above
        levels = sorted(self.levels | other.levels)[: _WHOLE_LEVELS + 1]
        return Ties(self.threshold, *sizes, frozenset(levels))

    def check(self, title: str, flag: str) -> list[str]:
        """Refuse a bare threshold on a coarse scale or with very many ties, and warn of others.

        One at the lowest score is clear, since "or more" would flag every row.
        """
        is_open = self.below and not isinstance(self.threshold, Settled)
        flaggable, rows = self.tied + self.above, self.below + self.tied + self.above
        if not is_open or self.tied < max(_FEWEST_TIES, _NOTABLE_SHARE * flaggable):
            return []
        level = show_threshold(self.threshold)
        share = f"{self.tied:,} of {counted(rows, 'row')}"
        found = f"{title} has exactly the threshold, {level}, in {share}"
        are_whole = all(each.is_integer() for each in self.levels)
        is_coarse = len(self.levels) <= (_WHOLE_LEVELS if are_whole else _FRACTION_LEVELS)
        if not (is_coarse or self.tied >= _DECISIVE_SHARE * flaggable):
            return [
                f"{found}, and those are not flagged. If your system flags them, give the "
                f"threshold as {level}+ ({both_spellings(flag)})."
            ]
        or_more, more = (_spelled(flag, each) for each in (f"{level}+", f">{level}"))
        raise InputError(
            f"{found}, and systems differ on whether those are flagged. Pass {or_more} to flag "
            f"{level} or more, or {more} to flag only more than {level}."
        )


def _spelled(flag: str, threshold: str) -> str:
    if flag == "--policy":
        return option(flag, f"LABEL=OUTPUT@{threshold}")
    return option(flag, threshold)
