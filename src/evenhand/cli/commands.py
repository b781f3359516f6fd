"""The commands. Each calls the public function of its name, and shows the result.

They import what they need as they run, so that the help starts without the numeric libraries.
"""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import evenhand
from evenhand import progress
from evenhand.cli.console import report, say, show, warn, write_reports
from evenhand.cli.options import command
from evenhand.data.spec import TEXT
from evenhand.errors import InputError, listing
from evenhand.extras import require_extra
from evenhand.io.files import refuse_overwriting
from evenhand.report.text import printable
from evenhand.workflows import options as o
from evenhand.workflows.next_command import OLD_SIDE, flags_for

TOKEN = "EVENHAND_TOKEN"
GATE_STATUSES = {"pass": 0, "fail": 1, "undecided": 3}
NO_MODEL = 3
# The log's encoding and delimiter are not the sample's, and --positive names a label in an audit.
_ONLY_FOR_THE_LOG = ("positive", "encoding", "delimiter")
_OUTPUTS = ("y_pred", "scores", "before", "before_scores", "after", "after_scores", "proxy")


@command(o.DEMO)
def demo(out: Path, config: None) -> None:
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


@command(o.SAMPLE)
def sample(out: Path, **arguments: Any) -> None:
    """Pick the rows of an unlabelled log that are worth labelling."""
    result = evenhand.sample(out=out, **arguments)
    report(result)
    arguments |= _clear_of_the_labels(arguments, has_handouts=bool(result.handouts))
    labelled = _say_how_to_label(out, result.handouts, arguments.get("y_true", "label"))
    say(f"  {shlex.join(_command_for_the_labels(labelled, arguments, result.is_comparison))}")


def _clear_of_the_labels(arguments: dict[str, Any], has_handouts: bool) -> dict[str, str]:
    """Many logs call the model's output "label", and people's labels must not be taken for it."""
    from evenhand.data.labelling import LABEL
    from evenhand.io.table import name_key
    from evenhand.workflows.sample.handout import LOGS_LABEL

    clashing = [key for key in _OUTPUTS if name_key(arguments[key] or "") == LABEL]
    if has_handouts:
        return dict.fromkeys(clashing, LOGS_LABEL)
    return {"y_true": "true_label"} if clashing else {}


def _say_how_to_label(sample: Path, handouts: Sequence[Path], column: str) -> Path:
    """Give the file that will then hold the labels."""
    if not handouts:
        say(f'Label the rows of {sample} from the top down, in a column "{column}". Then run:')
        return sample
    returned = [str(path) for path in handouts if path.suffix == ".xlsx"]
    if returned:
        say(f"Give each reviewer one sheet, to label from the top down: {listing(returned)}.")
    if len(returned) < len(handouts):
        tasks, config = handouts[-2:]
        say(f"In Label Studio, paste {config} as the labelling config, and import {tasks}.")
        returned = returned or ["export.json"]
    say(f"Keep {sample}, which the reviewers must not see. When their labels are back, run:")
    labelled = sample.with_stem(f"{sample.stem}-labelled")
    say(f"  {shlex.join(['evenhand', 'merge', str(sample), *returned, '--out', str(labelled)])}")
    return labelled


def _command_for_the_labels(file: Path, arguments: dict[str, Any], is_gate: bool) -> list[str]:
    """With the flags that name the classifiers and the groups, and any named settings file."""
    named = click.get_current_context().params["config"]
    options = {key: value for key, value in arguments.items() if key not in _ONLY_FOR_THE_LOG}
    options["config"] = named[-1] if named else None
    if is_gate and all(options[old] is None for old in OLD_SIDE.values()):
        options |= {old: options[own] for own, old in OLD_SIDE.items()}
    interface = o.GATE if is_gate else o.AUDIT
    return ["evenhand", interface.name, str(file), *(flags_for(interface, options) or ())]


@command(o.MERGE)
def merge(json: Path | None, html: Path | None, **arguments: Any) -> None:
    """Put the labels on reviewers' sheets back into their sample."""
    refuse_overwriting([arguments["out"], json, html], [arguments["sample"], *arguments["sheets"]])
    report(evenhand.merge(**arguments), json, html)


@command(o.AUDIT)
def audit(json: Path | None, html: Path | None, csv: Path | None, **arguments: Any) -> None:
    """Measure how a classifier treats each group, and look for the causes."""
    from evenhand.data.arguments import refuse_clobbering

    if html:
        arguments["texts"] = arguments["texts"] or TEXT
    elif not (arguments["why"] or arguments["model"] or arguments["infer"]):
        # Nothing would show the texts, so they need not be read.
        arguments["texts"] = None
    refuse_clobbering([json, html, csv], arguments["data"], arguments["terms"], arguments["model"])
    if csv:
        from evenhand.io.writers import check_writable_format

        check_writable_format(csv)
    result = evenhand.audit(**arguments)
    warn(result.to_csv(csv) if csv else [])
    report(result, json, html)
    _say_sample_command(getattr(result, "sample_command", None))


@command(o.GATE)
def gate(json: Path | None, html: Path | None, **arguments: Any) -> None:
    """Pass a new model (status 0), fail it (1), or ask for more labels (3). Prints Markdown."""
    from evenhand.data.arguments import refuse_clobbering

    inputs = (arguments[name] for name in ("data", "terms", "before_model", "after_model"))
    refuse_clobbering([json, html], *inputs)
    result = evenhand.gate(**arguments)
    write_reports(result, json, html)
    print(result, end="")
    if status := GATE_STATUSES[result.outcome]:
        raise click.exceptions.Exit(status)


@command(o.REPAIR)
def repair(out: Path, **arguments: Any) -> None:
    """Correct the model that you have, without retraining it, and judge the result."""
    result = evenhand.repair(out=out, **arguments)
    _report_run(result, out, result.sample_command or result.comparison_command)


@command(o.DEBIAS)
def debias(out: Path, **arguments: Any) -> None:
    """Train a baseline and a debiased model, and judge the two on held-out rows."""
    _report_run(evenhand.debias(out=out, **arguments), out)


def _report_run(result: Any, out: Path, next_command: str | None = None) -> None:
    report(result)
    _say_sample_command(next_command)
    if not result.has_model:
        say(f"The report is {out / 'report.html'}. No model was written.")
        raise click.exceptions.Exit(NO_MODEL)
    say(f"The report is {out / 'report.html'}, and the model is in {out / 'model'}.")
    if not result.ships:
        say("That model is not yet cleared to ship.")


def _say_sample_command(line: str | None) -> None:
    """A report wraps its lines, and this one can be copied."""
    if line:
        say("To pick the next rows to label, run:")
        say(f"  {line}")


@command(o.COMPARE)
def compare(data: Sequence[str], methods: Sequence[str], out: Path, **arguments: Any) -> None:
    """Compare methods over several splits, beside the controls."""
    rows, more_methods = _data_and_methods(data)
    report(evenhand.compare(data=rows, methods=[*methods, *more_methods], out=out, **arguments))
    say(f"The report is {out / 'report.html'}, and each run is a row of {out / 'results.csv'}.")


def _data_and_methods(words: Sequence[str]) -> tuple[str, list[str]]:
    """An option takes one value, so the rest of `--method a b c` arrives beside DATA."""
    from evenhand.methods.registry import METHODS
    from evenhand.specs import Spec

    others = [word for word in words if Spec.parse(word).name not in METHODS]
    if others:
        data = max(others, key=lambda word: word.startswith("dataset:") or Path(word).exists())
        return data, [word for word in words if word != data]
    raise InputError(f"DATA is missing. {o.COMPARE.python['data'].help}")


@command(o.PREDICT)
def predict(**arguments: Any) -> None:
    """Write the data back with a model's prediction and score."""
    report(evenhand.predict(**arguments))


@command(o.EXPLAIN)
def explain(text: str, json: Path | None, html: Path | None, **arguments: Any) -> None:
    """Show the words that a model's decision used, and which of them are sensitive."""
    from evenhand.io.text import decode

    refuse_overwriting([json, html], [arguments["model"], arguments["terms"]])
    if text == "-":
        text, warnings = decode(sys.stdin.buffer.read(), "The input")
        warn(warnings)
    report(evenhand.explain(text=text, **arguments), json, html)


@command(o.GROUPS)
def groups(**arguments: Any) -> None:
    """Write the data back with each row's group."""
    report(evenhand.assign_groups(**arguments))


@command(o.SERVE)
def serve(
    model: str,
    host: str,
    port: int,
    stuck_after: float,
    config: None,
    **loading: Any,
) -> None:
    """Serve a model over HTTP. Set EVENHAND_TOKEN to require a bearer token."""
    if not 0 <= port <= 65535:
        raise InputError(f"--port is {port}. Pass a number from 0 to 65535.")
    if not stuck_after > 0:
        raise InputError(f"--stuck-after is {stuck_after}. Pass a number of seconds above 0.")
    require_extra("evenhand serve", "serve", ["fastapi", "prometheus_client", "uvicorn"])
    from evenhand.serve.app import address_of, create_app, is_private, listen, run_server

    token = os.environ[TOKEN].strip() if TOKEN in os.environ else None
    if token == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a secret, or unset it.")
    app = create_app(evenhand.load(model, **loading), token, stuck_after)
    with listen(host, port) as opened:
        if not (token or is_private(opened)):
            warn([f"Anyone who can reach this machine can use the model. Set {TOKEN}."])
        say(f"Serving {model} at {address_of(opened)}. Press Ctrl-C to stop.")
        with progress.shown_on(progress.silent), suppress(KeyboardInterrupt):
            run_server(app, opened)
