"""Choosing where to cut the risks: the lowest worst FPR that passes the safety test."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.predictions import Predictions
from evenhand.methods.repair.problem import RepairProblem
from evenhand.models.repair.correction import Cuts, Risks, flags_after
from evenhand.stats.harm import LimitedRate
from evenhand.stats.safety import RISK, SafetyTest

Freedom = Literal["two cuts", "one cut", "only unflag"]

# The shares of the flags that a cut may drop, and of the other rows that one may flag. They do not
# depend on the labels, so no cut can slip into a lucky gap between two abusive rows.
_DROPPED = 0.9 * np.linspace(0, 1, 121)[1:] ** 2
_ADDED = 0.8 * np.linspace(0, 1, 23)[1:] ** 2
# One cut for all texts is the group-blind control, and ships unless two cuts are clearly better.
_PRICE_OF_TWO_CUTS = 0.005


@dataclass(frozen=True)
class Choice:
    """The best cuts of one ranking of the rows."""

    cuts: list[Cuts]
    """For each tier, from the lowest."""
    cost: float
    """Over the tiers, of which the lowest counts most. Lower is better."""
    obstacle: LimitedRate | None
    """What keeps the lowest tier's worst FPR from falling further."""
    before: dict[str, float]
    after: dict[str, float]
    """Like `before`: the lowest tier's expected rates, for the report."""

    @property
    def tightest_limit(self) -> str:
        return self.obstacle.name if self.obstacle else "none"

    @property
    def changes_anything(self) -> bool:
        return any(each != Cuts() for each in self.cuts)


def choose_cuts(
    problem: RepairProblem, risks: Risks, freedom: Freedom, rows: Ints | None = None
) -> Choice:
    """Choose on all the rows or, for a fold, on `rows`.

    The highest tier goes first, since what stays flagged there stays flagged below.
    """
    growth = 1.0 if rows is None else problem.growth
    rows = np.arange(len(problem.before)) if rows is None else rows
    data, before, risks = problem.data.take(rows), problem.before[rows], risks.take(rows)
    above, choices = np.zeros(len(rows), dtype=bool), []
    for tier in reversed(range(problem.tiers)):
        flags, own = before > tier, risks.against_cuts(tier, before, above)
        test = SafetyTest(predictions_of(data, flags), own, problem.limits, growth)
        choices.append(_best(test, flags, own, freedom, RISK / problem.tiers))
        above = flags_after(own, flags, choices[-1].cuts[0])
    lowest, *higher = reversed(choices)
    cuts = [each.cuts[0] for each in (lowest, *higher)]
    cost = lowest.cost + sum(each.cost for each in higher) / problem.tiers
    return replace(lowest, cuts=cuts, cost=cost)


def obstacle_of(choice: Choice) -> str:
    """Why a choice changes nothing."""
    if not choice.obstacle:
        return "nothing that these labels teach lowers the worst false positive rate"
    return (
        "every change that lowers the worst false positive rate might break a limit on harm in new "
        f"traffic. The nearest is stopped by the limit on the {choice.obstacle.name}"
    )


def facts_of(choices: Mapping[str, Choice], chosen: str | None, rows: int) -> dict[str, Any]:
    """What a search tried and chose, for the report."""
    tried = [
        {"name": name, **each.after, "keeps_limits": each.changes_anything}
        | {"tightest_limit": each.tightest_limit, "chosen": name == chosen}
        for name, each in choices.items()
    ]
    baseline = next(iter(choices.values())).before
    search = {"cost_rate": "recall", "baseline": baseline, "candidates": tried}
    facts = {"held_out_rows": rows, "search": search}
    if chosen is None:
        return facts
    return {"chosen": chosen, "tightest_limit": choices[chosen].tightest_limit} | facts


def predictions_of(data: Dataset, flags: Bools) -> Predictions:
    return Predictions.on(data, data.scheme.stand_ins(flags))


def _best(test: SafetyTest, flags: Bools, risks: Floats, freedom: Freedom, risk: float) -> Choice:
    candidates, counts = _candidates(test, flags, risks, freedom)
    outlook = test.outlook(counts, risk)
    costs, helps = outlook.costs(test.unchanged), outlook.helps(test.unchanged)
    costs += _PRICE_OF_TWO_CUTS * np.array([each.keep != each.add for each in candidates])
    usable = outlook.is_safe & helps
    at = int(np.where(usable, costs, np.inf).argmin()) if usable.any() else 0
    better = np.flatnonzero(helps & ~outlook.is_safe & (costs < costs[at]))
    nearest = better[outlook.strains[better].max(axis=1).argmin()] if len(better) else None
    obstacle = None if nearest is None else test.limited[outlook.strains[nearest].argmax()]
    before, after = (
        {"worst_fpr": float(outlook.worst_fpr[each]), "recall": float(outlook.recall[each])}
        for each in (0, at)
    )
    return Choice([candidates[at]], float(costs[at]), obstacle, before, after)


def _candidates(
    test: SafetyTest, flags: Bools, risks: Floats, freedom: Freedom
) -> tuple[list[Cuts], Floats]:
    """Pairs of cuts, and the counts of what each changes. The first changes nothing."""
    keeps, adds = _cuts_at(risks[flags], _DROPPED), _cuts_at(risks[~flags], 1 - _ADDED)
    both = sorted({*keeps, *adds})
    candidates = [Cuts()]
    if freedom == "two cuts" and not adds:
        # No row here could show what a new flag does.
        freedom = "only unflag"
    if freedom != "one cut":
        candidates += [Cuts(keep) for keep in keeps]
    if freedom != "only unflag":
        candidates += [Cuts(cut, cut) for cut in both]
    if freedom == "two cuts":
        candidates += [Cuts(keep, add) for add in adds for keep in keeps]
    # The last of each is for no cut.
    nothing = np.zeros(len(risks), dtype=bool)
    dropped = test.count([*(flags & (risks <= cut) for cut in both), nothing])
    added = test.count([*(~flags & (risks > cut) for cut in both), nothing])
    place: dict[float | None, int] = {cut: at for at, cut in enumerate([*both, None])}
    keep_at, add_at = np.array([(place[each.keep], place[each.add]) for each in candidates]).T
    return candidates, dropped[keep_at] + added[add_at]


def _cuts_at(risks: Floats, shares: Floats) -> list[float]:
    """Cuts with about these shares of the risks below, each halfway between two of them."""
    ordered = np.sort(risks[np.isfinite(risks)])
    if not len(ordered):
        return []
    distinct = np.unique(ordered)
    between = np.concatenate([(distinct[1:] + distinct[:-1]) / 2, distinct[-1:] + 1e-6])
    at = distinct.searchsorted(ordered[(shares * len(ordered)).astype(np.int64)])
    cuts: list[float] = np.unique(between[at]).tolist()
    return cuts
