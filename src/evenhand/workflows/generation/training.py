"""The three stages: the language model, the bias extractor, and the task extractor."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from evenhand.data.prompts import SHARES, Prompts
from evenhand.data.splits import PART_NAMES
from evenhand.errors import InputError, counted
from evenhand.generation.bias_training import train_bias_extractor
from evenhand.generation.decoding import MAX_TOKENS
from evenhand.generation.fine_tuning import fine_tune
from evenhand.generation.generator import Generator
from evenhand.generation.language_model import LanguageModel
from evenhand.generation.pairs import Pairs
from evenhand.generation.settings import Gating, Tuning
from evenhand.generation.task_training import Attempt, TaskTrainer
from evenhand.models.neural.devices import seeded
from evenhand.models.neural.loop import require_finite
from evenhand.workflows.generation.inputs import PromptColumns, checked_prompts
from evenhand.workflows.provenance import Provenance
from evenhand.workflows.splitting import check_seed

_NEAR_THE_TARGET = 0.15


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
    parts: list[Prompts]
    """Training, validation and test."""
    training: Training


def train_generator(
    source: str | Path,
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
    parts = _split(data, seed)
    model = LanguageModel.load(tuning.name, tuning.device)
    warnings += _check_lengths(model, data, tuning, str(source))
    train, validation = (Pairs.of(model, part, tuning.length) for part in parts[:2])
    with seeded(seed, model.device):
        fine_tune(model, train, validation, tuning)
    plain = require_finite(validation.perplexity(model), "The language model")
    with seeded(seed, model.device):
        bias = train_bias_extractor(model, parts[0], parts[1], gating)
    trainer = TaskTrainer.of(model, bias, parts[0], parts[1], (tuning, gating, seed))
    generator, chosen, attempts = trainer.search("energy", plain)
    sizes = dict(zip(PART_NAMES, map(len, parts), strict=True))
    settings = asdict(tuning) | {f"rationale.{key}": each for key, each in asdict(gating).items()}
    provenance = Provenance(str(source), data.digest(), settings, seed, sizes)
    warnings += _shortfalls(chosen, plain, gating)
    training = Training(tuning, gating, limit, seed, provenance, plain, chosen, attempts, warnings)
    return GenerationRun(generator, parts, training)


def _split(data: Prompts, seed: int) -> list[Prompts]:
    codes = data.parts(SHARES, seed) if len(data) else np.zeros(0)
    parts = [data.take(np.flatnonzero(codes == part)) for part in range(len(SHARES))]
    groups = parts[0].groups
    if not all(map(len, parts)) or len(np.unique(groups.codes[groups.is_known])) < 2:
        raise InputError(
            f"{counted(len(data), 'row')} cannot be split into training, validation and test, with "
            "each person and each prompt on one side and two groups in training. Use more rows."
        )
    return parts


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


def _shortfalls(chosen: Attempt, plain: float, gating: Gating) -> list[str]:
    warnings = []
    if abs(chosen.selection - gating.selection) > _NEAR_THE_TARGET:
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
