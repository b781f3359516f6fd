"""The disparity between groups that verdicts and methods act on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.data.groups.grouping import group_key
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import Predictions
from evenhand.errors import InputError, listing
from evenhand.spelling import option
from evenhand.stats.counts import (
    GROUPS,
    OVERALL,
    ConfusionCounts,
    ContingencyTable,
    defined_mean,
    defined_range,
    ratio,
)
from evenhand.stats.excess import counts_in_gap

GapKind = Literal["fpr", "tpr"]

_ROWS_TO_LEAD = 20


@dataclass(frozen=True)
class Gap:
    """The FPR gap is the most by which one group's FPR exceeds everyone else's. If the user names a
    minority, it is how far that minority's mean FPR lies from the other groups'.
    """

    kind: GapKind
    minority: tuple[str, ...] = ()
    """Every other group is the majority."""
    is_picked: bool = False
    """The obfuscation paper's rule picked the minority, and the user did not name it. Some methods
    act on such a minority, and that paper's tables use it. The gap does not."""

    @classmethod
    def choose(
        cls, kind: str | None, minority: Sequence[str], scheme: LabelScheme, names: Sequence[str]
    ) -> Self:
        """Check the user's choices against the data, and fill in the default kind."""
        if kind not in (None, "fpr", "tpr"):
            raise InputError(
                f'There is no gap "{kind}". '
                f"Pass {option('--gap', 'fpr')} or {option('--gap', 'tpr')}."
            )
        if not scheme.positive and (kind == "fpr" or (kind is None and len(scheme.classes) < 3)):
            raise InputError(
                f"The labels are: {listing(scheme.classes)}. It is not evident which means "
                f"flagged. Name it with {option('--positive')}, or pass "
                f"{option('--gap', 'tpr')} if none does."
            )
        named = _matched(minority, names)
        if named and not scheme.positive:
            raise InputError(
                f"{option('--minority')} compares false positive rates. "
                f"Pass {option('--positive')} with it."
            )
        return cls("fpr" if scheme.positive and kind != "tpr" else "tpr", named)

    def table(self, *models: Predictions) -> ContingencyTable:
        """Count the rows. An FPR gap asks only flagged or not, so its labels are binarised."""
        return ContingencyTable.of(
            *(models if self.kind == "tpr" else map(Predictions.binarised, models))
        )

    def require_measurable(self, predictions: Predictions) -> None:
        if self.kind == "tpr" and predictions.is_binarised:
            raise InputError(
                f"{option('--gap', 'tpr')} needs a predicted class for each row, and this "
                f"classifier only says flagged or not. Pass {option('--gap', 'fpr')}."
            )

    def with_rule_minority(self, table: ContingencyTable, steady: bool = False) -> Self:
        """Let the minority rule pick from these rows, unless the user named a minority.

        With several models in `table`, the rule uses their mean FPRs. With `steady`, it takes
        the highest FPR from large groups only, though a small group can still be picked.
        """
        if self.minority:
            return self
        confusion = table.confusion()
        fprs = np.mean([each.rate("fpr")[GROUPS] for each in confusion], axis=0)
        picked = minority_rule(fprs, _leaders(table) if steady else None)
        names = tuple(table.names[at] for at in np.flatnonzero(picked))
        return replace(self, minority=names, is_picked=True)

    def side_means(self, rates: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
        """Unweighted means of a rate over the minority's groups and over the majority's."""
        return _side_means(rates, self._in_minority(names))

    def bias(self, confusion: ConfusionCounts, names: Sequence[str]) -> Floats:
        minority, majority = self.side_means(confusion.rate("fpr"), names)
        return minority - majority

    def size(self, confusion: ConfusionCounts, names: Sequence[str]) -> Floats:
        return self._size_of(self._rates(confusion)[0], confusion, names)

    def size_draws(
        self, observed: ConfusionCounts, drawn: ConfusionCounts, names: Sequence[str]
    ) -> Floats:
        """The size of the gap in each draw of a bootstrap.

        The bootstrap's prior pulls a small group's rate towards the middle. The draws are centred
        on the observed rates again, so that the prior widens the interval without moving it.
        """
        rates = self._rates(observed)[0] + self._noise(observed, drawn)
        return np.minimum(self._size_of(rates, observed, names), 1)

    def _in_minority(self, names: Sequence[str]) -> Bools:
        return np.array([name in self.minority for name in names], dtype=bool)

    def _noise(self, observed: ConfusionCounts, drawn: ConfusionCounts) -> Floats:
        rows, (draws, drawn_rows) = self._rates(observed)[1], self._rates(drawn)
        return np.asarray(ratio(drawn_rows.mean(axis=0), rows) * (draws - draws.mean(axis=0)))

    def _rates(self, confusion: ConfusionCounts) -> tuple[Floats, Floats]:
        """The rates, and the rows under them, with the groups on the last axis."""
        if self.kind == "tpr":
            return confusion.class_recalls().swapaxes(-1, -2), confusion.support.swapaxes(-1, -2)
        return confusion.rate("fpr"), confusion.rows_under("fpr")

    def _size_of(self, rates: Floats, counts: ConfusionCounts, names: Sequence[str]) -> Floats:
        if self.kind == "tpr":
            return np.sqrt(defined_mean(defined_range(rates[..., GROUPS]) ** 2))
        # A group's excess over all rows is its excess over everyone else, times their share.
        rows = counts.rows_under("fpr")
        others = 1 - ratio(rows[..., GROUPS], rows[..., [OVERALL]])
        excess = ratio(
            rates[..., GROUPS] - rates[..., [OVERALL]], np.where(others > 1e-12, others, 0)
        )
        labelled = np.where(others > 1e-12, counts.harmless_rows[..., GROUPS], 0)
        excess = np.where(counts_in_gap(labelled), excess.clip(0), np.nan)
        widest = np.fmax.reduce(excess, axis=-1, initial=np.nan)
        if self.is_picked:
            return np.asarray(widest)
        bias = np.subtract(*_side_means(rates, self._in_minority(names)))
        return np.where(np.isnan(bias), widest, np.abs(bias))


def minority_rule(fprs: Floats, leads: Bools | None = None) -> Bools:
    """Pick the groups whose FPR is at least half of the highest.

    If that picks every group, the bar is 75% of the highest. If that does too, none is picked.
    """
    defined = ~np.isnan(fprs) if leads is None else leads
    highest = fprs.max(axis=-1, where=defined, initial=0, keepdims=True)
    minority = np.zeros(fprs.shape, dtype=bool)
    for share in (0.75, 0.5):
        # The tolerance keeps a rate that is exactly on the line, such as 0.3 against 0.4.
        picked = fprs >= share * highest - 1e-12
        minority = np.where((defined & ~picked).any(axis=-1, keepdims=True), picked, minority)
    return minority


def _leaders(table: ContingencyTable) -> Bools | None:
    """The groups that are large enough to supply the highest FPR. None if fewer than two are."""
    leads = table.effective_rows("fpr")[GROUPS] >= _ROWS_TO_LEAD
    return leads if leads.sum() >= 2 else None


def _side_means(rates: Floats, in_minority: Bools) -> tuple[Floats, Floats]:
    first, second = (np.where(s, rates[..., GROUPS], np.nan) for s in (in_minority, ~in_minority))
    return defined_mean(first), defined_mean(second)


def _matched(minority: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    chosen = set()
    for wanted in minority:
        alike = [name for name in names if group_key(name) == group_key(wanted)]
        if wanted not in names and len(alike) != 1:
            raise InputError(
                f'There is no group "{wanted}". The groups are: {listing(names) or "none"}. '
                f"Pass {option('--minority')} with one of them."
            )
        chosen.add(wanted if wanted in names else alike[0])
    if chosen and chosen == set(names):
        raise InputError(
            f"{option('--minority')} names every group. Leave at least one as the majority."
        )
    return tuple(name for name in names if name in chosen)
