"""Choosing gamma and the threshold. Formulas and linear models stand in for the networks."""

import numpy as np
import pytest
from planted import forum, pose

from evenhand.methods.controls import at_baseline_recall
from evenhand.methods.options import Trial, choose, search_strength
from evenhand.methods.registry import make_method
from evenhand.models.linear import LinearTrainer
from evenhand.papers.rationales.methods import within_limits

LIMIT = "recall of skaters"


@pytest.mark.parametrize(
    ("trials", "strength"),
    [
        ([(0, 0.95, 0.9), (1, 0.93, 0.6), (2, 0.80, 0.5)], 1),
        ([(0, 0.95, 0.9), (1, 0.93, 0.61), (2, 0.92, 0.6)], 1),
        ([(0, 0.95, 0.9), (1, 0.93, 0.7), (2, 0.92, 0.6)], 2),
        ([(0, 0.85, 0.9), (1, 0.80, 0.6)], 0),
        ([(0, 0.95, np.nan), (1, 0.93, np.nan), (2, 0.5, np.nan)], 1),
    ],
)
def test_the_weakest_strength_that_does_as_well_within_the_budget_is_chosen(trials, strength):
    assert choose([Trial(*each) for each in trials], floor=0.9, slack=0.02).strength == strength


@pytest.mark.parametrize(
    ("most_affordable", "tried"),
    [(0.0004, [0.0001, 0.00032, 0.00057, 0.001, 0.01]), (0.5, [0.01, 0.1, 0.32, 0.57, 1])],
)
def test_the_search_closes_in_on_the_budget_from_either_side(most_affordable, tried):
    def attempt(strength):
        return Trial(strength, float(strength <= most_affordable), 1 - np.log10(strength))

    trials = search_strength(attempt, floor=0.5, slack=0.02, start=0.01, fits=5)
    assert [trial.strength for trial in trials] == tried


@pytest.mark.parametrize(
    ("cost", "tried"), [(0.6, [0.01, 0.1]), (0.99, [0.01, 0.1, 1]), (np.nan, [0.01])]
)
def test_the_search_stops_on_a_plateau_only_if_the_method_has_acted(cost, tried):
    trials = search_strength(lambda each: Trial(each, 1, cost), 0.5, 0.02, start=0.01, fits=3)
    assert [trial.strength for trial in trials] == tried


def test_the_search_goes_on_while_a_stronger_trial_shows_a_gain():
    def attempt(strength):
        return Trial(strength, float(strength < 0.008), 0.8 if strength < 0.004 else 0.6)

    assert choose(search_strength(attempt, 0.5, 0.02, start=0.01, fits=5), 0.5).cost == 0.6


@pytest.mark.parametrize(
    ("spec", "hiding_score", "hides"),
    [
        # The floor is 0.9, and its standard error on 900 rows is 0.01.
        ("rationale", 0.891, True),
        ("rationale", 0.889, False),
        ("rationale,budget=0.03", 0.891, False),
        ("rationale,gamma=0.001,0.01", 0.891, False),
    ],
)
def test_only_the_default_search_overruns_by_noise_and_a_model_that_hides_nothing_is_warned_of(
    spec, hiding_score, hides
):
    def attempt(gamma):
        return Trial(gamma, 0.92, 0.99) if gamma < 0.005 else Trial(gamma, hiding_score, 0.6)

    gamma, _, advice = make_method(spec).choose_gamma(attempt, floor=0.9, rows=900)
    assert (gamma > 0.005) == hides
    assert ("judged anyway, set gamma=" in advice) != hides


def chosen(attempt, spec="rationale"):
    gamma, diagnostics, advice = make_method(spec).choose_gamma(attempt, floor=0.9, rows=900)
    return gamma, [trial["gamma"] for trial in diagnostics["tried"]], advice


def test_a_safe_gamma_is_chosen_over_an_unsafe_one_that_leaks_less():
    def attempt(gamma):
        return Trial(gamma, 0.95, 0.6, LIMIT) if gamma > 0.002 else Trial(gamma, 0.95, 0.8)

    assert chosen(attempt) == (0.001, [0.001, 0.0018, 0.0024, 0.0032, 0.01], "")


def test_if_no_gamma_is_safe_the_search_ends_early_and_names_the_limit():
    gamma, tried, advice = chosen(lambda each: Trial(each, 0.95, 0.7 + 0.3 * (each < 5e-4), LIMIT))
    assert (gamma, tried) == (None, [0.0001, 0.001, 0.01])
    assert f"Gamma 0.001, with a leakage of 0.70, risks breaking the limit on the {LIMIT}" in advice


def test_an_unsafe_gamma_that_hides_nothing_is_too_weak_and_not_too_strong():
    def attempt(gamma):
        return Trial(gamma, 0.95, 0.99, LIMIT) if gamma < 0.05 else Trial(gamma, 0.95, 0.6)

    assert chosen(attempt)[0] == 0.1


@pytest.mark.parametrize(
    ("spec", "kept"), [("rationale", None), ("rationale,keep_limits=false", 0)]
)
def test_if_no_gamma_is_within_the_budget_only_the_papers_method_ships_a_model(spec, kept):
    assert chosen(lambda each: Trial(each, 0.7 if each else 0.8, 0.7), spec)[0] == kept


@pytest.fixture(scope="module")
def problem():
    train, validation, _ = forum()
    return pose(train, validation, LinearTrainer())


def recall_and_fpr(problem, model):
    rows = problem.validation
    flags = np.array(model.predict(rows.texts)) == 1
    return flags[rows.is_positive].mean(), flags[~rows.is_positive].mean()


@pytest.mark.parametrize("shift", [-3, 1])
def test_a_misplaced_threshold_is_moved_inside_the_limits(problem, shift):
    least, most = np.multiply(recall_and_fpr(problem, problem.baseline), [0.95, 1])
    misplaced = problem.baseline.shifted(shift)
    model, limit = within_limits(problem, misplaced)
    rates = [recall_and_fpr(problem, each) for each in (misplaced, model)]
    assert [recall >= least and fpr <= most for recall, fpr in rates] == [False, True]
    assert not limit


def test_a_worse_ranker_is_refused_at_every_threshold(problem):
    worse = LinearTrainer().fit(problem.train.take(np.arange(30)), problem.validation, seed=0)
    worse = at_baseline_recall(problem, worse)
    assert recall_and_fpr(problem, worse)[1] > recall_and_fpr(problem, problem.baseline)[1] + 0.05
    model, limit = within_limits(problem, worse)
    assert model is worse
    assert limit
