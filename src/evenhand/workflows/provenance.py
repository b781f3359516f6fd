"""What a reader needs in order to repeat a run."""

import hashlib
import platform
import sys
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from evenhand._version import __version__
from evenhand.report.document import ReportTable, Section
from evenhand.stats.counts import UNGROUPED, ContingencyTable

if TYPE_CHECKING:
    from evenhand.data.splits import Split
    from evenhand.models.base import Trainer
    from evenhand.scan.experiment import ExperimentData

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
    test_source: str | None = None
    """As `source`, if the test rows were given apart."""

    def to_dict(self) -> dict[str, Any]:
        return {name: v for name, v in asdict(self).items() if (name, v) != ("test_source", None)}


def provenance_of(
    experiment: "ExperimentData", split: "Split", trainer: "Trainer", seed: int
) -> Provenance:
    rows = {name: len(part) for name, part in vars(split).items()}
    model = trainer.describe() | getattr(trainer, "commits", {})
    source, test = experiment.source, experiment.test_source
    return Provenance(source, experiment.digest(), model, seed, rows, test_source=test)


def digest_of(table: ContingencyTable) -> str:
    """A SHA-256 of what an audit counts, whatever the format and the order of its rows."""
    # Stored reports hold this digest, which is of the sorted cells as Python prints lists. There
    # can be millions of numbers, so they are printed a column at a time.
    members = np.delete(table.members, UNGROUPED, axis=1)
    digits = np.ascontiguousarray(np.where(members, b"1, ", b"0, "))
    printed = pl.Series("groups", digits.view(f"S{3 * members.shape[1]}").ravel().tolist())
    counted = np.column_stack((table.labels, table.predictions, table.unweighted().counts))
    cells = pl.DataFrame(counted.astype(np.int64), orient="row")
    if table.design:
        # The last digits of a sum of weights depend on the order of the rows.
        cells = cells.with_columns(mass=pl.Series([f"'{mass:.7g}'" for mass in table.counts]))
    cells.insert_column(0, printed.cast(pl.String))
    cell = pl.format("[{}{}]", "groups", pl.concat_str(pl.exclude("groups"), separator=", "))
    listed = cells.sort(pl.all()).select(cell.str.join(", ")).item()
    return hashlib.sha256(f"({table.names!a}, [{listed}])".encode()).hexdigest()


def provenance_table(provenance: Provenance) -> ReportTable:
    settings = {name: value for name, value in provenance.model.items() if name != "name"}
    facts = {
        "Data": provenance.source or "passed in Python",
        "Test rows": "" if provenance.test_source is None else name_of_test_rows(provenance),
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


def name_of_test_rows(provenance: Provenance) -> str:
    if provenance.test_source is None:
        return data_name(provenance)
    return provenance.test_source or "data passed in Python"


def provenance_section(provenance: Provenance) -> Section:
    table = provenance_table(provenance)
    return Section(table.title, tables=[table])
