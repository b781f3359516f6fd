"""The commands. Each calls the public function of its name, and shows the result.

They import what they need as they run, so that the help starts without the numeric libraries.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand import progress
from evenhand.cli import options as o
from evenhand.cli.console import report, say, show, warn
from evenhand.cli.options import Argument, Option, command
from evenhand.errors import InputError
from evenhand.extras import require_extra
from evenhand.io.files import refuse_overwriting
from evenhand.report.text import printable

TOKEN = "EVENHAND_TOKEN"
_BASE_SCORES = "For a model that was repaired from scores: the frozen model's score."


@command(Option("--out", "DIR", "The folder to write.", type=Path, default="evenhand-demo"))
def demo(out: Path) -> None:
    """Audit, repair and gate a classifier of a synthetic forum, offline and in seconds."""
    from rich.text import Text

    from evenhand.workflows.demo import LABELLED, LIVE_MODEL, NEWER, NOTICE, run_demo

    done, live = run_demo(out), out / LIVE_MODEL
    labelled = f"{out / LABELLED} --group community --model {live}"
    steps: dict[str, tuple[str, Any]] = {
        "1. Audit the model that is in use": (f"audit {labelled}", done.audit),
        "2. Repair it": (f"repair {labelled} --out repaired", done.repair),
        "3. Gate the repair on newer rows": (
            f"gate {out / NEWER} --group group --before {live} --after {out / 'model'}",
            done.gate,
        ),
    }
    show(Text(NOTICE))
    for title, (arguments, result) in steps.items():
        # Not wrapped, so that the command can be copied.
        click.echo(f"\n{title}:\n{printable(f'evenhand {arguments}')}\n")
        show(result)
    say(f"The report is {out / 'report.html'}.")


@command(
    o.DATA,
    o.OUT_FOLDER,
    Option("--score scores", "COL", "Repair this column of scores, or of decisions."),
    Option("--model", "REF", f"Repair a model. {o.REF_HELP}"),
    Option(
        "--threshold",
        "X",
        "Where you cut its scores now. By default a model's own rule, or 0.5.",
        type=float,
    ),
    Option(
        "--features",
        "ngrams|hf:NAME",
        "What the correction reads. `hf:NAME` adds an encoder's embeddings to the n-grams. By "
        "default n-grams, or an `hf:` classifier's own last layer.",
    ),
    *o.EXTERNAL_MODEL,
    *o.HOSTED,
    *o.GROUPING,
    o.TEXT,
    *o.label_options("labels"),
    Option("--folds", "K", "Judge on every row in turn. By default 5.", o.SPLIT, type=int),
    Option("--test", "FILE", "Judge on this file, and not in folds.", o.SPLIT),
    o.SPLIT_BY,
    o.SEED,
    *o.DESIGN,
    *o.BUDGETS,
    *o.READING,
)
def repair(out: Path, **arguments: Any) -> None:
    """Correct the model that you have, without retraining it, and judge the result."""
    report(evenhand.repair(out=out, **arguments))
    say(f"The report is {out / 'report.html'}, and the model is in {out / 'model'}.")


@command(
    o.DATA,
    o.OUT_FOLDER,
    Option("--method", "SPEC", "A method, then any `,key=value`.", default="auto"),
    o.MODEL_SPEC,
    Option("--features", "hf:NAME", "Add this encoder's embeddings to the linear model."),
    o.BUDGET,
    *o.TRAINING_DATA,
    Option("--folds", "K", "Judge on every row in turn, then train on all.", o.SPLIT, type=int),
    *o.DESIGN,
    *o.BUDGETS,
)
def debias(out: Path, **arguments: Any) -> None:
    """Train a baseline and a debiased model, and judge the two on held-out rows."""
    report(evenhand.debias(out=out, **arguments))
    say(f"The report is {out / 'report.html'}, and the model is in {out / 'model'}.")


@command(
    Argument("words", "DATA", o.DATA_HELP, nargs=-1, required=True),
    o.OUT_RESUMED,
    Option(
        "--method methods",
        "SPEC...",
        "The methods. Controls are added.",
        multiple=True,
        required=True,
    ),
    o.MODEL_SPEC,
    o.BUDGET,
    o.RUNS,
    *o.POOLING,
    o.JOBS,
    o.RAY,
    *o.TRAINING_DATA,
    *o.BUDGETS,
)
def compare(words: Sequence[str], methods: Sequence[str], out: Path, **arguments: Any) -> None:
    """Compare methods over several splits, beside the controls."""
    data, more_methods = _data_and_methods(words)
    report(evenhand.compare(data=data, methods=[*methods, *more_methods], out=out, **arguments))
    say(f"The report is {out / 'report.html'}, and each run is a row of {out / 'results.csv'}.")


def _data_and_methods(words: Sequence[str]) -> tuple[str, list[str]]:
    """An option takes one value, so the rest of `--method a b c` arrives beside DATA."""
    from evenhand.methods.registry import METHODS
    from evenhand.specs import Spec

    others = [word for word in words if Spec.parse(word).name not in METHODS]
    if others:
        data = max(others, key=lambda word: word.startswith("dataset:") or Path(word).exists())
        return data, [word for word in words if word != data]
    raise InputError(f"DATA is missing. Pass {o.DATA_HELP[0].lower()}{o.DATA_HELP[1:]}")


@command(
    o.REF,
    o.DATA,
    o.OUT_FILE,
    Option("--score scores", "COL", _BASE_SCORES),
    *o.EXTERNAL_MODEL,
    *o.HOSTED,
    o.RAY,
    o.TEXT,
    *o.READING,
)
def predict(**arguments: Any) -> None:
    """Write the data back with a model's prediction and score."""
    report(evenhand.predict(**arguments))


@command(
    o.REF,
    Argument("text", "TEXT", "The text, or `-` to read stdin."),
    o.JSON,
    o.HTML,
    Option("--terms", "FILE", "Your own list of sensitive words.", type=Path),
    Option("--score", "X", _BASE_SCORES, type=float),
    *o.EXTERNAL_MODEL,
    *o.HOSTED,
)
def explain(
    text: str, json: Path | None, html: Path | None, model_positive: Sequence[str], **arguments: Any
) -> None:
    """Show the words that a model's decision used, and which of them are sensitive."""
    from evenhand.io.text import decode

    refuse_overwriting([json, html], [arguments["model"], arguments["terms"]])
    if text == "-":
        text, warnings = decode(sys.stdin.buffer.read(), "The input")
        warn(warnings)
    report(evenhand.explain(text=text, positive=model_positive, **arguments), json, html)


@command(o.DATA, o.OUT_FILE, *o.GROUPING, o.TEXT, *o.READING)
def groups(**arguments: Any) -> None:
    """Write the data back with each row's group."""
    report(evenhand.assign_groups(**arguments))


@command(
    o.REF,
    Option("--host", "ADDRESS", "The address to listen on.", default="127.0.0.1"),
    Option("--port", "N", "0 takes any free one.", type=click.IntRange(0, 65535), default=8000),
    Option(
        "--stuck-after",
        "SECONDS",
        "/health fails while a model call has run longer than this.",
        type=click.FloatRange(0, min_open=True),
        default=30,
    ),
    *o.EXTERNAL_MODEL,
    *o.HOSTED,
)
def serve(
    model: str,
    host: str,
    port: int,
    stuck_after: float,
    model_positive: Sequence[str],
    **loading: Any,
) -> None:
    """Serve a model over HTTP. Set EVENHAND_TOKEN to require a bearer token."""
    require_extra("evenhand serve", "serve", ["fastapi", "uvicorn"])
    from evenhand.serve.app import address_of, create_app, is_private, listen, run_server

    token = os.environ[TOKEN].strip() if TOKEN in os.environ else None
    if token == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a secret, or unset it.")
    app = create_app(evenhand.load(model, positive=model_positive, **loading), token, stuck_after)
    with listen(host, port) as opened:
        if not (token or is_private(opened)):
            warn([f"Anyone who can reach this machine can use the model. Set {TOKEN}."])
        say(f"Serving {model} at {address_of(opened)}. Press Ctrl-C to stop.")
        with progress.shown_on(progress.silent), suppress(KeyboardInterrupt):
            run_server(app, opened)
