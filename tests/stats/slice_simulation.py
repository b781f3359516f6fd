"""Slice searches on simulated classifiers. Run this file to print the rates."""

import numpy as np

from evenhand.workflows.audit.causes import find_slices

ERROR_RATE = 0.1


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
        "a slice in null runs": np.mean([bool(terms) for terms in slice_searches(0.1, 300)]),
        "planted slice found": np.mean(["w12" in terms for terms in slice_searches(0.5, 300)]),
    }
    for name, rate in rates.items():
        print(f"{name:<34}{rate:.1%}")
