"""Figures in plain words: how many texts something is, and how often it happens."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from evenhand.data.predictions import Predictions
from evenhand.errors import counted
from evenhand.stats.intervals import Estimate, about

PLAIN_RATES = {
    "fpr": "Harmless texts flagged",
    "recall": "Abuse caught",
    "precision": "Flags that are right",
    "flag_rate": "Texts flagged",
    "accuracy": "Texts given the right class",
}
"""Each rate's name, for a reader who does not know the field's."""

_SHARE_OF = 10_000


@dataclass(frozen=True)
class Volume:
    """What a sum of rows' weights is a number of.

    Examples
    --------
    >>> Volume("log", total=50_000, days=30).texts(118, "harmless text")
    'about 120 harmless texts in this log, or 4 a day'
    >>> Volume("rows", total=1_500).texts(31, "more harmless text")
    'about 31 more harmless texts in these 1,500 rows'
    """

    kind: Literal["log", "sample", "shares", "rows"]
    """A whole log; a sample whose weights count the traffic; one whose weights give only shares;
    or rows that stand for nothing but themselves."""
    total: float
    """The weight of all the rows."""
    days: int | None = None

    @classmethod
    def of(cls, rows: Predictions, is_log: bool = False) -> Self:
        """Pass `is_log` if the user gave these rows as their whole log."""
        total = float(rows.mass.sum())
        if rows.unlabelled:
            total += float(rows.unlabelled.mass[rows.unknown_rows].sum())
        if rows.weights is None or rows.is_partly_labelled:
            return cls("log" if is_log or rows.is_partly_labelled else "rows", total, rows.days)
        weights = rows.weights[rows.weights > 0]
        if (weights == 1).all():
            return cls("rows", total, rows.days)
        # No row stands for less than itself, so such weights were scaled, and count nothing.
        return cls("shares" if weights.min() < 0.999 else "sample", total, rows.days)

    @property
    def where(self) -> str:
        """Such as "in this log"."""
        return {
            "log": "in this log",
            "sample": f"in the {about(self.total):,} texts that this sample stands for",
            "shares": f"in every {_SHARE_OF:,} texts",
            "rows": f"in these {counted(round(self.total), 'row')}",
        }[self.kind]

    @property
    def caveat(self) -> str:
        """A sentence to follow a number of texts, if a reader could take it for the traffic's."""
        return "If they are a sample, your traffic holds more." if self.kind == "rows" else ""

    def number(self, weight: float) -> str:
        """A weight as a number of texts, to two digits."""
        return f"{self._rounded(weight):,}"

    def texts(self, weight: float, noun: str = "text") -> str:
        """`weight` is a sum of `Predictions.mass`, or a rate times `weight_behind` it."""
        if not (number := self._rounded(weight)):
            return f"under 1 {noun} {self.where}" if weight else f"no {noun}s {self.where}"
        pace = self.pace(weight)
        return f"about {counted(number, noun)} {self.where}{f', or {pace}' if pace else ''}"

    def pace(self, weight: float) -> str:
        """Such as "4 a day" or "3 a month". Empty without dates, or if it is rarer than that."""
        if not self.days or self.kind == "shares":
            return ""
        for period, days in (("day", 1), ("week", 7), ("month", 30.44)):
            if days < self.days and (number := abs(weight) * days / self.days) >= 1.5:
                return f"{about(round(number)):,} a {period}"
        return ""

    def _rounded(self, weight: float) -> int:
        texts = round(abs(weight) * (_SHARE_OF / self.total if self.kind == "shares" else 1))
        return texts and about(texts)


def weight_behind(rows: Predictions, rate: str, group: str | None = None) -> float:
    """The weight of the rows that a rate is a share of, in one group or in all the rows."""
    among = rows.mass if group is None else rows.mass * rows.groups.in_any([group])
    sides = {"fpr": ~rows.is_positive, "recall": rows.is_positive, "precision": rows.flags}
    return float(among[sides[rate]].sum() if rate in sides else among.sum())


def in_words(*shares: float) -> list[str]:
    """Shares out of one round number, which is large enough to tell them apart.

    Examples
    --------
    >>> in_words(0.291, 0.038), in_words(0.012, 0.004)
    (['29 in 100', '4 in 100'], ['12 in 1,000', '4 in 1,000'])
    """

    def is_telling(out_of: int) -> bool:
        counts = [round(share * out_of) for share in shares]
        is_whole = all(
            min(count, out_of - count) >= 2 or math.isclose(count, share * out_of)
            for count, share in zip(counts, shares, strict=True)
        )
        return is_whole and len(set(counts)) == len(set(shares))

    out_of = next(filter(is_telling, (100, 1_000)), 10_000)
    return [f"{round(share * out_of):,} in {out_of:,}" for share in shares]


def range_in_words(estimate: Estimate) -> str:
    """Such as "20 to 31 in 100", or "up to 31 in 100" if it may be none."""
    if estimate.low < 0.001:
        return f"up to {in_words(estimate.high)[0]}"
    low, high = in_words(estimate.low, estimate.high)
    return f"{low.partition(' ')[0]} to {high}"


def times_as_often(share: float, other: float) -> str:
    """Such as "twice as often". Empty where the two are too close, or `other` is 0.

    Examples
    --------
    >>> times_as_often(0.291, 0.038), times_as_often(0.3, 0.2), times_as_often(0.2, 0.1)
    ('8 times as often', '1.5 times as often', 'twice as often')
    """
    if not other or not math.isfinite(ratio := share / other) or ratio < 1.15:
        return ""
    times = f"{round(ratio, 1):g}" if ratio < 3 else f"{about(round(ratio)):,}"
    return "twice as often" if times == "2" else f"{times} times as often"
