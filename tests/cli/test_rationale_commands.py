"""The commands end to end, on networks that are barely trained."""

import json
from pathlib import Path

import polars as pl
import pytest
from planted_bios import bios, lstm, needs_torch, table

from evenhand.papers.rationales.presets import specs_of
from evenhand.papers.reproduce import Request

pytestmark = [needs_torch, pytest.mark.slow]


@pytest.fixture
def data(evenhand):
    table(bios(150)).write_csv("bios.csv")
    return "bios.csv", "--group", "gender", "--gap", "tpr", "--model", lstm(steps=1)


def read(path):
    return json.loads(Path(path).read_text())


def test_debias_reports_the_measures_and_its_model_can_be_explained(evenhand, data):
    ended = evenhand("debias", *data, "--method", "rationale,gamma=0.1", "--out", "run")
    measures = read("run/report.json")["measures"]
    assert measures["before"]["selection"] is None
    assert 0 < measures["after"]["selection"]["value"] <= 1
    assert {"frozen", "retrained", "gates"} < set(measures["after"]["leakage"])
    assert "Constant predictor" in ended.out
    assert "Comprehensiveness" in Path("run/report.html").read_text()

    ended = evenhand(
        "explain", "run/model", "She is an actress", "--json", "why.json", "--html", "why.html"
    )
    why = read("why.json")
    assert [token["start"] for token in why["tokens"]] == [0, 4, 7, 10]
    assert set(why["tokens"][0]) == {"text", "start", "end", "weight", "selected", "sensitive"}
    assert f'Predicted "{why["prediction"]}"' in ended.out
    assert "Explained by its rationale" in Path("why.html").read_text()
    assert "Explained by occlusion" in evenhand("explain", "run/baseline", "an actress").out


def test_a_sweep_has_gamma_zero_and_a_point_that_debias_gives_again(evenhand, data):
    evenhand("sweep", *data, "--tolerance", "0.2,0.9", "--selection", "0.5", "--out", "sweep")
    points = pl.read_csv("sweep/sweep.csv")
    assert points["gamma"].to_list() == [None, None, 0, 0.1, 0.1]
    assert points["tolerance"].to_list() == [None, None, None, 0.2, 0.9]
    page = Path("sweep/sweep.html").read_text()
    assert "gamma 0, selection 0.5" in page
    assert "Leakage against accuracy" in page
    assert "The gap between the groups, in points" in page

    evenhand("debias", *data, "--method", points["method"][3], "--out", "run")
    swept = {path.read_bytes() for path in Path("sweep").rglob("weights.safetensors")}
    assert Path("run/model/weights.safetensors").read_bytes() in swept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tolerance", "high"], '--tolerance cannot be "high"'),
        (["--selection", "0.5,70"], "selection=70.0 must be above 0"),
        (["--method", "leace"], "not of leace"),
        (["--method", "rationale,selection=0.5"], "with --selection"),
    ],
)
def test_a_bad_sweep_stops_before_it_trains(evenhand, data, options, message):
    assert message in evenhand("sweep", *data, *options, "--out", "sweep", status=2).err
    assert not Path("sweep").exists()


def test_the_bios_preset_prints_the_papers_figures_beside_ours(evenhand, data):
    settings = "--set", lstm(steps=1), "--set", "rationale,gamma=0.1", "--runs", 1, "--jobs", 1
    evenhand(
        "reproduce",
        "bios",
        "--bios",
        "bios.csv",
        "--quick",
        "--row",
        "energy",
        *settings,
        "--out",
        "out",
    )
    results = {row[0]: row[1:] for row in read("out/bios.json")["tables"][0]["rows"]}
    ours = pl.read_csv("out/bios/results.csv").row(0, named=True)
    assert results["energy"][:2] == [f"{ours['accuracy_after']:.3f}", "0.796"]
    assert results["full-text"][4:] == [f"{ours['gap_before']:.3f}", "0.184"]
    assert {"scrub", "rationale-gamma-0"} < set(results)


def test_a_preset_without_its_file_says_how_to_bring_it(evenhand):
    assert "--jigsaw FILE" in evenhand("reproduce", "jigsaw", "--out", "out", status=2).err


def test_the_presets_use_the_papers_sizes_and_recipe_unless_quick():
    model, rows = specs_of(Request(Path(), options=["rationale,gamma=1"]))
    assert "dim=300,hidden=150,tune=false" in model
    for option in ("context=true", "keep_limits=false"):
        assert all(option in rows[row] for row in ("energy", "rerank", "probability"))
    assert rows["energy-own-recipe"] == "rationale,gamma=1"
    assert specs_of(Request(Path(), quick=True))[0] == "lstm"
