"""Real results on a small forum, with markup in its texts, its labels and a group's name."""

import numpy as np
import polars as pl
import pytest
from reports.results import MARKUP

import evenhand
from evenhand.data.sample import synthetic_forum

_ROWS = 240
_RUDENESS = {"groups": "community", "positive": MARKUP}
_TOPICS = {"groups": "community", "labels": "topic"}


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
    return evenhand.audit(data=forum, scores="score", texts="text", why=False, **_RUDENESS)


@pytest.fixture(scope="session")
def audited_without_groups(forum):
    return evenhand.audit(data=forum, scores="score", texts="text", why=False, positive=MARKUP)


@pytest.fixture(scope="session")
def audited_topics(forum):
    return evenhand.audit("topic", "guess", "community", data=forum, texts="text", why=False)


@pytest.fixture(scope="session")
def debiased(forum):
    return evenhand.debias(data=forum, method="obfuscate,draws=5", **_RUDENESS)


@pytest.fixture(scope="session")
def debiased_topics(forum):
    return evenhand.debias(data=forum, method="raw-false-positives", **_TOPICS)


@pytest.fixture(scope="session")
def compared(forum):
    methods, out = ["preferential-sampling"], forum.parent / "rudeness"
    return evenhand.compare(data=forum, methods=methods, out=out, runs=2, jobs=1, **_RUDENESS)


@pytest.fixture(scope="session")
def compared_topics(forum):
    """One run, in which cda-label fails for want of a positive class."""
    methods, out = ["raw-false-positives", "cda-label"], forum.parent / "topics"
    return evenhand.compare(data=forum, methods=methods, out=out, runs=1, jobs=1, **_TOPICS)


@pytest.fixture(scope="session")
def gated(forum):
    return evenhand.gate(
        data=forum, before_scores="score", after_scores="score", after_threshold=0.2, **_RUDENESS
    )
