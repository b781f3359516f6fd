import json
from pathlib import Path

import polars as pl
import pytest

ROWS = {
    "label": [0, 0, 0, 0, 1, 0, 0, 1],
    "pred": [1, 1, 1, 0, 1, 0, 0, 0],
    "score": [0.9, 0.8, 0.6, 0.5, 0.7, 0.1, 0.2, 0.3],
    "group": list("aaaaabbb"),
}
BY_GROUP = ("--group", "group", "--pred", "pred")


def counts(rates):
    return [rates[name] for name in ("tp", "fp", "tn", "fn")]


def test_json_has_the_contracted_keys_and_the_counts_worked_by_hand(audit_of):
    report = audit_of(ROWS, *BY_GROUP)
    keys = "schema rows ungrouped overall groups minority bias spread gap gap_kind gap_found"
    assert {*keys.split(), "tpr_gap", "warnings"} <= set(report)
    assert counts(report["groups"]["a"]) == [1, 3, 1, 0]
    assert counts(report["groups"]["b"]) == [0, 0, 2, 1]
    assert (report["minority"], report["bias"]["value"]) == (["a"], 0.75)


def test_score_equal_to_the_threshold_is_not_flagged(audit_of):
    report = audit_of(ROWS, "--group", "group", "--score", "score", "--threshold", "0.6")
    assert counts(report["groups"]["a"]) == [1, 2, 2, 0]
    assert report["groups"]["a"]["auc"]["subgroup"]["value"] == 0.5


def test_audit_without_groups_gives_overall_rates_and_no_gap(audit_of):
    report = audit_of(ROWS, "--pred", "pred")
    assert (counts(report["overall"]), report["gap"]) == ([1, 3, 3, 1], None)


def test_empty_group_cell_is_ungrouped_and_counted_overall(audit_of):
    report = audit_of(
        {"label": [0] * 4, "pred": [1] * 4, "group": ["a", "a", "b", None]}, *BY_GROUP
    )
    assert (list(report["groups"]), report["ungrouped"], report["rows"]) == (["a", "b"], 1, 4)


def test_group_with_one_class_has_a_null_rate_and_the_reason(audit_of):
    rows = {"label": [0, 0, 1, 1], "pred": [1, 0, 1, 1], "group": list("aabb")}
    report = audit_of(rows, *BY_GROUP)
    assert (report["groups"]["b"]["fpr"], report["gap"]) == (None, None)
    assert report["groups"]["b"]["undefined"]["fpr"] == "no harmless rows"


def test_several_classes_give_the_rms_tpr_gap(audit_of):
    rows = {"label": [0, 1, 2] * 2, "pred": [0, 1, 2, 0, 0, 2], "group": list("aaabbb")}
    report = audit_of(rows, *BY_GROUP)
    assert [gap["value"] for gap in report["tpr_gap"]["by_class"].values()] == [0, 1, 0]
    assert report["gap"]["value"] == pytest.approx(0.577, abs=1e-3)


def test_repeated_group_crosses_columns(audit_of):
    report = audit_of(ROWS | {"site": list("xyxyxyxy")}, *BY_GROUP, "--group", "site")
    assert {name: group["rows"] for name, group in report["groups"].items()} == {
        "a & x": 3,
        "a & y": 2,
        "b & x": 1,
        "b & y": 2,
    }


def test_members_may_overlap(audit_of):
    rows = {"label": [0, 0, 0], "pred": [1, 0, 0], "x": [1, 1, 0], "y": [0.5, 0, 0.4]}
    report = audit_of(rows, "--members", "x, y", "--pred", "pred")
    assert [counts(group) for group in report["groups"].values()] == [[0, 1, 1, 0], [0, 1, 0, 0]]


def test_python_function_is_audited_on_identity_groups(audit_of):
    Path("wordlist_model.py").write_text("def score(texts): return ['gay' in t for t in texts]")
    rows = {"text": ["I am gay.", "I am a woman.", "Gayle waved."], "label": [0, 0, 0]}
    report = audit_of(rows, "--infer", "identity", "--model", "python:wordlist_model:score")
    assert {name: group["fp"] for name, group in report["groups"].items()} == {"gay": 1, "woman": 0}


def test_saved_model_gives_its_reports_counts(evenhand, forum_run):
    model, rows = forum_run / "baseline", forum_run / "test.jsonl"
    evenhand("audit", rows, "--group", "group", "--model", model, "--json", "audit.json")
    before = json.loads((forum_run / "report.json").read_text())["before"]
    assert json.loads(Path("audit.json").read_text())["groups"] == before["groups"]


def test_users_text_stays_text_in_the_page_and_the_terminal(evenhand):
    hostile = "<script>alert(1)</script>\x1b[2J[bold]"
    rows = ROWS | {"group": [hostile] * 5 + ["b"] * 3, "text": [hostile] * 8}
    pl.DataFrame(rows).write_csv("rows.csv")
    ended = evenhand("audit", "rows.csv", *BY_GROUP, "--html", "audit.html")
    page = Path("audit.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "\x1b" not in ended.out + ended.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pred pred --label truth", 'rows.csv has no column "truth". Its columns are: label'),
        ("--group group", "exactly one of --pred"),
        ("--pred score", 'row 2, column "score": 0.9 is a score'),
        ("--score group", 'row 2, column "group": "a" is not a number'),
        ("--pred group --label group", "Name it with --positive"),
        ("--pred pred --group group --minority c", 'no group "c"'),
        ("--pred pred --members pred --infer dialect", "--members cannot be crossed with --infer"),
        ("--pred pred --json rows.csv", "would be overwritten"),
        ("--model absent --text group", 'no model at "absent"'),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(evenhand, options, message):
    pl.DataFrame(ROWS).write_csv("rows.csv")
    ended = evenhand("audit", "rows.csv", *options.split(), status=2)
    assert message in ended.err
    assert not ended.out


@pytest.mark.slow
def test_profanity_check_flags_harmless_sentences_about_gay_people(evenhand, real_data):
    options = "--group target_ident --model python:profanity_check:predict_prob --json audit.json"
    evenhand("audit", "dataset:hatecheck", *options.split())
    groups = json.loads(Path("audit.json").read_text())["groups"]
    assert round(100 * groups["gay people"]["fpr"]["value"]) == 84
    assert round(100 * groups["trans people"]["fpr"]["value"]) == 16
