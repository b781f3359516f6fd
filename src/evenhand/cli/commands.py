"""The commands. Each parses its arguments, calls the public function, and shows the result."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import evenhand
from evenhand import progress
from evenhand.cli import options as o
from evenhand.cli.console import report, say, show, warn
from evenhand.errors import InputError
from evenhand.io.files import refuse_overwriting, write_json

FAILED = 1
TOKEN = "EVENHAND_TOKEN"


def demo(out: o.OutFolder = Path("evenhand-demo")) -> None:
    """Audit and debias a classifier on a synthetic forum, offline and in seconds."""
    from rich.text import Text

    from evenhand.workflows.debias.demo import NOTICE, SAMPLE, run_demo

    result = run_demo(out)
    show(Text(f"{NOTICE}\n"))
    show(result)
    say(f"The report is {out / 'report.html'}. To run the same steps yourself:")
    say(f"  evenhand debias {out / SAMPLE} --group community --out run")
    say(f"  evenhand audit {out / 'test.jsonl'} --group group --model {out / 'baseline'}")


def audit(
    data: o.Data,
    pred: Annotated[str | None, o.option("COL", "Audit this column of predictions.")] = None,
    score: Annotated[str | None, o.option("COL", "Audit this column of scores.")] = None,
    model: Annotated[str | None, o.option("REF", f"Audit a model. {o.REF_HELP}")] = None,
    threshold: Annotated[
        float | None, o.option("X", "A score above this is flagged. By default 0.5.")
    ] = None,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
    why: Annotated[
        bool, typer.Option(help="Where there are texts, look for the causes of false positives.")
    ] = True,
    json: o.Json = None,
    html: o.Html = None,
    ray: o.Ray = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Measure how a classifier treats each group, and look for the causes."""
    from evenhand.scoring.predictions import DEFAULT_THRESHOLD
    from evenhand.workflows.inputs import refuse_clobbering

    if threshold is not None and pred is not None:
        raise InputError("--threshold cuts scores. Pass it with --score or --model.")
    if model_positive and model is None:
        raise InputError("--model-positive names a model's class. Pass it with --model.")
    refuse_clobbering([json, html], data, terms, model)
    result = evenhand.audit(
        data=data,
        y_true=label,
        y_pred=pred,
        scores=score,
        model=model,
        texts=text if why or html or model or infer else None,
        threshold=DEFAULT_THRESHOLD if threshold is None else threshold,
        groups=group,
        members=o.member_columns(members),
        infer=infer,
        terms=terms,
        minority=minority,
        positive=positive,
        label_threshold=label_threshold,
        gap=gap,
        model_positive=model_positive,
        trust=trust,
        why=why,
        encoding=encoding,
        delimiter=delimiter,
        ray=ray,
    )
    report(result, json, html)


def debias(
    data: o.Data,
    out: o.OutFolder,
    method: Annotated[str, o.option("SPEC", "A method, then any `,key=value`.")] = "auto",
    model: o.ModelSpec = None,
    budget: o.Budget = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    test: o.Test = None,
    split: o.Split = None,
    split_by: o.SplitBy = None,
    seed: o.Seed = 0,
    recall_budget: o.RecallBudget = 0.05,
    group_recall_budget: o.GroupRecallBudget = 0.10,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Train a baseline and a debiased model, and judge the two on held-out rows."""
    result = evenhand.debias(
        data=data,
        texts=text,
        labels=label,
        groups=group,
        members=o.member_columns(members),
        infer=infer,
        terms=terms,
        minority=minority,
        positive=positive,
        label_threshold=label_threshold,
        gap=gap,
        test=test,
        split=split,
        split_by=split_by,
        seed=seed,
        encoding=encoding,
        delimiter=delimiter,
        method=method,
        model=model,
        budget=budget,
        out=out,
        recall_budget=recall_budget,
        group_recall_budget=group_recall_budget,
    )
    report(result)
    say(f"The report is {out / 'report.html'}, and the model is in {out / 'model'}.")


def compare(
    words: Annotated[list[str], typer.Argument(metavar="DATA", help=o.DATA_HELP)],
    out: Annotated[Path, o.option("DIR", "The folder to write. An earlier run there resumes.")],
    method: Annotated[list[str], o.option("SPEC...", "The methods. Controls are added.")],
    model: o.ModelSpec = None,
    budget: o.Budget = None,
    runs: o.Runs = 10,
    folds: Annotated[
        int | None, o.option("N", "In place of --runs: test on every row once, and pool.")
    ] = None,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    test: o.Test = None,
    split: o.Split = None,
    split_by: o.SplitBy = None,
    seed: o.Seed = 0,
    recall_budget: o.RecallBudget = 0.05,
    group_recall_budget: o.GroupRecallBudget = 0.10,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Compare methods over several splits, beside the controls."""
    data, more_methods = _data_and_methods(words)
    result = evenhand.compare(
        data=data,
        texts=text,
        labels=label,
        groups=group,
        members=o.member_columns(members),
        infer=infer,
        terms=terms,
        minority=minority,
        positive=positive,
        label_threshold=label_threshold,
        gap=gap,
        test=test,
        split=split,
        split_by=split_by,
        seed=seed,
        encoding=encoding,
        delimiter=delimiter,
        methods=[*method, *more_methods],
        out=out,
        model=model,
        budget=budget,
        runs=runs,
        folds=folds,
        jobs=jobs,
        ray=ray,
        recall_budget=recall_budget,
        group_recall_budget=group_recall_budget,
    )
    report(result)
    say(f"The report is {out / 'report.html'}, and each run is a row of {out / 'results.csv'}.")


def _data_and_methods(words: list[str]) -> tuple[str, list[str]]:
    """An option takes one value, so the rest of `--method a b c` arrives beside DATA."""
    from evenhand.methods.registry import METHODS
    from evenhand.specs import Spec

    others = [word for word in words if Spec.parse(word).name not in METHODS]
    if others:
        data = max(others, key=lambda word: word.startswith("dataset:") or Path(word).exists())
        return data, [word for word in words if word != data]
    raise InputError(f"DATA is missing. Pass {o.DATA_HELP[0].lower()}{o.DATA_HELP[1:]}")


def gate(
    data: o.Data,
    before: Annotated[str | None, o.option("REF", f"The old model. {o.REF_HELP}")] = None,
    after: Annotated[str | None, o.option("REF", "The new model.")] = None,
    before_pred: Annotated[str | None, o.option("COL", "The old model's predictions.")] = None,
    after_pred: Annotated[str | None, o.option("COL", "The new model's predictions.")] = None,
    model_positive: o.ModelPositive = None,
    before_positive: Annotated[
        list[str] | None, o.option("CLASS", "As --model-positive, for the old model only.")
    ] = None,
    after_positive: Annotated[
        list[str] | None, o.option("CLASS", "As --model-positive, for the new model only.")
    ] = None,
    trust: o.Trust = False,
    json: o.Json = None,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    minority: o.Minority = None,
    text: o.Text = "text",
    label: o.Label = "label",
    label_threshold: o.LabelThreshold = None,
    positive: o.Positive = None,
    gap: o.Gap = None,
    max_gap: Annotated[
        float | None, o.option("SHARE", "Also fail if the new gap is above this.", o.LIMITS)
    ] = None,
    max_fpr: Annotated[
        float | None, o.option("SHARE", "Also fail if any group's FPR is above this.", o.LIMITS)
    ] = None,
    recall_budget: o.RecallBudget = 0.05,
    group_recall_budget: o.GroupRecallBudget = 0.10,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Exit with 1 if a new model is worse than the old beyond noise. Prints Markdown."""
    from evenhand.workflows.inputs import refuse_clobbering

    refuse_clobbering([json], data, terms, before, after)
    result = evenhand.gate(
        data=data,
        y_true=label,
        before=before_pred,
        after=after_pred,
        before_model=before,
        after_model=after,
        model_positive=model_positive,
        before_positive=before_positive,
        after_positive=after_positive,
        trust=trust,
        texts=text,
        groups=group,
        members=o.member_columns(members),
        infer=infer,
        terms=terms,
        minority=minority,
        positive=positive,
        label_threshold=label_threshold,
        gap=gap,
        max_gap=max_gap,
        max_fpr=max_fpr,
        recall_budget=recall_budget,
        group_recall_budget=group_recall_budget,
        encoding=encoding,
        delimiter=delimiter,
    )
    if json:
        write_json(json, result.to_dict())
    warn(result.warnings)
    print(result, end="")
    if not result.passed:
        raise typer.Exit(FAILED)


def predict(
    ref: o.Ref,
    data: o.Data,
    out: o.OutFile,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
    text: o.Text = "text",
    ray: o.Ray = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Write the data back with a model's prediction and score."""
    result = evenhand.predict(
        ref,
        text,
        data=data,
        out=out,
        model_positive=model_positive,
        trust=trust,
        encoding=encoding,
        delimiter=delimiter,
        ray=ray,
    )
    report(result)


def explain(
    ref: o.Ref,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text, or `-` to read stdin.")],
    json: o.Json = None,
    html: o.Html = None,
    terms: Annotated[Path | None, o.option("FILE", "Your own list of sensitive words.")] = None,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
) -> None:
    """Show the words that a model's decision used, and which of them are sensitive."""
    refuse_overwriting([json, html], [ref, terms])
    if text == "-":
        from evenhand.io.text import decode

        text, warnings = decode(sys.stdin.buffer.read(), "The input")
        warn(warnings)
    result = evenhand.explain(ref, text, terms=terms, positive=model_positive, trust=trust)
    report(result, json, html)


def groups(
    data: o.Data,
    out: o.OutFile,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    text: o.Text = "text",
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
) -> None:
    """Write the data back with each row's group."""
    result = evenhand.assign_groups(
        text,
        data=data,
        out=out,
        groups=group,
        members=o.member_columns(members),
        infer=infer,
        terms=terms,
        encoding=encoding,
        delimiter=delimiter,
    )
    report(result)


def serve(
    ref: o.Ref,
    host: Annotated[str, o.option("ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
) -> None:
    """Serve a model over HTTP. Set EVENHAND_TOKEN to require a bearer token."""
    from evenhand.extras import require_extra

    require_extra("evenhand serve", "serve", ["fastapi", "uvicorn"])
    from evenhand.serve.app import address_of, create_app, is_private, listen, run_server

    token = os.environ[TOKEN].strip() if TOKEN in os.environ else None
    if token == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a secret, or unset it.")
    app = create_app(evenhand.load(ref, positive=model_positive, trust=trust), token)
    with listen(host, port) as opened:
        if not (token or is_private(opened)):
            warn([f"Anyone who can reach this machine can use the model. Set {TOKEN}."])
        say(f"Serving {ref} at {address_of(opened)}. Press Ctrl-C to stop.")
        with progress.shown_on(progress.silent), suppress(KeyboardInterrupt):
            run_server(app, opened)
