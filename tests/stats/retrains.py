"""Seeded samples of an old model and a retrain of it, from traffic whose true rates are known.

benchmarks/gate_error_rates.py runs them at length, and the tests briefly.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from evenhand.data.design import stand_in_factors, strata_of_log
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import Limits
from evenhand.stats.matching import rate_of, thresholds_for

BINARY = LabelScheme((0, 1), (1,))
FPR, RECALL, TOLERANCE, BUDGET = 0.06, 0.8, 0.02, 0.05
DESIGNS = (
    "random",
    "uneven weights",
    "queue, weights",
    "queue, strata",
    "queue, partly labelled",
    "copies",
    "authors",
)
_LOG_SIZE, _FLAGGED_ODDS = 12, 6
_COPIES = 5
_WEIGHTS, _WEIGHT_SHARES = (1.0, 3.0, 10.0), (0.6, 0.3, 0.1)


def tapering(count):
    """Shares that fall as 1, 1/2, 1/3 and so on."""
    shares = 1 / np.arange(1, count + 1)
    return tuple(shares / shares.sum())


@dataclass(frozen=True)
class Retrain:
    """Unless it is told to be worse, it is as good as the old model in every group."""

    shares: tuple[float, ...] = tapering(15)
    abusive: float = 0.2
    churn: float = 1.0
    """At 1, it changes a tenth of the decisions on abusive rows, and 4% on harmless ones."""
    fpr_rise: float | tuple[float, ...] = 0.0
    """For all rows, or for each group."""
    recall_fall: float = 0.0
    """As a share of the old recall."""

    def cells(self):
        """Every combination of group, label, old decision and new decision, and its share."""
        cells = np.indices((len(self.shares), 2, 2, 2)).reshape(4, -1)
        codes, labels, old, new = cells
        rise = np.broadcast_to(self.fpr_rise, len(self.shares))[codes]
        gained = np.where(labels, 0.05 * self.churn, 0.02 * self.churn + rise)
        lost = np.where(labels, 0.05 * self.churn + self.recall_fall * RECALL, 0.02 * self.churn)
        flagged = np.where(labels, RECALL, FPR)
        decided = np.choose(2 * old + new, [1 - flagged - gained, gained, lost, flagged - lost])
        labelled = np.where(labels, self.abusive, 1 - self.abusive)
        return cells, np.take(self.shares, codes) * labelled * decided

    def sample(self, labels, random, design="random"):
        """Both models' predictions, with about this many labels.

        A queue labels a twelfth of a log, and a flagged row six times as often as another. Copies
        are five of each text. An author's texts, of which some write many, are all treated alike.
        """
        cells, shares = self.cells()
        if design.startswith("queue"):
            log = random.multinomial(_LOG_SIZE * labels, shares)
            odds = np.where(cells[2], _FLAGGED_ODDS, 1)
            chances = odds / (odds @ shares) / _LOG_SIZE
            picked = random.binomial(log, chances)
            if design == "queue, weights":
                return self.predictions(cells, picked, weights=1 / chances)
            return self.log(log, picked, is_log=design == "queue, partly labelled")
        if design in ("copies", "authors"):
            count = max(labels // (_COPIES if design == "copies" else 2), 2)
            sizes = random.geometric(0.5, count) if design == "authors" else np.full(count, _COPIES)
            drawn = cells[:, random.choice(len(shares), count, p=shares)]
            return self.predictions(drawn, sizes, clusters=np.arange(count))
        if design == "uneven weights":
            counts = random.multinomial(labels, np.outer(_WEIGHT_SHARES, shares).ravel())
            weights = np.repeat(_WEIGHTS, len(shares))
            return self.predictions(np.tile(cells, len(_WEIGHTS)), counts, weights=weights)
        return self.predictions(cells, random.multinomial(labels, shares))

    def log(self, rows, labelled, is_log=True):
        """From how many rows each cell has, and how many of those are labelled.

        It is weighted as by `--partly-labelled` or else by `--strata`, with the old decision.
        """
        counts = np.append(labelled, rows - labelled)
        models = self.predictions(np.tile(self.cells()[0], 2), counts)
        is_labelled = (np.arange(len(counts)) < len(rows))[counts > 0]
        strata = strata_of_log(models, is_labelled) if is_log else models[0].decisions
        weights = stand_in_factors(strata, models[0].mass, is_labelled)
        logs = [
            replace(e, weights=weights, strata=strata, is_partly_labelled=is_log) for e in models
        ]
        kept, others = np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled)
        return [replace(each.take(kept), unlabelled=each.take(others)) for each in logs]

    def predictions(self, cells, counts, **design):
        codes, labels, *decisions = cells
        groups = Membership.exclusive([f"g{at}" for at in range(len(self.shares))], codes)
        models = (
            Predictions(BINARY, labels, e, groups, counts=counts, **design) for e in decisions
        )
        return [each.take(np.flatnonzero(counts)) for each in models]


def ruling(pair, gap="fpr", **more):
    return Evaluation(*pair, Gap(gap), Limits(), **more).ruling


@dataclass(frozen=True)
class Vendors:
    """Two models with normal scores on scales of their own. The old one has FPR and RECALL."""

    fpr: float = FPR
    """The new model's, at the old one's recall."""
    groups: int = 5
    abusive: float = 0.2
    correlation: float = 0.9
    """Between the two models' errors."""

    def matched(self, rows, rate, random):
        """The evaluation of a threshold that is matched on the rows that judge it."""
        labels = (random.random(rows) < self.abusive).astype(np.int64)
        codes = random.choice(self.groups, rows, p=tapering(self.groups))
        groups = Membership.exclusive([f"g{at}" for at in range(self.groups)], codes)
        shared, *own = random.normal(size=(3, rows))
        noise = np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * np.array(own)
        old, new = noise + np.outer(ndtri(RECALL) - ndtri([FPR, self.fpr]), labels)
        before = Predictions(BINARY, labels, labels, groups, old).at_threshold(-ndtri(FPR))
        after = Predictions(BINARY, labels, labels, groups, np.exp(new))
        after = after.at_threshold(*thresholds_for(after, rate, np.array([rate_of(before, rate)])))
        return Evaluation(before, after, Gap("fpr"), Limits(), matched=rate)
