"""`evenhand.predict` and `evenhand.assign_groups`, which give a table back with new columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import polars as pl

from evenhand import parallel
from evenhand.arrays import Floats, Ints
from evenhand.classifiers.model import Model, classify, reading_warnings
from evenhand.data.arguments import refuse_clobbering
from evenhand.data.groups.grouping import MAX_GROUPS, Grouping, group_warnings
from evenhand.data.labels import Label
from evenhand.data.new_columns import beside, group_columns
from evenhand.data.spec import TEXT, DataSpec
from evenhand.errors import InputError, merged, note_if_any
from evenhand.io.files import scratch_file
from evenhand.io.reader import Shard, Wanted
from evenhand.io.stacking import Spool, frame_of, stacked
from evenhand.io.table import Table, name_key
from evenhand.io.writers import check_writable_format, write_chunks
from evenhand.models.references import ModelReference
from evenhand.models.repair.changes import Changes, added, drift_warnings
from evenhand.models.repair.model import RepairedModel
from evenhand.parallel import on_ray
from evenhand.progress import step
from evenhand.report.document import Report, ReportTable, Section, row_limit
from evenhand.report.formats import percent
from evenhand.scan.classifiers import base_scores_for, reference_to
from evenhand.workflows.options import GROUPS, PREDICT, GroupsOptions, PredictOptions
from evenhand.workflows.result import Result


@dataclass(frozen=True)
class NewColumns:
    """What is added to one chunk."""

    columns: list[pl.Series]
    counts: dict[str, int]
    """The rows in each group, or with each prediction."""
    warnings: list[str]
    ungrouped: int = 0
    changes: Sequence[Changes] = ()
    """For a repair: the decisions that it changed at each threshold."""


@dataclass(frozen=True)
class Annotator:
    wanted: Wanted
    add: Callable[[Table], NewColumns]
    finish: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone
    """Tidies the new columns, once every chunk has had its say in which there are."""


@dataclass
class Annotated:
    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    ungrouped: int = 0
    changes: Sequence[Changes] = ()
    warnings: list[str] = field(default_factory=list)
    table: pl.DataFrame | None = None
    new: pl.DataFrame | None = None
    """All the columns, and the new ones alone. None if they were written to a file."""


def group_annotator(grouping: Grouping, text: str) -> Annotator:
    grouping.require()

    def add(chunk: Table) -> NewColumns:
        groups = grouping.of_table(chunk, text)
        counts = {name: int(groups.in_any([name]).sum()) for name in groups.names}
        ungrouped = int((~groups.in_any(groups.names)).sum())
        return NewColumns(group_columns(groups), counts, group_warnings(groups), ungrouped)

    def with_every_identity(new: pl.DataFrame) -> pl.DataFrame:
        # A chunk has no column for an identity that none of its texts mentions.
        return new.select(map(new.get_column, sorted(new.columns))).fill_null(0)

    def with_every_listed_group(new: pl.DataFrame) -> pl.DataFrame:
        # A column of 0 and 1 gives one group under its own name, as does a chunk of empty lists.
        listed = [name for name in new.columns if name_key(name) != name_key(grouping.members[0])]
        return with_every_identity(new[listed]) if listed else new

    wanted = Wanted([text, *grouping.columns])
    if len(grouping.members) == 1:
        return Annotator(wanted, add, with_every_listed_group)
    if grouping.infer == "identity":
        return Annotator(wanted, add, with_every_identity)
    return Annotator(wanted, add)


@dataclass(frozen=True)
class Answers:
    """What a model made of some texts. Those that a hosted one did not answer have a reason."""

    decisions: Ints
    scores: Floats
    """Like `decisions`, for the answered texts only."""
    reasons: list[str | None]
    changes: Sequence[Changes] = ()
    """For a repair: the decisions that it changed at each threshold."""
    warnings: Sequence[str] = ()

    @classmethod
    def of(cls, model: Model, texts: list[str]) -> Self:
        """The server takes them from here too, as a table would slow each request."""
        reasons = model.unanswered(texts)
        answered = [text for text, reason in zip(texts, reasons, strict=True) if not reason]
        if isinstance(model, RepairedModel) and answered:
            found = model.repaired(answered)
            decisions, scores = model.decide(found.probabilities), model.scores(found.probabilities)
            return cls(decisions, scores, reasons, found.changes, found.warnings)
        probabilities, decisions = classify(model, answered)
        return cls(decisions, model.scores(probabilities), reasons)

    def spread(self, values: list[Any]) -> list[Any]:
        """With None in the place of each unanswered text."""
        rest = iter(values)
        return [None if reason else next(rest) for reason in self.reasons]


def prediction_columns(
    reference: ModelReference, text: str, base_scores: str | None, chunk: Table
) -> NewColumns:
    model, texts = reference.model, chunk.column(text, "--text").texts()
    if base_scores is not None:
        model = model.given(chunk.column(base_scores, "--score"))
    found = Answers.of(model, texts)
    predictions = pl.Series("prediction", model.classes, strict=False).gather(found.decisions)
    columns, warnings = (
        [predictions, pl.Series("score", found.scores)],
        [*reading_warnings(model, texts), *found.warnings],
    )
    if model.remote:
        places = pl.Series(found.spread([*range(len(predictions))]), dtype=pl.Int64)
        columns = [each.gather(places) for each in columns]
        columns.append(pl.Series("unanswered", found.reasons, dtype=pl.String))
        note = 'There is no answer, and so no prediction, for {}. "unanswered" has the reason.'
        warnings += note_if_any(note, places.null_count(), "row")
    sizes = np.bincount(found.decisions, minlength=len(model.classes)).tolist()
    counts = dict(zip(map(str, model.classes), sizes, strict=True))
    return NewColumns(columns, counts, warnings, changes=found.changes)


def annotate(spec: DataSpec, annotator: Annotator, out: Path | None) -> Annotated:
    """Without `out`, the rows are kept in memory."""
    result, source = Annotated(), spec.name or "The data"
    chunks = _annotated_chunks(spec, annotator, result)
    if out is None:
        given, new = map(stacked, zip(*chunks, strict=True))
        result.new = annotator.finish(new)
        result.table, renamed = beside(given, result.new.get_columns(), source)
        result.warnings += renamed
    else:
        check_writable_format(out)
        _write(chunks, annotator, out, source, result.warnings)
    result.warnings = merged(result.warnings)
    return result


def _annotated_chunks(
    spec: DataSpec, annotator: Annotator, total: Annotated
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Each chunk's own columns and its new ones. Their counts are added to `total`."""
    shards, total.warnings[:] = spec.shards()
    notes: list[str] = []
    with step("Working through the rows") as advance:
        for chunk, new in _with_new_columns(spec, shards, annotator):
            total.counts.update(new.counts)
            if len(total.counts) > MAX_GROUPS:
                raise InputError(
                    f"{chunk.title} has more than the {MAX_GROUPS:,} groups that are supported. "
                    "Choose a column of categories."
                )
            total.rows, total.ungrouped = total.rows + len(chunk), total.ungrouped + new.ungrouped
            total.changes = added(total.changes, new.changes)
            total.warnings += chunk.warnings
            notes += new.warnings
            yield chunk.frame, frame_of(new.columns, len(chunk))
            advance(len(chunk))
    # After the reader's, which come with a shard's last chunk, wherever that starts.
    total.warnings += notes
    if spec.name and not total.rows:
        raise spec.no_rows()


def _with_new_columns(
    spec: DataSpec, shards: Sequence[Shard | Table], annotator: Annotator
) -> Iterator[tuple[Table, NewColumns]]:
    wanted, first = annotator.wanted, shards[0]
    if not (parallel.is_joined() and isinstance(first, Shard) and first.is_file):
        chunks = (chunk for shard in shards for chunk in spec.chunks(wanted, shard))
        yield from ((chunk, annotator.add(chunk)) for chunk in chunks)
        return
    # Only the new columns travel back from Ray, and the rows are read here again.
    results = parallel.in_order(_new_columns_of, [(spec, shard, annotator) for shard in shards])
    for shard, new in zip(shards, results, strict=True):
        yield from zip(spec.chunks(wanted, shard), new, strict=True)


def _new_columns_of(spec: DataSpec, shard: Shard, annotator: Annotator) -> list[NewColumns]:
    return [annotator.add(chunk) for chunk in spec.chunks(annotator.wanted, shard)]


def _write(
    chunks: Iterator[tuple[pl.DataFrame, pl.DataFrame]],
    annotator: Annotator,
    out: Path,
    source: str,
    warnings: list[str],
) -> None:
    """The chunks wait on disk, since a late one can add a column or change its type."""
    with scratch_file(out) as theirs, scratch_file(out) as ours:
        given, new = Spool(theirs), Spool(ours)
        for own_columns, new_columns in chunks:
            given.add(own_columns)
            new.add(new_columns)

        def joined() -> Iterator[pl.DataFrame]:
            for frame, columns in zip(given, new, strict=True):
                frame, renamed = beside(frame, annotator.finish(columns).get_columns(), source)
                warnings.extend(renamed)
                yield frame

        warnings += write_chunks(joined(), out)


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

    def _report(self, full: bool) -> Report:
        counts, limit = self._annotated.counts.most_common(), row_limit(full)
        shown, more = counts[:limit], len(counts) - limit
        if self._annotated.ungrouped:
            shown.append(("(none)", self._annotated.ungrouped))
        rows = [[name, f"{count:,}", percent(count / max(self.rows, 1))] for name, count in shown]
        note = f"The largest {limit} are shown; the file has {more:,} more."
        table = ReportTable("", [self._heading, "Rows", "Share"], rows, note * (more > 0))
        title = f"Rows by {self._heading.lower()}"
        return Report(title, sections=[Section(tables=[table])], warnings=self.warnings)


class PredictResult(_AnnotatedResult):
    """What `predict` gave. With `out`, the rows are in that file, and only the counts are here.

    Attributes
    ----------
    predictions : list of labels
        Each text's predicted label.
    scores : list of float
        Each text's probability of being flagged or, without a flagged class, of its prediction.
        A repair gives scores on the scale of the model that it repairs.
    changes : list of Changes
        For a repair, at each `threshold`: how many `rows` your own model `flagged`, how many of
        those the repair `unflagged`, and how many it `newly_flagged`.
    rows : int
        How many texts there were.
    counts : dict of str to int
        How many got each prediction.
    warnings : tuple of str
        Notes on the file, and on texts that the model could not read in full.
    """

    _heading = "Prediction"

    @property
    def changes(self) -> list[Changes]:
        return list(self._annotated.changes)

    def _report(self, full: bool) -> Report:
        report, changes = super()._report(full), [each.in_words for each in self.changes]
        return replace(report, sections=[*report.sections, Section(paragraphs=changes)])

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


@PREDICT
def predict(model: Any, texts: Any = None, **options: Unpack[PredictOptions]) -> PredictResult:
    """Run a model on texts, and add the columns "prediction" and "score".

    All the rows and columns of `data` come back, in order. With `out` they are not held in memory,
    so `data` can be of any size. A text that a hosted model does not answer gets no prediction and
    no score, and the reason in a third column, "unanswered".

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
    out, ray = options["out"], options["ray"]
    refuse_clobbering([out], options["data"], model)
    spec = DataSpec.of(options, keeps_others=True, texts=texts, scores=options["scores"])
    reference, text = reference_to(model, options), spec.require_texts()
    base_scores = base_scores_for(reference, spec.columns.get("scores"), "--score")
    wanted = Wanted([text, *filter(None, [base_scores])])
    annotator = Annotator(wanted, partial(prediction_columns, reference, text, base_scores))
    # With Ray, only the workers open the model.
    remote = None if ray else reference.model.remote
    # A pipe's texts are announced as they come.
    if remote and not spec.is_pipe:
        chunks = spec.chunks(Wanted([text]))
        remote.announce(each for chunk in chunks for each in chunk.column(text, "--text").texts())
    with on_ray(ray):
        annotated = annotate(spec, annotator, Path(out) if out else None)
    annotated.warnings += remote.warnings() if remote else []
    annotated.warnings += drift_warnings(annotated.changes)
    return PredictResult(annotated)


@GROUPS
def assign_groups(
    texts: Any = None, groups: Any = None, **options: Unpack[GroupsOptions]
) -> GroupsResult:
    """Add each row's group: a column "group" or, where groups may overlap, a 0/1 column for each.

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
    out = options["out"]
    refuse_clobbering([out], options["data"], options["terms"])
    spec = DataSpec.of(options, keeps_others=True, texts=texts, groups=groups)
    text = spec.require_texts() if spec.grouping.infer else TEXT
    annotator = group_annotator(spec.grouping, text)
    return GroupsResult(annotate(spec, annotator, Path(out) if out else None))
