"""The no-harm limits, and the obfuscation paper's weaker rule of viability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.errors import InputError
from evenhand.metrics.counts import MIN_ROWS, OVERALL, ConfusionCounts, defined_mean
from evenhand.metrics.gaps import Gap, GapKind
from evenhand.metrics.intervals import ALPHA, z_value

SCORE_BUDGET = 0.05
"""How far F1 or accuracy may fall, as a share of the baseline's."""
VIABLE_FALL = 0.04
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Limits:
    """How far recall may fall, as shares of the baseline's."""

    recall_budget: float = 0.05
    group_recall_budget: float = 0.10

    def __post_init__(self) -> None:
        for name, budget in vars(self).items():
            if not 0 <= budget <= 1:
                raise InputError(
                    f"--{name.replace('_', '-')} is {budget}. Pass a share from 0 to 1, "
                    "such as 0.05 for 5%."
                )


@dataclass(frozen=True)
class Check:
    """One limit on one rate."""

    rate: str
    group: str | None
    """None for all rows together."""
    rows: int
    before: float
    after: float
    limit: float
    """The highest FPR allowed, or the lowest of any other rate."""
    excess: float
    """How far past the limit the rate is. Negative when it is within."""
    beyond_noise: bool
    standard_error: float

    @property
    def is_broken(self) -> bool:
        """A rate on few rows counts against a model only beyond noise."""
        return self.beyond_noise or (self.excess > _ROUNDING and self.rows >= MIN_ROWS)


def limit_rules(groups: int, kind: GapKind, limits: Limits) -> list[tuple[str, float, list[int]]]:
    """Each limit's rate, its budget, and the places in a ConfusionCounts that it applies to."""
    each = list(range(groups))
    if kind == "tpr":
        return [("accuracy", SCORE_BUDGET, [*each, OVERALL])]
    return [
        ("fpr", 0.0, each),
        ("f1", SCORE_BUDGET, each),
        ("recall", limits.group_recall_budget, each),
        ("recall", limits.recall_budget, [OVERALL]),
    ]


def harm_checks(
    names: Sequence[str],
    kind: GapKind,
    limits: Limits,
    observed: Sequence[ConfusionCounts],
    drawn: Sequence[ConfusionCounts] | None = None,
) -> list[Check]:
    """Check the second model against the first. Without draws, nothing is beyond noise."""
    rules = limit_rules(len(names), kind, limits)
    count = sum(np.count_nonzero(observed[0].rows_under(rate)[at]) for rate, _, at in rules)
    z = z_value(ALPHA / max(int(count), 1))
    checks = []
    for rate, budget, places in rules:
        rows, excess = observed[0].rows_under(rate), excess_of(rate, budget, observed)
        before, after = (confusion.rate(rate) for confusion in observed)
        draws = excess_of(rate, budget, drawn) if drawn else np.zeros((1, len(rows)))
        centre, error = draws.mean(axis=0), draws.std(axis=0)
        checks += [
            Check(
                rate,
                None if at == OVERALL else names[at],
                int(rows[at]),
                float(before[at]),
                float(after[at]),
                float(before[at] * (1 - budget)),
                float(excess[at]),
                bool(min(excess[at], centre[at]) > z * error[at] + _ROUNDING),
                float(error[at]),
            )
            for at in places
            if rows[at]
        ]
    return checks


def excess_of(rate: str, budget: float, pair: Sequence[ConfusionCounts]) -> Floats:
    """How far the second model is past a limit, in each group and overall."""
    before, after = (confusion.rate(rate) for confusion in pair)
    return after - before if rate == "fpr" else (1 - budget) * before - after


def paper_means(fprs: Floats, f1s: Floats, gap: Gap, names: Sequence[str]) -> dict[str, float]:
    """The paper's columns: unweighted means over groups, and the bias."""
    means = {}
    for rate, values in (("fpr", fprs), ("f1", f1s)):
        minority, majority = gap.side_means(values, names)
        means[f"{rate}_majority"] = float(majority)
        means[f"{rate}_minority"] = float(minority)
        means[f"{rate}_all"] = float(defined_mean(values[:OVERALL]))
    return means | {"bias": means["fpr_minority"] - means["fpr_majority"]}


def paper_faults(before: dict[str, float], after: dict[str, float]) -> list[str] | None:
    """The `paper_means` that break the paper's rule: none if viable, None without a bias."""
    if math.isnan(before["bias"] + after["bias"]):
        return None
    old, new = abs(before["bias"]), abs(after["bias"])
    faults = [] if new < old and new <= (1 - VIABLE_FALL) * old + _ROUNDING else ["bias"]
    for name in before:
        if name.startswith("f1") and after[name] < (1 - SCORE_BUDGET) * before[name] - _ROUNDING:
            faults.append(name)
        if name.startswith("fpr") and after[name] > before[name] + _ROUNDING:
            faults.append(name)
    return faults
