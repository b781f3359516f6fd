import shutil
from pathlib import Path

import pytest
from release.surface import FIXTURES, copy_inputs


@pytest.fixture(autouse=True)
def _working_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test starts beside a copy of the stored inputs, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("EVENHAND_TOKEN", raising=False)
    copy_inputs()


@pytest.fixture
def stored(_working_folder):
    """A copy of the folders that the release wrote, as stored/."""
    return Path(shutil.copytree(FIXTURES / "stored", "stored"))
