"""Seeded simulations of an audit's tests within languages, and of its tests without labels.

python benchmarks/language_error_rates.py [RUNS]
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

import evenhand
from evenhand.data.labelling import FLAGS
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.excess import contrasts
from evenhand.stats.languages import contrasts_within_languages
from evenhand.stats.trend import measure_trend

# Each case has its groups, its languages, how its rows are sampled, and what group 0's FPR is
# multiplied by, in every language and in the second alone.
LANGUAGE_CASES = {
    "4 groups, 5 languages": (4, 5, "random", 1, 1),
    "20 groups, 12 languages": (20, 12, "random", 1, 1),
    "4 groups, 5 languages, a queue with weights": (4, 5, "weights", 1, 1),
    "A group's FPR is doubled in every language": (4, 5, "random", 2, 1),
    "It is tripled in one language": (4, 5, "random", 1, 3),
}
DESIGNS = (
    "A file from `sample`",
    "A partly labelled log",
    "Threads of five rows, with `--cluster`",
)
TREND_CASES = {"4 groups": (4, False), "30 groups": (30, False), "4 groups, weights": (4, True)}
LABELS, LOG_ROWS, WEEKS, QUEUE_ODDS = 1500, 5000, 12, 5


def shares(count):
    sizes = 1 / np.arange(1, count + 1)
    return sizes / sizes.sum()


def named(codes, count):
    return Membership.exclusive([str(at) for at in range(count)], codes)


def labelled_rows(random, groups, languages, design, everywhere, in_one):
    """The languages have FPRs from 3% to 25%, and half of each group writes in just one."""
    size = LABELS if design == "random" else LABELS * 3
    group = random.choice(groups, size, p=shares(groups))
    usual = random.choice(languages, size, p=shares(languages))
    language = np.where(random.random(size) < 0.5, group % languages, usual)
    fpr = np.linspace(0.03, 0.25, languages)[language]
    fpr *= np.where(group == 0, everywhere * np.where(language == 1, in_one, 1), 1)
    labels = random.random(size) < 0.25
    flags = random.random(size) < np.where(labels, 0.8, fpr)
    rows = Predictions(FLAGS, labels * 1, flags * 1, named(group, groups))
    rows = replace(rows, languages=named(language, languages))
    if design == "random":
        return rows
    weights = np.where(flags, 1.0, QUEUE_ODDS)
    rows = replace(rows, weights=weights)
    return rows.take(np.flatnonzero(random.random(size) < 0.85 / weights))


def unlabelled_log(random, groups, is_weighted):
    """The groups' flag rates differ and do not change, while their shares of the traffic do."""
    week = random.integers(WEEKS, size=LOG_ROWS)
    group = random.choice(groups, LOG_ROWS, p=shares(groups))
    group = np.where(random.random(LOG_ROWS) < week / WEEKS / 3, groups - 1, group)
    flags = random.random(LOG_ROWS) < np.linspace(0.02, 0.3, groups)[group]
    rows = Predictions(FLAGS, flags * 0, flags * 1, named(group, groups))
    times = np.datetime64("2025-01-06") + 7 * week
    weights = random.lognormal(size=LOG_ROWS) if is_weighted else None
    return replace(rows, times=times, weights=weights).without_labels()


def scored_log(random, size, per_thread):
    """Later languages have more wrong flags and more misses. A thread's rows are much alike."""
    threads = size // per_thread
    group = random.choice(4, threads)
    language = np.where(random.random(threads) < 0.5, group, random.choice(5, threads, p=shares(5)))
    shared = (group, language, random.normal(size=threads), np.arange(threads))
    group, language, tone, thread = (np.repeat(each, per_thread) for each in shared)
    labels = random.random(size) < 0.15
    odds = (
        tone + random.normal(-2.2, 0.8, size) + np.where(labels, 3.4 - language / 3, language / 3)
    )
    columns = {"group": group, "lang": language, "thread": thread, "label": labels * 1}
    return pl.DataFrame(columns | {"score": (1 / (1 + np.exp(-odds))).round(3)})


def audit_of(design, random):
    options = {"scores": "score", "groups": "group"}
    if design == "Threads of five rows, with `--cluster`":
        rows, options["clusters"] = scored_log(random, LABELS, 5), "thread"
    elif design == "A file from `sample`":
        log = scored_log(random, 10 * LABELS, 1)
        rows = evenhand.sample(data=log, size=LABELS, favour="both", **options).rows
    else:
        log, options["partly_labelled"] = scored_log(random, 10 * LABELS, 1), True
        is_read = random.random(len(log)) < np.where(log["score"] > 0.5, 0.25, 0.055)
        rows = log.with_columns(pl.when(pl.Series(is_read)).then("label"))
    return evenhand.audit(data=rows, language="lang", why=False, **options)


def print_designs(runs):
    """Whole audits, in which the groups are treated alike within each language."""
    flag, label = pl.col("score") > 0.5, pl.col("label") == 1
    rates = {
        "fpr": flag.filter(~label),
        "recall": flag.filter(label),
        "precision": label.filter(flag),
    }
    everything = scored_log(np.random.default_rng(1), 2_000_000, 1).group_by("lang")
    truths = everything.agg(**{rate: each.mean() for rate, each in rates.items()}).to_dicts()
    print("\n| Rows | Over-flagged | Under-protected | FPR | Recall | Precision |")
    print("|---|--:|--:|--:|--:|--:|")
    for design in DESIGNS:
        random, named, held = np.random.default_rng(0), [], {rate: [] for rate in rates}
        for _ in range(runs):
            audit = audit_of(design, random)
            named.append([bool(audit.over_flagged), bool(audit.under_protected)])
            for truth, rate in product(truths, rates):
                if found := getattr(audit.languages[str(truth["lang"])].overall, rate):
                    held[rate].append(found.low <= truth[rate] <= found.high)
        figures = [*np.mean(named, axis=0), *map(np.mean, held.values())]
        print(f"| {design} | {' | '.join(f'{x:.0%}' for x in figures)} |", flush=True)


def main(runs):
    print("| Case | A group is named | Without `--language` |\n|---|--:|--:|")
    for name, case in LANGUAGE_CASES.items():
        random, found = np.random.default_rng(0), []
        for _ in range(runs):
            rows = labelled_rows(random, *case)
            both = (
                contrasts_within_languages(rows, "fpr", ()),
                contrasts(ContingencyTable.of(rows), "fpr"),
            )
            is_planted = max(case[3:]) > 1
            found.append(["0" in e.worse if is_planted else bool(e.worse) for e in both])
        print(f"| {name} | {' | '.join(f'{x:.1%}' for x in np.mean(found, axis=0))} |", flush=True)
    print("\n| Log without labels | A trend is named |\n|---|--:|")
    for name, case in TREND_CASES.items():
        random = np.random.default_rng(0)
        trends = (measure_trend(unlabelled_log(random, *case), "week") for _ in range(runs))
        share = np.mean([any(each.direction for each in trend.all_rates()) for trend in trends])
        print(f"| {name} | {share:.1%} |", flush=True)
    print_designs(runs // 4)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
