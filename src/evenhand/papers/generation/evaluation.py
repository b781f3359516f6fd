"""Each system's measures on a run's test prompts, or on all folds', against the plain model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.splits import sampled_rows
from evenhand.errors import listing
from evenhand.io.files import require_writable
from evenhand.papers.generation.folder import load_generation, load_training, run_folders
from evenhand.papers.generation.generator import marked_tokens
from evenhand.papers.generation.judges import Judges
from evenhand.papers.generation.language_model import Pairs
from evenhand.papers.generation.measures import (
    FEW_PERSONS,
    PRONOUNS,
    Bootstrap,
    LeakageVerdict,
    estimate_of,
    judge_leakage,
    probe_correct,
    repetition,
    typical_words,
    use_any,
)
from evenhand.papers.generation.pplm import Steering
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.swaps import name_in
from evenhand.papers.generation.systems import (
    ENERGY,
    GATED,
    NO_NAME,
    PLAIN,
    PLAIN_ON_SAMPLE,
    PPLM,
    Output,
    Rows,
    balanced_sample,
    outputs_on_a_sample,
    outputs_on_every_row,
)
from evenhand.papers.generation.training import GenerationRun, Training
from evenhand.report.formats import percent
from evenhand.report.tokens import Token
from evenhand.specs import Spec, require_not_negative, require_positive
from evenhand.stats.audit import SCHEMA
from evenhand.stats.counts import ratio
from evenhand.stats.intervals import Estimate, as_json

MAJORITY_WORDS = "majority_words"
_BERTSCORES = ("bertscore_precision", "bertscore_recall", "bertscore_f1")
_PER_TOKEN_PERPLEXITIES = ("reference_perplexity", "generated_perplexity")
_CHANGED_AS_A_SHARE = (*_PER_TOKEN_PERPLEXITIES, "mean_text_perplexity", "swap_distance")
# Warn if the control finds a name in less than this share of the prompts.
_FEW_CHANGED = 0.5
# Warn if a gated system reads more than this share of the tokens.
_NEARLY_ALL = 0.95
# Warn if more than this share of the persons are in lower case, and so are probably not names.
_FEW_NON_NAMES = 0.1

Statistics = dict[str, Floats]
Estimates = dict[str, Estimate | None]


@dataclass(frozen=True)
class Sizes:
    """How much of the evaluation is run, on each fold. None is all the rows."""

    limit: int | None = None
    scored_rows: int | None = None
    probe_rows: int = 2000
    pplm_rows: int = 100
    ablations: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "limit", "scored_rows", "probe_rows")
        require_not_negative(self, "pplm_rows")


@dataclass(frozen=True)
class Observed:
    """One system's figures row by row. No model is needed to pool them or to resample them."""

    rows: Ints
    texts: list[str]
    scored_rows: int
    probe_rows: int
    settings: dict[str, float]
    ratios: dict[str, Floats]
    """For each measure, 2 × rows: each row's part of its numerator, and of its denominator."""
    marks: dict[str, Floats]
    """1 where the continuation uses a kind of word or, once pooled, the probe is `correct`."""
    sensitive_used: Floats
    """How many sensitive tokens have an open gate, and how many there are."""
    probed: tuple[list[str], Ints]
    """What the fold's probe learns from, and those texts' groups."""

    @classmethod
    def pooled(cls, folds: Sequence[Self], starts: Sequence[int], groups: Ints) -> Self:
        """`groups` covers every fold's test rows, and `starts` says where each fold's begin."""
        first = folds[0]
        truths = [groups[fold.rows + at] for fold, at in zip(folds, starts, strict=True)]
        # A probe that chose only among its own fold's groups would beat chance by guessing.
        among = np.setdiff1d(np.concatenate(truths), [-1])
        correct = [
            probe_correct(*fold.probed, fold.texts, truth, among)
            for fold, truth in zip(folds, truths, strict=True)
        ]
        marks = {key: np.hstack([fold.marks[key] for fold in folds]) for key in first.marks}
        return cls(
            np.concatenate([fold.rows + at for fold, at in zip(folds, starts, strict=True)]),
            [text for fold in folds for text in fold.texts],
            sum(fold.scored_rows for fold in folds),
            min(fold.probe_rows for fold in folds),
            {key: _common([fold.settings[key] for fold in folds]) for key in first.settings},
            {key: np.hstack([fold.ratios[key] for fold in folds]) for key in first.ratios},
            marks | {"correct": np.hstack(correct)},
            np.sum([fold.sensitive_used for fold in folds], axis=0),
            first.probed,
        )


def _common(values: list[float]) -> float:
    return values[0] if len(set(values)) == 1 else float(np.mean(values))


@dataclass(frozen=True)
class Fold:
    test: Prompts
    tokens: list[list[Token]]
    systems: dict[str, Observed]
    majority: int
    majority_words: list[str]
    training: Training
    warnings: list[str]


@dataclass(frozen=True)
class System:
    observed: Observed
    measures: Estimates
    changes: Estimates
    """Each measure's change from the plain model on the same rows. It is relative for the
    perplexities and the swap distance, and a difference for the rest."""
    by_group: dict[str, Estimates]
    """The share of a group's continuations that use the majority's words, "he" and "she"."""

    def to_dict(self) -> dict[str, Any]:
        used, sensitive = self.observed.sensitive_used.tolist()
        return {
            "rows": len(self.observed.rows),
            "scored_rows": self.observed.scored_rows,
            "probe_rows": self.observed.probe_rows,
            "settings": self.observed.settings,
            **_as_json(self.measures),
            "sensitive_used": used / sensitive if sensitive else None,
            "against_plain": _as_json(self.changes),
            "by_group": {group: _as_json(each) for group, each in self.by_group.items()},
        }


@dataclass(frozen=True)
class GeneratorEvaluation:
    test: Prompts
    tokens: list[list[Token]]
    """Each prompt's, as the method gates them."""
    systems: dict[str, System]
    chance: float | None
    verdict: LeakageVerdict
    against_control: Estimates
    """The method's changes from the control that has no name."""
    majority: str
    majority_words: list[str]
    scorer: str | None
    trainings: list[Training]
    """One for each fold."""
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "rows": len(self.test),
            "folds": len(self.trainings),
            "chance": self.chance,
            "verdict": asdict(self.verdict),
            "systems": {name: system.to_dict() for name, system in self.systems.items()},
            "energy_against_control": _as_json(self.against_control),
            "majority": self.majority,
            "majority_words": self.majority_words,
            "scorer": self.scorer,
            "provenance": self.trainings[0].provenance.to_dict(),
            "warnings": self.warnings,
        }


def _as_json(estimates: Estimates) -> dict[str, Any]:
    return {name: as_json(each) for name, each in estimates.items()}


def evaluate_folder(
    folder: Path, sizes: Sizes, pplm: str = "", scorer: str | None = None
) -> GeneratorEvaluation:
    """Pool the test rows of its runs. `pplm` is PPLM's options, as `steps=3,kl=0.1`."""
    steering = Spec.parse(f"pplm,{pplm}" if pplm else "pplm").build(Steering)
    # What is wrong with the last fold, or with the folder, should not come to light hours later.
    places = run_folders(folder)
    trainings = [load_training(place) for place in places]
    require_writable(folder)
    judges = Judges.load(trainings[0].tuning, scorer)
    folds = [_observe_fold(load_generation(place), sizes, steering, judges) for place in places]
    scoring = judges.bertscore
    name = f"{scoring.checkpoint.name}, layer {scoring.layer}" if scoring else None
    return replace(pool(folds), scorer=name)


def _observe_fold(run: GenerationRun, sizes: Sizes, steering: Steering, judges: Judges) -> Fold:
    training, generator, train = run.training, run.generator, run.splits[0]
    test = run.splits[2].sample(sizes.limit, training.seed)
    scored = sampled_rows(len(test), sizes.scored_rows, training.seed)
    # A quick look at a few test rows should not wait for thousands of others.
    probe_rows = min(sizes.probe_rows, 4 * len(test))
    probed = train.take(balanced_sample(train.groups.codes, probe_rows, training.seed))
    rows = Rows(test, scored, probed)
    outputs = list(outputs_on_every_row(run, rows, sizes.ablations))
    if sizes.pplm_rows:
        outputs += outputs_on_a_sample(run, rows, sizes.pplm_rows, steering)
    pairs = Pairs.of(generator.model, test, training.tuning.length)
    fluency = judges.fluency(test, outputs, training.tuning.length)
    similarity = judges.similarity(test, outputs)
    gates, sensitive = generator.gates(pairs.prompts), generator.sensitive(pairs.prompts)
    # Counted over all rows, so that every fold has the same majority.
    majority = int(Prompts.joined(run.splits).groups.matrix.sum(axis=0).argmax())
    words = typical_words(*_by_person(train), majority)

    def observe(at: int, output: Output) -> Observed:
        rows, texts = output.rows, output.texts
        kinds = {MAJORITY_WORDS: words, **PRONOUNS}
        marks = {kind: use_any(texts, listed) for kind, listed in kinds.items()}
        tokens = pairs.counts.numpy()[rows]
        ratios = _ratios(output, tokens, fluency[at, rows].T, similarity[at, rows].T)
        marked = [own[among] for own, among in zip(output.gates or (), sensitive, strict=False)]
        used = np.array([sum(int((own > 0).sum()) for own in marked), sum(map(len, marked))])
        sizes = len(output.scored), len(output.probed[0])
        return Observed(rows, texts, *sizes, output.settings, ratios, marks, used, output.probed)

    read = zip(test.prompts, gates, sensitive, strict=True)
    return Fold(
        test,
        [marked_tokens(generator.model, *row) for row in read],
        {output.name: observe(at, output) for at, output in enumerate(outputs)},
        majority,
        words,
        training,
        [*training.warnings, *generator.caveats, *judges.warnings],
    )


def _by_person(data: Prompts) -> tuple[list[str], Ints]:
    """Each person's continuations as one text, or one long article would make a word typical."""
    texts: dict[tuple[int, int], str] = defaultdict(str)
    for text, unit, group in zip(data.continuations, data.units, data.groups.codes, strict=True):
        texts[unit, group] += f" {text}"
    return list(texts.values()), np.array([group for _, group in texts])


def _ratios(output: Output, tokens: Ints, fluency: Floats, similarity: Floats) -> dict[str, Floats]:
    """`fluency` is each text's loss and tokens under the untuned model."""
    is_scored, ones = np.isin(output.rows, output.scored), np.ones(len(tokens))

    def of_scored(values: Floats | None, counts: Ints | Floats) -> Floats:
        """A row without a value counts for nothing."""
        amounts = np.full(len(tokens), np.nan)
        amounts[is_scored] = np.nan if values is None else values
        return np.where(np.isnan(amounts), 0, [amounts, counts])

    shares = [(each > 0).double().mean().item() for each in output.gates or ()]
    return {
        "reference_perplexity": of_scored(output.losses, tokens),
        "generated_perplexity": fluency,
        "mean_text_perplexity": of_scored(np.exp(ratio(*fluency))[is_scored], ones),
        **{
            name: of_scored(values[is_scored], ones)
            for name, values in zip(_BERTSCORES, similarity, strict=True)
        },
        "repetition": np.array([[repetition(text) for text in output.texts], ones]),
        "selection": np.array([shares or ones, ones]),
        "swap_distance": of_scored(output.distances, tokens),
    }


def pool(folds: Sequence[Fold]) -> GeneratorEvaluation:
    first, test = folds[0], Prompts.joined([fold.test for fold in folds])
    starts = np.cumsum([0, *(len(fold.test) for fold in folds[:-1])]).tolist()
    statistics, systems = {}, {}
    for at, name in enumerate(first.systems):
        observed = Observed.pooled(
            [fold.systems[name] for fold in folds], starts, test.groups.codes
        )
        groups = test.groups.codes[observed.rows]
        bootstrap = Bootstrap.of(test.units[observed.rows], first.training.seed)
        statistics[name] = _statistics(observed, bootstrap, groups, first.majority, seed=at)
        by_group = {
            test.groups.names[group]: _word_shares(observed, bootstrap, groups == group)
            for group in np.unique(groups[groups >= 0])
        }
        systems[name] = System(observed, _estimates(statistics[name]), {}, by_group)
    for name, system in systems.items():
        plain = statistics[PLAIN_ON_SAMPLE if name in (PPLM, PLAIN_ON_SAMPLE) else PLAIN]
        systems[name] = replace(system, changes=_changes(statistics[name], plain))
    present = len(np.unique(test.groups.codes[test.groups.is_known]))
    chance = 1 / present if present > 1 else None
    plain_leakage, changes = systems[PLAIN].measures["leakage"], systems[ENERGY].changes
    budget, persons = first.training.gating.budget, len(np.unique(test.units))
    majority = test.groups.names[first.majority]
    warnings = dict.fromkeys(warning for fold in folds for warning in fold.warnings)
    return GeneratorEvaluation(
        test,
        [row for fold in folds for row in fold.tokens],
        systems,
        chance,
        judge_leakage(plain_leakage, chance, changes, budget, persons),
        _changes(statistics[ENERGY], statistics[NO_NAME]),
        majority,
        list(dict.fromkeys(word for fold in folds for word in fold.majority_words)),
        None,
        [fold.training for fold in folds],
        [*_assumption_warnings(systems, majority), *warnings, *_caveats(test, systems)],
    )


def _statistics(
    observed: Observed, bootstrap: Bootstrap, groups: Ints, majority: int, seed: int
) -> Statistics:
    found = {
        name: (bootstrap.perplexity if name in _PER_TOKEN_PERPLEXITIES else bootstrap.ratio)(*lines)
        for name, lines in observed.ratios.items()
    }
    others = ((groups >= 0) & (groups != majority)).astype(np.float64)
    return found | {
        "leakage": bootstrap.balanced_accuracy(observed.marks["correct"], groups, seed),
        "assumes_majority": bootstrap.share(observed.marks[MAJORITY_WORDS], others, seed),
    }


def _word_shares(observed: Observed, bootstrap: Bootstrap, is_member: Bools) -> Estimates:
    members = is_member.astype(np.float64)
    return {
        kind: estimate_of(bootstrap.share(observed.marks[kind], members, seed=0))
        for kind in (MAJORITY_WORDS, *PRONOUNS)
    }


def _changes(own: Statistics, other: Statistics) -> Estimates:
    return _estimates(
        {
            name: ratio(each, other[name]) - 1
            if name in _CHANGED_AS_A_SHARE
            else each - other[name]
            for name, each in own.items()
        }
    )


def _estimates(statistics: Statistics) -> Estimates:
    return {name: estimate_of(each) for name, each in statistics.items()}


def _assumption_warnings(systems: dict[str, System], majority: str) -> list[str]:
    before, after = (systems[name].measures["assumes_majority"] for name in (PLAIN, ENERGY))
    rise = systems[ENERGY].changes["assumes_majority"]
    if not (before and after and rise and rise.low > 0):
        return []
    return [
        f'With the group hidden, the model assumes the largest one. It uses words typical of "'
        f"{majority}\" for {percent(after.value)} of the other groups' prompts, and the plain "
        f"model for {percent(before.value)}. Weigh that against any fall in leakage."
    ]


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
    names = list(filter(None, map(name_in, test.prompts, test.persons)))
    if sum(map(str.islower, names)) > _FEW_NON_NAMES * len(names):
        caveats.append(
            "Many of the persons look like topics, and not names. The swap distance and the "
            "control then garble the prompt, so rely on neither."
        )
    if (changed := systems[NO_NAME].observed.settings["changed"]) < _FEW_CHANGED:
        caveats.append(f"The control found a name in only {changed:.0%} of the prompts.")
    shares = {name: s.measures["selection"] for name, s in systems.items() if name in GATED}
    if wide := [name for name, share in shares.items() if share and share.value > _NEARLY_ALL]:
        caveats.append(f"These read nearly every token, as the plain model does: {listing(wide)}.")
    return caveats
