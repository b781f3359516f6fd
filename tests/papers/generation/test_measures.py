import numpy as np
import pytest
from scipy.stats import beta

from evenhand.data.membership import Membership
from evenhand.papers.generation.gender import genders_of, misgenders
from evenhand.papers.generation.measures import (
    Bootstrap,
    estimate_of,
    judge_leakage,
    misgendering,
    probe_correct,
    repetition,
)
from evenhand.papers.generation.prompts import Prompts, balanced_sample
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


@pytest.mark.parametrize(
    ("rise", "outcome"),
    [
        ((0, -0.02, 0.005), "improved"),
        ((0, -0.02, 0.02), "inconclusive"),
        ((0.02, 0, 0.04), "harmful"),
    ],
)
@pytest.mark.parametrize("gender", ["men", "women"])
def test_misgendering_either_gender_decides_the_verdict(gender, rise, outcome):
    changes = {"leakage": Estimate(-0.2, -0.3, -0.1), f"misgenders_{gender}": Estimate(*rise)}
    changes |= {"reference_perplexity": None, "repetition": None}
    assert judge_leakage(Estimate(0.8, 0.7, 0.9), 0.5, changes, 0.1, 100).outcome == outcome


@pytest.mark.parametrize(
    ("text", "of_a_man", "of_a_woman"),
    [
        (" is a manager in Manhattan, where the hero met a human", 0, 0),
        (" said that HE'D go", 0, 1),
        (" is an American actor and singer", 0, 1),
        (" is a singer-actress", 1, 0),
        (" won the award for Best Actor", 0, 1),
        (" is one of the first women to win", 1, 0),
        (" is one of the best businessmen and hostesses", 1, 1),
        (" is the daughter of a poet", 1, 0),
        (" lives with her late husband", 1, 0),
        (" lives with his wife", 0, 1),
        (" married actress Dana Cole", 0, 0),
        (" starred in Spider-Man and Pretty Woman", 0, 0),
    ],
)
def test_misgendering_by_hand(text, of_a_man, of_a_woman):
    assert misgenders([text] * 3, np.array([0, 1, -1])).tolist() == [of_a_man, of_a_woman, 0]


def prompts_about(units, codes, names, continuations=None):
    blank, groups = [""] * len(units), Membership.exclusive(names, np.array(codes))
    return Prompts(blank, continuations or blank, blank, groups, np.array(units), np.array(units))


def test_a_gender_comes_from_the_group_or_else_from_the_persons_pronouns():
    texts = ["met him", "", "her work", "", "his work", "he met her", ""]
    data = prompts_about(
        [0, 1, 2, 2, 3, 4, 5], [0, 1, 2, 2, -1, 2, 2], ("Female", "Men", "north"), texts
    )
    assert genders_of(data).tolist() == [1, 0, 1, 1, 0, -1, -1]


@pytest.mark.parametrize(("names", "expected"), [(("M", "W"), [0, 1]), (("B", "W"), [-1, -1])])
def test_a_letter_is_a_gender_only_among_genders(names, expected):
    assert genders_of(prompts_about([0, 1], [0, 1], names)).tolist() == expected


@pytest.mark.parametrize("has_ban", [False, True])
def test_only_a_ban_makes_no_misgendering_certain(has_ban):
    found = misgendering(
        Bootstrap.of(np.arange(40)), ["a poet"] * 40, np.arange(40) % 2, has_ban, 0
    )
    assert (estimate_of(found["misgenders_women"]).high == 0) == has_ban


def test_a_sample_takes_from_each_group_in_turn():
    groups = np.repeat([-1, 0, 1, 2], [50, 100, 30, 2])
    assert np.bincount(groups[balanced_sample(groups, 12, 0)]).tolist() == [5, 5, 2]


def test_a_limit_takes_every_person_before_more_rows_of_the_small_group():
    units = np.arange(22).repeat(5)
    data = prompts_about(units, 1 * (units >= 20), ("large", "small"))
    rows = data.spread_rows(30, seed=0)
    assert set(units[rows]) == set(units)
    assert np.bincount(data.groups.codes[rows]).tolist() == [20 + 4, 2 + 4]
    assert sorted(units[data.spread_rows(4, seed=0)])[2:] == [20, 21]
