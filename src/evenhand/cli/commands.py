"""The commands. Each parses its arguments, calls the public function, and shows the result."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from evenhand import progress
from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, refuse_writing_into, say, show, warn
from evenhand.errors import InputError

FAILED = 1
TOKEN = "EVENHAND_TOKEN"


def demo(out: o.OutFolder = Path("evenhand-demo")) -> None:
    """Audit and debias a classifier on a synthetic forum, offline and in seconds."""
    from rich.text import Text

    from evenhand.workflows.debias.demo import NOTICE, SAMPLE, run_demo
    from evenhand.workflows.debias.folder import run_folder, write_run
    from evenhand.workflows.debias.report import debias_page, debias_view

    with run_folder(out) as draft:
        run = run_demo(draft)
        write_run(run, debias_page(run), draft)
    show(Text(f"{NOTICE}\n"))
    show(debias_view(run))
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
) -> None:
    """Measure how a classifier treats each group, and look for the causes."""
    from evenhand.io.files import write_json, write_text
    from evenhand.workflows.audit.report import audit_view
    from evenhand.workflows.audit.run import audit_file
    from evenhand.workflows.inputs import Classifier
    from evenhand.workflows.parallel import on_ray

    refuse_overwriting([json, html], [data, terms, model])
    refuse_writing_into(data, [json])
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    classifier = Classifier(pred, score, model, threshold, model_positive or (), trust)
    with on_ray(ray):
        run = audit_file(data, layout, classifier, with_evidence=html is not None, with_causes=why)
    if json:
        write_json(json, run.to_dict())
    if html:
        from evenhand.workflows.audit.report import audit_page

        write_text(html, audit_page(run))
    warn(run.audit.warnings)
    show(audit_view(run))


def debias(
    data: o.Data,
    out: o.OutFolder,
    method: Annotated[
        str | None, o.option("SPEC", "A method, then any `,key=value`. By default `auto`.")
    ] = None,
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
) -> None:
    """Train a baseline and a debiased model, and judge the two on held-out rows."""
    from evenhand.methods.registry import DEFAULT_METHOD
    from evenhand.metrics.harm import Limits
    from evenhand.models.trainers import make_trainer, require_savable
    from evenhand.workflows.debias.folder import run_folder, write_run
    from evenhand.workflows.debias.report import debias_page, debias_view
    from evenhand.workflows.debias.run import debias as run_debias
    from evenhand.workflows.experiment import model_for, read_experiment, with_budget

    (method,) = with_budget([method or DEFAULT_METHOD], budget)
    limits = Limits(recall_budget, group_recall_budget)
    trainer = make_trainer(model_for([method], model))
    require_savable(trainer)
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    with run_folder(out, [data, test, terms]) as draft:
        experiment = read_experiment(data, layout, test, split, split_by)
        run = run_debias(experiment, trainer, method, limits, seed)
        write_run(run, debias_page(run), draft)
    warn(run.warnings)
    show(debias_view(run))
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
) -> None:
    """Compare methods over several splits, beside the controls."""
    from evenhand.metrics.harm import Limits
    from evenhand.workflows.compare.report import comparison_view, save_comparison
    from evenhand.workflows.compare.run import compare as run_comparison
    from evenhand.workflows.experiment import model_for, read_experiment, with_budget
    from evenhand.workflows.parallel import on_ray

    data, more_methods = _data_and_methods(words)
    methods = with_budget([*method, *more_methods], budget)
    limits = Limits(recall_budget, group_recall_budget)
    model = model_for(methods, model)
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    experiment = read_experiment(data, layout, test, split, split_by)
    with on_ray(ray):
        comparison = run_comparison(
            experiment,
            model,
            methods,
            out,
            runs=runs,
            seed=seed,
            limits=limits,
            jobs=jobs,
            folds=folds,
        )
    warn([*comparison.warnings, *save_comparison(comparison, out)])
    show(comparison_view(comparison))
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
) -> None:
    """Exit with 1 if a new model is worse than the old beyond noise. Prints Markdown."""
    from evenhand.io.files import write_json
    from evenhand.metrics.gate import AbsoluteLimits
    from evenhand.metrics.harm import Limits
    from evenhand.models.store import is_model_folder
    from evenhand.workflows.gate.report import gate_markdown
    from evenhand.workflows.gate.run import gate_file
    from evenhand.workflows.inputs import Classifier

    def classifier(
        side: str, model: str | None, pred: str | None, own: list[str] | None
    ) -> Classifier:
        if (model is None) == (pred is None):
            raise InputError(f"Pass exactly one of --{side} REF and --{side}-pred COLUMN.")
        is_outside = model is not None and not is_model_folder(Path(model))
        flagged = own or (model_positive if is_outside else None) or ()
        return Classifier(pred, model=model, model_positive=flagged, trust=trust)

    refuse_overwriting([json], [data, terms, before, after])
    refuse_writing_into(data, [json])
    pair = (
        classifier("before", before, before_pred, before_positive),
        classifier("after", after, after_pred, after_positive),
    )
    grouping = o.grouping_of(group, members, infer, terms)
    layout = o.layout_of(text, label, positive, grouping, gap, minority, label_threshold)
    limits, absolute_limits = (
        Limits(recall_budget, group_recall_budget),
        AbsoluteLimits(max_gap, max_fpr),
    )
    run = gate_file(data, layout, pair, limits, absolute_limits)
    if json:
        write_json(json, run.to_dict())
    warn(run.warnings)
    print(gate_markdown(run), end="")
    if not run.ruling.passed:
        raise typer.Exit(FAILED)


def predict(
    ref: o.Ref,
    data: o.Data,
    out: o.OutFile,
    model_positive: o.ModelPositive = None,
    trust: o.Trust = False,
    text: o.Text = "text",
    ray: o.Ray = None,
) -> None:
    """Write the data back with a model's prediction and score."""
    from evenhand.models.references import ModelReference
    from evenhand.workflows.annotate import add_predictions, counts_view
    from evenhand.workflows.parallel import on_ray

    refuse_overwriting([out], [data, ref])
    refuse_writing_into(data, [out])
    reference = ModelReference(ref, tuple(model_positive or ()), trust)
    with on_ray(ray):
        annotated = add_predictions(data, reference, out, text)
    warn(annotated.warnings)
    show(counts_view(annotated, "Prediction"))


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
    from evenhand.groups.sensitive_words import WordList
    from evenhand.io.files import write_json, write_text
    from evenhand.io.text import decode
    from evenhand.models.references import open_model
    from evenhand.workflows.explain.report import explanation_page, explanation_view
    from evenhand.workflows.explain.run import explain as explain_text

    refuse_overwriting([json, html], [ref, terms])
    words = WordList.named(str(terms.absolute())) if terms else None
    model = open_model(ref, model_positive or (), trust)
    if text == "-":
        text, warnings = decode(sys.stdin.buffer.read(), "The input")
        warn(warnings)
    explanation = explain_text(model, text, words)
    if json:
        write_json(json, explanation.to_dict())
    if html:
        write_text(html, explanation_page(explanation))
    warn(explanation.warnings)
    show(explanation_view(explanation))


def groups(
    data: o.Data,
    out: o.OutFile,
    group: o.Group = None,
    members: o.Members = None,
    infer: o.Infer = None,
    terms: o.Terms = None,
    text: o.Text = "text",
) -> None:
    """Write the data back with each row's group."""
    from evenhand.workflows.annotate import add_groups, counts_view

    refuse_overwriting([out], [data, terms])
    refuse_writing_into(data, [out])
    annotated = add_groups(data, o.grouping_of(group, members, infer, terms), out, text)
    warn(annotated.warnings)
    show(counts_view(annotated, "Group"))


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
    from evenhand.models.references import open_model
    from evenhand.serve.app import address_of, create_app, is_private, listen, run_server

    token = os.environ[TOKEN].strip() if TOKEN in os.environ else None
    if token == "":
        raise InputError(f"{TOKEN} is set but empty. Give it a secret, or unset it.")
    app = create_app(open_model(ref, model_positive or (), trust), token)
    with listen(host, port) as opened:
        if not (token or is_private(opened)):
            warn([f"Anyone who can reach this machine can use the model. Set {TOKEN}."])
        say(f"Serving {ref} at {address_of(opened)}. Press Ctrl-C to stop.")
        with progress.shown_on(progress.silent), suppress(KeyboardInterrupt):
            run_server(app, opened)
