"""Axes that start, end and are ticked at round numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_STEPS = (1, 2, 5, 10, 20)
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Iterable[float], steps: int = 5, least_span: float = 0.01) -> Self:
        """The tightest round scale that holds every finite value in at most `steps` steps."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low = min(finite)
        high = max(*finite, low + least_span)
        unit = 10 ** math.floor(math.log10((high - low) / steps))
        for step in (unit * multiple for multiple in _STEPS):
            first, last = math.floor(low / step + _TOLERANCE), math.ceil(high / step - _TOLERANCE)
            if last - first <= steps:
                break
        return cls(first * step, last * step, step)

    @property
    def ticks(self) -> list[float]:
        count = round((self.high - self.low) / self.step)
        return [round(self.low + at * self.step, 12) for at in range(count + 1)]

    def place(self, value: float, start: float, end: float) -> float:
        """Where a value falls on an axis drawn from `start` to `end`."""
        return start + (end - start) * (value - self.low) / (self.high - self.low)


def percent_tick(share: float) -> str:
    return f"{points_tick(share)}%"


def points_tick(share: float) -> str:
    return f"{100 * share:zg}".replace("-", "−")


def change_tick(share: float) -> str:
    return ("+" if share > 0 else "") + points_tick(share)
