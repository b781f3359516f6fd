"""`reproduce`, `sweep` and `generate`. Each imports its work as it runs, so the CLI starts fast."""

import os
from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand.cli import options as o
from evenhand.cli.console import report, say, show, warn
from evenhand.cli.options import Argument, Option, command
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import refuse_overwriting, write_json

_PRESETS = "datasets, mlp, mlm, viability, sensitivity, bios, jigsaw or bold."
_PART, _FILES = "Run a part (each is repeatable)", "Data that you bring"


_GENERATE = "evenhand generate"
_FOLDER = Argument("folder", "DIR", "What `generate train` wrote.", type=Path)
_PROMPT = Option("--prompt", "COL", "The column of prompts.", default="prompt")


@command(
    Argument("name", "NAME", _PRESETS),
    o.OUT_RESUMED,
    Option("--quick", None, "Use smaller models than the paper's, to suit a CPU.", is_flag=True),
    Option(
        "--set options",
        "NAME,key=value",
        "Options for a model, method or guide, as in `mlp,vectors=FILE`. Repeatable.",
        multiple=True,
    ),
    Option("--method methods", "SPEC", "Another method to run too. Repeatable.", multiple=True),
    o.RUNS,
    *o.POOLING,
    Option("--seed", "N", "The first run's seed.", default=0),
    Option("--limit", "N", "Use a random sample of this many rows of each dataset.", type=int),
    o.JOBS,
    o.RAY,
    Option("--dataset datasets", "NAME", "Only this dataset.", _PART, multiple=True),
    Option("--classifier classifiers", "NAME", "Only this, such as `mlp`.", _PART, multiple=True),
    Option("--row rows", "NAME", "Only this row, such as `obf-nuli`.", _PART, multiple=True),
    Option("--control controls", "NAME", "Only this, such as `threshold`.", _PART, multiple=True),
    Option("--founta", "FILE", "Founta et al.'s tweets.", _FILES, type=Path),
    Option("--bios", "PATH", "Bias in Bios' files.", _FILES, type=Path),
    Option("--jigsaw", "FILE", "Jigsaw's train.csv.", _FILES, type=Path),
)
def reproduce(name: str, out: Path, ray: str | None, **arguments: Any) -> None:
    """Rerun a table or figure of the papers, and print ours beside theirs."""
    from rich.text import Text

    from evenhand.papers.reproduce import Request, run_preset
    from evenhand.parallel import on_ray
    from evenhand.report.terminal import table_view

    files = {key: path for key in ("founta", "bios", "jigsaw") if (path := arguments.pop(key))}
    request = Request(out, files=files, **arguments)
    with on_ray(ray):
        document = run_preset(name, request)
    warn(document.warnings)
    for table in document.tables:
        show(table_view(table))
        show(Text())
    say(f"The report is {out / name}.html.")


def _numbers(_: click.Context, option: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        flag = option.opts[0]
        raise InputError(f'{flag} cannot be "{text}". Pass numbers, as in 0.5,0.7.') from error


@command(
    o.DATA,
    o.OUT_RESUMED,
    Option(
        "--tolerance", "X,X", "The tolerances to try.", default="0.3,0.7,0.9", callback=_numbers
    ),
    Option(
        "--selection", "X,X", "The selection rates to try.", default="0.4,0.7", callback=_numbers
    ),
    Option(
        "--method",
        "SPEC",
        "`rationale` or `rationale-probability`, with its other options.",
        default="rationale,gamma=0.1",
    ),
    o.MODEL_SPEC,
    *o.TRAINING_DATA,
)
def sweep(out: Path, **arguments: Any) -> None:
    """Try the rationale method at several settings, and plot what each costs and buys."""
    report(evenhand.sweep(out=out, **arguments))
    say(f"The plots and examples are in {out / 'sweep.html'}.")


@command(
    o.DATA,
    o.OUT_FOLDER,
    Option("--model", "SPEC", "A causal model, then any `,key=value`.", default="hf:gpt2"),
    Option("--method", "SPEC", "`rationale`, then any `,key=value`.", default="rationale"),
    Option("--folds", "N", "Train this many, so that every row is tested once.", type=int),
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
def train(data: str, out: Path, **arguments: Any) -> None:
    """Fine-tune a language model, and train the extractors that gate its prompts."""
    require_neural(_GENERATE)
    report(evenhand.train_generator(data, out, **arguments))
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


@command(
    _FOLDER,
    Option("--limit", "N", "Use a sample of this many test rows.", type=int),
    Option("--scored-rows", "N", "Run the slow measures on only this many.", type=int),
    Option("--probe-rows", "N", "The most rows that a probe learns from.", default=2000),
    Option("--no-ablations", None, "Do not train and run the ablations.", is_flag=True),
    Option("--pplm-rows", "N", "The rows for PPLM, which is slow. 0 skips it.", default=100),
    Option("--pplm", "key=value,...", "PPLM's options, such as `steps=3`."),
    Option("--scorer", "SPEC", "BERTScore's encoder: `hf:roberta-large`, another, or `none`."),
    o.JSON,
    o.HTML,
)
def evaluate(
    folder: Path, no_ablations: bool, json: Path | None, html: Path | None, **arguments: Any
) -> None:
    """Compare the method with the plain model, its ablations, PPLM and a control."""
    require_neural(_GENERATE)
    from evenhand.papers.generation.folder import files_of

    refuse_overwriting([json, html], files_of(folder))
    report(evenhand.evaluate_generator(folder, ablations=not no_ablations, **arguments), json, html)
    say(f"The report is {folder / 'report.html'}.")


generate = click.Group(
    "generate",
    [train, run, evaluate],
    help="Train a language model to lean on a prompt's group cues no more than it must.",
)
