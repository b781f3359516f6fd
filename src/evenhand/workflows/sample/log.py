"""The two passes over a log. The first counts its rows, and the second fetches the picked ones.

Between them, each row's key and score wait on disk, so that no model is run twice. A key numbers
a distinct combination of the decision and the group columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import IO

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.classifier import Classifier, DecisionColumn, ScoreColumn
from evenhand.classifiers.logged import flags_without_labels
from evenhand.data.groups.grouping import MAX_GROUPS, Grouping, group_warnings
from evenhand.data.labels import LabelScheme, classes_in
from evenhand.data.meanings import Meanings
from evenhand.data.membership import Membership
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import Ties
from evenhand.errors import InputError, merged
from evenhand.io.reader import Shard, Wanted
from evenhand.io.stacking import stacked
from evenhand.io.table import Column, Table
from evenhand.progress import step
from evenhand.scan import tally


@dataclass
class ScoredRows:
    """Each row's key and score, kept on disk a chunk at a time."""

    file: IO[bytes]
    rows: int = 0
    score_range: tuple[float, float] | None = None

    def add(self, keys: Ints, scores: Floats | None) -> None:
        np.save(self.file, keys.astype(np.min_scalar_type(keys.max())))
        self.rows += len(keys)
        if scores is not None:
            np.save(self.file, scores)
            ends = [scores.min(), scores.max(), *(self.score_range or ())]
            self.score_range = min(ends), max(ends)

    def __iter__(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Each chunk's first position, its keys, and its scores, which are empty if it has none."""
        self.file.seek(0)
        start = 0
        while start < self.rows:
            keys = np.load(self.file)
            yield start, keys, np.load(self.file) if self.score_range else np.empty(0)
            start += len(keys)


@dataclass(frozen=True)
class Log:
    """A log that has been counted."""

    spec: DataSpec
    shards: Sequence[Shard | Table]
    columns: list[str]
    """Those that were read."""
    scored: ScoredRows
    groups: Membership
    flagged: Bools
    """These two have a row for each key."""
    warnings: list[str]

    def fetch(self, positions: Ints) -> pl.DataFrame:
        """Those rows, in that order, with all their columns."""
        rising, pieces, start = np.sort(positions), [], 0
        with step("Fetching the picked rows", self.scored.rows) as advance:
            for shard in self.shards:
                for chunk in self.spec.chunks(Wanted(self.columns), shard):
                    first, last = rising.searchsorted([start, start + len(chunk)])
                    pieces.append(chunk.frame[rising[first:last] - start])
                    start += len(chunk)
                    advance(len(chunk))
        if start != self.scored.rows:
            raise InputError(
                f"{self.spec.name} changed while it was read, from {self.scored.rows:,} rows to "
                f"{start:,}. Sample a copy of it."
            )
        return stacked(pieces)[rising.searchsorted(positions)]


def count_log(spec: DataSpec, classifier: Classifier, scratch: IO[bytes]) -> Log:
    grouping, text = spec.grouping, spec.require_texts() if spec.grouping.infer else spec.text
    columns = [*classifier.columns, *grouping.columns, *([text] if grouping.infer else [])]
    spec, wanted = spec.rereadable(columns), Wanted(columns, keeps_others=False)
    shards, warnings = spec.shards()
    classifier.announce(spec.chunks(wanted))
    keys, scored = _Keys(spec.name, grouping, classifier.meanings), ScoredRows(scratch)
    with step("Counting rows") as advance:
        for shard in shards:
            keys.files.append((keys.last_row, shard.source))
            for chunk in filter(len, spec.chunks(wanted, shard)):
                groups, outputs = grouping.keys(chunk, text), classifier.unlabelled_outputs(chunk)
                scores = None if outputs.scores is None else outputs.scores.to_numpy()
                scored.add(keys.of([outputs.decisions, *groups], chunk.rows), scores)
                warnings += [*chunk.warnings, *outputs.warnings]
                advance(len(chunk))
    if not scored.rows:
        raise spec.no_rows()
    if isinstance(classifier, ScoreColumn):
        ties = (Ties.of(classifier.threshold, scores) for _, _, scores in scored)
        title = f'{spec.name}, column "{classifier.column}"' if spec.name else classifier.column
        warnings += reduce(Ties.__add__, ties).check(title, classifier.threshold_flag)
    found, flagged = keys.read()
    warnings += [
        *(classifier.remote.warnings() if classifier.remote else ()),
        *group_warnings(found),
    ]
    return Log(spec, shards, columns, scored, found, flagged, merged(warnings))


@dataclass
class _Keys:
    """The keys so far, each with its first row. What they mean is settled once all are known."""

    source: str
    grouping: Grouping
    meanings: Meanings
    names: list[str] = field(default_factory=list)
    cells: list[pl.DataFrame] = field(default_factory=list)
    rows: list[Ints] = field(default_factory=list)
    hashes: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.UInt64))
    counts: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    files: list[tuple[int, str]] = field(default_factory=list)
    last_row: int = 0
    checked: int = MAX_GROUPS

    def of(self, columns: list[pl.Series], rows: Ints) -> Ints:
        self.names = self.names or [column.name for column in columns]
        cells = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        # A category is hashed by its number, which may mean another one in the next shard.
        cells = cells.cast({pl.selectors.enum() | pl.selectors.categorical(): pl.String})
        hashes, before = cells.to_struct().hash(), self.files[-1][0]
        keys = self._look_up(hashes)
        if keys.has_nulls():
            new = (keys.is_null() & hashes.is_first_distinct()).arg_true()
            self.cells.append(cells[new])
            self.rows.append(rows[new.to_numpy()] + before)
            self.hashes = pl.concat([self.hashes, hashes.gather(new)])
            keys = self._look_up(hashes)
        counts = np.bincount(keys.to_numpy(), minlength=len(self.hashes))
        counts[: len(self.counts)] += self.counts
        self.counts, self.last_row = counts, int(rows[-1]) + before
        # A column of ids or of scores in place of categories would otherwise fill the memory first.
        if len(counts) > 2 * self.checked:
            self.checked = len(self.read()[1])
        return keys.to_numpy()

    def read(self) -> tuple[Membership, Bools]:
        """Each key's groups, and whether it is flagged."""
        rows, files = np.concatenate(self.rows), tuple(self.files)
        decisions, *columns = (
            Column(cells.alias(name), self.source, rows, files, self.counts)
            for cells, name in zip(tally.stacked(*self.cells), self.names, strict=True)
        )
        flagged = _flags(decisions, self.meanings)
        groups = self.grouping.of_keys(columns, len(rows))
        tally.refuse_many_patterns(groups)
        return groups, flagged

    def _look_up(self, hashes: pl.Series) -> pl.Series:
        keys = pl.int_range(len(self.hashes), eager=True)
        return hashes.replace_strict(self.hashes, keys, default=None, return_dtype=pl.Int64)


def _flags(decisions: Column, meanings: Meanings) -> Bools:
    """A row without an answer counts as unflagged."""
    if not (is_answered := decisions.values.is_not_null().to_numpy()).any():
        raise InputError("The log has no answer in any row. Check the name of the column.")
    answered = decisions.take(np.flatnonzero(is_answered))
    DecisionColumn(decisions.values.name).check(answered, answered.take(np.arange(0)))
    scheme = LabelScheme.of(classes_in(answered), meanings.flagged)
    meanings, flags = replace(meanings, flagged=scheme.positive), np.zeros(len(decisions), bool)
    flags[is_answered], values = flags_without_labels(answered, meanings)
    meanings.refuse_unknown_labels(values, ())
    return flags
