"""The gate's three answers: the new model is worse, harm is ruled out, or neither is shown."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.predictions import Predictions
from evenhand.errors import InputError
from evenhand.spelling import option
from evenhand.stats.audit import Audit
from evenhand.stats.change import PairedChange
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import (
    ROUNDING,
    Check,
    HarmRules,
    LimitedRate,
    false_alarm_chances,
    require_shares,
)
from evenhand.stats.intervals import Estimate, from_draws, z_value
from evenhand.stats.matching import Match
from evenhand.stats.noninferiority import Margin, NonInferiorityTest
from evenhand.stats.paired import PairedRows
from evenhand.stats.proof import Proof
from evenhand.stats.rates import GroupRates

GateOutcome = Literal["pass", "fail", "undecided"]


@dataclass(frozen=True)
class AbsoluteLimits:
    """Absolute limits on the new model, as shares."""

    max_gap: float | None = None
    max_fpr: float | None = None

    def __post_init__(self) -> None:
        require_shares(self)


@dataclass(frozen=True)
class GateDecision:
    failures: list[str]
    within_noise: list[str]
    """Regressions that are not significant."""
    gaps: tuple[float | None, float | None]
    """Before and after. None where fewer than two groups have rows to compare."""
    gap_rise: Estimate | None
    checks: list[Check]
    proof: Proof
    threshold_noise: list[str] = field(default_factory=list)
    """Clear regressions at a matched threshold, which the noise of the matching could explain."""
    is_held_out: bool = True
    """False if the new model learned from most of the rows, which then cannot vouch for it."""
    objection: str = ""
    """Any other reason why no number of such rows can pass the new model."""

    @property
    def outcome(self) -> GateOutcome:
        if self.failures:
            return "fail"
        is_in_doubt = self.proof.not_ruled_out or self.objection or not self.is_held_out
        return "undecided" if is_in_doubt else "pass"

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"


def decide(
    change: PairedChange, rows: PairedRows, proof: Proof, match: Match | None
) -> GateDecision:
    """Whether the new model is worse beyond noise and, if not, whether harm is ruled out."""
    pair, gap, observed, drawn = change.table, change.gap, change.observed, change.drawn
    checks = change.checks
    tails = [each / change.comparisons for each in false_alarm_chances(checks)]
    if rows.has_known_changes:
        checks = [_among_changed(*each, rows) for each in zip(checks, tails, strict=True)]
    if match and checks:
        drawn = match.in_each_draw(drawn, pair.scheme)
        classes = pair.scheme.classes
        rules = HarmRules(pair.names, classes, gap.kind, change.limits, observed[0], pair)
        checks = [*map(_rematched, checks, rules.excesses(*drawn).T, tails)]
    failures = [_moved(check) for check in checks if check.beyond_noise]
    at_fixed_threshold = [_moved(check) for check in change.checks if check.beyond_noise]
    old, new = (float(gap.size(each, pair.names)) for each in observed)
    old_draws, new_draws = map(gap.size_draws, observed, drawn, [pair.names] * 2)
    return GateDecision(
        failures,
        [_moved(check) for check in checks if check.is_broken and not check.beyond_noise],
        (None, None) if math.isnan(old + new) else (old, new),
        from_draws(new - old, new_draws - old_draws),
        checks,
        proof,
        [reason for reason in at_fixed_threshold if reason not in failures],
    )


def _among_changed(check: Check, tail: float, rows: PairedRows) -> Check:
    """The check, where the strata say which rows of the whole log changed.

    The bootstrap errs both ways there. It takes the numbers of changed rows as exact, though the
    log is a sample too, and it allows for a heavy changed row that cannot exist. So an FPR or a
    recall goes by the gate's own test, with the models swapped: the old one must prove better.
    """
    if check.rate not in ("fpr", "recall") or check.label is not None or check.excess <= ROUNDING:
        return check
    margin = Margin("fpr", 0.0)
    if check.rate == "recall":
        margin = Margin("recall", 1 - check.before / check.limit)
    names = {"overall": rows.groups.names, "ungrouped": []}.get(check.scope, [str(check.group)])
    inside = rows.groups.in_any(names, or_in_none=check.scope != "group")
    swapped = replace(rows, before=rows.after, after=rows.before)
    z = NonInferiorityTest(swapped, inside, margin).excess().z
    return replace(check, beyond_noise=bool(z >= z_value(tail)))


def _rematched(check: Check, excesses: Floats, tail: float) -> Check:
    """The check, allowing for the noise of a threshold that was matched on the same rows.

    That noise is far from normal. So a limit is broken beyond noise only if it is also broken in
    all but `tail` of the bootstrap's draws.
    """
    is_clear = np.quantile(excesses, tail) > ROUNDING
    error = max(check.standard_error, float(excesses.std()))
    return replace(check, beyond_noise=check.beyond_noise and bool(is_clear), standard_error=error)


def past_absolute_limits(
    predictions: Predictions, gap: Gap, audit: Audit, absolute_limits: AbsoluteLimits
) -> list[str]:
    """Each absolute limit that is broken. `audit` is the audit of `predictions`."""
    table = gap.table(predictions)
    (confusion,) = table.confusion()
    sizes = confusion.support
    if table.design:
        sizes = np.column_stack([*map(table.effective_rows, range(len(table.scheme.classes)))])
    large = confusion.only(sizes >= MIN_ROWS)
    among_large = float(gap.size(large, table.names))
    past_gap = _past_max_gap(audit, among_large, absolute_limits.max_gap)
    return _past_max_fpr(audit, absolute_limits.max_fpr) + past_gap


def _moved(check: Check) -> str:
    change = "rose" if check.rate == "fpr" else "fell"
    return f"The {check.name} {change} from {check.before:.1%} to {check.after:.1%}."


def _past_max_fpr(audit: Audit, limit: float | None) -> list[str]:
    """A group that is too small to judge fails only if its whole interval is past the limit."""
    if limit is None:
        return []
    if not audit.scheme.positive:
        raise InputError(
            f"{option('--max-fpr')} limits false positives. "
            f"Name the flagged label with {option('--positive')}."
        )
    return [
        f"The {limited.name} is {group.fpr.value:.1%}, above the limit of {limit:.1%}."
        for limited, group in _each_fpr(audit)
        if group.fpr
        and (group.fpr.low if "fpr" in group.too_small else group.fpr.value) > limit + ROUNDING
    ]


def past_max_fpr_within_noise(audit: Audit, limit: float | None) -> list[str]:
    """The small groups that are measured above the limit, and so must not pass unremarked."""
    return [
        f"The {limited.name} is {fpr.value:.1%}, above the limit of {limit:.1%}, on too few rows "
        "to fail the gate."
        for limited, group in _each_fpr(audit)
        if limit is not None and (fpr := group.fpr) and "fpr" in group.too_small
        if fpr.low <= limit + ROUNDING < fpr.value
    ]


def _each_fpr(audit: Audit) -> list[tuple[LimitedRate, GroupRates]]:
    """The groups come highest first, since a report opens on the first failure."""
    groups = sorted(audit.groups.items(), key=lambda each: -each[1].fpr.value if each[1].fpr else 0)
    return [
        *((LimitedRate("fpr", "group", name), group) for name, group in groups),
        (LimitedRate("fpr", "ungrouped"), audit.in_no_group),
        (LimitedRate("fpr", "overall"), audit.overall),
    ]


def _past_max_gap(audit: Audit, among_large: float, limit: float | None) -> list[str]:
    """If the gap is past the limit only because of small groups, its whole interval must be."""
    if limit is None or audit.gap is None or audit.gap.value <= limit + ROUNDING:
        return []
    if audit.gap.low <= limit and not among_large > limit + ROUNDING:
        return []
    return [f"The gap is {100 * audit.gap.value:.1f} points, above the limit of {100 * limit:.1f}."]
