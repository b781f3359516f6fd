"""`auto`, its threshold control, Fairlearn and OxonFair, on the same splits of each dataset.

Run: python benchmarks/auto_against_rivals.py --out DIR [--datasets NAME ...] [--seed 200]
Each finished split is kept in DIR, so a run resumes. Other options need another DIR.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from studies import DATASETS, experiment_of
from tables import Run, measured, resumed, table

from evenhand.methods.auto.method import Auto
from evenhand.methods.controls import matching_threshold
from evenhand.methods.training import fit_baseline
from evenhand.models.linear import LinearTrainer
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.harm import Limits

_LONG = 200


def one_split(
    experiment: ExperimentData, features: str | None, with_rivals: bool, seed: int
) -> Run:
    split = experiment.split(seed)
    problem = fit_baseline(
        LinearTrainer(encoder=features),
        split.train,
        split.validation,
        experiment.gap,
        Limits(),
        seed,
    )
    search, test, baseline = Auto().search_for(problem), split.test, problem.baseline
    result = Auto().conclude(problem, search)
    chances = baseline.predict_proba(test.texts)
    before = baseline.decide(chances)
    predictions = {
        "Baseline": before,
        "auto": result.model.decide(result.model.predict_proba(test.texts)),
        "Threshold control": baseline.decide(chances, matching_threshold(problem, result.model)),
    }
    if with_rivals:
        import rivals

        log_odds = np.log(chances[:, 1] / chances[:, 0])
        task = rivals.Task(search.held_out, search.log_odds, test, log_odds, seed)
        predictions |= rivals.threshold_optimizer(task)
        # The reduction refits some thirty times, which is slow on long comments.
        if np.mean([len(text) for text in test.texts]) < _LONG:
            predictions |= rivals.exponentiated_gradient(task, search)
        predictions |= rivals.oxonfair(task)
    return measured(test, predictions, problem.gap, experiment.gap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--datasets", nargs="+", default=DATASETS, choices=DATASETS)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--features", help="hf:NAME, as for debias")
    parser.add_argument("--without-rivals", action="store_true")
    options = parser.parse_args()
    for name in options.datasets:
        experiment = experiment_of(name)
        work = partial(one_split, experiment, options.features, not options.without_rivals)
        runs = resumed(options.out, name, range(options.seed, options.seed + options.runs), work)
        print(f"\n{name}: FPR / recall in percent, means of {len(runs)} splits\n")
        print(table(experiment, runs), flush=True)


if __name__ == "__main__":
    main()
