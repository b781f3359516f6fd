"""Progress on long steps. The library is silent unless a caller installs a display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


def silent(description: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)


_display: ContextVar[Display] = ContextVar("display", default=silent)


def step(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Mark a long step. The context yields a function that takes the units just finished."""
    return _display.get()(description, total)


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
