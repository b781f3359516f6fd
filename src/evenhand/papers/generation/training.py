"""From the user's file of prompts to a trained generator."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
from torch import Tensor

from evenhand.data.source import DataSource
from evenhand.data.splits import SPLIT_NAMES, units_of
from evenhand.errors import InputError, counted, listing
from evenhand.groups.columns import from_categories
from evenhand.groups.grouping import require_two_groups
from evenhand.models.neural.runtime import seeded
from evenhand.models.neural.training import require_finite
from evenhand.papers.generation.generator import Generator
from evenhand.papers.generation.language_model import MAX_TOKENS, LanguageModel, Pairs
from evenhand.papers.generation.prompts import SHARES, Prompts, spaced
from evenhand.papers.generation.settings import Gating, Tuning
from evenhand.papers.generation.stages import Attempt, TaskTrainer, fine_tune, train_bias_extractor
from evenhand.papers.rationales.methods import NEAR_THE_TARGET
from evenhand.workflows.experiment import check_seed
from evenhand.workflows.provenance import Provenance


@dataclass(frozen=True)
class PromptColumns:
    prompt: str = "prompt"
    continuation: str = "continuation"
    group: Sequence[str] = ()
    """By default `group`."""
    person: str | None = None
    """By default `person`, if there is one."""
    split_by: str | None = None
    """By default the person."""

    def read(self, source: DataSource) -> tuple[Prompts, list[str]]:
        """The rows that have a prompt, and any warnings."""
        names = self.group or ("group",)
        table = source.whole((self.prompt, self.continuation, *names))
        prompts = table.column(self.prompt, "--prompt").texts()
        continuations = table.column(self.continuation, "--continuation").texts()
        groups = from_categories([table.column(name, "--group") for name in names])
        require_two_groups(groups)
        person = self.person or ("person" if table.has("person") else None)
        persons = table.column(person, "--person").texts() if person else [""] * len(table)
        warnings, units = [*table.warnings, *groups.warnings], np.full(len(table), -1)
        if split_by := self.split_by or person:
            units = table.column(split_by, "--split-by").distinct()[1]
        else:
            warnings.append(
                "There is no person column, so rows about one person can fall on both sides of "
                "the split. Pass --person or --split-by if there are such rows."
            )
        data = Prompts(
            [prompt.strip() for prompt in prompts],
            list(map(spaced, prompts, continuations)),
            [name.strip() for name in persons],
            groups,
            units,
            table.rows,
        )
        is_empty = np.array([not prompt for prompt in data.prompts])
        if not any(data.continuations):
            raise InputError(
                f'The column "{self.continuation}" is empty, so there is nothing to learn. Name '
                "the texts that follow the prompts with --continuation."
            )
        if is_empty.any():
            warnings.append(
                f"Left out {counted(int(is_empty.sum()), 'row')} with an empty prompt: "
                f"{listing(table.rows[is_empty])}."
            )
        # Only now, or the empty prompt would link everyone who has one.
        data = data.take(np.flatnonzero(~is_empty))
        if len(data):
            data = replace(data, units=units_of(data.prompts, data.units))
        return data, warnings + _split_person_warning(data)


def _split_person_warning(data: Prompts) -> list[str]:
    places = {place for place in zip(data.persons, data.units.tolist(), strict=True) if place[0]}
    if len(places) == len({person for person, _ in places}):
        return []
    return [
        "With this --split-by, rows about one person can fall on both sides of the split. That "
        "inflates leakage and narrows its intervals. Leave it out to split by person."
    ]


def checked_prompts(
    model: LanguageModel, prompts: Sequence[str], room: int, place: Callable[[int], str]
) -> list[Tensor]:
    """Encoded prompts that leave `room` tokens for a continuation. `place` names a prompt."""
    longest = model.longest - len(model.start) - room
    if longest < 1:
        raise InputError(
            f"The model reads {model.longest:,} tokens, so a continuation of {room:,} leaves none "
            "for the prompt. Ask for a shorter one."
        )
    encoded = model.encode([prompt.strip() for prompt in prompts])
    for at, ids in enumerate(encoded):
        if not len(ids):
            raise InputError(f"{place(at)} is empty. Give the start of a text to continue.")
        if len(ids) > longest:
            raise InputError(
                f"{place(at)} is too long: it has {len(ids):,} tokens, and the model reads "
                f"{longest:,} beside a continuation of {room:,}. Shorten it."
            )
    return encoded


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
    model = LanguageModel.load(tuning.name, tuning.device)
    warnings += _check_lengths(model, data, tuning, source.name)
    train, validation = (Pairs.of(model, split, tuning.length) for split in splits[:2])
    with seeded(seed, model.device):
        fine_tune(model, train, validation, tuning)
    plain = require_finite(validation.perplexity(model), "The language model")
    with seeded(seed, model.device):
        bias = train_bias_extractor(model, splits[0], splits[1], gating)
    trainer = TaskTrainer.of(model, bias, splits[0], splits[1], tuning, gating, seed)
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
