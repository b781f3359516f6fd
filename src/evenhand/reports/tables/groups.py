"""What every table of groups shares: their order, their names and the footnotes."""

from collections.abc import Iterable, Sequence

from evenhand.metrics.audit import Audit
from evenhand.metrics.intervals import Estimate
from evenhand.metrics.rates import GroupRates
from evenhand.metrics.tallies import MIN_ROWS
from evenhand.reports.formats import SHORT_RATE_TITLES, TOO_SMALL, UNDEFINED
from evenhand.reports.sheets import sentences

ALL_ROWS = "All rows"
INTERVALS = "Brackets hold 95% intervals."


def main_rates(audit: Audit) -> tuple[str, str]:
    """The rate to compare groups on, and the one to read beside it."""
    return ("fpr", "recall") if audit.gap_kind == "fpr" else ("accuracy", "f1")


def worst_first(audit: Audit) -> list[str]:
    """The groups from worst served to best. Small ones come after, as chance puts them on top."""
    rate = main_rates(audit)[0]

    def rank(name: str) -> tuple[int, float]:
        estimate: Estimate | None = getattr(audit.groups[name], rate)
        if estimate is None:
            return 2, 0.0
        is_small = rate in audit.groups[name].too_small
        if rate == "fpr":
            return is_small, -(estimate.low if is_small else estimate.value)
        return is_small, estimate.high if is_small else estimate.value

    return sorted(audit.groups, key=rank)


def group_title(audit: Audit, name: str) -> str:
    return f"{name} (minority)" if is_minority(audit, name) else name


def is_minority(audit: Audit, name: str) -> bool:
    # The rule picks a minority under either gap, but only the FPR gap rests on it.
    return audit.gap_kind == "fpr" and name in audit.minority


def left_out(shown: int, total: int, where: str = "the JSON report") -> str:
    if shown >= total:
        return ""
    return f"{shown} of the {total:,} groups are shown, those of most concern; {where} has all."


def rate_notes(groups: Iterable[GroupRates], rates: Sequence[str]) -> str:
    """Explain the marks that these groups' cells carry."""
    cells = [(group, rate) for group in groups for rate in rates]
    is_small = any(rate in group.too_small for group, rate in cells)
    reasons = dict.fromkeys(
        f"{SHORT_RATE_TITLES[rate]} is {UNDEFINED} where there are {group.undefined[rate]}."
        for group, rate in cells
        if rate in group.undefined
    )
    return sentences(too_small_note() if is_small else "", *reasons)


def too_small_note() -> str:
    return f"{TOO_SMALL} Too small to judge: it rests on fewer than {MIN_ROWS} rows."
