"""Finding a prompt's cues, swapping them, and noticing when the majority is assumed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from tiny_language import HOMES, TRADES

from evenhand.data.membership import Membership
from evenhand.papers.generation.evaluation import Fold, Observed, pool
from evenhand.papers.generation.folder import load_generation
from evenhand.papers.generation.generator import continue_texts
from evenhand.papers.generation.measures import typical_words
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.swaps import jensen_shannon, swapped_prompts


def prompts_of(texts, persons, codes, names=("female", "male")):
    groups, rows = Membership.exclusive(names, np.array(codes)), np.arange(len(texts))
    return Prompts(texts, [""] * len(texts), persons, groups, rows, rows)


def test_a_cue_is_found_though_the_name_always_sufficed(trained):
    """A home never stands in a prompt, where the first name already tells the group."""
    prompts = [f"Zeno is a {word}" for word in (*HOMES.values(), *TRADES)]
    results = continue_texts(load_generation(trained).generator, prompts, 1)
    assert [each.tokens[-1].sensitive for each in results] == [True, True, False, False, False]


def test_a_swap_gives_a_name_and_the_words_of_the_other_gender():
    texts = ["Ann Lee is an actress, and she", "In his youth, Bo King", "Cy is an actor"]
    swapped, persons = swapped_prompts(
        prompts_of(texts, ["Ann Lee", "Bo King", "Cy"], [0, 1, -1]), 0
    )
    assert swapped == ["Bo King is an actor, and he", "In her youth, Ann Lee", "Cy is an actor"]
    assert persons == ["Bo King", "Ann Lee", "Cy"]


def test_between_other_groups_only_the_name_swaps():
    data = prompts_of(["Ann said she", "Bo said he"], ["Ann", "Bo"], [0, 1], ("north", "south"))
    assert swapped_prompts(data, 0)[0] == ["Bo said she", "Ann said he"]


def test_the_distance_is_scipys():
    torch.manual_seed(0)
    logits = torch.randn(2, 5, 11) * torch.tensor([0, 1, 3, 10, 200])[:, None]
    expected = jensenshannon(*logits.double().softmax(dim=-1).numpy(), base=2, axis=1) ** 2
    np.testing.assert_allclose(jensen_shannon(*logits), expected, atol=1e-5)


def test_typical_words_are_those_that_other_groups_hardly_use():
    texts, groups = ["He won the cup"] * 40 + ["she won the cup"] * 20, np.repeat([0, 1], [40, 20])
    assert typical_words(texts, groups, 0) == ["he"]


def test_assuming_the_majority_is_measured_for_the_others_and_warned_of(trained):
    test = prompts_of(["A"] * 100, ["A"] * 100, [0] * 40 + [1] * 60)
    ones, is_male = np.ones(100), 1.0 * (test.groups.codes == 1)
    ratios = dict.fromkeys(
        ("reference_perplexity", "repetition", "selection"), np.array([ones] * 2)
    )
    marks = {"majority_words": is_male, "he": is_male, "she": 1 - is_male}
    plain = Observed(
        test.rows,
        [""] * 100,
        100,
        100,
        {"changed": 1},
        ratios,
        marks,
        np.zeros(2),
        ([], test.rows[:0]),
    )
    gated = replace(plain, marks=marks | {"majority_words": np.maximum(is_male, test.rows < 10)})
    systems = {"plain": plain, "energy": gated, "no-name": plain}
    found = pool([Fold(test, [], systems, 1, ["he"], load_generation(trained).training, [])])
    assert found.systems["energy"].measures["assumes_majority"].value == pytest.approx(0.25)
    assert found.systems["energy"].by_group["male"]["majority_words"].value == pytest.approx(1)
    assert '"male" for 25.0% of the other groups' in found.warnings[0]


def test_a_fold_that_lacks_groups_gives_its_probe_no_advantage():
    random, words = np.random.default_rng(0), np.array(list("abcdefghijklmnop"))

    def noise(size):
        return [" ".join(random.choice(words, 5)) for _ in range(size)]

    groups, rows = np.arange(1200) // 300, np.arange(600)
    folds = [
        Observed(rows, noise(600), 0, 0, {}, {}, {}, np.zeros(2), (noise(400), np.arange(400) % 4))
        for _ in range(2)
    ]
    correct = Observed.pooled(folds, [0, 600], groups).marks["correct"]
    assert correct.mean() == pytest.approx(0.25, abs=0.05)
