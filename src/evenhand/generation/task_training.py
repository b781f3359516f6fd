"""Training the task extractor through the frozen language model, under the constraint."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor

from evenhand.data.prompts import Prompts
from evenhand.generation.generator import Generator, bias_energies, extractor_input, sensitive_used
from evenhand.generation.language_model import LanguageModel
from evenhand.generation.pairs import Pairs
from evenhand.generation.settings import Gating, Tuning
from evenhand.methods.choice import Trial, choose
from evenhand.methods.needs import strengths
from evenhand.models.abilities import Scale
from evenhand.models.neural.batches import batches_by_length, mean_over_batches
from evenhand.models.neural.devices import seeded
from evenhand.models.neural.loop import Descent, Objective, train_network
from evenhand.models.neural.rationale.constraint import Constraint
from evenhand.models.neural.rationale.extractor import Extractor
from evenhand.models.neural.rationale.sparsity import Lagrangian, expected_selection, saturation
from evenhand.models.neural.words import padded_rows

# Shares of sensitive tokens that differ by less than this are no reason for a larger gamma.
_SLACK = 0.02


@dataclass(frozen=True)
class Attempt:
    """How one gamma did on the validation rows."""

    gamma: float
    perplexity: float
    selection: float
    sensitive_used: float | None


@dataclass(frozen=True, eq=False)
class TaskTrainer:
    model: LanguageModel
    bias: Extractor
    train: Pairs
    validation: Pairs
    tuning: Tuning
    gating: Gating
    seed: int

    @classmethod
    def of(
        cls,
        model: LanguageModel,
        bias: Extractor,
        train: Prompts,
        validation: Prompts,
        plan: tuple[Tuning, Gating, int],
    ) -> Self:
        tuning, gating, seed = plan
        parts = train.sample(gating.rows, seed), validation
        learned, held_out = (Pairs.of(model, part, tuning.length) for part in parts)
        return cls(model, bias, learned, held_out, *plan)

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
        with seeded(self.seed, self.model.device):
            task = Extractor(self.model.width, gating.hidden, gating.context).to(self.model.device)
            loss = partial(self._loss, task, constraint, sparsity)
            held_out = partial(loss, self.validation), self.validation.counts, batch
            objective = Objective(
                partial(batches_by_length, self.train.counts, batch),
                partial(loss, self.train),
                partial(mean_over_batches, *held_out) if epochs > 1 else None,
                self.tuning.cpu_bfloat16,
            )
            update = Descent(torch.optim.Adam(task.parameters(), gating.lr, fused=True), clip=5.0)
            title = f"the {scale} extractor, gamma {gamma:g}"
            train_network(task, objective, update, title, epochs, patience=1)
        return Generator(self.model, self.bias, task.requires_grad_(False), gating.tolerance)

    @cached_property
    def _energies(self) -> dict[Pairs, list[Tensor]]:
        parts = self.train, self.validation
        return {pairs: bias_energies(self.model, self.bias, pairs.prompts) for pairs in parts}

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
