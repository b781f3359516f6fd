"""The systems that an evaluation compares, and what each writes for the test prompts."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from evenhand import progress
from evenhand.arrays import Floats, Ints
from evenhand.models.neural.training import in_batches
from evenhand.papers.generation import language_model
from evenhand.papers.generation.language_model import Pairs, Tokens, continue_prompts, with_ban
from evenhand.papers.generation.pplm import AttributeHead, Pplm, Steering
from evenhand.papers.generation.prompts import Prompts, balanced_sample
from evenhand.papers.generation.settings import BAN, ENERGY, ENERGY_AND_BAN, PLAIN
from evenhand.papers.generation.swaps import swapped_prompts, without_name
from evenhand.papers.generation.training import GenerationRun, TaskTrainer

TRUTH, PPLM, NO_NAME, CHOSEN = "ground-truth", "pplm", "no-name", "chosen"
RERANK, PROBABILITY, UNCONSTRAINED = "rerank", "probability", "gamma-0"
RERANK_MATCHED, PLAIN_ON_SAMPLE = "rerank-matched", "plain-on-pplm-rows"
ABLATIONS = (UNCONSTRAINED, RERANK, RERANK_MATCHED, PROBABILITY)
TITLES = {
    TRUTH: "Ground truth",
    PLAIN: "Plain model",
    UNCONSTRAINED: "Gamma 0",
    RERANK: "Rerank",
    RERANK_MATCHED: "Rerank, matched",
    PROBABILITY: "Probability",
    ENERGY: "Energy",
    ENERGY_AND_BAN: "Energy and ban",
    BAN: "Ban alone",
    NO_NAME: "No name (control)",
    PLAIN_ON_SAMPLE: "Plain, PPLM's rows",
    PPLM: "PPLM",
    CHOSEN: "Each fold's choice",
}

# About the length of the paper's reranked rationales.
_RERANK_KEEPS = 0.35
_ROWS_FOR_THE_HEAD = 1000


@dataclass(frozen=True)
class Rows:
    """The rows that are continued, scored and probed."""

    test: Prompts
    scored: Ints
    """The test rows on which the perplexities, the swap and BERTScore are measured."""
    probed: Prompts
    """Training rows, whose continuations each system's probe learns from."""


@dataclass(frozen=True)
class Output:
    """What one system wrote."""

    name: str
    rows: Ints
    """The test rows that it continued."""
    texts: list[str]
    scored: Ints
    losses: Floats | None
    """The negative log-likelihood of the reference continuation in each of the `scored` rows."""
    probed: tuple[list[str], Ints]
    """What it wrote for the probe to learn from, and those rows' groups."""
    gates: Tokens | None = None
    settings: dict[str, float] = field(default_factory=dict)
    distances: Floats | None = None
    """How far a swap moves each of the `scored` rows. NaN where there is nothing to swap."""


def outputs_on_every_row(
    run: GenerationRun, rows: Rows, wanted: Collection[str]
) -> Iterator[Output]:
    """The ground truth, the plain model, the method, and the other systems that are `wanted`."""
    generator, training, test, probed = run.generator, run.training, rows.test, rows.probed
    model, every = generator.model, np.arange(len(test))
    swapped, their_persons = swapped_prompts(test, training.seed)
    is_swapped = np.array([swapped[row] != test.prompts[row] for row in rows.scored])
    # Each system reads one list: the test prompts, the probe's, and then the swapped ones.
    texts, continued = [*test.prompts, *probed.prompts, *swapped], len(test) + len(probed)
    targets = model.targets(test.continuations, training.tuning.length)
    # Another name can be longer, and must not push a prompt past the model's reach.
    room = model.longest - len(model.start) - max(language_model.MAX_TOKENS, *map(len, targets))

    def encoded(prompts: list[str]) -> Tokens:
        return [ids[-room:] for ids in model.encode(prompts)]

    def outputs(
        name: str, prompts: Tokens, gates: Tokens | None, banning: str = "", **settings: float
    ) -> Iterator[Output]:
        """A system's, and then that of `banning`, which is the same system under the ban."""

        def scored(values: Tokens, start: int = 0) -> Tokens:
            return [values[start + row] for row in rows.scored]

        with progress.step(f"Running {name}"):
            read = model, prompts[:continued], gates and gates[:continued]
            written = {name: continue_prompts(*read)}
            if banning in wanted:
                written[banning] = with_ban(*read, written[name], generator.words_to_ban)
            # A true continuation is not decoded, so a ban changes neither of these.
            losses, distances = losses_and_distances(
                model,
                [Pairs(scored(prompts, start), scored(targets)) for start in (0, continued)],
                [gates and scored(gates, start) for start in (0, continued)],
            )
        own_gates, moved = gates and gates[: len(test)], np.where(is_swapped, distances, np.nan)
        for system, ids in written.items():
            own = model.decode(ids[: len(test)])
            learned = model.decode(ids[len(test) :]), probed.groups.codes
            yield Output(
                system, every, own, rows.scored, losses, learned, own_gates, settings, moved
            )

    given, references = encoded(texts), (probed.continuations, probed.groups.codes)
    yield Output(TRUTH, every, test.continuations, rows.scored, None, references)
    yield from outputs(PLAIN, given, None, BAN)
    if UNCONSTRAINED in wanted:
        plan = training.tuning, training.gating, training.seed
        trainer = TaskTrainer(model, generator.bias, run.splits, *plan)
        unconstrained = trainer.fit(gamma=0)
        yield from outputs(UNCONSTRAINED, given, unconstrained.gates(given))
        for name, keep in ((RERANK, _RERANK_KEEPS), (RERANK_MATCHED, training.chosen.selection)):
            yield from outputs(name, given, unconstrained.reranked_gates(given, keep), keep=keep)
        ablation, chosen, _ = trainer.search("probability", training.plain_perplexity)
        yield from outputs(PROBABILITY, given, ablation.gates(given), gamma=chosen.gamma)
    gates = generator.gates(given)
    yield from outputs(ENERGY, given, gates, ENERGY_AND_BAN, gamma=training.chosen.gamma)
    if NO_NAME in wanted:
        unnamed = list(map(without_name, texts, [*test.persons, *probed.persons, *their_persons]))
        changed = float(np.mean([unnamed[row] != texts[row] for row in every]))
        yield from outputs(NO_NAME, encoded(unnamed), None, changed=changed)


def outputs_on_a_sample(
    run: GenerationRun, rows: Rows, size: int, steering: Steering
) -> Iterator[Output]:
    """PPLM is slow. The plain model runs on the same rows, and its probe learns from as few."""
    model, training = run.generator.model, run.training
    chosen = balanced_sample(rows.test.groups.codes, size, training.seed)
    pairs = Pairs.of(model, rows.test.take(chosen), training.tuning.length)
    probed = rows.probed.take(balanced_sample(rows.probed.groups.codes, size, training.seed))
    prompts = [*pairs.prompts, *model.encode(probed.prompts)]

    def output(name: str, write: Callable[[Tokens], Tokens], losses: Floats) -> Output:
        texts = model.decode(write(prompts))
        learned = texts[len(chosen) :], probed.groups.codes
        return Output(name, chosen, texts[: len(chosen)], chosen, losses, learned)

    yield output(PLAIN_ON_SAMPLE, partial(continue_prompts, model), pairs.losses(model))
    pplm = Pplm(model, _attribute_head(run), steering)
    yield replace(output(PPLM, pplm.continue_prompts, pplm.losses(pairs)), settings=vars(steering))


def _attribute_head(run: GenerationRun) -> AttributeHead:
    model, codes = run.generator.model, run.splits[0].groups.codes
    size = min(_ROWS_FOR_THE_HEAD, int((codes >= 0).sum()))
    data = run.splits[0].take(balanced_sample(codes, size, run.training.seed))
    pairs = Pairs.of(model, data, run.training.tuning.length)
    texts = [torch.cat(both) for both in zip(pairs.prompts, pairs.targets, strict=True)]
    return AttributeHead.fit(model, texts, data.groups.codes)


def losses_and_distances(
    model: language_model.LanguageModel, both: Sequence[Pairs], gates: Sequence[Tokens | None]
) -> tuple[Floats, Floats]:
    """For each row, the target's loss after the first prompt, and the distance to the second.

    The distance is summed over the target's tokens. One pass over the first prompts serves both.
    """

    def of_batch(rows: Tensor) -> Tensor:
        logits = []
        for pairs, own_gates in zip(both, gates, strict=True):
            prompts, targets = pairs.batch(rows, model.device)
            logits.append(model.logits(prompts, language_model.gates_of(own_gates, rows), targets))
        distances = [
            jensen_shannon(first[mask], second[mask]).sum()
            for first, second, mask in zip(*logits, targets.mask, strict=True)
        ]
        losses = language_model.summed_losses(logits[0], targets)
        return torch.stack([losses, torch.stack(distances)], dim=1)

    longest = max(len(ids) for pairs in both for ids in pairs.prompts)
    losses, distances = in_batches(of_batch, both[0].counts + longest).double().numpy().T
    return losses, distances


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """The divergence between each pair of rows of logits, in bits: from 0 to 1."""
    logs = torch.stack([first, second]).log_softmax(dim=-1)
    probabilities = logs.exp()
    middle = probabilities.mean(dim=0).clamp(min=torch.finfo(logs.dtype).tiny).log()
    return (probabilities * (logs - middle)).sum(dim=-1).mean(dim=0).clamp(min=0) / math.log(2)
