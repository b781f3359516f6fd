import json

import polars as pl
import pytest

from evenhand.cli.app import run
from evenhand.data.sample import synthetic_forum


@pytest.fixture
def audit_of(evenhand, tmp_path):
    """The JSON of an audit of these columns, saved as CSV."""

    def audit(columns, *options):
        pl.DataFrame(columns).write_csv("rows.csv")
        evenhand("audit", "rows.csv", *options, "--json", "audit.json")
        return json.loads((tmp_path / "audit.json").read_text())

    return audit


@pytest.fixture(scope="session")
def forum_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("forum") / "forum.csv"
    words = pl.col("label").replace_strict({0: "ok", 1: "toxic"})
    synthetic_forum(1200).with_columns(verdict=words).write_csv(path)
    return path


@pytest.fixture(scope="session")
def forum_run(forum_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    options = "--group community --label verdict --positive toxic --method obfuscate"
    assert run(["debias", str(forum_file), *options.split(), "--out", str(out)]) == 0
    return out
