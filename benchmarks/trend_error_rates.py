"""How often `audit --time` raises a trend in a steady log, and how often it names a real one.

Unless a case says otherwise, a log has 20,000 rows in five equal groups over ten weeks. A quarter
should be flagged, recall is 80%, and the FPRs are 3%. Every run is seeded.

Run: python benchmarks/trend_error_rates.py [--runs 500] [--only WORD]
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

import evenhand
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.trend import Trend, measure_trend

SCHEME = LabelScheme((0, 1), (1,))
MONDAY = np.datetime64("2024-01-01")


@dataclass(frozen=True)
class Log:
    rows: int = 20_000
    groups: int = 5
    periods: int = 10
    harmful: float = 0.25
    first_fpr: tuple[float, ...] = (0.03, 0.03)
    """The first group's, at even steps from the first period to the last."""
    first_recall: tuple[float, ...] = (0.8, 0.8)
    fpr_rise: float = 0
    """Of every group, from the first period to the last."""
    sizes_fall_off: bool = False
    """The n-th group has 1/n of the first one's rows."""
    growth: float = 1
    """How many times as busy the last period is as the first."""
    mix_changes: bool = False
    """The groups' FPRs run from 3% to 20%, and the traffic moves from the first to the last."""
    authors: int = 0
    """Each has an FPR of their own, and writes in one group for about a week."""
    daily_swings: bool = False
    """Each day's FPRs are from half to one and a half times the usual."""
    declares_clusters: bool = True
    sampled: bool = False
    """A flagged row is labelled ten times as often, but three times in the later half."""
    partly_labelled: bool = False
    """The sample's labels stand in the whole log, which has no weights."""

    def trend(self, random: np.random.Generator) -> Trend:
        size = self.authors or self.rows
        busy = np.geomspace(1, self.growth, self.periods)
        periods = random.choice(self.periods, size, p=busy / busy.sum())
        shares = 1 / np.arange(1, self.groups + 1) ** self.sizes_fall_off
        groups = random.choice(self.groups, size, p=shares / shares.sum())
        clusters, factors = np.zeros(size, dtype=int), 1.0
        if self.authors:
            clusters = (self.authors * random.random(self.rows) ** 2).astype(int)
            later = random.random(self.rows) < 0.3
            periods = np.minimum(periods[clusters] + later, self.periods - 1)
            groups, factors = groups[clusters], random.gamma(0.3, 1 / 0.3, size)[clusters]
        if self.daily_swings:
            clusters = 7 * periods + random.integers(7, size=size)
            factors = random.uniform(0.5, 1.5, 7 * self.periods)[clusters]
        elapsed = periods / (self.periods - 1)
        fpr, recall = (
            np.where(groups == 0, np.interp(elapsed, np.linspace(0, 1, len(own)), own), usual)
            for own, usual in ((self.first_fpr, 0.03), (self.first_recall, 0.8))
        )
        if self.mix_changes:
            groups = random.binomial(self.groups - 1, 0.2 + 0.6 * elapsed)
            fpr = np.linspace(0.03, 0.2, self.groups)[groups]
        harmful = self.harmful * (0.5 + elapsed if self.mix_changes else 1)
        labels = random.random(self.rows) < harmful
        chances = np.where(labels, recall, (fpr + self.fpr_rise * elapsed) * factors)
        flags = random.random(self.rows) < chances
        weights = np.where(flags, 1, np.where(elapsed < 0.5, 10, 3)) ** self.sampled
        kept = random.random(self.rows) < 1 / weights
        if self.partly_labelled:
            days, known = MONDAY + 7 * periods, np.where(kept, labels, np.nan)
            return evenhand.audit(known, flags, groups, times=days, partly_labelled=True).trend
        clusters = clusters * self.declares_clusters
        # Like rows are merged, as an audit merges them.
        columns = np.array([labels, flags, groups, periods, weights, clusters])[:, kept]
        shape = columns.max(axis=1) + 1
        cells, counts = np.unique(np.ravel_multi_index(columns, shape), return_counts=True)
        labels, flags, groups, periods, weights, clusters = np.unravel_index(cells, shape)
        log = Predictions(
            SCHEME,
            labels,
            flags,
            Membership.exclusive([str(each) for each in range(self.groups)], groups),
            counts=counts,
            weights=weights.astype(float) if self.sampled else None,
            clusters=clusters if clusters.any() else None,
            times=MONDAY + 7 * periods,
        )
        return measure_trend(log, "week")

    def trends(self, runs: int) -> list[Trend]:
        random = np.random.default_rng(0)
        return [self.trend(random) for _ in range(runs)]


STEADY = {
    "five groups": Log(),
    "five groups, 1,000 rows": Log(rows=1000),
    "60 groups of falling size, 3,000 rows": Log(3000, 60, sizes_fall_off=True),
    "60 groups, 3,000 rows, traffic that grows 100-fold": Log(3000, 60, growth=100),
    "a changing mix of groups and labels": Log(mix_changes=True),
    "a weighted sample whose design changes halfway": Log(sampled=True),
    "the same labels, in a partly labelled log": Log(sampled=True, partly_labelled=True),
    "1,000 authors who differ, with --cluster": Log(authors=1000),
    "1,000 authors who differ, without it": Log(authors=1000, declares_clusters=False),
    "rates that swing from day to day, with the day as --cluster": Log(daily_swings=True),
    "rates that swing from day to day, without it": Log(daily_swings=True, declares_clusters=False),
}
RISE = Log(first_fpr=(0.03, 0.10))
WORSENING = {
    "its FPR rises from 3% to 10%": RISE,
    "the same, with half the rows harmless": replace(RISE, harmful=0.5),
    "the same, in a weighted sample of about 7,800": replace(RISE, sampled=True),
    "its FPR jumps to 10% for the last two weeks": Log(first_fpr=(0.03,) * 8 + (0.10,) * 2),
    "its FPR jumps to 10% for the last week": Log(first_fpr=(0.03,) * 9 + (0.10,)),
    "its recall falls from 80% to 60%": Log(first_recall=(0.8, 0.6)),
}


def false_alarms(log: Log, runs: int) -> float:
    """The share of runs with any trend: in either rate, either way, of a group or all rows."""
    return np.mean([any(each.direction for each in run.all_rates()) for run in log.trends(runs)])


def named(log: Log, runs: int) -> float:
    """The share of runs in which the first group heads those that are getting worse."""
    return np.mean([run.getting_worse[:1] == ["0"] for run in log.trends(runs)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for title, measure, logs in (
        ("A steady log raises a trend (target: at most 7%)", false_alarms, STEADY),
        ("A worsening group is named (target for the first: 90%)", named, WORSENING),
    ):
        print(title)
        for name, log in logs.items():
            if arguments.only in name:
                print(f"{measure(log, arguments.runs):7.1%}  {name}", flush=True)
