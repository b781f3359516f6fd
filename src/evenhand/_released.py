"""What earlier releases left with users: names that have since moved, and outdated repairs."""

import sys
import warnings
from functools import partial
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Old "module:Name" to new. This serves modules that are gone. If the old module still exists,
# it has to offer the name itself.
_MOVED = {
    # The guide to neural models shows this path.
    "data.cleaning:clean": "data.text:clean",
    # In pickles from commit 3e29d9d.
    "api.estimator:Debiaser": "workflows.debias.estimator:Debiaser",
    "models.neural.mlp_model:MlpModel": "papers.obfuscation.mlp:MlpModel",
    "models.neural.mlp_network:MlpNetwork": "papers.obfuscation.mlp:MlpNetwork",
    "models.neural.rationale.extractor:Extractor": "papers.rationales.gates:Extractor",
    "models.neural.rationale.model:RationaleModel": "papers.rationales.model:RationaleModel",
    "models.neural.rationale.network:RationaleNetwork": "papers.rationales.model:RationaleNetwork",
    "models.neural.recurrent:BiLstm": "models.neural.lstm_model:BiLstm",
    "models.neural.recurrent:LstmClassifier": "models.neural.lstm_model:LstmClassifier",
    "models.neural.transformer_model:TransformerModel": (
        "models.neural.transformer:TransformerModel"
    ),
    "models.neural.words:WordReader": "models.neural.vocabulary:WordReader",
    # In pickles from commit 05675aa.
    "groups.sensitive_words:WordList": "data.groups.sensitive_words:WordList",
    "models.correction:Correction": "models.repair.format1:Correction",
    "models.correction:Linear": "models.repair.format1:Linear",
    "models.correction:ScoreScale": "models.repair.score_scale:ScoreScale",
    "models.repaired:RepairedModel": "models.repair.format1:FirstRepairedModel",
    "scoring.estimators:class_probabilities": "classifiers.estimators:class_probabilities",
    "scoring.estimators:label_probabilities": "classifiers.estimators:label_probabilities",
    "scoring.external:EstimatorModel": "classifiers.external:EstimatorModel",
    "scoring.external:ExternalModel": "classifiers.external:ExternalModel",
    "scoring.external:MultiLabelEstimator": "classifiers.external:MultiLabelEstimator",
    "scoring.external:MultiLabelFunction": "classifiers.external:MultiLabelFunction",
    "scoring.external:ScoringFunction": "classifiers.external:ScoringFunction",
    "scoring.external:TopLabelModel": "classifiers.external:TopLabelModel",
    "scoring.external:_TextPipeline": "classifiers.external:_TextPipeline",
    "scoring.sources:ClassMatch": "classifiers.model_classifier:ClassMatch",
    "scoring.sources:ModelSource": "classifiers.model_classifier:ModelClassifier",
}


class _MovedModules:
    """Imports a path that is gone as an empty package, which finds its old names on demand."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        # Not a subclass of importlib.abc.Loader, which takes long to import.
        loader: Any = self
        is_moved = any(f"evenhand.{old}".startswith((f"{name}.", f"{name}:")) for old in _MOVED)
        return ModuleSpec(name, loader, is_package=True) if is_moved else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> object:
    if (new := _MOVED.get(f"{module.removeprefix('evenhand.')}:{name}")) is None:
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    return resolve_name(f"evenhand.{new}")


class OldRepairWarning(UserWarning):
    """The command line shows it as one of its own notes."""


def warn_of_old_repair() -> None:
    warnings.warn(
        "This model was repaired by an earlier version of evenhand, and scores as it did. Repair "
        "it again: a few added words can get abuse past it, it overrules your model on texts "
        "unlike the labelled ones, and its folder can hold words from your rows.",
        OldRepairWarning,
        stacklevel=2,
    )


def keep_old_paths() -> None:
    sys.meta_path.append(_MovedModules())
