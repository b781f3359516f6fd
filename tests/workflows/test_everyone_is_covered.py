"""No harm covers everyone, and a report says what a gap alone would hide."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import evenhand
from evenhand.data.sample import synthetic_forum


def rows(*blocks):
    """Columns from blocks of (rows, group, label, prediction...)."""
    sizes = [block[0] for block in blocks]
    groups, labels, *models = (
        np.repeat(np.array(column, dtype=object), sizes).tolist()
        for column in list(zip(*blocks, strict=True))[1:]
    )
    return labels, *models, groups


def even(group, models=1):
    """A group with an FPR of 10% and a recall of 90%, under each model."""
    cells = (20, 0, 1), (180, 0, 0), (90, 1, 1), (10, 1, 0)
    return [(size, group, label, *[flag] * models) for size, label, flag in cells]


def said(result):
    return " ".join(repr(result).split())


def broken(result):
    checks = result.to_dict()["checks"]
    return {(c["scope"], c["rate"], c["class"]) for c in checks if c["beyond_noise"]}


def test_gate_fails_a_model_that_harms_only_the_rows_in_no_group():
    nobody = (10, None, 0, 1, 1), (25, None, 0, 0, 1), (265, None, 0, 0, 0)
    result = evenhand.gate(*rows(*even("a", 2), *even("b", 2), *nobody))
    assert broken(result) == {("ungrouped", "fpr", None), ("overall", "fpr", None)}
    assert "the rows in no group rose from 3.3% to 11.7%" in result.ruling.failures[0]


@pytest.mark.slow
def test_gate_fails_a_rise_that_is_spread_over_many_small_groups():
    cells = (1, 0, 1, 1), (1, 0, 0, 1), (18, 0, 0, 0), (5, 1, 1, 1)
    blocks = [(size, f"g{at}", *rest) for at in range(70) for size, *rest in cells]
    result = evenhand.gate(*rows(*blocks))
    assert (result.passed, broken(result)) == (False, {("overall", "fpr", None)})


def test_gate_fails_a_model_that_loses_a_rare_class():
    cells = (900, "cat", "cat", "cat"), (900, "dog", "dog", "dog"), (15, "owl", "owl", "cat")
    blocks = [(size, group, *rest) for group in "ab" for size, *rest in cells]
    result = evenhand.gate(*rows(*blocks))
    assert (result.passed, broken(result)) == (False, {("overall", "recall", "owl")})


def test_gate_names_repeated_texts():
    columns = rows(*even("a", 2), *even("b", 2))
    result = evenhand.gate(*columns, texts=[f"text {at // 10}" for at in range(600)])
    assert any("540 rows are duplicates" in warning for warning in result.warnings)


def test_gate_says_in_its_heading_that_the_new_model_flags_nothing():
    labels, _, groups = rows(*even("a"), *even("b"))
    result = evenhand.gate(labels, [0] * 600, [0] * 600, groups)
    assert "the new model flags nothing" in repr(result).splitlines()[0]
    assert result.warnings[0].startswith("The new model flags nothing")


def test_a_large_groups_excess_is_found_among_many_small_groups():
    small = [(8, f"g{at}", 0, 0) for at in range(40)] + [(1, f"g{at}", 0, 1) for at in range(4)]
    columns = rows((140, "large", 0, 1), (1860, "large", 0, 0), *small)
    assert evenhand.audit(*columns, minority="large").over_flagged == ["large"]
    assert evenhand.audit(*columns).over_flagged == ["large"]


def test_the_bias_interval_stays_near_the_truth_over_many_small_groups():
    small = [(10, f"g{at}", 0, 0) for at in range(80)] + [(1, f"g{at}", 0, 1) for at in range(9)]
    columns = rows((20, "large", 0, 1), (1980, "large", 0, 0), *small)
    bias = evenhand.audit(*columns, minority="large").bias
    assert -0.015 < bias.low < 0 < bias.high < 0.015


def test_precision_and_flag_rate_by_hand():
    report = evenhand.audit(*rows(*even("a"), *even("b"))).to_dict()["groups"]["a"]
    assert report["precision"]["value"] == pytest.approx(90 / 110)
    assert report["flag_rate"]["value"] == pytest.approx(110 / 300)


def test_the_headline_says_who_is_under_protected():
    missed = (20, "b", 0, 1), (180, "b", 0, 0), (15, "b", 1, 1), (85, "b", 1, 0)
    result = evenhand.audit(*rows(*even("a"), *missed))
    assert (result.gap_found, result.recall_gap_found) == (False, True)
    assert result.recall_gap.value == pytest.approx(0.75)
    assert 'Gap found in missed abuse. Abuse in the group "b" is missed' in said(result)
    assert any('85 texts that were missed in "b"' in step for step in result.next_steps)


@pytest.mark.parametrize(
    ("harmless", "harmful", "threshold", "headline", "cause"),
    [
        (0.1, 0.3, 0.5, "flags nothing", "run from 0.1 to 0.3"),
        (0.6, 0.9, 0.5, "flags everything", "run from 0.6 to 0.9"),
        (0.1, 0.9, 70, "flags nothing", "pass 0.7"),
        (10, 90, 0.5, "flags everything", "another scale"),
        (0, 90, 0.7, "scores on another scale", "run from 0 to 90"),
        (0.9, 0.1, 0.5, "is reversed", "100% of the time"),
    ],
)
def test_a_model_that_does_not_work_is_named(harmless, harmful, threshold, headline, cause):
    labels, _, groups = rows(*even("a"), *even("b"))
    scores = np.where(labels, harmful, harmless)
    result = evenhand.audit(labels, groups=groups, scores=scores, threshold=threshold)
    assert f"<h2>The model {headline}</h2>" in result.to_html()
    assert "No clear gap" not in said(result)
    assert result.warnings[0].startswith(f"The model {headline}")
    assert cause in result.warnings[0]


def test_log_odds_with_their_own_threshold_are_no_fault():
    labels, _, groups = rows(*even("a"), *even("b"))
    scores = np.where(labels, 3.0, -2.0)
    assert evenhand.audit(labels, groups=groups, scores=scores, threshold=0.2).fault is None


def test_the_rows_asked_for_match_the_textbook_sample_size():
    """For 20% against 10%, 80% power at 5% takes about 200 rows in each group."""
    result = evenhand.audit(
        *rows((12, "a", 0, 1), (48, "a", 0, 0), (6, "b", 0, 1), (54, "b", 0, 0))
    )
    assert 'about 150 more rows of "a"' in result.next_steps[0]


@dataclass(frozen=True)
class Keep(evenhand.Method):
    def apply(self, problem):
        return problem.keep_baseline("it was asked to")


@pytest.mark.slow
def test_an_unchanged_model_still_shows_its_worst_and_best_groups():
    result = evenhand.debias(data=synthetic_forum(3000), groups="community", method=Keep())
    fprs = sorted(group.fpr.value for group in result.before.groups.values())
    headline = said(result).split("Nothing to ship.")[1]
    assert all(f"{fpr:.1%} in " in headline for fpr in (fprs[0], fprs[-1]))
    assert result.to_dict()["next_steps"][-1].startswith("Keep the baseline")


def test_debias_says_first_that_a_fitted_pipeline_was_retrained(tmp_path):
    forum = synthetic_forum(400)
    forum.write_csv(tmp_path / "forum.csv")
    fitted = make_pipeline(CountVectorizer(), MultinomialNB()).fit(forum["text"], forum["label"])
    result = evenhand.debias(
        data=tmp_path / "forum.csv", groups="community", model=fitted, method=Keep()
    )
    assert "evenhand audit" in result.warnings[0]
    assert said(result).startswith(result.warnings[0])
    assert 'the labels from "label", and the groups from "community"' in said(result)


@pytest.mark.slow
def test_a_comparison_runs_its_outdated_trials_again_and_says_so(tmp_path):
    def compare():
        settings = {"groups": "community", "methods": ["auto"], "runs": 1, "jobs": 1}
        return evenhand.compare(data=synthetic_forum(400), out=tmp_path, **settings)

    def stored(pattern="*"):
        paths = tmp_path.glob(f"runs/000/{pattern}-*.json")
        return {path: json.loads(path.read_text()) for path in paths}

    def outdate(pattern, part):
        for path, trial in stored(pattern).items():
            trial["versions"][part] -= 1
            path.write_text(json.dumps(trial))

    assert not any("outdated" in warning for warning in compare().warnings)
    first = stored()
    outdate("auto", "method")
    assert any(warning.startswith("1 stored trial had to") for warning in compare().warnings)
    second = stored()
    (auto,) = stored("auto")
    assert second.pop(auto)["versions"] == first.pop(auto)["versions"]
    assert second == first
    outdate("*", "verdict")
    assert any(warning.startswith("3 stored trials had to") for warning in compare().warnings)


def harmless(group, flagged, total):
    return (flagged, group, 0, 1), (total - flagged, group, 0, 0)


def test_a_gap_spread_over_small_groups_is_not_blamed_on_a_large_one():
    small = [block for at in range(25) for block in harmless(f"s{at}", 2, 12)]
    columns, names = rows(*harmless("large", 30, 1500), *small), [f"s{at}" for at in range(25)]
    assert not evenhand.audit(*columns, minority="large").over_flagged
    assert set(evenhand.audit(*columns, minority=names).over_flagged) == set(names)


def test_naming_a_minority_hides_no_other_group():
    columns = rows(*harmless("a", 24, 400), *harmless("b", 48, 400), *harmless("c", 0, 400))
    text = said(evenhand.audit(*columns, minority="a"))
    assert '"b" is over-flagged' in text
    assert '"a" is over-flagged' not in text


def test_the_headline_names_rows_in_no_group_that_fare_worst():
    result = evenhand.audit(*rows(*even("a"), *even("b"), *harmless(None, 90, 200)))
    assert "fare worse than any group: their false positive rate is 45.0%" in said(result)


def test_one_stray_score_is_no_fault_but_one_lone_flag_is():
    labels, _, groups = rows(*even("a"), *even("b"))
    scores = np.where(labels, 0.9, 0.1)
    scores[-1] = 1.4
    assert evenhand.audit(labels, groups=groups, scores=scores).fault is None
    lone = evenhand.audit(labels, groups=groups, scores=scores, threshold=0.95)
    assert lone.fault.symptom == "flags almost nothing"


def test_mixed_up_classes_are_named():
    cells = ("cat", "dog"), ("dog", "owl"), ("owl", "cat")
    result = evenhand.audit(*rows(*[(40, group, *cell) for group in "ab" for cell in cells]))
    assert result.fault.symptom == "is worse than guessing"


def test_a_backtick_in_a_groups_name_is_no_markup_in_the_next_steps():
    result = evenhand.audit(*rows(*harmless("o`a", 12, 60), *harmless("b", 6, 60)))
    assert r"o\x60a" in result.next_steps[0]
    assert "<code>" not in result.to_html()


def test_a_gate_on_few_rows_asks_for_more():
    cells = (18, 0, 0, 0), (2, 0, 0, 1), (10, 1, 1, 1)
    result = evenhand.gate(
        *rows(*[(size, group, *rest) for group in "ab" for size, *rest in cells])
    )
    assert result.outcome == "undecided"
    assert f"Label about {result.labels_needed:,} more rows" in result.next_steps[0]


def test_a_group_split_by_a_final_stop_is_one_group():
    result = evenhand.audit(*rows(*even("north"), *even("north."), *even("south")))
    assert list(result.groups) == ["north", "south"]
    assert any("(north = north.)" in warning for warning in result.warnings)
