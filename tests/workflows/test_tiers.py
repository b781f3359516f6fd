"""An audit at several thresholds."""

import json
from pathlib import Path

import polars as pl
import pytest

import evenhand as library

# Both towns have 40 false flags of 200 at 0.5. At 0.9, north has 30 and south has 2.
HARMLESS = {"north": [0.95] * 30 + [0.6] * 10, "south": [0.95] * 2 + [0.6] * 38}
LOG = pl.DataFrame(
    [
        (town, label, score)
        for town, flagged in HARMLESS.items()
        for label, scores in ((0, flagged + [0.1] * 160), (1, [0.95] * 30 + [0.6] * 20))
        for score in scores
    ],
    ["town", "label", "score"],
    orient="row",
)


def false_flags(audit):
    return [each["fp"] for each in audit["groups"].values()]


@pytest.mark.parametrize("given", ["0.5,0.9", "0.9, 0.5", [0.5, 0.9], (0.9, "0.5")])
def test_each_tier_is_audited_and_the_top_level_is_the_lowest(given):
    found = library.audit(data=LOG, groups="town", scores="score", threshold=given).to_dict()
    assert {name: false_flags(each) for name, each in found["tiers"].items()} == {
        "0.5": [40, 40],
        "0.9": [30, 2],
    }
    assert found["groups"] == found["tiers"]["0.5"]["groups"]
    assert (found["over_flagged"], found["tiers"]["0.9"]["over_flagged"]) == ([], ["north"])


def test_a_gap_at_a_higher_tier_is_in_the_headline(evenhand):
    LOG.write_csv("log.csv")
    line = "audit log.csv --group town --score score --threshold 0.5,0.9 --html a.html"
    out = " ".join(evenhand(*line.split()).out.split())
    assert 'Gap found. At a threshold of 0.9, harmless texts in the group "north"' in out
    assert "At a threshold of 0.5, no group is shown" in out
    assert "evenhand repair" in out
    assert "At a threshold of 0.9" in Path("a.html").read_text()


def test_a_policy_has_tiers_of_its_own(evenhand):
    LOG.with_columns(spam="label").write_csv("log.csv")
    line = (
        "audit log.csv --group town --policy label=score@0.5@0.9 --policy spam=score --json a.json"
    )
    assert "label@0.9" in evenhand(*line.split()).out
    policies = json.loads(Path("a.json").read_text())["policies"]
    assert false_flags(policies["label"]["tiers"]["0.9"]) == [30, 2]
    assert "tiers" not in policies["spam"]


def test_a_model_scores_each_text_once_for_all_its_tiers():
    asked, scores = [], {str(each): each for each in LOG["score"]}

    def model(texts):
        asked.extend(texts)
        return [scores.get(text, 0) for text in texts]

    rows = LOG.with_columns(text=pl.col("score").cast(pl.String))
    result = library.audit(data=rows, groups="town", model=model, threshold=[0.5, 0.9], why=False)
    assert false_flags(result.tiers["0.9"].to_dict()) == [30, 2]
    assert sum(text in scores for text in asked) == len(rows)


def test_a_higher_tier_keeps_the_weights_of_the_queue_that_the_lowest_filled():
    is_labelled = (pl.col("score") > 0.5) | (pl.int_range(pl.len()) % 10 == 0)
    rows = LOG.with_columns(label=pl.when(is_labelled).then("label"))
    given = {"groups": "town", "scores": "score", "threshold": [0.5, 0.9], "partly_labelled": True}
    assert library.audit(data=rows, **given).tiers["0.9"].overall.fpr.value == pytest.approx(0.08)


def test_a_high_tier_that_flags_nothing_is_no_fault():
    result = library.audit(data=LOG, groups="town", scores="score", threshold=[0.5, 0.99])
    assert result.tiers["0.99"].overall.recall.value == 0
    assert result.tiers["0.99"].fault is None


@pytest.mark.parametrize(
    ("given", "fix"),
    [("0,5", "write 0.5"), ("0.5,0.5", "Give each once"), ("0.5,high", "Pass a finite number")],
)
def test_unclear_tiers_are_refused(evenhand, given, fix):
    LOG.write_csv("log.csv")
    assert fix in evenhand("audit", "log.csv", "--score=score", "--threshold", given, status=2).err
