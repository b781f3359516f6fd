"""Progress on long steps. The library is silent unless a caller installs a display."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

from evenhand.context import holding

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


def silent(description: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)


_display: ContextVar[Display] = ContextVar("display", default=silent)


def step(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Mark a long step. The context yields a function that takes the units just finished."""
    return _display.get()(description, total)


def shown_on(display: Display) -> AbstractContextManager[None]:
    return holding(_display, display)
