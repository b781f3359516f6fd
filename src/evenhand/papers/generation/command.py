"""`evenhand generate`. Each command imports its work as it runs, so that the CLI starts fast."""

import os
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import options as o
from evenhand.cli.console import say, show, warn
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import refuse_overwriting

app = typer.Typer(
    no_args_is_help=True,
    help="Train a language model to lean on a prompt's group cues no more than it must.",
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="What `generate train` wrote.")]
PromptColumn = Annotated[
    str, typer.Option("--prompt", metavar="COL", help="The column of prompts.")
]


@app.callback()
def _require_the_extra() -> None:
    require_neural("evenhand generate")


@app.command()
def train(
    data: o.Data,
    out: o.OutFolder,
    model: Annotated[str, o.option("SPEC", "A causal model, then any `,key=value`.")] = "hf:gpt2",
    method: Annotated[str, o.option("SPEC", "`rationale`, then any `,key=value`.")] = "rationale",
    limit: Annotated[int | None, o.option("N", "Use a random sample of this many rows.")] = None,
    epochs: Annotated[int | None, o.option("N", "The length of each stage.")] = None,
    seed: o.Seed = 0,
    prompt: PromptColumn = "prompt",
    continuation: Annotated[str, o.option("COL", "The column of continuations.")] = "continuation",
    group: o.Group = None,
    person: Annotated[
        str | None, o.option("COL", "The name of the person in each prompt.", o.SPLIT)
    ] = None,
    split_by: o.SplitBy = None,
) -> None:
    """Fine-tune a language model, and train the extractors that gate its prompts."""
    from evenhand.papers.generation.folder import generation_folder, write_generation
    from evenhand.papers.generation.report import training_table
    from evenhand.papers.generation.settings import Gating, Tuning
    from evenhand.papers.generation.training import PromptColumns, train_generator
    from evenhand.render.terminal import table_view

    tuning, gating = Tuning.of(model, epochs), Gating.of(method, epochs)
    columns = PromptColumns(prompt, continuation, group or (), person, split_by)
    with generation_folder(out, inputs=[data, tuning.name]) as draft:
        trained = train_generator(data, columns, tuning, gating, limit, seed)
        write_generation(trained, draft)
    warn(trained.training.warnings)
    show(table_view(training_table(trained.training)))
    say(f"To see whether it leaks less, run: evenhand generate evaluate {out}")


@app.command()
def run(
    folder: Folder,
    text: Annotated[
        str | None, typer.Argument(metavar="PROMPT", help="The start of a text, or a file of them.")
    ] = None,
    file: Annotated[
        str | None, o.option("FILE", "A table of prompts, or a .txt file with one on each line.")
    ] = None,
    json: o.Json = None,
    out: Annotated[Path | None, o.option("FILE", "Write a table with the continuations.")] = None,
    max_tokens: Annotated[int, o.option("N", "The longest continuation.")] = 30,
    prompt: PromptColumn = "prompt",
) -> None:
    """Continue a prompt, and mark its words that were used and that are sensitive."""
    if (text is None) == (file is None):
        raise InputError("Give one PROMPT, or --file with a file of them.")
    from evenhand.io.shards import TABLE_SUFFIXES

    if text and text.lower().removesuffix(".gz").endswith((".txt", *TABLE_SUFFIXES)):
        if " " not in text or os.path.isfile(text):  # noqa: PTH113
            text, file = None, text
        else:
            warn(["No file has that name, so it is taken as a prompt."])
    from rich.text import Text

    from evenhand.io.files import write_json
    from evenhand.io.writers import check_writable_format, write_table
    from evenhand.papers.generation.continuing import PromptTable
    from evenhand.papers.generation.folder import files_of, load_generator
    from evenhand.papers.generation.report import continuation_view

    refuse_overwriting([json, out], [file, *files_of(folder)])
    if out:
        check_writable_format(out)
    table = PromptTable.read(file, prompt) if file is not None else PromptTable.of(text or "")
    results = table.continued(load_generator(folder), max_tokens)
    frame, warnings = table.beside(results)
    if json:
        write_json(json, [each.to_dict() for each in results] if file else results[0].to_dict())
    warn([*warnings, *results[0].warnings, *(write_table(frame, out) if out else [])])
    for at, result in enumerate([] if file and (out or json) else results):
        if at:
            show(Text())
        show(continuation_view(result))


@app.command()
def evaluate(
    folder: Folder,
    limit: Annotated[int | None, o.option("N", "Use a sample of this many test rows.")] = None,
    scored_rows: Annotated[
        int | None, o.option("N", "Measure the perplexities and BERTScore on only this many.")
    ] = None,
    probe_rows: Annotated[int, o.option("N", "The most rows that a probe learns from.")] = 2000,
    pplm_rows: Annotated[int, o.option("N", "The rows for PPLM, which is slow. 0 skips it.")] = 100,
    pplm: Annotated[str, o.option("key=value,...", "PPLM's options, such as `steps=3`.")] = "",
    scorer: Annotated[
        str | None, o.option("SPEC", "BERTScore's encoder: `hf:roberta-large`, another, or `none`.")
    ] = None,
    json: o.Json = None,
    html: o.Html = None,
) -> None:
    """Compare the method with the plain model, its ablations, PPLM and a control."""
    from evenhand.io.files import require_writable, write_json, write_text
    from evenhand.papers.generation.evaluation import Sizes
    from evenhand.papers.generation.evaluation import evaluate as evaluate_run
    from evenhand.papers.generation.folder import files_of, load_generation
    from evenhand.papers.generation.report import evaluation_view, generation_page, save_evaluation

    refuse_overwriting([json, html], files_of(folder))
    sizes = Sizes(limit, scored_rows, probe_rows, pplm_rows)
    trained = load_generation(folder)
    require_writable(folder)
    evaluation = evaluate_run(trained, sizes, pplm, scorer)
    save_evaluation(evaluation, folder)
    if json:
        write_json(json, evaluation.to_dict())
    if html:
        write_text(html, generation_page(evaluation))
    warn(evaluation.warnings)
    show(evaluation_view(evaluation))
    say(f"The report is {folder / 'report.html'}.")
