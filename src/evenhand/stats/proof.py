"""What must be ruled out before a new classifier is said to do no harm, and whether it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.arrays import Bools
from evenhand.stats.gaps import Gap
from evenhand.stats.harm import ROWS_OF, SCORE_BUDGET, LimitedRate, Limits
from evenhand.stats.intervals import z_value
from evenhand.stats.labels_needed import LabelRequest, labels_to_settle
from evenhand.stats.noninferiority import Margin, NonInferiorityTest
from evenhand.stats.paired import PairedRows, Role

TOLERANCE = 0.02
"""The rise in the FPR of all rows that must be ruled out, unless the user sets another."""
GROUP_FACTOR = 2.5
"""A group has fewer rows than the whole, so its margin is this many times the tolerance."""
LARGE_SHARE = 0.1
"""A group or a class with this share of the traffic is tested by itself."""
SMALL_POOL = 0.05
"""If the small groups together have less of the traffic, their margin widens in proportion."""
_SHARE_Z = z_value(0.001)

ThresholdNoise = Callable[[Sequence[str], bool], float]
"""Given some groups, and whether to add the rows in no group: their `threshold_noise`."""


@dataclass(frozen=True, kw_only=True)
class Bound(LimitedRate):
    """How much worse one rate may be, for all that the rows show.

    For an FPR that is a rise, and for any other rate a fall as a share of the old rate.
    """

    margin: float
    """What a pass must rule out."""
    worst: float
    """The one-sided 95% bound on the change."""
    ruled_out: bool
    rows: int
    """How many labelled rows the rate rests on."""

    @property
    def doubt(self) -> str:
        """What is not ruled out, as a sentence."""
        if not self.rows:
            return f"The {self.name} cannot be checked without labelled {ROWS_OF[self.rate]}."
        if self.rate == "fpr":
            return (
                f"The {self.name} could have risen by up to {100 * self.worst:.1f} points, "
                f"and a rise of {100 * self.margin:.1f} must be ruled out."
            )
        return (
            f"The {self.name} could have lost up to {self.worst:.1%} of its old value, "
            f"and a loss of {self.margin:.1%} must be ruled out."
        )


@dataclass(frozen=True)
class Proof:
    """How far the rows go towards ruling out harm."""

    bounds: list[Bound]
    unchecked: list[str]
    """The groups whose own FPR or, under a TPR gap, accuracy could be worse by a group's margin."""
    unchecked_recall: list[str]
    """The groups or, under a TPR gap, the classes whose recall could be past its budget."""
    requests: list[LabelRequest]
    """The labels that would settle what is not ruled out."""
    unanswered: int
    """How many rows were counted at their worst because a classifier gave no answer."""

    @property
    def not_ruled_out(self) -> list[Bound]:
        return [bound for bound in self.bounds if not bound.ruled_out]

    @property
    def labels_needed(self) -> int | None:
        return sum(each.labels for each in self.requests) or None


@dataclass(frozen=True)
class ProofRule:
    """Which changes must be ruled out in these rows."""

    rows: PairedRows
    gap: Gap
    limits: Limits
    tolerance: float = TOLERANCE
    noise: ThresholdNoise | None = None

    def proof(self) -> Proof:
        rows, tests = self.rows, self.tests()
        bounds = {limited: _bound(limited, test) for limited, test in tests.items()}
        still_open = {each: test for each, test in tests.items() if not bounds[each].ruled_out}
        if any(each.scope == "overall" for each in still_open):
            # With more rows, a group that only might be large will turn out to need no test.
            still_open = {
                each: test
                for each, test in still_open.items()
                if each.scope != "group"
                or each.group in _named(self.gap)
                or _share(rows, test.inside) >= LARGE_SHARE
            }
        names, budget = rows.groups.names, self.limits.group_recall_budget
        unchecked = [
            name
            for name in names
            if not all(self._test(each, [name]).is_passed for each in self._group_margins())
        ]
        if self.gap.kind == "fpr":
            recalls = ((name, self._test(Margin("recall", budget), [name])) for name in names)
        else:
            recalls = (
                (str(label), self._test(Margin("recall", budget, at), names, ungrouped=True))
                for at, label in enumerate(rows.scheme.classes)
            )
        return Proof(
            list(bounds.values()),
            unchecked,
            [name for name, test in recalls if not test.is_passed],
            labels_to_settle(still_open),
            rows.count(rows.roles == Role.UNANSWERED),
        )

    def tests(self) -> dict[LimitedRate, NonInferiorityTest]:
        """Each is at 5%, and so are all together: a harmful model must pass the one it breaks."""
        rows, names, tests = self.rows, self.rows.groups.names, {}
        for margin in self._overall_margins():
            label = None if margin.label is None else str(rows.scheme.classes[margin.label])
            tests[LimitedRate(margin.rate, "overall", label=label)] = self._test(
                margin, names, True
            )

        named = _named(self.gap)
        large = [
            name for name in names if name in named or _is_large(rows, rows.groups.in_any([name]))
        ]
        small = [name for name in names if name not in large]
        pools_ungrouped = not (names and _is_large(rows, rows.groups.in_any([], or_in_none=True)))
        pooled = rows.groups.in_any(small, pools_ungrouped)
        for margin in self._group_margins():
            for name in large:
                tests[LimitedRate(margin.rate, "group", name)] = self._test(margin, [name])
            if not pools_ungrouped:
                tests[LimitedRate(margin.rate, "ungrouped")] = self._test(margin, [], True)
            if pooled.any() and not pooled.all():
                # Without the wider margin, a few stray rows would leave every gate undecided.
                size = margin.size * max(SMALL_POOL / _share(rows, pooled), 1)
                limited = LimitedRate(margin.rate, "pooled" if small else "ungrouped")
                tests[limited] = self._test(replace(margin, size=size), small, pools_ungrouped)
        tests |= self._lost_recalls(large)
        return {limited: test for limited, test in tests.items() if test.margin.size < 1}

    def _lost_recalls(self, names: Sequence[str]) -> dict[LimitedRate, NonInferiorityTest]:
        """The groups' recalls that rows picked for this comparison measure as past their budget.

        Such a sample has few labels on the rows that do not change, so even a large loss may be
        within noise. It must not pass for that.
        """
        if not (self.rows.has_known_changes and self.gap.kind == "fpr"):
            return {}
        margin = Margin("recall", self.limits.group_recall_budget)
        tests = {LimitedRate("recall", "group", name): self._test(margin, [name]) for name in names}
        return {limited: test for limited, test in tests.items() if test.excess().measured > 0}

    def _test(
        self, margin: Margin, names: Sequence[str], ungrouped: bool = False
    ) -> NonInferiorityTest:
        noise = self.noise(names, ungrouped) if self.noise and margin.rate == "fpr" else 0.0
        return NonInferiorityTest(
            self.rows, self.rows.groups.in_any(names, ungrouped), margin, noise
        )

    def _overall_margins(self) -> list[Margin]:
        rows, limits, margins = self.rows, self.limits, []
        if rows.scheme.positive:
            margins += [Margin("fpr", self.tolerance), Margin("recall", limits.recall_budget)]
        if self.gap.kind == "tpr":
            classes = range(len(rows.scheme.classes))
            recalls = (Margin("recall", limits.group_recall_budget, at) for at in classes)
            margins += [Margin("accuracy", SCORE_BUDGET)]
            margins += [e for e in recalls if _is_large(rows, e.counts(rows), of_labelled=True)]
        return margins

    def _group_margins(self) -> list[Margin]:
        fpr = [Margin("fpr", GROUP_FACTOR * self.tolerance)] if self.rows.scheme.positive else []
        return [*fpr, Margin("accuracy", SCORE_BUDGET)] if self.gap.kind == "tpr" else fpr


def _bound(limited: LimitedRate, test: NonInferiorityTest) -> Bound:
    return Bound(
        **vars(limited),
        margin=test.margin.size,
        worst=test.bound(),
        ruled_out=test.is_passed,
        rows=test.rows.count(test.counted),
    )


def _named(gap: Gap) -> tuple[str, ...]:
    return () if gap.is_picked else gap.minority


def _share(rows: PairedRows, inside: Bools) -> float:
    return float(rows.mass @ inside / rows.mass.sum())


def _is_large(rows: PairedRows, inside: Bools, of_labelled: bool = False) -> bool:
    """Whether these rows could be LARGE_SHARE of the traffic, given the noise in their share.

    A group of just that size would otherwise go untested in every other sample.
    """
    weights = rows.weights * rows.is_labelled if of_labelled else rows.mass / rows.rows
    values = weights * (inside - LARGE_SHARE)
    means, factors = (0, 1) if rows.is_log else rows.stratum_means(values)
    steps, units = rows.by_unit((values - means) * factors)
    surplus = rows.rows @ values + _SHARE_Z * np.sqrt(units @ steps**2)
    return bool(inside.any() and surplus >= -1e-9 * rows.mass.sum())
