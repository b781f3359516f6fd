"""One group's counts, rates and AUCs."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.predictions import Predictions
from evenhand.stats.counts import MIN_ROWS, ConfusionCounts, ContingencyTable
from evenhand.stats.design import Design
from evenhand.stats.effective import discounted
from evenhand.stats.intervals import Z_95, Estimate, from_draws, proportion

RATES = ("fpr", "recall", "f1", "accuracy")
"""The rates that methods are compared on."""
ALL_RATES = (*RATES, "precision", "flag_rate")

_LACKS = {
    "fpr": "no harmless rows",
    "recall": "no rows that should be flagged",
    "precision": "no flagged rows",
    "flag_rate": "no rows",
}
_NO_WEIGHT = "only rows of weight 0"
UNKNOWN = "unlabelled rows that no labelled row stands for"
_ConfusionMatrix = tuple[int | None, int | None, int | None, int | None]


@dataclass(frozen=True)
class GroupAucs:
    subgroup: Estimate | None
    """How well the group's own flagged and harmless rows are told apart."""
    bpsn: Estimate | None
    """Others' flagged rows against the group's harmless ones. Low means false positives."""
    bnsp: Estimate | None
    """The group's flagged rows against others' harmless ones. Low means misses."""


def group_aucs(predictions: Predictions, group: str) -> GroupAucs | None:
    """None without scores."""
    if predictions.scores is None:
        return None
    is_positive, inside = predictions.is_positive, predictions.groups.in_any([group])
    own_positive, own_negative = inside & is_positive, inside & ~is_positive
    return GroupAucs(
        auc_between(predictions, own_positive, own_negative),
        auc_between(predictions, ~inside & is_positive, own_negative),
        auc_between(predictions, own_positive, ~inside & ~is_positive),
    )


def auc_between(predictions: Predictions, positives: Bools, negatives: Bools) -> Estimate | None:
    """The AUC of two sets of rows, which may be merged ones. None without scores."""
    if (scores := predictions.scores) is None:
        return None
    if predictions.has_design:
        return _auc_by_design(predictions, scores, positives, negatives)
    # `compress` is several times as fast as indexing with a mask.
    counts = predictions.counts
    sizes = None if counts is None else (counts.compress(positives), counts.compress(negatives))
    return auc(scores.compress(positives), scores.compress(negatives), sizes)


def _auc_by_design(
    sample: Predictions, scores: Floats, positives: Bools, negatives: Bools
) -> Estimate | None:
    """The weighted AUC, on the sample sizes that give DeLong's variance under the design."""
    mass = sample.mass
    if not (mass[positives].any() and mass[negatives].any()):
        return None
    design = Design.by_row(sample)
    mass, sides = design.weights, np.column_stack([positives, negatives])
    totals, placed = mass @ sides, np.zeros(len(mass))
    placed[positives] = _beaten(scores[positives], scores[negatives], mass[negatives])
    placed[negatives] = _beaten(-scores[negatives], -scores[positives], mass[positives])
    placed /= 2 * np.where(positives, totals[1], totals[0])
    value = min(float(placed[positives] @ mass[positives] / totals[0]), 1.0)
    influence = (placed - value) * (sides @ (1 / totals))
    sizes = totals**2 / (design.squares @ sides)
    as_if_random = (mass * influence**2) @ sides @ (totals / sizes)
    if (variance := design.covariance(influence[:, None])[0, 0]) > 1e-20:
        sizes *= as_if_random / variance
    if design.clusters is not None:
        clusters = totals**2 / design.unit_squares(sides)
        sizes = discounted(sizes, clusters) if variance > 1e-20 else clusters
    return _newcombe(value, *np.maximum(sizes, 1))


def _beaten(scores: Floats, others: Floats, mass: Floats | Ints) -> Floats:
    """For each score, twice the weight of the `others` that it beats, with a tie counting half."""
    order = np.argsort(others)
    others, below = others[order], np.append(0.0, np.cumsum(mass[order]))
    places = others.searchsorted(scores), others.searchsorted(scores, "right")
    return np.asarray(below[places[0]] + below[places[1]])


def auc(
    positives: Floats, negatives: Floats, counts: tuple[Ints, Ints] | None = None
) -> Estimate | None:
    """The chance that a positive outscores a negative, with Newcombe's score interval."""
    of_positives, of_negatives = counts or (np.ones(len(positives)), np.ones(len(negatives)))
    m, n = int(of_positives.sum()), int(of_negatives.sum())
    if not m or not n:
        return None
    beaten = _beaten(positives, negatives, of_negatives)
    return _newcombe(float(beaten @ of_positives / (2 * m * n)), m, n)


def _newcombe(value: float, m: float, n: float) -> Estimate:
    def is_plausible(theta: float) -> bool:
        shape = (1 - theta) / (2 - theta) + theta / (1 + theta)
        variance = theta * (1 - theta) * (1 + ((m + n) / 2 - 1) * shape) / (m * n)
        return (value - theta) ** 2 <= Z_95**2 * variance

    def last_plausible(inside: float, outside: float) -> float:
        for _ in range(40):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if is_plausible(middle) else (inside, middle)
        return inside

    return Estimate(value, last_plausible(value, 0.0), last_plausible(value, 1.0))


@dataclass(frozen=True)
class GroupRates:
    rows: int
    tp: int | None
    fp: int | None
    tn: int | None
    fn: int | None
    fpr: Estimate | None
    recall: Estimate | None
    f1: Estimate | None
    accuracy: Estimate | None
    precision: Estimate | None
    """Of the rows that were flagged, the share that should have been."""
    flag_rate: Estimate | None
    """The share of all rows that were flagged."""
    too_small: list[str]
    """The rates that rest on too few rows to judge."""
    undefined: dict[str, str]
    """Why each undefined rate is so."""
    auc: GroupAucs | None = None
    effective_rows: dict[str, int] | None = None
    """Under a design: the rows of a random sample that each rate is worth, up to its own rows."""
    bounds: dict[str, dict[str, float]] | None = None
    """Under a design: how `low` and how `high` each rate that cannot be known could be."""

    def rows_under(self, rate: str) -> int:
        """How many labelled rows a rate rests on."""
        counts = {"fpr": (self.fp, self.tn), "recall": (self.tp, self.fn)}
        return sum(count or 0 for count in counts.get(rate, (self.rows,)))

    def to_dict(self) -> dict[str, object]:
        fields = asdict(self)
        if self.effective_rows is None:
            del fields["effective_rows"], fields["bounds"]
        return fields


def group_rates(table: ContingencyTable, every_row: ContingencyTable) -> list[GroupRates]:
    """The rates of each group, then of the rows in no group, and last of all rows together.

    A flag rate needs no labels, so under a design it comes from the table of `every_row`.
    """
    (observed,), (drawn,) = table.confusion(), table.bootstrap_each_group()
    if table.design is None:
        return _counted_rates(observed, drawn)
    tables = dict.fromkeys(ALL_RATES, table) | {"flag_rate": every_row}
    # Strata can make a rate as exact as thousands of random rows would, but only if the few labels
    # behind it are right. So no rate is said to be worth more rows than it has.
    sizes = {
        rate: np.minimum(each.effective_rows(rate), each.unweighted().effective_rows(rate))
        for rate, each in tables.items()
    }
    effective = {rate: each.effective(rate) for rate, each in tables.items() if rate != "f1"}
    estimates = {rate: each.estimates() for rate, each in effective.items()}
    f1s = zip(observed.rate("f1"), drawn.rate("f1").T, sizes["f1"], strict=True)
    estimates["f1"] = [from_draws(value, draws) if size else None for value, draws, size in f1s]
    result = []
    for at, plain in enumerate(_counted_rates(table.unweighted().confusion()[0], drawn)):
        bounds = {
            rate: dict(zip(("low", "high"), each.limits[:, at].tolist(), strict=True))
            for rate, each in effective.items()
            if each.is_unknown[at] and (rate == "accuracy" or observed.positive.any())
        }
        unknown = [*bounds, "f1"] if table.unknown and table.unknown.members[:, at].any() else []
        own: dict[str, Any] = {rate: estimates[rate][at] for rate in ALL_RATES}
        result.append(
            replace(
                plain,
                **own,
                too_small=[rate for rate in ALL_RATES if 0 < sizes[rate][at] < MIN_ROWS],
                undefined={
                    rate: UNKNOWN if rate in unknown else plain.undefined.get(rate, _NO_WEIGHT)
                    for rate in ALL_RATES
                    if own[rate] is None
                },
                effective_rows={rate: int(sizes[rate][at]) for rate in ALL_RATES},
                bounds=bounds,
            )
        )
    return result


def _counted_rates(observed: ConfusionCounts, drawn: ConfusionCounts) -> list[GroupRates]:
    fractions = {rate: observed.fraction(rate) for rate in ALL_RATES if rate != "f1"}
    sizes = {rate: observed.rows_under(rate) for rate in ALL_RATES}
    f1, drawn_f1 = observed.rate("f1"), drawn.rate("f1")
    has_positive = observed.positive.any()
    result = []
    for at, rows in enumerate(sizes["accuracy"]):
        counts = {
            rate: (int(correct[at]), int(total[at])) for rate, (correct, total) in fractions.items()
        }
        (fp, harmless), (tp, harmful) = counts["fpr"], counts["recall"]
        matrix: _ConfusionMatrix = (None, None, None, None)
        if has_positive:
            matrix = (tp, fp, harmless - fp, harmful - tp)
        reasons = _LACKS if has_positive else dict.fromkeys(_LACKS, "no class means flagged")
        estimates = {rate: proportion(*fraction) for rate, fraction in counts.items()}
        result.append(
            GroupRates(
                int(rows),
                *matrix,
                fpr=estimates["fpr"],
                recall=estimates["recall"],
                f1=from_draws(f1[at], drawn_f1[:, at]),
                accuracy=estimates["accuracy"],
                precision=estimates["precision"],
                flag_rate=estimates["flag_rate"],
                too_small=[rate for rate in ALL_RATES if 0 < sizes[rate][at] < MIN_ROWS],
                undefined={
                    rate: reasons[rate] if rows else "no rows"
                    for rate in ALL_RATES
                    if sizes[rate][at] == 0
                },
            )
        )
    return result
