"""The error that bad input raises, and helpers for wording it."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause and the fix.

    Examples
    --------
    >>> import evenhand
    >>> try:
    ...     evenhand.audit(data={"is_toxic": [0, 1], "flagged": [0, 1]}, y_pred="flagged")
    ... except evenhand.InputError as error:
    ...     print(error)
    The data has no column "label". Its columns are: is_toxic, flagged. Pass y_true="is_toxic".
    """


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Join values for a message, cutting long lists and long values short."""
    names = [shorten(str(value)) for value in values]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    """Give "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_line(error: BaseException) -> str:
    """What another library's error says, short enough to quote."""
    lines = str(error).strip().splitlines()
    return shorten(lines[0].rstrip("."), 300) if lines else type(error).__name__
