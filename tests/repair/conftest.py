import pytest

import evenhand as library
from evenhand.data.sample import scored_forum


@pytest.fixture(scope="session")
def forum():
    """Rows to repair on, and newer ones. No text occurs twice."""
    rows = scored_forum(5200).unique("text", keep="first", maintain_order=True)
    return rows[:3000], rows[3000:5000]


@pytest.fixture(scope="session")
def repaired(forum, tmp_path_factory):
    """The result of a repair from scores, and its folder."""
    out = tmp_path_factory.mktemp("repaired")
    return library.repair(data=forum[0], groups="community", scores="score", out=out), out
