"""An audit's pass over a file: each chunk is decided, grouped and tallied, and then let go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from evenhand import progress
from evenhand.data.labels import MAX_CLASSES, classes_in, refuse_shares
from evenhand.data.membership import Membership
from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError
from evenhand.groups.columns import MAX_GROUPS
from evenhand.io.reader import Wanted, no_rows
from evenhand.io.shards import Shard
from evenhand.io.table import Column, Files, Table
from evenhand.scoring import sources as decisions
from evenhand.scoring.sources import Decisions
from evenhand.workflows.inputs import Classifier, Layout
from evenhand.workflows.parallel import in_order
from evenhand.workflows.tally import COUNT, LABEL, ROW, SCORE, Tally

_DECISION, _GROUP = "decision", "group "


@dataclass(frozen=True)
class Counted:
    """A file's distinct rows, whose `groups.counts` say how often each occurs."""

    labels: Column
    decided: Decisions
    groups: Membership
    texts: list[str]
    """Those of the first rows, which are a sample and have a count of 0."""
    warnings: list[str]


@dataclass(frozen=True)
class _Total:
    tally: Tally
    names: dict[str, str]
    """The user's name for each of the tally's columns."""
    source: str = ""
    files: Files = ()

    def column(self, frame: pl.DataFrame, key: str) -> Column:
        rows, counts = frame[ROW].to_numpy(), frame[COUNT].to_numpy()
        return Column(frame[key].alias(self.names[key]), self.source, rows, self.files, counts)


@dataclass(frozen=True)
class _Pass:
    """What to take from each row. Without a classifier, only its label."""

    layout: Layout
    classifier: Classifier | None = None
    with_texts: bool = False
    labels: Column | None = None
    """All that occur, which a model's classes are matched to."""

    def over(
        self, source: str, shards: Sequence[Shard | Table], held: list[Table] | None
    ) -> _Total:
        if held is not None:
            totals: Iterable[_Total | None] = [self.of_chunks(held)]
        else:
            totals = in_order(self.of_shard, [(shard,) for shard in shards])
        whole: _Total | None = None
        for shard, total in zip(shards, totals, strict=True):
            if total and not whole:
                whole = replace(total, files=((0, shard.source),))
            elif total and whole:
                before = whole.tally.last_row
                tally = whole.tally.plus(total.tally.after(before))
                whole = replace(whole, tally=tally, files=(*whole.files, (before, shard.source)))
        if whole is None:
            raise no_rows(source)
        return replace(whole, source=source)

    @property
    def wanted(self) -> Wanted:
        layout, classifier = self.layout, self.classifier
        if classifier is None:
            return Wanted([layout.label], [layout.text, *layout.grouping.columns], False)
        names = [layout.label, *layout.grouping.columns, classifier.pred, classifier.score]
        names += [layout.text] if classifier.model or layout.grouping.infer else []
        return Wanted([*filter(None, names)], [layout.text] if self.with_texts else [], False)

    def of_shard(self, shard: Shard | Table) -> _Total | None:
        return self.of_chunks(chunks_of(shard, self.wanted))

    def of_chunks(self, tables: Iterable[Table]) -> _Total | None:
        total = None
        with progress.step("Counting rows") as advance:
            for table in tables:
                new = self._of_chunk(table)
                total = replace(total, tally=total.tally.plus(new.tally)) if total else new
                self._refuse_early(replace(total, source=table.source))
                advance(len(table))
        return total

    def _of_chunk(self, table: Table) -> _Total:
        layout, notes, texts = self.layout, table.warnings, None
        columns = {LABEL: _plain(layout.labels(table))}
        if self.classifier is not None:
            keys = layout.grouping.keys(table, layout.text)
            columns |= {f"{_GROUP}{at}": key for at, key in enumerate(keys)}
            decided, caveats = self._decided(self.classifier, table)
            columns, notes = columns | decided, (*notes, *caveats)
        if self.with_texts and table.has(layout.text):
            try:
                texts = table.column(layout.text, "--text").checked_texts()
            except InputError as error:
                notes += (f"Some texts were not searched for causes. {error}",)
        tally = Tally.of(pl.DataFrame({**columns, ROW: table.rows}), texts, notes)
        return _Total(tally, {key: column.name for key, column in columns.items()})

    def _decided(
        self, classifier: Classifier, table: Table
    ) -> tuple[dict[str, pl.Series], tuple[str, ...]]:
        if classifier.pred is not None:
            return {_DECISION: _plain(table.column(classifier.pred, "--pred"))}, ()
        if self.labels is None:
            column = table.column(str(classifier.score), "--score")
            scores = pl.Series(column.values.name, decisions.scores_in(column))
            return {_DECISION: scores > classifier.cut_off, SCORE: scores}, ()
        texts = table.column(self.layout.text, "--text").texts()
        decided = classifier.ask_model(texts, self.labels, self.layout.positive)
        scored = {} if decided.scores is None else {SCORE: pl.Series(decided.scores)}
        return {_DECISION: pl.Series(decided.classes), **scored}, decided.warnings

    def _refuse_early(self, total: _Total) -> None:
        """A column of ids in place of categories would otherwise fill the memory first."""
        cells = total.tally.cells
        keys = cells.drop(ROW, COUNT, SCORE, strict=False)
        if cells.height < MAX_GROUPS or max(map(pl.Series.n_unique, keys)) <= MAX_CLASSES:
            return
        cells = cells.sort(ROW)
        labels = total.column(cells, LABEL)
        refuse_shares(labels)
        classes_in(labels)
        if self.classifier is not None:
            _groups(self.layout, total, cells)
            if self.classifier.pred is not None:
                decisions.refuse_scores(total.column(cells, _DECISION), labels)
                classes_in(total.column(cells, _DECISION))


def count_file(
    source: str | Path, layout: Layout, classifier: Classifier, with_texts: bool
) -> Counted:
    shards, warnings = DataSource(source).shards()
    name, main, held = str(source), _Pass(layout, classifier, with_texts), None
    if isinstance(shards[0], Table) or not shards[0].is_file:
        # A pipe can be read only once.
        held = list(chunks_of(shards[0], main.wanted))
    if classifier.model is not None:
        first = _Pass(layout).over(name, shards, held)
        main = replace(main, labels=first.column(first.tally.frame()[0], LABEL))
    total = main.over(name, shards, held)
    frame, texts = total.tally.frame()
    labels = total.column(frame, LABEL)
    groups = _groups(layout, total, frame)
    decided = _decisions(classifier, layout, total, frame)
    truth = pl.Series(decided.scheme.encode(labels)[: len(texts)])
    warnings += [*total.tally.warnings(), *total.tally.repeats(truth)]
    return Counted(labels, decided, groups, texts, warnings)


def _groups(layout: Layout, total: _Total, frame: pl.DataFrame) -> Membership:
    keys = [total.column(frame, key) for key in total.names if key.startswith(_GROUP)]
    return replace(layout.grouping.of_keys(keys, frame.height), counts=frame[COUNT].to_numpy())


def _decisions(
    classifier: Classifier, layout: Layout, total: _Total, frame: pl.DataFrame
) -> Decisions:
    labels, positive = total.column(frame, LABEL), layout.positive
    if classifier.pred is not None:
        return decisions.from_predictions(total.column(frame, _DECISION), labels, positive)
    made = frame[_DECISION].to_numpy()
    if classifier.score is not None:
        scores = total.column(frame, SCORE)
        decided = decisions.from_scores(scores, labels, positive, classifier.cut_off)
        # Each row was decided before its score could be rounded.
        return replace(decided, classes=decisions.stand_ins(decided.scheme, made))
    scored = frame[SCORE].to_numpy() if SCORE in frame.columns else None
    return replace(classifier.ask_model([], labels, positive), classes=made, scores=scored)


def _plain(column: Column) -> pl.Series:
    """Numbers and truth values keep their type, since labels stay the user's own."""
    is_typed = column.values.dtype.is_numeric() or column.values.dtype == pl.Boolean
    return column.values if is_typed else column.strings()
