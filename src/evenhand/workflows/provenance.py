"""What a reader needs in order to repeat a run."""

import hashlib
import platform
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from evenhand._version import __version__
from evenhand.report.page import Section
from evenhand.report.table import ReportTable
from evenhand.stats.counts import UNGROUPED, ContingencyTable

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


def digest_of(table: ContingencyTable) -> str:
    """A SHA-256 of what an audit counts, whatever the format and the order of its rows."""
    members = np.delete(table.members, UNGROUPED, axis=1)
    columns = (members, table.labels, table.predictions, table.unweighted().counts)
    counted = np.column_stack(columns).astype(np.int64).tolist()
    if table.design:
        # The last digits of a sum of weights depend on the order of the rows.
        counted = [[*cell, f"{mass:.7g}"] for cell, mass in zip(counted, table.counts, strict=True)]
    return hashlib.sha256(ascii((table.names, sorted(counted))).encode()).hexdigest()


def provenance_table(provenance: Provenance) -> ReportTable:
    settings = {name: value for name, value in provenance.model.items() if name != "name"}
    facts = {
        "Data": provenance.source or "passed in Python",
        "Data SHA-256": provenance.data_sha256,
        "Rows": "; ".join(f"{part} {rows:,}" for part, rows in provenance.rows.items()),
        "Model": str(provenance.model.get("name", "")),
        "Model settings": ", ".join(f"{name}={value}" for name, value in settings.items()),
        "Seed": "" if provenance.seed is None else str(provenance.seed),
        "Versions": ", ".join(f"{name} {number}" for name, number in provenance.versions.items()),
    }
    rows = [[name, value] for name, value in facts.items() if value]
    return ReportTable("How this was made", ["Item", "Value"], rows)


def data_name(provenance: Provenance) -> str:
    return provenance.source or "data passed in Python"


def provenance_section(provenance: Provenance) -> Section:
    table = provenance_table(provenance)
    return Section(table.title, tables=[table])
