"""Training the bias extractor, and then the task extractor under its constraint."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from evenhand.data.dataset import Attribute, Dataset
from evenhand.data.labels import LabelScheme
from evenhand.methods.base import Problem
from evenhand.models.neural.lstm_model import Examples, LstmTrainer
from evenhand.models.neural.runtime import choose_device, seeded
from evenhand.models.neural.vocabulary import WordReader, padded_rows
from evenhand.papers.rationales.abilities import BiasPlan, TaskPlan
from evenhand.papers.rationales.gates import Constraint, Lagrangian, energy, expected_selection
from evenhand.papers.rationales.model import RationaleModel, RationaleNetwork

# Without a target selection rate, each nat of energy costs this much. A token's p0 then settles
# near this over what it says about the group, so that the tolerance has a gradual effect.
_ENERGY_PENALTY = 0.001
# Hiding selected tokens at random makes a second cue worth selecting beside the first.
_HIDDEN_SHARE = 0.5


def train_both_stages(problem: Problem, bias_plan: BiasPlan, plan: TaskPlan) -> RationaleModel:
    """Return the task model. Methods on one problem share each stage whose plans are equal."""
    given = cast(LstmTrainer, problem.trainer), problem.train, problem.validation
    seed = problem.seed
    shared = problem.shared(bias_plan, lambda: train_bias_model(*given, bias_plan, seed))
    bias = cast(RationaleModel, shared)
    model = problem.shared((bias_plan, plan), lambda: train_task_model(*given, bias, plan, seed))
    return cast(RationaleModel, model)


def train_bias_model(
    trainer: LstmTrainer, train: Dataset, validation: Dataset, plan: BiasPlan, seed: int
) -> RationaleModel:
    reader, names = WordReader.of(train.texts, trainer.length), Attribute.of(train).names
    learned, held_out = (_group_examples(data, reader, names, plan) for data in (train, validation))
    with seeded(seed, choose_device(trainer.device)):
        network = train_bias_network(trainer, trainer.embeddings(reader), (learned, held_out), plan)
    return RationaleModel(network, reader, LabelScheme(names))


def train_bias_network(
    trainer: LstmTrainer, vectors: Tensor, examples: tuple[Examples, Examples], plan: BiasPlan
) -> RationaleNetwork:
    """The examples are for training and validation. Their targets are rows × groups shares."""
    groups = examples[0].targets.shape[1]
    network = _network(trainer, vectors, groups, plan.context)
    sparsity = None if plan.selection is None else Lagrangian.at_pace(plan.selection, plan.pace)

    def loss_under_random_gates(examples: Examples, rows: Tensor) -> Tensor:
        embedded, mask = network.embed(examples.rows, rows)
        noise = _noise(network, rows, (len(rows), mask.shape[1] + 1))
        gates = noise[:, 1:] < noise[:, :1]
        return examples.loss(network.gated_logits(embedded, mask, gates), rows)

    def extractor_loss(examples: Examples, rows: Tensor) -> Tensor:
        embedded, mask = network.embed(examples.rows, rows)
        gates, distribution = network.extractor.gates(embedded, mask)
        if not plan.joint:
            gates = gates * (_noise(network, rows, mask.shape) > _HIDDEN_SHARE).to(gates)
        total = examples.loss(network.gated_logits(embedded, mask, gates), rows)
        if sparsity is None:
            return total + _ENERGY_PENALTY * (energy(distribution) * mask).sum(dim=1).mean()
        selection = expected_selection(distribution, mask)
        return total + (sparsity.step if network.training else sparsity.miss)(selection)

    if not plan.joint:
        trainer.train(network, loss_under_random_gates, examples, "the group classifier")
        network.requires_grad_(False).extractor.requires_grad_(True)
    trainer.train(network, extractor_loss, examples, "the bias extractor")
    return network


def train_task_model(
    trainer: LstmTrainer,
    train: Dataset,
    validation: Dataset,
    bias: RationaleModel,
    plan: TaskPlan,
    seed: int,
) -> RationaleModel:
    reader, classes = bias.reader, len(train.scheme.classes)
    examples = Examples.of(train, reader), Examples.of(validation, reader)
    sparsity = Lagrangian.at_pace(plan.selection, plan.pace)
    constraint = Constraint(plan.tolerance, plan.gamma, plan.scale)
    # The bias model is frozen, so each token's energy is worked out once for all epochs.
    energies = {each: bias.bias_energies(each.rows) for each in examples if plan.gamma}

    def loss(examples: Examples, rows: Tensor) -> Tensor:
        embedded, mask = network.embed(examples.rows, rows)
        gates, distribution = network.extractor.gates(embedded, mask)
        total = examples.loss(network.gated_logits(embedded, mask, gates), rows)
        if plan.gamma:
            bias_energy = padded_rows(energies[examples], rows).to(mask.device)
            total = total + constraint.penalties(distribution, bias_energy, mask).mean()
        selection = expected_selection(distribution, mask)
        return total + (sparsity.step if network.training else sparsity.miss)(selection)

    with seeded(seed, choose_device(trainer.device)):
        network = _network(trainer, trainer.embeddings(reader), classes, plan.context)
        trainer.train(network, loss, examples, f"the rationale model, gamma {plan.gamma:g}")
    return RationaleModel(network, reader, train.scheme, bias, plan.tolerance)


def _network(
    trainer: LstmTrainer, vectors: Tensor, classes: int, context: bool
) -> RationaleNetwork:
    network = RationaleNetwork(
        vectors, trainer.hidden, classes, context, trainer.dropout, trainer.tune
    )
    return network.to(choose_device(trainer.device))


def _group_examples(
    data: Dataset, reader: WordReader, names: tuple[str, ...], plan: BiasPlan
) -> Examples:
    attribute = Attribute.of(data, names)
    weights = attribute.weights(data, plan.within_label)
    known = np.flatnonzero(weights)
    examples = Examples.of(replace(data, weights=weights).take(known), reader)
    return replace(examples, targets=torch.tensor(attribute.shares[known], dtype=torch.float32))


def _noise(network: RationaleNetwork, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Uniform draws. A validation batch gets the same ones each epoch, so that epochs compare."""
    fixed = None if network.training else torch.Generator().manual_seed(int(rows[0]))
    return torch.rand(shape, generator=fixed)
