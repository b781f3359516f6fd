"""`auto`, its threshold control, Fairlearn and OxonFair, on the same splits of each dataset.

Run: python benchmarks/auto_against_rivals.py --out DIR [--datasets NAME ...] [--seed 200]
Each finished split is kept in DIR, so a run resumes.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import rivals
from studies import DATASETS, experiment_of

from evenhand.arrays import Ints
from evenhand.io.files import write_json
from evenhand.methods.auto.method import Auto
from evenhand.methods.controls import matching_threshold
from evenhand.metrics.counts import UNGROUPED
from evenhand.metrics.harm import Limits
from evenhand.metrics.verdict import judge
from evenhand.models.linear import LinearTrainer
from evenhand.scoring.predictions import Predictions
from evenhand.workflows.debias.run import fit_baseline
from evenhand.workflows.experiment import ExperimentData

Run = dict[str, dict[str, Any]]


def one_split(experiment: ExperimentData, seed: int, with_reduction: bool) -> Run:
    split = experiment.split(seed)
    problem = fit_baseline(
        LinearTrainer(), split.train, split.validation, experiment.gap, Limits(), seed
    )
    search, test, baseline = Auto().search_for(problem), split.test, problem.baseline
    result = Auto().conclude(problem, search)
    chances = baseline.predict_proba(test.texts)
    before = baseline.decide(chances)
    task = rivals.Task(search, test, np.log(chances[:, 1] / chances[:, 0]), seed)
    predictions = {
        "Baseline": before,
        "auto": result.model.decide(result.model.predict_proba(test.texts)),
        "Threshold control": baseline.decide(chances, matching_threshold(problem, result.model)),
        **dict(rivals.threshold_optimizer(task)),
        **dict(rivals.exponentiated_gradient(task) if with_reduction else ()),
        **dict(rivals.oxonfair(task)),
    }

    def measured(after: Ints) -> dict[str, Any]:
        models = Predictions.on(test, before), Predictions.on(test, after.astype(int))
        pair = problem.gap.table(*models)
        verdict, confusion = judge(*models, problem.gap, problem.limits), pair.confusion()[1]
        return {
            "outcome": "unchanged" if (after == before).all() else verdict.outcome,
            "bias": float(problem.gap.bias(confusion, pair.names))
            if experiment.gap.minority
            else None,
            "gap": float(experiment.gap.size(confusion, pair.names)),
            "fpr": np.delete(confusion.rate("fpr"), UNGROUPED).tolist(),
            "recall": np.delete(confusion.rate("recall"), UNGROUPED).tolist(),
            "excess": {check.name: check.excess for check in verdict.checks},
        }

    return {name: measured(after) for name, after in predictions.items()}


def table(experiment: ExperimentData, runs: list[Run]) -> str:
    """Means over the splits. The gap is |bias| with a named minority, and otherwise the spread."""

    def mean(method: str, key: str) -> Any:
        return np.mean([run[method][key] for run in runs], axis=0)

    def change(method: str, key: str) -> str:
        now, then = mean(method, key), mean("Baseline", key)
        return f"{100 * now:.1f}" + ("" if method == "Baseline" else f" ({now / then - 1:+.0%})")

    measures = (
        {"bias": "Bias", "gap": "Mean size"} if experiment.gap.minority else {"gap": "Spread"}
    )
    groups = [*experiment.data.groups.names, "all"]
    lines = [["Method", *measures.values(), *groups, "Limits broken", "Improved, harmful"]]
    lines.append([":--"] * len(lines[0]))
    for method in (name for name in runs[0] if all(name in run for run in runs)):
        rates = zip(mean(method, "fpr"), mean(method, "recall"), strict=True)
        excesses = {
            name: np.mean([run[method]["excess"][name] for run in runs])
            for name in runs[0][method]["excess"]
        }
        outcomes = Counter(run[method]["outcome"] for run in runs)
        lines.append(
            [
                method,
                *(change(method, key) for key in measures),
                *(f"{100 * fpr:.1f} / {100 * recall:.1f}" for fpr, recall in rates),
                str(sum(excess > 1e-12 for excess in excesses.values())),
                f"{outcomes['improved']}, {outcomes['harmful']}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--datasets", nargs="+", default=DATASETS, choices=DATASETS)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    for name in options.datasets:
        experiment, runs = experiment_of(name), []
        for seed in range(options.seed, options.seed + options.runs):
            if not (path := options.out / f"{name}-{seed}.json").exists():
                # The reduction refits some thirty times, which is slow on the long comments.
                write_json(
                    path, one_split(experiment, seed, with_reduction=name != "civilcomments")
                )
            runs.append(json.loads(path.read_text()))
        print(f"\n{name}: FPR / recall in percent, means of {len(runs)} splits\n")
        print(table(experiment, runs), flush=True)


if __name__ == "__main__":
    main()
