"""Measuring several methods on the same splits, and the table of their means."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.io.files import write_json
from evenhand.stats.change import PairedChange
from evenhand.stats.counts import GROUPS, MIN_ROWS, OVERALL
from evenhand.stats.gaps import Gap

Run = dict[str, dict[str, Any]]

# Shares of the traffic: a group that the guarantee covers, and one whose mean can be measured.
_LARGE, _SMALLEST = 0.05, 0.01
_SLACK, _NOISE, _ROUNDING = 0.01, 2, 0.0005


def resumed(folder: Path, name: str, seeds: Iterable[int], work: Callable[[int], Any]) -> list[Any]:
    """Each seed's result, which is computed only if the folder lacks it."""
    results = []
    for seed in seeds:
        if not (path := folder / f"{name}-{seed}.json").exists():
            write_json(path, work(seed))
        results.append(json.loads(path.read_text()))
    return results


def measured(test: Dataset, decisions: Mapping[str, Ints | None], whole: Dataset) -> Run:
    """Each method against "Baseline", which None stands for too.

    `whole` is the whole dataset, which decides which groups are large enough to count.
    """
    members, gap = whole.groups.matrix, Gap("fpr")
    may_be_worst = members[~whole.is_positive].sum(axis=0) >= MIN_ROWS
    shares = dict(zip(whole.groups.names, members.mean(axis=0), strict=True))
    scopes = {"overall": 1.0, "ungrouped": 1 - members.any(axis=1).mean()}
    before = Predictions.on(test, np.asarray(decisions["Baseline"]).astype(int))

    def one(own: Ints | None) -> dict[str, Any]:
        after = before if own is None else Predictions.on(test, own.astype(int))
        change = PairedChange(gap.table(before, after), gap)
        fprs, recalls = (change.observed[1].rate(rate) for rate in ("fpr", "recall"))
        return {
            "changes": bool((after.decisions != before.decisions).any()),
            "group_fprs": np.nan_to_num(fprs[GROUPS][may_be_worst]).tolist(),
            "fpr": fprs[OVERALL],
            "recall": recalls[OVERALL],
            "limits": {
                check.name: {
                    "share": shares.get(check.group, scopes.get(check.scope)),
                    "excess": check.excess,
                    "error": check.standard_error,
                }
                for check in change.checks
            },
        }

    return {name: one(own) for name, own in decisions.items()}


def table(runs: list[Run]) -> str:
    """Means over the splits in which each method ran. The worst FPR is the highest mean."""
    header = ["Method", "Splits", "Worst FPR", "FPR", "Recall", "Changes decisions"]
    header += ["Past a limit", "Beyond noise", "Limits that the means pass"]
    lines = [header, [":--"] * len(header)]
    for method in runs[0]:
        own, base = ([run[name] for run in runs if method in run] for name in (method, "Baseline"))
        new, old = (np.mean([each["group_fprs"] for each in s], axis=0).max() for s in (own, base))
        lines.append(
            [
                method,
                str(len(own)),
                f"{old:.1%} to {new:.1%} ({new / old - 1:+.0%})",
                *(f"{np.mean([each[rate] for each in own]):.1%}" for rate in ("fpr", "recall")),
                str(sum(each["changes"] for each in own)),
                *(str(sum(_is_past(each, errors) for each in own)) for errors in (0, _NOISE)),
                "; ".join(_passed_on_average(own)) or "none",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _is_past(result: dict[str, Any], errors: float) -> bool:
    """By more than a point and so many standard errors, overall or in a large group."""
    return any(
        each["share"] >= _LARGE and each["excess"] > _SLACK + errors * each["error"]
        for each in result["limits"].values()
    )


def _passed_on_average(results: list[dict[str, Any]]) -> list[str]:
    excesses = defaultdict(list)
    for result in results:
        for name, each in result["limits"].items():
            if each["share"] >= _SMALLEST:
                excesses[name].append(each["excess"])
    means = {name: np.mean(own) for name, own in excesses.items()}
    return [f"{name} by {100 * mean:.1f}" for name, mean in means.items() if mean > _ROUNDING]
