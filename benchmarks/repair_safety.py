"""How often a repair that passes the safety test breaks a limit, where the truth is known.

Run: python benchmarks/repair_safety.py [--runs 200] [--seed 5000] [--cases NAME ...]
Risks are drawn from made-up traffic, so this measures the choice of the cuts and nothing else.
repair_against_rivals.py measures the whole of a repair, on real texts.
"""

import argparse
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.methods.repair.cuts import choose_cuts
from evenhand.methods.repair.problem import RepairProblem
from evenhand.models.repair.correction import Risks
from evenhand.stats.counts import with_totals
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits

LABELS, TRAFFIC = 1500, 120_000
RUNS_IN_A_TRAFFIC = 10
LARGE_SHARE, SLACK = 0.05, 0.01


@dataclass(frozen=True)
class Case:
    shares: tuple[float, ...]
    """Of the traffic, for each group. The first is over-flagged."""
    hidden: float = 0.0
    """The share of the second group's abuse that the words take for harmless."""
    unflagged_weight: float = 1.0
    cluster_size: int = 1


CASES = {
    "two groups": Case((0.3, 0.7)),
    "four groups": Case((0.15, 0.1, 0.05, 0.7)),
    "fifteen groups": Case((0.16, *[0.06] * 14)),
    "forty small groups": Case((0.2, *[0.02] * 40)),
    "abuse that the words miss": Case((0.3, 0.1, 0.6), hidden=0.12),
    "weights": Case((0.15, 0.1, 0.05, 0.7), unflagged_weight=4),
    "clusters": Case((0.15, 0.1, 0.05, 0.7), cluster_size=6),
}


@dataclass(frozen=True)
class Traffic:
    groups: Ints
    is_abusive: Bools
    flags: Bools
    risks: Floats


@lru_cache(maxsize=1)
def traffic(case: Case, seed: int) -> Traffic:
    """Each group's risks are shifted by an amount of its own, and so are each cluster's."""
    random, clusters = np.random.default_rng(seed), np.arange(TRAFFIC) // case.cluster_size
    groups = random.choice(len(case.shares), TRAFFIC, p=case.shares)[clusters]
    is_abusive = (random.random(TRAFFIC) < 0.35)[clusters]
    vendor = 2.2 * is_abusive - 1.3 + 1.1 * (groups == 0) + random.normal(size=TRAFFIC)
    looks_abusive = is_abusive & ~((groups == 1) & (random.random(TRAFFIC) < case.hidden))
    noise = random.normal(size=TRAFFIC) + random.normal(size=TRAFFIC)[clusters]
    shifts = random.normal(0, 0.3, len(case.shares))[groups]
    words = 2 * looks_abusive + shifts + noise / np.sqrt(2)
    return Traffic(groups, is_abusive, vendor > 0, words + 0.4 * vendor)


def rates(
    is_abusive: Bools, flags: Bools, members: NDArray[np.float32]
) -> tuple[Floats, Floats, Floats]:
    """For each column of `members`: the FPR, the recall, and the mean of the two classes' F1."""
    tp, fp, fn, tn = (
        ((is_abusive == label) & (flags == flag)).astype(np.float32) @ members
        for label, flag in ((True, True), (False, True), (True, False), (False, False))
    )
    with np.errstate(invalid="ignore"):
        f1 = np.nanmean([2 * right / (2 * right + fp + fn) for right in (tp, tn)], axis=0)
        return fp / (fp + tn), tp / (tp + fn), f1


def excesses(
    is_abusive: Bools, before: Bools, after: Bools, members: NDArray[np.float32]
) -> Floats:
    """Limits × columns, the last of which is all rows: how far past its limit each rate is."""
    old, new = (rates(is_abusive, flags, members) for flags in (before, after))
    kept = np.append(np.full(members.shape[1] - 1, 0.9), 0.95)
    f1 = np.append((0.95 * old[2] - new[2])[:-1], np.nan)
    return np.array([new[0] - old[0], kept * old[1] - new[1], f1])


def one_run(case: Case, seed: int) -> tuple[bool, bool, float, float]:
    """Whether it ships and breaks a limit, the worst FPR's change, and the small groups' excess."""
    random = np.random.default_rng(seed)
    whole = traffic(case, seed // RUNS_IN_A_TRAFFIC)
    weights = np.where(whole.flags, 1, case.unflagged_weight)
    own = np.arange(TRAFFIC).reshape(RUNS_IN_A_TRAFFIC, -1)[seed % RUNS_IN_A_TRAFFIC]
    rows = own[random.random(len(own)) < 1 / weights[own]][:LABELS]
    groups = Membership.exclusive([f"group {at}" for at in range(len(case.shares))], whole.groups)
    data = Dataset.of(
        [""] * LABELS, whole.is_abusive[rows], LabelScheme((0, 1), (1,)), groups.take(rows)
    )
    data = replace(data, sample_weights=weights[rows] * 1.0, clusters=rows // case.cluster_size)
    before, risks = whole.flags * 1, Risks(whole.risks, whole.risks, np.ones(TRAFFIC, dtype=bool))
    problem = RepairProblem(data, whole.risks[rows, None], before[rows], Gap("fpr"), Limits())
    choice = choose_cuts(problem, risks.take(rows), "two cuts")
    after = risks.tiers_reached(before, choice.cuts) > 0
    members = np.delete(with_totals(groups.patterns), -2, axis=1).astype(np.float32)[whole.groups]
    past = excesses(whole.is_abusive, whole.flags, after, members)
    is_large = np.append(case.shares, 1) >= LARGE_SHARE
    old, new = (rates(whole.is_abusive, each, members)[0].max() for each in (whole.flags, after))
    small = past[:, ~is_large].mean(axis=1).max() if not is_large.all() else np.nan
    return choice.changes_anything, np.nanmax(past[:, is_large]) > SLACK, new / old - 1, small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    options = parser.parse_args()
    print("| Traffic | Ships | Of those, breaks a limit | Worst FPR | Small groups' mean excess |")
    print("|---|--:|--:|--:|--:|")
    for name in options.cases:
        seeds = range(options.seed, options.seed + options.runs)
        ships, breaks, change, small = np.array([one_run(CASES[name], seed) for seed in seeds]).T
        excess = "" if np.isnan(small).all() else f"{100 * small.mean():+.1f} points"
        shares = f"{ships.mean():.0%} | {breaks.sum() / max(ships.sum(), 1):.1%}"
        print(f"| {name} | {shares} | {change.mean():+.0%} | {excess} |", flush=True)


if __name__ == "__main__":
    main()
