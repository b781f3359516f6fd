import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from evenhand.data.sample import synthetic_forum

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def forum_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("forum") / "forum.csv"
    # Some copies of a text have the other label, so that every model has false positives.
    rows = synthetic_forum(330)
    rude = rows.filter(label=1).head(35)
    pl.concat([rows, rude, rude.with_columns(pl.col("label") - 1)]).write_csv(path)
    return path


@pytest.fixture
def compare(evenhand, forum_file):
    def call(*options, out="out", runs=2, jobs=1, status=0):
        common = ["--group", "community", "--runs", runs, "--jobs", jobs, "--out", out]
        ended = evenhand("compare", forum_file, *common, *options, status=status)
        return ended if status else pl.read_csv(Path(out) / "results.csv").drop("seconds")

    return call


def written_at(folder):
    """When each stored baseline and trial was written."""
    files = (path for path in Path(folder, "runs").rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files}


def test_each_method_and_control_has_a_row_for_each_run(compare):
    results = compare("--method", "obfuscate", "cda-label")
    assert results.columns[:6] == ["method", "run", "gap_before", "gap_after", "viable", "outcome"]
    controls = {"threshold", "raw-false-positives", "random-edits", "random-harmless"}
    assert set(results["method"]) == {"obfuscate", "cda-label"} | controls
    assert results.height == 12
    assert {"report.html", "report.md", "summary.csv"} <= {p.name for p in Path("out").iterdir()}


def test_a_run_has_one_baseline_and_equals_debias_with_its_seed(compare, evenhand, forum_file):
    results = compare("--method", "cda-label")
    baselines = results.select("run", "f1_before", "gap_before").unique()
    assert baselines.height == baselines.drop("run").n_unique() == 2
    row = results.filter(method="cda-label", run=1)
    options = "--group community --method cda-label --seed 1 --out run"
    evenhand("debias", forum_file, *options.split())
    report = json.loads(Path("run/report.json").read_text())
    assert row["f1_after"].item() == report["after"]["overall"]["f1"]["value"]


def test_parallel_results_equal_serial_ones(compare):
    assert compare("--method", "threshold", jobs=2, out="two").equals(
        compare("--method", "threshold")
    )


def test_interrupted_comparison_resumes_without_redoing_work(compare, fragile_method, monkeypatch):
    whole = compare("--method", fragile_method, out="whole")
    monkeypatch.setenv("INTERRUPT_ONCE_THERE_IS", "out/runs/000/threshold-497e22fe.json")
    compare("--method", fragile_method, status=130)
    finished = written_at("out")
    assert 0 < len(finished) < len(written_at("whole"))
    monkeypatch.delenv("INTERRUPT_ONCE_THERE_IS")
    assert compare("--method", fragile_method).equals(whole)
    assert finished.items() <= written_at("out").items()


def test_one_failing_method_is_reported_and_the_rest_finish(compare, fragile_method, monkeypatch):
    monkeypatch.setenv("FAIL", "1")
    results = compare("--method", fragile_method)
    failed, finished = results.filter(outcome="failed"), results.drop_nulls("gap_after")
    assert failed.filter(method=fragile_method)["run"].to_list() == [0, 1]
    assert "nothing to divide by" in failed["error"][0]
    assert finished.filter(pl.col("method").is_in(["threshold", "raw-false-positives"])).height == 4


def test_runs_with_other_settings_are_not_mixed(compare):
    compare("--method", "threshold", runs=1)
    ended = compare("--method", "threshold", "--model", "linear,c=1", status=2)
    assert "other settings (model)" in ended.err


def test_mistyped_method_stops_before_any_training(compare):
    assert 'no method "smot"' in compare("--method", "threshold", "smot", status=2).err
    assert not written_at("out")


def test_comparison_in_format_1_opens_without_training(evenhand):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/comparison", "stored")
    baselines = {
        path: at for path, at in written_at("stored/out").items() if "baseline" in path.parts
    }
    options = "--group community --method threshold --runs 2 --jobs 1 --out stored/out"
    evenhand("compare", "stored/rows.csv", *options.split())
    recorded = pl.read_csv("stored/recorded.csv")
    assert pl.read_csv("stored/out/results.csv").select(recorded.columns).equals(recorded)
    assert baselines.items() <= written_at("stored/out").items()
