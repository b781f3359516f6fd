"""The check for optional dependencies."""

from importlib.util import find_spec

from evenhand.errors import InputError


def require_neural(what: str) -> None:
    """Call this before importing anything from `evenhand.models.neural`."""
    missing = [name for name in ("torch", "transformers", "nltk") if find_spec(name) is None]
    if missing:
        raise InputError(
            f"{what} needs the neural extra, and {missing[0]} is not installed. "
            'In your clone of evenhand, run: pip install ".[neural]"'
        )
