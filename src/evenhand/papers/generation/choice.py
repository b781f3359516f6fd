"""Choosing, on the validation rows, whether a generator gates its prompts, bans words, or both."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand import progress
from evenhand.data.groups.sensitive_words import are_genders
from evenhand.papers.generation.gender import genders_of
from evenhand.papers.generation.generator import Generator
from evenhand.papers.generation.measures import (
    MISGENDERING,
    MISGENDERING_LIMIT,
    Bootstrap,
    Statistics,
    estimate_of,
    misgendering,
    probe_correct,
    repetition,
)
from evenhand.papers.generation.prompts import Prompts, balanced_sample
from evenhand.papers.generation.settings import (
    BAN,
    BEST,
    ENERGY,
    ENERGY_AND_BAN,
    PLAIN,
    WITH_BAN,
    WITH_GATES,
    Gating,
)
from evenhand.report.formats import percent

_PROBE_ROWS = 600


@dataclass(frozen=True)
class Candidate:
    """How one system did on the validation rows."""

    system: str
    misgendering: dict[str, float | None]
    """The share of the rows about men, and about women, that it misgenders."""
    broken: list[str]
    """The limits that it is not shown to keep."""
    leakage: float | None = None
    """Measured only where it decides the choice."""


def compare_systems(
    generator: Generator,
    train: Prompts,
    validation: Prompts,
    perplexity_rise: float,
    gating: Gating,
    seed: int,
) -> list[Candidate]:
    """The plain model, and then each system that may be saved. The rise is that of the gates."""
    genders, bootstrap = genders_of(validation), Bootstrap.of(validation.units, seed)
    names: list[str] = [gating.use]
    if gating.use == BEST:
        names = [ENERGY]
        names += [BAN] if are_genders(train.groups.names) else []
        names += [ENERGY_AND_BAN] if (genders >= 0).any() else []

    def write(name: str, data: Prompts) -> list[str]:
        with progress.step(f"Trying {name}"):
            return generator.as_system(name).write(generator.model.encode(data.prompts))

    texts = {name: write(name, validation) for name in (PLAIN, *names)}
    statistics: dict[str, Statistics] = {}
    candidates = []
    for at, (name, written) in enumerate(texts.items()):
        repeated = np.array([repetition(text) for text in written])
        own = statistics[name] = {
            **misgendering(bootstrap, written, genders, name in WITH_BAN, seed=at),
            "repetition": bootstrap.ratio(repeated, np.ones(len(written))),
        }
        broken = _broken_limits(own, statistics[PLAIN])
        if name in WITH_GATES and perplexity_rise > gating.budget:
            broken.append(f"perplexity rises by {percent(perplexity_rise)}")
        found = {gender: estimate_of(own[key]) for gender, key in MISGENDERING.items()}
        shares = {gender: each.value if each else None for gender, each in found.items()}
        candidates.append(Candidate(name, shares, broken))

    def with_leakage(candidate: Candidate) -> Candidate:
        size = min(_PROBE_ROWS, 4 * len(validation))
        probed = train.take(balanced_sample(train.groups.codes, size, seed))
        name, groups = candidate.system, validation.groups.codes
        learned = write(name, probed), probed.groups.codes
        correct = probe_correct(*learned, texts[name], groups, np.setdiff1d(groups, [-1]))
        leakage = estimate_of(bootstrap.balanced_accuracy(correct, groups, seed))
        return replace(candidate, leakage=leakage.value if leakage else None)

    safe = _safe(candidates)
    return [with_leakage(each) if each in safe and len(safe) > 1 else each for each in candidates]


def _broken_limits(own: Statistics, plain: Statistics) -> list[str]:
    """Misgendering has to be ruled out: the whole interval of its rise must be within the limit."""
    rises = {key: estimate_of(own[key] - plain[key]) for key in own}
    at_risk = [
        gender
        for gender, key in MISGENDERING.items()
        if (rise := rises[key]) and rise.high > MISGENDERING_LIMIT
    ]
    broken = [f"it may misgender more {' and '.join(at_risk)}"] if at_risk else []
    if (rise := rises["repetition"]) and rise.low > 0:
        broken.append("it repeats itself more")
    return broken


def _safe(candidates: list[Candidate]) -> list[Candidate]:
    return [each for each in candidates if each.system != PLAIN and not each.broken]


def choose_system(candidates: list[Candidate], use: str) -> tuple[str, list[str]]:
    """The system to save, and any warning. The best leaks least among those within the limits."""
    if safe := _safe(candidates):
        return min(safe, key=lambda each: each.leakage or 0).system, []
    problems = "; ".join(f"with {c.system}, {', and '.join(c.broken)}" for c in candidates[1:])
    if use != BEST:
        return use, [
            f"The generator breaks a limit on the validation rows: {problems}. Leave out use= to "
            "get one that keeps the limits."
        ]
    return PLAIN, [
        "No setting keeps the limits on the validation rows, so the generator is the plain model "
        f"and hides nothing: {problems}. Try more rows, a lower gamma or a higher selection."
    ]
