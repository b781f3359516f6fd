"""Find which communities a text classifier treats worse, fix it, and show the evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

from evenhand._released import keep_old_paths
from evenhand._version import __version__
from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.workflows.audit.api import audit
    from evenhand.workflows.compare.api import compare
    from evenhand.workflows.debias.api import debias
    from evenhand.workflows.debias.estimator import Debiaser
    from evenhand.workflows.explain.api import explain
    from evenhand.workflows.gate.api import gate
    from evenhand.workflows.loading import load

# Imported on first use, so that the command line starts without the numeric libraries.
_HOMES = {
    "Debiaser": "debias.estimator",
    "audit": "audit.api",
    "compare": "compare.api",
    "debias": "debias.api",
    "explain": "explain.api",
    "gate": "gate.api",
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


keep_old_paths()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenhand' has no attribute '{name}'")
    return getattr(import_module(f"evenhand.workflows.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
