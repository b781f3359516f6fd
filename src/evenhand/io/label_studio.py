"""Label Studio's files: the tasks and the config that go in, and the exports that come out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.io.files import write_text
from evenhand.io.table import Table, cell_text
from evenhand.io.writers import write_table

ANNOTATOR, CHOICE = "annotator", "label"
_SKIPPED = "skipped"


def write_tasks(rows: pl.DataFrame, path: Path) -> None:
    """A task for each row. No column may be "id": exports put the task's own number there."""
    write_table(rows.select(data=pl.struct(pl.all())), path)


def write_config(question: str, text: str, choices: Sequence[str], path: Path) -> None:
    """A page that shows the tasks' field `text`, and takes one of the choices."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Header", value=question)
    ElementTree.SubElement(view, "Text", name=text, value=f"${text}")
    control = ElementTree.SubElement(
        view, "Choices", name=CHOICE, toName=text, choice="single-radio", required="true"
    )
    for choice in choices:
        ElementTree.SubElement(control, "Choice", value=choice)
    ElementTree.indent(view)
    write_text(path, ElementTree.tostring(view, encoding="unicode") + "\n")


def annotations_in(table: Table, fields: Sequence[str]) -> Table | None:
    """An export with a row for each annotation, or None if the table is no export.

    It has the tasks' `fields`, ANNOTATOR and CHOICE. A task that nobody opened has no choice.
    """
    if table.has("annotations") and table.has("data"):
        return _flattened(table, fields)
    if not (table.has("annotation_id") and table.has(ANNOTATOR)):
        return None
    # JSON-MIN and CSV have the column of choices only if some task was given one.
    table = table.with_blanks([CHOICE] * (not table.has(CHOICE)))
    choices = table.column(CHOICE, "--label").with_lists_as_text().strings()
    return replace(table, frame=table.frame.with_columns(choices))


def _flattened(table: Table, fields: Sequence[str]) -> Table:
    """The full JSON export nests each task's annotations. It alone tells of skipped tasks."""
    cells, rows = [], []
    tasks = zip(table.rows, table.frame["data"], table.frame["annotations"], strict=True)
    for row, data, annotations in tasks:
        try:
            found = [*_choices(annotations or [])] or [(None, None)]
            cells += [[*(cell_text(data.get(name)) for name in fields), *each] for each in found]
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{table.title}, row {row} is not a task as Label Studio exports it. Export the "
                "project again as JSON, JSON-MIN or CSV."
            ) from error
        rows += [row] * len(found)
    schema = dict.fromkeys([*fields, ANNOTATOR, CHOICE], pl.String)
    return replace(table, frame=pl.DataFrame(cells, schema, orient="row"), rows=np.array(rows))


def _choices(annotations: list[dict[str, Any]]) -> Iterator[tuple[str | None, str | None]]:
    """Each annotation's author and choice. Drafts and a model's predictions are not among them."""
    for annotation in annotations:
        author = annotation.get("completed_by")
        author = author.get("email") or author.get("id") if isinstance(author, dict) else author
        is_skipped = annotation.get("was_cancelled") or annotation.get("skipped")
        results = [] if is_skipped else annotation.get("result") or []
        chosen = [
            choice
            for result in results
            if result.get("from_name") == CHOICE
            for choice in result["value"]["choices"]
        ]
        yield cell_text(author), ", ".join(chosen) or _SKIPPED
