"""Setting a context variable for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")


@contextmanager
def holding(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """From Python 3.14, `with variable.set(value)` does the same."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
