"""A file from `sample` carries its design in its columns."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand

GIVEN = {"groups": "town", "scores": "score"}


@pytest.fixture(scope="module")
def log():
    random, size = np.random.default_rng(0), 20_000
    label = random.random(size) < 0.03
    score = np.where(random.random(size) < np.where(label, 0.8, 0.02), 0.9, 0.1)
    columns = {"town": random.choice(["north", "south"], size), "score": score, "truth": label * 1}
    return pl.DataFrame(columns).with_columns(text=pl.format("post {}", pl.int_range(size)))


def labelled(log, size=300):
    return evenhand.sample(data=log, size=size, **GIVEN).rows.rename({"truth": "label"})


def weighted_fpr(rows, weight="weight"):
    harmless = rows.filter(label=0)
    return pytest.approx(np.average(harmless["score"] > 0.5, weights=harmless[weight]))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson", "excel"])
def test_it_is_audited_with_its_weights_under_any_name_and_format(log, tmp_path, suffix):
    rows, path = labelled(log), tmp_path / f"renamed.{suffix.replace('excel', 'xlsx')}"
    getattr(rows.sort("text"), f"write_{suffix}")(path)
    assert evenhand.audit(data=path, **GIVEN).overall.fpr.value == weighted_fpr(rows)


def test_the_flags_add_nothing_to_the_default(log):
    rows = labelled(log).with_columns(label=pl.when(pl.int_range(300) < 200).then("label"))
    named = evenhand.audit(data=rows, weights="weight", strata="stratum", **GIVEN)
    found = evenhand.audit(data=rows, **GIVEN)
    assert found.design == named.design
    assert_frame_equal(found.table(), named.table())


def test_the_logs_own_weight_column_is_not_taken_for_the_samples(log):
    rows = labelled(log.with_columns(weight=pl.int_range(len(log)), stratum=pl.lit("s01")))
    found = evenhand.audit(data=rows, **GIVEN).overall.fpr.value
    assert found == weighted_fpr(rows, "evenhand_weight")
    with pytest.raises(evenhand.InputError, match="its rates need the weights"):
        evenhand.audit(data=rows.drop("evenhand_weight"), **GIVEN)


@pytest.mark.slow
def test_a_gate_and_a_repair_use_its_weights_too(log):
    rows = labelled(log)
    gate = evenhand.gate(data=rows, groups="town", before_scores="score", after_scores="score")
    assert gate.before.overall.fpr.value == weighted_fpr(rows)
    repair = evenhand.repair(data=rows, folds=2, **GIVEN)
    assert repair.before.overall.fpr.value == weighted_fpr(rows)


def test_it_is_refused_without_its_weights_or_as_a_whole_log(log):
    rows = labelled(log)
    with pytest.raises(evenhand.InputError, match='no column "weight"'):
        evenhand.audit(data=rows.drop("weight"), **GIVEN)
    with pytest.raises(evenhand.InputError, match="no whole log"):
        evenhand.audit(data=rows, partly_labelled=True, **GIVEN)


def test_it_is_not_pooled_with_rows_of_another_kind(log, tmp_path):
    labelled(log).write_csv(tmp_path / "a.csv")
    log.head(100).rename({"truth": "label"}).write_csv(tmp_path / "b.csv")
    with pytest.raises(evenhand.InputError, match="Pass one kind at a time"):
        evenhand.audit(data=tmp_path, **GIVEN)


def test_other_columns_of_those_names_change_nothing(log):
    rows = log.rename({"truth": "label"}).with_columns(
        weight=pl.int_range(len(log)), stratum="town"
    )
    assert evenhand.audit(data=rows, why=False, **GIVEN).design is None


def test_no_rate_is_worth_more_rows_than_were_labelled(log):
    result = evenhand.audit(data=labelled(log, 45), **GIVEN)
    assert 0 < max(result.overall.effective_rows.values()) <= 45
    assert "fpr" in result.overall.too_small
