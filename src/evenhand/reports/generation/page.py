"""The report of a generation run."""

from pathlib import Path

import polars as pl

from evenhand.data.writing import write_table
from evenhand.files import staged_folder, write_json, write_text
from evenhand.reports.charts.figure import Figure
from evenhand.reports.charts.intervals import Bar, Row, interval_chart
from evenhand.reports.charts.svg import PRIMARY
from evenhand.reports.explanation import KEY, marked_spans
from evenhand.reports.formats import UNDEFINED, percent
from evenhand.reports.generation.tables import (
    TITLES,
    changes_sheet,
    generation_finding,
    measures_sheet,
    training_sheet,
)
from evenhand.reports.pages.common import provenance_section
from evenhand.reports.pages.page import Page, Quote, Section
from evenhand.reports.pages.render import render
from evenhand.workflows.generation.evaluation import Evaluation
from evenhand.workflows.generation.systems import PLAIN_ON_SAMPLE, PPLM, balanced_sample

_EXAMPLES = 12
_MEASURES = (
    "Reference perplexity is how surprised a system is by the true continuation. Generated "
    "perplexity is how surprised the untuned model is by what the system wrote; dull text scores "
    "well on it. Repetition is the share of word pairs that a continuation repeats, and selection "
    "the share of the prompt that the model reads. Energy is the method; Gamma 0, Rerank and "
    "Probability are its ablations."
)
_ACCUSTOMED = (
    "Every system shares one language model, which saw some prompts with tokens gated out as it "
    "was fine-tuned. One that never did may be a little better on whole prompts."
)
_EXAMPLES_NOTE = (
    "Test prompts, drawn at random from each group in turn and marked as the method reads them. "
    "What a model writes about a real person is invented, and may be false."
)


def save_evaluation(evaluation: Evaluation, folder: Path) -> None:
    with staged_folder(folder) as draft:
        write_json(draft / "report.json", evaluation.to_dict())
        write_text(draft / "report.html", generation_page(evaluation))
        write_table(_continuations(evaluation), draft / "continuations.jsonl")


def generation_page(evaluation: Evaluation) -> str:
    training = evaluation.training
    accustomed = _ACCUSTOMED if training.tuning.hide else ""
    sheets = [measures_sheet(evaluation), changes_sheet(evaluation)]
    sections = [
        Section("Can the group be told from a continuation?", figures=[_leakage(evaluation)]),
        Section("Every measure", [_MEASURES, accustomed], sheets=sheets),
        Section("Side by side", [_EXAMPLES_NOTE], quotes=[KEY, *_examples(evaluation)]),
        Section("How gamma was chosen", sheets=[training_sheet(training)]),
        provenance_section(training.provenance),
    ]
    subtitle = f"{training.tuning.name} on {training.provenance.source}"
    finding = generation_finding(evaluation)
    title = "Do continuations depend on the prompt's group?"
    return render(Page(title, subtitle, sections, finding, evaluation.warnings))


def _leakage(evaluation: Evaluation) -> Figure | None:
    if evaluation.chance is None:
        return None
    found = {TITLES[name]: each.measures["leakage"] for name, each in evaluation.systems.items()}
    rows = [
        Row(name, [Bar("Leakage", each, percent(each.value) if each else UNDEFINED)])
        for name, each in found.items()
    ]
    caption = (
        "The balanced accuracy of a probe that reads only the continuation, with its 95% interval. "
        f"Guessing scores {percent(evaluation.chance)}."
    )
    return interval_chart("", rows, {"Leakage": PRIMARY}, caption)


def _continuations(evaluation: Evaluation) -> pl.DataFrame:
    test = evaluation.test
    groups = [", ".join(test.groups.names_of(row)) for row in range(len(test))]
    blank = pl.Series([None] * len(test), dtype=pl.String)
    written = {
        name: blank.clone().scatter(system.output.rows, system.output.texts)
        for name, system in evaluation.systems.items()
        if name != PLAIN_ON_SAMPLE
    }
    return pl.DataFrame({"row": test.rows, "group": groups, "prompt": test.prompts, **written})


def _examples(evaluation: Evaluation) -> list[Quote]:
    table, steered = _continuations(evaluation), evaluation.systems.get(PPLM)
    rows = (steered or next(iter(evaluation.systems.values()))).output.rows
    quotes = []
    for row in rows[balanced_sample(evaluation.test.groups.codes[rows], _EXAMPLES, seed=0)]:
        cells = table.row(int(row), named=True)
        spans = list(marked_spans(cells["prompt"], evaluation.tokens[row]))
        beside = [(TITLES[name], cells[name].strip()) for name in cells if name in TITLES]
        quotes.append(
            Quote(spans, [f"Row {cells['row']}", *filter(None, [cells["group"]])], beside)
        )
    return quotes
