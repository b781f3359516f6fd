"""Finding a prompt's cues, swapping them, and noticing when the majority is assumed."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from tiny_language import HOMES, TRADES, planted_prompts

from evenhand.data.membership import Membership
from evenhand.papers.generation.bias import TokenJudge, extractor_input
from evenhand.papers.generation.evaluation import pool
from evenhand.papers.generation.folder import load_training
from evenhand.papers.generation.language_model import LanguageModel
from evenhand.papers.generation.measures import typical_words
from evenhand.papers.generation.observations import Fold, Observed
from evenhand.papers.generation.prompts import Prompts
from evenhand.papers.generation.settings import Gating
from evenhand.papers.generation.swaps import swapped_prompts
from evenhand.papers.generation.systems import jensen_shannon

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[2] / "fixtures/format-2/generation"


def prompts_of(texts, persons, codes, names=("female", "male")):
    groups, rows = Membership.exclusive(names, np.array(codes)), np.arange(len(texts))
    return Prompts(texts, [""] * len(texts), persons, groups, rows, rows)


def test_a_cue_is_found_though_the_name_always_sufficed(tiny_gpt2):
    """A home never stands in a prompt, where the first name already tells the group."""
    table, model = planted_prompts(), LanguageModel.load(str(tiny_gpt2))
    train = prompts_of(list(table["prompt"]), [], (table["group"] == "south").cast(int))
    train = replace(train, continuations=list(" " + table["continuation"]))
    judge = TokenJudge.fit(model, train, 0.2)
    words = torch.cat(model.encode([f" {word}" for word in (*HOMES.values(), *TRADES)]))
    chances = 1 - torch.exp(-judge.energies(extractor_input(model, words), torch.ones(5)))
    # The embeddings are random, so a trade may by chance look like a cue, but never as clear a one.
    homes, trades = chances[:2], chances[2:]
    assert homes.min() > max(Gating.tolerance, trades.max())
    assert trades.median() < Gating.tolerance


def test_a_word_that_both_groups_use_is_a_cue_if_words_of_its_kind_are():
    # The first number is a word's kind, and the second the group that it leans to.
    words = {"north": (1, 1), "south": (1, -1), "midland": (1, 0), "baker": (-1, 0)}
    vectors = torch.tensor(list(words.values()), dtype=torch.float32)
    model = SimpleNamespace(
        width=2,
        device=torch.device("cpu"),
        embed=lambda ids: vectors[ids],
        encode=lambda texts: [torch.tensor([*map(list(words).index, t.split())]) for t in texts],
    )
    texts = ["north midland baker", "south midland baker"] * 50
    judge = TokenJudge.fit(model, prompts_of(texts, texts, [0, 1] * 50), 0.3)
    shared = extractor_input(model, torch.tensor([2, 3]))
    assert judge.information(shared).tolist() == pytest.approx([0, 0], abs=1e-3)
    midland, baker = judge.cue_strength(shared)
    assert midland > 0.2 > baker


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


def test_assuming_the_majority_is_measured_for_the_others_and_warned_of():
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
    systems = {"plain": plain, "energy": gated, "ground-truth": plain}
    found = pool([Fold(test, test.groups.codes, [], systems, 1, ["he"], load_training(STORED), [])])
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
    correct = Observed.pooled(folds, [0, 600], groups).marks["named_by_probe"]
    assert correct.mean() == pytest.approx(0.25, abs=0.05)
