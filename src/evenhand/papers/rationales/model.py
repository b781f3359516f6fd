"""A rationale model, in which an extractor gates the tokens for a classifier, and its training."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from evenhand.arrays import Bools, Floats
from evenhand.data.dataset import Attribute, Dataset
from evenhand.data.labels import LabelScheme
from evenhand.methods.base import Problem
from evenhand.models.base import TrainedModel
from evenhand.models.neural import training
from evenhand.models.neural.lstm_model import (
    Examples,
    LstmModel,
    LstmNetwork,
    LstmTrainer,
    sizes_of,
)
from evenhand.models.neural.vocabulary import Rows, Vocabulary, WordReader, padded_rows
from evenhand.models.store import load_model, save_model
from evenhand.papers.rationales.abilities import BiasPlan, TaskPlan
from evenhand.papers.rationales.gates import (
    Constraint,
    Controller,
    Extractor,
    Lagrangian,
    RankController,
    energy,
    rerank,
    with_marks,
)

_BIAS = "bias"

# Without a target selection rate, each nat of energy costs this much. A token's p0 then settles
# near this over what it says about the group, so that the tolerance has a gradual effect.
_ENERGY_PENALTY = 0.001
# Hiding selected tokens at random makes a second cue worth selecting beside the first.
_HIDDEN_SHARE = 0.5
_WARMUP_STEPS = 100


class RationaleNetwork(LstmNetwork):
    def __init__(
        self,
        vectors: Tensor,
        hidden: int,
        classes: int,
        context: bool,
        dropout: float = 0,
        tune: bool = False,
    ) -> None:
        super().__init__(vectors, hidden, classes, dropout, tune)
        self.extractor = Extractor(vectors.shape[1], hidden, context)

    def energies(self, texts: Rows, rows: Tensor) -> Tensor:
        return self.extractor.energies(*self.embed(texts, rows))

    def gated_features(self, embedded: Tensor, mask: Tensor, gates: Tensor) -> Tensor:
        return self.classifier.features(embedded * gates[..., None].to(embedded), mask)

    def gated_logits(self, embedded: Tensor, mask: Tensor, gates: Tensor) -> Tensor:
        return self.classifier.classify(self.gated_features(embedded, mask, gates))


@dataclass(frozen=True, eq=False)
class RationaleModel(TrainedModel):
    kind = "rationale"

    network: RationaleNetwork
    reader: WordReader
    scheme: LabelScheme
    bias: "RationaleModel | None" = None
    """The model whose classes are the groups. None in that model itself."""
    tolerance: float = 0.7
    budget: float | None = None
    """The share of a text that reranking leaves."""

    def gates(self, texts: Sequence[str]) -> list[Floats]:
        encoded = self.reader.rows(texts)
        gates = encoded.per_token(lambda rows: self._gates(encoded, rows))
        return [each.double().numpy() for each in gates]

    def bias_energies(self, texts: Rows) -> list[Tensor]:
        return texts.per_token(lambda rows: self._bias.network.energies(texts, rows))

    def word_energies(self) -> Tensor:
        """Each known word's energy, for an extractor that reads a word alone."""
        words = Rows([torch.arange(len(self.reader.vocabulary))])
        return self.bias_energies(words)[0]

    def sees_context(self) -> bool:
        return self.network.extractor.context

    def sensitive(self, texts: Sequence[str]) -> list[Bools]:
        constraint = Constraint(self.tolerance, 0)
        energies = self.bias_energies(self.reader.rows(texts))
        return [constraint.is_sensitive(each).numpy() for each in energies]

    def guess_groups(self, texts: Sequence[str]) -> list[str]:
        return [str(group) for group in self._bias.predict(texts)]

    def features(self, texts: Sequence[str]) -> Floats:
        encoded = self.reader.rows(texts)
        return self._features(encoded, lambda rows: self._gates(encoded, rows))

    def probabilities_under(self, texts: Sequence[str], gates: Sequence[Floats]) -> Floats:
        given = [torch.tensor(each) for each in gates]
        features = self._features(self.reader.rows(texts), lambda rows: padded_rows(given, rows))
        return self.network.classifier.probabilities(features)

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.network.classifier.probabilities(self.features(texts))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return self.reader.caveats(texts)

    def reranked(self, budget: float) -> Self:
        return replace(self, budget=budget)

    def tolerating(self, tolerance: float) -> Self:
        return replace(self, tolerance=tolerance)

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.network)
        training.shift_logits(network.classifier.output, self.scheme.flagged, log_odds)
        return replace(self, network=network)

    def write(self, folder: Path) -> dict[str, Any]:
        training.write_network(self.network, folder)
        self.reader.vocabulary.write(folder)
        if self.bias is not None:
            save_model(self.bias, folder / _BIAS)
        return {
            "length": self.reader.length,
            "context": self.network.extractor.context,
            "has_bias": self.bias is not None,
            "tolerance": self.tolerance,
            "budget": self.budget,
        }

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        def build(weights: dict[str, Tensor]) -> RationaleNetwork:
            return RationaleNetwork(*sizes_of(weights), settings["context"])

        reader = WordReader(Vocabulary.read(folder), settings["length"])
        bias = load_model(folder / _BIAS) if settings["has_bias"] else None
        if not isinstance(bias, RationaleModel | None):
            raise ValueError("its bias model is of another kind")
        network = training.read_network(folder, build)
        return cls(network, reader, scheme, bias, settings["tolerance"], settings["budget"])

    @property
    def _bias(self) -> "RationaleModel":
        return self.bias or self

    def _gates(self, texts: Rows, rows: Tensor) -> Tensor:
        embedded, mask = self.network.embed(texts, rows)
        gates = self.network.extractor.gates(embedded, mask)[0]
        if self.budget is None:
            return gates
        return rerank(gates, self._bias.network.energies(texts, rows).to(gates), mask, self.budget)

    def _features(self, texts: Rows, gates: Callable[[Tensor], Tensor]) -> Floats:
        def forward(rows: Tensor) -> Tensor:
            return self.network.gated_features(*self.network.embed(texts, rows), gates(rows))

        return training.in_batches(forward, texts.lengths).double().numpy()


def train_both_stages(problem: Problem, bias_plan: BiasPlan, plan: TaskPlan) -> RationaleModel:
    """Return the task model. Methods on one problem share each stage whose plans are equal."""
    given = cast(LstmTrainer, problem.trainer), problem.train, problem.validation
    seed = problem.seed
    shared = problem.shared(bias_plan, lambda: train_bias_model(*given, bias_plan, seed))
    bias = cast(RationaleModel, shared)
    baseline, start = problem.baseline, None
    # A baseline that learned from other rows has its vectors under other words.
    if plan.warm_start and isinstance(baseline, LstmModel):
        is_alike = baseline.reader.vocabulary.words == bias.reader.vocabulary.words
        start = baseline.network.vectors if is_alike else None
    train = partial(train_task_model, *given, bias, plan, seed, start)
    return cast(RationaleModel, problem.shared((bias_plan, plan), train))


def train_bias_model(
    trainer: LstmTrainer, train: Dataset, validation: Dataset, plan: BiasPlan, seed: int
) -> RationaleModel:
    reader, names = WordReader.of(train.texts, trainer.length), Attribute.of(train).names
    learned, held_out = (_group_examples(data, reader, names, plan) for data in (train, validation))
    with training.seeded(seed, training.choose_device(trainer.device)):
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
        return total + sparsity.term(distribution, mask, network.training)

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
    start: Tensor | None = None,
) -> RationaleModel:
    """`start` is word vectors that have learned the task. They stay as they are."""
    reader, classes = bias.reader, len(train.scheme.classes)
    examples = Examples.of(train, reader), Examples.of(validation, reader)
    sparsity: Controller = (
        Lagrangian(plan.selection)
        if plan.pace == "paper"
        else RankController(plan.selection, _WARMUP_STEPS)
    )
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
        return total + sparsity.term(distribution, mask, network.training)

    with training.seeded(seed, training.choose_device(trainer.device)):
        vectors = trainer.embeddings(reader) if start is None else start.detach().cpu().clone()
        if not bias.sees_context():
            vectors = with_marks(vectors, constraint.is_sensitive(bias.word_energies()))
        tune = trainer.tune and start is None
        network = _network(replace(trainer, tune=tune), vectors, classes, plan.context)
        trainer.train(network, loss, examples, f"the rationale model, gamma {plan.gamma:g}")
    return RationaleModel(network, reader, train.scheme, bias, plan.tolerance)


def _network(
    trainer: LstmTrainer, vectors: Tensor, classes: int, context: bool
) -> RationaleNetwork:
    network = RationaleNetwork(
        vectors, trainer.hidden, classes, context, trainer.dropout, trainer.tune
    )
    return network.to(training.choose_device(trainer.device))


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
