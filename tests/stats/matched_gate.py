"""How often the gate errs when the new threshold is matched on the rows that it judges.

Run: python tests/stats/matched_gate.py
"""

import argparse
from dataclasses import dataclass

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.matching import rate_of, thresholds_for

# Scores are normal, with these distances in standard deviations: an FPR of 6% at a recall of 80%.
SEPARATION, CUT = 2.4, 1.555


@dataclass(frozen=True)
class Case:
    name: str
    rows: int = 3000
    toxic: float = 0.25
    groups: int = 5
    correlation: float = 0.5
    """Between the two vendors' errors."""
    is_weighted: bool = False


CASES = [
    Case("3,000 rows, 5 groups"),
    Case("3,000 rows, 60 groups", groups=60),
    Case("3,000 rows, 5 groups, errors correlated at 0.95", correlation=0.95),
    Case("10,000 rows, 0.6% toxic", rows=10_000, toxic=0.006),
    Case("3,000 rows, 5 groups, weights from 1 to 10", is_weighted=True),
]


def decision(case, rate, random, bias=0.0):
    """Two equally good vendors on different scales. `bias` lifts one group's harmless rows."""
    labels = (random.random(case.rows) < case.toxic).astype(np.int64)
    codes = random.integers(case.groups, size=case.rows)
    groups = Membership.exclusive([f"g{at}" for at in range(case.groups)], codes)
    weights = random.uniform(1, 10, case.rows) if case.is_weighted else None
    shared, *own = random.normal(size=(3, case.rows))
    old, new = (
        SEPARATION * labels + np.sqrt(case.correlation) * shared + np.sqrt(1 - case.correlation) * x
        for x in own
    )
    new = np.exp(new + bias * (codes == 0) * (1 - labels))
    before, after = (
        Predictions(LabelScheme((0, 1), (1,)), labels, labels, groups, scores, weights=weights)
        for scores in (old, new)
    )
    before = before.at_threshold(CUT)
    after = after.at_threshold(*thresholds_for(after, rate, np.array([rate_of(before, rate)])))
    return Evaluation(before, after, Gap("fpr"), Limits(), matched=rate).ruling


def pass_rates(case, rate, runs, bias=0.0):
    """As the gate is, and as it would be if it took the matched threshold for a given one."""
    random = np.random.default_rng(0)
    found = [decision(case, rate, random, bias) for _ in range(runs)]
    return np.mean([(each.passed, each.passed and not each.threshold_noise) for each in found], 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    most = parser.parse_args().runs
    print("Case | match | equal passes | with the threshold held fixed | a tripled FPR fails")
    for case in CASES:
        # Many groups take ten times as long.
        runs = most if case.groups < 10 else most // 4
        for rate in ("recall", "flag_rate"):
            equal, fixed = pass_rates(case, rate, runs)
            caught = 1 - pass_rates(case, rate, runs // 5, bias=0.64)[0]
            print(f"{case.name} | {rate} | {equal:.1%} | {fixed:.1%} | {caught:.1%}", flush=True)
