"""The three stages of training (language model, bias and task extractors) and their options."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from evenhand.errors import InputError
from evenhand.methods.options import Trial, choose, strengths
from evenhand.models.neural import training
from evenhand.models.neural.lstm_model import Examples, LstmTrainer
from evenhand.models.neural.vocabulary import Rows, padded_rows
from evenhand.papers.generation.generator import (
    Generator,
    bias_energies,
    extractor_input,
    sensitive_used,
)
from evenhand.papers.generation.language_model import LanguageModel, Pairs
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.rationales.abilities import BiasPlan, Scale
from evenhand.papers.rationales.gates import (
    Constraint,
    Extractor,
    Lagrangian,
    expected_selection,
    saturation,
)
from evenhand.papers.rationales.model import train_bias_network
from evenhand.specs import (
    Spec,
    require_fraction,
    require_not_negative,
    require_positive,
    require_share,
)

DEFAULT_MODEL = "hf:gpt2"

_WARMUP_SHARE = 0.05
_BIAS_EPOCHS = 4
# Shares of sensitive tokens that differ by less than this are no reason for a larger gamma.
_SLACK = 0.02


@dataclass(frozen=True)
class Tuning:
    """The language model, and how it is fine-tuned."""

    name: str
    epochs: int = 1
    batch: int = 16
    lr: float = 1e-4
    length: int = 64
    """The most tokens of a continuation that are learned from and scored."""
    hide: float = 0.3
    """The share of tokens that are gated out of every other prompt, to accustom the model."""
    cpu_bfloat16: bool = False
    device: training.Device = "auto"
    revision: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch", "lr", "length")
        require_fraction(self, "hide")

    @classmethod
    def of(cls, text: str, epochs: int | None = None) -> Self:
        spec = _with_epochs(text, epochs)
        if not spec.name.startswith("hf:") or spec.name == "hf:":
            raise InputError(
                f'"{spec.name}" is not a language model. Pass --model hf:NAME_OR_FOLDER, such as '
                f"{DEFAULT_MODEL}."
            )
        name = spec.name.removeprefix("hf:")
        # Evaluation loads it again, perhaps from another working folder.
        return spec.build(cls, name=str(Path(name).resolve()) if Path(name).is_dir() else name)


@dataclass(frozen=True)
class Gating:
    """How the two extractors are trained."""

    tolerance: float = 0.7
    selection: float = 0.7
    gamma: str = "0.01,0.1,1"
    """The constraint's weight. Of several, the one that shuts out most within the budget."""
    budget: float = 0.1
    """How far validation perplexity may rise for that choice, as a share of the plain model's."""
    bias_selection: float = 0.3
    """Above 1 − selection, meeting the selection target would force sensitive tokens open."""
    context: bool = True
    """Whether a task gate may depend on the rest of the prompt."""
    warmup: int = 0
    """Steps over which the target comes down from 1. Gates that open wide meanwhile can stick."""
    hidden: int = 32
    lr: float = 4e-3
    epochs: int | None = None
    """By default 4 for the bias pair, which is cheap, and 1 for the task extractor."""
    rows: int | None = None
    """A sample of the training rows for the task extractor, which has few weights."""

    def __post_init__(self) -> None:
        require_share(self, "tolerance", "selection", "bias_selection", "budget")
        require_positive(self, "hidden", "lr", "epochs", "rows")
        require_not_negative(self, "warmup")
        strengths("gamma", self.gamma)

    @classmethod
    def of(cls, text: str, epochs: int | None = None) -> Self:
        spec = _with_epochs(text, epochs)
        if spec.name != "rationale":
            raise InputError(
                f'There is no method "{spec.name}" for generation. Pass --method rationale, then '
                "any ,key=value. `evenhand generate evaluate` runs its rivals."
            )
        return spec.build(cls)


def _with_epochs(text: str, epochs: int | None) -> Spec:
    spec = Spec.parse(text)
    return spec if epochs is None else spec.plus({"epochs": str(epochs), **spec.options})


def fine_tune(model: LanguageModel, train: Pairs, validation: Pairs, tuning: Tuning) -> None:
    """Train in place, keep the epoch that does best on validation, and freeze the weights."""

    def loss(rows: Tensor) -> Tensor:
        prompts, targets = train.batch(rows, model.device)
        is_whole = torch.rand(len(rows), 1) < 0.5
        gates = is_whole | (torch.rand(prompts.ids.shape) >= tuning.hide)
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


def train_bias_extractor(
    model: LanguageModel, train: Prompts, validation: Prompts, gating: Gating
) -> Extractor:
    known = [data.take(np.flatnonzero(data.groups.is_known)) for data in (train, validation)]
    used = torch.unique(torch.cat(model.encode([*known[0].prompts, *known[1].prompts])))
    # Row 0 of the table is padding, and the tokens that occur follow it.
    vectors = torch.nn.functional.pad(extractor_input(model, used.to(model.device)), (0, 0, 1, 0))
    sizes = np.bincount(known[0].groups.codes, minlength=len(train.groups.names))

    def examples(data: Prompts) -> Examples:
        ids = [torch.searchsorted(used, each) + 1 for each in model.encode(data.prompts)]
        # Groups weigh the same, or naming the commonest would do nearly as well as reading.
        weights = (
            training.row_weights(1 / sizes[data.groups.codes].clip(min=1)) if ids else torch.ones(0)
        )
        return Examples(Rows(ids), torch.tensor(data.groups.matrix, dtype=torch.float32), weights)

    trainer = LstmTrainer(
        tune=False,
        hidden=gating.hidden,
        epochs=gating.epochs or _BIAS_EPOCHS,
        lr=gating.lr,
        device="cuda" if model.device.type == "cuda" else "cpu",
    )
    plan = BiasPlan(
        gating.bias_selection, context=False, joint=False, within_label=False, pace="quick"
    )
    network = train_bias_network(trainer, vectors, (examples(known[0]), examples(known[1])), plan)
    return network.extractor.requires_grad_(False)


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
        bias: Extractor,
        splits: Sequence[Prompts],
        tuning: Tuning,
        gating: Gating,
        seed: int,
    ) -> None:
        self.model, self.bias = model, bias
        self.tuning, self.gating, self.seed = tuning, gating, seed
        self.train = Pairs.of(model, splits[0].sample(gating.rows, seed), tuning.length)
        self.validation = Pairs.of(model, splits[1], tuning.length)

    def search(
        self, scale: Scale, plain_perplexity: float
    ) -> tuple[Generator, Attempt, list[Attempt]]:
        """The gamma that uses fewest sensitive tokens within the budget, and all those tried."""
        fitted = {gamma: self.fit(gamma, scale) for gamma in strengths("gamma", self.gating.gamma)}
        attempts = {gamma: self._judged(gamma, each) for gamma, each in fitted.items()}
        trials = [
            Trial(gamma, -each.perplexity, each.sensitive_used or 0.0)
            for gamma, each in attempts.items()
        ]
        gamma = choose(trials, -(1 + self.gating.budget) * plain_perplexity, _SLACK).strength
        return fitted[gamma], attempts[gamma], list(attempts.values())

    def fit(self, gamma: float, scale: Scale = "energy") -> Generator:
        gating, batch, epochs = self.gating, self.tuning.batch, self.gating.epochs or 1
        constraint = Constraint(gating.tolerance, gamma, scale)
        sparsity = replace(Lagrangian.at_pace(gating.selection, "quick"), warmup=gating.warmup)
        with training.seeded(self.seed, self.model.device):
            task = Extractor(self.model.width, gating.hidden, gating.context).to(self.model.device)
            loss = partial(self._loss, task, constraint, sparsity)
            held_out = partial(loss, self.validation), self.validation.counts, batch
            objective = training.Objective(
                partial(training.batches_by_length, self.train.counts, batch),
                partial(loss, self.train),
                partial(training.mean_over_batches, *held_out) if epochs > 1 else None,
                self.tuning.cpu_bfloat16,
            )
            update = training.Descent(
                torch.optim.Adam(task.parameters(), gating.lr, fused=True), clip=5.0
            )
            title = f"the {scale} extractor, gamma {gamma:g}"
            training.train_network(task, objective, update, title, epochs, patience=1)
        return Generator(self.model, self.bias, task.requires_grad_(False), gating.tolerance)

    @cached_property
    def _energies(self) -> dict[Pairs, list[Tensor]]:
        splits = self.train, self.validation
        return {pairs: bias_energies(self.model, self.bias, pairs.prompts) for pairs in splits}

    def _loss(
        self,
        task: Extractor,
        constraint: Constraint,
        sparsity: Lagrangian,
        pairs: Pairs,
        rows: Tensor,
    ) -> Tensor:
        prompts, targets = pairs.batch(rows, self.model.device)
        with torch.autocast(self.model.device.type, enabled=False):
            gates, distribution = task.gates(extractor_input(self.model, prompts.ids), prompts.mask)
            bias_energy = padded_rows(self._energies[pairs], rows).to(self.model.device)
        selection = expected_selection(distribution, prompts.mask)
        loss = (
            pairs.mean_loss(self.model.losses(prompts, gates, targets))
            + constraint.penalties(distribution, bias_energy, prompts.mask).mean()
            + (sparsity.step if task.training else sparsity.miss)(selection)
        )
        # A frozen model drives every gate wide open. Energy can shut them again; nothing else can.
        if constraint.scale == "energy" and constraint.gamma:
            return loss
        return loss + saturation(distribution, prompts.mask, sparsity.target)

    def _judged(self, gamma: float, generator: Generator) -> Attempt:
        prompts = self.validation.prompts
        gates = generator.gates(prompts)
        return Attempt(
            gamma,
            self.validation.perplexity(self.model, gates),
            (torch.cat(gates) > 0).double().mean().item(),
            sensitive_used(generator.sensitive(prompts), gates),
        )
