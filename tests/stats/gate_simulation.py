"""Gates and slice searches on simulated classifiers. Run this file to print the rates."""

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.workflows.audit.causes import find_slices

ROWS, ERROR_RATE, REPEATED = 300, 0.1, 0.7


def gate_pass_rate(first_groups_fpr, runs):
    """Four groups, each with 300 rows of each label. The new model repeats 70% of old errors."""
    random, scheme = np.random.default_rng(0), LabelScheme((0, 1), (1,))
    codes, labels = np.repeat(np.arange(4), 2 * ROWS), np.tile(np.repeat([0, 1], ROWS), 4)
    groups = Membership.exclusive("abcd", codes)
    new_rate = np.where((codes == 0) & (labels == 0), first_groups_fpr, ERROR_RATE)
    fresh = (new_rate - REPEATED * ERROR_RATE) / (1 - ERROR_RATE)
    passed = 0
    for _ in range(runs):
        old = random.random(len(labels)) < ERROR_RATE
        new = random.random(len(labels)) < np.where(old, REPEATED, fresh)
        pair = (Predictions(scheme, labels, labels ^ wrong, groups) for wrong in (old, new))
        passed += Evaluation(*pair, Gap("fpr"), Limits()).ruling.passed
    return passed / runs


def slice_searches(planted_fpr, runs):
    """The confirmed terms of each run, on 1,000 texts. About one in twelve holds "w12"."""
    random, vocabulary = np.random.default_rng(0), np.array([f"w{n}" for n in range(300)])
    frequencies = 1 / np.arange(1, 301)
    for _ in range(runs):
        words = random.choice(vocabulary, (1000, 7), p=frequencies / frequencies.sum())
        rates = np.where((words == "w12").any(axis=1), planted_fpr, ERROR_RATE)
        found = find_slices(words.tolist(), random.random(1000) < rates)
        yield [each.term for each in found.confirmed]


if __name__ == "__main__":
    rates = {
        "gate passes equally good models": gate_pass_rate(0.1, 300),
        "gate fails a doubled FPR": 1 - gate_pass_rate(0.2, 300),
        "a slice in null runs": np.mean([bool(terms) for terms in slice_searches(0.1, 300)]),
        "planted slice found": np.mean(["w12" in terms for terms in slice_searches(0.5, 300)]),
    }
    for name, rate in rates.items():
        print(f"{name:<34}{rate:.1%}")
