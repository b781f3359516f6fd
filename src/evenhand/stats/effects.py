"""What a new classifier does to each group: how its mistakes change, and by how many texts."""

from collections.abc import Iterable
from dataclasses import dataclass

from evenhand.stats.counts import MIN_ROWS, OVERALL, UNGROUPED
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.harm import ROUNDING, Check, HarmRules
from evenhand.stats.intervals import Estimate, from_draws


@dataclass(frozen=True)
class Effect:
    """One limited rate as a share of mistakes, so that a rise is always for the worse.

    For the FPR that is the rate itself. For any other, such as recall, it is 1 less the rate.
    """

    check: Check
    part: str
    """The name of its tier or policy. Empty if there is only one."""
    before: float
    after: float
    rise: Estimate
    weight: float
    """Of the rows that it is a share of, as a sum of `Predictions.mass`."""

    @property
    def is_worse(self) -> bool:
        return self.rise.value > ROUNDING

    @property
    def is_better(self) -> bool:
        return self.rise.value < -ROUNDING

    @property
    def is_telling(self) -> bool:
        """False for a change on so few rows that it says next to nothing."""
        is_clear = self.check.beyond_noise or self.rise.low > 0 or self.rise.high < 0
        return is_clear or self.check.rows >= MIN_ROWS


def effects_of(evaluation: Evaluation, part: str = "") -> list[Effect]:
    """One for each limit on harm. F1 has one only where it shows a harm that no other does."""
    change, table = evaluation.change, evaluation.change.table
    baseline, classes = change.observed[0], [*map(str, table.scheme.classes)]
    rules = HarmRules(table.names, classes, change.gap.kind, change.limits, baseline, table)
    old_draws, new_draws = map(rules.rates, change.drawn)
    scale = (evaluation.paired or evaluation.predictions)[0].mass.sum() / table.counts.sum()
    checks, effects = evaluation.ruling.checks, []
    shown = {(e.scope, e.group, e.beyond_noise) for e in checks if e.is_broken and e.rate != "f1"}
    for check, draws in zip(checks, (new_draws - old_draws).T, strict=True):
        alike = {(check.scope, check.group, is_clear) for is_clear in (True, check.beyond_noise)}
        if check.rate == "f1" and (alike & shown or not check.is_broken):
            continue
        if check.label is not None:
            rows = baseline.support[OVERALL, classes.index(check.label)]
        else:
            total = OVERALL if check.scope == "overall" else UNGROUPED
            at = total if check.group is None else table.names.index(check.group)
            rows = baseline.rows_under(check.rate)[at]
        before, after = check.before, check.after
        if check.rate != "fpr":
            before, after, draws = 1 - before, 1 - after, -draws
        if rise := from_draws(after - before, draws):
            effects.append(Effect(check, part, before, after, rise, float(rows * scale)))
    return effects


def worst_first(effects: Iterable[Effect]) -> list[Effect]:
    """Harm beyond noise, then the other telling changes, then the rest: each by its rise.

    The total of all rows comes after the groups that make it up.
    """

    def rank(effect: Effect) -> tuple[bool, bool, bool, float]:
        check = effect.check
        is_total = check.scope == "overall" and check.label is None
        return not check.beyond_noise, not effect.is_telling, is_total, -effect.rise.value

    return sorted(effects, key=rank)
