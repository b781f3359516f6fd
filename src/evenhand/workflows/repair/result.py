"""What `repair` gives: its model, its next steps, and what each part of it earned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.data.arguments import paths_among
from evenhand.errors import counted, listing
from evenhand.methods.repair.search import PLAIN, THRESHOLD
from evenhand.report.change import GREW, harm_found, has_grown, label_to_settle, models_of
from evenhand.report.document import ReportTable, Section
from evenhand.report.formats import SHORT_RATE_TITLES, interval, points, points_cell, rate_cell
from evenhand.report.rates import BASELINE, CONTROL, NEW_MODEL, RETRAINED, main_rates
from evenhand.stats.audit import Audit, label_more
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.verdict import Verdict
from evenhand.workflows.run import Run, RunResult, run_folder, write_model_and_report

_TITLE = "What did each part earn?"
_STEPS = {
    BASELINE: "Your model",
    CONTROL: "With a moved threshold",
    RETRAINED: "Retrained, blind to groups",
    NEW_MODEL: "Repaired",
}
# A control whose recall is further than this from the repair's is no like-for-like comparison.
_UNMATCHED = 0.02


@dataclass(frozen=True, repr=False)
class RepairResult(RunResult):
    """The repaired model, and the verdict on it.

    Attributes
    ----------
    model : Model
        Your model with its correction, cut at 0.5. If it was repaired from scores, its `predict`
        and `predict_proba` take `scores=` beside the texts.
    baseline : Model
        Your model as it was, with its threshold moved to 0.5. It is also `model` if the verdict
        is "unchanged".
    before, after : Audit
        Your model's rates and the repair's, on rows that the repair had not seen.
    controls : dict of str to Audit
        The rates of your model with a moved "threshold", and of the correction "retrained" with
        no regard to groups. Both have about the repair's recall. Without a flagged class there
        is no threshold to move, and that one is None.
    credit : list of str
        What the threshold, the labels and the use of the groups each earned.
    verdict, warnings, next_steps, run
        As for `DebiasResult`.
    """

    @property
    def controls(self) -> dict[str, Audit | None]:
        return self.run.evaluation.controls

    @property
    def credit(self) -> list[str]:
        return _credit(self.run)

    @property
    def next_steps(self) -> list[str]:
        has_encoder = self.run.provenance.model["features"].startswith("hf:")
        return _next_steps(self.verdict, self.before, self.model.needs_scores, has_encoder)

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand repair --out` writes."""
        with run_folder(Path(folder), files_under(self.model), "repair") as draft:
            write_model_and_report(self, draft)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"credit": self.credit}

    def _baseline_in_words(self) -> str:
        model = self.run.provenance.model
        cut = "" if model["threshold"] is None else f", flagged above {model['threshold']:g}"
        return f'"Before", or the baseline, is your own model, untouched: {model["name"]}{cut}.'

    def _own_section(self, full: bool) -> Section:
        # The page's summary already has the table's figures.
        if full:
            return Section(_TITLE, self.credit)
        return Section(paragraphs=[" ".join(self.credit)], tables=[_table(self.run.evaluation)])


def files_under(model: Any) -> list[str]:
    """The files of the model that it corrects, of the one that that corrects, and so on."""
    base = getattr(model, "base", None)
    return [*files_of(base.reference.given), *files_under(base.model)] if base else []


def files_of(reference: Any) -> list[str]:
    """The file or folder that a REF may name."""
    names = [str(each).removeprefix("hf:") for each in paths_among(reference)]
    return [*names, *(name.partition(",")[0] for name in names)]


def _next_steps(
    verdict: Verdict, before: Audit, needs_scores: bool, has_encoder: bool
) -> list[str]:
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
        return [
            f"{harm_found(verdict)} Label more "
            "rows like those that judged it, and run `evenhand repair` again."
        ]
    if has_grown(verdict):
        return [f"{GREW} Keep your model as it is."]
    if verdict.outcome == "unchanged" and not before.gap_found:
        return [*label_more(before, before.main_rate), "Keep your model as it is."]
    if verdict.outcome == "unchanged":
        return [
            "Label more rows, above all of the groups that are in the way: `evenhand sample` picks "
            "them. The margin that each limit needs shrinks as its rows grow.",
            *encoder,
        ]
    return [*label_to_settle(verdict, before, "repair"), *encoder] or ["Keep your model as it is."]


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


def _credit(run: Run) -> list[str]:
    """A sentence or two for the threshold, for the labels, and for the use of the groups."""
    evaluation, chosen = run.evaluation, run.result.diagnostics.get("chosen")
    before, control, retrained = (
        evaluation.before,
        evaluation.controls["threshold"],
        evaluation.retrained,
    )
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
    return [*lines, _use_of_groups(evaluation)]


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


def _use_of_groups(evaluation: Evaluation) -> str:
    retrained, earned = evaluation.retrained, []
    assert retrained is not None
    still = {check.name for check in evaluation.verdict.broken}
    if avoided := [check for check in retrained.broken if check.name not in still]:
        earned.append(f"avoided {counted(len(avoided), 'harm')} that the group-blind model causes")
    lead = retrained.lead
    if lead and lead.low > 0:
        earned.append(
            f"cut the gap by {points(lead.value)} points more (95% interval {interval(lead)})"
        )
    if not earned:
        return f"Using the groups is not shown to do better than that{_to_the_labels(evaluation)}."
    is_wider = lead and lead.high < 0
    price = f", but left the gap {points(-lead.value)} points wider" if lead and is_wider else ""
    return f"Using the groups {', and '.join(earned)}{price}."
