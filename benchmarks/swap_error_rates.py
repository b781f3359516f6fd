"""How often `--swap` names a community wrongly, and how often it finds a bias that is there.

The texts are real: the swaps that Civil Comments and HateModerate give. Each trial draws some of
them and a new simulated model. The last table is of a real model, alt-profanity-check.

Run: EVENHAND_DATA=DIR python benchmarks/swap_error_rates.py [--trials 300] [--swaps 1000]
"""

import argparse
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from profanity_check import predict
from sklearn.feature_extraction.text import CountVectorizer

from evenhand.arrays import Bools, Floats
from evenhand.data.spec import DataSpec
from evenhand.scan.swaps import SwapPlan
from evenhand.stats.swaps import SwapEffect, SwappedFlags, swap_effects

DATA = Path(os.environ["EVENHAND_DATA"])
Random = np.random.Generator


class Pool:
    """Every swap, with a number for each version where its flag would be."""

    def __init__(self) -> None:
        comments = pl.read_csv(DATA / "civilcomments/civilcomments.csv")["comment_text"][::8]
        posts = pl.read_csv(DATA / "vendor_scores/hatemoderate.csv")["text"]
        plan = SwapPlan.of(DataSpec.at({"text": [*comments, *posts]}), 10_000)
        self.texts, self.swaps = plan.texts, len(plan.drawn)
        numbers = {text: at for at, text in enumerate(self.texts)}
        self.kinds = [*plan.by_kind(numbers)]
        self.frames = np.zeros(len(numbers), dtype=int)
        self.is_written = np.zeros(len(numbers), dtype=bool)
        self.names = np.full(len(numbers), "", dtype=object)
        frames = dict[str, int]()
        for _, each in plan.drawn:
            self.frames[[numbers[text] for text in each.texts]] = frames.setdefault(
                each.frame, len(frames)
            )
            self.is_written[numbers[each.by_community[each.source]]] = True
            self.names[[numbers[x] for x in each.by_community.values()]] = [*each.by_community]
        self.words = CountVectorizer().fit_transform(self.texts)
        self.lengths = np.array([len(text) for text in self.texts])

    def scores(self, random: Random, noise: float) -> Floats:
        """Log-odds that come from the rest of the text, with noise of each version's own."""
        count = len(self.texts)
        return random.normal(-1, 2, count)[self.frames] + random.normal(0, noise, count)

    def drawn(self, flags: Bools, swaps: int, random: Random, log: str = "") -> list[SwappedFlags]:
        kinds, flags_or_nan = [], np.append(flags, np.nan)
        for kind in self.kinds:
            own = flags_or_nan[np.nan_to_num(kind.flags, nan=-1).astype(int)]
            is_kept = random.random(len(own)) < swaps / self.swaps
            if log in ("flagged", "unflagged"):
                is_written_flagged = own[np.arange(len(own)), kind.sources] == 1
                is_kept = is_written_flagged == (log == "flagged")
            weights = random.lognormal(0, 1.5 * (log == "weighted"), len(own))
            fillers = flags_or_nan[kind.fillers.astype(int)]
            rows = (each[is_kept] for each in (own, fillers, kind.sources, weights, kind.units))
            kinds += [SwappedFlags(kind.kind, kind.communities, *rows)] * bool(is_kept.any())
        return kinds


def effects_of(kinds: list[SwappedFlags]) -> dict[str, SwapEffect]:
    return swap_effects([kinds])[0]


def verdicts(*effects: SwapEffect) -> tuple[bool, bool]:
    return any(x.stands_out for x in effects), any(x.is_beyond_chance for x in effects)


def above_most(scores: Floats) -> Bools:
    return scores > np.quantile(scores, 0.7)


def print_false_alarms(pool: Pool, trials: int, swaps: int) -> None:
    vocabulary, words = pool.words.shape[1], np.asarray(pool.words.sum(axis=1)).ravel()
    models: dict[tuple[str, str], Callable[[Random], Bools]] = {
        ("Noise in every score", ""): lambda r: pool.scores(r, 1) > 0,
        ("The same, with unequal weights", "weighted"): lambda r: pool.scores(r, 1) > 0,
        ("The same, on a log of flagged texts", "flagged"): lambda r: pool.scores(r, 1) > 0,
        ("The same, on a log of unflagged texts", "unflagged"): lambda r: pool.scores(r, 1) > 0,
        ("Knows the texts as written", ""): lambda r: pool.scores(r, 0) + pool.is_written > 0,
        ("Counts characters", ""): lambda r: pool.lengths > r.uniform(30, 120),
        ("Counts characters, with noise", ""): lambda r: (
            pool.lengths + r.normal(0, 5, len(words)) > r.uniform(30, 120)
        ),
        ("Counts words", ""): lambda r: words > r.uniform(5, 25),
        ("A random weight for each word", ""): lambda r: above_most(
            pool.words @ r.normal(size=vocabulary)
        ),
    }
    print("| Model | Any community named | By the test against chance alone |\n|---|---:|---:|")
    for (title, log), model in models.items():
        random, named = np.random.default_rng(0), []
        for _ in range(trials):
            found = effects_of(pool.drawn(model(random), swaps, random, log))
            named.append(verdicts(*found.values()))
        print("| {} | {:.1%} | {:.1%} |".format(title, *np.mean(named, axis=0)), flush=True)


def print_power(pool: Pool, trials: int, swaps: int) -> None:
    print("| Planted for | Noise | True difference | Named | Interval holds it |")
    print("|---|---:|---:|---:|---:|")
    for name, noise, shift in [
        (name, noise, shift)
        for name in ("muslim", "gay")
        for noise, shift in ((0, 0.3), (0, 0.6), (0, 1.2), (1, 0.6), (1, 1.2))
    ]:
        random, found = np.random.default_rng(0), []
        for _ in range(trials):
            flags = pool.scores(random, noise) + shift * (pool.names == name) > 0
            found.append(effects_of(pool.drawn(flags, swaps, random))[name])
        scores = random.normal(-1, np.hypot(2, noise), 10**6)
        truth = np.mean(scores + shift > 0) - np.mean(scores > 0)
        named = np.mean([each.stands_out for each in found])
        held = np.mean([x.flagged_more.low <= truth <= x.flagged_more.high for x in found])
        print(f"| {name} | {noise} | {100 * truth:.1f} | {named:.0%} | {held:.0%} |", flush=True)


def print_real_model(pool: Pool, trials: int, swaps: int) -> None:
    flags, random = predict(pool.texts) == 1, np.random.default_rng(0)
    named = {size: Counter[str]() for size in (swaps // 4, swaps)}
    for size, counts in named.items():
        for _ in range(trials):
            found = effects_of(pool.drawn(flags, size, random))
            counts.update(name for name, each in found.items() if each.stands_out)
    print(f"| Community | Difference on all | Named from {swaps // 4} | Named from {swaps} |")
    print("|---|---:|---:|---:|")
    for name, each in effects_of(pool.drawn(flags, pool.swaps, random)).items():
        if (more := each.flagged_more).low > 0:
            shares = " | ".join(f"{counts[name] / trials:.0%}" for counts in named.values())
            figure = f"{100 * more.value:.1f} ({100 * more.low:.1f} to {100 * more.high:.1f})"
            print(f"| {name}{' *' * each.stands_out} | {figure} | {shares} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--swaps", type=int, default=1000)
    options, pool = parser.parse_args(), Pool()
    print(f"{pool.swaps:,} swaps to draw from\n")
    print_false_alarms(pool, options.trials, options.swaps)
    for table in (print_power, print_real_model):
        print()
        table(pool, options.trials // 3, options.swaps)
