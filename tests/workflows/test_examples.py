"""The scan keeps some of every group's mistakes, whatever else the file holds."""

import polars as pl
import pytest

import evenhand


def texts_of(result, group):
    kept = result.mistakes
    return {
        text for text, is_in in zip(kept.texts, kept.groups.in_any([group]), strict=True) if is_in
    }


@pytest.mark.slow
def test_a_tiny_group_keeps_its_mistakes_among_more_texts_than_the_sample_holds():
    row = pl.int_range(200_000)
    log = pl.select(text=row.cast(pl.String), label=0, pred=(row < 5) | (row % 90 == 89))
    log = log.with_columns(town=pl.when(row < 12).then(pl.lit("tiny")).otherwise(pl.lit("vast")))
    result = evenhand.audit(data=log, y_pred="pred", groups="town", texts="text", why=False)
    assert len(result.sample) < log.height
    assert texts_of(result, "tiny") == set("01234")


def test_a_group_keeps_a_text_that_another_group_had_first():
    log = {"text": ["hello"] * 2, "label": [0, 0], "pred": [1, 1], "town": ["a", "b"]}
    assert texts_of(evenhand.audit(data=log, y_pred="pred", groups="town"), "b") == {"hello"}


def test_each_policy_and_tier_keeps_its_own_mistakes():
    log = {"text": ["x", "y", "z"], "town": ["a"] * 3, "score": [0.6, 0.95, 0.1]}
    log |= {"hate": [0, 0, 0], "spam": [1, 1, 1]}
    policies = {"hate": "score@0.5@0.9", "spam": "score"}
    hate, spam = evenhand.audit(data=log, groups="town", policies=policies).policies.values()
    found = [texts_of(each, "a") for each in (hate, hate.tiers["0.9"], spam)]
    assert found == [{"x", "y"}, {"y"}, {"z"}]


@pytest.mark.slow
def test_thousands_of_combinations_keep_few_texts_and_lose_no_group():
    row, names = pl.int_range(22_000), [f"m{at}" for at in range(13)]
    members = {name: row // 2**at % 2 for at, name in enumerate(names)}
    log = pl.select(text=row.cast(pl.String), label=0, pred=1, rare=row == 77, **members)
    options = {"members": [*names, "rare"], "texts": "text", "why": False}
    result = evenhand.audit(data=log, y_pred="pred", **options)
    assert texts_of(result, "rare") == {"77"}
    assert len(result.mistakes) <= 5 * 15
