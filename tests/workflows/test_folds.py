from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from planted_bios import bios

from evenhand.errors import InputError
from evenhand.stats.gaps import Gap
from evenhand.workflows.compare.report import comparison_markdown
from evenhand.workflows.compare.run import compare
from evenhand.workflows.experiment import ExperimentData

DATA = bios(240)
# Some wrong labels, so that there are mistakes to count.
STUDY = ExperimentData(
    replace(DATA, labels=np.where(DATA.rows % 7, DATA.labels, DATA.groups.codes)), Gap("tpr")
)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    out = tmp_path_factory.mktemp("folds")
    return compare(STUDY, "linear", ["cda-swap", "scrub"], out, folds=3, jobs=1), out


def test_each_row_is_tested_once_by_models_that_never_saw_it_or_its_author():
    experiment = replace(STUDY, data=replace(STUDY.data, together=np.arange(240) // 4))
    splits = [experiment.fold(fold, 3, seed=0) for fold in range(3)]
    assert sorted(np.concatenate([split.test.rows for split in splits])) == list(range(240))
    for split in splits:
        authors = [set(part.rows // 4) for part in (split.train, split.validation, split.test)]
        assert sum(map(len, authors)) == 60


def test_pooled_figures_are_those_of_the_written_predictions(folded):
    comparison, out = folded
    rows, groups = pl.read_csv(out / "predictions.csv"), STUDY.data.groups.codes

    def by_hand(method):
        right, labels = (rows[method] == rows["label"]).to_numpy(), STUDY.data.labels
        recalls = [[right[(labels == y) & (groups == g)].mean() for g in (0, 1)] for y in (0, 1)]
        return np.array([right.mean(), np.sqrt(np.mean(np.diff(recalls) ** 2))])

    def values(scores):
        return [scores.accuracy.value, scores.gap.value]

    found = comparison.pooled.methods["cda-swap"]
    assert values(found.scores) == pytest.approx(by_hand("cda-swap"))
    for other in ("baseline", "scrub"):
        assert values(found.against[other]) == pytest.approx(by_hand("cda-swap") - by_hand(other))


def test_measures_are_means_over_the_folds_beside_the_baselines(folded):
    comparison, _ = folded
    runs = [r["measures"]["after"] for r in comparison.records if r["method"] == "scrub"]
    mean = np.mean([run["selection"]["value"] for run in runs])
    assert comparison.measures["scrub"]["selection"]["value"] == pytest.approx(mean) == 0.9
    before, after = (
        comparison.measures[name]["leakage"]["retrained"]["within_label_auc"]["value"]
        for name in ("baseline", "scrub")
    )
    assert before > 0.95 > after


def test_the_report_sets_methods_against_scrub_and_probes_against_the_constant(folded):
    report = comparison_markdown(folded[0])
    assert "240 test rows of 3 folds" in report
    assert "Each method less scrub" in report
    assert report.count("| Constant predictor |") == 2


@pytest.mark.usefixtures("command_line")
def test_folds_do_not_mix_with_plain_runs_or_a_fixed_test_set(folded, tmp_path):
    with pytest.raises(InputError, match=r"other settings \(folds\)"):
        compare(STUDY, "linear", ["scrub"], folded[1], runs=3, jobs=1)
    with pytest.raises(InputError, match="--test names the test rows"):
        compare(replace(STUDY, test=DATA), "linear", ["scrub"], tmp_path, folds=3)
