"""Training a generator: its language model, its bias model and its task extractor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from evenhand.arrays import Ints
from evenhand.data.spec import DataSpec
from evenhand.data.splits import SPLIT_NAMES, TEST, check_fold_count
from evenhand.errors import InputError, counted
from evenhand.methods.options import Trial, choose, search_strength
from evenhand.models.neural import training
from evenhand.models.neural.vocabulary import padded_rows
from evenhand.options import check_seed
from evenhand.papers.generation.bias import BiasModel, TokenJudge, extractor_input, train_bias_model
from evenhand.papers.generation.choice import Candidate, choose_system, compare_systems
from evenhand.papers.generation.generator import Generator, bias_energies, task_extractor
from evenhand.papers.generation.language_model import (
    MAX_TOKENS,
    LanguageModel,
    Pairs,
    Tokens,
    checked_prompts,
)
from evenhand.papers.generation.prompts import SHARES, PromptColumns, Prompts
from evenhand.papers.generation.settings import BIAS_PAIR, WITH_GATES, Gating, Tuning
from evenhand.papers.rationales.abilities import Scale
from evenhand.papers.rationales.gates import (
    Constraint,
    Controller,
    Lagrangian,
    RankController,
    saturation,
)
from evenhand.papers.rationales.methods import NEAR_THE_TARGET, gammas
from evenhand.spelling import both_spellings, option
from evenhand.workflows.provenance import Provenance

_WARMUP_SHARE = 0.05
# Shares of sensitive tokens that differ by less than this are no reason for a larger gamma.
_SLACK = 0.02
_FIRST_GAMMA, _FITS = 0.1, 3


def fine_tune(
    model: LanguageModel,
    train: Pairs,
    validation: Pairs,
    tuning: Tuning,
    energies: Tokens | None = None,
) -> None:
    """Train in place, keep the epoch that does best on validation, and freeze the weights.

    With the prompts' bias `energies`, the tokens that are hidden are mostly sensitive ones.
    """

    def shown(rows: Tensor, mask: Tensor) -> Tensor:
        if energies is None or not tuning.hide:
            return torch.rand(mask.shape) >= tuning.hide
        noisy = padded_rows(energies, rows) * torch.randn(mask.shape).exp()
        return noisy <= noisy[mask].quantile(1 - tuning.hide)

    def loss(rows: Tensor) -> Tensor:
        prompts, targets = train.batch(rows, model.device)
        is_whole = torch.rand(len(rows), 1) < 0.5
        gates = is_whole | shown(rows, prompts.mask.cpu())
        return train.mean_loss(model.losses(prompts, gates, targets))

    network = model.network.requires_grad_(True)
    adam = torch.optim.AdamW(network.parameters(), tuning.lr, fused=True)
    steps = tuning.epochs * math.ceil(len(train.counts) / tuning.batch)
    schedule = get_linear_schedule_with_warmup(adam, int(_WARMUP_SHARE * steps), steps)  # type: ignore[no-untyped-call]
    objective = training.Objective(
        partial(training.batches_by_length, train.counts, tuning.batch),
        loss,
        partial(validation.perplexity, model) if tuning.epochs > 1 else None,
        tuning.cpu_bfloat16,
    )
    update = training.Descent(adam, clip=1.0, schedule=schedule)
    training.train_network(
        network, objective, update, "the language model", tuning.epochs, patience=1
    )
    network.requires_grad_(False)


@dataclass(frozen=True)
class Attempt:
    """How one gamma did on the validation rows."""

    gamma: float
    perplexity: float
    selection: float
    sensitive_used: float | None


class TaskTrainer:
    """Trains task extractors for one frozen model and bias extractor."""

    def __init__(
        self,
        model: LanguageModel,
        bias: BiasModel,
        splits: Sequence[Prompts],
        tuning: Tuning,
        gating: Gating,
        seed: int,
    ) -> None:
        self.model, self.bias = model, bias
        self.tuning, self.gating, self.seed = tuning, gating, seed
        self.train = Pairs.of(model, splits[0].sample(gating.rows, seed), tuning.length)
        validation = splits[1].sample(gating.validation_rows, seed)
        self.validation = Pairs.of(model, validation, tuning.length)

    def search(
        self, scale: Scale, plain_perplexity: float
    ) -> tuple[Generator, Attempt, list[Attempt]]:
        """The generator that reads fewest sensitive tokens within the budget, how it did, and
        how every gamma that was tried did."""
        fitted: dict[float, tuple[Generator, Attempt]] = {}

        def attempt(gamma: float) -> Trial:
            generator = self.fit(gamma, scale)
            found = self._judged(gamma, generator)
            fitted[gamma] = generator, found
            return Trial(gamma, -found.perplexity, found.sensitive_used or 0.0)

        floor = -(1 + self.gating.budget) * plain_perplexity
        trials = [attempt(gamma) for gamma in gammas(self.gating.gamma)] or search_strength(
            attempt, floor, _SLACK, _FIRST_GAMMA, _FITS
        )
        attempts = [fitted[trial.strength][1] for trial in trials]
        return *fitted[choose(trials, floor, _SLACK).strength], attempts

    def fit(self, gamma: float, scale: Scale = "energy") -> Generator:
        gating, batch, epochs = self.gating, self.tuning.batch, self.gating.epochs or 1
        constraint = Constraint(gating.tolerance, gamma, scale)
        model, device = self.model, self.model.device
        sparsity: Controller = RankController(gating.selection, gating.warmup)
        if gating.recipe == BIAS_PAIR:
            sparsity = replace(Lagrangian.at_pace(gating.selection, "quick"), warmup=gating.warmup)
        # A frozen model drives every gate wide open, where a Lagrangian has no gradient left.
        # The energy constraint can shut them again. Without it, recipe 1 needs `saturation`.
        can_stick = gating.recipe == BIAS_PAIR and not (scale == "energy" and gamma)

        def loss(pairs: Pairs, rows: Tensor) -> Tensor:
            prompts, targets = pairs.batch(rows, device)
            mask = prompts.mask
            with torch.autocast(device.type, enabled=False):
                gates, distribution = generator.gate(extractor_input(model, prompts.ids), mask)
                bias_energy = padded_rows(self._energies[pairs], rows).to(device)
            total = (
                pairs.mean_loss(model.losses(prompts, gates, targets))
                + constraint.penalties(distribution, bias_energy, mask).mean()
                + sparsity.term(distribution, mask, task.training)
            )
            return total + saturation(distribution, mask, gating.selection) if can_stick else total

        with training.seeded(self.seed, device):
            task = task_extractor(model, self.bias, gating.hidden, gating.context)
            generator = Generator(model, self.bias, task, gating.tolerance)
            held_out = partial(loss, self.validation), self.validation.counts, batch
            objective = training.Objective(
                partial(training.batches_by_length, self.train.counts, batch),
                partial(loss, self.train),
                partial(training.mean_over_batches, *held_out) if epochs > 1 else None,
                self.tuning.cpu_bfloat16,
            )
            adam = torch.optim.Adam(task.parameters(), gating.lr, fused=True)
            update = training.Descent(adam, clip=5.0)
            title = f"the {scale} extractor, gamma {gamma:g}"
            training.train_network(task, objective, update, title, epochs, patience=1)
        task.requires_grad_(False)
        return generator

    @cached_property
    def _energies(self) -> dict[Pairs, list[Tensor]]:
        splits = self.train, self.validation
        return {pairs: bias_energies(self.model, self.bias, pairs.prompts) for pairs in splits}

    def _judged(self, gamma: float, generator: Generator) -> Attempt:
        prompts = self.validation.prompts
        gates = generator.gates(prompts)
        is_open = torch.cat(gates) > 0
        sensitive_open = is_open[torch.cat(generator.sensitive(prompts))]
        return Attempt(
            gamma,
            self.validation.perplexity(self.model, gates),
            is_open.double().mean().item(),
            sensitive_open.double().mean().item() if len(sensitive_open) else None,
        )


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
    system: str
    """What the generator is."""
    candidates: list[Candidate]
    warnings: list[str]


@dataclass(frozen=True)
class GenerationRun:
    generator: Generator
    splits: list[Prompts]
    """Training, validation and test."""
    training: Training


def train_runs(
    source: DataSpec,
    columns: PromptColumns,
    tuning: Tuning,
    gating: Gating,
    limit: int | None = None,
    seed: int = 0,
    folds: int | None = None,
) -> Iterator[GenerationRun]:
    """One run, or one for each fold. Over all the folds, every row is tested once."""
    if limit is not None and limit < 1:
        raise InputError(
            f"{option('--limit', limit)} would leave no rows. Pass a number above zero."
        )
    check_seed(seed)
    data, about_data = columns.read(source)
    data = data.sample(limit, seed)
    for splits in _splits(data, seed, folds):
        model = LanguageModel.load(tuning.name, tuning.device, tuning.revision)
        # Evaluation loads the untuned model again, and must get the same one.
        tuning = replace(tuning, revision=model.commit)
        warnings = about_data + _check_lengths(model, data, tuning, source.name)
        train, validation = splits[0], splits[1].sample(gating.validation_rows, seed)
        plain, bias = _train_first_stages(model, (train, validation), tuning, gating, seed)
        trainer = TaskTrainer(model, bias, splits, tuning, gating, seed)
        generator, chosen, attempts = trainer.search("energy", plain)
        rise = chosen.perplexity / plain - 1
        candidates = compare_systems(generator, train, validation, rise, gating, seed)
        system, about_limits = choose_system(candidates, gating.use)
        warnings += about_limits + (
            _missed_selection(chosen, gating) if system in WITH_GATES else []
        )
        sizes = dict(zip(SPLIT_NAMES, map(len, splits), strict=True))
        settings = asdict(tuning) | {f"rationale.{k}": v for k, v in asdict(gating).items()}
        provenance = Provenance(source.name, data.digest(), settings, seed, sizes)
        found = plain, chosen, attempts, system, candidates, warnings
        record = Training(tuning, gating, limit, seed, provenance, *found)
        yield GenerationRun(generator.as_system(system), splits, record)


def _train_first_stages(
    model: LanguageModel, splits: Sequence[Prompts], tuning: Tuning, gating: Gating, seed: int
) -> tuple[float, BiasModel]:
    """Fine-tune the model in place. Give its validation perplexity, and the bias model."""
    train = Pairs.of(model, splits[0].sample(tuning.rows, seed), tuning.length)
    validation = Pairs.of(model, splits[1], tuning.length)
    energies = None
    with training.seeded(seed, model.device):
        if gating.recipe != BIAS_PAIR:
            # Fine-tuning moves the embeddings, so the judge that is kept is fitted after it.
            judge = TokenJudge.fit(model, splits[0], gating.bias_selection)
            energies = bias_energies(model, judge, train.prompts)
        fine_tune(model, train, validation, tuning, energies)
    plain = training.require_finite(validation.perplexity(model), "The language model")
    with training.seeded(seed, model.device):
        return plain, train_bias_model(model, splits[0], splits[1], gating)


def _splits(data: Prompts, seed: int, folds: int | None) -> list[list[Prompts]]:
    if folds is None:
        return [_checked_split(data, data.assign_splits(SHARES, seed))]
    check_fold_count(folds)
    dealt = data.assign_splits((1.0,) * min(folds, len(data) + 1), seed)
    splits = []
    for fold in range(folds):
        codes, others = np.full(len(data), TEST), np.flatnonzero(dealt != fold)
        codes[others] = data.take(others).assign_splits(SHARES[:TEST], seed + fold)
        splits.append(_checked_split(data, codes, f", or fewer {option('--folds')}"))
    return splits


def _checked_split(data: Prompts, codes: Ints, other_fix: str = "") -> list[Prompts]:
    splits = [data.take(np.flatnonzero(codes == split)) for split in range(len(SHARES))]
    groups = splits[0].groups
    if not all(map(len, splits)) or len(np.unique(groups.codes[groups.is_known])) < 2:
        raise InputError(
            f"{counted(len(data), 'row')} cannot be split into training, validation and test, with "
            "each person and each prompt on one side and two groups in training. "
            f"Use more rows{other_fix}."
        )
    return splits


def _check_lengths(model: LanguageModel, data: Prompts, tuning: Tuning, source: str) -> list[str]:
    """Refuse a prompt that leaves no room, and count the continuations that will be cut."""
    lengths = np.array([len(ids) for ids in model.encode(data.continuations)])
    room = max(MAX_TOKENS, min(tuning.length, int(lengths.max()) + 1))
    checked_prompts(
        model,
        data.prompts,
        room,
        lambda at: f"{source or 'The data'}, row {data.rows[at]}: the prompt",
    )
    if cut := int((lengths > tuning.length).sum()):
        return [
            f"Only the first {tuning.length} tokens of {counted(cut, 'continuation')} are learned "
            "from and scored. Raise the model's length= to use more."
        ]
    return []


def _missed_selection(chosen: Attempt, gating: Gating) -> list[str]:
    if abs(chosen.selection - gating.selection) <= NEAR_THE_TARGET:
        return []
    return [
        f"The model reads {chosen.selection:.0%} of the validation prompts' tokens, not "
        f"{gating.selection:.0%}. Train it on more rows, or for more "
        f"epochs ({both_spellings('--epochs')})."
    ]
