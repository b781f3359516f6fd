"""Allowing for the number of tests that were made."""

from collections.abc import Sequence


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values, however the tests depend on each other. None is no test."""
    tests = sorted((value, at) for at, value in enumerate(p_values) if value is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (value, at) in enumerate(tests):
        adjusted[at] = highest = min(1.0, max(highest, value * (len(tests) - rank)))
    return adjusted
