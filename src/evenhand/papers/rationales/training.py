"""Training the bias extractor, and then the task extractor under its constraint."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from evenhand.data.dataset import Attribute, Dataset
from evenhand.data.labels import LabelScheme
from evenhand.models.abilities import BiasPlan, TaskPlan
from evenhand.models.neural.lstm import Examples, LstmSettings
from evenhand.models.neural.runtime import choose_device, seeded
from evenhand.models.neural.vocabulary import WordReader, padded_rows
from evenhand.papers.rationales.gates import Constraint, Lagrangian, energy, expected_selection
from evenhand.papers.rationales.model import RationaleModel, RationaleNetwork

# Without a selection rate, energy has a price, in nats. A token's p0 then settles near the price
# over what the token says about the group, so that the tolerance has a gradual effect.
_PRICE = 0.001
# Hiding selected tokens at random makes a second cue worth selecting beside the first.
_HIDDEN_SHARE = 0.5


def train_bias_model(
    settings: LstmSettings, train: Dataset, validation: Dataset, plan: BiasPlan
) -> RationaleModel:
    reader, names = WordReader.of(train.texts, settings.length), Attribute.of(train).names
    learned, held_out = (_examples(data, reader, names, plan) for data in (train, validation))
    network = train_bias_network(settings, settings.embeddings(reader), (learned, held_out), plan)
    return RationaleModel(network, reader, LabelScheme(names))


def train_bias_network(
    settings: LstmSettings, vectors: Tensor, examples: tuple[Examples, Examples], plan: BiasPlan
) -> RationaleNetwork:
    """The examples are for training and validation. Their targets are rows × groups shares."""
    groups = examples[0].targets.shape[1]
    network = RationaleNetwork(
        vectors, settings.hidden, groups, plan.context, settings.dropout, settings.tune
    ).to(choose_device(settings.device))
    if not plan.joint:
        _train_under_random_gates(settings, network, examples)
        network.requires_grad_(False).extractor.requires_grad_(True)
    _train_extractor(settings, network, examples, plan)
    return network


def _examples(
    data: Dataset, reader: WordReader, names: tuple[str, ...], plan: BiasPlan
) -> Examples:
    attribute = Attribute.of(data, names)
    weights = attribute.weights(data, plan.within_label)
    known = np.flatnonzero(weights)
    examples = Examples.of(replace(data, weights=weights).take(known), reader)
    return replace(examples, targets=torch.tensor(attribute.shares[known], dtype=torch.float32))


def _train_under_random_gates(
    settings: LstmSettings, network: RationaleNetwork, examples: tuple[Examples, Examples]
) -> None:
    def loss(examples: Examples, rows: Tensor) -> Tensor:
        embedded, mask = network.embed(examples.rows, rows)
        noise = _noise(network, rows, (len(rows), mask.shape[1] + 1))
        gates = noise[:, 1:] < noise[:, :1]
        return examples.loss(network.gated_logits(embedded, mask, gates), rows)

    settings.train(network, loss, examples, "the group classifier")


def _train_extractor(
    settings: LstmSettings,
    network: RationaleNetwork,
    examples: tuple[Examples, Examples],
    plan: BiasPlan,
) -> None:
    sparsity = None if plan.selection is None else Lagrangian.at_pace(plan.selection, plan.pace)

    def loss(examples: Examples, rows: Tensor) -> Tensor:
        embedded, mask = network.embed(examples.rows, rows)
        gates, distribution = network.extractor.gates(embedded, mask)
        if not plan.joint:
            gates = gates * (_noise(network, rows, mask.shape) > _HIDDEN_SHARE).to(gates)
        total = examples.loss(network.gated_logits(embedded, mask, gates), rows)
        if sparsity is None:
            return total + _PRICE * (energy(distribution) * mask).sum(dim=1).mean()
        selection = expected_selection(distribution, mask)
        return total + (sparsity.step if network.training else sparsity.miss)(selection)

    settings.train(network, loss, examples, "the bias extractor")


def _noise(network: RationaleNetwork, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Uniform draws. A validation batch gets the same ones each epoch, so that epochs compare."""
    fixed = None if network.training else torch.Generator().manual_seed(int(rows[0]))
    return torch.rand(shape, generator=fixed)


def train_task_model(
    settings: LstmSettings,
    train: Dataset,
    validation: Dataset,
    bias: RationaleModel,
    plan: TaskPlan,
) -> RationaleModel:
    reader, classes = bias.reader, len(train.scheme.classes)
    network = RationaleNetwork(
        settings.embeddings(reader),
        settings.hidden,
        classes,
        plan.context,
        settings.dropout,
        settings.tune,
    ).to(choose_device(settings.device))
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

    settings.train(network, loss, examples, f"the rationale model, gamma {plan.gamma:g}")
    return RationaleModel(network, reader, train.scheme, bias, plan.tolerance)


def fit_bias(
    trainer: LstmSettings, train: Dataset, validation: Dataset, plan: BiasPlan, seed: int
) -> RationaleModel:
    with seeded(seed, choose_device(trainer.device)):
        return train_bias_model(trainer, train, validation, plan)


def fit_rationale(
    trainer: LstmSettings,
    train: Dataset,
    validation: Dataset,
    bias: RationaleModel,
    plan: TaskPlan,
    seed: int,
) -> RationaleModel:
    with seeded(seed, choose_device(trainer.device)):
        return train_task_model(trainer, train, validation, bias, plan)
