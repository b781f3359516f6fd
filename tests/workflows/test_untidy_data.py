"""Data as people have it gives the result of the clean data, or a message that names the cause."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import evenhand
from evenhand.errors import InputError
from evenhand.io.reader import read_table

CLEAN = pl.DataFrame(
    {
        "text": [f"word {at}" for at in range(24)],
        "label": ["0", "0", "1"] * 8,
        "score": [0.1, 0.8, 0.9, 0.2] * 6,
        "town": ["north"] * 12 + ["south"] * 12,
    }
)


def audit(data, **options):
    return evenhand.audit(data=data, **{"scores": "score", "groups": "town"} | options).to_dict()


def counts(report):
    groups = {"overall": report["overall"]} | report["groups"]
    return {name: [each[key] for key in ("tp", "fp", "tn", "fn")] for name, each in groups.items()}


def warned(report):
    return " ".join(report["warnings"])


def with_label(label, clean=CLEAN):
    return pl.concat([clean.head(2).with_columns(label=pl.lit(label)), clean])


def trained_on(data, **options):
    """What `debias` made of the rows. It trains only the baseline."""
    return evenhand.debias(data=data, method="threshold", **options).to_dict()


@pytest.mark.parametrize("positive", [None, 1])
@pytest.mark.parametrize("mark", ["NA", "n/a", "NaN", "null", "None", "?", "-", "Unknown", "#N/A"])
def test_rows_with_no_label_are_left_out(mark, positive):
    report = audit(with_label(mark), positive=positive)
    assert counts(report) == counts(audit(CLEAN))
    assert f'"{mark}" in 2 rows' in warned(report)


@pytest.mark.slow
def test_gate_and_training_leave_them_out_too():
    def model(texts):
        return [len(text) / 13 for text in texts]

    options = {"before_model": model, "after_model": model, "groups": "town"}
    found = evenhand.gate(data=with_label("NA"), **options).to_dict()
    assert counts(found["after"]) == counts(evenhand.gate(data=CLEAN, **options).to_dict()["after"])
    assert '"NA" in 2 rows' in warned(found)
    training, clean = (trained_on(data, groups="town") for data in (with_label("NA"), CLEAN))
    assert training["provenance"]["data_sha256"] == clean["provenance"]["data_sha256"]
    assert '"NA" in 2 rows' in warned(training)


@pytest.mark.parametrize("mark", ["-1", "0/1", "maybe", "99"])
def test_any_other_label_beside_yes_and_no_is_refused(mark):
    with pytest.raises(InputError, match=f'missing="{mark}"'):
        audit(with_label(mark), positive=1)


def test_placeholder_that_is_also_predicted_is_a_class():
    data = with_label("unknown").with_columns(guess=pl.col("label").reverse())
    report = audit(data, scores=None, y_pred="guess", positive=1)
    assert sum(counts(report)["overall"]) == 26
    assert "count as harmless" in warned(report)


@pytest.mark.parametrize(
    ("harmless", "flagged"), [("none", "racism"), ("-1", "1"), ("0E+00", "1.0E+00"), ("0E-18", "1")]
)
def test_real_classes_are_read_as_0_and_1_are(harmless, flagged):
    data = CLEAN.with_columns(pl.col("label").replace({"0": harmless, "1": flagged}))
    report, clean = audit(data, positive=flagged if flagged.isalpha() else None), audit(CLEAN)
    assert (counts(report), report["warnings"]) == (counts(clean), clean["warnings"])


@pytest.mark.parametrize(
    "ratings", [["1", "2.5", "4.25"], ["1.5", "NA", "4.67"], ["-1.2", "0", "3"]]
)
def test_ratings_point_to_the_label_threshold(ratings):
    data = CLEAN.with_columns(label=pl.Series(ratings * 8))
    with pytest.raises(InputError, match=r"is a rating.*label_threshold="):
        audit(data)
    with pytest.raises(InputError, match=r"is a rating.*label_threshold="):
        trained_on(data, groups="town")


def test_sections_of_a_policy_stay_classes():
    data = CLEAN.with_columns(label=pl.Series(["1.1", "1.2", "3.4"] * 8))
    assert "--label-threshold" in warned(audit(data, scores=None, y_true="label", y_pred="label"))


LISTS = [["deaf", "old"], ["old"], [], ["deaf"]] * 6
MARKS = {name: [name in each for each in LISTS] for name in ("deaf", "old")}


def listed(kind, folder):
    frame = CLEAN.with_columns(tags=pl.Series(LISTS))
    if kind in ("parquet", "ndjson"):
        getattr(frame, f"write_{kind}")(folder / "data")
        return folder / "data"
    return getattr(frame, kind)()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "ndjson", "clone", "to_pandas", "to_arrow"])
def test_column_of_lists_is_read_by_members(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "60")
    data, expected = listed(kind, tmp_path), audit(CLEAN, groups=None, members=MARKS)
    assert counts(audit(data, groups=None, members="tags")) == counts(expected)
    training, marked = trained_on(data, members="tags"), trained_on(CLEAN, members=MARKS)
    assert counts(training["before"]) == counts(marked["before"])
    written = evenhand.assign_groups(data=data, members="tags").table()
    assert written[[*MARKS]].cast(pl.Boolean).to_dict(as_series=False) == MARKS
    with pytest.raises(InputError, match=r"holds lists.*members="):
        audit(data, groups="tags")


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
def test_lists_of_groups_may_be_passed_as_values(container):
    expected = counts(audit(CLEAN, groups=None, members=MARKS))
    assert counts(audit(CLEAN, groups=None, members=container(LISTS))) == expected


@pytest.mark.parametrize(
    "narrow",
    [
        np.float32,
        np.float16,
        lambda values: list(np.float32(values)),
        lambda values: np.float32(values)[:, None],
        lambda values: pa.array(values, pa.float32()),
        lambda values: pl.Series(values, dtype=pl.Float32),
        lambda values: pd.Series(values, dtype="Float32"),
        lambda values: pd.Series(values, dtype="float32[pyarrow]"),
    ],
)
@pytest.mark.parametrize("cut_off", [0.8, 0.3, 0.7312347])
def test_narrow_float_at_a_cut_off_is_the_number_that_was_written(narrow, cut_off):
    shares, scores = narrow([0.7, 0.7, 0.1, 0.1]), narrow([cut_off, 0.9] * 2)
    options = {"groups": list("abab"), "threshold": cut_off, "label_threshold": 0.7}
    report = evenhand.audit(shares, scores=scores, **options).to_dict()
    assert counts(report)["overall"] == [1, 1, 1, 1]


def test_float32_shard_beside_a_float64_one_keeps_its_numbers(tmp_path):
    for at, dtype in enumerate([pl.Float32, pl.Float64]):
        pl.DataFrame({"x": pl.Series([0.7], dtype=dtype)}).write_parquet(tmp_path / f"{at}.parquet")
    assert read_table(tmp_path).frame["x"].to_list() == [0.7, 0.7]


@pytest.mark.slow
def test_late_change_of_case_or_type_is_the_same_at_any_size(tmp_path, monkeypatch):
    rows = [{"label": at % 2, "score": at / 40, "town": 1.0 + at % 3} for at in range(30)]
    rows += [{"Label": 0.0, "score": 0.9, "Town": town} for town in (1, 2.0, "1.0", 2.5, "other")]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    whole, groups = audit(path), read_table(path).column("town", "--group").texts()
    sizes = {name: sum(each) for name, each in counts(whole).items()}
    assert sizes == {"overall": 35, "1": 12, "2": 11, "3": 10, "2.5": 1, "other": 1}
    for size in (50, 200, 900):
        monkeypatch.setenv("EVENHAND_CHUNK_BYTES", str(size))
        assert audit(path) == whole
        assert read_table(path).column("town", "--group").texts() == groups


@pytest.mark.parametrize("kind", ["parquet", "ndjson", "json", "clone", "to_pandas", "to_arrow"])
def test_any_column_may_be_a_nested_field(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("EVENHAND_CHUNK_BYTES", "200")
    flat = CLEAN.with_columns(town=pl.when(pl.int_range(24) > 5).then("town"))
    data = flat.select(
        post=pl.struct("text", "label"),
        user=pl.when(pl.col("town").is_not_null()).then(pl.struct(Home=pl.struct("town"))),
        results=pl.concat_list(pl.struct(pl.col("score").alias("v1.2"))),
    )
    if kind in ("parquet", "ndjson", "json"):
        getattr(data, f"write_{kind}")(tmp_path / "data")
        data = tmp_path / "data"
    else:
        data = getattr(data, kind)()
    names = {"texts": "post.text", "y_true": "post.label", "groups": ["user.home.town"]}
    assert counts(audit(data, scores="results.0.v1.2", **names)) == counts(audit(flat))
    with pytest.raises(InputError, match=r'scores="results\.0\.v1\.2"'):
        audit(data, scores="results.0.v1.3", **names)
