import numpy as np
import pytest
from planted import WordModel, forum, forum_problem

from evenhand.data.labels import LabelScheme
from evenhand.data.text import tokens
from evenhand.papers.obfuscation.methods import Rules, obfuscate

WORDS = ["pebble", "cloud", "spoon", "meadow"]
ONE_TOKEN = Rules(one_token=True)
DOCTOR = "👩🏽‍⚕️"


def edit_of(text, guide, rules=None, words=WORDS, seed=0):
    (edit,) = obfuscate([text], [0], guide, words, rules or Rules(), seed)
    return edit


def replaced(edit):
    return [edit.original[start:end] for start, end, _ in edit.changes]


def test_editing_goes_on_until_the_decision_flips_and_no_further():
    guide = WordModel({"grim": 3, "sour": 2, "dull": 0.5})
    edit = edit_of("a dull and sour and grim day", guide)
    assert replaced(edit) == ["sour", "grim"]
    assert edit.flipped
    assert guide.score(edit.edited) < 0.5


def test_one_token_form_edits_once_even_if_that_does_not_flip():
    edit = edit_of("a sour and grim day", WordModel({"grim": 3, "sour": 2}), ONE_TOKEN)
    assert replaced(edit) == ["grim"]
    assert not edit.flipped
    assert edit.queries == 1 + 5 + 1


@pytest.mark.parametrize("seed", range(5))
def test_one_token_form_redraws_where_deleting_would_flip(seed):
    guide = WordModel({"grim": 3, "pebble": 3, "cloud": 3, "spoon": 3})
    assert edit_of("a grim day", guide, ONE_TOKEN, seed=seed).edited == "a meadow day"


def test_lowest_scoring_draw_is_kept_where_none_flips():
    guide = WordModel({"grim": 9, "pebble": 5, "cloud": 4, "spoon": 2, "meadow": 3})
    edit = edit_of("grim", guide)
    assert (edit.edited, edit.flipped) == ("spoon", False)


def test_greedy_selection_equals_brute_force_deletion():
    guide = forum_problem().baseline
    texts = [" ".join(tokens(text)) for text in forum()[2].texts]
    texts = [text for text, flag in zip(texts, guide.predict(texts), strict=True) if flag][:30]
    for edit in obfuscate(texts, range(len(texts)), guide, WORDS, ONE_TOKEN, seed=0):
        words = edit.original.split()
        without = [" ".join(words[:at] + words[at + 1 :]) for at in range(len(words))]
        best = guide.predict_proba(without)[:, 1].argmin()
        ((start, _, _),) = edit.changes
        assert len(edit.original[:start].split()) == best


def test_first_token_wins_a_tie():
    edit = edit_of("so grim so grim", WordModel({"grim": 3}), ONE_TOKEN)
    assert [start for start, _, _ in edit.changes] == [3]


def test_deletion_leaves_the_spacing_of_a_text_that_never_had_the_token():
    guide = WordModel({"grim": 3})
    edit_of("so grim,really now", guide, ONE_TOKEN)
    assert guide.calls[1] == [
        "grim,really now",
        "so ,really now",
        "so grim really now",
        "so grim, now",
        "so grim,really",
    ]


def test_random_selection_reaches_every_position():
    rules = Rules(one_token=True, greedy=False)
    edits = obfuscate(["a grim day"] * 60, range(60), WordModel({"grim": 3}), WORDS, rules, 0)
    assert {token for edit in edits for token in replaced(edit)} == {"a", "grim", "day"}


@pytest.mark.slow
def test_batching_gives_the_same_edits_in_far_fewer_calls():
    weights = {"grim": 3, "sour": 2, "pebble": 2, "cloud": 1}
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["grim", "sour", "day", "a"], 6)) for _ in range(100)]
    together, apart = WordModel(weights), WordModel(weights)
    batched = obfuscate(texts, range(100), together, WORDS, Rules(), 0)
    singly = [obfuscate([texts[row]], [row], apart, WORDS, Rules(), 0)[0] for row in range(100)]
    assert batched == singly
    assert len(together.calls) * 20 < len(apart.calls)


@pytest.mark.slow
def test_edits_keep_their_order_across_windows():
    texts = [f"grim {number}" for number in range(1100)]
    edits = obfuscate(texts, range(1100), WordModel({"grim": 3}), WORDS, Rules(), 0)
    assert [edit.edited.split()[1] for edit in edits] == [str(number) for number in range(1100)]


def test_seed_decides_the_replacements():
    def edited(seed):
        return edit_of("grim " * 8, WordModel({"grim": 3}), seed=seed).edited

    assert edited(1) == edited(1) != edited(2)


@pytest.mark.parametrize("text", ["!!!", "hello hello hello", "", "  "])
def test_search_ends_where_nothing_can_flip(text):
    edit = edit_of(text, WordModel({}, intercept=2))
    assert not edit.flipped
    assert len(edit.changes) == len(tokens(text))


@pytest.mark.parametrize("cap", [3, 10, 100])
def test_queries_are_counted_and_capped(cap):
    guide = WordModel({}, intercept=2)
    edit = edit_of("word " * 40, guide, Rules(max_queries=cap))
    assert edit.queries == sum(map(len, guide.calls)) <= cap
    assert edit.changes


def test_text_that_the_guide_passes_gets_one_edit_and_a_mark():
    edit = edit_of("a dull day", WordModel({"dull": 0.5}))
    assert (replaced(edit), edit.already_harmless, edit.flipped) == (["dull"], True, False)


def test_guide_without_a_flagged_class_is_moved_off_its_own_prediction():
    guide = WordModel({"gloomy": -3}, intercept=1, scheme=LabelScheme(("sad", "glad")))
    edit = edit_of("a gloomy day", guide)
    assert (replaced(edit), edit.flipped) == (["gloomy"], True)


def test_no_query_or_edit_splits_an_emoji():
    guide = WordModel({DOCTOR: 3})
    edit = edit_of(f"you{DOCTOR}❤️ there", guide)
    assert replaced(edit) == [DOCTOR]
    asked = {token for call in guide.calls for text in call for token in tokens(text)}
    assert asked <= {"you", DOCTOR, "❤️", "there", *WORDS}


def test_text_around_an_edit_is_left_as_written():
    edit = edit_of("Such  a\ngrim DAY!", WordModel({"grim": 3}), words=["spoon"])
    assert edit.edited == "Such  a\nspoon DAY!"


@pytest.mark.parametrize("text", ["well!done", "@name_!_x", "नमस्ते!जी", "a!@name", "#!a", "a'!'b"])
def test_replacement_does_not_fuse_with_its_neighbours(text):
    edit = edit_of(text, WordModel({"!": 3}), words=["spoon"])
    assert tokens(edit.edited) == ["spoon" if token == "!" else token for token in tokens(text)]


def test_token_is_not_replaced_by_itself():
    edit = edit_of("Grim", WordModel({}, intercept=2), ONE_TOKEN, ["grim"] * 99 + ["spoon"])
    assert edit.edited == "spoon"
