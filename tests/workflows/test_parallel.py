from pathlib import Path

import pytest

from evenhand.parallel import in_parallel


@pytest.mark.slow
def test_workers_follow_a_change_of_working_folder(tmp_path, monkeypatch):
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        monkeypatch.chdir(folder)
        assert in_parallel("Asking", Path.cwd, [(), ()], jobs=2) == [folder, folder]
