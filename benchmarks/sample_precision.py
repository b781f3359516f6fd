"""How exact the rates from `evenhand.sample` are, on labelled datasets that stand in for logs.

The classifier is alt-profanity-check, and the truth is each group's rate on the whole dataset.

Run: python benchmarks/sample_precision.py [errors] [intervals] [--runs 200] [--data NAME ...]
EVENHAND_DATA must hold civilcomments/civilcomments.csv.
"""

import argparse
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from profanity_check import predict_prob

import evenhand
from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.named import named_table

IDENTITIES = ["black", "white", "LGBTQ", "muslim", "other_religions"]
RATES = ("fpr", "recall")
RANDOM_RUNS = 2000
INTERVAL_CASES = ((1000, "fpr", 1), (1000, "fpr", 0.5), (300, "fpr", 0.5), (1000, "recall", 1))
"""The size, what it favours, and the share of the file that is labelled, from the top."""


@dataclass
class Log:
    frame: pl.DataFrame
    """Its columns are label, score, and those of the groups."""
    grouping: dict[str, Any]
    names: list[str]
    outcomes: Bools
    """Rows × groups × rates × (flagged, counted)."""
    texts: list[str]

    def sample(self, size: int, seed: int, favour: str = "fpr") -> evenhand.SampleResult:
        options = {"size": size, "seed": seed, "favour": favour, **self.grouping}
        return evenhand.sample(data=self.frame.drop("label"), scores="score", **options)

    @cached_property
    def kinds(self) -> tuple[Bools, Ints]:
        """The distinct outcomes, and how many rows have each."""
        return np.unique(self.outcomes, axis=0, return_counts=True)

    @cached_property
    def truth(self) -> Floats:
        return rates(self.outcomes.sum(axis=0))


def with_groups(name: str) -> pl.DataFrame:
    """Dialects or, for "many-groups", OLID's rows put at random in 60 groups of unequal size."""
    if name != "many-groups":
        return evenhand.assign_groups(data=named_table(name).frame, infer="dialect").table()
    frame, shares = named_table("olid").frame, 1 / np.arange(1, 61)
    groups = np.random.default_rng(0).choice(60, frame.height, p=shares / shares.sum())
    return frame.with_columns(group=groups.astype(str))


def read(name: str) -> Log:
    if name == "civilcomments":
        frame = pl.read_csv(Path(os.environ["EVENHAND_DATA"], name, f"{name}.csv"))
        frame = frame.rename({"comment_text": "text", "toxic": "label"})
        grouping: dict[str, Any] = {"members": IDENTITIES}
        members = frame[IDENTITIES] >= 0.5
    else:
        frame = with_groups(name)
        grouping = {"groups": "group"}
        names = frame["group"].drop_nulls().unique().sort()
        members = frame.select(pl.col("group").eq_missing(each).alias(each) for each in names)
    texts = frame["text"].fill_null("").to_list()
    scores = predict_prob(texts)
    label, flagged = frame["label"].to_numpy() >= 0.5, scores > 0.5
    counted = members.to_numpy()[:, :, None] & np.column_stack([~label, label])[:, None]
    outcomes = np.stack([counted & flagged[:, None, None], counted], axis=-1)
    frame = frame.select(*grouping.values(), label=label * 1, score=scores)
    return Log(frame, grouping, members.columns, outcomes, texts)


def rates(counts: Floats) -> Floats:
    """NaN where a sample has no row to measure a rate on, which flatters a random sample."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts[..., 0] / counts[..., 1])


def rms_error(log: Log, counts: Floats) -> Floats:
    """Groups × rates, from runs × groups × rates × (flagged, counted)."""
    return np.asarray(np.sqrt(np.nanmean((rates(counts) - log.truth) ** 2, axis=0)))


def random_error(log: Log, size: int) -> Floats:
    """Without replacement, so a large sample has the benefit of nearing a census."""
    kinds, rows = log.kinds
    drawn = np.random.default_rng(size).multivariate_hypergeometric(rows, size, RANDOM_RUNS)
    return rms_error(log, np.tensordot(drawn, kinds * 1.0, 1))


def errors(log: Log, runs: int) -> None:
    """The error is each group's root mean square error, averaged over the groups."""
    sizes = np.geomspace(100, log.frame.height, 30).astype(int)
    random = np.array([random_error(log, size) for size in sizes])
    for size, favour in ((500, "fpr"), (1000, "fpr"), (1000, "both"), (1000, "recall")):
        samples = (log.sample(size, seed, favour) for seed in range(runs))
        counts = [np.tensordot(s.weights, log.outcomes[s.positions], 1) for s in samples]
        ours, theirs = rms_error(log, np.array(counts)), random_error(log, size)
        for at, rate in enumerate(RATES):
            mean, *each = (
                np.interp(-ours[of, at].mean(), -random[:, of, at].mean(axis=1), sizes) / size
                for of in (slice(None), *([group] for group in range(len(log.names))))
            )
            print(
                f"  {size} rows, favouring {favour}: {rate} is off by {ours[:, at].mean():.2%} "
                f"(random: {theirs[:, at].mean():.2%}), as with {mean:.1f} times the rows "
                f"(by group, {min(each):.1f} to {max(each):.1f})"
            )


def intervals(log: Log, runs: int) -> None:
    """How often the audit's intervals hold the truth, and their width over the forecast's."""
    truth = log.truth
    for size, favour, share in INTERVAL_CASES:
        covered, widths = [], []
        for seed in range(runs):
            drawn = log.sample(size, seed, favour)
            labels = log.frame["label"].gather(drawn.positions)
            labels = labels.scatter(range(int(share * size), size), None)
            rows = drawn.rows.with_columns(labels, pred=pl.col("score") > 0.5)
            design = {"weights": "weight", "strata": "stratum", **log.grouping}
            groups = evenhand.audit(data=rows, y_pred="pred", **design).groups
            found = [[getattr(groups.get(n), rate, None) for rate in RATES] for n in log.names]
            low, high = np.array(
                [[(e.low, e.high) if e else (np.nan, np.nan) for e in pair] for pair in found]
            ).transpose(2, 0, 1)
            covered.append(np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high)))
            margins = [[getattr(drawn.groups[n], f"{r}_margin") for r in RATES] for n in log.names]
            widths.append((high - low) / 2 / np.array(margins))
        for at, rate in enumerate(RATES):
            held, ratios = np.array(covered)[..., at], np.nanmedian(widths, axis=0)[:, at]
            forecast = f"; width {ratios.min():.2f} to {ratios.max():.2f} times the forecast"
            print(
                f"  {size} rows, favouring {favour}, {share:.0%} labelled: {rate} is covered in "
                f"{np.nanmean(held):.1%} (worst group {np.nanmin(np.nanmean(held, axis=0)):.1%}, "
                f"no interval in {np.isnan(held).mean():.1%})" + forecast * (share == 1),
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (errors, intervals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument(
        "--data", nargs="+", default=["civilcomments", "hateval", "olid", "davidson"]
    )
    options = parser.parse_args()
    for name in options.data:
        log = read(name)
        print(f"{name}: {log.frame.height:,} rows, {(log.frame['score'] > 0.5).mean():.0%} flagged")
        for part in options.parts:
            parts[part](log, options.runs)


if __name__ == "__main__":
    main()
