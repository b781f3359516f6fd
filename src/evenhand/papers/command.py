"""`reproduce`, `sweep` and `generate`. Each imports its work as it runs, so the CLI starts fast."""

import os
from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand.cli.console import report, say, show, warn
from evenhand.cli.options import command
from evenhand.extras import require_neural
from evenhand.io.files import refuse_overwriting, write_json
from evenhand.papers import options as o

_GENERATE = "evenhand generate"


@command(o.REPRODUCE)
def reproduce(name: str, out: Path, ray: str | None, config: None, **arguments: Any) -> None:
    """Rerun a table or figure of the papers, and print ours beside theirs."""
    from evenhand.papers.reproduce import Request, run_preset
    from evenhand.parallel import on_ray
    from evenhand.report.terminal import render_terminal

    files = {key: path for key in ("founta", "bios", "jigsaw") if (path := arguments.pop(key))}
    given = {key: value for key, value in arguments.items() if value is not None}
    request = Request(out, files=files, **given)
    with on_ray(ray):
        found = run_preset(name, request)
    warn(found.warnings)
    show(render_terminal(found))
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
    folder: Path, prompts: str | None, file: Path | None, json: Path | None, **arguments: Any
) -> None:
    """Continue a prompt or a file of them, and mark the words that were used and are sensitive."""
    require_neural(_GENERATE)
    from evenhand.io.reader import TABLE_SUFFIXES
    from evenhand.papers.generation.folder import files_of

    name = (prompts or "").lower().removesuffix(".gz")
    if prompts and file is None and name.endswith((".txt", *TABLE_SUFFIXES)):
        if " " not in prompts or os.path.isfile(prompts):  # noqa: PTH113
            file, prompts = Path(prompts), None
        else:
            warn(["No file has that name, so it is taken as a prompt."])
    refuse_overwriting([json, arguments["out"]], [file, *files_of(folder)])
    result = evenhand.generate(folder, prompts, file=file, **arguments)
    if json:
        written = [each.to_dict() for each in result.continuations]
        write_json(json, written if file else written[0])
    warn(result.warnings)
    if not (file and (arguments["out"] or json)):
        show(result)


@command(o.EVALUATE_GENERATOR)
def evaluate(folder: Path, json: Path | None, html: Path | None, **arguments: Any) -> None:
    """Compare the method with the plain model, its ablations, PPLM and the controls."""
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
