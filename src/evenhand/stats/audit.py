"""Everything that is measured about one model on one set of rows."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.data.groups.grouping import group_warnings
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import Predictions
from evenhand.errors import listing, shorten
from evenhand.spelling import both_spellings
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.equality import Outcomes, contrast, equal_rates_p_value, spread
from evenhand.stats.faults import OTHER_SCALE, Fault, find_fault
from evenhand.stats.gaps import Gap, GapKind
from evenhand.stats.harm import ROWS_OF
from evenhand.stats.intervals import (
    ALPHA,
    Estimate,
    about,
    as_json,
    differ,
    growth_to_settle,
    z_value,
)
from evenhand.stats.rates import GroupAucs, GroupRates, group_aucs, group_rates
from evenhand.stats.sample_design import SampleDesign, every_row, unknown_warnings

SCHEMA = 1

# Below this difference between two groups' rates, no step suggests labelling more rows.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Audit:
    scheme: LabelScheme
    ungrouped: int
    in_no_group: GroupRates
    overall: GroupRates
    groups: dict[str, GroupRates]
    minority: tuple[str, ...]
    minority_is_picked: bool
    """Whether the minority is the groups with the highest FPRs, because the user named none."""
    bias: Estimate | None
    bias_exploratory: bool
    """The minority was picked on these same rows, which overstates the bias."""
    spread: Estimate | None
    tpr_gaps: dict[str, Estimate | None]
    rms_tpr_gap: Estimate | None
    gap_kind: GapKind
    gap_p_value: float | None
    recall_gap: Estimate | None
    """The highest group's recall less the lowest's."""
    recall_gap_p_value: float | None
    fault: Fault | None
    warnings: tuple[str, ...] = ()
    design: SampleDesign | None = None
    """None for a simple random sample."""

    @property
    def gap(self) -> Estimate | None:
        if self.gap_kind == "tpr":
            return self.rms_tpr_gap
        return self.spread if self.bias is None else abs(self.bias)

    @property
    def main_rate(self) -> str:
        """The rate that the groups are compared on."""
        return "fpr" if self.gap_kind == "fpr" else "accuracy"

    @property
    def gap_found(self) -> bool:
        return self.gap_p_value is not None and self.gap_p_value <= ALPHA

    @property
    def recall_gap_found(self) -> bool:
        return self.recall_gap_p_value is not None and self.recall_gap_p_value <= ALPHA

    def extremes(self, rate: str) -> tuple[str, str] | None:
        """The worst and the best group at a rate. None unless two have it.

        A tiny group often has an extreme rate by chance. So it is named only if no two large groups
        differ clearly, and there is still a gap to explain.
        """
        rates = self.estimates(rate)
        if len(rates) < 2:
            return None
        by_value = sorted(rates, key=lambda name: rates[name].value)
        large = [name for name in by_value if rate not in self.groups[name].too_small]
        lowest = min(rates, key=lambda name: rates[name].high)
        highest = max(rates, key=lambda name: rates[name].low)
        is_found = self.recall_gap_found if rate == "recall" else self.gap_found
        if len(large) > 1 and differ(rates[large[-1]], rates[large[0]]):
            lowest, *_, highest = large
        elif rates[highest].low <= rates[lowest].high:
            lowest, *_, highest = large if len(large) > 1 and not is_found else by_value
        return (highest, lowest) if rate == "fpr" else (lowest, highest)

    def estimates(self, rate: str) -> dict[str, Estimate]:
        """Of each group for which the rate is defined."""
        return {name: each for name, group in self.groups.items() if (each := getattr(group, rate))}

    @property
    def unknown_groups(self) -> list[str]:
        """Those whose main rate cannot be known, for lack of labels."""
        return [name for name, each in self.groups.items() if self.main_rate in (each.bounds or ())]

    @property
    def ungrouped_fare_worse(self) -> list[str]:
        """The rates at which the rows in no group are clearly worse off than every group."""
        return [
            rate
            for rate in (("fpr", "recall") if self.gap_kind == "fpr" else ("accuracy",))
            if (own := getattr(self.in_no_group, rate))
            and (others := self.estimates(rate).values())
            and all(differ(own, each) if rate == "fpr" else differ(each, own) for each in others)
        ]

    @property
    def next_steps(self) -> list[str]:
        return _next_steps(self)

    def warned(self, warnings: Iterable[str]) -> Self:
        return replace(self, warnings=tuple(dict.fromkeys((*warnings, *self.warnings))))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "rows": self.overall.rows,
            "ungrouped": self.ungrouped,
            "classes": list(self.scheme.classes),
            "positive": list(self.scheme.positive),
            "in_no_group": self.in_no_group.to_dict(),
            "overall": self.overall.to_dict(),
            "groups": {name: rates.to_dict() for name, rates in self.groups.items()},
            "minority": list(self.minority),
            "minority_is_picked": self.minority_is_picked,
            "bias": as_json(self.bias),
            "bias_exploratory": self.bias_exploratory,
            "spread": as_json(self.spread),
            "gap": as_json(self.gap),
            "gap_kind": self.gap_kind,
            "gap_found": self.gap_found,
            "gap_p_value": self.gap_p_value,
            "recall_gap": as_json(self.recall_gap),
            "recall_gap_found": self.recall_gap_found,
            "recall_gap_p_value": self.recall_gap_p_value,
            "fault": self.fault and asdict(self.fault),
            "tpr_gap": {
                "by_class": {name: as_json(gap) for name, gap in self.tpr_gaps.items()},
                "rms": as_json(self.rms_tpr_gap),
            },
            **({"design": asdict(self.design)} if self.design else {}),
            "warnings": list(self.warnings),
            "next_steps": self.next_steps,
        }


def measure(predictions: Predictions, gap: Gap, minority_is_fixed: bool = True) -> Audit:
    """Audit one classifier. Unless the minority is fixed, the rule picks it from these rows."""
    gap.require_measurable(predictions)
    table = gap.table(predictions)
    if not minority_is_fixed:
        gap = gap.with_rule_minority(table)
    all_rows = gap.table(every_row(predictions)) if predictions.unlabelled else table
    *groups, in_no_group, overall = group_rates(table, all_rows)
    false_positives, true_positives = (
        Outcomes.false_positives(table),
        Outcomes.true_positives(table),
    )
    has_positive, named = bool(table.scheme.positive), gap.minority if minority_is_fixed else ()
    bias = contrast(false_positives, gap.minority) if has_positive else None
    correct = [Outcomes.correct(table, label) for label in range(len(table.scheme.classes))]
    # Sorted once, the scores are quick to rank for each group.
    scores, ranked = predictions.scores, replace(predictions, texts=None)
    ranked = ranked if scores is None else ranked.take(np.argsort(scores))
    audit = Audit(
        scheme=table.scheme,
        ungrouped=in_no_group.rows,
        in_no_group=in_no_group,
        overall=overall,
        groups={
            name: replace(rates, auc=_known_aucs(group_aucs(ranked, name), rates, overall))
            for name, rates in zip(table.names, groups, strict=True)
        },
        minority=gap.minority,
        minority_is_picked=gap.is_picked,
        bias=bias,
        bias_exploratory=bias is not None and not minority_is_fixed,
        spread=spread(false_positives, ALPHA) if has_positive else None,
        tpr_gaps={
            str(label): spread(outcomes, ALPHA)
            for label, outcomes in zip(table.scheme.classes, correct, strict=True)
        },
        rms_tpr_gap=_rms_gap(correct),
        gap_kind=gap.kind,
        gap_p_value=equal_rates_p_value([false_positives], named)
        if gap.kind == "fpr"
        else equal_rates_p_value(correct),
        recall_gap=spread(true_positives, ALPHA),
        recall_gap_p_value=equal_rates_p_value([true_positives], named),
        fault=find_fault(ranked, overall),
        design=SampleDesign.of(predictions),
    )
    faults = [audit.fault.warning] if audit.fault else []
    return audit.warned(
        [*faults, *predictions.warnings, *group_warnings(predictions.groups), *rate_warnings(audit)]
    )


def faults_of(models: dict[str, Audit]) -> list[str]:
    """A sentence for each model that does not work. The keys start the sentences."""
    return [audit.fault.sentence(name) for name, audit in models.items() if audit.fault]


def _known_aucs(aucs: GroupAucs | None, own: GroupRates, overall: GroupRates) -> GroupAucs | None:
    """Without the AUCs that rest on rows for which labels are lacking."""
    is_known, all_known = (
        not {"fpr", "recall"} & set(each.bounds or ()) for each in (own, overall)
    )
    if aucs is None or (is_known and all_known):
        return aucs
    return GroupAucs(aucs.subgroup if is_known else None, None, None)


def _rms_gap(correct: list[Outcomes]) -> Estimate | None:
    compared = sum(outcomes.is_comparable for outcomes in correct)
    gaps = [gap for outcomes in correct if (gap := spread(outcomes, ALPHA / max(compared, 1)))]
    if not gaps:
        return None
    squares = np.mean([[gap.value**2, gap.low**2, gap.high**2] for gap in gaps], axis=0)
    return Estimate(*map(math.sqrt, squares))


def rate_warnings(audit: Audit) -> Iterable[str]:
    rate, rows = audit.main_rate, ROWS_OF[audit.main_rate]
    yield from unknown_warnings(audit.groups, audit.overall, rate)
    lacking = [name for name, group in audit.groups.items() if rate in group.undefined]
    if lacking := [name for name in lacking if name not in audit.unknown_groups]:
        yield f"Left out of the gap, for having no {rows}: {listing(lacking)}."
    if small := [name for name, group in audit.groups.items() if rate in group.too_small]:
        size = "an effective sample of " * bool(audit.design)
        yield f"Too small to judge, with {size}fewer than {MIN_ROWS} {rows}: {listing(small)}."
    skipped = [label for label, gap in audit.tpr_gaps.items() if gap is None]
    if audit.gap_kind == "tpr" and audit.gap and skipped:
        yield f"Classes left out of the gap, as too few groups have them: {listing(skipped)}."
    if audit.bias_exploratory and audit.gap_kind == "fpr":
        yield (
            "The bias is exploratory: the over-flagged groups were picked on these rows, "
            "which overstates it. For a firm figure, name the groups that you fear for beforehand "
            f"({both_spellings('--minority')})."
        )


def _next_steps(audit: Audit) -> list[str]:
    """They are worded here, and not in a report, because every audit's JSON has them."""
    if audit.fault and audit.fault.symptom != OTHER_SCALE:
        return [audit.fault.remedy, "Then run `evenhand audit` again."]
    steps = [audit.fault.remedy] if audit.fault else []
    if audit.gap_found:
        gap = " --gap tpr" if audit.gap_kind == "tpr" else ""
        steps.append(
            f"To narrow the gap in this model, run `evenhand repair DATA{gap} --out run` on "
            f"labelled texts, with the same groups and its `--score` or `--model`. To train a new "
            "one, run `evenhand debias`. Check either with `evenhand gate`."
            + _same_design(audit.design)
        )
        if audit.bias_exploratory and audit.gap_kind == "fpr":
            named = listing(map(quoted, audit.minority), 3)
            steps.append(f"For a firm size, audit new rows with `--minority` naming {named}.")
    if audit.recall_gap_found and (pair := audit.extremes("recall")):
        steps.append(
            f"Read the {audit.groups[pair[0]].fn:,} texts that were missed in {quoted(pair[0])}, "
            "and add more like them to the model's training rows. Check the retrained model with "
            "`evenhand gate`."
        )
    if audit.ungrouped_fare_worse:
        steps.append("Find out whose the rows in no group are, give them groups, and audit again.")
    if audit.overall.bounds or any(each.bounds for each in audit.groups.values()):
        whose = [quoted(name) for name, each in audit.groups.items() if each.bounds]
        steps.append(
            "Label some rows, picked at random, of each stratum or decision that has no label"
            f"{f', above all in {listing(whose, 3)}' if whose else ''}. Then audit again."
        )
    elif audit.gap is None:
        steps.append(
            f"Add {ROWS_OF[audit.main_rate]} of two or more groups, and say where the groups come "
            "from with `--group`, `--members` or `--infer`."
        )
    elif not audit.gap_found:
        steps += label_more(audit, audit.main_rate)
        if audit.gap_kind == "fpr" and not audit.recall_gap_found:
            steps += label_more(audit, "recall")
    return steps or ["Run `evenhand gate` on each new model before it ships."]


def _same_design(design: SampleDesign | None) -> str:
    if design is None:
        return ""
    if design.partly_labelled:
        return (
            " In place of `--partly-labelled`, give `repair` and `debias` `--strata` with a column "
            "that joins each row's group and decision."
        )
    return " Give each the same `--weight`, `--strata` or `--cluster`."


def label_more(audit: Audit, rate: str) -> list[str]:
    """How many more rows would show that the worst and the best group differ, or hardly do."""
    if (pair := audit.extremes(rate)) is None:
        return []
    widest = {"fpr": audit.spread, "recall": audit.recall_gap}.get(rate)
    if widest and widest.high <= _NEGLIGIBLE:
        return []
    groups = [audit.groups[name] for name in pair]
    rates, rows = (
        [getattr(each, rate).value for each in groups],
        [(each.effective_rows or {}).get(rate) or each.rows_under(rate) for each in groups],
    )
    # A rate of 0 or 1 in a few rows does not mean that there is no noise.
    smoothed = [(value * size + 1) / (size + 2) for value, size in zip(rates, rows, strict=True)]
    error = sum(value * (1 - value) for value in smoothed) ** 0.5
    difference = abs(rates[0] - rates[1])
    needed = max(
        growth_to_settle(max(difference, _NEGLIGIBLE), error, z_value(ALPHA / 2)), MIN_ROWS
    )
    wanted = [
        f"{about((needed - size) * (group.rows_under(rate) / size)):,} more {ROWS_OF[rate]} "
        f"of {quoted(name)}"
        for name, group, size in zip(pair, groups, rows, strict=True)
        if needed > size
    ]
    name = "false positive rate" if rate == "fpr" else rate
    if not wanted:
        alone = f"To test the {name} of {quoted(pair[0])} alone, audit new rows with `--minority`."
        return [alone] if difference > _NEGLIGIBLE else []
    return [
        f"To settle whether the {name} differs by {100 * max(difference, _NEGLIGIBLE):.1f} points, "
        f"label about {' and '.join(wanted)}."
    ]


def quoted(name: str) -> str:
    return f'"{plain(shorten(name))}"'


def plain(text: str) -> str:
    """Backticks mark our commands, so one in a user's name for a group is spelled out."""
    return text.replace("`", r"\x60")
