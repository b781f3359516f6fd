from dataclasses import replace

import pytest
from reports.markup import parse
from reports.results import judged, with_run

import evenhand
from evenhand.data.sample import scored_forum
from evenhand.methods.base import Edit

BEFORE = {"a": (80, 200, 180, 200), "b": (20, 200, 180, 200)}
FIXED = BEFORE | {"a": (30, 200, 180, 200)}
HARMED = BEFORE | {"a": (30, 200, 100, 200)}


def page_of(run, after, before=BEFORE, kept=""):
    return parse(judged(run, before, after, kept).to_html())


def edits_of(run, *edits):
    page = parse(with_run(run, result=replace(run.run.result, edits=list(edits))).to_html())
    return page.section("What the method did").all("blockquote")


def edit(text, *changes):
    return Edit(1, text, "", list(changes), flipped=True, already_harmless=False, queries=3)


@pytest.mark.parametrize(
    ("after", "label", "words", "verdict"),
    [
        (FIXED, "Ready to ship", '"a": 15 in 100, down from 40 in 100.', "improved"),
        (HARMED, "Do not ship", "50 in 100, up from 10 in 100. No model was written.", "harmful"),
        (
            BEFORE | {"a": (79, 200, 180, 200)},
            "Do not ship yet",
            "not shown to help",
            "inconclusive",
        ),
    ],
)
def test_the_answer_follows_the_verdict(debiased, after, label, words, verdict):
    result = judged(debiased, BEFORE, after)
    page, report = parse(result.to_html()), result.to_dict()
    assert page.one(class_="verdict").one("h2").text == label
    assert (report["ships"], report["has_model"]) == (
        label == "Ready to ship",
        label != "Do not ship",
    )
    assert words in page.one(class_="answer").text
    assert f"The verdict is {verdict.capitalize()}" in page.text


def test_an_improvement_that_may_do_harm_is_not_ready_to_ship(debiased):
    rare = {"c": (0, 5, 5, 5)}
    result = judged(debiased, BEFORE | rare, FIXED | rare)
    verdict = parse(result.to_html()).one(class_="verdict")
    assert (result.verdict.outcome, result.has_model, result.ships) == ("improved", True, False)
    assert verdict.one("h2").text == "Do not ship yet"
    assert verdict.one(class_="next").one("p").text.startswith("Ship it only if it passes")
    assert 'Too small to check: "c"' in verdict.text


def test_rates_come_before_after_and_under_the_control(debiased):
    section = page_of(debiased, FIXED).section("How often are harmless")
    cells = ["40.0% (33.5 to 46.9)", "15.0% (10.7 to 20.6)", "40.0% (33.5 to 46.9)", "200"]
    assert section.rows()["a"] == cells
    charted = section.all(class_="row")[0].all(class_="value")
    assert [value.text for value in charted] == ["40.0%", "15.0%", "40.0%"]


def test_models_differ_in_shape_as_well_as_colour(debiased):
    legend = page_of(debiased, FIXED).section("How often are harmless").one(class_="legend")
    assert len({path.attributes["d"] for path in legend.all("path")}) == 3


def test_broken_limits_are_set_apart(debiased):
    broken = page_of(debiased, HARMED).section("Every limit").all("table")[0].rows()
    assert broken["Recall, a"] == ["✗ broken, beyond noise", "90.0%", "50.0%", "81.0%"]
    assert set(broken) == {"Recall, a", "Macro F1, a", "Recall, all rows"}


def test_harmed_group_is_charted_however_well_it_was_served(debiased):
    before = {f"g{at}": (30 - at, 60, 60, 60) for at in range(20)}
    page = page_of(debiased, before | {"g19": (11, 60, 20, 60)}, before)
    assert "g19" in [row.one("span").text for row in page.section("is caught").all(class_="row")]


def test_kept_baseline_is_shown_once(debiased):
    page = page_of(debiased, BEFORE, kept="The baseline was kept: nothing helped.")
    assert '"a" stays worst off, with 40 in 100' in page.one(class_="verdict").text
    assert "nothing helped" in page.text
    assert "New model" not in page.text
    assert page.section("How often are harmless").rows()["b"] == ["10.0% (6.6 to 14.9)", "200"]


@pytest.mark.slow
def test_repair_lists_the_candidates_that_it_tried():
    result = evenhand.repair(data=scored_forum(400), groups="community", scores="score")
    tried = [each["name"] for each in result.to_dict()["diagnostics"]["search"]["candidates"]]
    assert list(parse(result.to_html()).section("What was tried").rows()) == ["Baseline", *tried]


def test_curve_carries_both_models_and_the_control(debiased):
    figure = parse(debiased.to_html()).section("moving the threshold").all("figure")[0]
    assert len(figure.all("polyline")) == 2
    marks = [title.text for title in figure.all("title")]
    assert marks == ["Baseline", "New model", "Threshold control"]


def test_without_a_positive_class_there_is_no_threshold(debiased_topics):
    page = parse(debiased_topics.to_html())
    assert "threshold" not in page.one("body").text.lower()
    assert "Accuracy, all rows" in page.section("Every limit").rows()


def test_every_text_is_folded_behind_a_content_warning(debiased):
    page = parse(debiased.to_html())
    folds = page.all("details", "quotes")
    assert len(folds) >= 2
    assert all("open" not in fold.attributes for fold in folds)
    assert all(fold.one("summary").text.startswith("Content warning") for fold in folds)
    assert sum(len(fold.all("blockquote")) for fold in folds) == len(page.all("blockquote"))


def test_edit_marks_old_and_new_words(debiased):
    (quote,) = edits_of(debiased, edit("a bold red hat", (11, 14, "<u>"), (2, 6, "calm")))
    assert [word.text for word in quote.all("del")] == ["bold", "hat"]
    assert [word.text for word in quote.all("ins")] == ["calm", "<u>"]
    assert quote.text == "a boldcalm red hat<u>"


def test_long_text_is_cut_round_its_edit_between_whole_emoji(debiased):
    doctor = "👩🏽\u200d⚕️"
    text = doctor * 5000 + "bold"
    (quote,) = edits_of(debiased, edit(text, (len(text) - 4, len(text), "calm")))
    assert quote.text == f"{doctor * 80} [4,840 characters left out] {doctor * 80}boldcalm"
