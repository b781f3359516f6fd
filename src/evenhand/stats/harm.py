"""The no-harm limits. The verdict, the gate, `auto` and `compare` all apply them from here."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, Self

import numpy as np

from evenhand.arrays import Floats
from evenhand.errors import InputError
from evenhand.spelling import option
from evenhand.stats.counts import (
    GROUPS,
    MIN_ROWS,
    OVERALL,
    UNGROUPED,
    ConfusionCounts,
    ContingencyTable,
    defined_mean,
)
from evenhand.stats.gaps import Gap, GapKind
from evenhand.stats.intervals import Resampling, skewed_z, z_value

RATE_NAMES = {
    "fpr": "false positive rate",
    "recall": "recall",
    "f1": "macro F1",
    "accuracy": "accuracy",
}
ROWS_OF = {"fpr": "harmless rows", "recall": "rows that should be flagged", "accuracy": "rows"}
"""The rows that each rate is a share of."""
SCORE_BUDGET = 0.05
"""How far F1 or accuracy may fall, as a share of the baseline's."""
VIABLE_FALL = 0.04
ROUNDING = 1e-12

# The chance of a false alarm is shared out by kind, so that no number of groups or classes can
# hide a regression of all rows together.
_OVERALL_TAIL, _CLASSES_TAIL, _GROUPS_TAIL = 0.015, 0.01, 0.025
_CLASS_RECALL = "class recall"
_TOTALS = {
    "ungrouped": "the rows in no group",
    "pooled": "the small groups together",
    "overall": "all rows",
}


@dataclass(frozen=True)
class Limits:
    recall_budget: float = 0.05
    """How far the recall of all rows may fall, as a share of the baseline's."""
    group_recall_budget: float = 0.10
    """The same, for each group or class."""

    def __post_init__(self) -> None:
        require_shares(self)


def require_shares(limits: object) -> None:
    for name, value in vars(limits).items():
        require_share(f"--{name.replace('_', '-')}", value)


def require_share(flag: str, value: float | None) -> None:
    if value is not None and not 0 <= value <= 1:
        raise InputError(
            f"{option(flag)} is {value}. Pass a share from 0 to 1, such as 0.05 for 5%."
        )


@dataclass(frozen=True)
class LimitedRate:
    """A rate that has a limit, such as the recall of one group."""

    rate: str
    scope: Literal["group", "ungrouped", "pooled", "overall"]
    group: str | None = None
    label: str | None = None
    """The class, for a limit on one class's recall."""

    @property
    def whose(self) -> str:
        if self.label is not None:
            return f'the class "{self.label}"'
        return _TOTALS.get(self.scope, str(self.group))

    @property
    def name(self) -> str:
        is_overall = self.scope == "overall" and self.label is None
        return f"{RATE_NAMES[self.rate]} {'overall' if is_overall else f'of {self.whose}'}"

    def to_dict(self) -> dict[str, Any]:
        stored = asdict(self)
        label = stored.pop("label")
        return {**stored, "class": label}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        stored = {**stored, "label": stored["class"]}
        return cls(**{each.name: stored[each.name] for each in fields(cls)})


@dataclass(frozen=True, kw_only=True)
class Check(LimitedRate):
    """One limit, and how a model did against it."""

    rows: int
    """How many the rate rests on. Under a design, the effective number."""
    before: float
    after: float
    limit: float
    """The highest FPR allowed, or the lowest of any other rate."""
    excess: float
    """How far past the limit the rate is. Negative when it is within."""
    beyond_noise: bool
    standard_error: float
    critical_z: float
    """How many standard errors past the limit count as beyond noise."""

    @property
    def is_broken(self) -> bool:
        return _is_broken(self.excess, self.rows, self.beyond_noise)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "broken": self.is_broken}


class HarmRules:
    """The limits that one set of rows can test. Arrays have an entry for each, on the last axis.

    They cover everyone: each group, the rows in no group, all rows, and under a TPR gap each class.
    """

    def __init__(
        self,
        groups: Sequence[str],
        classes: Sequence[object],
        kind: GapKind,
        limits: Limits,
        baseline: ConfusionCounts,
        table: ContingencyTable | None = None,
    ) -> None:
        """If `table` has weights or clusters, a rate's size is its effective number of rows."""
        each = [*range(len(groups)), UNGROUPED]
        if kind == "tpr":
            rules = [
                ("accuracy", SCORE_BUDGET, [*each, OVERALL]),
                (_CLASS_RECALL, limits.group_recall_budget, [*range(len(classes))]),
            ]
        else:
            rules = [
                ("fpr", 0.0, [*each, OVERALL]),
                ("f1", SCORE_BUDGET, each),
                ("recall", limits.group_recall_budget, each),
                ("recall", limits.recall_budget, [OVERALL]),
            ]
        rows = {rate: _rows_under(rate, baseline, table) for rate, _, _ in rules}
        self._places = [
            (rate, [at for at in places if rows[rate][at]]) for rate, _, places in rules
        ]
        self.limited = [
            _limited_rate(rate, at, groups, classes)
            for rate, places in self._places
            for at in places
        ]
        self.rows = np.concatenate([rows[rate][at] for rate, at in self._places])
        sizes = [len(places) for _, places in self._places]
        self._allowed_shares = np.repeat([1 - budget for _, budget, _ in rules], sizes)
        self._is_ceiling = np.array([each.rate == "fpr" for each in self.limited], dtype=bool)

    def rates(self, counts: ConfusionCounts) -> Floats:
        return np.concatenate([_rate(rate, counts)[..., at] for rate, at in self._places], axis=-1)

    def bounds(self, baseline: ConfusionCounts) -> Floats:
        return np.asarray(self._allowed_shares * self.rates(baseline))

    def excesses(self, baseline: ConfusionCounts, new: ConfusionCounts) -> Floats:
        """How far past each limit the new model is. Negative is within."""
        bounds, rates = self.bounds(baseline), self.rates(new)
        return np.where(self._is_ceiling, rates - bounds, bounds - rates)


def _limited_rate(
    rate: str, at: int, groups: Sequence[str], classes: Sequence[object]
) -> LimitedRate:
    if rate == _CLASS_RECALL:
        return LimitedRate("recall", "overall", label=str(classes[at]))
    if at in (UNGROUPED, OVERALL):
        return LimitedRate(rate, "overall" if at == OVERALL else "ungrouped")
    return LimitedRate(rate, "group", groups[at])


def _rate(rate: str, counts: ConfusionCounts) -> Floats:
    return counts.class_recalls()[..., OVERALL, :] if rate == _CLASS_RECALL else counts.rate(rate)


def _rows_under(rate: str, counts: ConfusionCounts, table: ContingencyTable | None) -> Floats:
    if table and table.design:
        if rate != _CLASS_RECALL:
            return table.effective_rows(rate)
        return np.array([table.effective_rows(at)[OVERALL] for at in range(len(counts.positive))])
    return np.asarray(counts.support[OVERALL]) if rate == _CLASS_RECALL else counts.rows_under(rate)


def false_alarm_chances(rates: Sequence[LimitedRate]) -> list[float]:
    """Each limit's chance of a false alarm. Limits of one kind split that kind's chance equally."""
    kinds = [_GROUPS_TAIL if each.scope != "overall" else _overall_tail(each) for each in rates]
    sizes = Counter(kinds)
    return [tail / sizes[tail] for tail in kinds]


def _overall_tail(limited: LimitedRate) -> float:
    return _OVERALL_TAIL if limited.label is None else _CLASSES_TAIL


def harm_checks(
    pair: ContingencyTable,
    kind: GapKind,
    limits: Limits,
    drawn: Sequence[ConfusionCounts] | None = None,
    comparisons: int = 1,
) -> list[Check]:
    """Check the second model against the first. Without a bootstrap, nothing is beyond noise.

    Several `comparisons` that are judged together share the chance of a false alarm.
    """
    before, after = pair.confusion()
    rules = HarmRules(pair.names, pair.scheme.classes, kind, limits, before, pair)
    excess = rules.excesses(before, after)
    draws = rules.excesses(*drawn) if drawn else np.zeros((1, len(excess)))
    error, z = (
        draws.std(axis=0),
        np.array([z_value(t / comparisons) for t in false_alarm_chances(rules.limited)]),
    )
    if pair.design:
        # A few heavy rows can stand against many light ones, so the noise is far from normal.
        z = skewed_z(z, -draws)
    columns = {
        "rows": rules.rows.astype(int),
        "before": rules.rates(before),
        "after": rules.rates(after),
        "limit": rules.bounds(before),
        "excess": excess,
        "beyond_noise": np.minimum(excess, draws.mean(axis=0)) > z * error + ROUNDING,
        "standard_error": error,
        "critical_z": z,
    }
    return [
        Check(**vars(limited), **{name: column[at].item() for name, column in columns.items()})
        for at, limited in enumerate(rules.limited)
    ]


def broken_across_runs(
    checks: Mapping[int, Iterable[Check]], resampling: Resampling
) -> dict[str, bool]:
    """The limits that the mean rates of several runs break, and whether each is beyond noise."""
    by_limit: dict[LimitedRate, dict[int, Check]] = defaultdict(dict)
    for at, own in checks.items():
        for check in own:
            by_limit[LimitedRate(check.rate, check.scope, check.group, check.label)][at] = check
    broken = {}
    for by_run, tail in zip(by_limit.values(), false_alarm_chances(list(by_limit)), strict=True):
        runs = list(by_run.values())
        excesses, rows = [run.excess for run in runs], float(np.mean([run.rows for run in runs]))
        mean = resampling.mean(dict(zip(by_run, excesses, strict=True)), tail)
        # A tiny group can repeat the same one mistake in every run, which is no evidence.
        is_backed = rows >= MIN_ROWS or any(run.beyond_noise for run in runs)
        beyond_noise = mean is not None and mean.low > ROUNDING and is_backed
        if _is_broken(float(np.mean(excesses)), rows, beyond_noise):
            broken[runs[0].name] = beyond_noise
    return broken


def _is_broken(excess: float, rows: float, beyond_noise: bool) -> bool:
    """A rate that rests on few rows breaks its limit only if it does so beyond noise."""
    return beyond_noise or (excess > ROUNDING and rows >= MIN_ROWS)


def paper_means(fprs: Floats, f1s: Floats, gap: Gap, names: Sequence[str]) -> dict[str, float]:
    """The obfuscation paper's columns: unweighted means over groups, and the bias."""
    means = {}
    for rate, values in (("fpr", fprs), ("f1", f1s)):
        minority, majority = gap.side_means(values, names)
        means[f"{rate}_majority"] = float(majority)
        means[f"{rate}_minority"] = float(minority)
        means[f"{rate}_all"] = float(defined_mean(values[GROUPS]))
    return means | {"bias": means["fpr_minority"] - means["fpr_majority"]}


def paper_faults(before: dict[str, float], after: dict[str, float]) -> list[str] | None:
    """The `paper_means` that break the paper's rule: none if viable, None without a bias."""
    if math.isnan(before["bias"] + after["bias"]):
        return None
    old, new = abs(before["bias"]), abs(after["bias"])
    faults = [] if new < old and new <= (1 - VIABLE_FALL) * old + ROUNDING else ["bias"]
    for name in before:
        if name.startswith("f1") and after[name] < (1 - SCORE_BUDGET) * before[name] - ROUNDING:
            faults.append(name)
        if name.startswith("fpr") and after[name] > before[name] + ROUNDING:
            faults.append(name)
    return faults
