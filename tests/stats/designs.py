"""Seeded samples with a design, from traffic whose true rates are known.

benchmarks/designs.py runs them at length, and the tests briefly.
"""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.data.design import stand_in_factors, strata_of_log
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import GROUPS, ContingencyTable
from evenhand.stats.equality import Outcomes, contrast, spread
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.excess import contrasts
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import ALPHA

BINARY = LabelScheme((0, 1), (1,))
FPR, RECALL, SHARE_TO_FLAG, MINORITY = 0.06, 0.8, 0.15, ("g0",)
QUEUES = ("queue, weights", "queue, strata", "queue, partly labelled")
CLUSTERS = ("300 authors", "30 authors", "templates")
KINDS = ("random", *QUEUES, "uneven weights", *CLUSTERS)


@dataclass
class Sampler:
    """About 3,000 labelled rows. With more than two groups, the first has half and the rest taper.

    A queue holds half of the rows that the first model flagged, and a twentieth of the others.
    Authors write very different amounts, each in one group, and a template has a row in each
    group. Either accounts for a fifth of the variance in a decision.
    """

    kind: str
    groups: int

    def __post_init__(self):
        self.random = np.random.default_rng(0)
        others = 1 / np.arange(1, self.groups)
        self.edges = np.cumsum(np.append(0.5, 0.5 * others / others.sum()))

    def draw(self, *models):
        """Each model is its FPR in g0 and its FPR elsewhere. They err independently."""
        random, rows = self.random, 24_000 if self.kind in QUEUES else 3000
        clusters = np.arange(rows)
        if self.kind.endswith("authors"):
            output = random.lognormal(size=int(self.kind.split()[0]))
            clusters = random.choice(len(output), rows, p=output / output.sum())
        codes = self.edges.searchsorted((clusters + 0.5) / (clusters.max() + 1))
        if self.kind == "templates":
            clusters, codes = np.divmod(clusters, self.groups)
        labels = random.random(rows) < SHARE_TO_FLAG
        labels = labels[clusters] if self.kind == "templates" else labels
        groups = Membership.exclusive([f"g{at}" for at in range(self.groups)], codes)
        decided = []
        for first, rest in models:
            chance = np.where(labels, RECALL, np.where(codes == 0, first, rest))
            if self.kind in CLUSTERS:
                kinds = (clusters * 2 + labels) * 2 + (codes == 0) * (first != rest)
                _, firsts, own = np.unique(kinds, return_index=True, return_inverse=True)
                chance = random.beta(4 * chance[firsts], 4 * (1 - chance[firsts]))[own]
            flags = (random.random(rows) < chance).astype(np.int64)
            decided.append(Predictions(BINARY, labels.astype(np.int64), flags, groups))
        if self.kind in QUEUES:
            return queued(decided, self.kind, (0.05, 0.5), random)
        if self.kind == "uneven weights":
            weights = random.lognormal(size=rows)
            return [replace(each, weights=weights) for each in decided]
        return (
            [replace(e, clusters=clusters) for e in decided] if self.kind in CLUSTERS else decided
        )


def queued(models, kind, chances, random):
    """Label some rows of a log. `chances` are those of an unflagged row, and of a flagged one."""
    decisions = models[0].decisions
    chance = np.take(chances, decisions)
    is_labelled = random.random(len(chance)) < chance
    labelled, others = np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled)
    if kind == "queue, weights":
        return [replace(each, weights=1 / chance).take(labelled) for each in models]
    is_log = kind == "queue, partly labelled"
    strata = strata_of_log(models, is_labelled) if is_log else decisions
    weights = stand_in_factors(strata, np.ones(len(strata)), is_labelled)
    logs = (replace(e, weights=weights, strata=strata, is_partly_labelled=is_log) for e in models)
    return [replace(each.take(labelled), unlabelled=each.take(others)) for each in logs]


def audit_rates(sampler, runs):
    """Where groups are equal: how often intervals hold the truth, and gaps are found."""
    found = {name: [] for name in ("fpr", "recall", "bias", "spread", "fpr gap", "recall gap")}
    for _ in range(runs):
        (sample,) = sampler.draw((FPR, FPR))
        # Weights of 1 give a random sample's rates from the same call.
        weighted = sample if sample.has_design else replace(sample, weights=np.ones(len(sample)))
        table = ContingencyTable.of(weighted)
        for rate, truth in (("fpr", FPR), ("recall", RECALL)):
            estimates = table.effective(rate).estimates()[GROUPS]
            found[rate] += [each.low <= truth <= each.high for each in estimates if each]
        table = table if sample.has_design else ContingencyTable.of(sample)
        false = Outcomes.false_positives(table)
        for name, gap in (("bias", contrast(false, MINORITY)), ("spread", spread(false, ALPHA))):
            found[name].append(gap.low <= 0 <= gap.high)
        for rate in ("fpr", "recall"):
            found[f"{rate} gap"].append(bool(contrasts(table, rate, MINORITY).worse))
    return {name: np.mean(each) for name, each in found.items()}


def gap_found(sampler, fpr, runs):
    """How often a gap is found, where g0 has this FPR."""
    tables = (ContingencyTable.of(*sampler.draw((fpr, FPR))) for _ in range(runs))
    return np.mean([bool(contrasts(table, "fpr", MINORITY).worse) for table in tables])


def gate_fails(sampler, new_fpr, runs):
    pairs = (sampler.draw((FPR, FPR), (new_fpr, new_fpr)) for _ in range(runs))
    return np.mean([bool(Evaluation(*e, Gap("fpr"), Limits()).ruling.failures) for e in pairs])
