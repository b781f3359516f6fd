"""The pass over the data that every command with labels shares.

Each chunk is scored, grouped and tallied, and then let go. What is kept is the count of each
distinct row and a sample of the texts, which depend neither on the data's size nor on its chunks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import chain
from typing import Self

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.classifiers.classifier import Classifier, DecisionColumn
from evenhand.data.design import CLUSTER, MAX_STRATA, SAMPLE_COLUMNS, STRATUM, WEIGHT, strata_of
from evenhand.data.groups.grouping import MAX_GROUPS
from evenhand.data.labels import MAX_CLASSES, classes_in, refuse_shares
from evenhand.data.languages import MAX_LANGUAGES, Languages
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.io.reader import Shard, Wanted
from evenhand.io.table import Column, Table
from evenhand.parallel import in_order
from evenhand.progress import step
from evenhand.scan.classifiers import Tiers
from evenhand.scan.proxy import ProxyBands
from evenhand.scan.result import Scan, read_tallies
from evenhand.scan.tally import (
    DAY,
    DECISION,
    GROUP,
    LABEL,
    LANGUAGE,
    PATTERN,
    PROXY,
    REASON,
    ROW,
    SCORE,
    SQUARES,
    SUMS,
    VOTES,
    WEIGHT_CLASS,
    RowTally,
    Tally,
    Total,
)
from evenhand.scan.unanswered import decisions_where_given


def scan(spec: DataSpec, *sides: Sequence[Tiers], with_texts: bool = False) -> list[list[Scan]]:
    """For each policy, or for the only one, a Scan for each tier. All come from one pass.

    Each of `sides` is what `classifiers_of` gives, and they have the same number of tiers. The
    policies share their groups and models, and only the first gets a sample of the texts. Every
    policy and tier gets examples of its mistakes.
    """
    spec.require_labels()
    counters = [
        _Counter(own, [*chain(*zip(*tiers, strict=True))], with_texts, len(sides) > 1, not at)
        for at, (own, *tiers) in enumerate(zip(spec.by_policy(), *sides, strict=True))
    ]
    wanted = _Pass(spec, counters).wanted
    # A model needs the labels before it scores a row, so the rows may be read twice.
    spec = spec.rereadable(wanted.names)
    shards, warnings = spec.shards()
    if spec.proxy:
        counters = [replace(each, proxy=ProxyBands.of(spec, spec.proxy)) for each in counters]

    @cache
    def label_totals() -> list[Total]:
        return _Pass(spec, [_Counter(each.spec) for each in counters]).over(shards)

    def labels_of(policy: int) -> Total:
        return label_totals()[policy]

    counters = [each.prepared(partial(labels_of, at)) for at, each in enumerate(counters)]
    for classifier in counters[0].classifiers[: len(sides)]:
        classifier.announce(spec.chunks(wanted))
    first, *others = (
        read_tallies(total, counter.classifiers, warnings)
        for total, counter in zip(_Pass(spec, counters).over(shards), counters, strict=True)
    )
    others = [replace(each, warnings=each.warnings + first.duplicates) for each in others]
    return [each.by_tier(len(sides)) for each in (first, *others)]


def scan_rows(spec: DataSpec, table: Table, classifier: Classifier) -> Scan:
    """As `scan`, for rows that are in memory and that a model will be fitted on. None is merged."""

    def counted(counter: _Counter) -> Total:
        rows = RowTally()
        own: list[Tally] = [rows for _ in counter.classifiers]
        total = Total(table.source, spec, own, rows, files=table.files)
        counter.add(table, counter.shared(table), total)
        return total

    if not len(table):
        raise spec.no_rows()
    classifier.announce([table])
    counter = _Counter(spec, [classifier]).prepared(lambda: counted(_Counter(spec)))
    return read_tallies(counted(counter), counter.classifiers, [])


def fetch_rows(spec: DataSpec, wanted: Wanted, rows: Ints) -> Iterator[tuple[int, Table]]:
    """The rows with those numbers, which go on from one file to the next as a scan's do.

    Each chunk comes with how many rows the files before its own have.
    """
    rows_before = 0
    for shard in spec.shards()[0]:
        last = 0
        for chunk in filter(len, spec.chunks(wanted, shard)):
            yield rows_before, chunk.take(np.flatnonzero(np.isin(chunk.rows + rows_before, rows)))
            if (last := int(chunk.rows[-1])) + rows_before >= rows.max():
                return
        rows_before += last


@dataclass(frozen=True)
class _Counter:
    """What to take from each row. Without classifiers, only its label."""

    spec: DataSpec
    classifiers: Sequence[Classifier] = ()
    with_texts: bool = False
    is_paired: bool = False
    """Two classifiers are compared, which takes more detail than either one's rates."""
    is_first_policy: bool = True
    proxy: ProxyBands | None = None

    @property
    def wanted(self) -> Wanted:
        spec = self.spec
        labels, text, grouping = spec.labelling.names, spec.text, spec.grouping
        if not self.classifiers:
            return Wanted(labels, [text, *grouping.columns, *SAMPLE_COLUMNS], keeps_others=False)
        names = [
            *labels,
            *grouping.columns,
            *(name for s in self.classifiers for name in s.columns),
        ]
        names += spec.design.names
        names += [name for name in (spec.proxy, spec.language) if name]
        names += [spec.calendar.column] if spec.calendar else []
        names += (
            spec.labelling.votes.columns
            if spec.labelling.votes and not spec.labelling.votes_decide
            else ()
        )
        names += [text] if grouping.infer else []
        return Wanted(names, [*[text] * self.with_texts, *SAMPLE_COLUMNS], keeps_others=False)

    def prepared(self, count_labels: Callable[[], Total]) -> Self:
        """With its classifiers ready for these labels. Only a model needs them counted first."""

        @cache
        def read_labels() -> Column:
            total = count_labels()
            frame = total.joint.frame()
            has_label, _ = total.labelled(frame, self.classifiers)
            return total.column(frame.filter(has_label(frame)), LABEL)

        positive = self.spec.labelling.positive
        ready = [each.prepared(read_labels, positive) for each in self.classifiers]
        return replace(self, classifiers=ready)

    def start(self, source: str) -> Total:
        own = [Tally() for _ in self.classifiers]
        # A tally with many scores lets go of its strata and clusters, so another must keep them.
        is_enough = len(own) == 1 and (
            isinstance(self.classifiers[0], DecisionColumn) or not self.spec.design.has_keys
        )
        return Total(source, self.spec, own, own[0] if is_enough else Tally())

    def shared(self, chunk: Table) -> dict[str, pl.Series]:
        """What is the same under every policy: groups, languages, days and a model's gaps."""
        spec = self.spec
        if not self.classifiers:
            return {}
        keys = spec.grouping.keys(chunk, spec.text)
        found = {f"{GROUP} {at}": key for at, key in enumerate(keys)}
        if spec.language:
            found[LANGUAGE] = chunk.column(spec.language, "--language").categories()
        if spec.calendar:
            found[DAY] = spec.calendar.keys(chunk)
        hosted = {id(each.remote): each for each in self.classifiers if each.remote}
        if (reasons := _unanswered(chunk, [*hosted.values()])) is not None:
            found[REASON] = reasons
        return found

    def add(self, chunk: Table, shared: Mapping[str, pl.Series], total: Total) -> None:
        spec = self.spec
        named = {LABEL: spec.labelling.read(chunk).categories(), **shared}
        logged = [each for each in self.classifiers if not each.remote]
        if (reasons := _unanswered(chunk, logged, shared.get(REASON))) is not None:
            named[REASON] = reasons
        total.names = {key: each.name for key, each in named.items()} | total.names
        total.notes[None] += [*chunk.warnings, *spec.labelling.warnings(chunk)]
        total.notice(spec.labelling.values_to_check(chunk))
        total.last_row = int(chunk.rows[-1])
        rows = pl.DataFrame({**named, ROW: chunk.rows})
        if self.classifiers and len(spec.grouping.members) > 1:
            # Otherwise every member column would be stored again for each different score.
            members = pl.exclude(LABEL, ROW, DAY, REASON, LANGUAGE)
            pattern = rows.select(pl.struct(members).hash().alias(PATTERN)).to_series()
            total.patterns.add(rows.select(members, ROW, pattern))
            rows = rows.drop(rows.select(members).columns).with_columns(pattern)
            total.check_patterns(spec.grouping)
        if reasons is not None:
            missed = np.flatnonzero(reasons.is_not_null())
            total.unanswered.add(self._unanswered_rows(chunk.take(missed), rows[missed]))
            answered = np.flatnonzero(reasons.is_null())
            chunk, rows = chunk.take(answered), rows.drop(REASON)[answered]
        if len(chunk):
            self._add_answered(chunk, rows, total)
            self._refuse_early(total)
            total.thin_examples()

    def _unanswered_rows(self, chunk: Table, rows: pl.DataFrame) -> pl.DataFrame:
        design = self._design(chunk)[0]
        design.pop(STRATUM, None)
        rows = rows.drop(DAY, strict=False).with_columns(**design)
        if not self.is_paired:
            return rows.drop(LABEL)
        return rows.with_columns(**decisions_where_given(chunk, self.classifiers))

    def _add_answered(self, chunk: Table, rows: pl.DataFrame, total: Total) -> None:
        spec = self.spec
        # The days have a tally of their own, so that they change none of the other figures.
        days, rows = rows.get_column(DAY, default=None), rows.drop(DAY, strict=False)
        about = self._about_rows(chunk, total) if self.classifiers else {}
        rows = rows.with_columns(**about) if about else rows
        outputs = [classifier.outputs(chunk) for classifier in self.classifiers]
        decisions = {f"{DECISION} {at}": each.decisions for at, each in enumerate(outputs)}
        texts = self._texts(chunk, rows, total)
        for at, (key, each) in enumerate(zip(decisions, outputs, strict=True)):
            scores = {} if each.scores is None else {SCORE: each.scores}
            # In a partly labelled log, a row's weight depends on every classifier's decision.
            kept = decisions if spec.design.partly_labelled else {key: decisions[key]}
            own = rows.with_columns(**kept, **scores)
            total.own[at].add(own)
            total.notes[at] += each.warnings
            if texts is not None:
                self._keep_texts(at, own, texts, total)
        if texts is not None and self.is_paired:
            total.examples[0].add(rows.with_columns(**decisions), texts)
        if total.has_own_joint:
            total.joint.add(rows.with_columns(**decisions))
        if days is not None:
            total.dated.add(rows.with_columns(days, **decisions))
        total.names = {key: each.name for key, each in (decisions | about).items()} | total.names

    def _design(self, chunk: Table) -> tuple[dict[str, pl.Series], list[str]]:
        found, warnings = self.spec.design.read(chunk)
        if WEIGHT in found:
            found[SQUARES] = found[WEIGHT] * found[WEIGHT]
        if WEIGHT in found and self.is_paired:
            found[WEIGHT_CLASS] = found[WEIGHT].log(2).floor()
        return found, warnings

    def _about_rows(self, chunk: Table, total: Total) -> dict[str, pl.Series]:
        """The design of the sample, the votes and the proxy."""
        design, votes = self.spec.design, self.spec.labelling.votes
        found, warnings = self._design(chunk)
        total.notes[None] += warnings
        if WEIGHT in found:
            total.weigh(design.heaviest(chunk, found[WEIGHT]))
        if votes:
            found |= dict(zip(VOTES, map(pl.Series, votes.counts(chunk)), strict=True))
        if self.proxy:
            found[PROXY] = self.proxy.read(chunk)
        return found

    def _texts(self, chunk: Table, rows: pl.DataFrame, total: Total) -> pl.Series | None:
        """If they were asked for. That of a row without a label is empty, and so is not kept."""
        if not (self.with_texts and chunk.has(self.spec.text)):
            return None
        labelled = np.arange(len(chunk))
        if self.spec.design.allows_blank_labels:
            labelled = np.flatnonzero(Column(rows[LABEL], "", chunk.rows).distinct()[1] >= 0)
            chunk = chunk.take(labelled)
        try:
            texts = chunk.column(self.spec.text, "--text").checked_texts()
        except InputError as error:
            total.notes[None].append(f"Some texts were not searched for causes. {error}")
            return None
        if len(texts) == rows.height:
            return texts
        return pl.repeat("", rows.height, eager=True).scatter(labelled, texts)

    def _keep_texts(self, at: int, rows: pl.DataFrame, texts: pl.Series, total: Total) -> None:
        if at == 0 and self.is_first_policy:
            total.sample.add(rows, texts)
        if not self.is_paired:
            total.examples[at].add(rows, texts)

    def _refuse_early(self, total: Total) -> None:
        """A column of ids in place of categories would otherwise fill the memory first."""
        rows = total.joint.pieces[0]
        if len(total.joint.pieces) > 1 or rows.height < MAX_GROUPS:
            return
        if STRATUM in rows.columns and rows[STRATUM].n_unique() > MAX_STRATA:
            strata_of(total.column(rows, STRATUM))
        if LANGUAGE in rows.columns and rows[LANGUAGE].n_unique() > MAX_LANGUAGES:
            Languages.of(total.column(rows, LANGUAGE))
        keys = rows.drop(ROW, *SUMS, SCORE, PATTERN, STRATUM, CLUSTER, strict=False)
        if max(map(pl.Series.n_unique, keys)) <= MAX_CLASSES:
            return
        rows = total.joint.frame()
        labels = total.column(rows, LABEL)
        labels = labels.take(np.flatnonzero(labels.distinct()[1] >= 0))
        refuse_shares(labels, self.spec.labelling.positive)
        classes_in(labels)
        for at, classifier in enumerate(self.classifiers):
            total.groups(rows, self.spec.grouping)
            classifier.check(total.column(rows, f"{DECISION} {at}"), labels)


def _unanswered(
    chunk: Table, classifiers: Sequence[Classifier], known: pl.Series | None = None
) -> pl.Series | None:
    """A row that one classifier misses is left out for all, so that they stay paired."""
    reasons = [known, *(each.unanswered(chunk) for each in classifiers)]
    found = [each for each in reasons if each is not None]
    return reduce(pl.Series.fill_null, found) if found else None


@dataclass(frozen=True)
class _Pass:
    """One reading of the data, which feeds each counter's total."""

    spec: DataSpec
    counters: Sequence[_Counter]

    @property
    def wanted(self) -> Wanted:
        each = [counter.wanted for counter in self.counters]
        required = dict.fromkeys(name for wanted in each for name in wanted.required)
        return replace(each[0], required=[*required])

    def over(self, shards: Sequence[Shard | Table]) -> list[Total]:
        is_in_memory = isinstance(shards[0], Table)
        tasks = [(shard,) for shard in shards]
        found = map(self.of_shard, shards) if is_in_memory else in_order(self.of_shard, tasks)
        read = (totals for totals in found if totals[0].names)
        if (wholes := next(read, None)) is None:
            raise self.spec.no_rows()
        for totals in read:
            for counter, whole, total in zip(self.counters, wholes, totals, strict=True):
                whole.extend(total)
                whole.check_patterns(counter.spec.grouping)
        return [
            replace(each, source=self.spec.name, files=each.files or ((0, each.source),))
            for each in wholes
        ]

    def of_shard(self, shard: Shard | Table) -> list[Total]:
        chunks, counters = filter(len, self.spec.chunks(self.wanted, shard)), self.counters
        totals = [counter.start(shard.source) for counter in counters]
        with step("Counting rows") as advance:
            for number, chunk in enumerate(chunks):
                if not number:
                    counters = [
                        replace(each, spec=each.spec.as_sampled(chunk)) for each in counters
                    ]
                    totals = [counter.start(shard.source) for counter in counters]
                shared = counters[0].shared(chunk)
                for counter, total in zip(counters, totals, strict=True):
                    counter.add(chunk, shared, total)
                advance(len(chunk))
        return totals
