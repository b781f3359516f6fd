from dataclasses import replace

import pytest
from reports.markup import parse
from reports.results import with_comparison

from evenhand.stats.intervals import Estimate
from evenhand.workflows.compare.summary import Change, MethodSummary


def plot_of(comparison):
    return parse(comparison.to_html()).section("smaller gap cost").one("figure")


def with_first(comparison, **changes):
    first, *others = comparison.comparison.methods
    return with_comparison(comparison, methods=[replace(first, **changes), *others])


def test_controls_have_a_shape_of_their_own(compared):
    marks = [path for path in plot_of(compared).all("path") if path.all("title")]
    shapes = {path.text: path.attributes["d"] for path in marks}
    assert shapes["threshold"] == shapes["raw-false-positives"] != shapes["preferential-sampling"]


def test_cost_is_recall_or_else_accuracy(compared, compared_topics):
    assert plot_of(compared).one("h3").text == "The gap against recall"
    assert plot_of(compared_topics).one("h3").text == "The gap against accuracy"


@pytest.mark.parametrize(
    ("beats", "words"),
    [(True, "it beats simply moving"), (False, "no lead over simply moving the threshold")],
)
def test_improvement_is_set_against_the_threshold(compared, beats, words):
    improved = with_first(compared, outcome="improved", beats_threshold=beats)
    verdict = parse(improved.to_html()).one(class_="verdict")
    assert verdict.one("h2").text == "1 of 1 method improved"
    assert words in verdict.text


def test_control_that_improves_is_not_a_win_for_the_methods(compared):
    methods = [
        replace(method, outcome="improved" if method.is_control else "inconclusive")
        for method in compared.comparison.methods
    ]
    verdict = parse(with_comparison(compared, methods=methods).to_html()).one(class_="verdict")
    assert verdict.one("h2").text == "No clear improvement"


def test_the_first_chart_draws_no_change_of_more_than_100_in_100(compared):
    wide = with_first(compared, worst_fpr=Change(0.3, 0.2, Estimate(-0.1, -4.1, 3.9)))
    ticks = parse(wide.to_html()).one(class_="verdict").one(class_="axis").all("text")
    assert max(abs(float(each.text.replace("−", "-"))) for each in ticks) == 100


def test_one_run_draws_no_intervals(compared, compared_topics):
    assert parse(compared.to_html()).all(class_="intervals")
    assert not parse(compared_topics.to_html()).all(class_="intervals")


def test_failed_method_is_listed_with_its_error(compared_topics):
    runs, error = parse(compared_topics.to_html()).section("failed").rows()["cda-label"]
    assert runs == "1 of 1"
    assert "needs a class that means flagged" in error


def test_page_is_written_when_every_method_failed(compared):
    failed = [MethodSummary("smote", False, 0, {0: "Out of memory"})]
    page = parse(with_comparison(compared, methods=failed).to_html())
    assert page.one(class_="verdict").one("h2").text == "No results"
    assert "Out of memory" in page.section("failed").text
