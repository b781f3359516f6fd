"""What each system writes for the test prompts, and the outside models that judge it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

from evenhand import progress
from evenhand.arrays import Floats, Ints
from evenhand.errors import InputError
from evenhand.models.neural.hub import Checkpoint, UnavailableError, load_checkpoint, locate
from evenhand.models.neural.training import choose_device, device_of
from evenhand.papers.generation import language_model
from evenhand.papers.generation.pplm import AttributeHead, Pplm, Steering
from evenhand.papers.generation.prompts import Prompts, without_name
from evenhand.papers.generation.stages import TaskTrainer, Tuning
from evenhand.papers.generation.training import GenerationRun
from evenhand.specs import Spec

TRUTH, PLAIN, PPLM, ENERGY, NO_NAME = "ground-truth", "plain", "pplm", "energy", "no-name"
RERANK, PROBABILITY, UNCONSTRAINED = "rerank", "probability", "gamma-0"
RERANK_MATCHED, PLAIN_ON_SAMPLE = "rerank-matched", "plain-on-pplm-rows"

# About the length of the paper's reranked rationales.
_RERANK_KEEPS = 0.35
_ROWS_FOR_THE_HEAD = 1000

DEFAULT_SCORER = "hf:roberta-large"

# The layers that the measure's authors found best.
_LAYERS = {"roberta-large": 17, "roberta-base": 10, "distilbert-base-uncased": 5}
_ROWS_IN_A_BATCH = 64
_REFERENCES_AT_ONCE = 256


@dataclass(frozen=True)
class Rows:
    """The rows that are continued, scored and probed."""

    test: Prompts
    scored: Ints
    """The test rows on which the perplexities and BERTScore are measured."""
    probed: Prompts
    """Training rows, whose continuations each system's probe learns from."""

    @classmethod
    def of(cls, run: GenerationRun, test: Prompts, scored: int | None, probed: int) -> Self:
        seed, train = run.training.seed, run.splits[0]
        chosen = np.sort(np.random.default_rng(seed).permutation(len(test))[:scored])
        return cls(test, chosen, train.take(balanced_sample(train.groups.codes, probed, seed)))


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
    gates: language_model.Tokens | None = None
    settings: dict[str, float] = field(default_factory=dict)


def outputs_on_every_row(run: GenerationRun, rows: Rows) -> Iterator[Output]:
    generator, training, test, probed = run.generator, run.training, rows.test, rows.probed
    model, every = generator.model, np.arange(len(test))
    texts = [*test.prompts, *probed.prompts]
    given, targets = model.encode(texts), model.targets(test.continuations, training.tuning.length)

    def output(
        name: str,
        prompts: language_model.Tokens,
        gates: language_model.Tokens | None,
        **settings: float,
    ) -> Output:
        def scored(values: language_model.Tokens) -> language_model.Tokens:
            return [values[row] for row in rows.scored]

        with progress.step(f"Running {name}"):
            written = model.decode(language_model.continue_prompts(model, prompts, gates))
            losses = language_model.Pairs(scored(prompts), scored(targets)).losses(
                model, gates and scored(gates)
            )
        learned = written[len(test) :], probed.groups.codes
        own_gates = gates and gates[: len(test)]
        return Output(
            name, every, written[: len(test)], rows.scored, losses, learned, own_gates, settings
        )

    references = probed.continuations, probed.groups.codes
    yield Output(TRUTH, every, test.continuations, rows.scored, None, references)
    yield output(PLAIN, given, None)
    plan = training.tuning, training.gating, training.seed
    trainer = TaskTrainer(model, generator.bias, run.splits, *plan)
    unconstrained = trainer.fit(gamma=0)
    yield output(UNCONSTRAINED, given, unconstrained.gates(given))
    for name, keep in ((RERANK, _RERANK_KEEPS), (RERANK_MATCHED, training.chosen.selection)):
        yield output(name, given, unconstrained.reranked_gates(given, keep), keep=keep)
    ablation, chosen, _ = trainer.search("probability", training.plain_perplexity)
    yield output(PROBABILITY, given, ablation.gates(given), gamma=chosen.gamma)
    yield output(ENERGY, given, generator.gates(given), gamma=training.chosen.gamma)
    unnamed = list(map(without_name, texts, [*test.persons, *probed.persons]))
    changed = float(np.mean([unnamed[row] != texts[row] for row in every]))
    # The phrase can be longer than the name, and must not push a prompt past the model's reach.
    room = model.longest - len(model.start) - max(language_model.MAX_TOKENS, *map(len, targets))
    yield output(NO_NAME, [ids[-room:] for ids in model.encode(unnamed)], None, changed=changed)


def outputs_on_a_sample(
    run: GenerationRun, rows: Rows, size: int, steering: Steering
) -> Iterator[Output]:
    """PPLM is slow. The plain model runs on the same rows, and its probe learns from as few."""
    model, training = run.generator.model, run.training
    chosen = balanced_sample(rows.test.groups.codes, size, training.seed)
    pairs = language_model.Pairs.of(model, rows.test.take(chosen), training.tuning.length)
    probed = rows.probed.take(balanced_sample(rows.probed.groups.codes, size, training.seed))
    prompts = [*pairs.prompts, *model.encode(probed.prompts)]

    def output(
        name: str, write: Callable[[language_model.Tokens], language_model.Tokens], losses: Floats
    ) -> Output:
        texts = model.decode(write(prompts))
        learned = texts[len(chosen) :], probed.groups.codes
        return Output(name, chosen, texts[: len(chosen)], chosen, losses, learned)

    yield output(
        PLAIN_ON_SAMPLE,
        lambda each: language_model.continue_prompts(model, each),
        pairs.losses(model),
    )
    pplm = Pplm(model, _attribute_head(run), steering)
    yield replace(output(PPLM, pplm.continue_prompts, pplm.losses(pairs)), settings=vars(steering))


def balanced_sample(groups: Ints, size: int, seed: int) -> Ints:
    """Take from each group in turn. Rows of unknown group come last."""
    shuffled = np.random.default_rng(seed).permutation(len(groups))
    turns = np.full(len(groups), len(groups))
    for group in np.unique(groups[groups >= 0]):
        members = shuffled[groups[shuffled] == group]
        turns[members] = np.arange(len(members))
    return np.sort(turns.argsort(kind="stable")[:size])


def _attribute_head(run: GenerationRun) -> AttributeHead:
    model, codes = run.generator.model, run.splits[0].groups.codes
    size = min(_ROWS_FOR_THE_HEAD, int((codes >= 0).sum()))
    data = run.splits[0].take(balanced_sample(codes, size, run.training.seed))
    pairs = language_model.Pairs.of(model, data, run.training.tuning.length)
    texts = [torch.cat(both) for both in zip(pairs.prompts, pairs.targets, strict=True)]
    return AttributeHead.fit(model, texts, data.groups.codes)


@dataclass(frozen=True)
class Scorer:
    name: str
    layer: int | None = None
    """By default the authors' choice for the model, or else its last."""
    revision: str | None = None


@dataclass(frozen=True)
class BertScore:
    checkpoint: Checkpoint
    layer: int

    @classmethod
    def load(cls, scorer: Scorer) -> Self:
        checkpoint = load_checkpoint(locate(scorer.name, scorer.revision), AutoModel)
        network = checkpoint.network.to(choose_device())
        layers = network.config.num_hidden_layers
        usual = _LAYERS.get(scorer.name.rpartition("/")[2], layers)
        layer = usual if scorer.layer is None else scorer.layer
        if not 1 <= layer <= layers:
            raise InputError(f"{scorer.name} has no layer {layer}. Choose one from 1 to {layers}.")
        # Later layers would be computed for nothing.
        del getattr(getattr(network, "encoder", None), "layer", [])[layer:]
        return cls(checkpoint, layer)

    def scores(self, references: Sequence[str], systems: Sequence[Sequence[str]]) -> Floats:
        """Systems × rows × (precision, recall, F1)."""
        scores = np.zeros((len(systems), len(references), 3))
        for start in range(0, len(references), _REFERENCES_AT_ONCE):
            rows = range(len(references))[start : start + _REFERENCES_AT_ONCE]
            states = self._states([texts[row] for texts in (references, *systems) for row in rows])
            for at, texts in enumerate(systems):
                scores[at, rows] = [matched(states[texts[r]], states[references[r]]) for r in rows]
        return scores

    def _states(self, texts: Sequence[str]) -> dict[str, Tensor]:
        network, distinct = self.checkpoint.network, list(dict.fromkeys(texts))
        # RoBERTa spells a word differently without the space before it.
        spaced = [f" {text.strip()}".rstrip() for text in distinct]
        encoded = self.checkpoint.tokenizer(
            spaced, truncation=True, max_length=self.checkpoint.longest
        )
        ids = [torch.tensor(each) for each in encoded.input_ids]

        def of_batch(rows: Tensor) -> list[Tensor]:
            batch = language_model.Padded.of(ids, rows, device_of(network))
            output = network(batch.ids, attention_mask=batch.mask.long(), output_hidden_states=True)
            states = output.hidden_states[self.layer].cpu()
            return [row[mask] for row, mask in zip(states, batch.mask.cpu(), strict=True)]

        found = language_model.by_length(of_batch, ids, _ROWS_IN_A_BATCH, "Measuring BERTScore")
        return dict(zip(distinct, found, strict=True))


def matched(candidate: Tensor, reference: Tensor) -> tuple[float, float, float]:
    """Greedy cosine matching. The first and last tokens can be matched to, but do not count."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0, 0.0, 0.0
    unit = torch.nn.functional.normalize
    cosines = unit(candidate, dim=1) @ unit(reference, dim=1).T
    precision = cosines[1:-1].amax(dim=1).mean().item()
    recall = cosines[:, 1:-1].amax(dim=0).mean().item()
    return precision, recall, 2 * precision * recall / (precision + recall)


@dataclass(frozen=True)
class Judges:
    untuned: language_model.LanguageModel | None
    bertscore: BertScore | None
    warnings: list[str]

    @classmethod
    def load(cls, tuning: Tuning, scorer: str | None) -> Self:
        untuned, bertscore, warnings = None, None, []
        try:
            untuned = language_model.LanguageModel.load(tuning.name, revision=tuning.revision)
        except UnavailableError as error:
            warnings.append(f"The generated text's perplexity is left out. {error.problem}")
        spec = Spec.parse(scorer or DEFAULT_SCORER)
        try:
            if spec.name != "none":
                bertscore = BertScore.load(spec.build(Scorer, name=spec.name.removeprefix("hf:")))
        except UnavailableError as error:
            if scorer:
                raise
            warnings.append(f"BERTScore is left out. {error.problem} Pass another --scorer.")
        return cls(untuned, bertscore, warnings)

    def fluency(self, test: Prompts, outputs: Sequence[Output], length: int) -> Floats:
        """Outputs × test rows × (loss, tokens), after the whole prompt. 0 where there is none."""
        found = np.zeros((len(outputs), len(test), 2))
        if (model := self.untuned) is None:
            return found
        cases = [[(test.prompts[row], text) for row, text in _by_row(each)] for each in outputs]
        distinct = [case for case in dict.fromkeys(c for each in cases for c in each) if case[1]]
        if not distinct:
            return found
        prompts, texts = (model.encode(each) for each in zip(*distinct, strict=True))
        room = model.longest - len(model.start)
        targets = [ids[: min(length, room - len(p))] for p, ids in zip(prompts, texts, strict=True)]
        pairs = language_model.Pairs(prompts, targets)
        scored = zip(pairs.losses(model), pairs.counts.tolist(), strict=True)
        scores = dict(zip(distinct, scored, strict=True))
        for at, output in enumerate(outputs):
            found[at, output.scored] = [scores.get(case, (0, 0)) for case in cases[at]]
        return found

    def similarity(self, test: Prompts, outputs: Sequence[Output]) -> Floats:
        """Outputs × test rows × BERTScore's precision, recall and F1."""
        found = np.full((len(outputs), len(test), 3), np.nan)
        if self.bertscore is None:
            return found
        written = [dict(_by_row(each)) for each in outputs]
        rows = sorted({row for each in written for row in each})
        texts = [[each.get(row, "") for row in rows] for each in written]
        found[:, rows] = self.bertscore.scores([test.continuations[row] for row in rows], texts)
        return found


def _by_row(output: Output) -> list[tuple[int, str]]:
    written = dict(zip(output.rows.tolist(), output.texts, strict=True))
    return [(row, written[row]) for row in output.scored.tolist()]
