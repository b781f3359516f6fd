"""The pass over the data that `audit` and `gate` share.

Each chunk is scored, grouped and tallied, and then let go. What is kept is the count of each
distinct row and a sample of the texts, which depend neither on the data's size nor on its chunks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np
import polars as pl

from evenhand.classifiers.classifier import Classifier, DecisionColumn
from evenhand.data.design import CLUSTER, MAX_STRATA, SAMPLE_STRATA, STRATUM, WEIGHT, strata_of
from evenhand.data.groups.grouping import MAX_GROUPS
from evenhand.data.labels import MAX_CLASSES, classes_in, refuse_shares
from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError
from evenhand.io.reader import Shard, Wanted, no_rows
from evenhand.io.table import Column, Table
from evenhand.parallel import in_order
from evenhand.progress import step
from evenhand.workflows.counted import Counted as Counted
from evenhand.workflows.counted import counted_from
from evenhand.workflows.inputs import Columns
from evenhand.workflows.tally import LABEL, ROW, SCORE, SQUARES, SUMS, Tally
from evenhand.workflows.totals import DAY, DECISION, GROUP, PATTERN, REASON, VOTES, Total


def count_rows(
    data: DataSource, columns: Columns, sources: Sequence[Classifier], with_texts: bool
) -> Counted:
    return count_policies(data, [(columns, sources)], with_texts)[0]


def count_policies(
    data: DataSource, jobs: Sequence[tuple[Columns, Sequence[Classifier]]], with_texts: bool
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
    def label_totals() -> list[Total]:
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
        counted_from(total, counter.columns, counter.sources, warnings)
        for total, counter in zip(totals, counters, strict=True)
    )
    return [first, *(replace(each, warnings=each.warnings + first.duplicates) for each in others)]


@dataclass(frozen=True)
class _Counter:
    """What to take from each row. Without sources, only its label."""

    columns: Columns
    sources: Sequence[Classifier] = ()
    with_texts: bool = False

    @property
    def wanted(self) -> Wanted:
        columns = self.columns
        labels, text, grouping = columns.label_names, columns.text, columns.grouping
        if not self.sources:
            return Wanted(labels, [text, *grouping.columns], keeps_others=False)
        names = [*labels, *grouping.columns, *(name for s in self.sources for name in s.columns)]
        names += columns.design.names
        names += [columns.calendar.column] if columns.calendar else []
        names += columns.votes.columns if columns.votes and not columns.votes_decide else ()
        names += [text] if grouping.infer else []
        return Wanted(names, [*[text] * self.with_texts, *SAMPLE_STRATA], keeps_others=False)

    def start(self, source: str) -> Total:
        own = [Tally() for _ in self.sources]
        # A tally with many scores lets go of its strata and clusters, so another must keep them.
        is_enough = len(own) == 1 and (
            isinstance(self.sources[0], DecisionColumn) or not self.columns.design.has_keys
        )
        return Total(source, own, own[0] if is_enough else Tally())

    def shared(self, chunk: Table) -> dict[str, pl.Series]:
        """What is the same under every policy: the groups, the days, and who went unanswered."""
        columns = self.columns
        if not self.sources:
            return {}
        keys = columns.grouping.keys(chunk, columns.text)
        found = {f"{GROUP} {at}": key for at, key in enumerate(keys)}
        if columns.calendar:
            found[DAY] = columns.calendar.keys(chunk)
        if reasons := [source.unanswered(chunk) for source in self.sources if source.remote]:
            # A row that one model misses is left out for all, so that they stay paired.
            found[REASON] = reduce(pl.Series.fill_null, reasons)
        return found

    def add(self, chunk: Table, shared: Mapping[str, pl.Series], total: Total) -> None:
        columns = self.columns
        named = {LABEL: columns.labels(chunk).categories(), **shared}
        total.names = {key: each.name for key, each in named.items()} | total.names
        total.notes[None] += [*chunk.warnings, *columns.threshold_warnings(chunk)]
        total.last_row = int(chunk.rows[-1])
        rows = pl.DataFrame({**named, ROW: chunk.rows})
        if self.sources and len(columns.grouping.members) > 1:
            # Otherwise every member column would be stored again for each different score.
            members = pl.exclude(LABEL, ROW, DAY, REASON)
            pattern = rows.select(pl.struct(members).hash().alias(PATTERN)).to_series()
            total.patterns.add(rows.select(members, ROW, pattern))
            rows = rows.drop(rows.select(members).columns).with_columns(pattern)
            total.check_patterns(columns.grouping)
        if REASON in shared:
            design = self._design(chunk)[0]
            design.pop(STRATUM, None)
            total.asked.add(rows.drop(LABEL, DAY, strict=False).with_columns(**design))
            answered = np.flatnonzero(shared[REASON].is_null())
            chunk, rows = chunk.take(answered), rows.drop(REASON)[answered]
        if len(chunk):
            self._add_answered(chunk, rows, total)
            self._refuse_early(total)

    def _add_answered(self, chunk: Table, rows: pl.DataFrame, total: Total) -> None:
        columns = self.columns
        # The days have a tally of their own, so that they change none of the other figures.
        days, rows = rows.get_column(DAY, default=None), rows.drop(DAY, strict=False)
        about = self._about_rows(chunk, total) if self.sources else {}
        rows = rows.with_columns(**about) if about else rows
        outputs = [source.outputs(chunk) for source in self.sources]
        decisions = {
            f"{DECISION} {at}": self._as_votes_are(each.decisions, self.sources[at], chunk)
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

    def _design(self, chunk: Table) -> tuple[dict[str, pl.Series], list[str]]:
        found, warnings = self.columns.design.read(chunk)
        if WEIGHT in found:
            found[SQUARES] = found[WEIGHT] * found[WEIGHT]
        return found, warnings

    def _about_rows(self, chunk: Table, total: Total) -> dict[str, pl.Series]:
        """The design of the sample, and the votes."""
        design, votes = self.columns.design, self.columns.votes
        found, warnings = self._design(chunk)
        total.notes[None] += warnings
        if WEIGHT in found:
            total.weigh(design.heaviest(chunk, found[WEIGHT]))
        if votes:
            found |= dict(zip(VOTES, map(pl.Series, votes.counts(chunk)), strict=True))
        return found

    def _as_votes_are(self, decisions: pl.Series, source: Classifier, chunk: Table) -> pl.Series:
        """Votes give labels of 0 and 1, while a column of predictions may name their classes."""
        votes = self.columns.votes if self.columns.votes_decide else None
        if not (votes and votes.positive and isinstance(source, DecisionColumn)):
            return decisions
        flags = votes.read(Column(decisions, chunk.source, chunk.rows, chunk.files))
        return pl.Series(decisions.name, flags).replace(-1, None)

    def _sample(self, chunk: Table, rows: pl.DataFrame, total: Total) -> None:
        if self.columns.design.allows_blank_labels:
            labelled = np.flatnonzero(Column(rows[LABEL], "", chunk.rows).distinct()[1] >= 0)
            chunk, rows = chunk.take(labelled), rows[labelled]
        try:
            total.sample.add(rows, chunk.column(self.columns.text, "--text").checked_texts())
        except InputError as error:
            total.notes[None].append(f"Some texts were not searched for causes. {error}")

    def _refuse_early(self, total: Total) -> None:
        """A column of ids in place of categories would otherwise fill the memory first."""
        rows = total.joint.pieces[0]
        if len(total.joint.pieces) > 1 or rows.height < MAX_GROUPS:
            return
        if STRATUM in rows.columns and rows[STRATUM].n_unique() > MAX_STRATA:
            strata_of(total.column(rows, STRATUM))
        keys = rows.drop(ROW, *SUMS, SCORE, PATTERN, STRATUM, CLUSTER, strict=False)
        if max(map(pl.Series.n_unique, keys)) <= MAX_CLASSES:
            return
        rows = total.joint.frame()
        labels = total.column(rows, LABEL)
        labels = labels.take(np.flatnonzero(labels.distinct()[1] >= 0))
        refuse_shares(labels, self.columns.positive)
        classes_in(labels)
        for at, source in enumerate(self.sources):
            total.groups(rows, self.columns.grouping)
            source.check(total.column(rows, f"{DECISION} {at}"), labels)


@dataclass(frozen=True)
class _Pass:
    """One reading of the data, which feeds each counter's total."""

    counters: Sequence[_Counter]

    @property
    def wanted(self) -> Wanted:
        each = [counter.wanted for counter in self.counters]
        required = dict.fromkeys(name for wanted in each for name in wanted.required)
        return replace(each[0], required=[*required])

    def over(self, name: str, shards: Sequence[Shard | Table]) -> list[Total]:
        is_in_memory = isinstance(shards[0], Table)
        tasks = [(shard,) for shard in shards]
        found = map(self.of_shard, shards) if is_in_memory else in_order(self.of_shard, tasks)
        read = (totals for totals in found if totals[0].names)
        if (wholes := next(read, None)) is None:
            raise no_rows(name) if name else InputError("There are no rows. Pass one or more.")
        for totals in read:
            for counter, whole, total in zip(self.counters, wholes, totals, strict=True):
                whole.extend(total)
                whole.check_patterns(counter.columns.grouping)
        return [
            replace(each, source=name, files=each.files or ((0, each.source),)) for each in wholes
        ]

    def of_shard(self, shard: Shard | Table) -> list[Total]:
        totals = [counter.start(shard.source) for counter in self.counters]
        with step("Counting rows") as advance:
            for chunk in filter(len, chunks_of(shard, self.wanted)):
                shared = self.counters[0].shared(chunk)
                for counter, total in zip(self.counters, totals, strict=True):
                    counter.add(chunk, shared, total)
                advance(len(chunk))
        return totals
