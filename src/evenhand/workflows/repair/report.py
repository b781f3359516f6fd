"""What a repair's report adds to that of `debias`: what each part earned."""

from rich.console import RenderableType

from evenhand.errors import listing
from evenhand.methods.repair.search import PLAIN, THRESHOLD
from evenhand.report.formats import SHORT_RATE_TITLES, interval, points, points_cell, rate_cell
from evenhand.report.page import Section
from evenhand.report.rates import BASELINE, CONTROL, NEW_MODEL, RETRAINED, main_rates
from evenhand.report.table import ReportTable
from evenhand.stats.audit import Audit
from evenhand.workflows.debias.report import debias_page, debias_view, models_of
from evenhand.workflows.debias.run import Evaluation
from evenhand.workflows.repair.run import RepairRun

_TITLE = "What did each part earn?"
_STEPS = {
    BASELINE: "Your model",
    CONTROL: "With a moved threshold",
    RETRAINED: "Retrained, blind to groups",
    NEW_MODEL: "Repaired",
}
# A control whose recall is further than this from the repair's is no like-for-like comparison.
_UNMATCHED = 0.02


def repair_view(run: RepairRun) -> RenderableType:
    return debias_view(run, [_table(run.evaluation)], [" ".join(credit(run))])


def repair_page(run: RepairRun) -> str:
    return debias_page(run, Section(_TITLE, credit(run)))


def _table(evaluation: Evaluation) -> ReportTable:
    models, rates = models_of(evaluation), main_rates(evaluation.before)
    rows = [
        [
            title,
            points_cell(models[name].gap),
            *(rate_cell(models[name].overall, rate, with_interval=False) for rate in rates),
        ]
        for name, title in _STEPS.items()
        if name in models
    ]
    header = ["Model", "Gap, in points", *(SHORT_RATE_TITLES[rate] for rate in rates)]
    return ReportTable(_TITLE, header, rows)


def credit(run: RepairRun) -> list[str]:
    """A sentence or two for the threshold, for the labels, and for the attention to groups."""
    evaluation, chosen = run.evaluation, run.result.diagnostics.get("chosen")
    before, control, retrained = evaluation.before, evaluation.control, evaluation.retrained
    if not (retrained and before.gap and retrained.audit.gap and evaluation.after.gap):
        return []
    at_recall = ", at the same recall," if control else ""
    broken = listing((check.name for check in retrained.broken), 3)
    which = "the limit on the" if len(retrained.broken) == 1 else "these limits:"
    harm = f"but break {which} {broken}" if broken else "and break no limit"
    labels = (
        f"Your labels, fitted with no regard to groups{at_recall or ','} would "
        f"{_effect(before, retrained.audit)}, {harm}."
    )
    if run.result.kept:
        return [labels]
    lines = [*([_threshold(evaluation, control)] if control else []), labels]
    if chosen == THRESHOLD:
        return [
            *lines,
            "A moved threshold did as well inside the limits, so that is all that changed.",
        ]
    if chosen == PLAIN:
        return [
            *lines,
            "That plain correction did as well inside the limits, so it is what ships"
            f"{_to_the_labels(evaluation)}.",
        ]
    return [*lines, _attention(evaluation)]


def _to_the_labels(evaluation: Evaluation) -> str:
    fall = evaluation.verdict.gap_fall
    return ": the labels did the work" if fall and fall.value > 0 else ""


def _effect(before: Audit, other: Audit) -> str:
    assert before.gap is not None
    if other.gap is None or points(other.gap.value) == points(before.gap.value):
        return f"leave the gap at {points(before.gap.value)} points"
    return f"take the gap from {points(before.gap.value)} to {points(other.gap.value)} points"


def _threshold(evaluation: Evaluation, control: Audit) -> str:
    own, wanted = control.overall.recall, evaluation.after.overall.recall
    effect = _effect(evaluation.before, control)
    if own and wanted and abs(own.value - wanted.value) > _UNMATCHED:
        return (
            f"The nearest threshold gives your model a recall of {own.value:.0%}, against the "
            f"repair's {wanted.value:.0%}, and would {effect}."
        )
    return f"Moving your model's threshold to the repair's recall would {effect}."


def _attention(evaluation: Evaluation) -> str:
    retrained, earned = evaluation.retrained, []
    assert retrained is not None
    still = {check.name for check in evaluation.verdict.checks if check.is_broken}
    if saved := [check for check in retrained.broken if check.name not in still]:
        these = "that limit" if len(retrained.broken) == 1 else "those limits"
        earned.append(f"keeps {these if saved == retrained.broken else f'{len(saved)} of {these}'}")
    lead = retrained.lead
    if lead and lead.low > 0:
        earned.append(f"cuts {points(lead.value)} points more (95% interval {interval(lead)})")
    if not earned:
        return f"Attending to groups is not shown to add to that{_to_the_labels(evaluation)}."
    price = (
        f", for a gap that is {points(-lead.value)} points wider" if lead and lead.high < 0 else ""
    )
    return f"Attending to groups {' and '.join(earned)}{price}."
