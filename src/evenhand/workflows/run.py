"""What `repair` and `debias` share: a new model with its evaluation, its report and its folder."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.new_columns import beside, group_columns
from evenhand.errors import InputError, counted, listing
from evenhand.io.files import refuse_replacing, staged_folder, write_json, write_text
from evenhand.io.writers import write_table
from evenhand.methods.base import MethodResult
from evenhand.methods.evasion import Evasion
from evenhand.models.base import TrainedModel
from evenhand.models.store import is_model_folder, save_model
from evenhand.report import change, sections
from evenhand.report.changed_texts import case_sections, cases_of
from evenhand.report.decision import Decision, nothing_to_ship
from evenhand.report.document import BRIEF_ROWS, FULL_ROWS, Finding, Report, Section, sentences
from evenhand.report.formats import percent
from evenhand.report.method import method_section, search_section
from evenhand.report.rates import (
    BASELINE,
    NEW_MODEL,
    brief_change_table,
    class_gaps_section,
    group_notice,
)
from evenhand.spelling import option
from evenhand.stats.audit import SCHEMA, Audit
from evenhand.stats.effects import effects_of
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.verdict import Verdict
from evenhand.workflows.probing import Measures
from evenhand.workflows.provenance import Provenance, name_of_test_rows, provenance_section
from evenhand.workflows.result import Result, rates_by_model

_MODELS = ("baseline", "model")
_FILES = (
    "report.json",
    "report.html",
    "test.jsonl",
    "training.jsonl",
    "edits.jsonl",
    "folds.jsonl",
)
_IN_FOLDS = (
    "Each row was judged by a model that was fitted and chosen without its fold. The saved "
    "model was then made in the same way from all the rows."
)


@dataclass(frozen=True)
class Run:
    method: str
    baseline: TrainedModel
    result: MethodResult
    evaluation: Evaluation
    test: Dataset
    provenance: Provenance
    warnings: tuple[str, ...]
    columns: str
    """Which of the data's columns were used, in words."""
    folds: int | None
    """If set, every row is a test row, judged by models that were trained without its fold."""
    evasion: Evasion
    measures: dict[str, Measures] = field(default_factory=dict)
    """Under "before" and "after". Empty unless the method is `probed`."""
    notice: str = ""
    """Says so if the baseline is not the model that the user named."""
    test_scores: Floats | None = None
    """The scores of the user's own model, if the new one needs them beside the texts."""
    tiers: dict[str, Evaluation] = field(default_factory=dict)
    """By the name of each threshold, from the lowest, whose is also `evaluation`."""
    rejected: dict[str, Evaluation] = field(default_factory=dict)
    """The same, of a repair that was dropped for the harm that it did at a higher threshold."""


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    """A baseline, a new model, and the verdict on them."""

    run: Run

    @property
    def model(self) -> TrainedModel:
        return self.run.result.model

    @property
    def baseline(self) -> TrainedModel:
        return self.run.baseline

    @property
    def before(self) -> Audit:
        return self.run.evaluation.before

    @property
    def after(self) -> Audit:
        return self.run.evaluation.after

    @property
    def verdict(self) -> Verdict:
        return self.run.evaluation.verdict

    @property
    def evasion(self) -> Evasion:
        return self.run.evasion

    @property
    def has_model(self) -> bool:
        return self.verdict.outcome != "harmful"

    @property
    def ships(self) -> bool:
        return self.has_model and self._decision is not None and self._decision.advice == "ship"

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.run.warnings

    @property
    @abstractmethod
    def next_steps(self) -> list[str]: ...

    @abstractmethod
    def _baseline_in_words(self) -> str: ...

    @abstractmethod
    def _own_section(self, full: bool) -> Section:
        """What this workflow adds after the report's first table."""

    def to_dict(self) -> dict[str, Any]:
        """Give what the command writes as JSON."""
        run = self.run
        return {
            "schema": SCHEMA,
            "method": run.method,
            "folds": run.folds,
            "ships": self.ships,
            "has_model": self.has_model,
            **run.evaluation.to_dict(),
            "evasion": run.evasion.to_dict(),
            "measures": run.measures or None,
            "diagnostics": run.result.diagnostics,
            "warnings": list(run.warnings),
            "next_steps": self.next_steps,
            "provenance": run.provenance.to_dict(),
        }

    def table(self) -> pl.DataFrame:
        """Give an audit's table for each of "before", "after" and the controls."""
        controls = self.run.evaluation.controls
        return rates_by_model({"before": self.before, "after": self.after, **controls})

    @cached_property
    def _decision(self) -> Decision | None:
        """None if there was never a new model to decide on."""
        run = self.run
        if run.evaluation.kept and not run.rejected:
            return None
        parts = {f"threshold {name}": each for name, each in (run.rejected or run.tiers).items()}
        return Decision(parts if len(parts) > 1 else {"": run.evaluation}, True, self._weight_unit)

    @property
    def _weight_unit(self) -> float:
        """The weights of one split of a sample would count only a part of its traffic."""
        is_whole = self.run.folds or self.run.provenance.test_source is not None
        return self.run.test.weight_unit if is_whole else 1.0

    def _report(self, full: bool) -> Report:
        run = self.run
        return Report(
            "Should the new model ship?",
            f'The method "{run.method}", judged on {self._judged_on()} of '
            f"{name_of_test_rows(run.provenance)}",
            self._full_sections() if full else self._brief_sections(),
            change.with_verdict(self._finding(full), run.evaluation),
            run.warnings,
            self.next_steps,
            run.notice,
        )

    def _finding(self, full: bool) -> Finding:
        if not (decision := self._decision):
            finding = nothing_to_ship(self.run.evaluation, self._weight_unit)
        else:
            finding = decision.finding(full)
        if self.has_model:
            return finding
        return replace(finding, answer=f"{finding.answer} No model was written.")

    def _brief_sections(self) -> list[Section | None]:
        table = brief_change_table(self.before, self.after, self.verdict.checks, BRIEF_ROWS)
        table = replace(table, title=f"{self.run.method}, on {self._judged_on()}")
        own, evasion = self._own_section(full=False), self._evasion_in_words()
        return [
            Section(tables=[table, *own.tables]),
            *(self._decision.sections(full=False) if self._decision else []),
            Section(paragraphs=[self.run.result.kept, *own.paragraphs, evasion, self._how()]),
        ]

    def _full_sections(self) -> list[Section | None]:
        evaluation, checks = self.run.evaluation, self.verdict.checks
        models, notice = change.models_of(evaluation), group_notice(self.warnings)
        scored = dict(zip((BASELINE, NEW_MODEL), evaluation.predictions, strict=True))
        return [
            *self._evidence(notice),
            change.summary_section(evaluation, self._how()),
            self._own_section(full=True),
            *sections.rate_sections(models, checks, [notice]),
            class_gaps_section(models, FULL_ROWS),
            sections.trade_off_section(models, scored, change.control_in_words(evaluation)),
            None if evaluation.kept else change.checks_section(evaluation, checks),
            Section("Can added words fool it?", [self._evasion_in_words()]),
            search_section(self.run.result.diagnostics),
            method_section(self.run.result),
            provenance_section(self.run.provenance),
        ]

    def _evidence(self, notice: str) -> list[Section | None]:
        """The texts are those of the tier with the worst change."""
        if not (decision := self._decision):
            kept = self.run.evaluation
            return [*case_sections(cases_of(kept), effects_of(kept), notice)]
        worse_off = decision.worse_off
        part = worse_off.worse[0].part if worse_off.worse else next(iter(decision.parts))
        effects = [each for each in worse_off.effects if each.part == part]
        about = sentences(part and f"These are the decisions at {part}.", notice)
        cases = cases_of(decision.parts[part])
        return [*decision.sections(full=True), *case_sections(cases, effects, about)]

    def _evasion_in_words(self) -> str:
        evasion = self.evasion
        if not (evasion.before and evasion.after) or self.run.result.kept:
            return ""
        fixed = "Your model's scores were held fixed, so what it would lose itself is not counted."
        return sentences(
            f"Of {counted(evasion.rows, 'abusive text')} that both models flag, a few added words "
            f"get {percent(evasion.after.value)} past the new model, and "
            f"{percent(evasion.before.value)} past the baseline.",
            f"The words were picked against the new model: {listing(evasion.padding) or 'none'}.",
            fixed if evasion.holds_scores_fixed else "",
        )

    def _judged_on(self) -> str:
        rows, folds = self.before.overall.rows, self.run.folds
        return f"{counted(rows, 'row')} in {folds} folds" if folds else counted(rows, "test row")

    def _how(self) -> str:
        return sentences(
            self._baseline_in_words(),
            _IN_FOLDS if self.run.folds else "",
            self.run.columns,
        )


@contextmanager
def run_folder(
    folder: Path, inputs: Sequence[str | Path | None] = (), command: str = "debias"
) -> Iterator[Path]:
    """Yield a draft that replaces an earlier run only when the block succeeds.

    Enter it before training, so that a folder that cannot be used is found out at once.
    """
    holds_a_run = _holds_a_run(folder)
    if command == "repair" and is_model_folder(folder / "baseline"):
        raise InputError(
            f"{folder} holds a baseline, which a repair would not replace. Pass another "
            f"{option('--out')}, or delete that run."
        )
    for path in (folder / name for name in (*_MODELS, *_FILES)):
        is_ours = is_model_folder(path) if path.name in _MODELS else holds_a_run
        refuse_replacing(path, inputs, is_ours, command)
    with staged_folder(folder, stale=(*_MODELS, *_FILES)) as draft:
        yield draft


def write_model_and_report(result: RunResult, draft: Path) -> None:
    """Write the new model if there is one, its reports, and the rows that it was judged on."""
    run, test = result.run, result.run.test
    if result.has_model:
        save_model(result.model, draft / "model")
    write_json(draft / "report.json", result.to_dict())
    write_text(draft / "report.html", result.to_html())
    more = {"score": run.test_scores, "weight": test.sample_weights, "stratum": test.strata}
    more |= {"cluster": test.clusters}
    columns = [pl.Series(name, each) for name, each in more.items() if each is not None]
    if run.folds:
        # The saved model has seen these rows, so the file holds what the folds made of them.
        sides = zip(("before", "after"), run.evaluation.predictions, strict=True)
        columns += [pl.Series(side, each.scheme.decode(each.decisions)) for side, each in sides]
    rows, _ = beside(rows_frame(test), [*group_columns(test.groups), *columns])
    write_table(rows, draft / ("folds.jsonl" if run.folds else "test.jsonl"))


def rows_frame(data: Dataset) -> pl.DataFrame:
    labels = data.scheme.decode(data.labels)
    return pl.DataFrame({"row": data.rows, "text": data.texts, "label": labels})


def _holds_a_run(folder: Path) -> bool:
    try:
        return {"schema", "verdict"} <= set(json.loads((folder / "report.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return is_model_folder(folder / "model")
