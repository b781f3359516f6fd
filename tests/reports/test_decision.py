"""The first screen of a gate or a repair: ship or not, who is worse off, and how many texts."""

import re

import numpy as np
import polars as pl
import pytest
from reports.markup import parse
from workflows.gated import SCORES, agreeing, gate, rows

import evenhand
from evenhand.data.sample import scored_forum

EVEN = [*agreeing("a", 1000), *agreeing("b", 1000)]


def first_screen(result):
    verdict = parse(result.to_html()).one(class_="verdict")
    facts = zip(verdict.all("dt"), verdict.all("dd"), strict=True)
    return {"Answer": verdict.one(class_="answer").text} | {dt.text: dd.text for dt, dd in facts}


def with_texts(frame):
    return frame.with_columns(text=pl.format("{} says {}", "group", pl.int_range(pl.len())))


def test_nobody_is_worse_off_only_where_every_group_was_checked():
    assert first_screen(gate(rows(*EVEN)))["Who"].startswith("Nobody is worse off")
    with_tiny = first_screen(gate(rows(*EVEN, ("tiny", 0, 0, 0, 12))))
    assert with_tiny["Answer"].startswith("Ready to ship.")
    assert with_tiny["Who"] == 'Too small to check: "tiny".'


def test_a_pass_names_a_group_that_is_worse_off_inside_the_limits():
    # Of its 262 abusive texts, 50 were missed and now 62 are.
    result = gate(rows(*EVEN, *agreeing("c", 2000), ("a", 1, 1, 0, 12)))
    screen = first_screen(result)
    assert result.passed
    assert screen["Who"].startswith(
        'Worse off, within your limits: "a" (abuse missed 19.1% → 23.7%)'
    )
    assert screen["How many"].startswith("About 12 more abusive texts missed in these 4,012 rows.")


def test_a_gain_leads_the_chart_and_a_rate_of_none_is_not_called_none():
    result = gate(rows(*EVEN, ("a", 1, 1, 0, 5), ("c", 0, 1, 0, 60), ("c", 0, 0, 0, 140)))
    verdict = parse(result.to_html()).one(class_="verdict")
    assert verdict.one(class_="answer").text.endswith('"c": under 1 in 100, down from 30 in 100.')
    assert verdict.all(class_="row")[0].one(class_="value").text == "30.0% → 0.0%"


def test_too_few_labels_say_what_is_open_and_what_would_settle_it():
    result = gate(rows(*agreeing("a", 100), *agreeing("b", 100)))
    screen = first_screen(result)
    assert screen["Answer"].startswith("Do not ship yet.")
    assert "Nobody" not in screen["Who"]
    assert screen["How sure"] == (
        "It may catch up to 7.3% less abuse overall, where you allow 5.0%. "
        f"About {result.labels_needed:,} more labels would settle it."
    )


def test_a_review_queue_clears_nobody():
    queue = [(group, *cell) for group in "ab" for cell in [(0, 1, 1, 200), (1, 1, 1, 500)]]
    assert first_screen(gate(rows(*queue)))["Who"] == "These rows cannot clear anyone."


def test_counts_are_of_the_traffic_only_where_the_weights_count_it():
    frame = rows(*EVEN, ("a", 0, 0, 1, 80))
    weights = np.where(frame["old"], 2.0, 10.0)
    counted, scaled = (gate(frame, weights=each) for each in (weights, weights / 100))
    # 460 flagged rows stand for 2 each, and 1,620 others for 10.
    assert (
        "about 800 more harmless texts flagged in the 17,000 " in first_screen(counted)["How many"]
    )
    assert (
        "about 470 more harmless texts flagged in every 10,000" in first_screen(scaled)["How many"]
    )
    assert "If they are a sample" in first_screen(gate(frame))["How many"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "answer", "heading"),
    [
        ((1, 1, 0, 40), "misses more abuse", "Abuse that only the new model misses"),
        (
            (0, 0, 1, 40),
            "flags more harmless texts",
            "Harmless texts that only the new model flags",
        ),
    ],
)
def test_among_forty_groups_the_harmed_one_leads_with_its_own_texts(change, answer, heading):
    others = [(f"g{at}", *change[:3], 1) for at in range(39)]
    others += [(f"g{at}", label, label, label, 3) for at in range(39) for label in (0, 1)]
    result = gate(with_texts(rows(*others, *agreeing("z", 200), ("z", *change))))
    page = parse(result.to_html())
    assert page.one(class_="answer").text.startswith(f'Do not ship. It {answer} in "z"')
    assert page.one(class_="verdict").all(class_="row")[0].one("span").text.startswith("z ")
    assert next(iter(page.section("Who is worse off").rows())).startswith("z: ")
    folded = page.section(heading).one("details", "quotes")
    assert "open" not in folded.attributes
    # The last 40 rows are those of z that change.
    numbers = [int(each.text.removeprefix("z says ")) for each in folded.all("blockquote")[:4]]
    assert all(number >= result.after.overall.rows - 40 for number in numbers)
    assert len(set(numbers)) == 4
    assert "says" not in result.to_markdown(full=True) + str(result.to_dict())


def test_the_worse_off_run_from_the_largest_rise_down():
    changes = [(name, 0, 0, 1, count) for name, count in {"a": 40, "b": 120, "c": 80}.items()]
    page = parse(gate(rows(*EVEN, *agreeing("c", 1000), *changes)).to_html())
    listed = [name.partition(":")[0] for name in page.section("Who is worse off").rows()]
    assert listed == ["b", "c", "a", "All rows"]


def test_harm_at_a_higher_tier_decides_the_answer():
    same = [
        (g, y, s, s, n) for g in "ab" for y, s, n in [(0, 0.1, 900), (0, 0.7, 60), (1, 0.95, 300)]
    ]
    frame = rows(*same, ("a", 0, 0.7, 0.95, 40))
    screen = first_screen(evenhand.gate(data=frame, **SCORES, before_threshold="0.5,0.9"))
    assert screen["Answer"].startswith("Do not ship. For Tier 0.9, it flags more harmless texts")
    assert "(Tier 0.9: harmless texts flagged 0.0% → 4.0%)" in screen["Who"]


def test_without_labels_nobody_is_called_worse_off():
    screen = first_screen(gate(rows(*EVEN, ("a", 0, 0, 1, 50)).drop("label"), unlabelled=True))
    assert screen["Who"].startswith('Not known without labels. Flags rise most for "a"')
    assert screen["How many"] == "About 50 texts newly flagged, and 0 no longer, in this log."


@pytest.mark.slow
def test_a_repair_of_a_weighted_sample_counts_texts_of_the_traffic():
    frame = scored_forum(700).with_columns(w=pl.when(pl.col("score") > 0.5).then(10).otherwise(40))
    result = evenhand.repair(data=frame, groups="community", scores="score", weights="w", folds=2)
    fewer, total = re.search(
        r"About ([\d,]+) fewer harmless .* in the ([\d,]+) ", first_screen(result)["How many"]
    ).groups()
    fall = result.before.overall.fpr.value - result.after.overall.fpr.value
    expected = fall * frame.filter(label=0)["w"].sum(), frame["w"].sum()
    assert [int(each.replace(",", "")) for each in (fewer, total)] == pytest.approx(expected, 0.05)


@pytest.mark.slow
def test_many_policies_open_on_one_overview_by_group():
    frame = rows(*EVEN, ("a", 0, 0, 1, 80), ("b", 1, 1, 0, 80))
    flags, misses = pl.max_horizontal("old", "new"), pl.min_horizontal("old", "new")
    frame = frame.with_columns(
        flags=flags, misses=misses, **dict.fromkeys(["hate", "spam", "threat", "scam"], "label")
    )
    policies = ["hate=old,flags", "spam=old,misses", "threat=old,old", "scam=old,old"]
    page = parse(evenhand.gate(data=frame, groups="group", policies=policies).to_html())
    overview = page.one(class_="verdict").one("table").rows()
    assert (overview["a"], overview["b"]) == (["▲", "✓", "✓", "✓"], ["✓", "▼", "✓", "✓"])


def test_a_model_past_an_absolute_limit_is_charted_by_its_rates():
    frame = rows(*EVEN, ("b", 0, 1, 1, 50))
    verdict = parse(gate(frame, max_fpr=0.03).to_html()).one(class_="verdict")
    assert "rate of b is 10.0%" in verdict.one(class_="answer").text
    worst = verdict.all(class_="row")[0]
    # 80 of its 800 harmless texts are flagged, by both models.
    assert (worst.one("span").text[0], worst.one(class_="value").text) == ("b", "10.0%")


@pytest.mark.parametrize("letters_before", [150, 190])
def test_an_address_is_masked_even_where_a_long_text_is_cut(letters_before):
    text = f"{'x' * letters_before} jane.doe@example.org {'y' * 700}"
    frame = rows(*EVEN, ("a", 0, 0, 1, 80)).with_columns(text=pl.lit(text))
    result = evenhand.gate(data=frame, **SCORES)
    shown = result.to_html() + result.to_markdown()
    assert "xxx" in shown
    assert "jane" not in shown
