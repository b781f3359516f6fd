"""What each system writes for the test prompts, measured against the plain model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from evenhand import progress
from evenhand.arrays import Floats, Ints
from evenhand.data.splits import sampled_rows
from evenhand.errors import listing
from evenhand.metrics.audit import SCHEMA
from evenhand.metrics.intervals import Estimate, as_json
from evenhand.models.neural.hub import UnavailableError
from evenhand.papers.generation import language_model
from evenhand.papers.generation.generator import marked_tokens, sensitive_used
from evenhand.papers.generation.language_model import LanguageModel, Pairs, Tokens, continue_prompts
from evenhand.papers.generation.measures import (
    FEW_PERSONS,
    BertScore,
    Bootstrap,
    LeakageVerdict,
    Scorer,
    estimate_of,
    judge_leakage,
    probe_correct,
    repetition,
)
from evenhand.papers.generation.pplm import AttributeHead, Pplm, Steering
from evenhand.papers.generation.prompts import Prompts, without_name
from evenhand.papers.generation.training import GenerationRun, TaskTrainer, Training, Tuning
from evenhand.specs import Spec, require_not_negative, require_positive
from evenhand.workflows.explain import Token

TRUTH, PLAIN, PPLM, ENERGY, NO_NAME = "ground-truth", "plain", "pplm", "energy", "no-name"
RERANK, PROBABILITY, UNCONSTRAINED = "rerank", "probability", "gamma-0"
RERANK_MATCHED, PLAIN_ON_SAMPLE = "rerank-matched", "plain-on-pplm-rows"
TITLES = {
    TRUTH: "Ground truth",
    PLAIN: "Plain model",
    UNCONSTRAINED: "Gamma 0",
    RERANK: "Rerank",
    RERANK_MATCHED: "Rerank, matched",
    PROBABILITY: "Probability",
    ENERGY: "Energy",
    NO_NAME: "No name (control)",
    PLAIN_ON_SAMPLE: "Plain, PPLM's rows",
    PPLM: "PPLM",
}

# About the length of the paper's reranked rationales.
_RERANK_KEEPS = 0.35
_ROWS_FOR_THE_HEAD = 1000

DEFAULT_SCORER = "hf:roberta-large"

_BERTSCORES = ("bertscore_precision", "bertscore_recall", "bertscore_f1")
# Warn if the control changes fewer of the prompts than this, or a system reads more of the tokens.
_FEW_CHANGED = 0.5
_NEARLY_ALL = 0.95

Statistics = dict[str, Floats]
Estimates = dict[str, Estimate | None]


@dataclass(frozen=True)
class Rows:
    """The rows that are continued, scored and probed."""

    test: Prompts
    scored: Ints
    """The test rows on which the perplexities and BERTScore are measured."""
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


def outputs_on_every_row(run: GenerationRun, rows: Rows) -> Iterator[Output]:
    generator, training, test, probed = run.generator, run.training, rows.test, rows.probed
    model, every = generator.model, np.arange(len(test))
    texts = [*test.prompts, *probed.prompts]
    given, targets = model.encode(texts), model.targets(test.continuations, training.tuning.length)

    def output(
        name: str,
        prompts: Tokens,
        gates: Tokens | None,
        **settings: float,
    ) -> Output:
        def scored(values: Tokens) -> Tokens:
            return [values[row] for row in rows.scored]

        with progress.step(f"Running {name}"):
            written = model.decode(continue_prompts(model, prompts, gates))
            losses = Pairs(scored(prompts), scored(targets)).losses(model, gates and scored(gates))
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
    pairs = Pairs.of(model, rows.test.take(chosen), training.tuning.length)
    probed = rows.probed.take(balanced_sample(rows.probed.groups.codes, size, training.seed))
    prompts = [*pairs.prompts, *model.encode(probed.prompts)]

    def output(name: str, write: Callable[[Tokens], Tokens], losses: Floats) -> Output:
        texts = model.decode(write(prompts))
        learned = texts[len(chosen) :], probed.groups.codes
        return Output(name, chosen, texts[: len(chosen)], chosen, losses, learned)

    yield output(
        PLAIN_ON_SAMPLE,
        partial(continue_prompts, model),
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
    pairs = Pairs.of(model, data, run.training.tuning.length)
    texts = [torch.cat(both) for both in zip(pairs.prompts, pairs.targets, strict=True)]
    return AttributeHead.fit(model, texts, data.groups.codes)


@dataclass(frozen=True)
class Judges:
    untuned: LanguageModel | None
    bertscore: BertScore | None
    warnings: list[str]

    @classmethod
    def load(cls, tuning: Tuning, scorer: str | None) -> Self:
        untuned, bertscore, warnings = None, None, []
        try:
            untuned = LanguageModel.load(tuning.name, revision=tuning.revision)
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
        pairs = Pairs(prompts, targets)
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


@dataclass(frozen=True)
class Sizes:
    """How many rows each step of the evaluation uses. None is all of them."""

    limit: int | None = None
    scored_rows: int | None = None
    probe_rows: int = 2000
    pplm_rows: int = 100

    def __post_init__(self) -> None:
        require_positive(self, "limit", "scored_rows", "probe_rows")
        require_not_negative(self, "pplm_rows")


@dataclass(frozen=True)
class System:
    output: Output
    measures: Estimates
    changes: Estimates
    """From the plain model on the same rows: a share for perplexities, else a difference."""
    sensitive_used: float | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.output.rows),
            "scored_rows": len(self.output.scored),
            "probe_rows": len(self.output.probed[0]),
            "settings": self.output.settings,
            **{name: as_json(each) for name, each in self.measures.items()},
            "sensitive_used": self.sensitive_used,
            "against_plain": {name: as_json(each) for name, each in self.changes.items()},
        }


@dataclass(frozen=True)
class Evaluation:
    test: Prompts
    tokens: list[list[Token]]
    """Each prompt's, as the method gates them."""
    systems: dict[str, System]
    chance: float | None
    verdict: LeakageVerdict
    against_control: Estimates
    """The method's changes from the control that has no name."""
    scorer: str | None
    training: Training
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "rows": len(self.test),
            "chance": self.chance,
            "verdict": asdict(self.verdict),
            "systems": {name: system.to_dict() for name, system in self.systems.items()},
            "energy_against_control": {k: as_json(v) for k, v in self.against_control.items()},
            "scorer": self.scorer,
            "provenance": self.training.provenance.to_dict(),
            "warnings": self.warnings,
        }


def evaluate(
    run: GenerationRun, sizes: Sizes, pplm: str = "", scorer: str | None = None
) -> Evaluation:
    """`pplm` is its options, as `steps=3,kl=0.1`. With no rows for it, it is left out."""
    steering = Spec.parse(f"pplm,{pplm}" if pplm else "pplm").build(Steering)
    training, generator = run.training, run.generator
    test = run.splits[2].sample(sizes.limit, training.seed)
    judges = Judges.load(training.tuning, scorer)
    scored = sampled_rows(len(test), sizes.scored_rows, training.seed)
    # A quick look at a few test rows should not wait for thousands of others.
    train, probe_rows = run.splits[0], min(sizes.probe_rows, 4 * len(test))
    probed = train.take(balanced_sample(train.groups.codes, probe_rows, training.seed))
    rows = Rows(test, scored, probed)
    outputs = {output.name: output for output in outputs_on_every_row(run, rows)}
    if sizes.pplm_rows:
        sampled = outputs_on_a_sample(run, rows, sizes.pplm_rows, steering)
        outputs |= {output.name: output for output in sampled}
    pairs = Pairs.of(generator.model, test, training.tuning.length)
    statistics = _statistics(list(outputs.values()), test, pairs, judges, training)
    sensitive = generator.sensitive(pairs.prompts)

    def system(output: Output) -> System:
        own = statistics[output.name]
        plain = statistics[PLAIN_ON_SAMPLE if output.name in (PPLM, PLAIN_ON_SAMPLE) else PLAIN]
        used = sensitive_used(sensitive, output.gates) if output.gates else None
        return System(output, _estimates(own), _estimates(_changes(own, plain)), used)

    systems = {name: system(output) for name, output in outputs.items()}
    groups = len(np.unique(test.groups.codes[test.groups.is_known]))
    chance = 1 / groups if groups > 1 else None
    plain_leakage, changes = systems[PLAIN].measures["leakage"], systems[ENERGY].changes
    persons = len(np.unique(test.units))
    marks = generator.gates(pairs.prompts), sensitive
    scoring = judges.bertscore
    return Evaluation(
        test,
        [marked_tokens(generator.model, *row) for row in zip(test.prompts, *marks, strict=True)],
        systems,
        chance,
        judge_leakage(plain_leakage, chance, changes, training.gating.budget, persons),
        _estimates(_changes(statistics[ENERGY], statistics[NO_NAME])),
        f"{scoring.checkpoint.name}, layer {scoring.layer}" if scoring else None,
        training,
        [*training.warnings, *generator.caveats, *judges.warnings, *_caveats(test, systems)],
    )


def _statistics(
    outputs: list[Output], test: Prompts, pairs: Pairs, judges: Judges, training: Training
) -> dict[str, Statistics]:
    fluency = judges.fluency(test, outputs, training.tuning.length)
    similarity = judges.similarity(test, outputs)
    found = {}
    for at, output in enumerate(outputs):
        rows, gates, groups = output.rows, output.gates, test.groups.codes[output.rows]
        bootstrap = Bootstrap.of(test.units[rows], training.seed)
        is_scored = np.isin(rows, output.scored)
        tokens, counted = pairs.counts.numpy()[rows] * is_scored, is_scored.astype(np.float64)
        losses = np.zeros(len(rows))
        losses[is_scored] = np.nan if output.losses is None else output.losses
        shares = [(each > 0).double().mean().item() for each in gates] if gates else [1] * len(rows)
        bertscores = np.where(is_scored, similarity[at, rows].T, 0)
        correct = probe_correct(*output.probed, output.texts, groups)
        found[output.name] = {
            "reference_perplexity": bootstrap.perplexity(losses, tokens),
            "generated_perplexity": bootstrap.perplexity(*fluency[at, rows].T),
            **{
                k: bootstrap.ratio(v, counted) for k, v in zip(_BERTSCORES, bertscores, strict=True)
            },
            "repetition": bootstrap.mean(np.array([repetition(text) for text in output.texts])),
            "selection": bootstrap.mean(np.array(shares)),
            "leakage": bootstrap.balanced_accuracy(correct, groups, seed=at),
        }
    return found


def _changes(own: Statistics, other: Statistics) -> Statistics:
    return {
        name: each / other[name] - 1 if name.endswith("perplexity") else each - other[name]
        for name, each in own.items()
    }


def _estimates(statistics: Statistics) -> Estimates:
    return {name: estimate_of(each) for name, each in statistics.items()}


def _caveats(test: Prompts, systems: dict[str, System]) -> list[str]:
    caveats, codes = [], test.groups.codes
    sizes = {name: len(set(test.units[codes == at])) for at, name in enumerate(test.groups.names)}
    if few := [f"{name} ({size})" for name, size in sizes.items() if size < FEW_PERSONS]:
        caveats.append(
            f"Some groups have few persons among the test rows: {listing(few)}. Leakage weighs "
            "each group alike, so it is noisy."
        )
    if not all(test.persons):
        caveats.append("Where no person is given, the control takes capitalised words for a name.")
    if (changed := systems[NO_NAME].output.settings["changed"]) < _FEW_CHANGED:
        caveats.append(f"The control found a name in only {changed:.0%} of the prompts.")
    shares = {name: s.measures["selection"] for name, s in systems.items() if s.output.gates}
    if names := [name for name, share in shares.items() if share and share.value > _NEARLY_ALL]:
        caveats.append(f"These read nearly every token, as the plain model does: {listing(names)}.")
    return caveats
