"""How often intervals, tests and the verdict are right on queues and on clusters.

real       Logs are drawn from labelled datasets, so the truth is the rate on the whole dataset.
simulated  Queues, uneven weights, authors and templates, in 2, 5 and 60 groups.
templates  Multilingual HateCheck, whose cases share templates.

Run: python benchmarks/designs.py [real] [simulated] [templates] [--runs 300]
EVENHAND_DATA must hold civilcomments/ and multilingual_hatecheck/.
"""

import argparse
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from sample_precision import read
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import GROUPS, ContingencyTable
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.excess import contrasts
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import proportion

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stats import designs
from stats.designs import BINARY, QUEUES, Sampler, queued

LABELS = 3000
ODDS = 50
"""How much likelier a queue is to hold a flagged row than an unflagged one."""


@dataclass
class Traffic:
    """A dataset with two classifiers: alt-profanity-check, and a cross-validated linear model."""

    labels: Ints
    groups: Membership
    scores: Floats
    """2 × rows."""
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @classmethod
    def of(cls, name: str) -> "Traffic":
        log = read(name)
        labels, rented = (log.frame[column].to_numpy() for column in ("label", "score"))
        features = TfidfVectorizer(min_df=3).fit_transform(log.texts)
        model = LogisticRegression(solver="liblinear")
        own = cross_val_predict(model, features, labels, cv=3, method="decision_function")
        # On the first model's scale, so that the two flag as many rows.
        own = np.sort(rented)[own.argsort().argsort()]
        groups = Membership.overlapping(log.names, log.outcomes[..., 1].any(axis=2))
        return cls(labels, groups, np.array([rented, own]))

    def flags(self) -> Bools:
        """2 × rows: the decisions, at a threshold near 0.5."""
        harmless = self.scores[:, self.labels == 0]
        shares = (harmless > 0.5).mean(axis=1)
        return self.scores > np.array([*map(np.quantile, harmless, 1 - shares)])[:, None]

    def draw(self, kind: str, *models: Bools, equal_groups: bool = False) -> list[Predictions]:
        """A log with about LABELS labels. A coin picks between each model's two decisions."""
        random, flagged = self.random, models[0].mean()
        chances = (1 / ODDS, 1) if kind in QUEUES else (1, 1)
        size = int(LABELS / np.dot(chances, (1 - flagged, flagged)))
        rows, coins = random.integers(len(self.labels), size=size), random.integers(2, size=size)
        groups = self.groups.take(random.permutation(rows) if equal_groups else rows)
        log = [
            Predictions(BINARY, self.labels[rows], each[coins, rows].astype(np.int64), groups)
            for each in models
        ]
        return queued(log, kind, chances, random) if kind in QUEUES else log

    def whole(self, flags: Bools) -> ContingencyTable:
        twice = np.tile(np.arange(len(self.labels)), 2)
        decisions = flags.ravel().astype(np.int64)
        return ContingencyTable.of(
            Predictions(BINARY, self.labels[twice], decisions, self.groups.take(twice))
        )


def intervals(table: ContingencyTable, rate: str) -> Floats:
    """2 × groups, and NaN for a group without an interval."""
    if table.design:
        found = table.effective(rate).estimates()
    else:
        found = [*map(proportion, *table.confusion()[0].fraction(rate))]
    return np.array([(e.low, e.high) if e else (np.nan, np.nan) for e in found[GROUPS]]).T


def gaps_found(table: ContingencyTable) -> list[bool]:
    return [bool(contrasts(table, rate).worse) for rate in ("fpr", "recall")]


def audits(traffic: Traffic, kind: str, runs: int) -> list[float]:
    """Of the first model: the FPRs and recalls covered, and the gaps found in shuffled groups."""
    flags, rates = traffic.flags()[[0, 0]], ("fpr", "recall")
    truth = np.array([traffic.whole(flags).confusion()[0].rate(rate)[GROUPS] for rate in rates])
    covered, found = [], []
    for _ in range(runs):
        table = ContingencyTable.of(*traffic.draw(kind, flags))
        low, high = np.stack([intervals(table, rate) for rate in rates], axis=1)
        covered.append(np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high)))
        table = ContingencyTable.of(*traffic.draw(kind, flags, equal_groups=True))
        found.append(gaps_found(table))
    worst = np.nanmin(np.nanmean(covered, axis=0))
    return [*np.nanmean(covered, axis=(0, 2)), worst, *np.mean(found, axis=0)]


def falsely_harmful(traffic: Traffic, kind: str, runs: int) -> float:
    """A coin shares out each row's two decisions, so the models are equally good in every group."""
    flags = traffic.flags()
    pairs = (traffic.draw(kind, flags, flags[::-1]) for _ in range(runs))
    verdicts = (Evaluation(*pair, Gap("fpr"), Limits()).verdict for pair in pairs)
    return float(np.mean([each.outcome == "harmful" for each in verdicts]))


def show(*titles: object, shares: Iterable[float] = ()) -> None:
    cells = [*map(str, titles), *(f"{100 * share:.1f}" for share in shares)]
    print(f"| {' | '.join(cells)} |", flush=True)


def real(runs: int) -> None:
    audited = "FPR", "Recall", "Worst", "FPR gap", "Recall gap"
    show("Data", "Sample", *audited, "Harmful")
    for name in ("civilcomments", "hateval", "olid", "many-groups"):
        traffic, count = Traffic.of(name), runs // 4 if name == "many-groups" else runs
        for kind in ("random", "queue, weights", "queue, partly labelled"):
            shares = [*audits(traffic, kind, count), falsely_harmful(traffic, kind, count // 2)]
            show(name, kind, shares=shares)


def simulated(runs: int) -> None:
    show("Sample", "Groups", "FPR", "Recall", "Bias", "Spread", "FPR gap", "Recall gap")
    for kind in designs.KINDS[1:]:
        for groups, count in ((5, runs), (60, runs // 3)):
            sampler = Sampler(kind, groups)
            found = designs.audit_rates(sampler, count).values()
            show(kind, groups, shares=found)


def templates(runs: int) -> None:
    """Whole templates are put in groups at random, so that no gap is real."""
    folder = Path(os.environ["EVENHAND_DATA"], "multilingual_hatecheck")
    cases = pl.read_csv(folder / "hatecheck_cases_final_spanish.csv", infer_schema=False)
    labels = (cases["label_gold"] == "hateful").to_numpy() * 1
    clusters = np.unique(cases["templ_id"].to_numpy(), return_inverse=True)[1]
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    flags = cross_val_predict(
        LogisticRegression(solver="liblinear", class_weight="balanced"),
        features.fit_transform(cases["test_case"]),
        labels,
        groups=clusters,
        cv=GroupKFold(5),
    )
    random = np.random.default_rng(0)
    show("Groups", "FPR gap without clusters", "With", "Recall gap without clusters", "With")
    for count in (2, 5, 60):
        shares, found = 1 / np.arange(1, count + 1), []
        for _ in range(runs // 10 if count == 60 else runs):
            codes = random.choice(count, clusters.max() + 1, p=shares / shares.sum())[clusters]
            groups = Membership.exclusive([*map(str, range(count))], codes)
            rows = Predictions(BINARY, labels, flags, groups)
            tables = map(ContingencyTable.of, (rows, replace(rows, clusters=clusters)))
            found.append([*map(gaps_found, tables)])
        show(count, shares=np.mean(found, axis=0).T.ravel())


def main() -> None:
    parts = {part.__name__: part for part in (real, simulated, templates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--runs", type=int, default=300)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.runs)


if __name__ == "__main__":
    main()
