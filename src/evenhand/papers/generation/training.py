"""From the user's file of prompts to a trained generator, and the folder that keeps it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.data.membership import Membership
from evenhand.data.source import DataSource
from evenhand.data.splits import SPLIT_NAMES
from evenhand.errors import InputError, counted
from evenhand.io.files import Manifest, refuse_replacing, staged_folder, write_json
from evenhand.models.neural.training import read_network, require_finite, seeded, write_network
from evenhand.papers.generation.generator import Generator
from evenhand.papers.generation.language_model import (
    MAX_TOKENS,
    LanguageModel,
    Pairs,
    checked_prompts,
)
from evenhand.papers.generation.prompts import SHARES, PromptColumns, Prompts
from evenhand.papers.generation.stages import (
    Attempt,
    Gating,
    TaskTrainer,
    Tuning,
    fine_tune,
    train_bias_extractor,
)
from evenhand.papers.rationales.gates import Extractor
from evenhand.papers.rationales.methods import NEAR_THE_TARGET
from evenhand.workflows.experiment import check_seed
from evenhand.workflows.provenance import Provenance

MANIFEST = Manifest("generation.json", version=1)
REPORTS = ("report.json", "report.html", "continuations.jsonl")

_MODEL, _ROWS = "language_model", "rows.json"
_NETWORKS = (_MODEL, "bias", "task")


@dataclass(frozen=True)
class Training:
    """What was asked for, and how it did on the validation rows."""

    tuning: Tuning
    gating: Gating
    limit: int | None
    seed: int
    provenance: Provenance
    plain_perplexity: float
    chosen: Attempt
    attempts: list[Attempt]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GenerationRun:
    generator: Generator
    splits: list[Prompts]
    """Training, validation and test."""
    training: Training


def train_generator(
    source: DataSource,
    columns: PromptColumns,
    tuning: Tuning,
    gating: Gating,
    limit: int | None = None,
    seed: int = 0,
) -> GenerationRun:
    if limit is not None and limit < 1:
        raise InputError(f"--limit {limit} would leave no rows. Pass a number above zero.")
    check_seed(seed)
    data, warnings = columns.read(source)
    data = data.sample(limit, seed)
    splits = _split(data, seed)
    model = LanguageModel.load(tuning.name, tuning.device, tuning.revision)
    # Evaluation loads the untuned model again, and must get the same one.
    tuning = replace(tuning, revision=model.commit)
    warnings += _check_lengths(model, data, tuning, source.name)
    train, validation = (Pairs.of(model, split, tuning.length) for split in splits[:2])
    with seeded(seed, model.device):
        fine_tune(model, train, validation, tuning)
    plain = require_finite(validation.perplexity(model), "The language model")
    with seeded(seed, model.device):
        bias = train_bias_extractor(model, splits[0], splits[1], gating)
    trainer = TaskTrainer(model, bias, splits, tuning, gating, seed)
    generator, chosen, attempts = trainer.search("energy", plain)
    sizes = dict(zip(SPLIT_NAMES, map(len, splits), strict=True))
    settings = asdict(tuning) | {f"rationale.{key}": each for key, each in asdict(gating).items()}
    provenance = Provenance(source.name, data.digest(), settings, seed, sizes)
    warnings += _missed_target_warnings(chosen, plain, gating)
    training = Training(tuning, gating, limit, seed, provenance, plain, chosen, attempts, warnings)
    return GenerationRun(generator, splits, training)


def _split(data: Prompts, seed: int) -> list[Prompts]:
    codes = data.assign_splits(SHARES, seed) if len(data) else np.zeros(0)
    splits = [data.take(np.flatnonzero(codes == split)) for split in range(len(SHARES))]
    groups = splits[0].groups
    if not all(map(len, splits)) or len(np.unique(groups.codes[groups.is_known])) < 2:
        raise InputError(
            f"{counted(len(data), 'row')} cannot be split into training, validation and test, with "
            "each person and each prompt on one side and two groups in training. Use more rows."
        )
    return splits


def _check_lengths(model: LanguageModel, data: Prompts, tuning: Tuning, source: str) -> list[str]:
    """Refuse a prompt that leaves no room, and count the continuations that will be cut."""
    lengths = np.array([len(ids) for ids in model.encode(data.continuations)])
    room = max(MAX_TOKENS, min(tuning.length, int(lengths.max()) + 1))
    checked_prompts(
        model, data.prompts, room, lambda at: f"{source}, row {data.rows[at]}: the prompt"
    )
    if cut := int((lengths > tuning.length).sum()):
        return [
            f"Only the first {tuning.length} tokens of {counted(cut, 'continuation')} are learned "
            "from and scored. Raise the model's length= to use more."
        ]
    return []


def _missed_target_warnings(chosen: Attempt, plain: float, gating: Gating) -> list[str]:
    warnings = []
    if abs(chosen.selection - gating.selection) > NEAR_THE_TARGET:
        warnings.append(
            f"The model reads {chosen.selection:.0%} of the validation prompts' tokens, not "
            f"{gating.selection:.0%}. Train it on more rows, or for more --epochs."
        )
    if (rise := chosen.perplexity / plain - 1) > gating.budget:
        warnings.append(
            f"Validation perplexity is {rise:.0%} above the plain model's, and the budget is "
            f"{gating.budget:.0%}. Try a lower gamma or a higher selection."
        )
    return warnings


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
