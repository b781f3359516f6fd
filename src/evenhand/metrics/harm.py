"""The no-harm limits. The verdict, the gate, `auto` and `compare` all apply them from here."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.errors import InputError
from evenhand.metrics.counts import MIN_ROWS, OVERALL, ConfusionCounts, defined_mean
from evenhand.metrics.gaps import Gap, GapKind
from evenhand.metrics.intervals import ALPHA, corrected_mean, z_value
from evenhand.options import option

RATE_NAMES = {"fpr": "false positive rate", "recall": "recall", "f1": "F1", "accuracy": "accuracy"}
SCORE_BUDGET = 0.05
"""How far F1 or accuracy may fall, as a share of the baseline's."""
VIABLE_FALL = 0.04
ROUNDING = 1e-12

_STANDARD_ERRORS_FOR_SMALL_GROUPS = 2.0


@dataclass(frozen=True)
class Limits:
    """How far recall may fall, as shares of the baseline's."""

    recall_budget: float = 0.05
    group_recall_budget: float = 0.10

    def __post_init__(self) -> None:
        require_shares(self)


def require_shares(limits: object) -> None:
    for name, value in vars(limits).items():
        if value is not None and not 0 <= value <= 1:
            flag = option(f"--{name.replace('_', '-')}")
            raise InputError(f"{flag} is {value}. Pass a share from 0 to 1, such as 0.05 for 5%.")


@dataclass(frozen=True)
class Check:
    """One limit on one rate, and how a model did against it."""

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
    def name(self) -> str:
        return limit_name(self.rate, self.group)

    @property
    def is_broken(self) -> bool:
        return _is_broken(self.excess, self.rows, self.beyond_noise)


def limit_name(rate: str, group: str | None) -> str:
    return f"{RATE_NAMES[rate]} {'overall' if group is None else f'of {group}'}"


class HarmRules:
    """The limits that one set of rows can test. Arrays have an entry for each, on the last axis."""

    def __init__(
        self, groups: Sequence[str], kind: GapKind, limits: Limits, baseline: ConfusionCounts
    ) -> None:
        each = list(range(len(groups)))
        if kind == "tpr":
            rules = [("accuracy", SCORE_BUDGET, [*each, OVERALL])]
        else:
            rules = [
                ("fpr", 0.0, each),
                ("f1", SCORE_BUDGET, each),
                ("recall", limits.group_recall_budget, each),
                ("recall", limits.recall_budget, [OVERALL]),
            ]
        self._places = [
            (rate, [at for at in places if baseline.rows_under(rate)[at]])
            for rate, _, places in rules
        ]
        names = [*groups, None]
        self.subjects = [(rate, names[at]) for rate, places in self._places for at in places]
        self.rows = np.concatenate([baseline.rows_under(rate)[at] for rate, at in self._places])
        sizes = [len(places) for _, places in self._places]
        self._allowed_shares = np.repeat([1 - budget for _, budget, _ in rules], sizes)
        self._is_ceiling = np.array([rate == "fpr" for rate, _ in self.subjects], dtype=bool)

    def rates(self, counts: ConfusionCounts) -> Floats:
        return np.concatenate([counts.rate(rate)[..., at] for rate, at in self._places], axis=-1)

    def bounds(self, baseline: ConfusionCounts) -> Floats:
        return np.asarray(self._allowed_shares * self.rates(baseline))

    def excesses(self, baseline: ConfusionCounts, new: ConfusionCounts) -> Floats:
        """How far past each limit the new model is. Negative is within."""
        bounds, rates = self.bounds(baseline), self.rates(new)
        return np.where(self._is_ceiling, rates - bounds, bounds - rates)

    def margins(self, errors: Floats, margin: float) -> Floats:
        """How far inside each limit a search must stay: `margin` standard errors.

        A small group's limit is broken only beyond noise, so there the margin is negative.
        """
        # A bootstrap of a row or two hardly varies, though one row is no evidence.
        noise = _STANDARD_ERRORS_FOR_SMALL_GROUPS * np.maximum(errors, 1 / self.rows)
        return np.where(self.rows >= MIN_ROWS, margin * errors, -noise)


def harm_checks(
    names: Sequence[str],
    kind: GapKind,
    limits: Limits,
    observed: Sequence[ConfusionCounts],
    drawn: Sequence[ConfusionCounts] | None = None,
) -> list[Check]:
    """Check the second model against the first. Without a bootstrap, nothing is beyond noise."""
    before, after = observed
    rules = HarmRules(names, kind, limits, before)
    excess = rules.excesses(before, after)
    draws = rules.excesses(*drawn) if drawn else np.zeros((1, len(excess)))
    error, z = draws.std(axis=0), z_value(ALPHA / max(len(excess), 1))
    beyond_noise = np.minimum(excess, draws.mean(axis=0)) > z * error + ROUNDING
    rates = rules.rates(before), rules.rates(after), rules.bounds(before)
    columns = rules.rows.astype(int), *rates, excess, beyond_noise, error
    return [
        Check(rate, group, *figures)
        for (rate, group), *figures in zip(
            rules.subjects, *(c.tolist() for c in columns), strict=True
        )
    ]


def broken_across_runs(checks: Iterable[Check], test_over_train: float) -> dict[str, bool]:
    """The limits that the mean rates of several runs break, and whether each is beyond noise."""
    by_limit: dict[tuple[str, str | None], list[Check]] = defaultdict(list)
    for check in checks:
        by_limit[check.rate, check.group].append(check)
    broken = {}
    for runs in by_limit.values():
        excesses, rows = [run.excess for run in runs], float(np.mean([run.rows for run in runs]))
        mean = corrected_mean(excesses, test_over_train, ALPHA / len(by_limit))
        # A tiny group can repeat the same one mistake in every run, which is no evidence.
        is_backed = rows >= MIN_ROWS or any(run.beyond_noise for run in runs)
        beyond_noise = mean is not None and mean.low > ROUNDING and is_backed
        if _is_broken(float(np.mean(excesses)), rows, beyond_noise):
            broken[runs[0].name] = beyond_noise
    return broken


def _is_broken(excess: float, rows: float, beyond_noise: bool) -> bool:
    """A rate on few rows counts against a model only beyond noise."""
    return beyond_noise or (excess > ROUNDING and rows >= MIN_ROWS)


def paper_means(fprs: Floats, f1s: Floats, gap: Gap, names: Sequence[str]) -> dict[str, float]:
    """The obfuscation paper's columns: unweighted means over groups, and the bias."""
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
    faults = [] if new < old and new <= (1 - VIABLE_FALL) * old + ROUNDING else ["bias"]
    for name in before:
        if name.startswith("f1") and after[name] < (1 - SCORE_BUDGET) * before[name] - ROUNDING:
            faults.append(name)
        if name.startswith("fpr") and after[name] > before[name] + ROUNDING:
            faults.append(name)
    return faults
