"""Naming an option in a message as its reader would type it: as a flag, or as a keyword."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from evenhand.context import holding

Keywords = Mapping[str, str] | None
"""The Python keyword of each flag whose name differs. None stands for the command line."""

COMMAND_LINE: Keywords = None

_KEYWORDS: Keywords = {
    "--cluster": "clusters",
    "--group": "groups",
    "--label": "labels",
    "--policy": "policies",
    "--pred": "y_pred",
    "--score": "scores",
    "--text": "texts",
    "--time": "times",
    "--weight": "weights",
}
_caller: ContextVar[Keywords] = ContextVar("caller", default=_KEYWORDS)

caller_warnings: ContextVar[tuple[str, ...]] = ContextVar("caller_warnings", default=())
"""What the command line found in its own options, for the reports to repeat."""


def option(flag: str, value: object = None) -> str:
    """`--gap` or `--gap tpr` on the command line, and `gap=` or `gap="tpr"` in Python.

    A value of True is a switch, such as `--trust`. This is for errors: a warning goes into
    reports, which are the same for every caller, so it uses `both_spellings`.
    """
    return _spelled(flag, value, _caller.get())


def keyword_for(flag: str) -> str:
    """Give "y_true" for "--label", in a function that calls it so."""
    return option(flag).removesuffix("=")


def one_of(*flags: str) -> str:
    """Give "--group COLUMN or --infer KIND" for those, or "groups or infer" in Python."""
    *others, last = map(keyword_for, flags)
    return f"{', '.join(others)} or {last}"


def both_spellings(flag: str) -> str:
    """Give "--minority, or minority= in Python"."""
    return f"{flag}, or {_spelled(flag, None, _KEYWORDS)} in Python"


def current_caller() -> Keywords:
    """What a worker process passes to `called_from`, so that its errors are in the same terms."""
    return _caller.get()


def called_from(caller: Keywords) -> AbstractContextManager[None]:
    return holding(_caller, caller)


@contextmanager
def keywords(**flags: str) -> Iterator[None]:
    """For a function with names of its own, as in `keywords(y_true="--label")`."""
    outer, own = _caller.get(), {flag: keyword for keyword, flag in flags.items()}
    with called_from(COMMAND_LINE if outer is None else {**outer, **own}):
        yield


def _spelled(flag: str, value: object, caller: Keywords) -> str:
    if caller is None:
        if value is None or value is True:
            return flag
        return f'{flag} "{value}"' if re.search("[ >]|^$", str(value)) else f"{flag} {value}"
    flag = flag.partition(" ")[0]
    keyword = caller.get(flag, flag.removeprefix("--").replace("-", "_"))
    if value is None:
        return f"{keyword}="
    return f'{keyword}="{value}"' if isinstance(value, str) else f"{keyword}={value}"
