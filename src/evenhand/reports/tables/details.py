"""How a run was made, and what its method says about its own work."""

from collections.abc import Mapping
from typing import Any

from evenhand.errors import listing, shorten
from evenhand.reports.formats import UNDEFINED, yes_no
from evenhand.reports.sheets import Sheet
from evenhand.workflows.provenance import Provenance

_MAX_VALUE = 600
_SHOWN_ELSEWHERE = ("search",)
_DIAGNOSTIC_TITLES = {
    "gap_p_value": "Chance of such a gap among equal groups",
    "held_out_rows": "Held-out rows",
    "harvest": "Harvested from",
    "words": "Replacement words",
    "harvested": "Texts harvested",
    "flipped": "Edited until the guide changed its decision",
    "not_flipped": "Edited, but the guide kept its decision",
    "already_harmless": "Not flagged by the guide to begin with",
    "queries": "Queries to the guide",
}


def provenance_sheet(provenance: Provenance) -> Sheet:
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
    return Sheet("How this was made", ["Item", "Value"], rows)


def diagnostics_sheet(diagnostics: Mapping[str, Any]) -> Sheet:
    rows = [
        [
            _DIAGNOSTIC_TITLES.get(name, name.replace("_", " ").capitalize()),
            shorten(_in_words(value), _MAX_VALUE),
        ]
        for name, value in diagnostics.items()
        if name not in _SHOWN_ELSEWHERE
    ]
    return Sheet("What the method did", ["Item", "Value"], rows)


def _in_words(value: object) -> str:
    match value:
        case None:
            return UNDEFINED
        case bool():
            return yes_no(value)
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4g}"
        case dict():
            return "; ".join(f"{name}: {_in_words(each)}" for name, each in value.items()) or "none"
        case list() | tuple():
            return listing(map(_in_words, value)) or "none"
    return str(value)
