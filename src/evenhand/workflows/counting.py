"""The pass over the data that `audit` and `gate` share.

Each chunk is scored, grouped and tallied, and then let go. What is kept is the count of each
distinct row and a sample of the texts, which depend neither on the data's size nor on its chunks.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.data.duplicates import duplicate_warnings
from evenhand.data.labels import MAX_CLASSES, classes_in, labelled_rows, refuse_shares
from evenhand.data.membership import Membership
from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError, merged
from evenhand.groups.grouping import MAX_GROUPS, Grouping
from evenhand.io.reader import Shard, Wanted, no_rows
from evenhand.io.table import Column, Files, Table
from evenhand.options import option
from evenhand.progress import step
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import MergedRows, ModelSource, PredictionSource
from evenhand.workflows.inputs import Columns
from evenhand.workflows.parallel import in_order

LABEL, SCORE, TEXT, ROW, COUNT = "label", "score", "text", "row", "count"
MAX_SCORES = 500_000
MAX_TEXTS = 100_000
MAX_PATTERNS = 100_000

_HASH = "hash"
_MAX_TEXT_BYTES = 30_000_000
# A float has 53 significant bits, and a rounded score keeps 10 of them: three digits.
_BITS_DROPPED = 43

_GROUP, _DECISION, _PATTERN = "group", "decision", "pattern"


@dataclass
class Tally:
    """Each distinct row, with its COUNT and the number of the first ROW that is like it."""

    pieces: list[pl.DataFrame] = field(default_factory=list)
    is_rounded: bool = False
    """There were too many different scores to keep them all."""

    def add(self, rows: pl.DataFrame) -> None:
        """`rows` has a ROW column, in rising order."""
        rows = _with_rounded_scores(rows) if self.is_rounded else rows
        totals = pl.col(ROW).first(), pl.len().cast(pl.Int64).alias(COUNT)
        merged = rows.lazy().group_by(pl.exclude(ROW)).agg(totals)
        self._add_piece(merged.collect(engine="streaming"))

    def extend(self, later: "Tally", rows_before: int) -> None:
        self.is_rounded |= later.is_rounded
        self._add_piece(later.frame().with_columns(pl.col(ROW) + rows_before))

    def frame(self) -> pl.DataFrame:
        """In the order in which the rows first occur."""
        self._merge()
        return self.pieces[0].sort(ROW)

    def _add_piece(self, piece: pl.DataFrame) -> None:
        self.pieces.append(piece)
        # Merging only once the pieces have tripled keeps the total work linear.
        waiting = sum(map(len, self.pieces[1:]))
        if waiting >= 2 * len(self.pieces[0]) or max(waiting, len(piece)) > MAX_SCORES:
            self._merge()

    def _merge(self) -> None:
        rows = stacked(*self.pieces)
        if not self.is_rounded:
            rows = _summed(rows) if len(self.pieces) > 1 else rows
            self.is_rounded = SCORE in rows.columns and rows.height > MAX_SCORES
        self.pieces = [_summed(_with_rounded_scores(rows)) if self.is_rounded else rows]


@dataclass
class TextSample:
    """A row for each distinct text and label or, of very many, for those with the lowest hashes."""

    rows: pl.DataFrame | None = None
    highest_hash: int | None = None
    """Texts with a higher one were let go."""

    def add(self, rows: pl.DataFrame, texts: pl.Series) -> None:
        hashes = texts.hash().alias(_HASH)
        rows = rows.with_columns(texts.alias(TEXT), hashes, pl.lit(1, pl.Int64).alias(COUNT))
        self._add_rows(rows.filter(pl.col(TEXT) != ""))

    def extend(self, later: "TextSample", rows_before: int) -> None:
        if later.rows is not None:
            self._cut_at(later.highest_hash)
            self._add_rows(later.rows.with_columns(pl.col(ROW) + rows_before))

    def _add_rows(self, new: pl.DataFrame) -> None:
        rows = stacked(*(self._below_cut(each) for each in (self.rows, new) if each is not None))
        rows = rows.with_columns(pl.col(COUNT).sum().over(_HASH, LABEL))
        rows = rows.unique([_HASH, LABEL], keep="first", maintain_order=True)
        sizes = rows.select(_HASH, pl.col(TEXT).str.len_bytes().cast(pl.Int64))
        if rows.height > MAX_TEXTS or sizes[TEXT].sum() > _MAX_TEXT_BYTES:
            ranked = sizes.sort(_HASH)
            fitting = int((ranked[TEXT].cum_sum() <= _MAX_TEXT_BYTES).sum())
            self._cut_at(ranked[min(fitting, MAX_TEXTS), _HASH] - 1)
        self.rows = self._below_cut(rows)

    def _cut_at(self, highest: int | None) -> None:
        cuts = [each for each in (self.highest_hash, highest) if each is not None]
        self.highest_hash = min(cuts, default=None)

    def _below_cut(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.highest_hash is None:
            return rows
        return rows.filter(pl.col(_HASH) <= pl.lit(self.highest_hash, pl.UInt64))


def stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    """One chunk may hold a label as 1 and the next as "1"."""
    mixed = [name for name in frames[0].columns if len({each[name].dtype for each in frames}) > 1]

    def alike(column: pl.Series) -> pl.Series:
        pieces = [frame[column.name] for frame in frames]
        # As in a file that is read whole, 1 beside 2.0 is a float.
        if {each.dtype for each in pieces} == {pl.Int64(), pl.Float64()} and not any(
            (each.abs() > 2**53).any() for each in pieces
        ):
            return column.cast(pl.Float64)
        return Column(column, "", np.arange(0)).strings()

    return pl.concat(frame.with_columns(alike(frame[name]) for name in mixed) for frame in frames)


def rounded_scores(scores: Floats) -> Floats:
    """Keep the leading bits of a score or, near 1 where probabilities crowd, of what it lacks."""
    near_one = (scores > 0.5) & (scores <= 1)
    bits = np.where(near_one, 1 - scores, scores).view(np.int64)
    bits += 1 << (_BITS_DROPPED - 1)
    bits &= -1 << _BITS_DROPPED
    rounded = bits.view(np.float64)
    return np.where(near_one, 1 - rounded, rounded)


def _with_rounded_scores(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.Series(SCORE, rounded_scores(rows[SCORE].to_numpy())))


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(pl.exclude(ROW, COUNT)).agg(pl.col(ROW).min(), pl.col(COUNT).sum())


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
        frame = total.joint.frame()
        keep, _ = total.labelled(frame, columns.positive, counter.sources)
        return total.column(keep(frame), LABEL)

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
    patterns: Tally = field(default_factory=Tally)
    """Each combination of member columns, beside the hash that the other tallies know it by."""

    def extend(self, later: "_Total") -> None:
        """Add a later shard, whose row numbers go on from this one's."""
        for ours, theirs in zip(self._tallies(), later._tallies(), strict=True):
            ours.extend(theirs, self.last_row)
        self.sample.extend(later.sample, self.last_row)
        if later.patterns.pieces:
            self.patterns.extend(later.patterns, self.last_row)
        for origin, notes in later.notes.items():
            self.notes[origin] += notes
        self.files = (*(self.files or [(0, self.source)]), (self.last_row, later.source))
        self.last_row += later.last_row

    def column(self, frame: pl.DataFrame, key: str) -> Column:
        rows, counts = frame[ROW].to_numpy(), frame[COUNT].to_numpy()
        return Column(frame[key].alias(self.names[key]), self.source, rows, self.files, counts)

    def labelled(
        self, frame: pl.DataFrame, positive: Sequence[object], sources: Sequence[PredictionSource]
    ) -> tuple[Callable[[pl.DataFrame], pl.DataFrame], list[str]]:
        """A filter for the rows that have a label, and the warnings about the labels."""
        labels = self.column(_summed(frame.select(LABEL, ROW, COUNT)).sort(ROW), LABEL)
        is_labelled, warnings = labelled_rows(labels, positive)
        if is_labelled.all():
            return pl.DataFrame.clone, warnings

        def keep(rows: pl.DataFrame) -> pl.DataFrame:
            kept = labels.strings().filter(is_labelled).implode()
            return rows.filter(self.column(rows, LABEL).strings().is_in(kept))

        models = [each.handle.model for each in sources if isinstance(each, ModelSource)]
        predicted = [label for model in models for label in model.classes]
        for key in (key for key in frame.columns if key.startswith(_DECISION)):
            predicted += self.column(keep(frame), key).distinct()[0]
        is_labelled, warnings = labelled_rows(labels, positive, predicted)
        return keep, warnings

    def groups(self, frame: pl.DataFrame, grouping: Grouping) -> Membership:
        if _PATTERN in frame.columns:
            patterns = self.patterns.frame()
            order = patterns[_PATTERN].arg_sort()
            places = order.gather(patterns[_PATTERN].gather(order).search_sorted(frame[_PATTERN]))
            groups = self.groups(patterns.drop(_PATTERN), grouping)
            _refuse_many_patterns(groups)
            return groups.take(places.to_numpy())
        keys = [self.column(frame, key) for key in self.names if key.startswith(_GROUP)]
        return grouping.of_keys(keys, frame.height)

    def _tallies(self) -> list[Tally]:
        return self.own if len(self.own) == 1 else [*self.own, self.joint]


def _refuse_many_patterns(groups: Membership) -> None:
    """Each one is kept and resampled, so their number sets the memory and the time."""
    if len(groups.patterns) > MAX_PATTERNS:
        raise InputError(
            f"The {len(groups.names)} member columns occur in more than {MAX_PATTERNS:,} "
            f"combinations, which is the most supported. Pass fewer {option('--members')} at a "
            "time: a group's own rates do not depend on the others."
        )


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
            self._check_patterns(whole)
        return replace(whole, source=name, files=whole.files or ((0, whole.source),))

    def of_shard(self, shard: Shard | Table) -> _Total:
        own = [Tally() for _ in self.sources]
        total = _Total(shard.source, own, own[0] if len(own) == 1 else Tally())
        with step("Counting rows") as advance:
            for chunk in filter(len, chunks_of(shard, self.wanted)):
                self._add(chunk, total)
                self._check_patterns(total)
                self._refuse_early(total)
                advance(len(chunk))
        return total

    def _add(self, chunk: Table, total: _Total) -> None:
        columns = self.columns
        shared = {LABEL: columns.labels(chunk).categories()}
        if self.sources:
            keys = columns.grouping.keys(chunk, columns.text)
            shared |= {f"{_GROUP} {at}": key for at, key in enumerate(keys)}
        total.notes[None] += [*chunk.warnings, *columns.threshold_warnings(chunk)]
        rows = pl.DataFrame({**shared, ROW: chunk.rows})
        if self.sources and len(columns.grouping.members) > 1:
            # Otherwise every member column would be stored again for each different score.
            members = pl.exclude(LABEL, ROW)
            rows = rows.with_columns(pl.struct(members).hash().alias(_PATTERN))
            total.patterns.add(rows.drop(LABEL))
            rows = rows.select(LABEL, _PATTERN, ROW)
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

    def _check_patterns(self, total: _Total) -> None:
        """Blanks and spellings can make one combination look like many, so read them to be sure."""
        pieces = total.patterns.pieces
        if len(pieces) == 1 and len(pieces[0]) > MAX_PATTERNS:
            total.groups(pieces[0], self.columns.grouping)

    def _refuse_early(self, total: _Total) -> None:
        """A column of ids in place of categories would otherwise fill the memory first."""
        rows = total.joint.pieces[0]
        if len(total.joint.pieces) > 1 or rows.height < MAX_GROUPS:
            return
        keys = rows.drop(ROW, COUNT, SCORE, _PATTERN, strict=False)
        if max(map(pl.Series.n_unique, keys)) <= MAX_CLASSES:
            return
        rows = total.joint.frame()
        labels = total.column(rows, LABEL)
        refuse_shares(labels, self.columns.positive)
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
    joint = total.joint.frame() if len(sources) > 1 else frames[0]
    keep, label_warnings = total.labelled(joint, columns.positive, sources)
    frames, joint = [keep(frame) for frame in frames], keep(joint)
    own = paired = [predictions(frame, at) for at, frame in enumerate(frames)]
    if len(sources) > 1:
        paired = [predictions(joint, at) for at in range(len(sources))]
    warnings = [*warnings, *(note for each in total.notes.values() for note in merged(each))]
    warnings += label_warnings
    if any(each.is_rounded for each in total.own):
        warnings.append(
            f"There are more than {MAX_SCORES:,} different scores, so the AUCs and the curve "
            "use them rounded to three digits. The counts and rates are exact."
        )
    if (sampled := total.sample.rows) is None:
        return Counted(own, paired, None, warnings, sources)
    sampled = keep(sampled)
    # Read beside the merged rows, with a count of 0, the sample gets their classes and groups.
    uncounted = sampled.select(frames[0].columns).with_columns(pl.col(COUNT) * 0)
    both = predictions(stacked(frames[0], uncounted), 0)
    sample = both.take(np.arange(frames[0].height, len(both)))
    texts, copies = sampled[TEXT].to_list(), sampled[COUNT].to_list()
    scope = "" if total.sample.highest_hash is None else f", in a sample of {sum(copies):,} rows"
    warnings += duplicate_warnings(texts, sample.labels.tolist(), copies, scope)
    return Counted(own, paired, replace(sample, texts=texts, counts=None), warnings, sources)
