"""Where a proxy and people disagree, by group.

The proxy is measured as any classifier is, on the labelled rows and under their sampling design.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.predictions import Predictions
from evenhand.errors import InputError
from evenhand.spelling import option
from evenhand.stats.counts import OVERALL, ContingencyTable, sums_by_group
from evenhand.stats.excess import Contrasts, contrasts
from evenhand.stats.intervals import Estimate, as_json, proportion
from evenhand.stats.rates import auc_between

_COMPARED = ("fpr", "recall")


@dataclass(frozen=True)
class ProxyRates:
    """The proxy against people's labels, in some rows. A rate that is undefined is None."""

    rows: int
    """Those that have both a label and the proxy's answer."""
    no_answer: int
    """The rows, labelled or not, that the proxy has no answer for."""
    agreement: Estimate | None
    fpr: Estimate | None
    """Of the texts that people call harmless, the share that the proxy flags."""
    recall: Estimate | None
    """Of the texts that people flag, the share that the proxy flags."""

    def to_dict(self) -> dict[str, Any]:
        rates = {rate: as_json(getattr(self, rate)) for rate in ("agreement", *_COMPARED)}
        return {"rows": self.rows, "no_answer": self.no_answer, **rates}


@dataclass(frozen=True)
class ProxyCut:
    """Which of a proxy's values count as a flag."""

    value: float
    is_reversed: bool
    """The values below it are flags, and not those from it upwards."""

    def flags(self, proxy: Floats) -> Bools:
        return np.asarray(proxy < self.value if self.is_reversed else proxy >= self.value)


@dataclass(frozen=True)
class ProxyCheck:
    column: str
    is_used_in_rates: bool
    """Only a partly labelled log has the unlabelled rows through which a proxy narrows a rate."""
    cut: ProxyCut
    is_yes_or_no: bool
    groups: dict[str, ProxyRates]
    in_no_group: ProxyRates
    overall: ProxyRates
    contrasts: dict[str, Contrasts]
    """For the proxy's "fpr" and "recall": each group against everyone else. They share one 5%."""

    @classmethod
    def of(cls, column: str, sample: Predictions) -> Self:
        if not sample.scheme.positive:
            raise InputError(
                f"{option('--proxy')} says how likely a row is to be flagged, and no label means "
                f"flagged. Name one with {option('--positive')}, or leave the proxy out."
            )
        sample = sample.binarised()
        parts = [each for each in (sample, sample.unlabelled) if each]
        levels = np.unique(np.concatenate([_proxy(each) for each in parts]))
        levels = levels[~np.isnan(levels)]
        is_yes_or_no = bool(np.isin(levels, (0, 1)).all())
        has_answer = ~np.isnan(_proxy(sample))
        if not sample.mass[has_answer].any():
            raise InputError(
                f'No labelled row has an answer in "{column}", so the proxy cannot be checked '
                f"against people. Run it on those rows too, or leave out {option('--proxy')}."
            )
        cut = _cut(sample, np.array([0.0, 1.0]) if is_yes_or_no else levels)
        table = ContingencyTable.of(_as_classifier(sample, cut).among(has_answer))
        no_answer = sum(_rows_by_group(each, np.isnan(_proxy(each))) for each in parts)
        columns = (_estimates(table, rate) for rate in ("accuracy", *_COMPARED))
        *groups, in_no_group, overall = map(
            ProxyRates,
            _rows_by_group(sample, has_answer).tolist(),
            np.asarray(no_answer).tolist(),
            *columns,
        )
        return cls(
            column,
            sample.is_partly_labelled,
            cut,
            is_yes_or_no,
            dict(zip(table.names, groups, strict=True)),
            in_no_group,
            overall,
            {rate: _contrasts(table, rate) for rate in _COMPARED},
        )

    @property
    def over_flagged(self) -> list[str]:
        """The groups whose harmless texts the proxy flags more than others', beyond noise."""
        return self.contrasts["fpr"].worse

    @property
    def under_protected(self) -> list[str]:
        """The groups in which the proxy misses more of what people flag, beyond noise."""
        return self.contrasts["recall"].worse

    def to_dict(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "used_in_rates": self.is_used_in_rates,
            "flags": {"below" if self.cut.is_reversed else "at_least": self.cut.value},
            "over_flagged": self.over_flagged,
            "under_protected": self.under_protected,
            "overall": self.overall.to_dict(),
            "groups": {name: each.to_dict() for name, each in self.groups.items()},
            "in_no_group": self.in_no_group.to_dict(),
            "contrasts": {
                rate: {name: each.to_dict() for name, each in found.groups.items()}
                for rate, found in self.contrasts.items()
            },
        }


def _proxy(rows: Predictions) -> Floats:
    assert rows.proxy is not None
    return rows.proxy


def _cut(sample: Predictions, levels: Floats) -> ProxyCut:
    """Where the proxy flags as nearly as it can the share of the rows that people flag."""
    proxy = _proxy(sample)
    has_answer = ~np.isnan(proxy)
    sides = sample.is_positive & has_answer, ~sample.is_positive & has_answer
    auc = auc_between(replace(sample, scores=proxy), *sides)
    is_reversed = auc is not None and auc.high < 0.5
    cuts = [ProxyCut(each, is_reversed) for each in (levels[1:].tolist() or levels.tolist())]
    wanted = sample.mass @ sides[0]
    return min(cuts, key=lambda cut: abs(sample.mass @ cut.flags(proxy) - wanted))


def _as_classifier(rows: Predictions, cut: ProxyCut) -> Predictions:
    decisions = rows.scheme.stand_ins(cut.flags(_proxy(rows)))
    unlabelled = rows.unlabelled and _as_classifier(rows.unlabelled, cut)
    return replace(rows, decisions=decisions, scores=None, unlabelled=unlabelled)


def _rows_by_group(rows: Predictions, chosen: Bools) -> Ints:
    """In each group, then in none, and last in all rows."""
    return sums_by_group(rows.groups, chosen * rows.sizes).astype(np.int64)


def _contrasts(table: ContingencyTable, rate: str) -> Contrasts:
    """A good proxy's rate among everyone else is near 0 or 1, and has a very narrow interval.

    A few rows that no labelled row stands for would make it unknown, and so hide the plainest bias.
    They count here only where they make their own group's rate unknown.
    """
    if unknown := table.unknown:
        is_unknown = table.effective(rate).is_unknown[:OVERALL]
        is_kept = unknown.members[:, :OVERALL][:, is_unknown].any(axis=1)
        table = replace(table, unknown=replace(unknown, counts=unknown.counts * is_kept))
    return contrasts(table, rate).one_of(len(_COMPARED))


def _estimates(table: ContingencyTable, rate: str) -> list[Estimate | None]:
    if table.design:
        return table.effective(rate).estimates()
    events, rows = table.confusion()[0].fraction(rate)
    return [proportion(int(k), int(n)) for k, n in zip(events, rows, strict=True)]
