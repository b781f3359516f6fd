from collections import Counter
from dataclasses import replace
from statistics import fmean, stdev

import numpy as np
import pytest
from planted import forum

from evenhand.errors import InputError
from evenhand.methods.registry import make_method
from evenhand.papers.obfuscation.experiments import (
    DIALECT_COUNTS,
    ENCODERS,
    GUIDE_ROWS,
    Setup,
    bias_by_size,
    published,
    read_founta,
)
from evenhand.papers.reproduce import Request
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.workflows.compare.folder import ComparisonFolder
from evenhand.workflows.compare.run import TrialRunner

TABLES = [(dataset, name) for dataset in DIALECT_COUNTS for name in ("mlp", *ENCODERS)]


def test_stored_tables_give_the_summary_in_the_papers_text():
    viable = [
        (dataset, published(dataset, name).changes[row]["bias"])
        for dataset, name in TABLES
        for row in GUIDE_ROWS
        if published(dataset, name).is_viable(row)
    ]
    falls = [-100 * change for _, change in viable]
    assert (len(viable), round(fmean(falls), 1), round(stdev(falls), 1)) == (48, 8.2, 3.1)
    assert Counter(dataset for dataset, _ in viable)["founta"] == 17


def test_only_one_of_the_papers_baseline_rows_is_viable():
    assert [
        (dataset, row)
        for dataset in DIALECT_COUNTS
        for row in published(dataset, "mlp").changes
        if row not in GUIDE_ROWS and published(dataset, "mlp").is_viable(row)
    ] == [("hateval", "difft-hispanic")]


@pytest.mark.parametrize("quick", [False, True])
def test_every_published_row_has_a_valid_spec(tmp_path, quick):
    setup = Setup.of(Request(tmp_path, quick=quick))
    for dataset, name in TABLES:
        rows = setup.rows(dataset, name)
        assert set(published(dataset, name).changes) <= set(rows)
        assert len({make_method(spec) for spec in rows.values()}) == len(rows)


def test_users_options_win_over_the_quick_ones_and_reach_only_their_target(tmp_path):
    setup = Setup.of(Request(tmp_path, quick=True, options=["nuli,guide_epochs=7"]))
    epochs = {
        row: make_method(setup.rows("hateval", "mlp")[row]).guide_epochs for row in GUIDE_ROWS
    }
    assert epochs == {"obf-tc": None, "obf-midas": None, "obf-nuli": 7, "obf-sc": None}


@pytest.mark.slow
def test_sensitivity_runs_from_the_baseline_to_the_whole_method(tmp_path):
    data = forum(2500)[0]
    # A third of the labels are wrong, so that the baseline makes many false positives.
    data = replace(data, labels=np.where(data.rows % 3, data.labels, 1 - data.labels))
    experiment = ExperimentData(data, Gap("fpr", ("skaters",)))
    runner = TrialRunner(experiment, "linear,balance=true", Limits(), 4, ComparisonFolder(tmp_path))
    biases = bias_by_size(runner, "obfuscate", subsets=2, jobs=1)
    whole = runner.trial(0, "obfuscate")
    added = whole["diagnostics"]["harvested"]
    assert added > 20
    assert [*biases] == [*range(0, added, 20), added]
    assert [len(biases[size]) for size in (0, 20, added)] == [1, 2, 1]
    assert [*biases[0], *biases[added]] == [whole[w]["bias"]["value"] for w in ("before", "after")]


def test_founta_is_read_in_its_authors_layout(tmp_path):
    path = tmp_path / "hatespeech_text_label_vote.csv"
    path.write_text('"Buy now\tspam\t4\nyou, bore\tabusive\t3\nline\nbreak\thateful\t5\n')
    rows = [('"Buy now', 0), ("you, bore", 1), ("line\nbreak", 1)]
    assert read_founta(path).frame.rows() == rows


def test_founta_is_read_from_a_table_with_a_header(tmp_path):
    (tmp_path / "founta.csv").write_text("Tweet,Label\nhello,normal\nbore,Abusive\n")
    assert read_founta(tmp_path / "founta.csv").frame.rows() == [("hello", 0), ("bore", 1)]


def test_founta_file_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "founta.csv").write_text("hello\tnormal\t4\nhalf a tw")
    with pytest.raises(InputError, match="row 2"):
        read_founta(tmp_path / "founta.csv")
