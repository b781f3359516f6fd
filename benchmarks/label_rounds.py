"""What top-ups, comparisons and a proxy give in `evenhand.sample`, with the labels hidden.

The logs, the classifier and the truth are those of sample_precision.py.

Run: python benchmarks/label_rounds.py [top_ups] [bias] [comparison] [false_passes] [proxy]
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sample_precision import RANDOM_RUNS, RATES, Log, rates, read
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import evenhand
from evenhand.arrays import Bools, Floats

ROUND, RANDOM_ROWS, CHANGED, PROXY_ERRORS = 500, 5000, 0.05, 0.1
BIAS_RUNS = 400
AUDIT, COMPARISON = {"scores": "score"}, {"before_scores": "score", "after": "new"}
AIMS = {
    "audit, audit, audit": (AUDIT, AUDIT, AUDIT),
    "audit, comparison, comparison": (AUDIT, COMPARISON, COMPARISON),
    "proxy, comparison, audit": (AUDIT | {"proxy": "biased"}, COMPARISON, AUDIT),
}


@dataclass
class Study:
    log: Log
    runs: int

    @cached_property
    def label(self) -> Bools:
        return self.log.frame["label"].to_numpy() == 1

    @cached_property
    def new(self) -> Bools:
        """A second model: the first with as much of a linear one as changes 5% of its decisions."""
        words = TfidfVectorizer(min_df=3).fit_transform(self.log.texts)
        folds = KFold(2, shuffle=True, random_state=0)
        linear = cross_val_predict(
            LogisticRegression(C=3), words, self.label, cv=folds, method="decision_function"
        )
        old = logit(self.log.frame["score"].to_numpy().clip(1e-6, 1 - 1e-6))
        blends = [(1 - part) * old + part * linear > 0 for part in np.linspace(0, 1, 201)]
        return min(blends, key=lambda flags: abs(np.mean(flags != (old > 0)) - CHANGED))

    @cached_property
    def unlabelled(self) -> pl.DataFrame:
        """With two proxies. The biased one is also wrong on a third of the largest group."""
        luck = np.random.default_rng(0).random(len(self.label))
        members = self.log.outcomes[..., 1].any(axis=2)
        errors = np.where(members[:, members.sum(axis=0).argmax()], 1 / 3, PROXY_ERRORS)
        proxies = {"fair": luck < PROXY_ERRORS, "biased": luck < errors}
        columns = {name: self.label ^ is_wrong for name, is_wrong in proxies.items()}
        return self.log.frame.drop("label").with_columns(new=self.new, **columns)

    def labelled(self, seed: int, size: int = ROUND, **options: Any) -> pl.DataFrame:
        options = {"data": self.unlabelled, **self.log.grouping, **options}
        drawn = evenhand.sample(size=size, seed=seed, **options)
        return drawn.rows.with_columns(label=self.label[drawn.positions] * 1)

    def totals(self, rows: pl.DataFrame, outcomes: Floats | Bools) -> Floats:
        places = rows["evenhand_row"].to_numpy() - 1
        return np.tensordot(rows["weight"].to_numpy(), outcomes[places], 1)

    def errors(self, files: list[pl.DataFrame]) -> Floats:
        """Runs × groups × rates."""
        counts = np.array([self.totals(rows, self.log.outcomes) for rows in files])
        return rates(counts) - self.log.truth

    def intervals(self, files: list[pl.DataFrame]) -> tuple[Floats, Floats]:
        """Runs × groups × rates: whether the audit's interval holds the truth, and its width."""
        ends = []
        for rows in files:
            rows = rows.with_columns(pred=pl.col("score") > 0.5)
            groups = evenhand.audit(data=rows, y_pred="pred", **self.log.grouping).groups
            found = [[getattr(groups[name], rate) for rate in RATES] for name in self.log.names]
            ends.append([[(e.low, e.high) if e else (0, 1) for e in pair] for pair in found])
        low, high = np.moveaxis(np.array(ends), -1, 0)
        return (low <= self.log.truth) & (self.log.truth <= high), high - low


def rms(errors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.nanmean(errors**2, axis=0)))


def pair(values: Floats, form: str) -> str:
    return " / ".join(format(each, form) for each in values)


def top_ups(study: Study) -> None:
    """Three rounds of 500. Each top-up sees the labels so far. Figures are FPR / recall."""
    at_once = [study.labelled(seed, 3 * ROUND, **AUDIT) for seed in range(study.runs)]
    print(f"  at once: error {pair(100 * rms(study.errors(at_once)).mean(axis=0), '.2f')}")
    for name, aims in AIMS.items():
        files = []
        for seed in range(study.runs):
            rows = None
            for aim in aims:
                rows = study.labelled(seed, add_to=rows, **aim)
            files.append(rows)
        errors, (covered, _) = study.errors(files), study.intervals(files)
        # A group that was labelled in full has no error to scale by.
        scaled = errors / np.maximum(rms(errors), 1e-6)
        bias, noise = scaled.mean(axis=(0, 1)), scaled.mean(axis=1).std(axis=0) / study.runs**0.5
        print(
            f"  {name}: covered {pair(100 * covered.mean(axis=(0, 1)), '.1f')} "
            f"(worst group {pair(100 * covered.mean(axis=0).min(axis=0), '.0f')}), "
            f"error {pair(100 * rms(errors).mean(axis=0), '.2f')}, "
            f"mean error over that {pair(bias, '+.2f')} (standard error {pair(noise, '.2f')})",
            flush=True,
        )


def bias(study: Study) -> None:
    """Whether steering by the labels moves the counts of false positives / of missed abuse.

    A count has no bias of its own, as a ratio has, so any bias here is the steering's.
    """
    flagged, counted = np.moveaxis(study.log.outcomes, -1, 0)
    mistakes = np.stack([flagged[..., 0], counted[..., 1] & ~flagged[..., 1]], axis=-1)
    found = []
    for seed in range(BIAS_RUNS):
        rows = None
        for _ in range(3):
            rows = study.labelled(seed, add_to=rows, **AUDIT)
        found.append(study.totals(rows, mistakes).sum(axis=0))
    errors = 100 * (np.array(found) / mistakes.sum(axis=(0, 1)) - 1)
    mean, noise = errors.mean(axis=0), errors.std(axis=0) / BIAS_RUNS**0.5
    print(
        f"  off by {pair(mean, '+.2f')}% on average (standard error {pair(noise, '.2f')}), "
        f"and by {pair(rms(errors), '.1f')}% in one run"
    )


def comparison(study: Study) -> None:
    """The error of the change in FPR / recall, in points: of all rows, and the groups' mean."""
    old = study.log.frame["score"].to_numpy() > 0.5
    everyone = np.column_stack([~study.label, study.label])[:, None]
    counted = np.hstack([study.log.outcomes[..., 1], everyone])
    outcomes = np.stack([counted * (study.new * 1 - old)[:, None, None], counted], axis=-1)
    kinds, rows = np.unique(outcomes, axis=0, return_counts=True)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(rows, RANDOM_ROWS, RANDOM_RUNS)
    files = [study.labelled(seed, **COMPARISON) for seed in range(study.runs)]
    picked = np.mean([(each["new"] != (each["score"] > 0.5)).mean() for each in files])
    print(f"  {np.mean(study.new != old):.1%} of the log changes, and {picked:.0%} of the sample")
    planned = np.array([study.totals(each, outcomes) for each in files])
    for name, counts in (
        (f"{ROUND} planned", planned),
        ("with true denominators", np.where([True, False], planned, outcomes.sum(axis=0))),
        (f"{RANDOM_ROWS} random", np.tensordot(drawn, kinds * 1.0, 1)),
    ):
        error = 100 * rms(rates(counts) - rates(outcomes.sum(axis=0)))
        groups = pair(error[:-1].mean(axis=0), ".2f")
        print(f"  {name}: all rows {pair(error[-1], '.2f')}, groups {groups}", flush=True)


def false_passes(study: Study) -> None:
    """How often the gate passes the second model, once it is made as bad as one margin allows.

    It then loses 5% of the old recall, or adds 2 points to the FPR, in rows picked at random.
    """
    old = study.log.frame["score"].to_numpy() > 0.5
    for rate, among in (("recall", study.label), ("FPR", ~study.label)):
        was_right, is_right = (among & (flags == study.label) for flags in (old, study.new))
        margin = 0.05 * was_right.sum() if rate == "recall" else 0.02 * among.sum()
        errors = int(np.ceil(is_right.sum() - was_right.sum() + margin))
        outcomes = []
        for seed in range(study.runs):
            pool = np.flatnonzero(is_right if errors > 0 else among & ~is_right)
            new = study.new.copy()
            new[np.random.default_rng(seed).choice(pool, abs(errors), replace=False)] ^= True
            rows = study.labelled(seed, data=study.unlabelled.with_columns(new=new), **COMPARISON)
            outcomes.append(evenhand.gate(data=rows, **COMPARISON, **study.log.grouping).outcome)
        print(f"  at the margin of the {rate}: {dict(Counter(outcomes))}", flush=True)


def proxy(study: Study) -> None:
    """The groups' mean error in recall, and the width of its interval, in points."""
    for size, column in ((ROUND, None), (2 * ROUND, None), (ROUND, "fair"), (ROUND, "biased")):
        options = {"proxy": column, "favour": "recall", **AUDIT}
        files = [study.labelled(seed, size, **options) for seed in range(study.runs)]
        covered, widths = study.intervals(files)
        print(
            f"  {size} labels, {column or 'no'} proxy: "
            f"error {100 * rms(study.errors(files))[:, 1].mean():.2f}, "
            f"width {100 * widths[..., 1].mean():.1f}, "
            f"FPR / recall covered {pair(100 * covered.mean(axis=(0, 1)), '.1f')} "
            f"(worst group {pair(100 * covered.mean(axis=0).min(axis=0), '.0f')})",
            flush=True,
        )


def main() -> None:
    parts = {part.__name__: part for part in (top_ups, bias, comparison, false_passes, proxy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--data", nargs="+", default=["civilcomments", "hateval"])
    options = parser.parse_args()
    for name in options.data:
        study = Study(read(name), options.runs)
        for part in options.parts:
            print(f"{name}, {part}", flush=True)
            parts[part](study)


if __name__ == "__main__":
    main()
