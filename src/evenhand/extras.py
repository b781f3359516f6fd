"""The check for optional dependencies."""

from collections.abc import Sequence
from importlib.util import find_spec

from evenhand.errors import InputError


def require_neural(what: str) -> None:
    """Call this before importing anything from `evenhand.models.neural`."""
    require_extra(what, "neural", ["torch", "transformers", "nltk"])


def require_extra(what: str, extra: str, modules: Sequence[str]) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{what} needs the {extra} extra, and {missing[0]} is not installed. "
            f'In your clone of evenhand, run: pip install ".[{extra}]"'
        )
