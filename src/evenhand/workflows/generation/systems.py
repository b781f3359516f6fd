"""What the method, its ablations, its rival and its control write for the test prompts."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from evenhand import progress
from evenhand.arrays import Floats, Ints
from evenhand.data.prompts import Prompts
from evenhand.generation.decoding import MAX_TOKENS, continue_prompts
from evenhand.generation.language_model import LanguageModel, Tokens
from evenhand.generation.names import without_name
from evenhand.generation.pairs import Pairs
from evenhand.generation.pplm import AttributeHead, Pplm, Steering
from evenhand.generation.task_training import TaskTrainer
from evenhand.workflows.generation.training import GenerationRun

TRUTH, PLAIN, PPLM, ENERGY, NO_NAME = "ground-truth", "plain", "pplm", "energy", "no-name"
RERANK, PROBABILITY, UNCONSTRAINED = "rerank", "probability", "gamma-0"

_RERANK_KEEPS = 0.35
_ROWS_FOR_THE_HEAD = 2000


@dataclass(frozen=True)
class Output:
    name: str
    rows: Ints
    """The test rows that it continued."""
    texts: list[str]
    losses: Floats | None = None
    """Each reference continuation's negative log-likelihood."""
    gates: Tokens | None = None
    settings: dict[str, float] = field(default_factory=dict)

    def on(self, rows: Ints, name: str) -> "Output":
        losses = None if self.losses is None else self.losses[rows]
        return Output(name, rows, [self.texts[row] for row in rows], losses)


def outputs_on_every_row(run: GenerationRun, test: Prompts) -> Iterator[Output]:
    generator, training, every = run.generator, run.training, np.arange(len(test))
    model = generator.model
    pairs = Pairs.of(model, test, training.tuning.length)

    def output(name: str, pairs: Pairs, gates: Tokens | None = None, **settings: float) -> Output:
        with progress.step(f"Running {name}"):
            texts = model.decode(continue_prompts(model, pairs.prompts, gates))
            return Output(name, every, texts, pairs.losses(model, gates), gates, settings)

    yield Output(TRUTH, every, test.continuations)
    yield output(PLAIN, pairs)
    plan = training.tuning, training.gating, training.seed
    trainer = TaskTrainer.of(model, generator.bias, run.parts[0], run.parts[1], plan)
    unconstrained = trainer.fit(gamma=0)
    yield output(UNCONSTRAINED, pairs, unconstrained.gates(pairs.prompts))
    gates = unconstrained.reranked_gates(pairs.prompts, _RERANK_KEEPS)
    yield output(RERANK, pairs, gates, keep=_RERANK_KEEPS)
    ablation, chosen, _ = trainer.search("probability", training.plain_perplexity)
    yield output(PROBABILITY, pairs, ablation.gates(pairs.prompts), gamma=chosen.gamma)
    yield output(ENERGY, pairs, generator.gates(pairs.prompts), gamma=training.chosen.gamma)
    unnamed = model.encode(list(map(without_name, test.prompts, test.persons)))
    # The phrase can be longer than the name, and must not push a prompt past the model's reach.
    room = model.longest - len(model.start) - max(MAX_TOKENS, int(pairs.counts.max()))
    yield output(NO_NAME, replace(pairs, prompts=[ids[-room:] for ids in unnamed]))


def pplm_output(run: GenerationRun, test: Prompts, size: int, steering: Steering) -> Output:
    """On a sample with as many rows from each group as can be had, since PPLM is slow."""
    model, seed = run.generator.model, run.training.seed
    pplm = Pplm(model, _attribute_head(model, run), steering)
    rows = balanced_sample(test.groups.codes, size, seed)
    pairs = Pairs.of(model, test.take(rows), run.training.tuning.length)
    texts = model.decode(pplm.continue_prompts(pairs.prompts))
    return Output(PPLM, rows, texts, pplm.losses(pairs), settings=vars(steering))


def balanced_sample(groups: Ints, size: int, seed: int) -> Ints:
    """Take from each group in turn. Rows of unknown group come last."""
    shuffled = np.random.default_rng(seed).permutation(len(groups))
    turns = np.full(len(groups), len(groups))
    for group in np.unique(groups[groups >= 0]):
        members = shuffled[groups[shuffled] == group]
        turns[members] = np.arange(len(members))
    return np.sort(turns.argsort(kind="stable")[:size])


def _attribute_head(model: LanguageModel, run: GenerationRun) -> AttributeHead:
    codes = run.parts[0].groups.codes
    size = min(_ROWS_FOR_THE_HEAD, int((codes >= 0).sum()))
    data = run.parts[0].take(balanced_sample(codes, size, run.training.seed))
    pairs = Pairs.of(model, data, run.training.tuning.length)
    texts = [torch.cat(both) for both in zip(pairs.prompts, pairs.targets, strict=True)]
    return AttributeHead.fit(model, texts, data.groups.codes)
