"""`auto`, its threshold control, Fairlearn and OxonFair, on the same splits of each dataset.

Run: python benchmarks/auto_against_rivals.py --out DIR [--datasets NAME ...] [--labels 1500]
Each finished split is kept in DIR, so a run resumes. Another --features needs another DIR.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from tables import Run, measured, resumed, table
from vendors import CASES, Vendor, vendor_of

from evenhand.data.splits import train_and_validation
from evenhand.methods.auto.method import Auto
from evenhand.methods.controls import matching_threshold
from evenhand.methods.training import fit_baseline
from evenhand.models.linear import LinearTrainer
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.harm import Limits

_LONG = 200


def one_split(experiment: ExperimentData, options: argparse.Namespace, seed: int) -> Run:
    labelled, held_out = Vendor(experiment).split(options.labels, seed)
    train, validation = train_and_validation(experiment.data.take(labelled), seed)
    trainer, test = LinearTrainer(encoder=options.features), experiment.data.take(held_out)
    problem = fit_baseline(trainer, train, validation, experiment.gap, Limits(), seed)
    search, baseline = Auto().search_for(problem), problem.baseline
    result = Auto().conclude(problem, search)
    chances = baseline.predict_proba(test.texts)
    before = baseline.decide(chances)
    predictions = {
        "Baseline": before,
        "auto": result.model.decide(result.model.predict_proba(test.texts)),
        "Threshold control": baseline.decide(chances, matching_threshold(problem, result.model)),
    }
    if seed < options.seed + options.rival_runs:
        import rivals

        log_odds = np.log(chances[:, 1] / chances[:, 0])
        task = rivals.Task(search.held_out, search.log_odds, test, log_odds, seed)
        predictions |= rivals.threshold_optimizer(task)
        # The reduction refits some thirty times, which is slow on long comments.
        if np.mean([len(text) for text in test.texts]) < _LONG:
            predictions |= rivals.exponentiated_gradient(task, search)
        predictions |= rivals.oxonfair(task)
    return measured(test, predictions, experiment.data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--datasets", nargs="+", default=CASES[:4], choices=CASES)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--features", help="hf:NAME, as for debias")
    parser.add_argument("--labels", type=int, default=1500)
    parser.add_argument("--rival-runs", type=int, default=0, help="how many runs have the rivals")
    options = parser.parse_args()
    for name in options.datasets:
        work = partial(one_split, vendor_of(name, options.out).experiment, options)
        seeds = range(options.seed, options.seed + options.runs)
        runs = resumed(options.out, f"{name}-{options.labels}", seeds, work)
        print(f"\n{name}, {options.labels:,} labels\n\n{table(runs)}", flush=True)


if __name__ == "__main__":
    main()
