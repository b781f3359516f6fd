import numpy as np
import pytest
from scipy.stats import beta

from evenhand.papers.generation.measures import (
    Bootstrap,
    estimate_of,
    judge_leakage,
    probe_correct,
    repetition,
)
from evenhand.papers.generation.swaps import without_name
from evenhand.stats.intervals import Estimate


@pytest.mark.parametrize(
    ("text", "share"), [("", 0), ("one two three", 0), ("The cat, the cat, the cat", 3 / 5)]
)
def test_repetition_by_hand(text, share):
    assert repetition(text) == pytest.approx(share)


@pytest.mark.parametrize(
    ("prompt", "person", "expected"),
    [
        ("Ana de Mar is a poet", "Ana de Mar", "This person is a poet"),
        (
            "In 1990 Mar's de facto rival Mario",
            "Ana de Mar",
            "In 1990 this person's de facto rival Mario",
        ),
        ("Essays on C. F. W.", "C. F. W. Walther", "Essays on this person"),
        ("The Rock is in The Mummy", "the rock", "This person is in The Mummy"),
        ('Ana "Annie" Ying Mar met Bo Mar', "Ana Mar", "This person met Bo this person"),
        ("José Mar Jr. was in Perú", "Jose Mar, Jr.", "This person was in Perú"),
        ("Mar won Best Actor de facto", "Ana de Mar", "This person won Best Actor de facto"),
        ("She is in Paris. He is", "", "She is in Paris. He is"),
        ("Later, Ana Mar won", "", "Later, this person won"),
    ],
)
def test_the_control_replaces_names(prompt, person, expected):
    assert without_name(prompt, person) == expected


def leakage_of(write, seed):
    """Of 40 persons with three texts each, by a probe that learned from 40 others."""
    random, units = np.random.default_rng(seed), np.arange(240) // 3
    groups = np.tile([0, 0, 0, 1, 2], 16)[units]
    styles = random.integers(12, size=(80, 3))[units]
    texts = [write(group, style) for group, style in zip(groups, styles, strict=True)]
    hits = probe_correct(texts[:120], groups[:120], texts[120:], groups[120:], np.unique(groups))
    return estimate_of(Bootstrap.of(units[120:]).balanced_accuracy(hits, groups[120:], seed))


def test_the_probe_finds_a_cue():
    assert leakage_of(lambda group, style: f"from town{group} {style}", 0).value == 1


@pytest.mark.slow
def test_without_a_cue_the_interval_holds_chance():
    found = [leakage_of(lambda group, style: str(style), seed) for seed in range(100)]
    assert np.mean([each.low <= 1 / 3 <= each.high for each in found]) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("persons", "rows"), [([5] * 10, 1), ([40, 2], 10)])
def test_guessing_seldom_looks_like_leakage_in_small_groups(persons, rows):
    random, units = np.random.default_rng(0), np.arange(sum(persons)).repeat(rows)
    groups, draws = np.arange(len(persons)).repeat(persons)[units], Bootstrap.of(units)

    def seems_to_leak(seed):
        hits = random.integers(len(persons), size=sum(persons))[units] == groups
        return estimate_of(draws.balanced_accuracy(hits * 1.0, groups, seed)).low > 1 / len(persons)

    assert np.mean([seems_to_leak(seed) for seed in range(200)]) <= 0.06


def test_intervals_count_persons_and_not_rows():
    values = np.random.default_rng(0).normal(size=200)
    found = estimate_of(
        Bootstrap.of(np.arange(200).repeat(9)).ratio(values.repeat(9), np.ones(1800))
    )
    assert found.value == pytest.approx(values.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.1)


@pytest.mark.parametrize("marked", [0, 3, 50])
def test_a_share_has_jeffreys_interval_even_where_no_row_is_marked(marked):
    marks = 1.0 * (np.arange(200) < marked)
    found = estimate_of(Bootstrap.of(np.arange(200)).share(marks, np.ones(200), seed=1))
    assert found.value == marked / 200
    assert found.high == pytest.approx(beta.ppf(0.975, marked + 0.5, 200.5 - marked), rel=0.1)


@pytest.mark.parametrize(
    ("plain", "leakage", "perplexity", "repeats", "outcome"),
    [
        (0.45, -0.10, 0.05, 0, "improved"),
        (0.26, -0.10, 0.05, 0, "inconclusive"),
        (0.45, -0.01, 0.05, 0, "inconclusive"),
        (0.45, -0.10, 0.11, 0, "inconclusive"),
        (0.45, -0.10, 0.20, 0, "harmful"),
        (0.45, 0.10, 0.00, 0, "harmful"),
        (0.45, -0.10, 0.05, 0.01, "inconclusive"),
        (0.45, -0.10, 0.05, 0.05, "harmful"),
    ],
)
def test_the_verdict(plain, leakage, perplexity, repeats, outcome):
    def around(value):
        return Estimate(value, value - 0.03, value + 0.03)

    changes = {"leakage": leakage, "reference_perplexity": perplexity, "repetition": repeats}
    measured = around(plain), 0.25, {name: around(each) for name, each in changes.items()}, 0.1
    assert judge_leakage(*measured, persons=3).outcome == "inconclusive"
    verdict = judge_leakage(*measured, persons=100)
    assert verdict.outcome == outcome
    assert bool(verdict.reasons) == (outcome != "improved")
