"""Everything that is measured about one model on one set of rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.data.labels import LabelScheme
from evenhand.errors import listing
from evenhand.groups.grouping import group_warnings
from evenhand.metrics.counts import MIN_ROWS
from evenhand.metrics.equality import Outcomes, equal_rates_p_value, spread
from evenhand.metrics.gaps import Gap, GapKind
from evenhand.metrics.intervals import ALPHA, Estimate, as_json, from_draws
from evenhand.metrics.rates import GroupRates, group_aucs, group_rates
from evenhand.options import both_spellings
from evenhand.scoring.predictions import Predictions

SCHEMA = 1


@dataclass(frozen=True)
class Audit:
    scheme: LabelScheme
    ungrouped: int
    overall: GroupRates
    groups: dict[str, GroupRates]
    minority: tuple[str, ...]
    bias: Estimate | None
    bias_exploratory: bool
    """The minority was picked on these same rows, which overstates the bias."""
    spread: Estimate | None
    tpr_gaps: dict[str, Estimate | None]
    rms_tpr_gap: Estimate | None
    gap_kind: GapKind
    gap_p_value: float | None
    warnings: tuple[str, ...] = ()

    @property
    def gap(self) -> Estimate | None:
        if self.gap_kind == "tpr":
            return self.rms_tpr_gap
        return self.spread if self.bias is None else abs(self.bias)

    @property
    def gap_found(self) -> bool:
        return self.gap_p_value is not None and self.gap_p_value <= ALPHA

    def warned(self, warnings: Iterable[str]) -> Self:
        return replace(self, warnings=tuple(dict.fromkeys((*warnings, *self.warnings))))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "rows": self.overall.rows,
            "ungrouped": self.ungrouped,
            "classes": list(self.scheme.classes),
            "positive": list(self.scheme.positive),
            "overall": self.overall.to_dict(),
            "groups": {name: rates.to_dict() for name, rates in self.groups.items()},
            "minority": list(self.minority),
            "bias": as_json(self.bias),
            "bias_exploratory": self.bias_exploratory,
            "spread": as_json(self.spread),
            "gap": as_json(self.gap),
            "gap_kind": self.gap_kind,
            "gap_found": self.gap_found,
            "gap_p_value": self.gap_p_value,
            "tpr_gap": {
                "by_class": {name: as_json(gap) for name, gap in self.tpr_gaps.items()},
                "rms": as_json(self.rms_tpr_gap),
            },
            "warnings": list(self.warnings),
        }


def measure(predictions: Predictions, gap: Gap, minority_is_fixed: bool = True) -> Audit:
    """Audit one classifier. Unless the minority is fixed, the rule picks it from these rows."""
    gap.require_measurable(predictions)
    table = gap.table(predictions)
    if not minority_is_fixed:
        gap = gap.with_rule_minority(table)
    (observed,), (drawn,) = table.confusion(), table.bootstrap()
    *groups, overall = group_rates(observed, drawn)
    bias = from_draws(float(gap.bias(observed, table.names)), gap.bias(drawn, table.names))
    false_positives = Outcomes.false_positives(table)
    correct = [Outcomes.correct(table, label) for label in range(len(table.scheme.classes))]
    # Sorted once, the scores are quick to rank for each group.
    scores, ranked = predictions.scores, replace(predictions, texts=None)
    ranked = ranked if scores is None else ranked.take(np.argsort(scores))
    audit = Audit(
        scheme=table.scheme,
        ungrouped=int(table.counts[~table.members[:, :-1].any(axis=1)].sum()),
        overall=overall,
        groups={
            name: replace(rates, auc=group_aucs(ranked, name))
            for name, rates in zip(table.names, groups, strict=True)
        },
        minority=gap.minority,
        bias=bias,
        bias_exploratory=bias is not None and not minority_is_fixed,
        spread=spread(false_positives, ALPHA) if table.scheme.positive else None,
        tpr_gaps={
            str(label): spread(outcomes, ALPHA)
            for label, outcomes in zip(table.scheme.classes, correct, strict=True)
        },
        rms_tpr_gap=_rms_gap(correct),
        gap_kind=gap.kind,
        gap_p_value=equal_rates_p_value([false_positives] if gap.kind == "fpr" else correct),
    )
    return audit.warned(
        [*predictions.warnings, *group_warnings(predictions.groups), *_warnings(audit)]
    )


def _rms_gap(correct: list[Outcomes]) -> Estimate | None:
    compared = sum(outcomes.is_comparable for outcomes in correct)
    gaps = [gap for outcomes in correct if (gap := spread(outcomes, ALPHA / max(compared, 1)))]
    if not gaps:
        return None
    squares = np.mean([[gap.value**2, gap.low**2, gap.high**2] for gap in gaps], axis=0)
    return Estimate(*map(math.sqrt, squares))


def _warnings(audit: Audit) -> Iterable[str]:
    rate, rows = ("fpr", "harmless rows") if audit.gap_kind == "fpr" else ("accuracy", "rows")
    if lacking := [name for name, group in audit.groups.items() if rate in group.undefined]:
        yield f"Left out of the gap, for having no {rows}: {listing(lacking)}."
    if small := [name for name, group in audit.groups.items() if rate in group.too_small]:
        yield f"Too small to judge, with fewer than {MIN_ROWS} {rows}: {listing(small)}."
    skipped = [label for label, gap in audit.tpr_gaps.items() if gap is None]
    if audit.gap_kind == "tpr" and audit.gap and skipped:
        yield f"Classes left out of the gap, as too few groups have them: {listing(skipped)}."
    if audit.bias_exploratory and audit.gap_kind == "fpr":
        yield (
            "The bias is exploratory: the minority was picked on these same rows, which "
            f"overstates it. For a firm figure, name it first ({both_spellings('--minority')})."
        )
