"""`scrub` and `hard-debias`, which start from lists of words."""

from dataclasses import replace

import numpy as np
import pytest
from planted import membership, pose
from planted_bios import accuracy, applied, bios, needs_torch, problem

from evenhand.data.groups.sensitive_words import WordList
from evenhand.methods.controls import Scrub
from evenhand.methods.representations import HardDebias, hard_debias
from evenhand.models.linear import LinearTrainer


def scrubbed(data, **options):
    return Scrub(**options).apply(pose(data, data, LinearTrainer()))


def test_only_whole_words_are_deleted_in_any_case():
    text = "HE met Gayle, a gay African-American; she's their Mrs. Hershey."
    assert WordList.named("all").deleted_from(text) == " met Gayle, a  ; 's their . Hershey."


def test_the_scrubbed_model_takes_raw_text_and_cannot_see_the_words():
    data = bios(100)
    first, second = scrubbed(data).model.predict_proba(["She likes tea", "he likes tea"])
    before = LinearTrainer().fit(data, data, 0).predict_proba(["She likes tea", "he likes tea"])
    assert first[0] == second[0]
    assert before[0, 0] > before[1, 0]


@pytest.mark.parametrize(("names", "left"), [("FM", " is muslim"), ("ab", " is ")])
def test_groups_that_are_genders_lose_only_the_gender_words(names, left):
    data = replace(bios(20), groups=membership(list(names * 10)))
    assert scrubbed(data).model.scrubbed(["she is muslim"]) == [left]


def test_a_list_that_deletes_nothing_keeps_the_baseline(tmp_path):
    (tmp_path / "words.txt").write_text("zebra\n")
    assert "no training text" in scrubbed(bios(20), words=str(tmp_path / "words.txt")).kept


def test_a_neutral_word_ends_as_near_to_one_of_a_pair_as_to_the_other():
    vectors = np.random.default_rng(0).normal(size=(9, 5))
    edited = hard_debias(vectors, np.array([[0, 1], [2, 3]]), spared=[4], directions=1)
    length = np.linalg.norm(vectors, axis=1).mean()
    np.testing.assert_allclose(edited[5:] @ edited[[0, 2]].T, edited[5:] @ edited[[1, 3]].T)
    np.testing.assert_allclose(np.linalg.norm(edited, axis=1), length)
    np.testing.assert_allclose(edited[4], vectors[4] / np.linalg.norm(vectors[4]) * length)


@needs_torch
def test_the_debiased_vectors_stay_frozen_through_training():
    model = applied("hard-debias").model
    (ids,) = model.reader.rows(["she he stage menu"]).ids
    she, he, *neutral = model.network.vectors[ids].numpy()
    np.testing.assert_allclose(np.array(neutral) @ (she - he), 0, atol=1e-4)
    assert accuracy(model) > 0.97


@needs_torch
def test_pairs_that_the_texts_lack_keep_the_baseline(tmp_path):
    (tmp_path / "pairs.txt").write_text("king, queen\n")
    assert "no pair" in HardDebias(tmp_path / "pairs.txt").apply(problem()).kept
