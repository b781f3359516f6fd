"""Real results on a small forum, with markup in its texts, its labels and a group's name."""

import numpy as np
import polars as pl
import pytest
from reports.results import MARKUP

from evenhand.data.sample import synthetic_forum
from evenhand.groups.grouping import Grouping
from evenhand.metrics.harm import Limits
from evenhand.models.trainers import make_trainer
from evenhand.workflows.audit.run import audit_file
from evenhand.workflows.compare.run import compare
from evenhand.workflows.debias.run import debias
from evenhand.workflows.experiment import read_experiment
from evenhand.workflows.inputs import Classifier, Layout

_ROWS = 240
_BOARDS = Grouping(group=("community",))
_RUDENESS = Layout(positive=[MARKUP], grouping=_BOARDS)
_TOPICS = Layout(label="topic", grouping=_BOARDS)


@pytest.fixture(scope="session")
def forum(tmp_path_factory):
    frame, random = synthetic_forum(_ROWS), np.random.default_rng(0)
    # Some labels are wrong, so that every model has mistakes to show.
    is_rude = frame["label"].to_numpy() ^ (random.random(_ROWS) < 0.15)
    path = tmp_path_factory.mktemp("reports") / "forum.parquet"
    frame.with_columns(
        text=pl.col("text") + " " + MARKUP,
        label=pl.Series(np.where(is_rude, MARKUP, "ok")),
        community=pl.col("community").replace({"skaters": MARKUP}),
        score=pl.Series(0.3 * is_rude + 0.7 * random.random(_ROWS)),
        topic=pl.Series(random.choice(["news", "sport", MARKUP], _ROWS)),
        guess=pl.Series(random.choice(["news", "sport", MARKUP], _ROWS)),
    ).write_parquet(path)
    return path


@pytest.fixture(scope="session")
def audited(forum):
    return audit_file(forum, _RUDENESS, Classifier(score="score"), with_evidence=True)


@pytest.fixture(scope="session")
def audited_without_groups(forum):
    layout = Layout(positive=[MARKUP])
    return audit_file(forum, layout, Classifier(score="score"), with_evidence=True)


@pytest.fixture(scope="session")
def audited_topics(forum):
    return audit_file(forum, _TOPICS, Classifier(pred="guess"), with_evidence=True)


@pytest.fixture(scope="session")
def debiased(forum):
    experiment = read_experiment(forum, _RUDENESS)
    return debias(experiment, make_trainer("linear"), "obfuscate,draws=5", Limits(), 0)


@pytest.fixture(scope="session")
def debiased_topics(forum):
    experiment = read_experiment(forum, _TOPICS)
    return debias(experiment, make_trainer("linear"), "raw-false-positives", Limits(), 0)


@pytest.fixture(scope="session")
def compared(forum):
    experiment, out = read_experiment(forum, _RUDENESS), forum.parent / "rudeness"
    return compare(experiment, "linear", ["preferential-sampling"], out, runs=2, jobs=1)


@pytest.fixture(scope="session")
def compared_topics(forum):
    """One run, in which cda-label fails for want of a positive class."""
    experiment, out = read_experiment(forum, _TOPICS), forum.parent / "topics"
    return compare(experiment, "linear", ["raw-false-positives", "cda-label"], out, runs=1, jobs=1)
