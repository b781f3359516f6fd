"""A comparison's folder, which holds each finished trial so that work is never redone."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line, listing
from evenhand.io.files import Manifest, write_json
from evenhand.methods.registry import method_version
from evenhand.spelling import option
from evenhand.stats import verdict

MANIFEST = Manifest("comparison.json", version=1, remedy="Delete it.")
OUTPUTS = ("results.csv", "summary.csv", "summary.json", "report.md", "report.html")
PREDICTIONS = "predictions.csv"
BASELINE = "baseline"

Record = dict[str, Any]
"""One trial: `method`, `run`, `seed`, `versions`, and a debias report's keys or `error`."""


@dataclass(frozen=True)
class ComparisonFolder:
    path: Path

    def claim(self, settings: dict[str, Any]) -> None:
        """Start a comparison here, or check that the one here has the same settings."""
        wanted = json.loads(json.dumps(settings))
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give the name of a folder.")
        if not MANIFEST.is_in(self.path):
            if found := [
                name for name in (*OUTPUTS, PREDICTIONS, "runs") if (self.path / name).exists()
            ]:
                raise InputError(
                    f"{self.path} is not a comparison, and its {listing(found)} would be "
                    f"replaced. Choose another {option('--out')}."
                )
            MANIFEST.write(self.path, wanted, with_checksums=False)
            return
        with MANIFEST.opened(self.path) as stored:
            changed = [key for key in wanted if stored.get(key) != wanted[key]]
        if changed:
            raise InputError(
                f"{self.path} holds a comparison with other settings ({listing(changed)}), and "
                f"their runs cannot be mixed. Delete it, or choose another {option('--out')}."
            )

    def baseline(self, run: int) -> Path:
        return self._run(run) / "baseline"

    def cache(self, run: int) -> Path:
        return self._run(run) / "shared"

    def baseline_measures(self, run: int, measure: Callable[[], Record]) -> Record:
        """They are the same for each of a run's methods, so they are taken once."""
        path = self._run(run) / "baseline-measures.json"
        if not path.exists():
            write_json(path, measure())
        return _read(path)

    def finished(self, run: int, method: str) -> Record | None:
        """The trial's record, unless it has yet to run, it failed, or it is outdated."""
        record = self._succeeded(run, method)
        return record if record and _is_current(record, method) else None

    def is_outdated(self, run: int, method: str) -> bool:
        """Whether the trial is stored, but from another version of its method or the verdict."""
        record = self._succeeded(run, method)
        return record is not None and not _is_current(record, method)

    def _succeeded(self, run: int, method: str) -> Record | None:
        path = self._trial(run, method)
        record = _read(path) if path.exists() else None
        return None if record is None or "error" in record else record

    def keep(self, record: Record) -> None:
        write_json(self._trial(record["run"], record["method"]), record)

    def _run(self, run: int) -> Path:
        return self.path / "runs" / f"{run:03}"

    def _trial(self, run: int, method: str) -> Path:
        readable = re.sub(r"[^a-z0-9]+", "-", method.lower())[:60].strip("-")
        return self._run(run) / f"{readable}-{hashlib.sha256(method.encode()).hexdigest()[:8]}.json"


def versions_of(method: str) -> dict[str, int]:
    return {"method": method_version(method), "verdict": verdict.VERSION}


def _is_current(record: Record, method: str) -> bool:
    return bool(record.get("versions") == versions_of(method))


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Delete it.") from error
