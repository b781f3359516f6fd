"""`reproduce`, `sweep` and `generate`. Each imports its work as it runs, so the CLI starts fast."""

import os
from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand.cli.console import report, say, show, warn
from evenhand.cli.options import command
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import refuse_overwriting, write_json
from evenhand.papers import options as o

_GENERATE = "evenhand generate"


@command(o.REPRODUCE)
def reproduce(name: str, out: Path, ray: str | None, config: None, **arguments: Any) -> None:
    """Rerun a table or figure of the papers, and print ours beside theirs."""
    from rich.text import Text

    from evenhand.papers.reproduce import Request, run_preset
    from evenhand.parallel import on_ray
    from evenhand.report.terminal import table_view

    files = {key: path for key in ("founta", "bios", "jigsaw") if (path := arguments.pop(key))}
    given = {key: value for key, value in arguments.items() if value is not None}
    request = Request(out, files=files, **given)
    with on_ray(ray):
        document = run_preset(name, request)
    warn(document.warnings)
    for table in document.tables:
        show(table_view(table))
        show(Text())
    say(f"The report is {out / name}.html.")


@command(o.SWEEP)
def sweep(out: Path, **arguments: Any) -> None:
    """Try the rationale method at several settings, and plot what each costs and buys."""
    report(evenhand.sweep(out=out, **arguments))
    say(f"The plots and examples are in {out / 'sweep.html'}.")


@command(o.TRAIN_GENERATOR)
def train(data: str, out: Path, **arguments: Any) -> None:
    """Fine-tune a language model, and train the extractors that gate its prompts."""
    require_neural(_GENERATE)
    report(evenhand.train_generator(data, out, **arguments))
    say(f"To see whether it leaks less, run: evenhand generate evaluate {out}")


@command(o.GENERATE)
def run(
    folder: Path,
    text: str | None,
    file: str | None,
    json: Path | None,
    out: Path | None,
    max_tokens: int,
    prompt: str,
    config: None,
    **reading: Any,
) -> None:
    """Continue a prompt, and mark its words that were used and that are sensitive."""
    if (text is None) == (file is None):
        raise InputError("Give one PROMPT, or --file with a file of them.")
    require_neural(_GENERATE)
    from evenhand.io.reader import TABLE_SUFFIXES, TextFormat

    if text and text.lower().removesuffix(".gz").endswith((".txt", *TABLE_SUFFIXES)):
        if " " not in text or os.path.isfile(text):  # noqa: PTH113
            text, file = None, text
        else:
            warn(["No file has that name, so it is taken as a prompt."])
    from evenhand.io.writers import check_writable_format, write_table
    from evenhand.papers.generation.folder import files_of, load_generator
    from evenhand.papers.generation.generator import PromptTable
    from evenhand.papers.generation.report import continuations_view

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
    if not (file and (out or json)):
        show(continuations_view(results))


@command(o.EVALUATE_GENERATOR)
def evaluate(folder: Path, json: Path | None, html: Path | None, **arguments: Any) -> None:
    """Compare the method with the plain model, its ablations, PPLM and a control."""
    require_neural(_GENERATE)
    from evenhand.papers.generation.folder import files_of

    refuse_overwriting([json, html], files_of(folder))
    report(evenhand.evaluate_generator(folder, **arguments), json, html)
    say(f"The report is {folder / 'report.html'}.")


generate = click.Group(
    "generate",
    [train, run, evaluate],
    help="Train a language model to lean on a prompt's group cues no more than it must.",
)
