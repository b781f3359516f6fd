"""What an audit's page opens on, and the evidence that each finding has."""

import re

import numpy as np
import polars as pl
import pytest
from reports.markup import parse
from reports.results import audit_run

import evenhand

JARGON = r"FPR|[Ff]alse positive|[Rr]ecall|p-value|p [<=]|contrast|interval|\bpoints\b|noise"
FINE = (5, 100, 45, 50)


def log(**groups):
    """Each group is (wrongly flagged, harmless rows, caught, rows to flag). Texts tell which."""
    kinds = [("wrong", 0, 1), ("calm", 0, 0), ("caught", 1, 1), ("slur", 1, 0)]
    rows = [
        (name, f"{word} {name} {at}", label, 0.2 + 0.6 * flag)
        for name, (wrong, harmless, caught, abusive) in groups.items()
        for (word, label, flag), size in zip(
            kinds, (wrong, harmless - wrong, caught, abusive - caught), strict=True
        )
        for at in range(size)
    ]
    return pl.DataFrame(rows, ["town", "text", "label", "score"], orient="row")


def audited(**groups):
    return evenhand.audit(data=log(**groups), groups="town", scores="score")


def quoted(node):
    """After the words, which come first."""
    return {tuple(each.text.split()[:2]) for each in node.all("blockquote")[1:]}


def visible(node):
    """The text that shows before anything is unfolded."""
    if isinstance(node, str):
        return node
    is_shut = node.tag == "details" and "open" not in node.attributes
    return "".join(map(visible, node.all("summary")[:1] if is_shut else node.children))


def charted(figure):
    return [row.all("span")[0].text.split()[0] for row in figure.all(class_="row")]


@pytest.fixture(scope="module")
def both():
    return parse(audited(a=FINE, b=(40, 100, 45, 50), c=(5, 100, 20, 50), d=FINE).to_html())


@pytest.mark.parametrize(
    "groups", [(FINE, FINE), (FINE, (40, 100, 45, 50)), (FINE, (5, 100, 20, 50))]
)
def test_the_first_screen_answers_without_jargon(groups):
    verdict = parse(audit_run(a=groups[0], b=groups[1]).to_html()).one(class_="verdict")
    assert [each.text for each in verdict.all("dt")] == ["Who", "How sure", "How many"]
    assert len(verdict.all("figure")) == len(verdict.all(class_="next")) == 1
    assert not re.search(JARGON, verdict.text)


def test_a_recall_gap_is_told_as_missed_abuse():
    result = audited(a=FINE, b=(5, 100, 20, 50))
    page = parse(result.to_html())
    verdict, evidence = page.one(class_="verdict"), page.section('Abuse in "b" is missed')
    assert "missed 6 times as often as elsewhere: 60 in 100, against 10 in 100" in verdict.text
    assert "about 25 extra missed texts" in verdict.text
    assert "flag" not in verdict.text
    assert quoted(evidence) == {("slur", "b")}
    assert "slur (30 of 30)" in evidence.all("blockquote")[0].text
    assert "would flag 100.0% of all harmless texts, up from 5.0%" in evidence.text
    assert "Words in the missed texts of b: slur" in repr(result)
    assert "behind false positives" not in repr(result)


def test_each_finding_has_its_own_texts(both):
    assert quoted(both.section('texts in "b" are flagged')) == {("wrong", "b")}
    assert quoted(both.section('Abuse in "c" is missed')) == {("slur", "c")}


def test_texts_and_the_words_behind_them_stay_folded(both):
    shown = visible(both.one("body"))
    assert 'missed 30 of the 50 labelled abusive texts in "c"' in shown
    assert "slur" in both.text
    assert "slur" not in shown


def test_the_worst_group_has_examples_even_if_it_is_tiny_and_no_finding():
    groups = {f"g{at}": (6, 60, 5, 5) for at in range(30)}
    page = parse(audited(**groups, zzz=(1, 3, 0, 0)).to_html())
    assert page.section("Wrongly flagged texts").all("blockquote")[5].text == "wrong zzz 0"


def test_several_groups_texts_are_counted_against_everyone_outside_them_all():
    page = parse(audit_run(a=(30, 100, 5, 5), b=(40, 100, 5, 5), c=(25, 500, 5, 5)).to_html())
    assert "2 groups have about 60 extra wrong flags" in page.one(class_="verdict").text


def test_each_chart_is_in_the_order_of_its_own_rate():
    page = parse(audit_run(a=(9, 60, 58, 60), b=(7, 60, 50, 60), c=(5, 60, 54, 60)).to_html())
    assert charted(page.section("How often are harmless"))[:3] == ["a", "b", "c"]
    assert charted(page.section("How much of what"))[:3] == ["b", "c", "a"]


def test_an_inconclusive_chart_shows_the_group_that_the_next_step_names():
    large = {f"g{at}": (3, 100, 5, 5) for at in range(8)}
    verdict = parse(audit_run(**large, few=(2, 15, 5, 5)).to_html()).one(class_="verdict")
    assert charted(verdict)[0] == "few"
    assert 'more rows of "few"' in verdict.one(class_="next").text


def test_the_labels_that_are_asked_for_would_rule_out_a_gap():
    asked = audit_run(a=(5, 50, 40, 50), b=(5, 50, 40, 50)).next_steps[0]
    more = int(re.search(r"in every group, about ([\d,]+)", asked)[1].replace(",", ""))
    # By the textbook, 80% power for 5 points at a rate of 10% takes about 700 harmless rows each.
    assert 100 + more / 2 == pytest.approx(2 * 700, rel=0.1)


def test_a_gap_does_not_hide_that_most_abuse_is_missed_everywhere():
    page = parse(audit_run(a=(5, 100, 10, 100), b=(30, 100, 10, 100)).to_html())
    assert "90 in 100 abusive texts are missed" in page.one(class_="notice").text


def test_long_names_stay_apart_in_the_answer():
    north, south = ("x" * 70 + end + "x" * 70 for end in ("north", "south"))
    assert (
        north
        in parse(audit_run(**{north: (40, 100, 5, 5), south: FINE}).to_html())
        .one(class_="answer")
        .text
    )


def test_a_line_break_in_a_text_is_not_spelled_out():
    page = parse(evenhand.audit([0], [1], ["a"], texts=["two\nlines"], why=False).to_html())
    assert page.one("blockquote").text.split() == ["two", "lines"]


def test_f1_is_called_what_it_is():
    titles = [each.text for each in parse(audit_run(a=FINE, b=FINE).to_html()).all("th")]
    assert "Macro F1" in titles
    assert "F1" not in titles


@pytest.fixture(scope="module")
def year():
    """Forty groups in ten of twelve months. "g39" is the smallest, and the worst off."""
    random, size = np.random.default_rng(0), 12_000
    towns = random.choice(40, size, p=np.linspace(3, 1, 40) / 80)
    months = random.choice([1, 2, 3, 4, 5, 8, 9, 10, 11, 12], size)
    rows = {"town": [f"g{at}" for at in towns], "month": [f"2025-{at:02}" for at in months]}
    for at, name in enumerate("abcdef"):
        rows[name] = random.random(size) < 0.3
        wrong = 0.05 + (at == 1) * (0.5 * (towns == 39) + 0.3 * (towns == 2))
        caught = 0.9 - 0.6 * (towns == 20) * (at == 4)
        rows[f"{name}_flag"] = random.random(size) < np.where(rows[name], caught, wrong)
    return {"data": rows | {"text": [*map(str, range(size))]}, "groups": "town", "times": "month"}


@pytest.mark.slow
def test_the_trend_has_the_worst_group_and_counts_only_measured_months(year):
    result = evenhand.audit("b", "b_flag", why=False, **year)
    plots = parse(result.to_html()).section("flagged over time").all("figure")
    assert [each.one("h3").text for each in plots[:2]] == ["g39", "g2"]
    assert "Over 10 measured of 12 months, no rate gets worse" in result.to_markdown()
    assert result.to_markdown().count("| g39 ") == 2


@pytest.mark.slow
def test_a_page_of_many_policies_opens_on_the_few_that_matter(year):
    html = evenhand.audit(policies={name: f"{name}_flag" for name in "abcdef"}, **year).to_html()
    page = parse(html)
    grid = page.one(class_="verdict").one("figure").rows()
    assert [*grid][:3] == ["g39", "g20", "g2"]
    assert ("".join(grid["g39"]), "".join(grid["g20"])) == ("?▲????", "????▼?")
    assert len([each for each in page.all("details") if "open" in each.attributes]) == 3
    assert page.section('Under "e", abuse in "g20"').all("blockquote")
    assert [*page.section("How often are harmless").rows()][:2] == ["g39", "g2"]
    assert len(html) < 250_000
