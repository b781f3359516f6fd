"""What `repair` gives: its model, its next steps, and what each part of it earned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.data.arguments import paths_among
from evenhand.data.thresholds import show_threshold
from evenhand.errors import counted, listing
from evenhand.methods.repair.problem import THRESHOLD
from evenhand.models.repair.model import RepairedModel
from evenhand.report.change import has_grown, label_to_settle, models_of, worst_fpr_cell, worst_fprs
from evenhand.report.document import ReportTable, Section
from evenhand.report.formats import (
    SHORT_RATE_TITLES,
    interval,
    percent,
    points,
    points_cell,
    rate_cell,
)
from evenhand.report.rates import BASELINE, CONTROL, NEW_MODEL, RETRAINED, main_rates
from evenhand.stats.audit import Audit
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.intervals import Estimate
from evenhand.stats.verdict import AIMS, Verdict
from evenhand.workflows.next_command import step_to_sample
from evenhand.workflows.run import Run, RunResult, run_folder, write_model_and_report

_TITLE = "What did each part earn?"
_STEPS = {
    BASELINE: "Your model",
    CONTROL: "With a moved threshold",
    RETRAINED: "Retrained, with one cut",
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
        Your model with its correction, on your scale and with your thresholds. If it was repaired
        from scores, its `predict` and `predict_proba` take `scores=` beside the texts.
    baseline : Model
        Your model as it was. It is also `model` if the verdict is "unchanged".
    ships : bool
        Whether the report says "Ready to ship": the repair helps, and harm is ruled out.
    has_model : bool
        False if the verdict is "harmful" or "unchanged". No model is then written to the folder.
        A model that is written, and does not yet ship, is for `gate` to check on new rows.
    tiers : dict of str to Verdict
        The verdict at each threshold. Every other attribute is of the lowest.
    before, after : Audit
        Your model's rates and the repair's, on rows that the repair had not seen.
    controls : dict of str to Audit
        The rates of your model with a moved "threshold", and of the correction "retrained" with
        one cut and no regard to the groups' limits. Both have about the repair's recall. Without a
        flagged class there is no threshold to move, and that one is None.
    credit : list of str
        What a moved threshold and the labels each earn, and what the repair adds.
    sample_command : str or None
        Unless the verdict is "improved": the `evenhand sample` command that picks more rows to
        repair from. None if the rows or the model were passed from memory.
    comparison_command : str or None
        If a model was written: the same for the rows on which `gate` can check it.
    verdict, evasion, warnings, next_steps, run
        As for `DebiasResult`.
    """

    sample_command: str | None = None
    comparison_command: str | None = None

    @property
    def has_model(self) -> bool:
        return super().has_model and not self.run.result.kept

    @property
    def tiers(self) -> dict[str, Verdict]:
        return {name: each.verdict for name, each in self.run.tiers.items()}

    @property
    def controls(self) -> dict[str, Audit | None]:
        return self.run.evaluation.controls

    @property
    def credit(self) -> list[str]:
        return _credit(self.run)

    @property
    def next_steps(self) -> list[str]:
        return _next_steps(self)

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand repair --out` writes."""
        with run_folder(Path(folder), files_under(self.model), "repair") as draft:
            write_model_and_report(self, draft)

    def to_dict(self) -> dict[str, Any]:
        tiers = {name: each.to_dict() for name, each in self.run.tiers.items()}
        commands = {name: getattr(self, name) for name in ("sample_command", "comparison_command")}
        return super().to_dict() | {"credit": self.credit, "tiers": tiers} | commands

    def _baseline_in_words(self) -> str:
        model = self.run.provenance.model
        cut = "" if model["threshold"] is None else f", cut at {show_threshold(model['threshold'])}"
        return f'"Before", or the baseline, is your own model, untouched: {model["name"]}{cut}.'

    def _own_section(self, full: bool) -> Section:
        tiers, forecast = _tiers_table(self.run), _forecast(self.run)
        # The page's summary already has the other table's figures.
        if full:
            return Section(_TITLE, [*self.credit, forecast], tables=[tiers])
        tables = [tiers, _table(self.run.evaluation)]
        return Section(paragraphs=[" ".join(self.credit), forecast], tables=tables)


def files_under(model: Any) -> list[str]:
    """The files of the model that it corrects, of the one that that corrects, and so on."""
    base = getattr(model, "base", None)
    return [*files_of(base.reference.given), *files_under(base.model)] if base else []


def files_of(reference: Any) -> list[str]:
    """The file or folder that a REF may name."""
    names = [str(each).removeprefix("hf:") for each in paths_among(reference)]
    return [*names, *(name.partition(",")[0] for name in names)]


def _next_steps(result: RepairResult) -> list[str]:
    run = result.run
    to_sample = [step_to_sample(result.sample_command)] if result.sample_command else []
    evaluation, verdict, before = run.evaluation, run.evaluation.verdict, run.evaluation.before
    if before.fault and evaluation.faults:
        return [before.fault.remedy, "Then run `evenhand repair` again."]
    if verdict.outcome == "harmful":
        again = "Label more rows like those that judged it, and run `evenhand repair` again."
        return [f"Keep your model for now. {again}", *to_sample]
    if verdict.outcome == "unchanged":
        on_top = (
            "A new last layer can do less than a correction on top of the checkpoint. For that, "
            "run `evenhand repair` again with `--features ngrams`."
        )
        return [
            *([] if isinstance(run.baseline, RepairedModel) else [on_top]),
            "Keep your model as it is, or label more rows and run `evenhand repair` again. With "
            "more labels, a smaller change can be shown to be safe. `evenhand sample` picks them.",
            *to_sample,
        ]
    if has_grown(verdict):
        return ["Keep your model as it is."]
    live = "--before-score COL" if run.result.model.needs_scores else "--before LIVE"
    check = "Ship it only if `evenhand gate` passes it on rows that it has not seen."
    if result.ships:
        check = "Ship it for traffic like these rows. If yours has changed, gate it on newer ones."
    if result.comparison_command:
        check += f" {step_to_sample(result.comparison_command)}"
    else:
        check += (
            f" Run `evenhand gate DATA {live} --after RUN/model`, with the same groups, any "
            "weights or clusters, and your `--before-threshold`."
        )
    rows = "rows" if run.folds else "test rows"
    return [*label_to_settle(verdict, before, "repair", rows), *to_sample, check]


def _aims(evaluation: Evaluation) -> dict[str, Estimate | None]:
    """Each model's worst FPR or, under a TPR gap, that gap."""
    if evaluation.gap.kind == "fpr":
        return worst_fprs(evaluation)
    return {name: audit.gap for name, audit in models_of(evaluation).items()}


def _table(evaluation: Evaluation) -> ReportTable:
    models, aims, rates = models_of(evaluation), _aims(evaluation), main_rates(evaluation.before)
    is_fpr = evaluation.gap.kind == "fpr"
    rows = [
        [
            title,
            (worst_fpr_cell if is_fpr else points_cell)(aims[name]),
            *(rate_cell(models[name].overall, rate, with_interval=False) for rate in rates),
        ]
        for name, title in _STEPS.items()
        if name in models
    ]
    aim = "Worst FPR" if is_fpr else "Gap, in points"
    return ReportTable(_TITLE, ["Model", aim, *(SHORT_RATE_TITLES[rate] for rate in rates)], rows)


def _tiers_table(run: Run) -> ReportTable | None:
    if len(run.tiers) < 2 or run.result.kept:
        return None
    rows = [
        [
            name,
            *map(worst_fpr_cell, each.change.worst_fprs),
            *(rate_cell(audit.overall, "recall", False) for audit in (each.before, each.after)),
            listing((check.name for check in each.verdict.broken), 2) or "none",
        ]
        for name, each in run.tiers.items()
    ]
    sides = [f"{rate} {side}" for rate in ("Worst FPR", "Recall") for side in ("before", "after")]
    note = "Every other figure is of the lowest threshold."
    return ReportTable("At each threshold", ["Threshold", *sides, "Limits broken"], rows, note)


def _forecast(run: Run) -> str:
    model = run.result.model
    if not (isinstance(model, RepairedModel) and model.forecast and model.forecast[0].flagged):
        return ""
    changes = model.forecast[0]
    added = f"newly flag {percent(changes.newly_flagged / changes.rows)} of all rows"
    return (
        f"In traffic like these rows, expect it to unflag "
        f"{percent(changes.unflagged / changes.flagged)} of your model's flags, and to "
        f"{added if changes.newly_flagged else 'add none'}. It warns at prediction if it does "
        "otherwise."
    )


def _credit(run: Run) -> list[str]:
    """A sentence for the threshold, one for the labels, and one for what the repair adds."""
    evaluation, aims = run.evaluation, _aims(run.evaluation)
    if not (evaluation.retrained and all(aims.values())):
        return []

    def effect(name: str) -> str:
        aim, unit = AIMS[evaluation.gap.kind], "%" if evaluation.gap.kind == "fpr" else " points"
        old, new = (points(each.value) for each in (aims[BASELINE], aims[name]) if each)
        if old == new:
            return f"leave the {aim} at {old}{unit}"
        return f"take the {aim} from {old} to {new}{unit}"

    broken = evaluation.retrained.broken
    which = "the limit on the" if len(broken) == 1 else "these limits:"
    names = listing((check.name for check in broken), 3)
    harm = f"but break {which} {names}" if broken else "and break no limit"
    at_recall = " at the same recall" if evaluation.threshold else ""
    labels = f"Your labels, fitted with one cut{at_recall}, would {effect(RETRAINED)}, {harm}."
    if run.result.kept:
        return [labels]
    threshold = [_threshold(evaluation, effect(CONTROL))] if CONTROL in aims else []
    return [*threshold, labels, _what_the_repair_adds(evaluation, run.result.diagnostics["chosen"])]


def _threshold(evaluation: Evaluation, effect: str) -> str:
    assert evaluation.threshold is not None
    own, wanted = evaluation.threshold.audit.overall.recall, evaluation.after.overall.recall
    if own and wanted and abs(own.value - wanted.value) > _UNMATCHED:
        return (
            f"The nearest threshold gives your model a recall of {own.value:.0%}, against the "
            f"repair's {wanted.value:.0%}, and would {effect}."
        )
    return f"Moving your model's threshold to the repair's recall would {effect}."


def _what_the_repair_adds(evaluation: Evaluation, chosen: str) -> str:
    assert evaluation.retrained is not None
    if chosen == THRESHOLD:
        return "A moved threshold did best inside the limits, so that is all that the repair is."
    still = {check.name for check in evaluation.verdict.broken}
    if avoided := [check for check in evaluation.retrained.broken if check.name not in still]:
        return f"The repair avoids {counted(len(avoided), 'harm')} that this simpler model causes."
    lead = evaluation.retrained.lead
    if lead and lead.low > 0:
        more = f"{points(lead.value)} points more (95% interval {interval(lead)})"
        return f"The repair lowers the {AIMS[evaluation.gap.kind]} by {more}."
    return "The repair is not shown to do better than that: the labels did the work."
