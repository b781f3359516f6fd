"""How often a verdict on pooled folds is `improved`, and how often that is true.

Run: python benchmarks/verdicts_in_folds.py --out DIR [--checks NAME ...]
Each finished run is kept in DIR, so a run resumes.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from frozen_models import case_of
from studies import experiment_of
from tables import resumed

import evenhand
from evenhand.data.sample import scored_forum
from evenhand.models.linear import LinearTrainer
from evenhand.stats.harm import Limits
from evenhand.workflows.debias.run import run_debias
from evenhand.workflows.repair.run import run_repair

FIRST_SEED = 320
_LABELLED_ROWS, _TRAFFIC_ROWS = 1500, 20_000
# The traffic is a sample too, so a limit counts as truly broken only past this.
_TOLERANCE = 0.01
FORUMS = ("a gap", "a faint gap", "no gap", "texts that say nothing", "31 groups")


def repair_on_hateval(folder: Path, shuffle: bool, seed: int) -> str:
    case = case_of("hateval", folder)
    experiment = case.whole()
    if shuffle:
        data, order = experiment.data, np.random.default_rng(seed).permutation(len(experiment.data))
        experiment = replace(experiment, data=replace(data, groups=data.groups.take(order)))
    return run_repair(experiment, case.settings(seed), 5).evaluation.verdict.outcome


def auto_on_davidson(seed: int) -> str:
    run = run_debias(experiment_of("davidson"), LinearTrainer(), "auto", Limits(), seed, 5)
    return run.evaluation.verdict.outcome


def forum(kind: str, rows: int, seed: int) -> pl.DataFrame:
    found, random = scored_forum(rows, seed), np.random.default_rng(seed)
    community = pl.col("community")
    if kind == "no gap":
        return found.with_columns(community.shuffle(seed))
    if kind == "a faint gap":
        is_kept = pl.Series(random.random(rows) < 0.3)
        return found.with_columns(
            pl.when(is_kept).then(community).otherwise(community.shuffle(seed))
        )
    if kind == "texts that say nothing":
        return found.with_columns(pl.col("text").shuffle(seed))
    if kind == "31 groups":
        tenth = pl.Series(random.integers(0, 10, rows)).cast(pl.String)
        is_whole = community == "skaters"
        return found.with_columns(pl.when(is_whole).then(community).otherwise(community + tenth))
    return found


def simulated(kind: str, traffic: pl.DataFrame, seed: int) -> dict[str, Any]:
    """The verdict from a few labels, and what the model that ships does to far more rows."""
    common = {"groups": "community", "minority": "skaters"}
    result = evenhand.repair(data=forum(kind, _LABELLED_ROWS, seed), scores="score", **common)
    if result.verdict.outcome == "unchanged":
        return {"outcome": "unchanged"}
    after = result.model.predict(traffic["text"], scores=traffic["score"])
    traffic = traffic.with_columns(before=(pl.col("score") > 0.5).cast(int), after=pl.Series(after))
    truth = evenhand.gate(data=traffic.drop("text"), before="before", after="after", **common)
    fall, claimed = truth.before.gap.value - truth.after.gap.value, result.verdict.gap_fall
    checks = truth.to_dict()["checks"]
    return {
        "outcome": result.verdict.outcome,
        "falls": fall > 0,
        "covered": claimed.low <= fall <= claimed.high,
        "breaks": any(each["excess"] > _TOLERANCE and each["rows"] >= 1000 for each in checks),
    }


def simulation(folder: Path, runs: int) -> None:
    print("| Forum | Repaired | Improved | Harmful | Improved, but the gap did not fall ", end="")
    print("| Improved, but a limit is broken | Interval covers the fall |\n" + "|---" * 7 + "|")
    for kind in FORUMS:
        work = partial(simulated, kind, forum(kind, _TRAFFIC_ROWS, 0))
        found = resumed(folder, kind, range(FIRST_SEED, FIRST_SEED + runs), work)
        changed = [each for each in found if each["outcome"] != "unchanged"]
        improved = [each for each in changed if each["outcome"] == "improved"]
        counts = (
            len(changed),
            len(improved),
            sum(each["outcome"] == "harmful" for each in changed),
            sum(not each["falls"] for each in improved),
            sum(each["breaks"] for each in improved),
            f"{sum(each['covered'] for each in changed)} of {len(changed)}",
        )
        print(f"| {kind} | {' | '.join(map(str, counts))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ("repair", "shuffled", "auto", "simulation")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--checks", nargs="+", default=names, choices=names)
    parser.add_argument("--runs", type=int, default=25, help="for each simulated forum")
    options = parser.parse_args()
    real = {
        "repair": (range(330, 340), partial(repair_on_hateval, options.out, False)),
        "shuffled": (range(310, 330), partial(repair_on_hateval, options.out, True)),
        "auto": (range(310, 320), auto_on_davidson),
    }
    for name in options.checks:
        if name == "simulation":
            simulation(options.out, options.runs)
        else:
            outcomes = resumed(options.out, name, *real[name])
            print(f"{name}: {dict(Counter(outcomes))}", flush=True)


if __name__ == "__main__":
    main()
