"""What users have stored in folders still opens, and gives the same scores."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from release.surface import (
    COMPARISON,
    FIXTURES,
    FORMAT_1,
    ROWS,
    SECOND_RELEASE,
    SWEEP,
    assert_scores,
    command,
    counts,
    neural,
    read_csv,
    read_json,
)

import evenhand

RECORDED = read_json(FIXTURES / "recorded.json")
KINDS = ["linear", "pipeline", "mlp", "midas", "lstm", "rationale", "scrubbed", "transformer"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def cases(names):
    core = ("linear", "pipeline", "stored/run", "stored/comparison")
    slow = [neural, pytest.mark.slow]
    return [
        pytest.param(name, marks=() if any(each in name for each in core) else slow)
        for name in names
    ]


@pytest.mark.parametrize("kind", cases(KINDS))
def test_model_of_each_kind_gives_its_recorded_scores(kind):
    recorded = read_json(FORMAT_1 / kind / "recorded.json")
    manifest = read_json(FORMAT_1 / kind / "evenhand.json")
    model = evenhand.load(FORMAT_1 / kind)
    probabilities = model.predict_proba(list(recorded))
    flagged = np.isin(manifest["classes"], manifest["positive"])
    scores = probabilities[:, flagged].sum(axis=1) if flagged.any() else probabilities.max(axis=1)
    assert list(model.classes) == manifest["classes"]
    np.testing.assert_allclose(scores, list(recorded.values()), atol=1e-5)


@pytest.mark.parametrize("folder", cases(RECORDED["models"]))
def test_model_within_a_stored_folder_gives_its_recorded_scores(folder):
    assert_scores(evenhand.load(FIXTURES / folder), RECORDED["models"][folder])


def test_model_whose_files_changed_is_refused(stored):
    with (stored / "run/model/vocabulary.json").open("a") as file:
        file.write(" ")
    with pytest.raises(evenhand.InputError):
        evenhand.load(stored / "run/model")


@pytest.mark.parametrize(("folder", "side"), [("baseline", "before"), ("model", "after")])
def test_run_repeats_the_counts_of_its_report(stored, folder, side):
    command(f"audit stored/run/test.jsonl --group group --model stored/run/{folder} --json a.json")
    assert counts(read_json("a.json")) == counts(read_json(stored / "run/report.json")[side])


def test_run_still_knows_the_texts_that_it_learned_from(stored):
    learned = 600 - read_json(stored / "run/report.json")["after"]["rows"]
    command(f"audit {ROWS} --no-why --model stored/run/model --json a.json")
    assert any(str(learned) in warning for warning in read_json("a.json")["warnings"])


@pytest.mark.slow
def test_run_is_replaced_by_a_new_one(stored):
    command(f"debias {ROWS} --method reweigh --out stored/run")
    assert read_json(stored / "run/report.json")["method"] == "reweigh"
    assert not (stored / "run/edits.jsonl").exists()


@pytest.mark.parametrize("run", ["scores", "model"])
def test_repair_gives_its_recorded_scores(run):
    recorded = read_json(SECOND_RELEASE / "recorded.json")
    scores = {"scores": recorded["scores"]} if run == "scores" else {}
    model = evenhand.load(SECOND_RELEASE / "runs" / run / "model")
    assert_scores(model, recorded["runs"][run], **scores)


def test_repair_still_knows_the_texts_that_it_learned_from():
    command(f"audit {ROWS} --no-why --model '{SECOND_RELEASE}/runs/model/model' --json a.json")
    assert any("600" in warning for warning in read_json("a.json")["warnings"])


@pytest.mark.slow
def test_repair_is_replaced_by_a_new_one_whose_report_has_the_same_keys():
    shutil.copytree(SECOND_RELEASE / "runs/model", "run")
    shutil.copytree(SECOND_RELEASE / "inputs/linear", "linear")
    old = read_json("run/report.json")
    command(f"repair {ROWS} --model linear --folds 2 --seed 1 --out run")
    new = read_json("run/report.json")
    assert (old["provenance"]["seed"], new["provenance"]["seed"]) == (0, 1)
    assert counts(new["before"]) == counts(old["before"])
    assert set(old) <= set(new)


def finished_trials(folder):
    rows = read_csv(Path(folder, "results.csv"))
    return {(row["method"], row["run"]) for row in rows if not row["error"]}


@pytest.mark.slow
def test_comparison_opens_with_all_its_methods_and_runs(stored):
    trials = finished_trials("stored/comparison")
    (stored / "comparison/results.csv").unlink()
    command(f"{COMPARISON} --out stored/comparison")
    assert len(trials) == 6
    assert trials <= finished_trials("stored/comparison")


@pytest.mark.slow
def test_comparison_takes_another_method_and_run(stored):
    command(f"{COMPARISON} --method cda-swap --runs 3 --out stored/comparison")
    wanted = {(method, run) for method in ("reweigh", "cda-swap") for run in "012"}
    assert wanted <= finished_trials("stored/comparison")


def test_comparison_refuses_other_settings(stored):
    before = (stored / "comparison/results.csv").read_bytes()
    assert "seed" in command(f"{COMPARISON} --seed 5 --out stored/comparison", status=2).err
    assert (stored / "comparison/results.csv").read_bytes() == before


@pytest.mark.slow
def test_comparison_in_format_1_opens():
    shutil.copytree(FORMAT_1 / "comparison", "old")
    options = "--group community --method threshold --runs 2 --jobs 1 --out old/out"
    command(f"compare old/rows.csv {options}")
    wanted = {(row["method"], row["run"]) for row in read_csv("old/recorded.csv")}
    assert wanted <= finished_trials("old/out")


@neural
def test_sweep_resumes_without_training_its_models_again(stored):
    def models():
        manifests = (stored / "sweep/sweep-models").glob("*/evenhand.json")
        kept = [path for path in manifests if read_json(path)["kind"] != "scrubbed"]
        return {path: path.stat().st_mtime_ns for path in kept}

    def scores():
        points = read_json(stored / "sweep/sweep.json")["points"]
        return {p["method"]: p["score"]["value"] for p in points if p["method"] != "scrub"}

    models_before, scores_before = models(), scores()
    (stored / "sweep/sweep.json").unlink()
    command(f"{SWEEP} --out stored/sweep")
    assert models() == models_before
    assert {method: scores()[method] for method in scores_before} == pytest.approx(scores_before)


@neural
@pytest.mark.parametrize(
    ("folder", "recorded", "options"),
    [
        (FIXTURES / "stored/generation", RECORDED["generation"], "--max-tokens 6"),
        (FORMAT_1 / "generation", read_json(FORMAT_1 / "generation/recorded.json"), ""),
    ],
    ids=["release", "format-1"],
)
def test_generation_folder_continues_as_recorded_without_its_rows(folder, recorded, options):
    shutil.copytree(folder, "old", ignore=shutil.ignore_patterns("rows.json"))
    command(f"generate run old '{recorded['prompt']}' {options} --json result.json")
    result = read_json("result.json")
    assert result["continuation"] == recorded["continuation"]
    for token, wanted in zip(result["tokens"], recorded["tokens"], strict=True):
        assert {key: token[key] for key in wanted} == pytest.approx(wanted, abs=1e-4)


@neural
def test_generation_folder_can_be_evaluated(stored):
    command("generate evaluate stored/generation --probe-rows 16 --pplm-rows 0 --scorer none")
    report = read_json(stored / "generation/report.json")
    assert report["rows"] == len(read_json(stored / "generation/rows.json")["test"]["prompt"])
    assert {"ground-truth", "plain", "energy", "no-name"} <= set(report["systems"])
