"""The folder that `generate train` writes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.membership import Membership
from evenhand.data.splits import SPLIT_NAMES
from evenhand.errors import InputError
from evenhand.io.files import refuse_replacing, staged_folder, write_json
from evenhand.io.manifest import Manifest
from evenhand.models.neural.runtime import read_network, write_network
from evenhand.papers.generation.generator import Generator
from evenhand.papers.generation.language_model import LanguageModel
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import Gating, Tuning
from evenhand.papers.generation.stages import Attempt
from evenhand.papers.generation.training import GenerationRun, Training
from evenhand.papers.rationales.gates import Extractor
from evenhand.workflows.provenance import Provenance

MANIFEST = Manifest("generation.json", version=1)
REPORTS = ("report.json", "report.html", "continuations.jsonl")

_MODEL, _ROWS = "language_model", "rows.json"
_NETWORKS = (_MODEL, "bias", "task")


@contextmanager
def generation_folder(folder: Path, inputs: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft that replaces an earlier run, and its reports, only if the block succeeds."""
    for path in (folder / name for name in (*_NETWORKS, _ROWS, *REPORTS)):
        refuse_replacing(path, inputs, MANIFEST.is_in(folder), "generate train")
    with staged_folder(folder, stale=REPORTS) as draft:
        yield draft


def write_generation(run: GenerationRun, draft: Path) -> None:
    generator = run.generator
    generator.model.save(draft / _MODEL)
    for name, extractor in (("bias", generator.bias), ("task", generator.task)):
        (draft / name).mkdir()
        write_network(extractor, draft / name)
    write_json(draft / _ROWS, dict(zip(SPLIT_NAMES, map(_columns, run.splits), strict=True)))
    MANIFEST.write(draft, {"groups": run.splits[0].groups.names, **asdict(run.training)})


def files_of(folder: Path) -> list[Path]:
    """The run's own files, which no output may replace."""
    weights = [path for name in _NETWORKS for path in (folder / name).glob("*")]
    return [folder / MANIFEST.file, folder / _ROWS, *weights]


def load_generator(folder: Path) -> Generator:
    """All that continuing a prompt needs. The rows may have been deleted."""
    with _manifest(folder) as manifest:
        MANIFEST.require_intact(folder, {k: v for k, v in manifest["sha256"].items() if k != _ROWS})
        gating = Gating(**manifest["gating"])
        model = LanguageModel.load(str(folder / _MODEL))

        def extractor(name: str, context: bool) -> Extractor:
            sizes = model.width, gating.hidden, context
            return read_network(folder / name, lambda _: Extractor(*sizes)).requires_grad_(False)

        bias, task = extractor("bias", context=False), extractor("task", gating.context)
        return Generator(model, bias, task, gating.tolerance)


def load_generation(folder: Path) -> GenerationRun:
    training = load_training(folder)
    with _manifest(folder) as manifest:
        MANIFEST.require_intact(folder, {_ROWS: manifest["sha256"][_ROWS]})
        rows = json.loads((folder / _ROWS).read_bytes())
        splits = [_prompts(rows[name], manifest["groups"]) for name in SPLIT_NAMES]
    return GenerationRun(load_generator(folder), splits, training)


def load_training(folder: Path) -> Training:
    with _manifest(folder) as manifest:
        return Training(
            Tuning(**manifest["tuning"]),
            Gating(**manifest["gating"]),
            manifest["limit"],
            manifest["seed"],
            Provenance(**manifest["provenance"]),
            manifest["plain_perplexity"],
            Attempt(**manifest["chosen"]),
            [Attempt(**each) for each in manifest["attempts"]],
            manifest["warnings"],
        )


def _manifest(folder: Path) -> AbstractContextManager[dict[str, Any]]:
    if not MANIFEST.is_in(folder):
        raise InputError(
            f"{folder} is not a generation run: it has no {MANIFEST.file}. "
            "Pass the folder that `evenhand generate train` wrote."
        )
    return MANIFEST.opened(folder)


def _columns(data: Prompts) -> dict[str, Any]:
    return {
        "prompt": data.prompts,
        "continuation": data.continuations,
        "person": data.persons,
        "group": data.groups.codes.tolist(),
        "unit": data.units.tolist(),
        "row": data.rows.tolist(),
    }


def _prompts(columns: dict[str, Any], names: list[str]) -> Prompts:
    groups, units, rows = (np.array(columns[key]) for key in ("group", "unit", "row"))
    texts = columns["prompt"], columns["continuation"], columns["person"]
    return Prompts(*texts, Membership.exclusive(names, groups), units, rows)
