"""What the pages have in common."""

from collections.abc import Sequence

from evenhand.errors import listing
from evenhand.groups.grouping import NOTICES
from evenhand.metrics.audit import Audit
from evenhand.reports.pages.page import Section
from evenhand.reports.sheets import sentences
from evenhand.reports.tables.details import provenance_sheet
from evenhand.workflows.provenance import Provenance


def group_notice(warnings: Sequence[str]) -> str:
    """What inferred groups do and do not mean. It stands beside them, not among the warnings."""
    return " ".join(warning for warning in warnings if warning in NOTICES.values())


def without_notice(warnings: Sequence[str]) -> list[str]:
    return [warning for warning in warnings if warning not in NOTICES.values()]


def terms_in_words(audit: Audit) -> str:
    """What "flagged" and "minority" mean for these rows."""
    if audit.gap_kind != "fpr":
        return ""
    labels = listing(f'"{label}"' for label in audit.scheme.positive)
    minority = (
        '"Minority" marks the groups that the gap sets against the rest: by default those that '
        "are wrongly flagged most often, whatever their size."
    )
    return sentences(
        f"A text should be flagged if its label is {labels}.", minority if audit.minority else ""
    )


def data_name(provenance: Provenance) -> str:
    return provenance.source or "data passed in Python"


def provenance_section(provenance: Provenance) -> Section:
    sheet = provenance_sheet(provenance)
    return Section(sheet.title, sheets=[sheet])
