"""The limits on what is read. Each is set well above real use."""

MAX_TEXT = 1_000_000
"""Characters in one text."""
MAX_NESTING = 50
"""Levels of lists and objects in one JSON value."""
MAX_ROW = 64_000_000
"""Characters in one row of a file that is read in blocks."""


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [each for each in level if isinstance(each, list | dict)]
        if not nested:
            return False
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    return True
