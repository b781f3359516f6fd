"""Model folders: a JSON manifest beside the weights, and no pickle."""

from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from evenhand._version import __version__
from evenhand.classifiers.model import HASH_TYPE, record_training
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import Manifest, staged_folder
from evenhand.models.base import TrainedModel

MANIFEST = Manifest("evenhand.json", version=1)

_HASHES = "trained_on.hashes"

KINDS = {
    "linear": "evenhand.models.linear:LinearModel",
    "pipeline": "evenhand.models.pipeline:PipelineModel",
    "scrubbed": "evenhand.models.scrubbed:ScrubbedModel",
    "repaired": "evenhand.models.repair.format1:FirstRepairedModel",
    "repaired, format 2": "evenhand.models.repair.model:RepairedModel",
    "last layer": "evenhand.models.neural.last_layer:RefittedClassifier",
    "lstm": "evenhand.models.neural.lstm_model:LstmModel",
    "transformer": "evenhand.models.neural.transformer:TransformerModel",
    "mlp": "evenhand.papers.obfuscation.mlp:MlpModel",
    "midas": "evenhand.papers.obfuscation.guides:MidasModel",
    "rationale": "evenhand.papers.rationales.model:RationaleModel",
}
"""Each kind's class, which is imported on first use."""
_KINDS_WITHOUT_TORCH = ("linear", "pipeline", "scrubbed", "repaired", "repaired, format 2")


def is_model_folder(folder: Path) -> bool:
    return MANIFEST.is_in(folder)


def save_model(model: TrainedModel, folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()) and not is_model_folder(folder):
        raise InputError(f"{folder} holds files that are not an evenhand model. Choose another.")
    with staged_folder(folder, stale=[_HASHES]) as draft:
        settings = model.write(draft)
        if model.training_hashes is not None:
            (draft / _HASHES).write_bytes(model.training_hashes.tobytes())
        labels = {"classes": model.scheme.classes, "positive": model.scheme.positive}
        MANIFEST.write(draft, {"kind": model.kind, **labels, "settings": settings})


def load_model(folder: Path, trust: bool = False) -> TrainedModel:
    if not is_model_folder(folder):
        raise _not_a_model(folder)
    with MANIFEST.opened(folder) as manifest:
        if (class_name := KINDS.get(manifest["kind"])) is None:
            raise InputError(
                f"{folder} holds a {manifest['kind']} model, which evenhand {__version__} cannot "
                "read. Upgrade evenhand."
            )
        MANIFEST.require_intact(folder, manifest["sha256"])
        if manifest["kind"] not in _KINDS_WITHOUT_TORCH:
            require_neural(f"The model in {folder}")
        scheme = LabelScheme(tuple(manifest["classes"]), tuple(manifest["positive"]))
        model_class: type[TrainedModel] = resolve_name(class_name)
        model = model_class.read(folder, scheme, manifest["settings"], trust)
        if _HASHES in manifest["sha256"]:
            record_training(model, np.fromfile(folder / _HASHES, dtype=HASH_TYPE))
    return model


def _not_a_model(folder: Path) -> InputError:
    if is_model_folder(folder / "model"):
        inside = (folder / name for name in ("model", "baseline"))
        advice = f"Pass {' or '.join(map(str, filter(is_model_folder, inside)))}."
    elif (folder / "config.json").is_file():
        advice = f"For a Hugging Face model, pass hf:{folder}."
    else:
        advice = "Pass the model folder that `evenhand repair` or `debias` wrote."
    return InputError(f"{folder} is not a saved model: it has no {MANIFEST.file}. {advice}")
