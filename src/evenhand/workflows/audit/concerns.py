"""What an audit found, as one list over its policies and tiers, with the worst first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from evenhand.arrays import Bools, in_turn
from evenhand.data.predictions import Predictions
from evenhand.report.plain import Volume
from evenhand.report.rates import ROLES, found_worst_first
from evenhand.stats.agreement import VoteCheck
from evenhand.stats.audit import Audit, quoted
from evenhand.stats.excess import Contrast
from evenhand.stats.intervals import Estimate

if TYPE_CHECKING:
    from evenhand.scan.swaps import SwapRun
    from evenhand.stats.trend import RateTrend, Trend
    from evenhand.workflows.audit.causes import Diagnosis


@dataclass(frozen=True, eq=False)
class Part:
    """One policy at one tier. A plain audit has a single part, with neither name."""

    audit: Audit
    rows: Predictions
    mistakes: Predictions | None
    why: "Diagnosis | None"
    votes: VoteCheck | None
    trend: "Trend | None"
    policy: str
    tier: str
    languages: Mapping[str, Audit]
    swap_run: "SwapRun | None"

    @property
    def name(self) -> str:
        """Such as "hate@0.9"."""
        return "@".join(filter(None, [self.policy, self.tier]))

    @property
    def title(self) -> str:
        """For a column or a table. A threshold alone would not say what it is."""
        return self.name if self.policy else self.tier and f"At {self.tier}"

    @property
    def where(self) -> str:
        """Such as 'under "hate" at a threshold of 0.9'."""
        policy = self.policy and f"under {quoted(self.policy)}"
        return " ".join(filter(None, [policy, self.tier and f"at a threshold of {self.tier}"]))

    def placed(self, clause: str) -> str:
        """A clause that says which part it is about, if there are several."""
        return f"{self.where}, {clause}" if self.where else clause

    def titled(self, title: str) -> str:
        """The same for the title of a chart or a table."""
        return f"{title}, {self.where}" if self.where else title

    def quoted(self, group: str) -> str:
        return quoted(group, among=self.audit.groups)


def is_grid(parts: Sequence[Part]) -> bool:
    """Whether the first screen shows policies by groups."""
    return len({each.policy for each in parts}) > 1 and any(each.audit.groups for each in parts)


def whose(groups: tuple[str, ...] | None, among: Iterable[str]) -> str:
    """Some groups, in words. They are empty for the rows in no group, and None for all rows."""
    if not groups:
        return "all rows" if groups is None else "the rows in no group"
    return "the groups that you named" if groups[1:] else quoted(groups[0], among)


@dataclass(frozen=True)
class Wording:
    """How one kind of mistake is told to a reader who does not know the rates' names."""

    subject: str
    happens: str
    """Follows the subject."""
    texts: str
    """Those that the mistake can happen to."""
    fate: str
    mistake: str

    @property
    def title(self) -> str:
        return f"{self.subject} {self.fate}".capitalize()


WORDING = {
    "fpr": Wording("harmless texts", "are flagged", "harmless texts", "flagged", "wrong flag"),
    "recall": Wording("abuse", "is missed", "abusive texts", "missed", "missed text"),
}


def as_mistakes(estimate: Estimate, rate: str) -> Estimate:
    """A false positive rate as it is, and a recall as the share that is missed."""
    if rate != "recall":
        return estimate
    return Estimate(1 - estimate.value, 1 - estimate.high, 1 - estimate.low)


@dataclass(frozen=True)
class Concern:
    """Some rows whose share of mistakes is higher than everyone else's, or than it used to be."""

    part: Part
    rate: str
    groups: tuple[str, ...] | None
    """Empty for the rows in no group, and None for all rows."""
    share: float
    usual: float
    """Everyone else's share or, for a trend, the share at first."""
    p_value: float
    excess: Estimate | None = None
    trend: "RateTrend | None" = None
    language: str = ""
    """The one language that it is about, if it is not about all."""
    left_out: tuple[str, ...] = ()
    """The languages in which they have hardly anyone to be compared with."""

    @property
    def wording(self) -> Wording:
        return WORDING[self.rate]

    @property
    def size(self) -> float:
        return self.share - self.usual

    @property
    def group(self) -> str | None:
        """The group, if it is about just one."""
        return self.groups[0] if self.groups and len(self.groups) == 1 else None

    @property
    def whose(self) -> str:
        return whose(self.groups, self.part.audit.groups)

    @property
    def in_language(self) -> str:
        """Follows `whose`."""
        return f" in the language {quoted(self.language)}" if self.language else ""

    @property
    def elsewhere(self) -> str:
        """The texts that theirs are compared with."""
        if not self.part.languages:
            return "elsewhere"
        return f"others in {'that language' if self.language else 'the same languages'}"

    def among(self, rows: Predictions) -> Bools:
        """Those of the rows that are theirs, and that this mistake can happen to."""
        side = rows.is_positive == (self.rate == "recall")
        if self.language and rows.languages is not None:
            side &= rows.languages.in_any([self.language])
        if self.left_out and rows.languages is not None:
            side &= ~rows.languages.in_any(self.left_out)
        if self.groups is None:
            return np.asarray(side)
        return np.asarray(side & rows.groups.in_any(self.groups, or_in_none=not self.groups))

    @property
    def weight(self) -> float:
        return float(self.part.rows.mass @ self.among(self.part.rows))

    @property
    def extra_mistakes(self) -> str:
        """Such as "about 120 extra wrong flags in this log, or 4 a day"."""
        extra = self.size * self.weight
        return Volume.of(self.part.rows).texts(extra, f"extra {self.wording.mistake}")


def concerns_of(parts: Sequence[Part]) -> list[Concern]:
    """A page opens on the first few, so the kinds take turns: trends, wrong flags and misses.

    Within a kind, each part's worst comes before any part's second worst. Trends go last if
    another group's gap is larger than the worst of them.
    """
    kinds = [[[*_declines(part)] for part in parts]]
    kinds += [[[*_gaps(part, rate)] for part in parts] for rate in ROLES]
    trends, *gaps = (
        in_turn(sorted(filter(None, kind), key=lambda own: -own[0].size)) for kind in kinds
    )
    gap = next(chain(*gaps), None)
    is_outweighed = trends and gap and gap.groups != trends[0].groups and gap.size > trends[0].size
    return in_turn([*gaps, trends] if is_outweighed else [trends, *gaps])


def _gaps(part: Part, rate: str) -> Iterator[Concern]:
    def concern(groups: tuple[str, ...], found: Contrast) -> Concern:
        shares = (each if rate == "fpr" else 1 - each for each in (found.own, found.others.value))
        share, usual = shares
        test = found.p_value or 0, found.excess
        return Concern(
            part, rate, groups, share, usual, *test, None, found.language, found.left_out
        )

    if (contrasts := part.audit.contrasts.get(rate)) is None:
        return
    for name in found_worst_first(contrasts, rate):
        yield concern((name,), contrasts.as_found(name))
    if contrasts.together and contrasts.worse_together:
        yield concern(contrasts.named, contrasts.as_found(None))


def _declines(part: Part) -> Iterator[Concern]:
    """The rates that are getting worse. Those of a model that does not work mean nothing."""
    if not part.trend or part.audit.fault:
        return
    for groups, trend in changed(part.trend, for_the_worse=True):
        late, early = (
            as_mistakes(each, trend.rate).value if each else 0 for each in (trend.late, trend.early)
        )
        yield Concern(part, trend.rate, groups, late, early, trend.p_value or 0, trend=trend)


def changed(
    trend: "Trend", for_the_worse: bool
) -> list[tuple[tuple[str, ...] | None, "RateTrend"]]:
    """Each rate that moves one way, beside its rows as a Concern has them. The clearest first."""

    def moving(rates: "dict[str, RateTrend] | None") -> list["RateTrend"]:
        return [
            e for e in (rates or {}).values() if e.direction and e.is_worsening == for_the_worse
        ]

    found: list[tuple[tuple[str, ...] | None, RateTrend]] = [
        ((name,), each) for name, rates in trend.groups.items() for each in moving(rates)
    ]
    found.sort(key=lambda pair: -abs(pair[1].towards_worse))
    found += [((), each) for each in moving(trend.in_no_group)]
    # One group's trend shows in all rows too, so that is news only if no group is named.
    return found or [(None, each) for each in moving(trend.overall)]
