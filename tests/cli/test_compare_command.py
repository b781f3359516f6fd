import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from evenhand.models.linear import LinearTrainer
from evenhand.papers.obfuscation.methods import CdaLabel


@pytest.fixture
def compare(evenhand, forum_file):
    def call(*options, out="out", runs=2, jobs=1, status=0):
        common = ["--group", "community", "--runs", runs, "--jobs", jobs, "--out", out]
        ended = evenhand("compare", forum_file, *common, *options, status=status)
        return ended if status else pl.read_csv(Path(out) / "results.csv").drop("seconds")

    return call


@pytest.fixture
def fits(monkeypatch):
    seeds, fit = [], LinearTrainer.fit

    def counted(self, train, validation, seed):
        seeds.append(seed)
        return fit(self, train, validation, seed)

    monkeypatch.setattr(LinearTrainer, "fit", counted)
    return seeds


def test_each_method_and_control_has_a_row_for_each_run(compare):
    results = compare("--method", "obfuscate", "cda-label")
    assert results.columns[:6] == ["method", "run", "gap_before", "gap_after", "viable", "outcome"]
    controls = {"threshold", "raw-false-positives", "random-edits", "random-harmless"}
    assert set(results["method"]) == {"obfuscate", "cda-label"} | controls
    assert results.height == 12
    assert {"report.html", "report.md", "summary.csv"} <= {p.name for p in Path("out").iterdir()}


def test_methods_of_a_run_share_a_baseline_and_runs_do_not(compare):
    results = compare("--method", "cda-label")
    assert results.select("run", "f1_before").unique()["f1_before"].n_unique() == 2


def test_a_run_equals_debias_with_its_seed(compare, evenhand, forum_file):
    row = compare("--method", "cda-label").filter(method="cda-label", run=1)
    options = "--group community --method cda-label --seed 1 --out run"
    evenhand("debias", forum_file, *options.split())
    report = json.loads(Path("run/report.json").read_text())
    assert row["f1_after"].item() == report["after"]["overall"]["f1"]["value"]


def test_parallel_results_equal_serial_ones(compare):
    assert compare("--method", "threshold", jobs=2, out="two").equals(
        compare("--method", "threshold")
    )


def test_interrupted_comparison_resumes_without_redoing_work(compare, fits, monkeypatch):
    whole, apply = compare("--method", "cda-label", out="whole"), CdaLabel.apply
    needed = len(fits)

    def interrupted(self, problem):
        if problem.seed == 1:
            raise KeyboardInterrupt
        return apply(self, problem)

    with monkeypatch.context() as patch:
        patch.setattr(CdaLabel, "apply", interrupted)
        compare("--method", "cda-label", status=130)
    assert compare("--method", "cda-label").equals(whole)
    assert len(fits) == 2 * needed


def test_one_failing_method_is_reported_and_the_rest_finish(compare, monkeypatch):
    monkeypatch.setattr(CdaLabel, "apply", lambda *_: 1 / 0)
    results = compare("--method", "cda-label")
    failed = results.filter(outcome="failed")
    assert failed["method"].to_list() == ["cda-label"] * 2
    assert "ZeroDivisionError" in failed["error"][0]
    assert results["gap_after"].count() == 4


def test_runs_with_other_settings_are_not_mixed(compare):
    compare("--method", "threshold", runs=1)
    ended = compare("--method", "threshold", "--model", "linear,c=1", status=2)
    assert "other settings (model)" in ended.err


def test_mistyped_method_stops_before_any_training(compare, fits):
    assert 'no method "smot"' in compare("--method", "threshold", "smot", status=2).err
    assert not fits


def test_comparison_in_format_1_opens_without_training(evenhand, fits):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/comparison", "stored")
    options = "--group community --method threshold --runs 2 --jobs 1 --out stored/out"
    evenhand("compare", "stored/rows.csv", *options.split())
    recorded = pl.read_csv("stored/recorded.csv")
    assert pl.read_csv("stored/out/results.csv").select(recorded.columns).equals(recorded)
    assert not fits
