"""Everything that is measured about one model on one set of rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from evenhand.data.groups.grouping import group_warnings
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import Predictions
from evenhand.errors import listing, shorten
from evenhand.stats.counts import MIN_ROWS, ContingencyTable
from evenhand.stats.equality import Outcomes, contrast, equal_rates_p_value, spread
from evenhand.stats.excess import Contrasts, contrasts
from evenhand.stats.faults import Fault, find_fault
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
from evenhand.stats.languages import by_language, contrasts_within_languages
from evenhand.stats.rates import ALL_RATES, GroupAucs, GroupRates, group_aucs, group_rates
from evenhand.stats.sample_design import SampleDesign, every_row, unknown_warnings

SCHEMA = 1
NO_LABELS = "no labels"

# Below this difference between two groups' rates, no step suggests labelling more rows.
_NEGLIGIBLE = 0.02
_LARGE = 0.05
_COUNTED = {
    "fpr": "harmless texts flagged",
    "recall": "abuse missed",
    "accuracy": "texts got right",
}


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
    tpr_p_value: float | None
    """Under a TPR gap: how often groups that are treated alike would differ this much by chance."""
    recall_gap: Estimate | None
    """The highest group's recall less the lowest's."""
    contrasts: dict[str, Contrasts]
    """Each group against everyone else, on "fpr" and on "recall", as far as those are measured.
    Without labels, on "flag_rate"."""
    fault: Fault | None
    warnings: tuple[str, ...] = ()
    design: SampleDesign | None = None
    """None for a simple random sample."""

    @property
    def gap(self) -> Estimate | None:
        if self.gap_kind == "tpr":
            return self.rms_tpr_gap
        if self.has_named_minority and self.bias is not None:
            return abs(self.bias)
        return self.contrasts["fpr"].widest if self.has_labels else None

    @property
    def has_labels(self) -> bool:
        return "flag_rate" not in self.contrasts

    @property
    def has_named_minority(self) -> bool:
        return bool(self.minority) and not self.minority_is_picked

    @property
    def over_flagged(self) -> list[str]:
        return self.worse_at("fpr")

    @property
    def under_protected(self) -> list[str]:
        return self.worse_at("recall")

    def worse_at(self, rate: str) -> list[str]:
        """Give the groups whose "fpr" or "recall" is worse than everyone else's, beyond noise."""
        return self.contrasts[rate].worse if rate in self.contrasts else []

    def languages_worse_at(self, rate: str) -> list[str]:
        """Give the languages whose "fpr" or "recall" is worse than the others', beyond noise."""
        between = rate in self.contrasts and self.contrasts[rate].between_languages
        return between.worse if between else []

    @property
    def gap_p_value(self) -> float | None:
        return self.contrasts["fpr"].p_value if "fpr" in self.contrasts else self.tpr_p_value

    @property
    def recall_gap_p_value(self) -> float | None:
        return self.contrasts["recall"].p_value if "recall" in self.contrasts else None

    @property
    def main_rate(self) -> str:
        """The rate that the groups are compared on."""
        if not self.has_labels:
            return "flag_rate"
        return "fpr" if self.gap_kind == "fpr" else "accuracy"

    @property
    def gap_found(self) -> bool:
        return bool(self.over_flagged) or (self.tpr_p_value or 1) <= ALPHA

    @property
    def recall_gap_found(self) -> bool:
        return bool(self.under_protected)

    def extremes(self, rate: str) -> tuple[str, str] | None:
        """The worst and the best group at a rate, among those large enough to judge."""
        rates = self.estimates(rate)
        large = [name for name in rates if rate not in self.groups[name].too_small]
        if len(large) < 2:
            return None
        lowest, *_, highest = sorted(large, key=lambda name: rates[name].value)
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
            "has_labels": self.has_labels,
            "rows": self.overall.rows,
            "ungrouped": self.ungrouped,
            "classes": list(self.scheme.classes) if self.has_labels else None,
            "positive": list(self.scheme.positive) if self.has_labels else None,
            "in_no_group": self.in_no_group.to_dict(),
            "overall": self.overall.to_dict(),
            "groups": {name: self._group_as_dict(name) for name in self.groups},
            "over_flagged": self.over_flagged,
            "under_protected": self.under_protected,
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

    def _group_as_dict(self, name: str) -> dict[str, Any]:
        own = {} if self.has_labels else dict.fromkeys(("fpr", "recall"))
        own |= {rate: each.groups.get(name) for rate, each in self.contrasts.items()}
        compared = {rate: each and each.to_dict() for rate, each in own.items()}
        return self.groups[name].to_dict() | {"against_everyone_else": compared}


def measure(predictions: Predictions, gap: Gap, minority_is_fixed: bool = True) -> Audit:
    """Audit one classifier. Unless the minority is fixed, the rule picks it from these rows."""
    if not predictions.has_labels:
        return _measure_flags(predictions, gap)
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
    has_positive, named = bool(table.scheme.positive), () if gap.is_picked else gap.minority
    compared = ["fpr"] * (gap.kind == "fpr") + ["recall"] * has_positive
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
        tpr_p_value=_tpr_p_value(predictions, gap) if gap.kind == "tpr" else None,
        recall_gap=spread(true_positives, ALPHA),
        contrasts={rate: _contrasts(predictions, table, rate, named) for rate in compared},
        fault=find_fault(ranked, overall),
        design=SampleDesign.of(predictions),
    )
    faults = [audit.fault.warning] if audit.fault else []
    return audit.warned(
        [*faults, *predictions.warnings, *group_warnings(predictions.groups), *rate_warnings(audit)]
    )


def _contrasts(
    rows: Predictions, table: ContingencyTable, rate: str, named: Sequence[str] = ()
) -> Contrasts:
    if rows.languages is None:
        return contrasts(table, rate, named)
    return contrasts_within_languages(rows, rate, named)


def _tpr_p_value(rows: Predictions, gap: Gap) -> float | None:
    """With languages, that of the clearest one, with Bonferroni's correction for their number."""
    parts = [rows] if rows.languages is None else by_language(rows).values()
    tables = [gap.table(part) for part in parts if part.has_labels]
    classes = range(len(rows.scheme.classes))
    found = (equal_rates_p_value([Outcomes.correct(each, at) for at in classes]) for each in tables)
    tested = [each for each in found if each is not None]
    return min(min(tested) * len(tables), 1.0) if tested else None


def _measure_flags(log: Predictions, gap: Gap) -> Audit:
    """What is known without labels: how often each group is flagged."""
    rows = log.as_if_harmless()
    table = gap.table(rows)
    *groups, in_no_group, overall = group_rates(table, table)
    # Whatever the labels would be, a model that flags no row at all catches nothing.
    fault = find_fault(rows, overall if overall.fp else replace(overall, recall=overall.fpr))
    audit = Audit(
        scheme=table.scheme,
        ungrouped=in_no_group.rows,
        in_no_group=_flag_rate_alone(in_no_group),
        overall=_flag_rate_alone(overall),
        groups=dict(zip(table.names, map(_flag_rate_alone, groups), strict=True)),
        minority=gap.minority,
        minority_is_picked=False,
        bias=None,
        bias_exploratory=False,
        spread=None,
        tpr_gaps={},
        rms_tpr_gap=None,
        gap_kind="fpr",
        tpr_p_value=None,
        recall_gap=None,
        contrasts={"flag_rate": _contrasts(rows, table, "fpr")},
        fault=fault,
        design=SampleDesign.of(log),
    )
    faults = [fault.warning] if fault else []
    return audit.warned([*faults, *log.warnings, *group_warnings(log.groups)])


def _flag_rate_alone(rates: GroupRates) -> GroupRates:
    unknown = dict.fromkeys((rate for rate in ALL_RATES if rate != "flag_rate"), NO_LABELS)
    nulls: dict[str, Any] = dict.fromkeys(("tp", "fp", "tn", "fn", *unknown))
    sizes = rates.effective_rows
    return replace(
        rates,
        **nulls,
        too_small=[rate for rate in rates.too_small if rate not in unknown],
        undefined=rates.undefined | unknown,
        effective_rows=sizes and {"flag_rate": sizes["flag_rate"]},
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
    if not audit.has_labels:
        return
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


def _next_steps(audit: Audit) -> list[str]:
    """They are worded here, and not in a report, because every audit's JSON has them."""
    if audit.fault and not (audit.gap_found or audit.recall_gap_found):
        return [audit.fault.remedy, "Then run `evenhand audit` again."]
    steps = [audit.fault.remedy] if audit.fault else []
    if audit.gap_found:
        gap = " --gap tpr" if audit.gap_kind == "tpr" else ""
        steps.append(
            f"To narrow the gap in this model, run `evenhand repair DATA{gap} --out run` on "
            "labelled texts, with the same groups and its `--score` or `--model`."
        )
        steps.append(
            "Or train a new model with `evenhand debias`. Check either with `evenhand gate`."
            + _same_design(audit.design)
        )
    if audit.under_protected:
        name = min(audit.under_protected, key=lambda e: audit.contrasts["recall"].groups[e].own)
        steps.append(
            f"Read the {audit.groups[name].fn:,} texts that were missed in "
            f"{quoted(name, audit.groups)}, and send more like them to whoever trains the model. "
            "Check the next model with `evenhand gate`."
        )
    if any(map(audit.languages_worse_at, audit.contrasts)):
        steps.append(
            "To read the mistakes in the languages that fare worse, audit again with the column of "
            "languages as `--group`. `evenhand repair` can take it as that too."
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
            f"Add {ROWS_OF[audit.main_rate]} both inside and outside a group, and say where the "
            "groups come from with `--group`, `--members` or `--infer`."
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
        return " Give `repair` and `gate` `--partly-labelled` too."
    return " Repeat any `--weight`, `--strata` or `--cluster` that you gave."


def label_more(audit: Audit, rate: str) -> list[str]:
    """How many more rows would show that the worst group differs from the rest, or hardly does."""
    if not (sides := _sides_to_settle(audit, rate)):
        return []
    names, rates, rows, labelled = zip(*sides, strict=True)
    # A rate of 0 or 1 in a few rows does not mean that there is no noise.
    smoothed = [(value * size + 1) / (size + 2) for value, size in zip(rates, rows, strict=True)]
    error = sum(value * (1 - value) for value in smoothed) ** 0.5
    difference = abs(rates[0] - rates[1])
    # The test allows for the number of groups, so among many it takes more rows.
    z = z_value(ALPHA / max(len(audit.groups) if rate in audit.contrasts else 0, 2))
    needed = max(growth_to_settle(max(difference, _NEGLIGIBLE), error, z), MIN_ROWS)
    wanted = [
        f"{about((needed - size) * count / size):,} more rows of {name}"
        for name, size, count in zip(names, rows, labelled, strict=True)
        if needed > size
    ]
    if not wanted:
        alone = f"To test {names[0]} alone, audit new rows with `--minority`."
        return [alone] if difference > _NEGLIGIBLE and not audit.has_named_minority else []
    step = f"To settle the widest gap in {_COUNTED[rate]}, label about {' and '.join(wanted)}."
    if rate == "fpr" and (more := _labels_to_rule_out(audit)):
        step += f" To rule out a gap of {_LARGE * 100:.0f} in 100 in every group, about {more:,}."
    return [step]


def _labels_to_rule_out(audit: Audit) -> int:
    """How many more labels would bring the gap's upper bound under `_LARGE`, if there is no gap."""
    found, overall = audit.contrasts["fpr"], audit.overall
    if not (found.widest and overall.fpr) or found.widest.high <= _LARGE:
        return 0
    worth = max((overall.effective_rows or {}).get("fpr", overall.rows_under("fpr")), 1)
    rate, groups = (overall.fpr.value * worth + 1) / (worth + 2), len(audit.groups)
    # Everyone else is taken to be the other groups, once each has as many rows.
    error = math.sqrt(rate * (1 - rate) * (1 + 1 / max(groups - 1, 1)))
    needed = growth_to_settle(_LARGE, error, z_value(ALPHA / 2 / groups))
    has = [found.groups[name].rows[0] if name in found.groups else 0 for name in audit.groups]
    lacking = sum(max(needed - each, 0) for each in has)
    return about(lacking * overall.rows / worth) if lacking else 0


def _sides_to_settle(audit: Audit, rate: str) -> list[tuple[str, float, int, int]]:
    """The worst group and its comparator: a name, a rate, effective rows and all labelled rows.

    Nobody can tell a harmless row before labelling it, so rows of every label are asked for.
    """
    groups = audit.groups
    if rate not in audit.contrasts:
        rates = audit.estimates(rate)
        pair = audit.extremes(rate) or sorted(rates, key=lambda name: rates[name].value)[:2]
        rows = {name: groups[name].rows_under(rate) for name in pair if len(pair) == 2}
        return [
            (quoted(name), rates[name].value, (groups[name].effective_rows or {}).get(rate, n), n)
            for name, n in rows.items()
        ]
    found = audit.contrasts[rate]
    if found.widest is None or found.widest.high <= _NEGLIGIBLE:
        return []
    # A tiny group is the worst by chance, so it is chosen only if there is no other.
    name = max(
        found.groups,
        key=lambda name: (found.groups[name].p_value is not None, found.groups[name].excess.value),
    )
    worst, inside = found.groups[name], groups[name].rows
    outside = audit.overall.rows - inside
    return [
        (quoted(name, groups), worst.own, max(worst.rows[0], 1), inside),
        ("everyone else", worst.others.value, max(worst.rows[1], 1), outside),
    ]


def quoted(name: str, among: Iterable[str] = ()) -> str:
    """A long name is cut short, unless it would then look like another `among` these."""
    short = shorten(name)
    is_unclear = short != name and any(e != name and shorten(e) == short for e in among)
    return f'"{plain(name if is_unclear else short)}"'


def plain(text: str) -> str:
    """Backticks mark our commands, so one in a user's name for a group is spelled out."""
    return text.replace("`", r"\x60")
