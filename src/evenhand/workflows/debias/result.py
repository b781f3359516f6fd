"""What `debias` gives: its two models, its own parts of the report, and its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import polars as pl

from evenhand.io.files import write_text
from evenhand.io.writers import write_table
from evenhand.models.store import save_model
from evenhand.report.change import above_all, has_grown, label_to_settle
from evenhand.report.document import Section
from evenhand.report.rates import BASELINE, NEW_MODEL
from evenhand.stats.audit import label_more
from evenhand.workflows.probing import brief_leakage_tables, measures_section
from evenhand.workflows.run import RunResult, rows_frame, run_folder, write_model_and_report

_SIDES = {"before": BASELINE, "after": NEW_MODEL}


@dataclass(frozen=True, repr=False)
class DebiasResult(RunResult):
    """The two models that `debias` trained, and the verdict on them.

    Attributes
    ----------
    model : Model
        The debiased model. It is the baseline itself if the verdict is "unchanged".
    baseline : Model
        The model as first trained.
    before, after : Audit
        Each model's rates on the test rows, under the names that `AuditResult` has.
    verdict : Verdict
        Its `outcome` is "improved", "harmful", "inconclusive" or "unchanged". It also has the
        `reasons`, the fall in the worst FPR or the TPR gap (`gain`), the no-harm `checks`, and
        whether the model does better than a moved threshold (`beats_threshold`).
    ships : bool
        Whether the report says "Ready to ship": the model helps, and harm is ruled out.
    has_model : bool
        False if the verdict is "harmful". The model is then not written to the folder.
    evasion : Evasion
        The share of caught abuse that added words get past each model, as `before` and `after`.
    warnings : tuple of str
        What to know before relying on the verdict.
    next_steps : list of str
        What to run or label next.
    run : Run
        Everything behind the report. Its fields may change between releases.
    """

    @property
    def next_steps(self) -> list[str]:
        return _next_steps(self)

    def save(self, folder: str | Path) -> None:
        """Write the folder that `evenhand debias --out` writes."""
        with run_folder(Path(folder)) as draft:
            write_debias(self, draft)

    def _baseline_in_words(self) -> str:
        where = "each fold's training rows" if self.run.folds else "the training split"
        return f'"Before" is {self.run.provenance.model.get("name")}, trained here on {where}.'

    def _own_section(self, full: bool) -> Section:
        measures = {_SIDES[side]: each for side, each in self.run.measures.items()}
        if full:
            return measures_section(measures) or Section()
        return Section(tables=brief_leakage_tables(measures))


def write_debias(result: DebiasResult, draft: Path) -> None:
    run = result.run
    save_model(run.baseline, draft / "baseline")
    write_model_and_report(result, draft)
    if (training := run.result.training) is not None:
        extras = pl.Series("weight", training.weights), pl.Series("origin", training.origins)
        write_table(rows_frame(training).with_columns(extras), draft / "training.jsonl")
    if run.result.edits:
        lines = (json.dumps(asdict(edit)) + "\n" for edit in run.result.edits)
        write_text(draft / "edits.jsonl", "".join(lines))


def _next_steps(result: DebiasResult) -> list[str]:
    verdict, before = result.verdict, result.before
    method, is_pooled = result.run.method, bool(result.run.folds)
    folds = "run `evenhand debias` again with `--folds 5`"
    if before.fault:
        return [
            f"The baseline {before.fault.symptom}. Add labelled rows of each class, or try another "
            "`--model`, and run `evenhand debias` again."
        ]
    if verdict.outcome == "improved":
        advice = "Ship it only if it passes against your live model"
        if result.ships:
            advice = "Ship it in place of this baseline. If another model is live, check it first"
        steps = [
            f"{advice}, on rows that neither has seen: "
            "`evenhand gate DATA --before LIVE --after RUN/model`, with the same groups."
        ]
        if verdict.beats_threshold is False and not is_pooled:
            steps.append(
                f"A moved threshold may do as well. To tell them apart, test on every row: {folds}."
            )
        return steps
    if verdict.outcome == "harmful":
        other = "`--method auto,margin=3`" if method.startswith("auto") else "`--method auto`"
        return [f"Run `evenhand debias` with {other}, which searches within the limits."]
    if verdict.outcome == "unchanged":
        return [
            *([] if before.gap_found else label_more(before, before.main_rate)),
            "Keep the baseline, or see what other methods cost with `evenhand compare DATA "
            "--method auto reweigh cda-swap --out DIR`.",
        ]
    if has_grown(verdict):
        return ["Try another `--method`."]
    if is_pooled:
        return label_to_settle(verdict, before, "debias") or ["Try another `--method`."]
    if not verdict.more_rows:
        return [f"Try another `--method`, or test on five times as many rows: {folds}."]
    return [
        f"Label about {verdict.more_rows:,} more test rows{above_all(before, verdict.broken)}, "
        "and pass them with `--test`.",
        f"Without new labels, test on five times as many rows: {folds}.",
    ]
