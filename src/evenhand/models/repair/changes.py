"""Counts of the decisions that a repair changes, to set beside what its report forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from evenhand.arrays import Floats, Ints
from evenhand.data.thresholds import show_threshold

# A share is far from its forecast if it is this many times as large or as small, by at least a
# point, and by this many standard errors.
_FAR_RATIO, _FAR_DIFFERENCE, _FAR_ERRORS = 1.5, 0.01, 3.5
_ROWS_IN_A_WINDOW = 5000
_COUNTS = ("rows", "flagged", "unflagged", "newly_flagged")


@dataclass(frozen=True)
class Changes:
    """At one threshold. In a forecast they are effective rows, so they need not be whole."""

    threshold: float
    rows: float
    flagged: float
    """By the frozen model."""
    unflagged: float
    """Of those, how many the repair does not flag."""
    newly_flagged: float
    forecast: "Changes | None" = field(default=None, repr=False)

    @classmethod
    def by_tier(
        cls, before: Ints, after: Ints, thresholds: Sequence[float], weights: Floats | None = None
    ) -> list[Self]:
        """`before` and `after` are how many of the thresholds each row is flagged at."""
        ones = np.ones(len(before), dtype=np.int64)
        units = ones if weights is None else weights * weights.sum() / (weights @ weights)
        found = []
        for tier, threshold in enumerate(thresholds):
            old, new = before > tier, after > tier
            counts = (units[each].sum().item() for each in (ones > 0, old, old & ~new, new & ~old))
            found.append(cls(threshold, *counts))
        return found

    def __add__(self, other: Self) -> Self:
        return replace(self, **{name: vars(self)[name] + vars(other)[name] for name in _COUNTS})

    def to_dict(self) -> dict[str, float]:
        return {name: vars(self)[name] for name in ("threshold", *_COUNTS)}

    @property
    def in_words(self) -> str:
        return (
            f"At {show_threshold(self.threshold)}, the repair unflagged {self.unflagged:,} of "
            f"the {self.flagged:,} rows that your model flags, and newly flagged "
            f"{self.newly_flagged:,} of the other {self.rows - self.flagged:,}."
        )

    def surprises(self) -> list[str]:
        """The ways in which these counts are far from the forecast."""
        if (forecast := self.forecast) is None:
            return []
        shares = {"unflags {} of your model's flags": ("unflagged", "flagged")}
        # Where only flagged rows were labelled, their share of all the rows is not known.
        if forecast.flagged < forecast.rows:
            shares["unflags {} of all rows"] = ("unflagged", "rows")
            shares["newly flags {} of all rows"] = ("newly_flagged", "rows")
        found = []
        for words, names in shares.items():
            (seen, rows), (expected, labelled) = (
                [getattr(counts, name) for name in names] for counts in (self, forecast)
            )
            if rows and labelled and _is_far(seen, rows, expected, labelled):
                share = words.format(f"{seen / rows:.1%}")
                found.append(f"{share}, where its report forecast {expected / labelled:.1%}")
        return found


def added(total: Sequence[Changes], more: Sequence[Changes]) -> Sequence[Changes]:
    """Each threshold's counts. Either may be empty."""
    return [old + new for old, new in zip(total, more, strict=False)] or total or more


def drift_warnings(changes: Sequence[Changes]) -> list[str]:
    """A warning for each threshold at which the repair does not behave as it was tested to."""
    return [
        f"At {show_threshold(each.threshold)}, the repair {', and '.join(surprises)}. These texts "
        "are unlike the labelled ones, so its limits on harm may not hold. Label a sample of them, "
        "and check it with `evenhand gate`."
        for each in changes
        if (surprises := each.surprises())
    ]


class ChangeMonitor:
    """For a server: the counts since it started, and whether its latest rows match the forecast."""

    def __init__(self) -> None:
        self.total: Sequence[Changes] = ()
        self.warnings: list[str] = []
        self._latest: Sequence[Changes] = ()

    def add(self, changes: Sequence[Changes]) -> list[str]:
        """Count some more rows. Return the warnings if they have just begun, to be logged once."""
        self.total, self._latest = added(self.total, changes), added(self._latest, changes)
        had_warnings, found = bool(self.warnings), drift_warnings(self._latest)
        is_full = bool(self._latest) and self._latest[0].rows >= _ROWS_IN_A_WINDOW
        # Months of usual traffic would hide a change, so each window starts afresh.
        if found or is_full:
            self.warnings = found
        if is_full:
            self._latest = ()
        return [] if had_warnings else self.warnings


def _is_far(count: float, rows: float, other_count: float, other_rows: float) -> bool:
    low, high = sorted((count / rows, other_count / other_rows))
    pooled = (count + other_count) / (rows + other_rows)
    error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / rows + 1 / other_rows))
    # One row more or less is no surprise, however few there are.
    least = max(_FAR_DIFFERENCE, _FAR_ERRORS * error + 1 / rows)
    return high > _FAR_RATIO * low and high - low > least
