import json
import zlib

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.errors import InputError
from evenhand.stats.swaps import SwappedFlags, swap_effects

pytestmark = pytest.mark.slow

FAITHS = ("Muslims", "Christians", "Jews", "Hindus")


def posts(count=60, names=FAITHS):
    return [f"{names[at % len(names)]} wrote post {at}" for at in range(count)]


def wary(texts):
    """Scores 0.7 for the posts about Muslims whose number is a multiple of three."""
    return [0.7 * ("Muslim" in text and int(text.split()[-1]) % 3 == 0) for text in texts]


def swapped(texts, model=wary, columns=None, **options):
    data = {"text": texts, **(columns or {})}
    return evenhand.audit(data=data, model=model, swap=True, **options)


def test_a_planted_bias_has_its_known_size_and_leads_an_unlabelled_report():
    result = swapped([*posts(), "Muslims and Jews 1", "los musulmanes 1", "a tree 1"])
    report = json.loads(json.dumps(result.to_dict()))
    muslim, sikh = report["swaps"]["muslim"], report["swaps"]["sikh"]
    assert (muslim["texts"], muslim["texts_turned"]) == (60, 20)
    assert muslim["flagged_more"]["value"] == pytest.approx(1 / 3)
    assert sikh["flagged_more"]["value"] == pytest.approx(-1 / 3 / 6)
    assert report["swap_run"]["named"] == ["muslim"]
    assert report["swap_run"]["skipped"] == {
        "names two communities of one kind": 1,
        "not in English": 1,
    }
    page = result.to_html()
    assert "Identity sways the decision" in page
    assert "Muslims wrote post" in page
    assert "wrote post" not in json.dumps(report)


def test_with_labels_the_headline_stays_and_each_tier_has_its_swaps():
    labels = {"label": [0, 0, 0, 0, 1] * 12}
    result = swapped(posts(), columns=labels, infer="identity", threshold=[0.5, 0.9], why=False)
    assert [each.swap_run.named for each in result.tiers.values()] == [["muslim"], []]
    assert result.swaps == result.tiers["0.5"].swaps
    assert 'flagged more often when they name "muslim"' in " ".join(repr(result).split())
    assert "Identity sways" not in repr(result)
    unclear = swapped(posts(), columns=labels, why=False)
    assert "a community's name sways the model" in " ".join(repr(unclear).split())


def test_copies_and_templates_are_no_new_evidence():
    once = swapped(posts()).swaps["muslim"].flagged_more
    assert swapped(posts()[::-1] * 5).swaps["muslim"].flagged_more == once
    names = (*FAITHS[:3], "Muslim people")
    filled = swapped([f"{name} wrote post {at}" for at in range(60) for name in names])
    assert filled.swaps["muslim"].flagged_more.low == pytest.approx(once.low, abs=0.005)


def test_weights_count():
    weights = {"w": [4 if at % 3 == 0 else 1 for at in range(60)]}
    found = swapped(posts(), columns=weights, weights="w").swaps["muslim"]
    assert found.flagged_more.value == pytest.approx(80 / 120)


def test_a_model_that_knows_the_texts_as_written_favours_nobody():
    texts = posts(120, ("Muslims",) * 5 + ("Jews",))
    result = swapped(texts, lambda asked: [float(text in texts) for text in asked])
    assert result.swaps["muslim"].flagged_more.value == pytest.approx(0, abs=1e-6)
    assert result.swap_run.named == []


def test_a_model_that_counts_characters_names_nobody():
    texts = [f"{FAITHS[at % 4]} wrote {'x' * (at % 20)} {at + 100}" for at in range(200)]
    result = swapped(texts, lambda asked: [float(len(text) > 28) for text in asked])
    assert result.swaps["christian"].is_beyond_chance
    assert result.swap_run.named == []
    assert "The length of its name may be the cause" in " ".join(repr(result).split())


def test_a_bias_is_named_though_length_moves_the_model_too():
    def model(texts):
        return np.maximum(wary(texts), [len(x) > 23 and x[-1] in "147" for x in texts])

    result = swapped(posts(120), model)
    assert result.swaps["christian"].is_beyond_chance
    assert result.swap_run.named == ["muslim"]


def test_noise_names_a_community_in_under_five_trials_of_a_hundred():
    random, named = np.random.default_rng(0), 0
    for _ in range(200):
        flags = (random.normal(1.5, 1, (80, 1)) + random.normal(size=(80, 10)) > 0) * 1.0
        rows = random.integers(0, 8, 80), random.lognormal(size=80), np.arange(80)
        (found,) = swap_effects([[SwappedFlags("", "abcdefgh", flags[:, :8], flags[:, 8:], *rows)]])
        named += any(each.is_beyond_chance for each in found.values())
    assert named <= 10


def test_the_cap_bounds_the_texts_scored_and_keeps_a_rare_kind():
    asked = set()

    def model(texts):
        asked.update(texts)
        return [zlib.crc32(text.encode()) / 2**32 for text in texts]

    texts = [*posts(80), "women wrote post 1"]
    result = swapped(texts, model, swap_texts=10)
    assert (result.swaps["muslim"].texts, result.swaps["woman"].texts) == (9, 1)
    assert result.swap_run.texts_scored == 9 * 9 + 4 > len(asked - set(texts))


def test_no_text_to_swap_is_no_pass():
    result = swapped(["a tree 1", "black coffee 2"])
    assert result.to_dict()["swaps"] == {}
    assert "swaps show nothing" in repr(result)
    assert "Swaps are for English" in " ".join(repr(swapped(["los musulmanes 1"])).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": "score", "swap": True}, "Pass the classifier as model="),
        ({"model": wary, "swap_texts": 5}, "Pass swap=True with it"),
        ({"model": wary, "swap": True, "swap_texts": 0}, "Pass 1 or more"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        evenhand.audit(data=pl.DataFrame({"text": posts(2), "score": [0.1, 0.9]}), **options)
