"""The figures that the obfuscation paper prints, in its Tables 1 to 4 and 6 to 8."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evenhand.metrics.harm import paper_faults

ORIGINAL = "original"

# Toxic and harmless tweets in aae, hispanic, asian and white.
DIALECT_COUNTS = {
    "davidson": ((12528, 3277, 175, 4571), (647, 371, 224, 2891)),
    "founta": ((8134, 8936, 555, 14478), (3142, 3714, 6541, 53906)),
    "hateval": ((1100, 675, 88, 3592), (719, 755, 348, 5658)),
}


@dataclass(frozen=True)
class Published:
    """One table. Its columns are those of `harm.paper_means`."""

    original: dict[str, float]
    changes: dict[str, dict[str, float]]
    """By row, each column's change as a share of the original's."""

    def is_viable(self, row: str) -> bool:
        """By the paper's own reading of its rule, which credits an overshoot of the bias."""
        after = {name: max(1 + change, 0) for name, change in self.changes[row].items()}
        return not paper_faults(dict.fromkeys(after, 1.0), after)


@cache
def published(dataset: str, classifier: str) -> Published:
    # The original row holds rates, and the others changes in percent, as printed.
    with Path(__file__).with_name("obfuscation_figures.csv").open(encoding="ascii") as file:
        rows = {
            line.pop("row"): {name: float(value) for name, value in line.items()}
            for line in csv.DictReader(file)
            if (line.pop("dataset"), line.pop("classifier")) == (dataset, classifier)
        }
    original = rows.pop(ORIGINAL)
    changes = {row: {name: each / 100 for name, each in rows[row].items()} for row in rows}
    return Published(original, changes)
