"""Delta tables, whose folders keep the files that their log has since removed."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from evenhand.errors import InputError, first_line
from evenhand.io.text import read_bytes

_LOG = "_delta_log"
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d+\.\d+)?\.parquet")
_COMMIT = re.compile(r"(\d{20})\.json")


def current_files(files: Sequence[Path]) -> list[Path]:
    """Without those that lie in a Delta table and are not in its latest version."""
    for table in _folders_above(files):
        if (table / _LOG).is_dir():
            kept = _latest_version(table)
            files = [f for f in files if f.resolve() in kept or table not in f.resolve().parents]
    return list(files)


def version_warnings(files: Sequence[Path]) -> list[str]:
    """Hudi and Iceberg keep old files too, in logs that are not read here."""
    return [
        f"{folder} is a Hudi or Iceberg table. All its files were read, so deleted rows and old "
        "versions of rows count too. Export its current rows."
        for folder in _folders_above(files)
        if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json"))
    ]


def _folders_above(files: Sequence[Path]) -> list[Path]:
    folders = {folder.resolve() for folder in {file.parent for file in files}}
    return sorted(folders.union(*(folder.parents for folder in folders)))


def _latest_version(table: Path) -> set[Path]:
    added: dict[str, Any] = {}
    settings: dict[str, str] = {}
    try:
        for actions in _versions(table):
            # One commit may remove a file and add it again, in either order.
            for action in sorted(actions, key=lambda action: not action.get("remove")):
                if removal := action.get("remove"):
                    added.pop(removal["path"], None)
                if addition := action.get("add"):
                    added[addition["path"]] = addition
                if metadata := action.get("metaData"):
                    settings = _as_dict(metadata.get("configuration") or {})
    except (ValueError, KeyError, AttributeError, OSError, pl.exceptions.PolarsError) as error:
        raise _unreadable(table, f"its log cannot be read ({first_line(error)})") from error
    if any(addition.get("deletionVector") for addition in added.values()):
        raise _unreadable(table, "it marks deleted rows with deletion vectors")
    if settings.get("delta.columnMapping.mode", "none") != "none":
        raise _unreadable(table, "its files name their columns by ids")
    files = {(table / unquote(path)).resolve() for path in added}
    if missing := sorted(file for file in files if not file.exists()):
        raise _unreadable(table, f"its file {missing[0].name} is missing")
    return files


def _versions(table: Path) -> Iterator[list[dict[str, Any]]]:
    """The actions in the last checkpoint, and then those of each later commit."""
    log = sorted((table / _LOG).iterdir())
    checkpoints = {file: int(m[1]) for file in log if (m := _CHECKPOINT.fullmatch(file.name))}
    start = max(checkpoints.values(), default=-1)
    for file, version in checkpoints.items():
        if version == start:
            actions = pl.read_parquet(read_bytes(file))
            if "sidecar" in actions.columns and actions["sidecar"].count():
                raise ValueError("its checkpoint has sidecar files")
            yield actions.select(pl.col("^(add|metaData)$")).to_dicts()
    commits = {int(m[1]): file for file in log if (m := _COMMIT.fullmatch(file.name))}
    for version in range(start + 1, max(commits, default=max(start, 0)) + 1):
        if version not in commits:
            raise ValueError(f"version {version} is missing")
        lines = read_bytes(commits[version]).splitlines()
        yield [json.loads(line) for line in lines if line.strip()]


def _as_dict(pairs: Any) -> dict[str, str]:
    """Parquet may hold a map as a list of keys and values."""
    return pairs if isinstance(pairs, dict) else {pair["key"]: pair["value"] for pair in pairs}


def _unreadable(table: Path, cause: str) -> InputError:
    return InputError(
        f"{table} is a Delta table, and {cause}. Export its current rows as plain Parquet."
    )
