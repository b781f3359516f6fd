import json
from pathlib import Path

import polars as pl
import pytest

COLUMNS = ("--group", "group", "--before-pred", "old", "--after-pred", "new")


def write_rows(**groups):
    """Each group's size, and how many of its harmless rows the old and the new model flag."""
    rows = [
        (name, label, int(label or at < old), int(label or at < new))
        for name, (size, old, new) in groups.items()
        for label in (0, 1)
        for at in range(size)
    ]
    pl.DataFrame(rows, ["group", "label", "old", "new"], orient="row").write_csv("rows.csv")


def test_clear_rise_fails_and_names_the_group(evenhand):
    write_rows(a=(300, 30, 60), b=(300, 30, 30))
    ended = evenhand("gate", "rows.csv", *COLUMNS, "--json", "gate.json", status=1)
    assert ended.out.startswith("## Fairness gate: failed")
    assert "- The false positive rate of a rose from 10.0% to 20.0%." in ended.out
    assert json.loads(Path("gate.json").read_text())["passed"] is False


def test_rise_within_noise_passes_and_is_mentioned(evenhand):
    write_rows(a=(300, 30, 32), b=(300, 30, 30))
    assert "within noise" in evenhand("gate", "rows.csv", *COLUMNS).out


@pytest.mark.parametrize(
    ("limit", "status"),
    [("--max-fpr=0.3", 0), ("--max-fpr=0.29", 1), ("--max-gap=0.2", 0), ("--max-gap=0.19", 1)],
)
def test_absolute_limits_apply_to_an_unchanged_model(evenhand, limit, status):
    write_rows(a=(100, 30, 30), b=(100, 10, 10))
    ended = evenhand("gate", "rows.csv", *COLUMNS, limit, status=status)
    assert ("above the limit" in ended.out) == bool(status)


def test_one_flagged_row_in_a_tiny_group_breaks_no_absolute_limit(evenhand):
    write_rows(a=(100, 10, 10), b=(100, 10, 10), c=(2, 1, 1))
    ended = evenhand("gate", "rows.csv", *COLUMNS, "--max-fpr=0.2", "--max-gap=0.1", status=3)
    assert "Too small to judge" in ended.out


def test_group_names_stay_text_in_the_markdown(evenhand):
    write_rows(**{"@team | <b>[x](y)": (300, 30, 90), "b": (300, 30, 30)})
    ended = evenhand("gate", "rows.csv", *COLUMNS, status=1)
    assert r"\@team \| \<b\>\[x\](y)" in ended.out
    assert "<b>" not in ended.out


def test_saved_models_are_compared_as_in_their_report(evenhand, forum_run):
    models = "--before", forum_run / "baseline", "--after", forum_run / "model"
    evenhand(
        "gate",
        forum_run / "test.jsonl",
        "--group",
        "group",
        *models,
        "--json",
        "gate.json",
        status=3,
    )
    gate, report = (
        json.loads(p.read_text()) for p in (Path("gate.json"), forum_run / "report.json")
    )
    assert gate["after"]["groups"] == report["after"]["groups"]


def test_new_model_may_predict_a_class_that_no_row_has(evenhand):
    rows = {"group": list("aaabbb"), "label": list("xyzxyz"), "old": list("xyzxyz")}
    pl.DataFrame(rows | {"new": list("xyzxyw")}).write_csv("rows.csv")
    evenhand("gate", "rows.csv", *COLUMNS, "--json", "gate.json", status=3)
    after = json.loads(Path("gate.json").read_text())["after"]
    assert after["overall"]["accuracy"]["value"] == 5 / 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group group --before-pred old", "exactly one of --after REF"),
        ("--before-pred old --after-pred new", "Say where the groups come from"),
        ("--group group --before-pred old --after-pred absent", "Pass --after-pred with"),
        ("--group group --before-pred old --after-pred new --max-gap 5", "share from 0 to 1"),
    ],
)
def test_bad_input_exits_with_2_and_not_1(evenhand, options, message):
    write_rows(a=(5, 1, 1), b=(5, 1, 1))
    assert message in evenhand("gate", "rows.csv", *options.split(), status=2).err


def test_max_gap_applies_to_the_new_models_own_minority(evenhand):
    write_rows(a=(100, 40, 30), b=(100, 40, 0), c=(100, 10, 10))
    ended = evenhand("gate", "rows.csv", *COLUMNS, "--max-gap=0.1", status=1)
    assert "The gap is 25.0 points" in ended.out


def test_a_rise_in_no_group_fails(evenhand):
    rows = {"group": ["a", "b", None] * 60, "label": 0, "old": 0, "new": [0, 0, 1] * 60}
    pl.DataFrame(rows).write_csv("rows.csv")
    summary = evenhand("gate", "rows.csv", *COLUMNS, status=1).out
    assert "overall rose from 0.0% to 33.3%" in summary
