"""Find which communities a text classifier treats worse, fix it, and show the evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

from evenhand._version import __version__
from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.api.auditing import audit
    from evenhand.api.debiasing import compare, debias
    from evenhand.api.estimator import Debiaser
    from evenhand.api.explaining import explain
    from evenhand.api.gating import gate
    from evenhand.api.loading import load

# Imported on first use, so that the command line starts without the numeric libraries.
_HOMES = {
    "Debiaser": "estimator",
    "audit": "auditing",
    "compare": "debiasing",
    "debias": "debiasing",
    "explain": "explaining",
    "gate": "gating",
    "load": "loading",
}

__all__ = [
    "Debiaser",
    "InputError",
    "__version__",
    "audit",
    "compare",
    "debias",
    "explain",
    "gate",
    "load",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenhand' has no attribute '{name}'")
    return getattr(import_module(f"evenhand.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
