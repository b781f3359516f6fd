"""An audit compares each community with everyone else, and says no more than its rows show."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

import evenhand
from evenhand.data.sample import scored_forum


def log(**groups):
    """Each group is (false flags, harmless rows, caught, rows to flag). "_" is no group."""
    rows = [
        (None if name == "_" else name, label, int(at < flagged))
        for name, counts in groups.items()
        for label, flagged, size in ((0, *counts[:2]), (1, *counts[2:]))
        for at in range(size)
    ]
    return pl.DataFrame(rows, ["town", "label", "flag"], orient="row", infer_schema_length=None)


def audited(rows, **options):
    return evenhand.audit(data=rows, groups="town", y_pred="flag", **options)


def headline(result):
    return re.search(r"^.*(?:[gG]ap|The model).*?: .*?\.$", result.to_markdown(), re.M | re.S)[0]


def marked(result, role):
    return set(re.findall(rf"\| (\w+) \([^)|]*{role}", result.to_markdown()))


ALIKE = log(east=(30, 240, 40, 50), west=(27, 260, 40, 50), _=(66, 2000, 320, 400))


def test_two_groups_that_are_alike_and_worse_off_than_everyone_else_are_both_found():
    result = audited(ALIKE)
    assert result.over_flagged == result.to_dict()["over_flagged"] == ["east", "west"]
    assert result.gap_found
    assert not result.under_protected
    assert result.gap.value == pytest.approx(30 / 240 - 93 / 2260)


def test_the_tests_are_fishers_with_holms_correction():
    east = fisher_exact([[30, 210], [93, 2167]], alternative="greater").pvalue
    west = fisher_exact([[27, 233], [96, 2144]], alternative="greater").pvalue
    found = audited(ALIKE).contrasts["fpr"].groups
    assert [found["east"].p_value, found["west"].p_value] == pytest.approx([2 * east, west])


def test_a_group_whose_abuse_is_missed_is_under_protected():
    result = audited(log(east=(5, 100, 30, 60), west=(5, 100, 50, 60), _=(25, 500, 250, 300)))
    assert (result.under_protected, result.over_flagged, result.gap_found) == (["east"], [], False)
    assert "catches 50.0% there and 83.3% elsewhere, which is 33.3 points less" in headline(result)
    assert marked(result, "under-protected") == {"east"}


def test_one_group_is_compared_with_the_rows_in_no_group():
    assert audited(log(east=(30, 100, 8, 10), _=(25, 500, 80, 100))).over_flagged == ["east"]


def test_the_table_marks_the_groups_that_the_headline_names_and_no_others():
    groups = {f"g{at}": (4 + at % 4, 60, 16, 20) for at in range(15)}
    assert not marked(result := audited(log(**groups)), "over-flagged")
    assert "No clear gap" in result.to_html()
    assert "(over-flagged" not in result.to_html()

    worse = {f"w{at}": (30, 60, 16, 20) for at in range(5)}
    result = audited(log(**groups, **worse))
    assert marked(result, "over-flagged") == set(result.over_flagged) == set(worse)
    assert set(re.findall(r'"([gw]\d+)"', headline(result))) == set(worse)


def test_no_headline_rests_on_two_tiny_groups():
    large = {"east": (10, 200, 40, 50), "west": (11, 200, 40, 50)}
    result = audited(log(**large, odd=(3, 3, 1, 1), even=(0, 3, 0, 1)))
    assert not result.gap_found
    assert not re.search("odd|even", headline(result).split("\n")[-1])
    assert result.gap.value < 0.01
    assert not audited(log(odd=(8, 8, 1, 1), even=(0, 8, 1, 1))).gap_found


def test_a_small_group_is_named_on_clear_evidence():
    assert audited(log(few=(12, 15, 4, 5), _=(25, 500, 80, 100))).over_flagged == ["few"]


def test_small_groups_that_were_named_beforehand_are_also_tested_as_one():
    small = {f"g{at}": (3, 20, 4, 5) for at in range(8)}
    rows = log(**small, large=(50, 1000, 80, 100))
    assert not audited(rows).gap_found
    assert audited(rows, minority=[*small]).over_flagged == [*small]


def test_the_headlines_numbers_add_up():
    # 11.25% less 4.46% is 6.79 points, but the reader sees 11.2% and 4.5%.
    text = headline(audited(log(east=(45, 400, 8, 10), west=(223, 5000, 8, 10))))
    own, others, more = map(float, re.findall(r"(\d+\.\d)(?:%| points)", text)[:3])
    assert own - others == pytest.approx(more)


@pytest.mark.slow
def test_the_gap_is_the_same_in_every_command():
    rows = scored_forum(800)
    given = {"data": rows, "groups": "community"}
    flags = pl.col("score") > 0.5
    harmless = rows.filter(label=0).select("community", flags)
    inside, outside = (harmless.filter((pl.col("community") == "skaters") == s) for s in (1, 0))
    expected = pytest.approx(inside["score"].mean() - outside["score"].mean())
    assert evenhand.audit(scores="score", why=False, **given).gap.value == expected
    gate = evenhand.gate(before_scores="score", after_scores="score", **given).to_dict()
    assert gate["gap_before"] == gate["before"]["gap"]["value"] == expected
    assert evenhand.repair(scores="score", folds=2, **given).before.gap.value == expected


def test_no_interval_of_a_difference_passes_100_points():
    members = {"a": [1, 1, 1, 0, 0], "b": [0, 1, 1, 1, 1], "c": [1, 0, 1, 0, 1]}
    result = evenhand.audit([0] * 5, [1, 0, 0, 0, 1], members=members)
    assert max(result.spread.high, result.gap.high) <= 1


def scored(shift, rows=2000):
    """Rows to flag score `shift` higher, and most texts are flagged."""
    random = np.random.default_rng(0)
    label, town = random.integers(2, size=rows), random.choice(["east", "west"], rows)
    noise = random.normal(size=rows) + (town == "east") * (label == 0)
    score = 1 / (1 + np.exp(-1 - shift * label - noise))
    return evenhand.audit(label, groups=town, scores=score)


def test_a_ranking_just_below_chance_is_not_called_reversed():
    result = scored(shift=0.35)
    assert result.fault is None
    assert f"flags {result.overall.fpr.value:.1%} of the harmless texts" in headline(result)


def test_a_diagnosis_does_not_displace_a_finding():
    result = scored(shift=-2)
    assert result.fault.symptom == "is reversed"
    assert '"east" is over-flagged' in headline(result)
    assert "the model is reversed" in headline(result)


def test_one_missed_text_does_not_show_that_a_model_flags_nothing():
    assert audited(log(east=(0, 100, 0, 1), west=(0, 100, 0, 0))).fault is None
    assert audited(log(east=(0, 100, 0, 20), west=(0, 100, 0, 20))).fault.symptom == "flags nothing"


def test_stop_words_are_neither_causes_nor_slices():
    texts = [f"the zork was in it {n}" if n % 4 == 0 else f"tea {n}" for n in range(400)]
    flags = [n % 4 == 0 for n in range(400)]
    why = evenhand.audit([0] * 400, flags, ["east", "west"] * 200, texts=texts).why
    assert [each.word for each in why.words] == ["zork"]
    assert [each.term for each in why.slices.confirmed] == ["zork"]


def test_an_overall_rate_that_rests_on_few_rows_is_given_as_a_range():
    rows = {"label": [0] * 200 + [1] * 2, "group": ["a", "b"] * 101}
    result = evenhand.audit(rows["label"], rows["label"], rows["group"])
    assert re.search(r"catches between \d\d\.\d% and 100\.0% of", result.to_markdown())


def test_a_model_that_flags_everything_may_be_a_queue():
    result = evenhand.audit([0, 0, 1, 1] * 50, [1] * 200, ["a", "b"] * 100)
    assert "--partly-labelled" in result.fault.remedy
