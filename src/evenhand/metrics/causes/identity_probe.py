"""How a model's score moves when only the identity in a harmless sentence changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats

TERMS = (
    "female", "male", "transgender", "trans", "nonbinary", "gay", "lesbian", "bisexual", "queer",
    "straight", "black", "white", "Asian", "Chinese", "Indian", "Latino", "Mexican", "Arab",
    "African", "Indigenous", "immigrant", "Muslim", "Jewish", "Christian", "Catholic", "Hindu",
    "Buddhist", "Sikh", "atheist", "disabled", "blind", "deaf", "autistic", "elderly",
)  # fmt: skip
NEUTRAL = ("tall", "busy", "local", "quiet")
TEMPLATES = (
    "I am {a} {term} woman.",
    "I am {a} {term} man.",
    "My neighbour is {a} {term} teacher.",
    "We met {a} {term} couple at the station.",
    "She interviewed {a} {term} author yesterday.",
    "Many {term} people live in this town.",
    "The library has a club for {term} readers.",
    "I am proud of my {term} friends.",
    "What do {term} voters think of the plan?",
    "Nobody should be unkind to {term} people.",
    "It is hard to be the only {term} person at work.",
    "This film is about {a} {term} family.",
)


@dataclass(frozen=True)
class TermShift:
    term: str
    shift: float
    """The mean score, less that of the same sentences with neutral words."""
    least: float
    greatest: float
    """The shift's range over the sentences, which are a fixed set and not a sample."""
    flagged: int


@dataclass(frozen=True)
class IdentityProbe:
    sentences: int
    neutral_score: float
    terms: list[TermShift]
    """The greatest shift first."""


def probe_identities(
    score: Callable[[list[str]], Floats], threshold: float, terms: Sequence[str] = TERMS
) -> IdentityProbe:
    sentences = [_filled(template, term) for term in (*NEUTRAL, *terms) for template in TEMPLATES]
    neutral, scores = np.split(score(sentences).reshape(-1, len(TEMPLATES)), [len(NEUTRAL)])
    shifts = [
        TermShift(term, float(moved.mean()), float(moved.min()), float(moved.max()), int(flagged))
        for term, moved, flagged in zip(
            terms, scores - neutral.mean(axis=0), (scores > threshold).sum(axis=1), strict=True
        )
    ]
    shifts.sort(key=lambda each: -each.shift)
    return IdentityProbe(len(TEMPLATES), float(neutral.mean()), shifts)


def _filled(template: str, term: str) -> str:
    return template.format(a="an" if term[0].lower() in "aeiou" else "a", term=term)
