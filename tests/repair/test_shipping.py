"""When a model is written, and what its folder and its page give away."""

import json
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reports.markup import parse

import evenhand as library

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures"
OPTIONS = "--group", "community", "--score", "score", "--out", "run"


def outcome_in(folder):
    return json.loads(Path(folder, "report.json").read_text())["verdict"]["outcome"]


def test_a_harmful_repair_writes_no_model_and_leaves_no_earlier_one(evenhand, repaired, forum):
    shutil.copytree(repaired[1], "run")
    forum[0][:1500].write_csv("old.csv")
    # In the newer rows the skaters' slang is meant as an insult, so unflagging it does harm.
    is_slang = pl.col("text").str.contains("sick|insane|filthy|menace|savage")
    forum[1].with_columns(label=pl.when(is_slang).then(1).otherwise("label")).write_csv("new.csv")
    ended = evenhand("repair", "old.csv", "--test", "new.csv", *OPTIONS, status=3)
    assert outcome_in("run") == "harmful"
    assert not Path("run/model").exists()
    assert "Do not ship. It misses more abuse" in ended.out
    page = parse(Path("run/report.html").read_text(encoding="utf-8"))
    assert page.one(class_="answer").text.endswith("No model was written.")
    assert page.one(class_="subtitle").text.endswith("test rows of new.csv")
    facts = page.section("How this was made").rows()
    assert (facts["Data"], facts["Test rows"]) == (["old.csv"], ["new.csv"])
    missed = page.section("Abuse that only the new model misses").all(class_="quote")[0]
    assert "skaters" in missed.one(class_="note").text
    assert re.search("sick|insane|filthy|menace|savage", missed.one("blockquote").text)


def test_where_nothing_is_safe_no_model_is_written_and_the_limit_is_named(evenhand):
    """The texts say nothing, so the only way to a lower FPR is to catch less."""
    random = np.random.default_rng(0)
    groups, labels = random.choice(["a", "b"], 1500), random.integers(0, 2, 1500)
    scores = (labels == 1) | (random.random(1500) < np.where(groups == "a", 0.4, 0.05))
    texts = [" ".join(each) for each in random.choice(["red", "tan", "blue", "pink"], (1500, 7))]
    rows = {"text": texts, "label": labels, "community": groups, "score": scores}
    pl.DataFrame(rows).write_csv("rows.csv")
    ended = evenhand("repair", "rows.csv", *OPTIONS, "--recall-budget", 0, "--folds", 2, status=3)
    assert outcome_in("run") == "unchanged"
    assert not Path("run/model").exists()
    assert "Nothing to ship" in ended.out
    assert "Your model was kept" in ended.out


def test_a_harmful_debias_writes_its_report_and_baseline_and_no_model(evenhand, forum_file):
    options = "--group", "community", "--out", "run", "--method"
    evenhand("debias", forum_file, *options, "threshold")
    assert Path("run/model").exists()
    evenhand("debias", forum_file, "--folds", 2, *options, "reweigh,weight=200", status=3)
    assert outcome_in("run") == "harmful"
    assert Path("run/baseline").exists()
    assert not Path("run/model").exists()


def test_the_report_describes_a_threshold_if_that_is_what_is_saved():
    """The score ranks well and is cut too low. The texts say nothing."""
    random = np.random.default_rng(0)
    groups, labels = random.choice(["a", "b"], 2000), random.integers(0, 2, 2000)
    scores = np.where(labels, 0.8, np.where(groups == "a", 0.5, 0.3)) + random.normal(0, 0.03, 2000)
    texts = [" ".join(each) for each in random.choice(["red", "tan", "blue", "pink"], (2000, 7))]
    result = library.repair(texts, labels, groups, scores=scores)
    assert "that is all that the repair is" in result.credit[-1]
    saved = np.array(result.model.predict(texts, scores=scores))
    assert result.after.overall.fp == pytest.approx(saved[labels == 0].sum(), abs=15)
    assert result.after.overall.tp == pytest.approx(saved[labels == 1].sum(), abs=15)


def test_the_worst_fpr_is_that_of_the_worst_group_and_no_group_is_levelled_down(repaired):
    result, out = repaired
    worst = json.loads((out / "report.json").read_text())["worst_fpr"]
    rows = pl.read_ndjson(out / "folds.jsonl").filter(label=0)
    fprs = rows.group_by("group").agg(pl.col("before", "after").mean())
    assert worst["before"]["value"] == pytest.approx(fprs["before"].max())
    assert worst["after"]["value"] == pytest.approx(fprs["after"].max())
    assert (fprs["after"] <= fprs["before"]).all()
    for control in result.controls.values():
        assert any(
            control.groups[name].fpr.value >= own.fpr.value
            for name, own in result.after.groups.items()
        )


@pytest.fixture(scope="module")
def with_secrets(forum, tmp_path_factory):
    """Contact details in every text of one kind, and a name in just four texts."""
    is_slang = pl.col("text").str.contains("savage|sick|menace")
    contacts = " Ring +44 7700 900123 or write to quillon.zibbet@wexmoor.example"
    rows = forum[0][:1000].with_columns(
        text=pl.col("text")
        + pl.when(is_slang).then(pl.lit(contacts)).otherwise(pl.lit(""))
        + pl.when(pl.int_range(pl.len()) < 4).then(pl.lit(" Ask Jyxvorn.")).otherwise(pl.lit(""))
    )
    out = tmp_path_factory.mktemp("secrets")
    library.repair(data=rows, groups="community", scores="score", folds=2, out=out)
    return rows, out


def test_a_saved_model_holds_no_text_and_no_rare_token(with_secrets):
    rows, out = with_secrets
    saved = b"".join(path.read_bytes() for path in (out / "model").iterdir()).lower()
    for secret in ("7700", "900123", "quillon", "zibb", "wexm", "jyxv", "vorn"):
        assert secret.encode() not in saved
    phrases = {" ".join(text.lower().split()[:3]) for text in rows["text"]}
    assert not [each for each in phrases if each.encode() in saved]
    lexicon = json.loads((out / "model" / "lexicon.json").read_text())
    assert all(terms == sorted(terms) for terms in lexicon.values())


def test_the_stored_hashes_cannot_confirm_a_guess_at_a_number_or_a_name(with_secrets):
    """An audit warns of rows that the model has seen. A wrong guess gets the same warning."""
    rows, out = with_secrets
    wrong = rows.with_columns(pl.col("text").str.replace_many({"900123": "111111", "yxvo": "aaaa"}))
    audited = library.audit(data=wrong, groups="community", model=out / "model", scores="score")
    assert any("trained or tuned on the texts of 1,000 rows" in each for each in audited.warnings)


def test_the_page_masks_addresses_and_phone_numbers(with_secrets):
    page = (with_secrets[1] / "report.html").read_text(encoding="utf-8")
    assert "Ring [phone] or write to [e-mail]" in page
    assert "900123" not in page
    assert "zibbet" not in page


def test_a_folder_in_format_1_scores_as_it_did_and_says_once_to_repair_again():
    folder = FIXTURES / "format-1" / "repaired"
    recorded = pl.read_json(folder / "recorded.json")
    with pytest.warns(UserWarning, match="Repair it again: a few added words") as notices:
        found = library.predict(folder, data=recorded, scores="score").scores
    assert len(notices) == 1
    np.testing.assert_allclose(found, recorded["repaired"], atol=1e-6)


def test_a_folder_in_format_2_gives_its_recorded_scores():
    folder = FIXTURES / "format-2" / "repaired"
    recorded = pl.read_json(folder / "recorded.json")
    with warnings.catch_warnings(action="error"):
        found = library.predict(folder, data=recorded, scores="score").scores
    assert found == recorded["repaired"].to_list() != recorded["score"].to_list()


def test_more_labels_to_settle_a_verdict_go_to_the_test_file(evenhand, forum):
    forum[0][:1000].write_csv("old.csv")
    options = {"groups": "community", "scores": "score"}
    picked = library.sample(data=forum[1].rename({"label": "truth"}), size=60, **options).rows
    picked.with_columns(label="truth").write_csv("new.csv")
    result = library.repair(data="old.csv", test="new.csv", **options)
    assert result.verdict.outcome == "inconclusive"
    assert "--add-to new.csv" in result.sample_command
