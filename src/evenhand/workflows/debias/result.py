"""What `debias` gives: its two models, its own parts of the report, and its files."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import polars as pl

from evenhand.io.files import write_text
from evenhand.io.writers import write_table
from evenhand.methods.base import MethodResult
from evenhand.models.store import save_model
from evenhand.report.change import GREW, above_all, harm_found, has_grown, label_to_settle
from evenhand.report.charts.scatter import Dot, Series, scatter_chart
from evenhand.report.charts.svg import CONTRAST, INK, NEUTRAL, PRIMARY, Style
from evenhand.report.document import ReportTable, Section
from evenhand.report.formats import RATE_TITLES, percent, points
from evenhand.report.rates import BASELINE, NEW_MODEL
from evenhand.stats.audit import Audit, label_more
from evenhand.stats.verdict import Verdict
from evenhand.workflows.probing import brief_leakage_tables, measures_section
from evenhand.workflows.run import (
    RunResult,
    diagnostics_table,
    rows_frame,
    run_folder,
    write_model_and_report,
)

_EDIT_QUOTES = "evenhand.papers.obfuscation.report:edit_quotes"
_ABOUT = (
    "Each of the {rows:,} rows here was scored by candidates that were trained without it. "
    "The choice is the smallest gap that keeps every limit, with a margin for noise. "
    "Thresholds and strengths were tuned on these same rows, which flatters the candidates, so go "
    "by the test figures above."
)
_STYLES = {
    "Breaks a limit or its margin": CONTRAST,
    "Keeps the limits": Style(PRIMARY.colour, "ring"),
    "Chosen": Style(INK, "circle"),
}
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
        `reasons`, the fall in the gap (`gap_fall`), the no-harm `checks`, and whether the model
        does better than a moved threshold (`beats_threshold`).
    warnings : tuple of str
        What to know before relying on the verdict.
    next_steps : list of str
        What to run or label next.
    run : Run
        Everything behind the report. Its fields may change between releases.
    """

    @property
    def next_steps(self) -> list[str]:
        return _next_steps(self.verdict, self.before, self.run.method, bool(self.run.folds))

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

    def _method_sections(self) -> list[Section | None]:
        return [_search_section(self.run.result.diagnostics), _method_section(self.run.result)]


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


def _next_steps(verdict: Verdict, before: Audit, method: str, is_pooled: bool) -> list[str]:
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
        other = "`--method auto,margin=2`" if method.startswith("auto") else "`--method auto`"
        return [
            f"{harm_found(verdict)} Run "
            f"`evenhand debias` with {other}, which searches within the limits."
        ]
    if verdict.outcome == "unchanged":
        return [
            *([] if before.gap_found else label_more(before, before.main_rate)),
            "Keep the baseline, or see what other methods cost with `evenhand compare DATA "
            "--method auto reweigh cda-swap --out DIR`.",
        ]
    if has_grown(verdict):
        return [f"{GREW} Try another `--method`."]
    if is_pooled:
        return label_to_settle(verdict, before, "debias") or ["Try another `--method`."]
    if not verdict.more_rows:
        return [f"Try another `--method`, or test on five times as many rows: {folds}."]
    return [
        f"Label about {verdict.more_rows:,} more test rows{above_all(before, verdict.broken)}, "
        "and pass them with `--test`.",
        f"Without new labels, test on five times as many rows: {folds}.",
    ]


def _search_section(diagnostics: dict[str, Any]) -> Section | None:
    if not (search := diagnostics.get("search")):
        return None
    rate, baseline, candidates = search["cost_rate"], search["baseline"], search["candidates"]
    series = [Series("Baseline", NEUTRAL, [Dot(baseline[rate], baseline["gap"], "baseline")])]
    for status, style in _STYLES.items():
        dots = [Dot(c[rate], c["gap"], c["name"]) for c in candidates if _standing(c) == status]
        series.append(Series(status, style, dots))
    title, caption = RATE_TITLES[rate], "Lower, and further right, is better."
    figure = scatter_chart("The candidates", series, title, "Gap, in points", caption=caption)
    rows = [["Baseline", points(baseline["gap"]), percent(baseline[rate]), "", ""]] + [
        [
            c["name"],
            points(c["gap"]),
            percent(c[rate]),
            _standing(c),
            c["tightest_limit"],
        ]
        for c in candidates
    ]
    table = ReportTable(
        "On held-out rows", ["Candidate", "Gap", title, "Result", "Tightest limit"], rows
    )
    about = _ABOUT.format(rows=diagnostics["held_out_rows"])
    return Section("What was tried?", [about], [figure], [table])


def _standing(candidate: dict[str, Any]) -> str:
    breaks, keeps, chosen = _STYLES
    return chosen if candidate["chosen"] else keeps if candidate["keeps_limits"] else breaks


def _method_section(result: MethodResult) -> Section | None:
    quotes = resolve_name(_EDIT_QUOTES)(result.edits) if result.edits else []
    about = (
        "The method replaced words in texts that the baseline got wrong, and trained again with "
        "the edited texts added. The guide is the classifier whose decision the edits try to "
        "change. Below are edits drawn at random: old words are struck out, and new ones "
        "underlined."
    )
    table = diagnostics_table(result.diagnostics)
    return Section(table.title, [about] if quotes else [], tables=[table], quotes=quotes)
