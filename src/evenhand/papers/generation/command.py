"""`evenhand generate`. Each command imports its work as it runs, so that the CLI starts fast."""

import os
from pathlib import Path
from typing import Any

import click

from evenhand.cli import options as o
from evenhand.cli.console import say, show, warn
from evenhand.cli.options import Argument, Option, command
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import refuse_overwriting, require_writable, write_json, write_text

_NAME = "evenhand generate"
_FOLDER = Argument("folder", "DIR", "What `generate train` wrote.", type=Path)
_PROMPT = Option("--prompt", "COL", "The column of prompts.", default="prompt")


@command(
    o.DATA,
    o.OUT_FOLDER,
    Option("--model", "SPEC", "A causal model, then any `,key=value`.", default="hf:gpt2"),
    Option("--method", "SPEC", "`rationale`, then any `,key=value`.", default="rationale"),
    Option("--limit", "N", "Use a random sample of this many rows.", type=int),
    Option("--epochs", "N", "The length of each stage.", type=int),
    _PROMPT,
    Option("--continuation", "COL", "The column of continuations.", default="continuation"),
    o.GROUP,
    Option("--person", "COL", "The name of the person in each prompt.", o.SPLIT),
    o.SPLIT_BY,
    o.SEED,
    *o.READING,
)
def train(
    data: str,
    out: Path,
    model: str,
    method: str,
    limit: int | None,
    epochs: int | None,
    seed: int,
    **names: Any,
) -> None:
    """Fine-tune a language model, and train the extractors that gate its prompts."""
    require_neural(_NAME)
    from evenhand.data.source import DataSource
    from evenhand.io.reader import TextFormat
    from evenhand.papers.generation.prompts import PromptColumns
    from evenhand.papers.generation.report import training_table
    from evenhand.papers.generation.stages import Gating, Tuning
    from evenhand.papers.generation.training import (
        generation_folder,
        train_generator,
        write_generation,
    )
    from evenhand.render.terminal import table_view

    tuning, gating = Tuning.of(model, epochs), Gating.of(method, epochs)
    source = DataSource(data, TextFormat(names.pop("encoding"), names.pop("delimiter")))
    columns = PromptColumns(group=names.pop("groups"), **names)
    with generation_folder(out, inputs=[data, tuning.name]) as draft:
        trained = train_generator(source, columns, tuning, gating, limit, seed)
        write_generation(trained, draft)
    warn(trained.training.warnings)
    show(table_view(training_table(trained.training)))
    say(f"To see whether it leaks less, run: evenhand generate evaluate {out}")


@command(
    _FOLDER,
    Argument("text", "[PROMPT]", "The start of a text, or a file of them.", required=False),
    Option("--file", "FILE", "A table of prompts, or a .txt file with one on each line."),
    o.JSON,
    Option("--out", "FILE", "Write a table with the continuations.", type=Path),
    Option("--max-tokens", "N", "The longest continuation.", default=30),
    _PROMPT,
    *o.READING,
)
def run(
    folder: Path,
    text: str | None,
    file: str | None,
    json: Path | None,
    out: Path | None,
    max_tokens: int,
    prompt: str,
    **reading: Any,
) -> None:
    """Continue a prompt, and mark its words that were used and that are sensitive."""
    if (text is None) == (file is None):
        raise InputError("Give one PROMPT, or --file with a file of them.")
    require_neural(_NAME)
    from evenhand.io.reader import TABLE_SUFFIXES, TextFormat

    if text and text.lower().removesuffix(".gz").endswith((".txt", *TABLE_SUFFIXES)):
        if " " not in text or os.path.isfile(text):  # noqa: PTH113
            text, file = None, text
        else:
            warn(["No file has that name, so it is taken as a prompt."])
    from rich.text import Text

    from evenhand.io.writers import check_writable_format, write_table
    from evenhand.papers.generation.generator import PromptTable
    from evenhand.papers.generation.report import continuation_view
    from evenhand.papers.generation.training import files_of, load_generator

    refuse_overwriting([json, out], [file, *files_of(folder)])
    if out:
        check_writable_format(out)
    if file is None:
        table = PromptTable.of(text or "")
    else:
        table = PromptTable.read(file, prompt, TextFormat(**reading))
    results = table.continued(load_generator(folder), max_tokens)
    frame, warnings = table.beside(results)
    if json:
        write_json(json, [each.to_dict() for each in results] if file else results[0].to_dict())
    warn([*warnings, *results[0].warnings, *(write_table(frame, out) if out else [])])
    for at, result in enumerate([] if file and (out or json) else results):
        if at:
            show(Text())
        show(continuation_view(result))


@command(
    _FOLDER,
    Option("--limit", "N", "Use a sample of this many test rows.", type=int),
    Option("--scored-rows", "N", "Measure perplexities and BERTScore on only this many.", type=int),
    Option("--probe-rows", "N", "The most rows that a probe learns from.", default=2000),
    Option("--pplm-rows", "N", "The rows for PPLM, which is slow. 0 skips it.", default=100),
    Option("--pplm", "key=value,...", "PPLM's options, such as `steps=3`."),
    Option("--scorer", "SPEC", "BERTScore's encoder: `hf:roberta-large`, another, or `none`."),
    o.JSON,
    o.HTML,
)
def evaluate(
    folder: Path,
    pplm: str | None,
    scorer: str | None,
    json: Path | None,
    html: Path | None,
    **rows: Any,
) -> None:
    """Compare the method with the plain model, its ablations, PPLM and a control."""
    require_neural(_NAME)
    from evenhand.papers.generation.evaluation import Sizes
    from evenhand.papers.generation.evaluation import evaluate as evaluate_run
    from evenhand.papers.generation.report import evaluation_view, generation_page, save_evaluation
    from evenhand.papers.generation.training import files_of, load_generation

    refuse_overwriting([json, html], files_of(folder))
    sizes = Sizes(**rows)
    trained = load_generation(folder)
    require_writable(folder)
    evaluation = evaluate_run(trained, sizes, pplm or "", scorer)
    save_evaluation(evaluation, folder)
    if json:
        write_json(json, evaluation.to_dict())
    if html:
        write_text(html, generation_page(evaluation))
    warn(evaluation.warnings)
    show(evaluation_view(evaluation))
    say(f"The report is {folder / 'report.html'}.")


generate = click.Group(
    "generate",
    [train, run, evaluate],
    help="Train a language model to lean on a prompt's group cues no more than it must.",
)
