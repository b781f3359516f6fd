"""The two passes over a log. The first counts its rows, and the second fetches the picked ones.

Between them, each row's key and score wait on disk, so that no model is run twice. A key numbers
a distinct combination of the decisions and the group columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import IO

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.classifier import Classifier, ScoreColumn, flags_in_log
from evenhand.classifiers.logged import proxy_scores
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.groups.grouping import MAX_GROUPS, Grouping, group_warnings
from evenhand.data.meanings import Meanings
from evenhand.data.membership import Membership
from evenhand.data.predictions import is_flagged
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import Ties
from evenhand.errors import InputError, merged
from evenhand.io.reader import Shard, Wanted
from evenhand.io.stacking import stacked
from evenhand.io.table import Column, Table
from evenhand.progress import step
from evenhand.scan import tally
from evenhand.scan.classifiers import Tiers
from evenhand.spelling import option


@dataclass
class ScoredRows:
    """Each row's key, score and proxy, kept on disk a chunk at a time."""

    file: IO[bytes]
    rows: int = 0
    score_range: tuple[float, float] | None = None
    proxy_answers: int = 0

    def add(self, keys: Ints, scores: Floats | None, proxies: Floats | None) -> None:
        np.save(self.file, keys.astype(np.min_scalar_type(keys.max())))
        for each in (scores, proxies):
            np.save(self.file, np.empty(0) if each is None else each)
        self.rows += len(keys)
        self.proxy_answers += 0 if proxies is None else int((~np.isnan(proxies)).sum())
        if scores is not None:
            ends = [scores.min(), scores.max(), *(self.score_range or ())]
            self.score_range = min(ends), max(ends)

    def __iter__(self) -> Iterator[tuple[int, Ints, Floats, Floats]]:
        """Each chunk's first position, keys, scores and proxies. What the log lacks is empty."""
        self.file.seek(0)
        start = 0
        while start < self.rows:
            keys, scores, proxies = (np.load(self.file) for _ in range(3))
            yield start, keys, scores, proxies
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
    before: Ints
    """How many of its thresholds the classifier's score is above."""
    after: Ints
    """The same for the new one, or else `before`. These three have a row for each key."""
    warnings: list[str]

    def chunks(self) -> Iterator[Table]:
        """With all their columns."""
        for shard in self.shards:
            yield from self.spec.chunks(Wanted(self.columns), shard)

    def fetch(self, positions: Ints) -> pl.DataFrame:
        """Those rows, in that order, with all their columns."""
        rising, pieces, start = np.sort(positions), [], 0
        with step("Fetching the picked rows", self.scored.rows) as advance:
            for chunk in self.chunks():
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


def count_log(spec: DataSpec, sides: Sequence[Tiers], scratch: IO[bytes]) -> Log:
    """`sides` has the tiers of the classifier, and then any of a new one to compare it with."""
    grouping, text = spec.grouping, spec.require_texts() if spec.grouping.infer else spec.text
    lowest, meanings = [tiers[0] for tiers in sides], spec.labelling.meanings
    names = [*(name for each in lowest for name in each.columns), *grouping.columns]
    names += [text] * bool(grouping.infer) + ([spec.proxy] if spec.proxy else [])
    columns = [*dict.fromkeys(names)]
    spec, wanted = spec.rereadable(columns), Wanted(columns, keeps_others=False)
    shards, warnings = spec.shards()
    for each in lowest:
        each.announce(spec.chunks(wanted))
    keys, scored = _Keys(spec.name, grouping, sides), ScoredRows(scratch)
    ties: dict[ScoreColumn, list[Ties]] = {}
    with step("Counting rows") as advance:
        for shard in shards:
            keys.files.append((keys.last_row, shard.source))
            for chunk in filter(len, spec.chunks(wanted, shard)):
                outputs = [each.unlabelled_outputs(chunk) for each in lowest]
                scores = [None if e.scores is None else e.scores.to_numpy() for e in outputs]
                decisions = [each.decisions for each in outputs]
                for tiers, own in zip(sides, scores, strict=True):
                    decisions += [_at_a_higher_tier(each, own) for each in tiers[1:]]
                    for each in tiers:
                        if isinstance(each, ScoreColumn) and own is not None:
                            ties.setdefault(each, []).append(Ties.of(each.threshold, own))
                own_keys = keys.of([*decisions, *grouping.keys(chunk, text)], chunk.rows)
                proxy = chunk.column(spec.proxy, "--proxy") if spec.proxy else None
                scored.add(own_keys, scores[0], proxy_scores(proxy, meanings) if proxy else None)
                warnings += [*chunk.warnings, *(note for e in outputs for note in e.warnings)]
                advance(len(chunk))
    if not scored.rows:
        raise spec.no_rows()
    if spec.proxy and not scored.proxy_answers:
        raise InputError(
            f'No cell of the column "{spec.proxy}" reads as a yes, a no or a score. Name the '
            f"answers that mean flagged with {option('--positive')}."
        )
    for each, found in ties.items():
        title = f'{spec.name}, column "{each.column}"' if spec.name else each.column
        warnings += reduce(Ties.__add__, found).check(title, each.threshold_flag)
    groups, tiers_reached = keys.read()
    warnings += [note for each in lowest if each.remote for note in each.remote.warnings()]
    warnings += group_warnings(groups)
    before, after = tiers_reached[0], tiers_reached[-1]
    return Log(spec, shards, columns, scored, groups, before, after, merged(warnings))


def _at_a_higher_tier(classifier: Classifier, scores: Floats | None) -> pl.Series:
    """From the lowest tier's scores, so that a model is run once."""
    assert isinstance(classifier, ScoreColumn | ModelClassifier)
    assert scores is not None
    assert classifier.threshold is not None
    return pl.Series(is_flagged(scores, classifier.threshold))


@dataclass
class _Keys:
    """The keys so far, each with its first row. What they mean is settled once all are known."""

    source: str
    grouping: Grouping
    sides: Sequence[Tiers]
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
            self.checked = len(self.read()[0])
        return keys.to_numpy()

    def read(self) -> tuple[Membership, list[Ints]]:
        """Each key's groups and, for each side, at how many tiers it is flagged."""
        rows, files = np.concatenate(self.rows), tuple(self.files)
        columns = (
            Column(cells.alias(name), self.source, rows, files, self.counts)
            for cells, name in zip(tally.stacked(*self.cells), self.names, strict=True)
        )
        reached = [_flags(next(columns), tiers[0].meanings) * 1 for tiers in self.sides]
        for own, tiers in zip(reached, self.sides, strict=True):
            for _ in tiers[1:]:
                own += next(columns).values.to_numpy() & (own > 0)
        groups = self.grouping.of_keys([*columns], len(rows))
        tally.refuse_many_patterns(groups)
        return groups, reached

    def _look_up(self, hashes: pl.Series) -> pl.Series:
        keys = pl.int_range(len(self.hashes), eager=True)
        return hashes.replace_strict(self.hashes, keys, default=None, return_dtype=pl.Int64)


def _flags(decisions: Column, meanings: Meanings) -> Bools:
    """A row without an answer counts as unflagged."""
    if not (is_answered := decisions.values.is_not_null().to_numpy()).any():
        raise InputError("The log has no answer in any row. Check the name of the column.")
    flags = np.zeros(len(decisions), dtype=bool)
    flags[is_answered] = flags_in_log(decisions.take(np.flatnonzero(is_answered)), meanings)
    return flags
