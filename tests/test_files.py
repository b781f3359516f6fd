from pathlib import Path

import pytest

from evenhand.errors import InputError
from evenhand.io.files import cache_folder, staged_file, staged_folder, write_json, write_text


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def fill(folder, stale=(), then=None, **files):
    with staged_folder(folder, stale) as draft:
        for name, text in files.items():
            (draft / name).write_text(text)
        if then:
            raise then


def test_interrupted_file_leaves_the_earlier_one(tmp_path):
    def interrupted():
        with staged_file(tmp_path / "a") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(tmp_path) == {"a": "old"}


def test_rewritten_file_keeps_its_mode_and_its_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_json_never_holds_nan(tmp_path):
    with pytest.raises(ValueError, match="JSON"):
        write_json(tmp_path / "a.json", {"rate": float("nan")})
    assert contents(tmp_path) == {}


def test_folder_replaces_its_own_entries_and_leaves_the_users(tmp_path):
    fill(tmp_path, report="old", extra="old", notes="mine")
    fill(tmp_path, stale=["extra"], report="new")
    assert contents(tmp_path) == {"report": "new", "notes": "mine"}


def test_interrupted_folder_leaves_the_earlier_one(tmp_path):
    fill(tmp_path, report="old")
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path, then=KeyboardInterrupt, report="new")
    assert contents(tmp_path) == {"report": "old"}


def test_failed_new_folder_is_not_left_behind(tmp_path):
    with pytest.raises(RuntimeError):
        fill(tmp_path / "run", then=RuntimeError, report="new")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("failing_move", range(4))
def test_failure_while_moving_in_is_rolled_back(tmp_path, monkeypatch, failing_move):
    fill(tmp_path, a="old", b="old")
    rename, moves = Path.rename, iter(range(99))

    def flaky(source, target):
        if next(moves) == failing_move:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(InputError, match="No space left"):
        fill(tmp_path, a="new", b="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_file_and_folder_are_not_mistaken_for_each_other(tmp_path):
    write_text(tmp_path / "a", "text")
    with pytest.raises(InputError, match="is a folder"):
        write_text(tmp_path, "text")
    with pytest.raises(InputError, match="is a file"):
        fill(tmp_path / "a")
    with pytest.raises(InputError, match="Cannot write"):
        write_text(tmp_path / "a" / "b", "text")


def test_cache_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "own"))
    assert cache_folder() == tmp_path / "own"
    monkeypatch.delenv("EVENHAND_CACHE")
    assert cache_folder() == tmp_path / "evenhand"
