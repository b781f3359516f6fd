"""`evenhand.predict` and `evenhand.assign_groups`, and their results."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from rich.console import RenderableType

from evenhand.data.labels import Label
from evenhand.errors import InputError
from evenhand.io.reader import Wanted
from evenhand.models.references import ModelReference
from evenhand.render.formats import percent
from evenhand.render.table import ReportTable
from evenhand.render.terminal import MAX_TERMINAL_ROWS, table_view
from evenhand.workflows.annotate.run import (
    Annotated,
    Annotator,
    annotate,
    group_annotator,
    prediction_columns,
)
from evenhand.workflows.inputs import gather, refuse_clobbering, several
from evenhand.workflows.parallel import on_ray
from evenhand.workflows.result import Result


@dataclass(frozen=True, repr=False)
class _AnnotatedResult(Result):
    _heading: ClassVar[str]
    _annotated: Annotated

    @property
    def rows(self) -> int:
        return self._annotated.rows

    @property
    def counts(self) -> dict[str, int]:
        return dict(self._annotated.counts)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._annotated.warnings)

    def table(self) -> pl.DataFrame:
        """Give the rows that were passed in, with the new columns beside them."""
        return self._frames()[0]

    def _frames(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        table, new = self._annotated.table, self._annotated.new
        if table is None or new is None:
            raise InputError(
                "The rows were written to a file, and not kept. Read it, or omit out=."
            )
        return table, new

    def __rich__(self) -> RenderableType:
        counts = self._annotated.counts.most_common()
        shown, more = counts[:MAX_TERMINAL_ROWS], len(counts) - MAX_TERMINAL_ROWS
        if self._annotated.ungrouped:
            shown.append(("(none)", self._annotated.ungrouped))
        rows = [[name, f"{count:,}", percent(count / max(self.rows, 1))] for name, count in shown]
        note = f"The largest {MAX_TERMINAL_ROWS} are shown; the file has {more:,} more."
        return table_view(
            ReportTable("", [self._heading, "Rows", "Share"], rows, note * (more > 0))
        )


class PredictResult(_AnnotatedResult):
    """What `predict` gave. With `out`, the rows are in that file, and only the counts are here.

    Attributes
    ----------
    predictions : list of labels
        Each text's predicted label.
    scores : list of float
        Each text's probability of being flagged or, without a flagged class, of its prediction.
    rows : int
        How many texts there were.
    counts : dict of str to int
        How many got each prediction.
    warnings : tuple of str
        Notes on the file, and on texts that the model could not read in full.
    """

    _heading = "Prediction"

    @property
    def predictions(self) -> list[Label]:
        return self._frames()[1]["prediction"].to_list()

    @property
    def scores(self) -> list[float]:
        return self._frames()[1]["score"].to_list()


class GroupsResult(_AnnotatedResult):
    """What `assign_groups` gave. With `out`, the rows are in that file, and only the counts here.

    Attributes
    ----------
    rows : int
        How many rows there were.
    counts : dict of str to int
        How many are in each group.
    ungrouped : int
        How many are in none.
    warnings : tuple of str
        Notes on the file, and on what inferred groups do and do not mean.
    """

    _heading = "Group"

    @property
    def ungrouped(self) -> int:
        return self._annotated.ungrouped


def predict(
    model: Any,
    texts: Any = None,
    *,
    data: Any = None,
    out: str | Path | None = None,
    model_positive: Any = None,
    trust: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    ray: str | None = None,
) -> PredictResult:
    """Run a model on texts, and add the columns "prediction" and "score".

    Parameters
    ----------
    model : Model, str, estimator or function
        The classifier, as `audit` takes it.
    texts : list, array, Series or str
        The texts or, with `data`, the name of their column: "text" by default.
    data : path or data frame, optional
        A table, as `audit` takes it. All its rows and columns come back, in order.
    out : path, optional
        A file to write, in the format of its extension. The rows are then not held in
        memory, so `data` can be of any size.
    model_positive, trust, encoding, delimiter, ray
        As for `audit`.

    Returns
    -------
    PredictResult

    Examples
    --------
    >>> import evenhand
    >>> def shouting(texts):
    ...     return [0.9 if text.isupper() else 0.2 for text in texts]
    >>> result = evenhand.predict(shouting, ["hello", "GO AWAY"])
    >>> result.predictions, result.scores
    ([0, 1], [0.2, 0.9])
    """
    refuse_clobbering([out], data, model)
    inputs = gather(
        data,
        {"texts": texts},
        encoding=encoding,
        delimiter=delimiter,
        required=["texts"],
        keeps_others=True,
    )
    reference = ModelReference(model, several(model_positive), trust)
    annotator = Annotator(
        Wanted([inputs.text]), partial(prediction_columns, reference, inputs.text)
    )
    with on_ray(ray):
        return PredictResult(annotate(inputs.source, annotator, Path(out) if out else None))


def assign_groups(
    texts: Any = None,
    groups: Any = None,
    *,
    data: Any = None,
    out: str | Path | None = None,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> GroupsResult:
    """Add each row's group: a column "group" or, where groups may overlap, a 0/1 column for each.

    Parameters
    ----------
    texts, data, out
        The rows, and where to write them, as for `predict`. Only `infer` needs the texts.
    groups, members, infer, terms
        Where the groups come from, as for `audit`.
    encoding, delimiter
        As for `audit`.

    Returns
    -------
    GroupsResult

    Examples
    --------
    >>> import evenhand
    >>> result = evenhand.assign_groups(["my gay friend", "nice weather"], infer="identity")
    >>> result.table().rows(named=True)
    [{'texts': 'my gay friend', 'gay': 1}, {'texts': 'nice weather', 'gay': 0}]
    """
    refuse_clobbering([out], data, terms)
    inputs = gather(
        data,
        {"texts": texts},
        groups,
        members,
        infer,
        terms,
        encoding=encoding,
        delimiter=delimiter,
        keeps_others=True,
    )
    annotator = group_annotator(inputs.grouping, inputs.text)
    return GroupsResult(annotate(inputs.source, annotator, Path(out) if out else None))
