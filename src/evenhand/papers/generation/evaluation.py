"""Every system on the test prompts, measured against the plain model."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.errors import listing
from evenhand.metrics.audit import SCHEMA
from evenhand.metrics.intervals import Estimate, as_json
from evenhand.papers.generation.generator import marked_tokens, sensitive_used
from evenhand.papers.generation.language_model import Pairs
from evenhand.papers.generation.measures import (
    FEW_PERSONS,
    Bootstrap,
    LeakageVerdict,
    estimate_of,
    judge_leakage,
    probe_correct,
    repetition,
)
from evenhand.papers.generation.pplm import Steering
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.systems import (
    ENERGY,
    NO_NAME,
    PLAIN,
    PLAIN_ON_SAMPLE,
    PPLM,
    Judges,
    Output,
    Rows,
    outputs_on_a_sample,
    outputs_on_every_row,
)
from evenhand.papers.generation.training import GenerationRun, Training
from evenhand.specs import Spec, require_not_negative, require_positive
from evenhand.workflows.explain import Token

_BERTSCORES = ("bertscore_precision", "bertscore_recall", "bertscore_f1")
# Warn if the control changes fewer of the prompts than this, or a system reads more of the tokens.
_FEW_CHANGED = 0.5
_NEARLY_ALL = 0.95

Statistics = dict[str, Floats]
Estimates = dict[str, Estimate | None]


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
    # A quick look at a few test rows should not wait for thousands of others.
    rows = Rows.of(run, test, sizes.scored_rows, min(sizes.probe_rows, 4 * len(test)))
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
