"""The pass over the data that `audit` and `gate` share.

Each chunk is scored, grouped and tallied, and then let go. What is kept is the count of each
distinct row and a sample of the texts, which depend neither on the data's size nor on its chunks.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenhand.arrays import Bools
from evenhand.data.duplicates import duplicate_warnings
from evenhand.data.labels import MAX_CLASSES, classes_in, filled, labelled_rows, refuse_shares
from evenhand.data.membership import Membership
from evenhand.data.source import DataSource, chunks_of
from evenhand.data.times import Calendar, day_keys
from evenhand.errors import InputError, merged, note_if_any
from evenhand.groups.grouping import MAX_GROUPS, Grouping
from evenhand.io.reader import Shard, Wanted, no_rows
from evenhand.io.table import Column, Files, Table
from evenhand.options import option
from evenhand.progress import step
from evenhand.scoring.predictions import Predictions
from evenhand.scoring.sources import DecisionColumn, MergedRows, ModelSource, PredictionSource
from evenhand.workflows.design import (
    CLUSTER,
    MAX_STRATA,
    STRATUM,
    WEIGHT,
    blank_warnings,
    stand_in_factors,
    strata_of,
    strata_of_log,
    weight_warnings,
)
from evenhand.workflows.inputs import Columns
from evenhand.workflows.parallel import in_order
from evenhand.workflows.tally import (
    COUNT,
    LABEL,
    MAX_SCORES,
    MAX_WITH_DESIGN,
    ROW,
    SCORE,
    SQUARES,
    SUMS,
    TEXT,
    Tally,
    TextSample,
    summed,
)
from evenhand.workflows.tally import stacked as stacked

if TYPE_CHECKING:
    from evenhand.metrics.unanswered import Unanswered

MAX_PATTERNS = 100_000

_GROUP, _DECISION, _PATTERN = "group", "decision", "pattern"
_DAY, _PERIOD, _REASON = "day", "period", "reason"
_VOTES = ("votes to flag", "votes")
_ROUNDED = (
    f"There are more than {MAX_SCORES:,} different scores, so the AUCs and the curve use them "
    "rounded to three digits. The counts and rates are exact."
)
_ROUNDED_WITH_DESIGN = (
    f"There are more than {MAX_WITH_DESIGN:,} different rows, so the AUCs and the curve use "
    "scores rounded to two digits, with any weights as they were given and no strata or "
    "clusters. The rates, their intervals and the tests allow for the whole design."
)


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
    unanswered: "Unanswered | None" = None
    """With a hosted model: the rows that it gave no answer for, which are in nothing else here."""
    dated: Predictions | None = None
    """With a calendar: the first source's, without scores, and with each row's period."""
    every: str = ""
    """The length of those periods."""
    duplicates: list[str] = field(default_factory=list)
    """The warning of duplicate texts, if any, which holds whatever the labels are."""


def count_rows(
    data: DataSource, columns: Columns, sources: Sequence[PredictionSource], with_texts: bool
) -> Counted:
    return count_policies(data, [(columns, sources)], with_texts)[0]


def count_policies(
    data: DataSource, jobs: Sequence[tuple[Columns, Sequence[PredictionSource]]], with_texts: bool
) -> list[Counted]:
    """`count_rows` for each job, in one pass. Only the first gets a sample of the texts.

    The jobs differ in their labels and their sources' outputs, and share their groups and models.
    """
    shards, warnings = data.shards()
    counters = [_Counter(*job, with_texts and not at) for at, job in enumerate(jobs)]
    wanted = _Pass(counters).wanted
    if isinstance(shards[0], Shard) and not shards[0].is_file:
        # A pipe can be read only once, and a model needs the labels before it scores a row.
        shards = [data.whole(wanted.names)]
    for source in counters[0].sources:
        source.announce(chunk for shard in shards for chunk in chunks_of(shard, wanted))

    @cache
    def label_totals() -> list[_Total]:
        return _Pass([_Counter(each.columns) for each in counters]).over(data.name, shards)

    def prepared(at: int, counter: _Counter) -> _Counter:
        @cache
        def read_labels() -> Column:
            total = label_totals()[at]
            frame = total.joint.frame()
            has_label, _ = total.labelled(frame, counter.columns, counter.sources)
            return total.column(frame.filter(has_label(frame)), LABEL)

        sources = [each.prepared(read_labels, counter.columns.positive) for each in counter.sources]
        return replace(counter, sources=sources)

    counters = [prepared(at, counter) for at, counter in enumerate(counters)]
    totals = _Pass(counters).over(data.name, shards)
    first, *others = (
        _counted(total, counter.columns, counter.sources, warnings)
        for total, counter in zip(totals, counters, strict=True)
    )
    return [first, *(replace(each, warnings=each.warnings + first.duplicates) for each in others)]


@dataclass
class _Total:
    """All that is kept of the rows so far."""

    source: str
    own: list[Tally]
    """For each source: the label, the groups, and its decision and score."""
    joint: Tally
    """The label, the groups and every source's decision. Often a single source's own tally."""
    sample: TextSample = field(default_factory=TextSample)
    names: dict[str, str] = field(default_factory=dict)
    """The user's name for each of the tallies' columns."""
    notes: dict[int | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The reader's, under None, and each source's, whose counts must not be added together."""
    last_row: int = 0
    files: Files = ()
    patterns: Tally = field(default_factory=Tally)
    """Each combination of member columns, beside the hash that the other tallies know it by."""
    heaviest: tuple[float, str] = (0, "")
    """The greatest weight, and where it first stands."""
    asked: Tally = field(default_factory=Tally)
    """With a hosted model: the groups of every row, and the reason if it has no answer."""
    dated: Tally = field(default_factory=Tally)
    """With a calendar: as `joint`, with each row's day."""

    def weigh(self, heaviest: tuple[float, str]) -> None:
        self.heaviest = max(self.heaviest, heaviest, key=lambda each: each[0])

    def extend(self, later: "_Total") -> None:
        """Add a later shard, whose row numbers go on from this one's."""
        for ours, theirs in zip(self._tallies(), later._tallies(), strict=True):
            ours.extend(theirs, self.last_row)
        self.sample.extend(later.sample, self.last_row)
        self.names = later.names | self.names
        for origin, notes in later.notes.items():
            self.notes[origin] += notes
        self.files = (*(self.files or [(0, self.source)]), (self.last_row, later.source))
        self.last_row += later.last_row
        self.weigh(later.heaviest)

    def column(self, frame: pl.DataFrame, key: str) -> Column:
        rows, counts = frame[ROW].to_numpy(), frame[COUNT].to_numpy()
        return Column(frame[key].alias(self.names[key]), self.source, rows, self.files, counts)

    def labelled(
        self, frame: pl.DataFrame, columns: Columns, sources: Sequence[PredictionSource]
    ) -> tuple[Callable[[pl.DataFrame], Bools], list[str]]:
        """A test for the rows that have a label, and the warnings about the labels."""
        labels = self.column(summed(frame.select(LABEL, ROW, COUNT)).sort(ROW), LABEL)
        is_filled = labels.distinct()[1] >= 0
        notes = _blank_label_notes(labels, is_filled, columns)
        labels = labels.take(np.flatnonzero(is_filled))
        is_labelled, warnings = labelled_rows(labels, columns.positive)
        if is_labelled.all() and is_filled.all():
            return lambda rows: np.ones(rows.height, dtype=bool), warnings

        def has_label(rows: pl.DataFrame) -> Bools:
            kept = labels.strings().filter(is_labelled).implode()
            return self.column(rows, LABEL).strings().is_in(kept).fill_null(False).to_numpy()

        models = [each.handle.model for each in sources if isinstance(each, ModelSource)]
        predicted = [label for model in models for label in model.classes]
        for key in (key for key in frame.columns if key.startswith(_DECISION)):
            predicted += self.column(frame.filter(has_label(frame)), key).distinct()[0]
        are_kept = columns.design.allows_blank_labels
        is_labelled, warnings = labelled_rows(labels, columns.positive, predicted, are_kept)
        return has_label, [*warnings, *notes]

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
        joint = [self.joint] if self.has_own_joint else []
        return [*self.own, *joint, self.patterns, self.asked, self.dated]

    @property
    def has_own_joint(self) -> bool:
        return not (self.own and self.joint is self.own[0])


def _blank_label_notes(labels: Column, is_filled: Bools, columns: Columns) -> list[str]:
    blanks = labels.rows_among(~is_filled)
    if not is_filled.any():
        raise InputError(f"{labels.title} is empty in every row. Label some rows first.")
    if not blanks or columns.design.allows_blank_labels:
        return []
    if columns.votes_decide:
        return note_if_any("There is no vote in {}, which were left out.", blanks, "row")
    try:
        filled(labels)
    except InputError as error:
        raise InputError(
            f"{error} If this is a whole log, pass {option('--partly-labelled', True)}; if it is "
            f"a sample that is not finished, {option('--strata')}."
        ) from None
    return []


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
        columns = self.columns
        labels, text, grouping = columns.label_names, columns.text, columns.grouping
        if not self.sources:
            return Wanted(labels, [text, *grouping.columns], keeps_others=False)
        names = [*labels, *grouping.columns, *(source.column for source in self.sources)]
        names += columns.design.names
        names += [columns.calendar.column] if columns.calendar else []
        names += columns.votes.columns if columns.votes and not columns.votes_decide else ()
        names += [text] if grouping.infer else []
        return Wanted(names, [text] if self.with_texts else [], keeps_others=False)

    def start(self, source: str) -> _Total:
        own = [Tally() for _ in self.sources]
        # A tally with many scores lets go of its strata and clusters, so another must keep them.
        is_enough = len(own) == 1 and (
            isinstance(self.sources[0], DecisionColumn) or not self.columns.design.has_keys
        )
        return _Total(source, own, own[0] if is_enough else Tally())

    def shared(self, chunk: Table) -> dict[str, pl.Series]:
        """What is the same under every policy: the groups, the days, and who went unanswered."""
        columns = self.columns
        if not self.sources:
            return {}
        keys = columns.grouping.keys(chunk, columns.text)
        found = {f"{_GROUP} {at}": key for at, key in enumerate(keys)}
        if columns.calendar:
            found[_DAY] = day_keys(chunk.column(columns.calendar.column, "--time"))
        if reasons := [source.unanswered(chunk) for source in self.sources if source.remote]:
            # A row that one model misses is left out for all, so that they stay paired.
            found[_REASON] = reduce(pl.Series.fill_null, reasons)
        return found

    def add(self, chunk: Table, shared: Mapping[str, pl.Series], total: _Total) -> None:
        columns = self.columns
        named = {LABEL: columns.labels(chunk).categories(), **shared}
        total.names = {key: each.name for key, each in named.items()} | total.names
        total.notes[None] += [*chunk.warnings, *columns.threshold_warnings(chunk)]
        total.last_row = int(chunk.rows[-1])
        rows = pl.DataFrame({**named, ROW: chunk.rows})
        if self.sources and len(columns.grouping.members) > 1:
            # Otherwise every member column would be stored again for each different score.
            members = pl.exclude(LABEL, ROW, _DAY, _REASON)
            pattern = rows.select(pl.struct(members).hash().alias(_PATTERN)).to_series()
            total.patterns.add(rows.select(members, ROW, pattern))
            rows = rows.drop(rows.select(members).columns).with_columns(pattern)
            self.check_patterns(total)
        if _REASON in shared:
            total.asked.add(rows.drop(LABEL, _DAY, strict=False))
            answered = np.flatnonzero(shared[_REASON].is_null())
            chunk, rows = chunk.take(answered), rows.drop(_REASON)[answered]
        if len(chunk):
            self._add_answered(chunk, rows, total)
            self._refuse_early(total)

    def _add_answered(self, chunk: Table, rows: pl.DataFrame, total: _Total) -> None:
        columns = self.columns
        # The days have a tally of their own, so that they change none of the other figures.
        days, rows = rows.get_column(_DAY, default=None), rows.drop(_DAY, strict=False)
        about = self._about_rows(chunk, total) if self.sources else {}
        rows = rows.with_columns(**about) if about else rows
        outputs = [source.outputs(chunk) for source in self.sources]
        decisions = {
            f"{_DECISION} {at}": self._as_votes_are(each.decisions, self.sources[at], chunk)
            for at, each in enumerate(outputs)
        }
        for at, (key, each) in enumerate(zip(decisions, outputs, strict=True)):
            scores = {} if each.scores is None else {SCORE: each.scores}
            # In a partly labelled log, a row's weight depends on every source's decision.
            kept = decisions if columns.design.partly_labelled else {key: decisions[key]}
            own = rows.with_columns(**kept, **scores)
            total.own[at].add(own)
            total.notes[at] += each.warnings
            if at == 0 and self.with_texts and chunk.has(columns.text):
                self._sample(chunk, own, total)
        if total.has_own_joint:
            total.joint.add(rows.with_columns(**decisions))
        if days is not None:
            total.dated.add(rows.with_columns(days, **decisions))
        total.names = {key: each.name for key, each in (decisions | about).items()} | total.names

    def _about_rows(self, chunk: Table, total: _Total) -> dict[str, pl.Series]:
        """The design of the sample, and the votes."""
        design, votes = self.columns.design, self.columns.votes
        found, warnings = design.read(chunk)
        total.notes[None] += warnings
        if WEIGHT in found:
            found[SQUARES] = found[WEIGHT] * found[WEIGHT]
            total.weigh(design.heaviest(chunk, found[WEIGHT]))
        if votes:
            found |= dict(zip(_VOTES, map(pl.Series, votes.counts(chunk)), strict=True))
        return found

    def _as_votes_are(
        self, decisions: pl.Series, source: PredictionSource, chunk: Table
    ) -> pl.Series:
        """Votes give labels of 0 and 1, while a column of predictions may name their classes."""
        votes = self.columns.votes if self.columns.votes_decide else None
        if not (votes and votes.positive and isinstance(source, DecisionColumn)):
            return decisions
        flags = votes.read(Column(decisions, chunk.source, chunk.rows, chunk.files))
        return pl.Series(decisions.name, flags).replace(-1, None)

    def _sample(self, chunk: Table, rows: pl.DataFrame, total: _Total) -> None:
        if self.columns.design.allows_blank_labels:
            labelled = np.flatnonzero(Column(rows[LABEL], "", chunk.rows).distinct()[1] >= 0)
            chunk, rows = chunk.take(labelled), rows[labelled]
        try:
            total.sample.add(rows, chunk.column(self.columns.text, "--text").checked_texts())
        except InputError as error:
            total.notes[None].append(f"Some texts were not searched for causes. {error}")

    def check_patterns(self, total: _Total) -> None:
        """Blanks and spellings can make one combination look like many, so read them to be sure."""
        pieces = total.patterns.pieces
        if len(pieces) == 1 and len(pieces[0]) > MAX_PATTERNS:
            total.groups(pieces[0], self.columns.grouping)

    def _refuse_early(self, total: _Total) -> None:
        """A column of ids in place of categories would otherwise fill the memory first."""
        rows = total.joint.pieces[0]
        if len(total.joint.pieces) > 1 or rows.height < MAX_GROUPS:
            return
        if STRATUM in rows.columns and rows[STRATUM].n_unique() > MAX_STRATA:
            strata_of(total.column(rows, STRATUM))
        keys = rows.drop(ROW, *SUMS, SCORE, _PATTERN, STRATUM, CLUSTER, strict=False)
        if max(map(pl.Series.n_unique, keys)) <= MAX_CLASSES:
            return
        rows = total.joint.frame()
        labels = total.column(rows, LABEL)
        labels = labels.take(np.flatnonzero(labels.distinct()[1] >= 0))
        refuse_shares(labels, self.columns.positive)
        classes_in(labels)
        for at, source in enumerate(self.sources):
            total.groups(rows, self.columns.grouping)
            source.check(total.column(rows, f"{_DECISION} {at}"), labels)


@dataclass(frozen=True)
class _Pass:
    """One reading of the data, which feeds each counter's total."""

    counters: Sequence[_Counter]

    @property
    def wanted(self) -> Wanted:
        each = [counter.wanted for counter in self.counters]
        required = dict.fromkeys(name for wanted in each for name in wanted.required)
        return replace(each[0], required=[*required])

    def over(self, name: str, shards: Sequence[Shard | Table]) -> list[_Total]:
        is_in_memory = isinstance(shards[0], Table)
        tasks = [(shard,) for shard in shards]
        found = map(self.of_shard, shards) if is_in_memory else in_order(self.of_shard, tasks)
        read = (totals for totals in found if totals[0].names)
        if (wholes := next(read, None)) is None:
            raise no_rows(name) if name else InputError("There are no rows. Pass one or more.")
        for totals in read:
            for counter, whole, total in zip(self.counters, wholes, totals, strict=True):
                whole.extend(total)
                counter.check_patterns(whole)
        return [
            replace(each, source=name, files=each.files or ((0, each.source),)) for each in wholes
        ]

    def of_shard(self, shard: Shard | Table) -> list[_Total]:
        totals = [counter.start(shard.source) for counter in self.counters]
        with step("Counting rows") as advance:
            for chunk in filter(len, chunks_of(shard, self.wanted)):
                shared = self.counters[0].shared(chunk)
                for counter, total in zip(self.counters, totals, strict=True):
                    counter.add(chunk, shared, total)
                advance(len(chunk))
        return totals


@dataclass(frozen=True)
class _Reading:
    """Turns the tallies' frames into predictions."""

    total: _Total
    columns: Columns
    sources: Sequence[PredictionSource]
    has_label: Callable[[pl.DataFrame], Bools]

    def kept(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Unlabelled rows are of use only where labelled ones can stand for them."""
        is_all = self.columns.design.allows_blank_labels
        return frame if is_all else frame.filter(self.has_label(frame))

    def labelled(self, frame: pl.DataFrame, at: int) -> Predictions:
        found, is_labelled = self.every_row(frame, at), self.has_label(frame)
        if is_labelled.all():
            return found
        unlabelled = found.take(np.flatnonzero(~is_labelled))
        return replace(found.take(np.flatnonzero(is_labelled)), unlabelled=unlabelled)

    def every_row(self, frame: pl.DataFrame, at: int) -> Predictions:
        """With the design. An unlabelled row is given some label, which means nothing."""
        design, is_labelled = self.columns.design, self.has_label(frame)
        if not is_labelled.all():
            places = np.where(is_labelled, np.arange(frame.height), is_labelled.argmax())
            frame = frame.with_columns(frame[LABEL].gather(places))
        found = self._decided(frame, at)
        if self.columns.votes:
            found = replace(found, votes=frame.select(_VOTES).to_numpy())
        if _PERIOD in frame.columns:
            found = replace(found, times=frame[_PERIOD].to_numpy())
        if design.cluster:
            found = replace(found, clusters=frame[CLUSTER].to_numpy())
        if not (design.weight or design.allows_blank_labels):
            return found
        weights = squares = np.ones(frame.height)
        if design.weight:
            rows = np.maximum(frame[COUNT].to_numpy(), 1)
            weights, squares = (frame[key].to_numpy() / rows for key in (WEIGHT, SQUARES))
        found = replace(found, weights=weights, squared_weights=squares)
        if design.strata:
            _, strata = strata_of(self.total.column(frame, STRATUM))
        elif design.partly_labelled:
            models = [self._decided(frame, each) for each in range(len(self.sources))]
            strata = strata_of_log(models, is_labelled)
            if found.times is not None:
                # The share that gets a label changes with the team, and with the queue's length.
                periods = np.unique(found.times, return_inverse=True)[1]
                strata = np.unique(strata * (periods.max() + 1) + periods, return_inverse=True)[1]
        else:
            return found
        factors = stand_in_factors(strata, found.mass, is_labelled)
        # Labelled rows of no weight stand for nothing, so their stratum's others go apart.
        is_known = np.bincount(strata, found.mass * is_labelled) > 0
        return replace(
            found,
            weights=weights * factors,
            squared_weights=squares * factors**2,
            strata=np.where(is_labelled | is_known[strata], strata, -1 - strata),
            is_partly_labelled=design.partly_labelled,
        )

    def warnings(self, frame: pl.DataFrame, found: Predictions) -> list[str]:
        """About the design and the votes. `found` is the labelled rows of `frame`."""
        design, warnings, rows = self.columns.design, [], frame[COUNT].to_numpy()
        is_labelled = self.has_label(frame)
        if design.weight:
            sums = found.mass.sum(), found.squared_mass.sum()
            warnings += weight_warnings(int(rows[is_labelled].sum()), *sums, self.total.heaviest)
        if design.strata:
            mass = frame[WEIGHT if design.weight else COUNT].to_numpy()
            names, strata = strata_of(self.total.column(frame, STRATUM))
            warnings += blank_warnings(names, strata, rows, mass, is_labelled)
        if (votes := self.columns.votes) and found.votes is not None:
            warnings += votes.warnings(found.votes, rows[is_labelled])
        return warnings

    def sample(self, frame: pl.DataFrame) -> tuple[Predictions | None, list[str]]:
        """The rows that kept their texts, and warnings of duplicates. `frame` has all the rows."""
        kept = self.total.sample
        if kept.rows is None or not self.has_label(kept.rows).any():
            return None, []
        sampled = kept.rows.filter(self.has_label(kept.rows))
        # Read beside the merged rows, with a count of 0, the sample gets their classes and groups.
        uncounted = sampled.select(frame.columns).with_columns(pl.col(COUNT) * 0)
        both = self.every_row(stacked(frame, uncounted), 0)
        sample = both.take(np.arange(frame.height, len(both)))
        texts, copies = sampled[TEXT].to_list(), sampled[COUNT].to_list()
        scope = "" if kept.highest_hash is None else f", in a sample of {sum(copies):,} rows"
        warnings = duplicate_warnings(texts, sample.labels.tolist(), copies, scope)
        return replace(sample, texts=texts, counts=None), warnings

    def dated(self, calendar: Calendar) -> tuple[Predictions, str, list[str]]:
        """The labelled rows with their periods, the length of those, and any warnings."""
        frame = self.total.dated.frame()
        periods, every, warnings = calendar.periods(self.total.column(frame, _DAY))
        frame = self.kept(frame.with_columns(pl.Series(_PERIOD, periods)))
        return self.labelled(frame, 0), every, warnings

    def _decided(self, frame: pl.DataFrame, at: int) -> Predictions:
        labels, decisions = (self.total.column(frame, key) for key in (LABEL, f"{_DECISION} {at}"))
        scores = frame[SCORE].to_numpy() if SCORE in frame.columns else None
        groups = self.total.groups(frame, self.columns.grouping)
        return self.sources[at].predictions(
            MergedRows(labels, self.columns.positive, groups, decisions, scores)
        )


def _counted(
    total: _Total, columns: Columns, sources: Sequence[PredictionSource], warnings: list[str]
) -> Counted:
    unanswered = None
    if total.asked.pieces:
        from evenhand.metrics.unanswered import Unanswered

        asked = total.asked.frame()
        groups = total.groups(asked, columns.grouping)
        unanswered = Unanswered.of(total.column(asked, _REASON), groups)
        warnings = [*unanswered.warnings, *warnings]
    frames = [each.frame() for each in total.own]
    joint = total.joint.frame() if total.has_own_joint else frames[0]
    has_label, label_warnings = total.labelled(joint, columns, sources)
    reading = _Reading(total, columns, sources, has_label)
    frames, joint = [reading.kept(frame) for frame in frames], reading.kept(joint)
    own = paired = [reading.labelled(frame, at) for at, frame in enumerate(frames)]
    if total.has_own_joint:
        paired = [reading.labelled(joint, at) for at in range(len(sources))]
    warnings = [*warnings, *(note for each in total.notes.values() for note in merged(each))]
    warnings += [*label_warnings, *reading.warnings(joint, paired[0])]
    for at, tally in enumerate(total.own):
        if tally.is_rounded and SCORE in frames[at].columns:
            warnings.append(_ROUNDED_WITH_DESIGN if columns.design.names else _ROUNDED)
            if columns.design.has_keys:
                own[at] = _with_weights_alone(own[at], paired[at])
    # Only the joint tally is sure to have kept the strata, which give the sample its weights.
    beside = frames[0]
    if total.own[0].is_rounded and columns.design.strata and SCORE in beside.columns:
        beside = joint.with_columns(pl.lit(0.0).alias(SCORE)).select(beside.columns)
    sample, duplicates = reading.sample(beside)
    dated, every, doubts = reading.dated(columns.calendar) if columns.calendar else (None, "", [])
    warnings += [*duplicates, *doubts]
    return Counted(own, paired, sample, warnings, sources, unanswered, dated, every, duplicates[:1])


def _with_weights_alone(scored: Predictions, by_cluster: Predictions) -> Predictions:
    unlabelled = scored.unlabelled and replace(scored.unlabelled, clusters=None)
    return replace(scored, clusters=None, unlabelled=unlabelled, by_cluster=by_cluster)
