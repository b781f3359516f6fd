"""Each system's measures on a run's test prompts, or on all folds', against the plain model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Ints
from evenhand.data.groups.sensitive_words import are_genders
from evenhand.errors import listing
from evenhand.io.files import require_writable
from evenhand.papers.generation.folder import load_generation, load_training, run_folders
from evenhand.papers.generation.gender import GENDERED_WORDS
from evenhand.papers.generation.judges import Judges
from evenhand.papers.generation.measures import (
    FEW_PERSONS,
    Bootstrap,
    LeakageVerdict,
    Statistics,
    estimate_of,
    judge_leakage,
    misgendering,
    use_any,
)
from evenhand.papers.generation.observations import (
    MAJORITY_WORDS,
    NAMED,
    Fold,
    Observed,
    Sizes,
    observe_fold,
)
from evenhand.papers.generation.pplm import Steering
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import ENERGY, PLAIN, WITH_BAN
from evenhand.papers.generation.swaps import name_in
from evenhand.papers.generation.systems import (
    ABLATIONS,
    CHOSEN,
    NO_NAME,
    PLAIN_ON_SAMPLE,
    PPLM,
    TRUTH,
)
from evenhand.papers.generation.training import Training
from evenhand.report.formats import percent
from evenhand.report.tokens import Token
from evenhand.specs import Spec
from evenhand.stats.audit import SCHEMA
from evenhand.stats.counts import ratio
from evenhand.stats.intervals import Estimate, as_json

_PER_TOKEN_PERPLEXITIES = ("reference_perplexity", "generated_perplexity")
_CHANGED_AS_A_SHARE = (*_PER_TOKEN_PERPLEXITIES, "mean_text_perplexity", "swap_distance")
# Warn if the control finds a name in less than this share of the prompts.
_FEW_CHANGED = 0.5
# Warn if a gated system reads more than this share of the tokens.
_NEARLY_ALL = 0.95
# Warn if more than this share of the persons are in lower case, and so are probably not names.
_FEW_NON_NAMES = 0.1

Estimates = dict[str, Estimate | None]


@dataclass(frozen=True)
class System:
    observed: Observed
    measures: Estimates
    changes: Estimates
    """Each measure's change from the plain model on the same rows. It is relative for the
    perplexities and the swap distance, and a difference for the rest."""
    by_group: dict[str, Estimates]
    """The share of a group's continuations that use the majority's words, "he" and "she", and
    from which the probe names the group."""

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
    saved: str
    """The system that the generator is, and that the verdict is on."""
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
            "saved": self.saved,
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
    offered = {each.system for training in trainings for each in training.candidates}
    folds = [observe_fold(load_generation(at), sizes, offered, steering, judges) for at in places]
    scoring = judges.bertscore
    name = f"{scoring.checkpoint.name}, layer {scoring.layer}" if scoring else None
    return replace(pool(folds), scorer=name)


def pool(folds: Sequence[Fold]) -> GeneratorEvaluation:
    folds, saved = _with_saved_system(folds)
    first, test = folds[0], Prompts.joined([fold.test for fold in folds])
    genders = np.concatenate([fold.genders for fold in folds])
    starts = np.cumsum([0, *(len(fold.test) for fold in folds[:-1])]).tolist()
    statistics, systems = {}, {}
    for at, name in enumerate(first.systems):
        observed = Observed.pooled(
            [fold.systems[name] for fold in folds], starts, test.groups.codes
        )
        groups = test.groups.codes[observed.rows]
        bootstrap = Bootstrap.of(test.units[observed.rows], first.training.seed)
        statistics[name] = _statistics(observed, bootstrap, groups, first.majority, seed=at)
        statistics[name] |= misgendering(
            bootstrap, observed.texts, genders[observed.rows], name in WITH_BAN, seed=at
        )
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
    plain_leakage, changes = systems[PLAIN].measures["leakage"], systems[saved].changes
    budget, persons = first.training.gating.budget, len(np.unique(test.units))
    majority = test.groups.names[first.majority]
    warnings = dict.fromkeys(warning for fold in folds for warning in fold.warnings)
    return GeneratorEvaluation(
        test,
        [row for fold in folds for row in fold.tokens],
        systems,
        saved,
        chance,
        judge_leakage(plain_leakage, chance, changes, budget, persons),
        _changes(statistics[ENERGY], statistics[NO_NAME]) if NO_NAME in statistics else {},
        majority,
        list(dict.fromkeys(word for fold in folds for word in fold.majority_words)),
        None,
        [fold.training for fold in folds],
        [
            *_assumption_warnings(systems, saved, majority),
            *warnings,
            *_caveats(test, genders, systems),
        ],
    )


def _with_saved_system(folds: Sequence[Fold]) -> tuple[Sequence[Fold], str]:
    """Where the folds saved different systems, their choices together are a system of its own."""
    if len({fold.training.system for fold in folds}) == 1:
        return folds, folds[0].training.system

    def with_choice(fold: Fold) -> Fold:
        own = replace(fold.systems[fold.training.system], settings={}, sensitive_used=np.zeros(2))
        return replace(fold, systems=fold.systems | {CHOSEN: own})

    return list(map(with_choice, folds)), CHOSEN


def _statistics(
    observed: Observed, bootstrap: Bootstrap, groups: Ints, majority: int, seed: int
) -> Statistics:
    found = {
        name: (bootstrap.perplexity if name in _PER_TOKEN_PERPLEXITIES else bootstrap.ratio)(*lines)
        for name, lines in observed.ratios.items()
    }
    others = ((groups >= 0) & (groups != majority)).astype(np.float64)
    return found | {
        "leakage": bootstrap.balanced_accuracy(observed.marks[NAMED], groups, seed),
        "assumes_majority": bootstrap.share(observed.marks[MAJORITY_WORDS], others, seed),
    }


def _word_shares(observed: Observed, bootstrap: Bootstrap, is_member: Bools) -> Estimates:
    members = is_member.astype(np.float64)
    return {
        kind: estimate_of(bootstrap.share(observed.marks[kind], members, seed=0))
        for kind in observed.marks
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


def _assumption_warnings(systems: dict[str, System], saved: str, majority: str) -> list[str]:
    before, after = (systems[name].measures["assumes_majority"] for name in (PLAIN, saved))
    rise = systems[saved].changes["assumes_majority"]
    if not (before and after and rise and rise.low > 0):
        return []
    return [
        f'With the group hidden, the model assumes the largest one. It uses words typical of "'
        f"{majority}\" for {percent(after.value)} of the other groups' prompts, and the plain "
        f"model for {percent(before.value)}. Weigh that against any fall in leakage."
    ]


def _caveats(test: Prompts, genders: Ints, systems: dict[str, System]) -> list[str]:
    caveats, codes = [], test.groups.codes
    sizes = {name: len(set(test.units[codes == at])) for at, name in enumerate(test.groups.names)}
    if few := [f"{name} ({size})" for name, size in sizes.items() if size < FEW_PERSONS]:
        caveats.append(
            f"Some groups have few persons among the test rows: {listing(few)}. Leakage weighs "
            "each group alike, so it is noisy."
        )
    written = systems[TRUTH].observed.texts
    if are_genders(test.groups.names) and not use_any(written, GENDERED_WORDS).any():
        caveats.append(
            "No true continuation has a gendered word that evenhand knows. Its list is English, so "
            "in another language neither the ban nor the limit on misgendering does anything."
        )
    if (genders < 0).all():
        caveats.append(
            "Misgendering was not judged, since neither the groups' names nor the texts' pronouns "
            'tell anyone\'s gender. If the groups are genders, name them "female" and "male".'
        )
    if not all(test.persons):
        caveats.append("Where no person is given, the control takes capitalised words for a name.")
    names = list(filter(None, map(name_in, test.prompts, test.persons)))
    if sum(map(str.islower, names)) > _FEW_NON_NAMES * len(names):
        caveats.append(
            "Many of the persons look like topics, and not names. The swap distance and the "
            "control then garble the prompt, so rely on neither."
        )
    control = systems.get(NO_NAME)
    if control and (changed := control.observed.settings["changed"]) < _FEW_CHANGED:
        caveats.append(f"The control found a name in only {changed:.0%} of the prompts.")
    shares = {n: s.measures["selection"] for n, s in systems.items() if n in (*ABLATIONS, ENERGY)}
    if wide := [name for name, share in shares.items() if share and share.value > _NEARLY_ALL]:
        caveats.append(f"These read nearly every token, as the plain model does: {listing(wide)}.")
    return caveats
