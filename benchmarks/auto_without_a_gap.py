"""How often `auto` keeps the baseline when the groups are shuffled, so that there is no gap.

Run: python benchmarks/auto_without_a_gap.py
"""

from dataclasses import replace

import numpy as np
from studies import experiment_of

from evenhand.data.dataset import Dataset
from evenhand.methods.auto.method import Auto
from evenhand.methods.training import fit_baseline
from evenhand.models.linear import LinearTrainer
from evenhand.stats.harm import Limits

SEEDS, SHUFFLES, TARGET = range(100, 105), 4, 34


def shuffled(data: Dataset, random: np.random.Generator) -> Dataset:
    return replace(data, groups=data.groups.take(random.permutation(len(data))))


def main() -> None:
    random, kept = np.random.default_rng(0), []
    for name in ("davidson", "hateval"):
        experiment = experiment_of(name)
        for seed in SEEDS:
            split = experiment.split(seed)
            # The baseline never sees the groups, so the shuffles of one split can share it.
            problem = fit_baseline(
                LinearTrainer(), split.train, split.validation, experiment.gap, Limits(), seed
            )
            for _ in range(SHUFFLES):
                train, validation = (
                    shuffled(split.train, random),
                    shuffled(split.validation, random),
                )
                result = Auto().apply(replace(problem, train=train, validation=validation))
                kept.append(bool(result.kept))
        print(f"after {name}: {sum(kept)} of {len(kept)} unchanged", flush=True)
    print(f"(target: at least {TARGET} of 40)")


if __name__ == "__main__":
    main()
