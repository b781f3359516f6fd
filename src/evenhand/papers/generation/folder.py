"""The folder that keeps a generation run, or one run for each fold."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from evenhand.data.membership import Membership
from evenhand.data.splits import SPLIT_NAMES
from evenhand.errors import InputError
from evenhand.io.files import Manifest, refuse_replacing, staged_folder, write_json
from evenhand.models.neural.training import read_network, write_network
from evenhand.papers.generation.bias import BiasModel, TokenJudge
from evenhand.papers.generation.choice import Candidate
from evenhand.papers.generation.generator import Generator, task_extractor
from evenhand.papers.generation.language_model import LanguageModel
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import BIAS_PAIR, ENERGY, WITH_GATES, Gating, Tuning
from evenhand.papers.generation.training import Attempt, GenerationRun, Training
from evenhand.papers.rationales.gates import Extractor
from evenhand.workflows.provenance import Provenance

MANIFEST = Manifest("generation.json", version=3)
REPORTS = ("report.json", "report.html", "continuations.jsonl")

_MODEL, _ROWS = "language_model", "rows.json"
_NETWORKS = (_MODEL, "bias", "task")


def write_runs(
    runs: Iterable[GenerationRun], folder: Path, folds: int | None, inputs: Sequence[str] = ()
) -> list[Training]:
    """Write each run as it is trained. An earlier one is replaced only once all have succeeded."""
    records = []
    with _draft_of(folder, folds, inputs) as draft:
        places = [draft / name for name in _fold_names(folds)] or [draft]
        for place, run in zip(places, runs, strict=True):
            write_generation(run, place)
            records.append(run.training)
        if folds:
            MANIFEST.write(draft, {"folds": folds}, with_checksums=False)
    return records


@contextmanager
def _draft_of(folder: Path, folds: int | None, inputs: Sequence[str]) -> Iterator[Path]:
    is_ours, own = MANIFEST.is_in(folder), [*_NETWORKS, _ROWS, *REPORTS]
    earlier = [path.parent.name for path in folder.glob(f"fold-*/{MANIFEST.file}") if is_ours]
    for name in (*own, *earlier):
        refuse_replacing(folder / name, inputs, is_ours, "generate train")
    for name in _fold_names(folds):
        refuse_replacing(folder / name, inputs, name in earlier, "generate train")
    with staged_folder(folder, stale=[*own, *earlier]) as draft:
        yield draft


def _fold_names(folds: int | None) -> list[str]:
    return [f"fold-{fold + 1}" for fold in range(folds or 0)]


def run_folders(folder: Path) -> list[Path]:
    """The folder of each fold, or the folder itself if it holds a single run."""
    with _manifest(folder) as manifest:
        return [folder / name for name in _fold_names(manifest.get("folds"))] or [folder]


def write_generation(run: GenerationRun, draft: Path) -> None:
    generator = run.generator
    generator.model.save(draft / _MODEL)
    for name, extractor in (("bias", generator.bias), ("task", generator.task)):
        (draft / name).mkdir()
        write_network(extractor, draft / name)
    write_json(draft / _ROWS, dict(zip(SPLIT_NAMES, map(_columns, run.splits), strict=True)))
    about = {"groups": run.splits[0].groups.names, "banned_words": sorted(generator.banned)}
    MANIFEST.write(draft, about | asdict(run.training))


def files_of(folder: Path) -> list[Path]:
    """The run's own files, which no output may replace."""
    places = [folder, *folder.glob("fold-*")]
    weights = [path for place in places for name in _NETWORKS for path in (place / name).glob("*")]
    return [*(place / name for place in places for name in (MANIFEST.file, _ROWS)), *weights]


def load_generator(folder: Path) -> Generator:
    """All that continuing a prompt needs. The rows may have been deleted."""
    if (first := run_folders(folder)[0]) != folder:
        raise InputError(
            f"{folder} holds a model for each fold. Pass one of them, such as {first}."
        )
    with _manifest(folder) as manifest:
        MANIFEST.require_intact(folder, {k: v for k, v in manifest["sha256"].items() if k != _ROWS})
        gating, model = Gating(**manifest["gating"]), LanguageModel.load(str(folder / _MODEL))

        def untrained_bias(weights: dict[str, Tensor]) -> BiasModel:
            if gating.recipe == BIAS_PAIR:
                return Extractor(model.width, gating.hidden, context=False)
            return TokenJudge(model.width, len(weights["classifier.bias"]))

        bias = read_network(folder / "bias", untrained_bias).requires_grad_(False)
        task = read_network(
            folder / "task", lambda _: task_extractor(model, bias, gating.hidden, gating.context)
        )
        uses = manifest["system"] in WITH_GATES, frozenset(manifest["banned_words"])
        return Generator(model, bias, task.requires_grad_(False), gating.tolerance, *uses)


def load_generation(folder: Path) -> GenerationRun:
    record = load_training(folder)
    with _manifest(folder) as manifest:
        MANIFEST.require_intact(folder, {_ROWS: manifest["sha256"][_ROWS]})
        rows = json.loads((folder / _ROWS).read_bytes())
        splits = [_prompts(rows[name], manifest["groups"]) for name in SPLIT_NAMES]
    return GenerationRun(load_generator(folder), splits, record)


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
            manifest["system"],
            [Candidate(**each) for each in manifest["candidates"]],
            manifest["warnings"],
        )


@contextmanager
def _manifest(folder: Path) -> Iterator[dict[str, Any]]:
    """Its content, in today's format."""
    if not MANIFEST.is_in(folder):
        raise InputError(
            f"{folder} is not a generation run: it has no {MANIFEST.file}. "
            "Pass the folder that `evenhand generate train` wrote."
        )
    with MANIFEST.opened(folder) as manifest:
        if manifest["format"] < 3 and "folds" not in manifest:
            # Such a run always used its gates, and banned nothing. Format 1 had only one recipe.
            manifest["gating"] = {"recipe": BIAS_PAIR, "use": ENERGY} | manifest["gating"]
            manifest |= {"system": ENERGY, "banned_words": [], "candidates": []}
        yield manifest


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
