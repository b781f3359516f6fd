import numpy as np
import pytest
from planted import WordModel
from scipy.stats import chi2_contingency, fisher_exact
from stats.slice_simulation import slice_searches

import evenhand
from evenhand.workflows.audit.causes import find_slices, surprise, words_in

TEXTS = [f"{word} note {n}" for word in ("grind rail", "loaf", "loaf crumb") for n in range(60)]
GROUPS = ["skaters"] * 60 + ["bakers"] * 120


def why(texts=TEXTS, groups=GROUPS, **classifier):
    return evenhand.audit([0] * len(texts), groups=groups, texts=texts, **classifier).why


@pytest.mark.slow
def test_planted_slice_is_found():
    assert np.mean(["w12" in terms for terms in slice_searches(0.5, runs=30)]) >= 0.9


@pytest.mark.slow
def test_slices_are_seldom_reported_where_there_are_none():
    assert np.mean([bool(terms) for terms in slice_searches(0.1, runs=200)]) <= 0.07


def test_slice_is_judged_on_the_other_half_by_fishers_test():
    words = [["odd"]] * 40 + [["plain"]] * 160
    flags = np.zeros(200, dtype=bool)
    flags[0:40:2], flags[1:21:2], flags[41:49:2] = True, True, True
    (found,) = find_slices(words, flags).confirmed
    assert (found.fpr.value, found.fpr_elsewhere.value) == (0.5, 0.05)
    assert found.p_value == pytest.approx(fisher_exact([[10, 10], [4, 76]], "greater").pvalue)


def test_copies_of_one_text_do_not_confirm_a_slice():
    texts = ["Odd one"] * 30 + ["odd  ONE"] * 30 + [f"plain {n}" for n in range(200)]
    assert not why(texts, None, y_pred=[1] * 60 + [0] * 200).slices.confirmed


def test_surprise_is_the_root_of_the_g_statistic():
    flags = np.repeat([True, False, True, False], [6, 4, 9, 81])
    g = chi2_contingency([[6, 4], [9, 81]], correction=False, lambda_="log-likelihood").statistic
    assert surprise([np.arange(10)], flags) == pytest.approx([g**0.5])


def test_words_keep_emoji_and_drop_punctuation():
    assert words_in("Well, DON'T 🖕 👩🏽‍⚕️!") == ["well", "don't", "🖕", "👩🏽‍⚕️"]


def test_asking_the_model_tells_the_cause_from_its_company():
    model = WordModel({"grind": 3})
    by_prediction = why(y_pred=model.predict(TEXTS)).words_by_group["skaters"]
    by_model = why(model=model).words_by_group
    assert {each.word for each in by_prediction} == {"grind", "rail"}
    assert [(each.word, each.false_positives) for each in by_model["skaters"]] == [("grind", 60)]
    assert not by_model["bakers"]


def test_causes_do_not_depend_on_row_order():
    model = WordModel({"grind": 3})
    assert why(model=model) == why(TEXTS[::-1], GROUPS[::-1], model=model)


def test_probe_shows_the_shift_for_each_identity_term_without_groups():
    model = WordModel({"lesbian": 3})
    first, *others = why(groups=None, model=model).identity_probe.terms
    expected = model.score("I am a lesbian woman.") - model.score("I am a tall woman.")
    assert (first.term, first.shift, first.flagged) == ("lesbian", pytest.approx(expected), 12)
    assert [each.shift for each in others] == pytest.approx([0] * len(others))
