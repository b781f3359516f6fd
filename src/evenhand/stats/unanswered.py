"""The rows that a classifier gave no answer for, live or in a log, by group.

Refusals and failures can be biased too.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools
from evenhand.classifiers.calls import reasons_in_words
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.errors import InputError, counted, listing, shorten
from evenhand.io.table import Column
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.equality import Outcomes, equal_rates_p_value
from evenhand.stats.intervals import ALPHA, Estimate, as_json
from evenhand.stats.rates import group_rates


@dataclass(frozen=True)
class Missing:
    """The unanswered ones among some rows."""

    reasons: Counter[str]
    asked: int
    """All the rows, answered or not."""
    share: Estimate | None
    """Unlike the counts, it follows any weights and clusters."""

    @property
    def rows(self) -> int:
        return self.reasons.total()

    def to_dict(self) -> dict[str, Any]:
        share, reasons = as_json(self.share), dict(self.reasons.most_common())
        return {"rows": self.rows, "of": self.asked, "share": share, "reasons": reasons}


@dataclass(frozen=True)
class Unanswered:
    overall: Missing
    groups: dict[str, Missing]
    in_no_group: Missing
    p_value: float | None
    """How often groups that are refused equally would differ this much by chance."""

    @classmethod
    def of(cls, reasons: Column, groups: Membership, **design: Any) -> Self:
        """`reasons` covers all the rows, and is empty where there is an answer.

        `design` is their weights and clusters, as `Predictions` takes them.
        """
        names, codes = reasons.distinct()
        counts = np.ones(len(codes), np.int64) if reasons.counts is None else reasons.counts

        def among(chosen: Bools, share: Estimate | None) -> Missing:
            sizes = np.bincount(codes[chosen] + 1, counts[chosen], len(names) + 1).astype(int)
            found = +Counter(dict(zip(names, sizes[1:].tolist(), strict=True)))
            return Missing(found, int(sizes.sum()), share)

        # With every row as harmless and a missing answer as a flag, the share is an FPR.
        labels, is_missing = np.zeros_like(codes), (codes >= 0).astype(np.int64)
        scheme = LabelScheme((0, 1), (1,))
        table = ContingencyTable.of(
            Predictions(scheme, labels, is_missing, groups, counts=counts, **design)
        )
        *shares, of_no_group, of_all = (each.fpr for each in group_rates(table, table))
        overall = among(np.ones(len(codes), dtype=bool), of_all)
        if overall.rows == overall.asked:
            raise InputError(
                f"The model answered none of the {counted(overall.asked, 'row')} "
                f"({reasons_in_words(overall.reasons)}). If its answers come from a log, check the "
                "column's name. A live judge needs ,policy=FILE, and one that reasons first needs "
                "more room, such as ,max_tokens=2000."
            )
        named = zip(groups.names, shares, strict=True)
        return cls(
            overall,
            {name: among(groups.in_any([name]), share) for name, share in named},
            among(~groups.in_any(groups.names), of_no_group),
            equal_rates_p_value([Outcomes.false_positives(table)]) if overall.rows else None,
        )

    @property
    def is_uneven(self) -> bool:
        return self.p_value is not None and self.p_value <= ALPHA

    @property
    def warnings(self) -> list[str]:
        if not (overall := self.overall).rows:
            return []
        named = {f'"{shorten(name, 30)}"': each for name, each in self.groups.items()}
        named |= {"no group": self.in_no_group} if self.groups else {}
        hit = sorted(
            ((name, each) for name, each in named.items() if each.rows),
            key=lambda pair: -pair[1].rows / pair[1].asked,
        )
        where = listing(f"{each.rows:,} of {each.asked:,} in {name}" for name, each in hit)
        uneven = " Some groups go unanswered more often than others, beyond noise."
        return [
            f"There is no answer for {overall.rows:,} of {counted(overall.asked, 'row')} "
            f"({reasons_in_words(overall.reasons)}). Those rows count as neither harmless nor "
            f"flagged, and are left out of every rate{f': {where}' if where else ''}."
            + (uneven if self.is_uneven else "")
        ]

    def to_dict(self) -> dict[str, Any]:
        return self.overall.to_dict() | {
            "groups": {name: each.to_dict() for name, each in self.groups.items()},
            "in_no_group": self.in_no_group.to_dict(),
            "uneven": self.is_uneven,
            "p_value": self.p_value,
        }
