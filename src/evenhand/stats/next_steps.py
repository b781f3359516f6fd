"""What to do next, from a report's own figures.

The steps name commands and options, but no file or column, so that the same rows give the same
steps however they were passed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from evenhand.errors import listing, shorten
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.faults import OTHER_SCALE
from evenhand.stats.harm import Check
from evenhand.stats.intervals import ALPHA, about, growth_to_settle, z_value
from evenhand.stats.verdict import Verdict, rows_to_settle

if TYPE_CHECKING:
    from evenhand.stats.audit import Audit
    from evenhand.stats.gate import GateDecision
    from evenhand.stats.sample_design import SampleDesign
    from evenhand.stats.trend import Trend

ROWS_OF = {"fpr": "harmless rows", "recall": "rows that should be flagged", "accuracy": "rows"}

_STRAY_ROWS = 10
_GREW = "Do not ship this model: the gap grew, beyond noise."
# A difference too small to be worth labelling for: it is bounded, and not chased.
_NEGLIGIBLE = 0.02
_MAX_STEPS = 4


def audit_steps(audit: Audit) -> list[str]:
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
            named = listing(map(_quoted, audit.minority), 3)
            steps.append(f"For a firm size, audit new rows with `--minority` naming {named}.")
    if audit.recall_gap_found and (pair := audit.extremes("recall")):
        steps.append(
            f"Read the {audit.groups[pair[0]].fn:,} texts that were missed in {_quoted(pair[0])}, "
            "and add more like them to the model's training rows. Check the retrained model with "
            "`evenhand gate`."
        )
    if audit.ungrouped_fare_worse:
        steps.append("Find out whose the rows in no group are, give them groups, and audit again.")
    if audit.overall.bounds or any(each.bounds for each in audit.groups.values()):
        whose = [_quoted(name) for name, each in audit.groups.items() if each.bounds]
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
        steps += _label_more(audit, audit.main_rate)
        if audit.gap_kind == "fpr" and not audit.recall_gap_found:
            steps += _label_more(audit, "recall")
    return steps or ["Run `evenhand gate` on each new model before it ships."]


def trend_steps(trend: Trend) -> list[str]:
    if not any(each.is_worsening for each in trend.all_rates()):
        return []
    whose = f" of {listing(map(_quoted, trend.getting_worse), 3)}" * bool(trend.getting_worse)
    return [
        f"Audit the latest rows{whose} with their texts, to see which are newly wrong. To tell a "
        "change in the model from one in the traffic, score old rows again, and run "
        "`evenhand gate` on both scores."
    ]


def policy_steps(audits: Mapping[str, Audit]) -> list[str]:
    """Each policy's first step, with policies that share one named together."""
    urgent = {
        name: audit
        for name, audit in audits.items()
        if audit.fault or audit.gap_found or audit.recall_gap_found
    }
    named = defaultdict(list)
    for name, audit in (urgent or audits).items():
        named[audit.next_steps[0]].append(_quoted(name))
    steps = [f"Under {listing(names, 6)}: {step}" for step, names in named.items()]
    causes = "To look for the causes, audit one policy alone, with `--label` and its texts."
    return [causes] * any(audit.gap_found for audit in audits.values()) + steps[:_MAX_STEPS]


def debias_steps(
    verdict: Verdict, before: Audit, method: str, is_pooled: bool = False
) -> list[str]:
    broken = [check for check in verdict.checks if check.is_broken]
    folds = "run `evenhand debias` again with `--folds 5`"
    if before.fault:
        return [
            f"The baseline {before.fault.symptom}. Add labelled rows of each class, or try another "
            "`--model`, and run `evenhand debias` again."
        ]
    if verdict.outcome == "improved":
        steps = [
            "Before it ships, check it against your live model on rows that neither has seen: "
            "`evenhand gate DATA --before LIVE --after RUN/model`, with the same groups."
        ]
        if verdict.beats_threshold is False and not is_pooled:
            steps.append(
                f"A moved threshold may do as well. To tell them apart, test on every row: {folds}."
            )
        return steps
    if verdict.outcome == "harmful":
        worst = next(check for check in broken if check.beyond_noise)
        other = "`--method auto,margin=2`" if method.startswith("auto") else "`--method auto`"
        return [
            f"Do not ship this model: it breaks the limit on the {_plain(worst.name)}. Run "
            f"`evenhand debias` with {other}, which searches within the limits."
        ]
    if verdict.outcome == "unchanged":
        return [
            *([] if before.gap_found else _label_more(before, before.main_rate)),
            "Keep the baseline, or see what other methods cost with `evenhand compare DATA "
            "--method auto reweigh cda-swap --out DIR`.",
        ]
    if _has_grown(verdict):
        return [f"{_GREW} Try another `--method`."]
    if is_pooled:
        return _label_to_settle(verdict, before, "debias") or ["Try another `--method`."]
    if not verdict.more_rows:
        return [f"Try another `--method`, or test on five times as many rows: {folds}."]
    return [
        f"Label about {verdict.more_rows:,} more test rows{_above_all(before, broken)}, and pass "
        "them with `--test`.",
        f"Without new labels, test on five times as many rows: {folds}.",
    ]


def _same_design(design: SampleDesign | None) -> str:
    if design is None:
        return ""
    if design.partly_labelled:
        return (
            " In place of `--partly-labelled`, give `repair` and `debias` `--strata` with a column "
            "that joins each row's group and decision."
        )
    return " Give each the same `--weight`, `--strata` or `--cluster`."


def repair_steps(
    verdict: Verdict, before: Audit, needs_scores: bool, has_encoder: bool
) -> list[str]:
    broken = [check for check in verdict.checks if check.is_broken]
    encoder = [
        "For a better ranking, add an encoder that reads your language, as in `--features "
        "hf:sentence-transformers/all-MiniLM-L6-v2`."
    ] * (not has_encoder)
    if before.fault:
        return [before.fault.remedy, "Then run `evenhand repair` again."]
    if verdict.outcome == "improved":
        live = "--before-score COL" if needs_scores else "--before LIVE"
        return [
            "Before it ships, check it on rows that it has not seen: "
            f"`evenhand gate DATA {live} --after RUN/model`, with the same groups, any weights or "
            "clusters, and your `--before-threshold`."
        ]
    if verdict.outcome == "harmful":
        worst = next(check for check in broken if check.beyond_noise)
        return [
            f"Do not ship this model: it breaks the limit on the {_plain(worst.name)}. Label more "
            "rows like those that judged it, and run `evenhand repair` again."
        ]
    if _has_grown(verdict):
        return [f"{_GREW} Keep your model as it is."]
    if verdict.outcome == "unchanged" and not before.gap_found:
        return [*_label_more(before, before.main_rate), "Keep your model as it is."]
    if verdict.outcome == "unchanged":
        return [
            "Label more rows, above all of the groups that are in the way: `evenhand sample` picks "
            "them. The margin that each limit needs shrinks as its rows grow.",
            *encoder,
        ]
    return [*_label_to_settle(verdict, before, "repair"), *encoder] or ["Keep your model as it is."]


def _has_grown(verdict: Verdict) -> bool:
    return verdict.gap_fall is not None and verdict.gap_fall.high < 0


def _label_to_settle(verdict: Verdict, before: Audit, command: str) -> list[str]:
    broken = [check for check in verdict.checks if check.is_broken]
    rate = before.main_rate
    stray = [name for name, group in before.groups.items() if group.rows_under(rate) < _STRAY_ROWS]
    if stray and not (verdict.gap_fall and verdict.gap_fall.low > 0):
        return [
            f"With under {_STRAY_ROWS} {ROWS_OF[rate]}, {listing(map(_quoted, stray), 3)} leaves "
            "the gap open, whatever the others do. Merge such a group with another, leave it "
            f"blank, or label more of its rows. Then run `evenhand {command}` again."
        ]
    if not verdict.more_rows:
        return []
    return [
        f"Label about {verdict.more_rows:,} more rows{_above_all(before, broken)}, and run "
        f"`evenhand {command}` again."
    ]


def gate_steps(decision: GateDecision, after: Audit) -> list[str]:
    if after.fault:
        return ["Do not ship the new model. Run `evenhand audit` on it, which suggests a fix."]
    if not decision.passed:
        return [
            "Keep the old model. Run `evenhand audit` on the new one, with the texts, to see which "
            "rows it gets wrong and why."
        ]
    doubtful = [check for check in decision.checks if check.is_broken]
    rise = decision.gap_rise if decision.gap_rise and decision.gap_rise.value > 0 else None
    if more := rows_to_settle(after.overall.rows, rise, doubtful):
        return [
            f"To tell whether what looks worse is real, label about {more:,} more rows"
            f"{_above_all(after, doubtful)}, and run `evenhand gate` again."
        ]
    # The gap and the larger groups are in `within_noise`, which leaves out rates on few rows.
    if small := [check for check in decision.checks if check.excess > 0 and check.rows < MIN_ROWS]:
        check = max(small, key=lambda check: check.excess)
        return [
            f"The {_plain(check.name)} looks worse, on too few rows to judge. Label at least "
            f"{MIN_ROWS - check.rows} more of those rows, and run `evenhand gate` again."
        ]
    return [
        "Nothing looks clearly worse. Small steps that each pass can add up, so also set "
        "`--max-gap` or `--max-fpr`, or gate against a fixed reference model."
    ]


def _label_more(audit: Audit, rate: str) -> list[str]:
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
        f"of {_quoted(name)}"
        for name, group, size in zip(pair, groups, rows, strict=True)
        if needed > size
    ]
    name = "false positive rate" if rate == "fpr" else rate
    if not wanted:
        alone = f"To test the {name} of {_quoted(pair[0])} alone, audit new rows with `--minority`."
        return [alone] if difference > _NEGLIGIBLE else []
    return [
        f"To settle whether the {name} differs by {100 * max(difference, _NEGLIGIBLE):.1f} points, "
        f"label about {' and '.join(wanted)}."
    ]


def _above_all(audit: Audit, broken: list[Check]) -> str:
    """Whose rows the open question rests on: a broken limit's, or the smallest in the gap."""
    if broken:
        whose = [
            _quoted(check.group) if check.group else _plain(check.whose)
            for check in broken
            if check.scope != "overall" or check.label
        ]
        return f", above all of {listing(dict.fromkeys(whose), 3)}" if whose else ""
    rate = audit.main_rate
    names = [name for name in audit.minority or audit.extremes(rate) or () if name in audit.groups]
    if not names:
        return ""
    fewest = min(names, key=lambda name: audit.groups[name].rows_under(rate))
    rows = audit.groups[fewest].rows_under(rate)
    return f", above all {ROWS_OF[rate]} of {_quoted(fewest)}, which has {rows:,}"


def _quoted(name: str) -> str:
    return f'"{_plain(shorten(name))}"'


def _plain(text: str) -> str:
    """Backticks mark our commands, so one in a user's name for a group is spelled out."""
    return text.replace("`", r"\x60")
