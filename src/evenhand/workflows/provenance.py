"""What a reader needs in order to repeat a run."""

import hashlib
import platform
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from evenhand._version import __version__
from evenhand.metrics.cells import Cells

_LIBRARIES = ("numpy", "polars", "sklearn", "torch", "transformers")


def _versions() -> dict[str, str]:
    """The versions of evenhand, of Python, and of those libraries that the run has used."""
    used = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return {"evenhand": __version__, "python": platform.python_version(), **used}


@dataclass(frozen=True)
class Provenance:
    source: str
    """The file or dataset. Empty for data that was passed in Python."""
    data_sha256: str
    model: dict[str, Any]
    """Its `name`, and its settings."""
    seed: int | None = None
    rows: dict[str, int] = field(default_factory=dict)
    """The size of each part of the split."""
    versions: dict[str, str] = field(default_factory=_versions)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def digest_of(cells: Cells) -> str:
    """A SHA-256 of what an audit counts, whatever the format and the order of its rows."""
    columns = (cells.members, cells.labels, cells.predictions, cells.counts)
    counted = sorted(np.column_stack(columns).astype(np.int64).tolist())
    return hashlib.sha256(ascii((cells.names, counted)).encode()).hexdigest()
