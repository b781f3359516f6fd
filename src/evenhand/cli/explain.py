"""evenhand explain"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import options as o
from evenhand.cli.console import refuse_overwriting, show, warn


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
    from evenhand.data.reading.text import decode
    from evenhand.files import write_json, write_text
    from evenhand.groups.sensitive_words import WordList
    from evenhand.models.references import open_model
    from evenhand.reports.explanation import explanation_page, explanation_view
    from evenhand.workflows.explain import explain as explain_text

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
