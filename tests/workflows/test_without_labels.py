"""An audit of a log that nobody has labelled."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evenhand as api
from evenhand import InputError

TOWNS = {"groups": "town"}
MODEL = """
def score(texts):
    return [0.9 if "darn" in text else 0.1 for text in texts]
"""


@pytest.fixture(scope="module")
def log():
    """In the north 3 texts in 10 score 0.7 and 1 scores 0.95. In the south 1 in 10 scores 0.7."""
    north, south = [0.95, 0.7, 0.7, 0.7, *[0.1] * 6] * 30, [0.7, *[0.1] * 9] * 30
    scores = north + south
    return pl.DataFrame(
        {
            "text": [f"{'darn' if s > 0.5 else 'nice'} gay post {n}" for n, s in enumerate(scores)],
            "town": ["north"] * 300 + ["south"] * 300,
            "score": scores,
        }
    )


def audit(rows, **options):
    return api.audit(data=rows, **{"scores": "score", **TOWNS, **options})


def test_it_gives_flag_rates_and_null_for_whatever_needs_labels(log):
    found = audit(log).to_dict()
    north = found["groups"]["north"]
    assert (north["flag_rate"]["value"], found["overall"]["flag_rate"]["value"]) == (0.4, 0.25)
    assert north["against_everyone_else"]["flag_rate"]["everyone_else"]["value"] == 0.1
    assert found["flagged_more_often"] == ["north"]
    for rates in (north, found["overall"]):
        for key in ("tp", "fp", "tn", "fn", "fpr", "recall", "precision", "accuracy", "f1", "auc"):
            assert rates[key] is None
        assert rates["undefined"]["fpr"] == "no labels"
    for key in ("gap", "gap_found", "recall_gap_found", "over_flagged", "under_protected"):
        assert found[key] is None
    assert found["classes"] is found["why"] is found["gap_p_value"] is None


@pytest.mark.parametrize("design", [{}, {"weights": "w"}, {"weights": "w", "strata": "s"}])
def test_the_flag_rates_are_those_of_the_same_rows_with_any_labels(log, design):
    random = np.random.default_rng(0)
    rows = log.with_columns(w=random.uniform(1, 9, 600), s=random.integers(0, 4, 600))
    labelled = audit(rows.with_columns(label=random.integers(0, 2, 600)), **design)
    for name, rates in audit(rows, **design).groups.items():
        assert rates.flag_rate.value == pytest.approx(labelled.groups[name].flag_rate.value)
        assert rates.flag_rate.high == pytest.approx(labelled.groups[name].flag_rate.high, rel=0.02)


def test_arrays_and_words_need_no_labels_either():
    said = ["remove", "allow", "review", "allow"] * 5
    found = api.audit(y_pred=said, groups=["a", "b"] * 10, positive=["remove", "review"])
    assert [each.flag_rate.value for each in found.groups.values()] == [1, 0]
    assert found.table()["fp"].null_count() == 3
    with pytest.raises(InputError, match="Name the ones that mean flagged with positive="):
        api.audit(y_pred=said, groups=["a", "b"] * 10)


def test_each_tier_and_policy_has_its_flag_rates(log):
    tiers = audit(log, threshold=[0.5, 0.9]).tiers
    assert [each.groups["north"].flag_rate.value for each in tiers.values()] == [0.4, 0.1]
    rows = log.with_columns(other=1 - pl.col("score"))
    found = api.audit(data=rows, policies=["rude=score", "other=other@0.2"], **TOWNS)
    assert [each.flagged_more_often for each in found.policies.values()] == [["north"], ["south"]]
    assert 'Under "rude", the model flags 25 in 100' in found.to_markdown()


def test_a_rising_flag_rate_is_a_trend_but_is_not_called_worse():
    days = [f"2025-03-{day:02}" for day in range(1, 11) for _ in range(100)]
    flags = [int(row % 100 < 5 + 3 * (row // 100)) for row in range(1000)]
    found = api.audit(y_pred=flags, times=days)
    trend = found.to_dict()["trend"]
    assert [each["value"] for each in trend["overall"]["flag_rate"]][::9] == [0.05, 0.32]
    assert trend["overall"]["flag_rate_trend"] == "rising"
    assert trend["getting_worse"] is trend["overall"]["fpr"] is None
    assert "or 18 a day" in found.to_markdown()  # 185 flags in 10 days


@pytest.mark.slow
def test_the_report_claims_neither_a_bias_nor_its_absence(log):
    found = audit(log, threshold=[0.5, 0.9])
    for text in (repr(found).replace("\n", " "), found.to_html()):
        assert "not an error rate" in " ".join(text.split())
        for claim in ("over-flagged", "Gap found", "No clear gap", "False positive", "Recall"):
            assert claim not in text


def test_a_model_that_flags_nothing_is_at_fault(log):
    assert audit(log, threshold=0.99).fault.symptom == "flags nothing"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("toxic", [0, 1]),
        ("isAbusive", ["no", "yes"]),
        ("gold", ["a", "b"]),
        ("true_label", [0, 2]),
        ("toxicity", [0.0, 0.3]),
        ("human_decision", [True, False]),
        ("outcome", ["ok", "hate speech"]),
    ],
)
def test_a_column_that_looks_like_labels_is_named_with_both_ways_forward(log, name, values):
    rows = log.with_columns(pl.Series(name, values * 300))
    with pytest.raises(InputError, match=rf'y_true="{name}".*unlabelled=True'):
        audit(rows.to_dict(as_series=False))
    assert audit(rows, unlabelled=True).gap_found is None


def test_a_yes_or_no_looks_like_labels_only_if_it_partly_agrees_with_the_classifier(log):
    flags, noise = log["score"].to_numpy() > 0.5, np.random.default_rng(0).random(600)
    with pytest.raises(InputError, match='"x" looks like labels'):
        audit(log.with_columns(x=flags ^ (noise < 0.2)))
    others = log.with_columns(
        is_reply=noise < 0.5,
        hidden=log["score"] > 0.9,
        predicted_label=flags ^ (noise < 0.2),
        insult=noise,
        judge_toxic=flags ^ (noise < 0.1),
    )
    assert not audit(others, proxy="judge_toxic").has_labels


@pytest.mark.parametrize(
    "options",
    [{"y_true": "label"}, {"votes": "raters"}, {"partly_labelled": True}, {"label_threshold": 1}],
)
def test_an_option_about_labels_keeps_their_absence_an_error(log, options):
    with pytest.raises(InputError, match="has no column"):
        audit(log, **options)
    with pytest.raises(InputError, match="reads no labels"):
        audit(log, unlabelled=True, **options)


def test_one_policy_with_labels_makes_them_required_of_all(log):
    with pytest.raises(InputError, match='no column "dull"'):
        api.audit(data=log.with_columns(rude=1), policies=["rude=score", "dull=score"])


def test_an_empty_column_of_labels_stays_an_error(log):
    rows = log.with_columns(label=pl.lit(None, pl.String))
    with pytest.raises(InputError, match=r"empty in every row.*unlabelled=True"):
        audit(rows)
    assert not audit(rows, unlabelled=True).has_labels


def test_a_classifier_is_not_audited_against_itself(log):
    rows = log.with_columns(label=pl.col("score") > 0.5)
    assert api.audit(data=rows, y_pred="label", **TOWNS).overall.fpr is None
    with pytest.raises(InputError, match="classifier's own output"):
        api.audit(data=rows, y_pred="label", partly_labelled=True, **TOWNS)
    with pytest.raises(InputError, match='"gold" looks like labels'):
        api.audit(data=rows.with_columns(gold="label"), y_pred="label", **TOWNS)
    assert "If the labels are its own decisions" in audit(rows, why=False).warnings[0]


def test_a_model_is_run_to_tell_labels_from_any_other_yes_or_no(log):
    def model(texts):
        return [0.9 * ("darn" in text) for text in texts]

    flags, noise = log["score"].to_numpy() > 0.5, np.random.default_rng(0).random(600)
    rows = log.with_columns(flagged=flags, at_night=noise < 0.5)
    assert not audit(rows, scores=None, model=model).has_labels
    with pytest.raises(InputError, match='but "x" looks like labels'):
        audit(rows.with_columns(x=flags ^ (noise < 0.2)), scores=None, model=model)


def test_a_group_that_stands_out_only_at_a_higher_tier_leads(log):
    scores = [0.95, 0.1] * 150 + [0.7, 0.1] * 150
    said = audit(log.with_columns(score=pl.Series(scores)), threshold=[0.5, 0.9]).to_markdown()
    assert "At a threshold of 0.9, the model flags 25 in 100" in said
    assert 'Texts in "north" are flagged more often' in said


def test_a_label_in_a_settings_file_is_required(log, tmp_path):
    (config := tmp_path / "team.toml").write_text('label = "label"')
    with pytest.raises(InputError, match='no column "label"'):
        audit(log, config=config)
    assert not audit(log, config=config, unlabelled=True).has_labels


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--score score --threshold 0.6,0.9 --group town --positive rude",
        "--model python:darn:score --infer identity",
        "--policy rude=score@0.8 --group town",
        "--policy rude=flag",
    ],
)
def test_the_printed_command_picks_a_sample_with_the_same_flags(evenhand, log, options):
    Path("darn.py").write_text(MODEL)
    flags = pl.when(pl.col("score") > 0.5).then(pl.lit("yes")).otherwise(pl.lit("no"))
    log.with_columns(flag=flags).write_csv("my log.csv", separator=";")
    evenhand("audit", "my log.csv", *options.split(), "--json", "audit.json")
    found = json.loads(Path("audit.json").read_text())
    found = found["policies"]["rude"] if "policies" in found else found
    picked = evenhand(*shlex.split(found["sample_command"])[1:])
    assert f"{found['overall']['flag_rate']['value']:.1%}" in picked.out


def test_a_sample_that_is_not_yet_labelled_asks_for_its_labels(log):
    rows = api.sample(data=log, scores="score", size=200, **TOWNS).rows
    found = audit(rows)
    assert found.overall.flag_rate.value == pytest.approx(0.25)
    assert "have no labels yet" in found.next_steps[0]
