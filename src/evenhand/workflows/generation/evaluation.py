"""Every system on the test prompts, measured against the plain model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand import progress
from evenhand.arrays import Floats
from evenhand.data.prompts import Prompts
from evenhand.errors import InputError, listing
from evenhand.generation.pairs import Pairs
from evenhand.generation.pplm import Steering
from evenhand.metrics.audit import SCHEMA
from evenhand.metrics.continuations import Resampling, estimate_of, probe_hits, repetition
from evenhand.metrics.intervals import Estimate, as_json
from evenhand.metrics.leakage_verdict import LeakageVerdict, judge_leakage
from evenhand.specs import Spec
from evenhand.workflows.explain import Token
from evenhand.workflows.generation.continuing import marked_tokens
from evenhand.workflows.generation.judges import Judges
from evenhand.workflows.generation.systems import (
    ENERGY,
    NO_NAME,
    PLAIN,
    Output,
    outputs_on_every_row,
    pplm_output,
)
from evenhand.workflows.generation.training import GenerationRun, Training

PLAIN_ON_SAMPLE = "plain-on-pplm-rows"
PPLM_ROWS = 100

_BERTSCORES = ("bertscore_precision", "bertscore_recall", "bertscore_f1")
_FEW_PERSONS = 30

Statistics = dict[str, Floats]
Estimates = dict[str, Estimate | None]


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
            "verdict": self.verdict.to_dict(),
            "systems": {name: system.to_dict() for name, system in self.systems.items()},
            "energy_against_control": {k: as_json(v) for k, v in self.against_control.items()},
            "scorer": self.scorer,
            "provenance": self.training.provenance.to_dict(),
            "warnings": self.warnings,
        }


def evaluate(
    run: GenerationRun,
    limit: int | None = None,
    pplm_rows: int = PPLM_ROWS,
    pplm: str = "",
    scorer: str | None = None,
) -> Evaluation:
    """`pplm` is its options, as `steps=3,kl=0.1`. With no `pplm_rows` it is left out."""
    if pplm_rows < 0 or (limit is not None and limit < 1):
        raise InputError("--limit must be above zero, and --pplm-rows zero or more.")
    steering = Spec.parse(f"pplm,{pplm}" if pplm else "pplm").build(Steering)
    training, generator = run.training, run.generator
    test, judges = run.parts[2].sample(limit, training.seed), Judges.load(training.tuning, scorer)
    outputs = {output.name: output for output in outputs_on_every_row(run, test)}
    if pplm_rows:
        steered = pplm_output(run, test, pplm_rows, steering)
        outputs[PLAIN_ON_SAMPLE] = outputs[PLAIN].on(steered.rows, PLAIN_ON_SAMPLE)
        outputs[steered.name] = steered
    pairs = Pairs.of(generator.model, test, training.tuning.length)
    statistics = _statistics(list(outputs.values()), test, pairs, judges, training)

    def system(output: Output) -> System:
        own = statistics[output.name]
        plain = statistics[PLAIN if len(output.rows) == len(test) else PLAIN_ON_SAMPLE]
        used = generator.sensitive_used(pairs.prompts, output.gates) if output.gates else None
        return System(output, _estimates(own), _estimates(_changes(own, plain)), used)

    systems = {name: system(output) for name, output in outputs.items()}
    groups = len(np.unique(test.groups.codes[test.groups.is_known]))
    chance = 1 / groups if groups > 1 else None
    marks = generator.gates(pairs.prompts), generator.sensitive(pairs.prompts)
    scoring = judges.bertscore
    return Evaluation(
        test,
        [marked_tokens(generator.model, *row) for row in zip(test.prompts, *marks, strict=True)],
        systems,
        chance,
        judge_leakage(
            systems[PLAIN].measures["leakage"],
            chance,
            systems[ENERGY].changes,
            training.gating.budget,
        ),
        _estimates(_changes(statistics[ENERGY], statistics[NO_NAME])),
        f"{scoring.checkpoint.name}, layer {scoring.layer}" if scoring else None,
        training,
        [*training.warnings, *judges.warnings, *_caveats(test)],
    )


def _statistics(
    outputs: list[Output], test: Prompts, pairs: Pairs, judges: Judges, training: Training
) -> dict[str, Statistics]:
    fluency = judges.fluency(test, outputs, training.tuning.length)
    similarity = judges.similarity(test, outputs)
    plain = next(output.texts for output in outputs if output.name == PLAIN)
    found = {}
    for at, output in enumerate(outputs):
        rows, gates = output.rows, output.gates
        draws = Resampling.of(test.units[rows], training.seed)
        # A sample alone would train a weak probe, and flatter its system.
        texts = list((dict(enumerate(plain)) | dict(zip(rows, output.texts, strict=True))).values())
        with progress.step(f"Probing {output.name}"):
            hits = probe_hits(texts, test.groups.codes, test.units, training.seed)
        losses = np.full(len(rows), np.nan) if output.losses is None else output.losses
        shares = [(each > 0).double().mean().item() for each in gates] if gates else [1] * len(rows)
        found[output.name] = {
            "reference_perplexity": draws.perplexity(losses, pairs.counts.numpy()[rows]),
            "generated_perplexity": draws.perplexity(*fluency[at, rows].T),
            **dict(zip(_BERTSCORES, map(draws.mean, similarity[at, rows].T), strict=True)),
            "repetition": draws.mean(np.array([repetition(text) for text in output.texts])),
            "selection": draws.mean(np.array(shares)),
            "leakage": draws.balanced_accuracy(hits[rows], test.groups.codes[rows]),
        }
    return found


def _changes(own: Statistics, other: Statistics) -> Statistics:
    return {
        name: each / other[name] - 1 if name.endswith("perplexity") else each - other[name]
        for name, each in own.items()
    }


def _estimates(statistics: Statistics) -> Estimates:
    return {name: estimate_of(each) for name, each in statistics.items()}


def _caveats(test: Prompts) -> list[str]:
    caveats, codes = [], test.groups.codes
    sizes = {name: len(set(test.units[codes == at])) for at, name in enumerate(test.groups.names)}
    if few := [f"{name} ({size})" for name, size in sizes.items() if size < _FEW_PERSONS]:
        caveats.append(
            f"Some groups have few persons among the test rows: {listing(few)}. Leakage weighs "
            "each group alike, so it is noisy, and its interval may be too narrow."
        )
    if not all(test.persons):
        caveats.append("Where no person is given, the control replaces runs of capitalised words.")
    return caveats
