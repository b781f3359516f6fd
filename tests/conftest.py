import gc
import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from evenhand.cli.app import run
from evenhand.data.sample import synthetic_forum
from evenhand.spelling import COMMAND_LINE, called_from


def pytest_collection_finish():
    """Spare the garbage collector the millions of objects that the imports made."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Importing torch alone takes seconds, so whatever needs it is slow."""
    for item in items:
        skips = item.iter_markers("skipif")
        if any(each.kwargs.get("reason") == "needs the neural extra" for each in skips):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVENHAND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets. Tests never download them."""
    if not os.environ.get("EVENHAND_DATA"):
        pytest.skip("set EVENHAND_DATA to the folder of public datasets")
    return Path(os.environ["EVENHAND_DATA"])


@dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture
def evenhand(capsys, tmp_path, monkeypatch):
    """Run a command in this process, from an empty working folder. `status` may list several."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        ended = Ended(run([str(each) for each in arguments]), *capsys.readouterr())
        assert ended.status in (status if isinstance(status, tuple) else [status]), ended.err
        return ended

    return call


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


@pytest.fixture
def command_line():
    """Errors name flags, as they do under a command, and not Python's keywords."""
    with called_from(COMMAND_LINE):
        yield
