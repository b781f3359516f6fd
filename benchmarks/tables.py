"""Measuring several methods on the same splits, and the table of their means."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.io.files import write_json
from evenhand.scan.experiment import ExperimentData
from evenhand.stats.counts import UNGROUPED
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

Run = dict[str, dict[str, Any]]


def resumed(folder: Path, name: str, seeds: Iterable[int], work: Callable[[int], Any]) -> list[Any]:
    """Each seed's result, which is computed only if the folder lacks it."""
    results = []
    for seed in seeds:
        if not (path := folder / f"{name}-{seed}.json").exists():
            write_json(path, work(seed))
        results.append(json.loads(path.read_text()))
    return results


def measured(test: Dataset, decisions: Mapping[str, Ints | None], judged: Gap, named: Gap) -> Run:
    """Each method against "Baseline", which None stands for too."""
    before = Predictions.on(test, np.asarray(decisions["Baseline"]))

    def one(own: Ints | None) -> dict[str, Any]:
        after = before if own is None else Predictions.on(test, own.astype(int))
        pair, verdict = (
            judged.table(before, after),
            Evaluation(before, after, judged, Limits()).verdict,
        )
        confusion = pair.confusion()[1]
        return {
            "outcome": verdict.outcome
            if (after.decisions != before.decisions).any()
            else "unchanged",
            "bias": float(named.bias(confusion, pair.names)) if named.minority else None,
            "gap": float(named.size(confusion, pair.names)),
            "fpr": np.delete(confusion.rate("fpr"), UNGROUPED).tolist(),
            "recall": np.delete(confusion.rate("recall"), UNGROUPED).tolist(),
            "excess": {check.name: check.excess for check in verdict.checks},
        }

    return {name: one(own) for name, own in decisions.items()}


def table(experiment: ExperimentData, runs: list[Run]) -> str:
    """Means over the splits. The gap is the bias of a named minority, and otherwise the spread."""

    def mean(method: str, key: str) -> Any:
        if key == "of means":
            has_minority = experiment.gap.minority
            return mean(method, "bias") if has_minority else np.ptp(mean(method, "fpr")[:-1])
        return np.mean([run[method][key] for run in runs], axis=0)

    def change(method: str, key: str) -> str:
        now, then = mean(method, key), mean("Baseline", key)
        return f"{100 * now:.1f}" + ("" if method == "Baseline" else f" ({now / then - 1:+.0%})")

    groups = [*experiment.data.groups.names, "all"]
    header = ["Gap of the means", "Mean size", *groups, "Limits broken", "Improved, harmful"]
    lines = [["Method", *header], [":--"] * (1 + len(header))]
    for method in (name for name in runs[0] if all(name in run for run in runs)):
        rates = zip(mean(method, "fpr"), mean(method, "recall"), strict=True)
        excesses = [run[method]["excess"] for run in runs]
        limits = dict.fromkeys(name for each in excesses for name in each)
        broken = [
            name
            for name in limits
            if np.mean([each[name] for each in excesses if name in each]) > 1e-12
        ]
        outcomes = Counter(run[method]["outcome"] for run in runs)
        lines.append(
            [
                method,
                *(change(method, key) for key in ("of means", "gap")),
                *(f"{100 * fpr:.1f} / {100 * recall:.1f}" for fpr, recall in rates),
                str(len(broken)) + (f" ({'; '.join(broken)})" if len(broken) in (1, 2) else ""),
                f"{outcomes['improved']}, {outcomes['harmful']}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
