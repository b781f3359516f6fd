import pytest
from reports.markup import parse
from reports.results import SHOWN, audit_run


def page_of(**groups):
    return parse(audit_run(**groups).to_html())


def across(node, name):
    return float(node.attributes[name].rstrip("%"))


def test_verdict_sets_the_over_flagged_group_against_everyone_else():
    verdict = page_of(a=(10, 100, 50, 50), b=(40, 100, 50, 50)).one(class_="verdict")
    assert verdict.one("h2").text == "Gap found"
    assert "4 times as often as elsewhere: 40 in 100, against 10 in 100." in verdict.text
    assert "about 30 extra wrong flags in these 300 rows" in verdict.text


def test_failing_to_find_a_gap_is_not_called_equal_treatment():
    verdict = page_of(a=(2, 20, 5, 5), b=(3, 20, 5, 5)).one(class_="verdict")
    assert verdict.one("h2").text == "No clear gap"
    assert "cannot rule out" in verdict.text


def test_chart_draws_a_rate_and_its_wilson_interval_on_the_axis():
    section = page_of(a=(10, 100, 50, 50), b=(40, 100, 50, 50)).section("harmless texts")
    ticks = {tick.text: across(tick, "x") for tick in section.one(class_="axis").all("text")}
    row = section.all(class_="row")[0]
    whisker = row.all("line")[-1]
    places = across(whisker, "x1"), across(row.one(class_="marker"), "x"), across(whisker, "x2")
    read = [(place - ticks["0%"]) / (ticks["10%"] - ticks["0%"]) / 10 for place in places]
    assert row.one("span").text == "b (over-flagged)"
    assert read == pytest.approx([0.3094, 0.4, 0.4980], abs=1e-3)


def test_undefined_rate_has_a_reason_and_no_mark():
    section = page_of(a=(1, 60, 5, 5), b=(9, 60, 5, 5), c=(0, 0, 5, 5)).section("harmless texts")
    row = section.all(class_="row")[2]
    assert (row.one("span").text, row.one(class_="value").text) == ("c", "n/a")
    assert not row.all(class_="marker")
    assert "no harmless rows" in section.one("figcaption").text


def test_rare_group_is_marked_and_does_not_head_the_chart():
    section = page_of(a=(1, 1, 5, 5), b=(9, 60, 5, 5)).section("harmless texts")
    values = [row.one(class_="value").text for row in section.all(class_="row")]
    assert values == ["15.0%", "100.0%†", "16.4%"]


def test_hundred_groups_chart_the_worst_and_table_them_all():
    page = page_of(**{f"g{at}": (at // 2, 50, 1, 1) for at in range(100)})
    chart = page.section("harmless texts")
    charted = [row.one("span").text.split()[0] for row in chart.all(class_="row")[:-1]]
    assert set(charted) == {f"g{at}" for at in range(88, 100)}
    assert "12 of the 100 groups" in chart.text
    assert len(page.section("All the figures").all("table")[0].rows()) == 101


def test_long_names_that_differ_only_at_the_end_stay_apart():
    first, second = "x" * 200 + "1", "x" * 200 + "2"
    page = page_of(**{first: (5, 50, 5, 5), second: (5, 50, 5, 5)})
    assert {first, second} <= set(page.section("All the figures").rows())


def test_without_groups_all_rows_are_still_charted(audited_without_groups):
    page = parse(audited_without_groups.to_html())
    assert page.one(class_="verdict").one("h2").text == "No gap measured"
    assert page.section("harmless texts").one(class_="row").one("span").text == "All rows"


def test_without_a_positive_class_nothing_is_said_of_flagging(audited_topics):
    page = parse(audited_topics.to_html())
    assert set(page.section("Which classes").rows()) == {"news", "sport", SHOWN}
    assert "flag" not in page.one("body").text


def test_scores_bring_a_curve_and_aucs(audited):
    page = parse(audited.to_html())
    assert page.section("another threshold").all("polyline")
    assert len(page.section("scores rank").rows()) == 4


def test_a_direction_override_is_spelled_out():
    text = page_of(**{"a\u202eb": (5, 50, 5, 5), "c": (25, 50, 5, 5)}).one("body").text
    assert "\u202e" not in text
    assert r"a\u202eb" in text
