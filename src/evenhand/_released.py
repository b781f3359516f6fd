"""Modules and classes that have moved, but that stored pickles still name."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "api": "workflows",
    "api.estimator": "workflows.debias.estimator",
    "data.cleaning": "data.text",
    "groups": "data.groups",
    "groups.sensitive_words": "data.groups.sensitive_words",
    "models.neural.mlp_model": "papers.obfuscation.mlp",
    "models.neural.mlp_network": "papers.obfuscation.mlp",
    "models.neural.rationale": "papers.rationales",
    "models.neural.rationale.extractor": "papers.rationales.gates",
    "models.neural.rationale.model": "papers.rationales.model",
    "models.neural.rationale.network": "papers.rationales.model",
    "models.neural.recurrent": "models.neural.lstm_model",
    "models.neural.transformer_model": "models.neural.transformer",
    "models.neural.words": "models.neural.vocabulary",
    "scoring": "classifiers",
    "scoring.calls": "classifiers.calls",
    "scoring.external": "classifiers.external",
    "scoring.sources": "classifiers.classifier",
}
_RENAMED = {"ModelSource": "ModelClassifier"}


class _MovedModules:
    """Imports an old path as an empty module that passes every look-up on to the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        # Not a subclass of importlib.abc.Loader, which takes long to import.
        loader: Any = self
        is_moved = name.startswith("evenhand.") and name.removeprefix("evenhand.") in _MOVED
        return ModuleSpec(name, loader, is_package=True) if is_moved else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = import_module(f"evenhand.{_MOVED[module.__name__.removeprefix('evenhand.')]}")
        vars(module)["__getattr__"] = lambda name: getattr(home, _RENAMED.get(name, name))


def keep_old_paths() -> None:
    sys.meta_path.append(_MovedModules())
