"""Model folders: a JSON manifest beside the weights, and no pickle."""

import importlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evenhand._version import __version__
from evenhand.data.labels import LabelScheme
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import staged_folder, write_json
from evenhand.io.manifest import checksums_of, reading_manifest, require_intact
from evenhand.models.base import TrainedModel
from evenhand.scoring.model import write_seen

MANIFEST = "evenhand.json"
FORMAT = 1

KINDS = {
    "linear": ("evenhand.models.linear", "LinearModel"),
    "pipeline": ("evenhand.models.pipeline", "PipelineModel"),
    "mlp": ("evenhand.papers.obfuscation.mlp", "MlpModel"),
    "midas": ("evenhand.papers.obfuscation.midas", "MidasModel"),
    "lstm": ("evenhand.models.neural.lstm_model", "LstmModel"),
    "rationale": ("evenhand.papers.rationales.model", "RationaleModel"),
    "scrubbed": ("evenhand.models.scrubbed", "ScrubbedModel"),
    "transformer": ("evenhand.models.neural.transformer", "TransformerModel"),
}


def is_model_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def save_model(model: TrainedModel, folder: Path, trained_on: Sequence[str] = ()) -> None:
    """`trained_on` is kept as hashes, so that an audit can tell when it is given those texts."""
    if folder.is_dir() and any(folder.iterdir()) and not is_model_folder(folder):
        raise InputError(f"{folder} holds files that are not an evenhand model. Choose another.")
    with staged_folder(folder) as draft:
        settings = model.write(draft)
        if trained_on:
            write_seen(trained_on, draft)
        manifest = {
            "format": FORMAT,
            "written_by": f"evenhand {__version__}",
            "kind": model.kind,
            "classes": model.scheme.classes,
            "positive": model.scheme.positive,
            "settings": settings,
            "sha256": checksums_of(draft),
        }
        write_json(draft / MANIFEST, manifest)


def load_model(folder: Path, trust: bool = False) -> TrainedModel:
    with reading_manifest(folder / MANIFEST):
        manifest = _checked_manifest(folder)
        scheme = LabelScheme(tuple(manifest["classes"]), tuple(manifest["positive"]))
        module, name = KINDS[manifest["kind"]]
        if manifest["kind"] not in ("linear", "pipeline", "scrubbed"):
            require_neural(f"The model in {folder}")
        kind: type[TrainedModel] = getattr(importlib.import_module(module), name)
        return kind.read(folder, scheme, manifest["settings"], trust)


def _checked_manifest(folder: Path) -> dict[str, Any]:
    if not is_model_folder(folder):
        if is_model_folder(folder / "model"):
            advice = f"Pass {folder / 'model'} or {folder / 'baseline'}."
        elif (folder / "config.json").is_file():
            advice = f"For a Hugging Face model, pass hf:{folder}."
        else:
            advice = "Pass the model folder that `evenhand debias` wrote."
        raise InputError(f"{folder} is not a saved model: it has no {MANIFEST}. {advice}")
    manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
    if manifest["format"] > FORMAT or manifest["kind"] not in KINDS:
        raise InputError(
            f"{folder} holds a {manifest['kind']} model in format {manifest['format']}, which "
            f"evenhand {__version__} cannot read. Upgrade evenhand."
        )
    require_intact(folder, manifest["sha256"])
    return manifest
