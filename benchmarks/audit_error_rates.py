"""How often an audit names a group where all are equal, and how often it names one that is worse.

The samples are those of tests/stats/designs.py: about 3,000 labels, with an FPR of 6%.

Run: python benchmarks/audit_error_rates.py [--runs 400]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from evenhand.stats.counts import ContingencyTable
from evenhand.stats.excess import contrasts

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stats.designs import FPR, KINDS, Sampler

WORSE_FPR = 0.1


def shares(sampler: Sampler, runs: int) -> list[float]:
    """False names for the FPR and for recall, the gap's coverage, and the worse group found."""
    equal = []
    for _ in range(runs):
        table = ContingencyTable.of(*sampler.draw((FPR, FPR)))
        fpr, recall = contrasts(table, "fpr"), contrasts(table, "recall")
        equal.append([bool(fpr.worse), bool(recall.worse)])
    found = []
    for _ in range(runs // 2):
        fpr = contrasts(ContingencyTable.of(*sampler.draw((WORSE_FPR, FPR))), "fpr")
        assert fpr.widest is not None
        found.append([fpr.widest.low <= WORSE_FPR - FPR <= fpr.widest.high, "g0" in fpr.worse])
    return [*np.mean(equal, axis=0), *np.mean(found, axis=0)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    print("| Sample | Groups | False FPR | False recall | Gap covered | Worse group named |")
    for kind in KINDS:
        for groups, count in ((5, runs), (60, runs // 4)):
            cells = (f"{100 * each:.1f}" for each in shares(Sampler(kind, groups), count))
            print(f"| {kind} | {groups} | {' | '.join(cells)} |", flush=True)
