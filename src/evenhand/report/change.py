"""An Evaluation in the field's terms: its verdict, its checks, and what to label next."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.errors import listing
from evenhand.report.document import Finding, ReportTable, Section, sentences
from evenhand.report.formats import (
    RATE_TITLES,
    TOO_SMALL,
    UNDEFINED,
    percent,
    points,
    points_cell,
    rate_cell,
)
from evenhand.report.rates import (
    BASELINE,
    CONTROL,
    INTERVALS,
    NEW_MODEL,
    RETRAINED,
    extremes_in_words,
    gap_meaning,
    too_small_note,
)
from evenhand.stats.audit import Audit, plain, quoted
from evenhand.stats.counts import MIN_ROWS
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.harm import RATE_NAMES, ROWS_OF, SCORE_BUDGET, Check
from evenhand.stats.intervals import Estimate
from evenhand.stats.proof import Bound, Proof
from evenhand.stats.rates import RATES
from evenhand.stats.verdict import AIMS, Verdict

_STRAY_ROWS = 10
_WHO = {
    NEW_MODEL: "The new model is what the method made of that baseline.",
    CONTROL: "The threshold control is the baseline, set to catch about as much as the new model.",
    RETRAINED: "The retrained control is the same fit to the labels, with one cut for all texts "
    "and no regard to the limits, set to catch about as much too.",
}
_RULED_OUT = "What the rows rule out"
_WORST_TITLE = "Worst group's false positive rate"
_WORST_FPR = (
    f"The worst FPR is the highest false positive rate of any group with {MIN_ROWS} harmless rows "
    "or more, or else of the two with the most. Lower is better."
)
_MAX_HARM_REASONS = 4


def models_of(evaluation: Evaluation) -> dict[str, Audit]:
    """The audits to show, by title. If the baseline was kept, it is not shown a second time."""
    retrained = {RETRAINED: evaluation.retrained.audit} if evaluation.retrained else {}
    if evaluation.kept:
        return {BASELINE: evaluation.before, **retrained}
    control = {CONTROL: evaluation.threshold.audit} if evaluation.threshold else {}
    return {BASELINE: evaluation.before, NEW_MODEL: evaluation.after, **control, **retrained}


def worst_fprs(evaluation: Evaluation) -> dict[str, Estimate | None]:
    """For each of `models_of`."""
    found = dict(zip((BASELINE, NEW_MODEL), evaluation.change.worst_fprs, strict=True))
    for name, control in ((CONTROL, evaluation.threshold), (RETRAINED, evaluation.retrained)):
        found[name] = control.from_old.worst_fprs[1] if control else None
    return {name: found[name] for name in models_of(evaluation)}


def worst_fpr_cell(worst: Estimate | None) -> str:
    if worst is None:
        return UNDEFINED
    return f"{percent(worst.value)} ({points(worst.low)} to {points(worst.high)})"


def with_verdict(finding: Finding, evaluation: Evaluation) -> Finding:
    """Add the verdict and its reasons, as the detail behind a plain answer."""
    verdict = evaluation.verdict
    reasons = _reasons(verdict)
    if evaluation.gap.kind == "fpr":
        reasons = [*reasons, _WORST_FPR]
    elif evaluation.before.gap:
        reasons = [*reasons, f"The gap is {gap_meaning(evaluation.before)}. Smaller is better."]
    control = {
        True: ", and it beats simply moving the threshold",
        False: ", but it is not shown to beat simply moving the threshold",
        None: "",
    }[verdict.beats_threshold if verdict.outcome == "improved" else None]
    clause = f"the verdict is {verdict.outcome.capitalize()}: {_gain_in_words(evaluation)}{control}"
    return replace(finding, clause=clause + _extremes(evaluation), reasons=reasons)


def _extremes(evaluation: Evaluation) -> str:
    """The worst and the best group's rates, which a mean over several groups would hide."""
    rate = evaluation.after.main_rate
    if not (extremes := extremes_in_words(evaluation.after, rate)):
        return ""
    now = "" if evaluation.verdict.outcome == "unchanged" else " now"
    return f". At worst and at best, the {RATE_NAMES[rate]} is{now} {extremes}"


def _aim_in_words(evaluation: Evaluation) -> tuple[str, list[str]]:
    """What the method should lower, and its values before and after if they are defined."""
    aim = AIMS[evaluation.gap.kind]
    if evaluation.gap.kind == "fpr":
        return aim, [percent(each.value) for each in evaluation.change.worst_fprs if each]
    gaps = evaluation.before.gap, evaluation.after.gap
    return aim, [f"{points(each.value)} points" for each in gaps if each]


def _gain_in_words(evaluation: Evaluation) -> str:
    (aim, values), gain = _aim_in_words(evaluation), evaluation.verdict.gain
    if len(values) < 2 or gain is None:
        return "the test rows have fewer than two groups to compare"
    span = f"from {values[0].removesuffix(' points')} to {values[1]}"
    if gain.low > 0 or gain.high < 0:
        return f"the {aim} {'fell' if gain.low > 0 else 'grew'} {span}, which is beyond noise"
    if gain.value == 0 or evaluation.kept:
        return f"the {aim} stayed at {values[0]}"
    return f"the {aim} went {span}, which could be noise"


def _reasons(verdict: Verdict) -> list[str]:
    """The verdict's reasons, cut short if many limits are broken. The first is on the gap."""
    broken = len(verdict.broken)
    if broken <= _MAX_HARM_REASONS + 1:
        return verdict.reasons
    more = f"{broken - _MAX_HARM_REASONS} more limits are broken: see every limit on harm, below."
    return [*verdict.reasons[: 1 + _MAX_HARM_REASONS], more, *verdict.reasons[1 + broken :]]


def summary_section(evaluation: Evaluation, how: str) -> Section:
    """Each model's gap and overall rates. `how` says how the models were made and judged."""
    models = models_of(evaluation)
    audits = list(models.values())
    worst = [_WORST_TITLE, *(worst_fpr_cell(each) for each in worst_fprs(evaluation).values())]
    rows = [worst] if evaluation.gap.kind == "fpr" else []
    rows += [["Gap, in points", *(points_cell(audit.gap) for audit in audits)]] + [
        [
            f"{RATE_TITLES[rate]}, all rows",
            *(rate_cell(audit.overall, rate) for audit in audits),
        ]
        for rate in RATES
        if getattr(audits[0].overall, rate)
    ]
    note = sentences(INTERVALS, too_small_note() if audits[0].overall.too_small else "")
    table = ReportTable("", ["Measure", *models], rows, note)
    who = sentences(*(_WHO[name] for name in models if name != BASELINE))
    return Section("The main figures, and how they were measured", [how, who], tables=[table])


def control_in_words(evaluation: Evaluation) -> str:
    if evaluation.kept or not evaluation.threshold:
        return ""
    threshold = evaluation.control_threshold
    moved = "moved" if threshold is None else f"set to {threshold:.4g},"
    return (
        "A higher threshold lowers every FPR with no method at all. The threshold control is the "
        f"baseline with its threshold {moved} so that it has about the new model's recall. The "
        "method has earned something only if it does better than the control, beyond noise."
    )


def checks_section(
    evaluation: Evaluation, checks: Sequence[Check], with_bounds: bool = True
) -> Section:
    broken = [check for check in checks if check.is_broken]
    others = [check for check in checks if not check.is_broken]
    small = sum(check.rows < MIN_ROWS for check in others)
    tally = f"{len(others) - small:,} within the limit, {len(broken):,} broken" + (
        f", {small:,} with too few rows to judge." if small else "."
    )
    tables = [
        _checks_table("Limits that are broken", broken),
        replace(bounds_table(evaluation.proof), title=_RULED_OUT)
        if with_bounds and not evaluation.kept
        else None,
        _checks_table("The other checks" if broken else "The checks", others),
    ]
    return Section("Every limit on harm", [_limits_in_words(evaluation)], tables=tables, gist=tally)


def bounds_table(proof: Proof) -> ReportTable:
    """How much worse each rate may be, beside what the gate must rule out."""

    def change(bound: Bound, size: float) -> str:
        if bound.rate == "fpr":
            return f"{points(size, signed=True)} points"
        return f"{points(-size, signed=True)}% of the old rate"

    rows = [
        [
            f"{RATE_TITLES[bound.rate]}, {bound.whose}",
            change(bound, bound.worst) if bound.rows else "unknown",
            change(bound, bound.margin),
            "✓ ruled out" if bound.ruled_out else "not ruled out",
        ]
        for bound in proof.bounds
    ]
    note = "The change at worst is a one-sided 95% bound."
    return ReportTable("", ["Rate", "Change, at worst", "Harm to rule out", "Result"], rows, note)


def _checks_table(title: str, checks: Sequence[Check]) -> ReportTable:
    ordered = sorted(checks, key=lambda check: (not check.beyond_noise, -check.excess))
    rows = [
        [
            f"{RATE_TITLES[check.rate]}, {check.whose}",
            _status(check),
            percent(check.before),
            percent(check.after) + (TOO_SMALL if check.rows < MIN_ROWS else ""),
            percent(check.limit),
        ]
        for check in ordered
    ]
    is_small = any(check.rows < MIN_ROWS for check in checks)
    note = f"{too_small_note()} Such a rate counts against a model only beyond noise."
    return ReportTable(
        title, ["Check", "Result", BASELINE, NEW_MODEL, "Limit"], rows, note * is_small
    )


def _limits_in_words(evaluation: Evaluation) -> str:
    limits, everyone = evaluation.limits, "The rows in no group have a group's limits."
    if evaluation.before.gap_kind == "tpr":
        return (
            f"As shares of the baseline's, accuracy may fall by at most {SCORE_BUDGET:.0%}, "
            f"overall and in each group, and each class's recall by "
            f"{100 * limits.group_recall_budget:g}%. {everyone}"
        )
    return (
        "The false positive rate may not rise, overall or in any group. As shares of the "
        f"baseline's, a group's macro F1 may fall by at most {SCORE_BUDGET:.0%}, its recall by "
        f"{100 * limits.group_recall_budget:g}%, and overall recall by "
        f"{100 * limits.recall_budget:g}%. {everyone}"
    )


def _status(check: Check) -> str:
    if check.is_broken:
        return "✗ broken, beyond noise" if check.beyond_noise else "✗ broken, could be noise"
    return "too small to judge" if check.rows < MIN_ROWS else "✓ within the limit"


def has_grown(verdict: Verdict) -> bool:
    return verdict.gain is not None and verdict.gain.high < 0


def label_to_settle(verdict: Verdict, before: Audit, command: str, rows: str = "rows") -> list[str]:
    rate = before.main_rate
    stray = [name for name, group in before.groups.items() if group.rows_under(rate) < _STRAY_ROWS]
    # The worst FPR leaves such a group out, but a TPR gap does not.
    if stray and rate != "fpr" and not (verdict.gain and verdict.gain.low > 0):
        return [
            f"With under {_STRAY_ROWS} {ROWS_OF[rate]}, {listing(map(quoted, stray), 3)} leaves "
            "the result open, whatever the others do. Merge such a group with another, leave it "
            f"blank, or label more of its rows. Then run `evenhand {command}` again."
        ]
    if not verdict.more_rows:
        return []
    return [
        f"Label about {verdict.more_rows:,} more {rows}{above_all(before, verdict.broken)}, and "
        f"run `evenhand {command}` again."
    ]


def above_all(audit: Audit, broken: list[Check]) -> str:
    """Which rows to label first: those under a broken limit, or else the gap's smallest group."""
    if broken:
        whose = [
            quoted(check.group) if check.group else plain(check.whose)
            for check in broken
            if check.scope != "overall" or check.label
        ]
        return f", above all of {listing(dict.fromkeys(whose), 3)}" if whose else ""
    rate = audit.main_rate
    names = [
        name for name in audit.over_flagged or audit.extremes(rate) or () if name in audit.groups
    ]
    if not names:
        return ""
    fewest = min(names, key=lambda name: audit.groups[name].rows_under(rate))
    rows = audit.groups[fewest].rows_under(rate)
    return f", above all {ROWS_OF[rate]} of {quoted(fewest)}, which has {rows:,}"
