"""Seeded simulations of how often the intervals, the test and the verdict are right.

Print their figures with: python tests/stats/simulations.py
"""

from collections import Counter
from itertools import product
from string import ascii_lowercase

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.audit import measure
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.equality import Outcomes, spread
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.excess import contrasts
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import ALPHA, proportion

BINARY = LabelScheme((0, 1), (1,))
DAVIDSON_TEST_SIZES = (129, 74, 45, 578)
TINY_SIZES = (300, 8, 5, 3, 2, 2, 1, 1)


def apart(*sizes):
    return Membership.exclusive(
        ascii_lowercase[: len(sizes)], np.repeat(np.arange(len(sizes)), sizes)
    )


def overlapping(rows=900):
    """Four groups, of which b lies mostly inside a."""
    matrix = np.random.default_rng(0).random((rows, 4)) < [0.5, 0.05, 0.3, 0.1]
    matrix[::2, 1] |= matrix[::2, 0]
    return Membership.overlapping("abcd", matrix)


def harmless_rows(groups, fprs, trials):
    random, labels = np.random.default_rng(0), np.zeros(len(groups), dtype=np.int64)
    for _ in range(trials):
        yield Predictions(BINARY, labels, (random.random(len(groups)) < fprs).astype(int), groups)


def false_positives(predictions):
    return Outcomes.false_positives(ContingencyTable.of(predictions))


def rate_coverage(trials=1000):
    random, covered = np.random.default_rng(0), []
    for rows, rate in product((50, 200, 1000), (0.1, 0.3)):
        intervals = (proportion(hits, rows) for hits in random.binomial(rows, rate, trials))
        covered += [interval.low <= rate <= interval.high for interval in intervals]
    return np.mean(covered)


def gap_found_share(groups, fprs, trials=1000):
    tables = map(ContingencyTable.of, harmless_rows(groups, fprs, trials))
    return np.mean([bool(contrasts(table, "fpr").worse) for table in tables])


def spread_excludes_zero_share(groups, trials=1000):
    outcomes = map(false_positives, harmless_rows(groups, 0.1, trials))
    return np.mean([spread(each, ALPHA).low > 0 for each in outcomes])


def audits_of_a_real_gap(trials=300):
    """Audits of 20% against 10%, on 300 harmless rows each."""
    runs = harmless_rows(apart(300, 300), np.repeat([0.2, 0.1], 300), trials)
    return [measure(each, Gap("fpr", ("a",))) for each in runs]


def verdict_shares(old_fprs, new_fprs, minority=("a",), trials=300):
    """Two groups, each of 600 harmless rows and 600 that both models catch 90% of the time.

    The models share their luck on four rows in five, as two fits on similar data do.
    """
    random, groups, labels = np.random.default_rng(0), apart(1200, 1200), np.tile([0, 1], 1200)
    old, new = (np.where(labels, 0.9, np.repeat(fprs, 1200)) for fprs in (old_fprs, new_fprs))
    found = Counter()
    for _ in range(trials):
        luck, own_luck, coin = random.random((3, len(labels)))
        flags = luck < old, np.where(coin < 0.8, luck, own_luck) < new
        pair = (Predictions(BINARY, labels, each.astype(int), groups) for each in flags)
        verdict = Evaluation(*pair, Gap("fpr", minority), Limits()).verdict
        found[verdict.outcome] += 1
        found["gap fell"] += verdict.gap_fall.low > 0
    return Counter({name: count / trials for name, count in found.items()})


def main():
    print(f"Rate intervals cover {rate_coverage():.1%}")
    for name, groups in [
        ("two of 300", apart(300, 300)),
        ("Davidson's sizes", apart(*DAVIDSON_TEST_SIZES)),
        ("tiny", apart(*TINY_SIZES)),
        ("overlapping", overlapping()),
    ]:
        found, apparent = gap_found_share(groups, 0.1), spread_excludes_zero_share(groups)
        print(f"Equal groups, {name}: gap found {found:.1%}, spread excludes zero {apparent:.1%}")
    audits = audits_of_a_real_gap()
    print(f"20% against 10%: gap found {np.mean([audit.gap_found for audit in audits]):.1%}")
    print(f"Bias intervals cover {np.mean([a.bias.low <= 0.1 <= a.bias.high for a in audits]):.1%}")
    for name, shares in [
        ("Equal models", verdict_shares((0.25, 0.1), (0.25, 0.1))),
        ("Equal models, no gap or minority", verdict_shares((0.1, 0.1), (0.1, 0.1), ())),
        ("A fix", verdict_shares((0.3, 0.1), (0.1, 0.06))),
        ("A fix that leaves the majority's rate as it was", verdict_shares((0.3, 0.1), (0.1, 0.1))),
    ]:
        print(f"{name}: {', '.join(f'{key} {share:.1%}' for key, share in shares.items())}")


if __name__ == "__main__":
    main()
