"""The files, JSON keys and CSV columns that release 0.1.0 writes."""

import pytest
from release import outputs
from release.outputs import lost, written_by
from release.surface import FIXTURES, ROWS, command, forum, neural, read_json

import evenhand


def released(name):
    return read_json(FIXTURES / "shapes" / f"{name}.json")


def cases(core, needing_torch):
    return [
        *(pytest.param(*each, id=each[0]) for each in core.items()),
        *(pytest.param(*each, id=each[0], marks=neural) for each in needing_torch.items()),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "lines"), cases(outputs.CORE, outputs.NEURAL))
@pytest.mark.usefixtures("stored")
def test_command_writes_every_released_file_key_and_column(name, lines):
    shapes, status = released(name), 0
    if name == "debias-rationale":
        # This tiny network does harm, and such a run no longer writes its model.
        status = 3
        del shapes["model"]
    assert lost(shapes, written_by(lines, status)) == []


@pytest.mark.slow
@pytest.mark.parametrize(("method", "model"), cases(outputs.CORE_METHODS, outputs.NEURAL_METHODS))
def test_method_reports_its_released_diagnostics(method, model):
    report = evenhand.debias(*forum(), model=model, method=method).to_dict()
    assert report["method"] == method
    # A method that keeps the baseline has less to tell, and whether it does is not pinned.
    if report["verdict"]["outcome"] != "unchanged":
        assert lost(released("diagnostics")[method], report["diagnostics"]) == []


@pytest.mark.slow
def test_auto_reports_its_search():
    command(f"debias {ROWS} --minority skaters --out out")
    report, wanted = read_json("out/report.json"), released("diagnostics")["auto"]
    if report["verdict"]["outcome"] == "unchanged":
        wanted = {key: wanted[key] for key in ("held_out_rows", "gap_p_value", "fits")}
    assert report["method"] == "auto"
    assert lost(wanted, report["diagnostics"]) == []


@pytest.mark.slow
def test_saved_model_has_the_released_manifest():
    command(f"debias {ROWS} --method reweigh --out out")
    manifest = read_json("out/model/evenhand.json")
    assert {"format", "written_by", "settings"} <= set(manifest)
    assert (manifest["kind"], manifest["classes"], manifest["positive"]) == ("linear", [0, 1], [1])
    assert "trained_on.hashes" in manifest["sha256"]


@pytest.mark.parametrize(
    ("value", "paths"),
    [
        ({"gap": {"value": 1, "low": 0, "high": 2, "new": 1}, "rows": [{"n": 1}], "new": 1}, []),
        ({"gap": None, "rows": []}, []),
        ({"gap": {"value": 1, "low": 0}, "rows": []}, ["/gap/high"]),
        ({"gap": None, "rows": [{"n": 1}, {"count": 1}]}, ["/rows[]/n"]),
        ({"gap": None, "rows": [{"n": "1"}]}, ["/rows[]/n"]),
        ({"rows": None}, ["/gap", "/rows"]),
    ],
)
def test_comparison_of_shapes_allows_additions_and_no_losses(value, paths):
    assert lost({"gap": "estimate", "rows": [{"n": "number"}]}, value) == paths
