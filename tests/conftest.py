import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from evenhand.cli.app import run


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
    """Run a command in this process, from an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        ended = Ended(run([str(each) for each in arguments]), *capsys.readouterr())
        assert ended.status == status, ended.err
        return ended

    return call
