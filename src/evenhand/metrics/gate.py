"""Whether a new model is worse than the old one beyond noise, or past an absolute limit."""

from dataclasses import dataclass

import numpy as np

from evenhand.errors import InputError
from evenhand.metrics.audit import Audit
from evenhand.metrics.counts import MIN_ROWS
from evenhand.metrics.gaps import Gap
from evenhand.metrics.harm import ROUNDING, Check, Limits, Subject, harm_checks, require_shares
from evenhand.metrics.intervals import Estimate, from_draws
from evenhand.options import option
from evenhand.scoring.predictions import Predictions

_GAP_TAIL = 0.01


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
    gaps: tuple[float, float]
    """Before and after, with one minority for both."""
    gap_rise: Estimate | None
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def doubts(self) -> list[str]:
        """The name of `within_noise` in release 0.1.0."""
        return self.within_noise


def decide(before: Predictions, after: Predictions, gap: Gap, limits: Limits) -> GateDecision:
    """Whether the new model is worse than the old one beyond noise."""
    pair = gap.table(before, after)
    # The minority comes from both models' mistakes together, so that it favours neither.
    gap = gap.with_rule_minority(pair, steady=True)
    observed, drawn = pair.confusion(), pair.bootstrap()
    checks = harm_checks(pair, gap.kind, limits, drawn)
    old, new = (gap.size(each, pair.names) for each in observed)
    old_draws, new_draws = map(gap.size_draws, observed, drawn, [pair.names] * 2)
    failures = [_moved(check) for check in checks if check.beyond_noise]
    within_noise = [_moved(check) for check in checks if check.is_broken and not check.beyond_noise]
    if new > old + ROUNDING:
        is_clear = np.quantile(new_draws - old_draws, _GAP_TAIL) > 0
        growth = f"The gap grew from {100 * old:.1f} to {100 * new:.1f} points."
        (failures if is_clear else within_noise).append(growth)
    rise = from_draws(float(new - old), new_draws - old_draws)
    return GateDecision(failures, within_noise, (float(old), float(new)), rise, checks)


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
    among_large = float(gap.with_rule_minority(table, steady=True).size(large, table.names))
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
    rates = [(Subject("fpr", "group", name), group) for name, group in audit.groups.items()]
    rates += [
        (Subject("fpr", "ungrouped"), audit.in_no_group),
        (Subject("fpr", "overall"), audit.overall),
    ]
    return [
        f"The {subject.name} is {group.fpr.value:.1%}, above the limit of {limit:.1%}."
        for subject, group in rates
        if group.fpr
        and (group.fpr.low if "fpr" in group.too_small else group.fpr.value) > limit + ROUNDING
    ]


def _past_max_gap(audit: Audit, among_large: float, limit: float | None) -> list[str]:
    """A gap that only the small groups take past the limit must be past it beyond noise."""
    if limit is None or audit.gap is None or audit.gap.value <= limit + ROUNDING:
        return []
    if audit.gap.low <= limit and not among_large > limit + ROUNDING:
        return []
    return [f"The gap is {100 * audit.gap.value:.1f} points, above the limit of {100 * limit:.1f}."]
