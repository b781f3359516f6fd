"""The pass over the data that `audit` and `gate` share.

Each chunk is scored, grouped and tallied, and then let go. What comes out is Predictions in which
identical rows are merged, so their size does not depend on the data's.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import polars as pl

from evenhand.data.duplicates import duplicate_warnings
from evenhand.data.labels import MAX_CLASSES, classes_in, refuse_shares
from evenhand.data.membership import Membership
from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError
from evenhand.groups.columns import MAX_GROUPS
from evenhand.groups.grouping import Grouping
from evenhand.io.reader import Wanted, no_rows
from evenhand.io.shards import Shard
from evenhand.io.table import Column, Files, Table
from evenhand.notes import merged
from evenhand.progress import step
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import MergedRows, PredictionSource
from evenhand.workflows import tally
from evenhand.workflows.inputs import Columns
from evenhand.workflows.parallel import in_order
from evenhand.workflows.tally import COUNT, LABEL, ROW, SCORE, TEXT, Tally, TextSample

_GROUP, _DECISION = "group", "decision"


@dataclass(frozen=True)
class Counted:
    predictions: list[Predictions]
    """Each source's, with its scores. Their rows are merged separately, and do not line up."""
    paired: list[Predictions]
    """Each source's, without scores, on the same rows."""
    sample: Predictions | None
    """The first source's on single rows with their texts, if texts were asked for and found."""
    warnings: list[str]
    sources: Sequence[PredictionSource]
    """As prepared for these labels."""


def count_rows(
    data: DataSource, columns: Columns, sources: Sequence[PredictionSource], with_texts: bool
) -> Counted:
    shards, warnings = data.shards()
    counter = _Counter(columns, sources, with_texts)
    if isinstance(shards[0], Shard) and not shards[0].is_file:
        # A pipe can be read only once, and a model needs the labels before it scores a row.
        shards = [data.whole(counter.wanted.names)]

    @cache
    def read_labels() -> Column:
        total = _Counter(columns).over(data.name, shards)
        return total.column(total.joint.frame(), LABEL)

    sources = [source.prepared(read_labels, columns.positive) for source in sources]
    total = replace(counter, sources=sources).over(data.name, shards)
    return _counted(total, columns, sources, warnings)


@dataclass
class _Total:
    """All that is kept of the rows so far."""

    source: str
    own: list[Tally]
    """For each source: the label, the groups, and its decision and score."""
    joint: Tally
    """The label, the groups and every source's decision. With one source, its own tally."""
    sample: TextSample = field(default_factory=TextSample)
    names: dict[str, str] = field(default_factory=dict)
    """The user's name for each of the tallies' columns."""
    notes: dict[int | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The reader's, under None, and each source's, whose counts must not be added together."""
    last_row: int = 0
    files: Files = ()

    def extend(self, later: "_Total") -> None:
        """Add a later shard, whose row numbers go on from this one's."""
        for ours, theirs in zip(self._tallies(), later._tallies(), strict=True):
            ours.extend(theirs, self.last_row)
        self.sample.extend(later.sample, self.last_row)
        for origin, notes in later.notes.items():
            self.notes[origin] += notes
        self.files = (*(self.files or [(0, self.source)]), (self.last_row, later.source))
        self.last_row += later.last_row

    def column(self, frame: pl.DataFrame, key: str) -> Column:
        rows, counts = frame[ROW].to_numpy(), frame[COUNT].to_numpy()
        return Column(frame[key].alias(self.names[key]), self.source, rows, self.files, counts)

    def groups(self, frame: pl.DataFrame, grouping: Grouping) -> Membership:
        keys = [self.column(frame, key) for key in self.names if key.startswith(_GROUP)]
        return grouping.of_keys(keys, frame.height)

    def _tallies(self) -> list[Tally]:
        return self.own if len(self.own) == 1 else [*self.own, self.joint]


@dataclass(frozen=True)
class _Counter:
    """What to take from each row. Without sources, only its label."""

    columns: Columns
    sources: Sequence[PredictionSource] = ()
    with_texts: bool = False

    @property
    def wanted(self) -> Wanted:
        label, text, grouping = self.columns.label, self.columns.text, self.columns.grouping
        if not self.sources:
            return Wanted([label], [text, *grouping.columns], keeps_others=False)
        names = [label, *grouping.columns, *(source.column for source in self.sources)]
        names += [text] if grouping.infer else []
        return Wanted(names, [text] if self.with_texts else [], keeps_others=False)

    def over(self, name: str, shards: Sequence[Shard | Table]) -> _Total:
        is_in_memory = isinstance(shards[0], Table)
        tasks = [(shard,) for shard in shards]
        totals = map(self.of_shard, shards) if is_in_memory else in_order(self.of_shard, tasks)
        filled = (total for total in totals if total.names)
        if (whole := next(filled, None)) is None:
            raise no_rows(name) if name else InputError("There are no rows. Pass one or more.")
        for total in filled:
            whole.extend(total)
        return replace(whole, source=name, files=whole.files or ((0, whole.source),))

    def of_shard(self, shard: Shard | Table) -> _Total:
        own = [Tally() for _ in self.sources]
        total = _Total(shard.source, own, own[0] if len(own) == 1 else Tally())
        with step("Counting rows") as advance:
            for chunk in filter(len, chunks_of(shard, self.wanted)):
                self._add(chunk, total)
                self._refuse_early(total)
                advance(len(chunk))
        return total

    def _add(self, chunk: Table, total: _Total) -> None:
        columns = self.columns
        shared = {LABEL: columns.labels(chunk).categories()}
        if self.sources:
            keys = columns.grouping.keys(chunk, columns.text)
            shared |= {f"{_GROUP} {at}": key for at, key in enumerate(keys)}
        total.notes[None] += chunk.warnings
        rows = pl.DataFrame({**shared, ROW: chunk.rows})
        outputs = [source.outputs(chunk) for source in self.sources]
        decisions = {f"{_DECISION} {at}": each.decisions for at, each in enumerate(outputs)}
        for at, (key, each) in enumerate(zip(decisions, outputs, strict=True)):
            scores = {} if each.scores is None else {SCORE: each.scores}
            own = rows.with_columns(**{key: each.decisions}, **scores)
            total.own[at].add(own)
            total.notes[at] += each.warnings
            if at == 0 and self.with_texts and chunk.has(columns.text):
                self._sample(chunk, own, total)
        if len(outputs) != 1:
            total.joint.add(rows.with_columns(**decisions))
        total.names = total.names or {key: each.name for key, each in (shared | decisions).items()}
        total.last_row = int(chunk.rows[-1])

    def _sample(self, chunk: Table, rows: pl.DataFrame, total: _Total) -> None:
        try:
            total.sample.add(rows, chunk.column(self.columns.text, "--text").checked_texts())
        except InputError as error:
            total.notes[None].append(f"Some texts were not searched for causes. {error}")

    def _refuse_early(self, total: _Total) -> None:
        """A column of ids in place of categories would otherwise fill the memory first."""
        rows = total.joint.pieces[0]
        if len(total.joint.pieces) > 1 or rows.height < MAX_GROUPS:
            return
        keys = rows.drop(ROW, COUNT, SCORE, strict=False)
        if max(map(pl.Series.n_unique, keys)) <= MAX_CLASSES:
            return
        rows = total.joint.frame()
        labels = total.column(rows, LABEL)
        refuse_shares(labels)
        classes_in(labels)
        for at, source in enumerate(self.sources):
            total.groups(rows, self.columns.grouping)
            source.check(total.column(rows, f"{_DECISION} {at}"), labels)


def _counted(
    total: _Total, columns: Columns, sources: Sequence[PredictionSource], warnings: list[str]
) -> Counted:
    def predictions(frame: pl.DataFrame, at: int) -> Predictions:
        labels, decisions = (total.column(frame, key) for key in (LABEL, f"{_DECISION} {at}"))
        scores = frame[SCORE].to_numpy() if SCORE in frame.columns else None
        groups = total.groups(frame, columns.grouping)
        return sources[at].predictions(
            MergedRows(labels, columns.positive, groups, decisions, scores)
        )

    frames = [each.frame() for each in total.own]
    own = paired = [predictions(frame, at) for at, frame in enumerate(frames)]
    if len(sources) > 1:
        joint = total.joint.frame()
        paired = [predictions(joint, at) for at in range(len(sources))]
    warnings = [*warnings, *(note for each in total.notes.values() for note in merged(each))]
    if any(each.is_rounded for each in total.own):
        warnings.append(
            f"There are more than {tally.MAX_SCORES:,} different scores, so the AUCs and the curve "
            "use them rounded to three digits. The counts and rates are exact."
        )
    if (sampled := total.sample.rows) is None:
        return Counted(own, paired, None, warnings, sources)
    # Read beside the merged rows, with a count of 0, the sample gets their classes and groups.
    uncounted = sampled.select(frames[0].columns).with_columns(pl.col(COUNT) * 0)
    both = predictions(tally.stacked(frames[0], uncounted), 0)
    sample = both.take(np.arange(frames[0].height, len(both)))
    texts, copies = sampled[TEXT].to_list(), sampled[COUNT].to_list()
    scope = "" if total.sample.highest_hash is None else f", in a sample of {sum(copies):,} rows"
    warnings += duplicate_warnings(texts, sample.labels.tolist(), copies, scope)
    return Counted(own, paired, replace(sample, texts=texts, counts=None), warnings, sources)
