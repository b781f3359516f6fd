"""Why a classifier makes its mistakes: words, slices of the data, and identity terms."""

import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, numbered
from evenhand.classifiers.classifier import Scorer
from evenhand.data.duplicates import text_key
from evenhand.data.groups.identity import read_terms
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions, is_flagged
from evenhand.data.text import clean_gently, token_spans, tokens
from evenhand.progress import step
from evenhand.stats.audit import Audit
from evenhand.stats.counts import GROUPS, ContingencyTable
from evenhand.stats.equality import Outcomes, equal_rates_p_value, holm
from evenhand.stats.excess import fisher
from evenhand.stats.intervals import ALPHA, Estimate, proportion

_WORDS_READ = 2000
Flagger = Callable[[list[str]], Bools]

_MAX_WORDS = 5
_MAX_WORDS_TRIED = 10
_MAX_RETRIED_TEXTS = 20
_LEAST_FLAGS = 3
_LEAST_WORD_SURPRISE = 2.5
_MAX_SLICES_TRIED = 20
_LEAST_ROWS = 5
_LEAST_SLICE_SURPRISE = 2.0
_MAX_OVERLAP = 0.7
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
MAX_TEXTS = 50_000
_MAX_GROUPS = 12
_MAX_PROBED = 200


def words_in(text: str) -> list[str]:
    """Lower-case words and emoji, without punctuation."""
    chunks = clean_gently(text).lower().split(maxsplit=_WORDS_READ)[:_WORDS_READ]
    return list(chain.from_iterable(map(_words_of_chunk, chunks)))


@lru_cache(maxsize=1 << 16)
def _words_of_chunk(chunk: str) -> tuple[str, ...]:
    return tuple(
        token
        for token in tokens(chunk)
        if token[-1].isalnum() or len(token) > 1 or unicodedata.category(token) == "So"
    )


def _has_stop_word(term: str) -> bool:
    """Long texts hold more of every common word, and so do those in one style. None is a cause."""
    return not _stop_words().isdisjoint(term.replace("’", "'").split())


@cache
def _stop_words() -> frozenset[str]:
    lines = Path(__file__).with_name("stop_words.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())


def with_pairs(words: Sequence[str]) -> Iterable[str]:
    return chain(words, map(" ".join, pairwise(words)))


def rows_by_term(terms: Iterable[Iterable[str]], least: int) -> dict[str, Ints]:
    """For each term that `least` rows hold, those rows. Terms come in alphabetical order."""
    holders = defaultdict(list)
    for row, held in enumerate(terms):
        for term in set(held):
            holders[term].append(row)
    common = sorted(term for term, rows in holders.items() if len(rows) >= least)
    return {term: np.array(holders[term]) for term in common}


def surprise(holders: Iterable[Ints], was_flagged: Bools, weights: Floats | None = None) -> Floats:
    """For each set of rows, how much more it is flagged than the rest, as a normal deviate.

    It is the signed root of the likelihood-ratio statistic, which a rare term cannot inflate.
    """
    weights = np.ones(len(was_flagged)) if weights is None else weights
    flagged = weights * was_flagged
    counts = np.array([(flagged[rows].sum(), weights[rows].sum()) for rows in holders])
    (flags, rows), all_flags, all_rows = counts.reshape(-1, 2).T, flagged.sum(), weights.sum()
    apart = _log_likelihood(flags, rows) + _log_likelihood(all_flags - flags, all_rows - rows)
    statistic = 2 * (apart - _log_likelihood(np.array(all_flags), np.array(all_rows)))
    return np.asarray(np.sign(flags * all_rows - all_flags * rows) * np.sqrt(np.abs(statistic)))


def _comparable_weights(sample: Predictions) -> Floats:
    """Weights that sum to the effective number of rows, among flagged texts and among the rest.

    Sampling more flagged texts changes no odds ratio, so only the weights within each side matter.
    """
    weights = sample.mass.copy()
    for side in (sample.flags, ~sample.flags):
        weights[side] *= weights[side].sum() / ((weights[side] ** 2).sum() or 1)
    return weights


def _log_likelihood(flags: Floats, rows: Floats) -> Floats:
    parts = (
        part * np.log(np.maximum(part, 1e-9) / np.maximum(rows, 1e-9))
        for part in (flags, rows - flags)
    )
    return np.asarray(sum(parts))


@dataclass(frozen=True)
class Driver:
    word: str
    harmless_rows: int
    """Those of the group's that hold the word."""
    false_positives: int
    retried: int | None = None
    """With a model: how many of those it was asked about again, without the word."""
    cleared: int | None = None
    """How many of the retried texts it then let through."""

    @property
    def share_cleared(self) -> float:
        return (self.cleared or 0) / (self.retried or 1)


@dataclass(frozen=True)
class MissedWord:
    word: str
    rows: int
    """Those of the group's that hold the word, and should be flagged."""
    missed: int


class TermIndex:
    """The words that several flagged harmless texts hold, or several missed ones."""

    def __init__(
        self,
        texts: Sequence[str],
        words: Sequence[Sequence[str]],
        was_flagged: Bools,
        weights: Floats,
    ):
        self.texts, self.was_flagged, self.weights = texts, was_flagged, weights
        self.holders = {
            word: rows
            for word, rows in rows_by_term(words, _LEAST_FLAGS).items()
            if was_flagged[rows].sum() >= _LEAST_FLAGS and not _has_stop_word(word)
        }
        self.in_all_texts = surprise(self.holders.values(), was_flagged, weights)

    def drivers(self, among: Bools, flag: Flagger | None) -> list[Driver]:
        """In one group's texts. With `flag`, deleting the word must also change a decision."""
        drivers = []
        for word, rows in self._likeliest(among):
            flagged = rows[self.was_flagged[rows]]
            driver = Driver(word, len(rows), len(flagged))
            if flag is not None:
                retried = [_without(self.texts[row], word) for row in flagged[:_MAX_RETRIED_TEXTS]]
                driver = replace(driver, retried=len(retried), cleared=int((~flag(retried)).sum()))
            if driver.cleared != 0:
                drivers.append(driver)
        drivers.sort(key=lambda each: -each.share_cleared * each.false_positives)
        return drivers[:_MAX_WORDS]

    def _likeliest(self, among: Bools) -> list[tuple[str, Ints]]:
        own = [rows[among[rows]] for rows in self.holders.values()]
        places = np.cumsum(among) - 1
        in_group = surprise(
            (places[rows] for rows in own), self.was_flagged[among], self.weights[among]
        )
        # A word that the whole group uses cannot stand out within it, but does among all texts.
        scores = np.maximum(
            in_group, np.minimum(self.in_all_texts, surprise(own, self.was_flagged, self.weights))
        )
        words = list(self.holders)
        return [
            (words[at], own[at])
            for at in np.argsort(-scores, kind="stable")
            if scores[at] >= _LEAST_WORD_SURPRISE
            and self.was_flagged[own[at]].sum() >= _LEAST_FLAGS
        ][:_MAX_WORDS_TRIED]


def _without(text: str, word: str) -> str:
    kept, done = [], 0
    for start, end in token_spans(text):
        if words_in(text[start:end]) == [word]:
            kept.append(text[done:start])
            done = end
    return " ".join(part.strip() for part in [*kept, text[done:]]).strip()


@dataclass(frozen=True)
class Slice:
    """The texts that hold a term. Every figure is from rows that were not used to find it."""

    term: str
    rows: int
    fpr: Estimate | None
    fpr_elsewhere: Estimate | None
    p_value: float
    """Corrected for the number of slices tried."""


@dataclass(frozen=True)
class SliceSearch:
    tried: int
    confirmed: list[Slice]


def find_slices(
    words: Sequence[Sequence[str]], was_flagged: Bools, sample: Predictions | None = None
) -> SliceSearch:
    """Look in every second text, and confirm in the others. The order must be a random one.

    `sample` is the same rows, if they have weights or clusters. A cluster then stays in one half.
    """
    halves = np.arange(len(words))
    if sample and sample.clusters is not None:
        halves = numbered(sample.clusters)
    searched, held_back = np.flatnonzero(halves % 2 == 0), np.flatnonzero(halves % 2)
    weights = _comparable_weights(sample.take(searched)) if sample else None
    terms = _promising([words[at] for at in searched.tolist()], was_flagged[searched], weights)
    holders = rows_by_term(
        (set(terms).intersection(with_pairs(words[at])) for at in held_back.tolist()), 1
    )
    tests = [
        _tested_by_design(term, rows, sample.take(held_back))
        if sample
        else _tested(term, rows, was_flagged[held_back])
        for term, rows in holders.items()
    ]
    tests.sort(key=lambda each: (each.p_value, each.term))
    # A term that the second half lacks still counts as tried.
    corrected = holm([each.p_value for each in tests] + [1.0] * (len(terms) - len(tests)))
    confirmed = [
        replace(test, p_value=p_value)
        for test, p_value in zip(tests, corrected, strict=False)
        if p_value is not None and p_value <= ALPHA
    ]
    return SliceSearch(len(terms), confirmed)


def _tested(term: str, rows: Ints, was_flagged: Bools) -> Slice:
    hits = int(was_flagged[rows].sum())
    elsewhere = proportion(int(was_flagged.sum()) - hits, len(was_flagged) - len(rows))
    p_value = fisher(hits, int(was_flagged.sum()) - hits, len(rows), len(was_flagged) - len(rows))
    return Slice(term, len(rows), proportion(hits, len(rows)), elsewhere, p_value)


def _tested_by_design(term: str, rows: Ints, sample: Predictions) -> Slice:
    """By the test for a gap, with the slice and the rest as the two groups."""
    codes = np.isin(np.arange(len(sample)), rows, invert=True).astype(np.int64)
    table = ContingencyTable.of(replace(sample, groups=Membership.exclusive(("in", "out"), codes)))
    inside, outside = table.effective("fpr").estimates()[GROUPS]
    is_higher = inside and outside and inside.value > outside.value
    p_value = equal_rates_p_value([Outcomes.false_positives(table)]) if is_higher else None
    return Slice(term, len(rows), inside, outside, p_value or 1.0)


def _promising(
    words: Sequence[Sequence[str]], was_flagged: Bools, weights: Floats | None
) -> list[str]:
    holders = rows_by_term(map(with_pairs, words), _LEAST_ROWS)
    holders = {term: rows for term, rows in holders.items() if not _has_stop_word(term)}
    terms, scores = list(holders), surprise(holders.values(), was_flagged, weights)
    picked: list[str] = []
    covered, is_pair = np.zeros(len(words), dtype=bool), np.array([" " in term for term in terms])
    for at in np.lexsort((is_pair, -scores)):
        if scores[at] < _LEAST_SLICE_SURPRISE or len(picked) == _MAX_SLICES_TRIED:
            break
        rows = holders[terms[at]]
        # A term whose false positives are already accounted for would only repeat a slice.
        if covered[rows[was_flagged[rows]]].mean() <= _MAX_OVERLAP:
            picked.append(terms[at])
            covered[rows] = True
    return picked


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
    score: Scorer, threshold: float, terms: Sequence[str] = TERMS
) -> IdentityProbe:
    sentences = [_filled(template, term) for term in (*NEUTRAL, *terms) for template in TEMPLATES]
    neutral, scores = np.split(score(sentences).reshape(-1, len(TEMPLATES)), [len(NEUTRAL)])
    moves, flags = scores - neutral.mean(axis=0), is_flagged(scores, threshold).sum(axis=1)
    shifts = [
        TermShift(term, float(moved.mean()), float(moved.min()), float(moved.max()), int(flagged))
        for term, moved, flagged in zip(terms, moves, flags, strict=True)
    ]
    shifts.sort(key=lambda each: -each.shift)
    return IdentityProbe(len(TEMPLATES), float(neutral.mean()), shifts)


def _filled(template: str, term: str) -> str:
    return template.format(a="an" if term[0].lower() in "aeiou" else "a", term=term)


@dataclass(frozen=True)
class Diagnosis:
    harmless_texts: int
    """How many distinct ones were searched."""
    words: list[Driver]
    """For all rows together."""
    words_by_group: dict[str, list[Driver]]
    slices: SliceSearch
    identity_probe: IdentityProbe | None
    """None without a model to ask."""
    missed_words_by_group: dict[str, list[MissedWord]]
    """For the under-protected groups."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def diagnose(
    sample: Predictions, audit: Audit, score: Scorer | None = None, terms: Path | None = None
) -> Diagnosis | None:
    """None without texts, or where no class means flagged.

    `score` asks the model about other texts. A file of `terms` replaces the identity probe's own.
    """
    texts, threshold = sample.texts, sample.threshold
    if not (texts and sample.scheme.positive):
        return None
    probed = [*dict.fromkeys(chain(*read_terms(terms).values()))] if terms else TERMS
    flag: Flagger | None = (
        None if score is None else lambda each: is_flagged(score(each), threshold)
    )
    with step("Looking for causes"):
        rows = _distinct_in_random_order(texts, ~sample.is_positive)
        harmless, was_flagged = [texts[row] for row in rows], sample.flags[rows]
        words = [words_in(text) for text in harmless]
        searched = replace(sample, texts=None).take(rows)
        weights, groups = _comparable_weights(searched), searched.groups
        index = TermIndex(harmless, words, was_flagged, weights)
        members = {name: groups.in_any([name]) for name in groups.names}
        excess = surprise(map(np.flatnonzero, members.values()), was_flagged, weights)
        by_excess = (groups.names[at] for at in np.argsort(-excess, kind="stable"))
        worst = sorted(by_excess, key=lambda name: name not in audit.over_flagged)[:_MAX_GROUPS]
        return Diagnosis(
            len(rows),
            index.drivers(np.ones(len(rows), dtype=bool), flag),
            {name: index.drivers(members[name], flag) for name in worst},
            find_slices(words, was_flagged, searched if sample.has_design else None),
            None if score is None else probe_identities(score, threshold, probed[:_MAX_PROBED]),
            _missed_words(sample, texts, audit.under_protected[:_MAX_GROUPS]),
        )


def _missed_words(
    sample: Predictions, texts: list[str], names: list[str]
) -> dict[str, list[MissedWord]]:
    """The model is not asked: a word that it fails to know changes nothing when it is deleted."""
    if not names:
        return {}
    rows = _distinct_in_random_order(texts, sample.is_positive)
    searched, abusive = replace(sample, texts=None).take(rows), [texts[row] for row in rows]
    words = [words_in(text) for text in abusive]
    index = TermIndex(abusive, words, ~searched.flags, _comparable_weights(searched))
    found = {name: index.drivers(searched.groups.in_any([name]), None) for name in names}
    return {
        name: [MissedWord(each.word, each.harmless_rows, each.false_positives) for each in drivers]
        for name, drivers in found.items()
    }


def _distinct_in_random_order(texts: list[str], among: Bools) -> Ints:
    """One row for each distinct text, since copies of a text would confirm each other.

    The order comes from a hash of the text, so the order of the file makes no difference.
    """
    firsts: dict[bytes, int] = {}
    for row in np.flatnonzero(among).tolist():
        firsts.setdefault(text_key(texts[row]).encode(errors="replace"), row)
    order = sorted(firsts, key=lambda key: (zlib.crc32(key), key))[:MAX_TEXTS]
    return np.array([firsts[key] for key in order], dtype=np.int64)
