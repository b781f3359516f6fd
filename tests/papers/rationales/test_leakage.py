from dataclasses import replace

import numpy as np
import pytest
from planted import dataset
from planted_bios import bios
from sklearn.metrics import f1_score, roc_auc_score

from evenhand.data.dataset import Attribute
from evenhand.data.membership import Membership
from evenhand.papers.rationales.measures import (
    Probing,
    Sample,
    WordBag,
    faithfulness,
    gate_patterns,
    score_probe,
    share_of_tokens,
)

PROBING = Probing.of(bios(400), bios(400, seed=1))
SIDES = PROBING.learned, PROBING.scored


def test_scores_match_scikit_learns_and_the_constant_predictors():
    random = np.random.default_rng(0)
    truth = (random.random(200) < 0.3).astype(int)
    scores = (random.random(200) + 0.3 * truth) / 1.3
    found = score_probe(lambda view: np.c_[1 - view, view], Sample(scores, truth, truth))
    assert found.f1.value == pytest.approx(f1_score(truth, scores > 0.5, average="macro"))
    assert found.auc.value == pytest.approx(roc_auc_score(truth, scores))
    assert found.constant_f1 == pytest.approx(f1_score(truth, 0 * truth, average="macro"))
    assert found.constant_accuracy == pytest.approx(1 - truth.mean())


def test_the_label_alone_leaks_overall_and_not_within_labels():
    found = PROBING.label_alone()
    assert found.overall.accuracy.value == pytest.approx(0.75, abs=0.05)
    assert found.within_label_auc.value == 0.5


def test_a_retrained_probe_sees_through_gates_that_fool_the_frozen_one():
    """Women's texts keep only "tea", and men's only "town", which whole texts share."""
    learned, scored = (replace(d, texts=[f"{t} tea town" for t in d.texts]) for d in SIDES)
    bag, probing = WordBag.of(learned.texts), Probing.of(learned, scored)
    first, second = (
        bag.matrix(data.texts, [np.eye(12)[10 + group] for group in data.groups.codes])
        for data in (learned, scored)
    )
    assert probing.frozen(bag.matrix(learned.texts, None), second).overall.f1.value < 0.4
    assert probing.retrained(first, second).overall.f1.value == 1


@pytest.mark.parametrize(("signals", "auc"), [(True, 1), (False, 0.5)])
def test_the_gate_probe_finds_a_code_in_the_pattern_and_nothing_in_noise(signals, auc):
    random = np.random.default_rng(0)

    def view(data):
        gates = 1.0 * (random.random((len(data), 10)) < 0.7)
        gates[:, -1] = data.groups.codes if signals else 1
        return gate_patterns([*gates[:-1], np.zeros(0)])

    found = PROBING.retrained(*map(view, SIDES)).within_label_auc
    assert found.value == pytest.approx(auc, abs=0.1)


def test_only_the_nonlinear_probe_finds_a_group_that_no_line_separates():
    random = np.random.default_rng(0)
    views = [(random.choice([-1, 1], 400) * (1 + d.groups.codes))[:, None] for d in SIDES]
    assert PROBING.retrained(*views).overall.auc.value < 0.6
    assert PROBING.retrained(*views, nonlinear=True).overall.auc.value == 1


def test_a_label_with_one_group_has_no_figure_within_it():
    data = dataset(["a"] * 20, [0] * 10 + [1] * 10, ["x"] * 15 + ["y"] * 5)
    assert list(Probing.of(data, data).retrained(np.eye(20), np.eye(20)).by_label) == ["1"]


def test_a_row_in_two_groups_shares_its_weight_and_an_unknown_one_has_none():
    matrix = np.array([[1, 1], [1, 0], [0, 0], [0, 0]], dtype=bool)
    groups = Membership.overlapping("ab", matrix, unknown=np.arange(4) == 3)
    attribute = Attribute.of(replace(bios(4), groups=groups))
    assert attribute.shares.tolist() == [[0.5, 0.5, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert attribute.codes.tolist() == [-1, 0, 2, -1]


def test_weights_within_labels_give_each_label_the_same_mix_of_groups():
    data = dataset(["a"] * 8, [0, 0, 0, 0, 1, 1, 1, 1], list("xxxyxyyy"))
    weights = Attribute.of(data).weights(data, within_label=True)
    np.testing.assert_allclose(weights, [2 / 3] * 3 + [2, 2] + [2 / 3] * 3)


def test_faithfulness_is_the_fall_in_the_whole_texts_class():
    class Adding:
        def probabilities_under(self, texts, gates):
            first = np.array([0.3 + each @ [0.5, 0.1] for each in gates])
            return np.c_[first, 1 - first]

    found = faithfulness(Adding(), ["a b"] * 2, [np.array([0.8, 0])] * 2)
    assert found.comprehensiveness.value == pytest.approx(0.9 - 0.4)
    assert found.sufficiency.value == pytest.approx(0.9 - 0.7)


def test_selection_counts_tokens_and_is_undefined_without_any():
    marks = [np.array(each, dtype=bool) for each in ([1, 1, 1, 0], [0], [])]
    assert share_of_tokens(marks).value == 0.6
    assert share_of_tokens(marks[2:] * 2) is None
