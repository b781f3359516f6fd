"""The gate's passes over the rows: to match a threshold, to count, and to fetch examples."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.classifiers.classifier import Classifier, ModelClassifier, ScoreColumn
from evenhand.data.groups.grouping import group_warnings, require_two_groups
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import Predictions
from evenhand.data.source import DataSource, chunks_of
from evenhand.errors import InputError
from evenhand.io.reader import Shard, Wanted
from evenhand.io.table import Column, Table
from evenhand.report.formats import percent
from evenhand.spelling import option
from evenhand.stats.audit import faults_of, measure
from evenhand.stats.counts import ContingencyTable
from evenhand.stats.flips import Flips
from evenhand.stats.gaps import Gap
from evenhand.stats.gate import AbsoluteLimits, decide, past_absolute_limits
from evenhand.stats.harm import Limits
from evenhand.stats.intervals import from_draws
from evenhand.stats.matching import Match, MatchedRate, rate_of, thresholds_for
from evenhand.stats.sample_design import queue_warnings, unknown_warnings
from evenhand.workflows.counting import Counted, count_policies
from evenhand.workflows.gate.results import FlagRates, GateResult, UnlabelledGateResult
from evenhand.workflows.inputs import Columns

Job = tuple[Columns, Sequence[Classifier]]
"""One policy's columns, and its old and new classifier."""

MATCHES: dict[str, MatchedRate] = {"recall": "recall", "flag-rate": "flag_rate"}

_NO_RECALL = "No row should be flagged, so recall is unchecked: a model that flags nothing passes."
_CLOSE_ENOUGH = 0.05
"""How far a matched rate may miss unremarked, as a share of it or of what it leaves."""


@dataclass(frozen=True)
class NoLabels(Columns):
    """Gives every row one label, so that the rows are counted as labelled ones are.

    `label` names any column that is there.
    """

    def labels(self, table: Table) -> Column:
        label = pl.repeat(str(self.positive[0]) if self.positive else 0, len(table), eager=True)
        return Column(label, table.source, table.rows, table.files)


@dataclass(frozen=True)
class Gate:
    limits: Limits
    absolute_limits: AbsoluteLimits
    match: str | None
    has_texts: bool
    with_examples: bool

    def run(self, data: DataSource, jobs: list[Job]) -> list[GateResult | UnlabelledGateResult]:
        jobs[0][0].grouping.require()
        if self.match or self.with_examples:
            data = _rereadable(data, jobs)
        if self.match:
            found = count_policies(data, jobs, with_texts=False)
            jobs = [_matched(job, each, self.match) for job, each in zip(jobs, found, strict=True)]
        # The texts show duplicates, which would make noise look like a regression.
        with_texts = self.has_texts and not isinstance(jobs[0][0], NoLabels)
        counted = count_policies(data, jobs, with_texts)
        results = [
            self._described(each)
            if isinstance(columns, NoLabels)
            else self._judged(each, columns, len(jobs))
            for (columns, _), each in zip(jobs, counted, strict=True)
        ]
        examples = [each.flips.examples for each in results if each.flips]
        rows = {example.row for each in examples for example in each if self.with_examples}
        read = dict(_texts_at(data, jobs, rows)) if rows else {}
        for each in examples:
            each[:] = [replace(example, **read[example.row]) for example in each if read]
        return results

    def _judged(self, counted: Counted, columns: Columns, policies: int) -> GateResult:
        (old, new), pair = _in_one_scheme(counted.predictions), _in_one_scheme(counted.paired)
        require_two_groups(new.groups)
        gap = columns.gap_for(new.scheme, new.groups)
        before, after = (measure(each, gap, bool(gap.minority)) for each in (old, new))
        unknown = [
            note
            for each in (after, before)
            for note in unknown_warnings(each.groups, each.overall, each.main_rate)
        ]
        if any(each.main_rate in (each.overall.bounds or ()) for each in (before, after)):
            raise InputError(
                "Too many rows have no labelled row to stand for them, so the gate could miss a "
                "regression. Label some rows of each stratum, or of each group and decision. "
                + unknown[0]
            )
        if after.gap is None:
            raise InputError(
                "Fewer than two groups have rows to compare, so the gate would pass any model. "
                "Add harmless rows, or rows of each class, for each group."
            )
        match = Match(MATCHES[self.match], new) if self.match else None
        ruling = decide(*pair, gap, self.limits, match, policies)
        past = past_absolute_limits(new, gap, after, self.absolute_limits)
        ruling = replace(ruling, failures=ruling.failures + past)
        warnings = [_NO_RECALL] * (after.gap_kind == "fpr" and after.overall.recall is None)
        warnings += [
            *unknown,
            *([] if before.fault else queue_warnings(before.overall, before.design)),
        ]
        faults = faults_of({"The new model": after, "The old model": before})
        change = self._change(counted, faults, warnings, has_labels=True)
        return GateResult(before, after, ruling, self.limits, self.absolute_limits, **change)

    def _described(self, counted: Counted) -> UnlabelledGateResult:
        (old, new), pair = _in_one_scheme(counted.predictions), _in_one_scheme(counted.paired)
        table = ContingencyTable.of(*map(Predictions.binarised, pair))
        drawn = table.bootstrap()
        if self.match:
            drawn = Match(MATCHES[self.match], new).in_each_draw(drawn, table.scheme)
        changes = drawn[1].rate("flag_rate") - drawn[0].rate("flag_rate")
        audits = [measure(replace(each, scores=None), Gap("fpr")) for each in pair]
        rates = []
        sides = ([*each.groups.values(), each.in_no_group, each.overall] for each in audits)
        for before, after, draws in zip(*sides, changes.T, strict=True):
            first, second = before.flag_rate, after.flag_rate
            moved = first and second and from_draws(second.value - first.value, draws)
            rates.append(FlagRates(before.rows, first, second, moved))
        faults = [
            f"The {name} model flags {'every' if rate else 'no'} row. Check its threshold."
            for name, each in (("new", new), ("old", old))
            if (rate := round(rate_of(each, "flag_rate"), 9)) in (0, 1)
        ]
        *groups, in_no_group, overall = rates
        change = self._change(counted, faults, [], has_labels=False)
        named = dict(zip(table.names, groups, strict=True))
        return UnlabelledGateResult(named, in_no_group, overall, **change)

    def _change(
        self, counted: Counted, faults: list[str], notes: list[str], has_labels: bool
    ) -> dict[str, Any]:
        """The fields of `Change`."""
        (old, new), pair = counted.predictions, _in_one_scheme(counted.paired)
        warnings = [*faults, *self._mismatch(old, new), *counted.warnings]
        warnings += [*old.warnings, *new.warnings, *notes, *group_warnings(new.groups)]
        before, after = counted.sources
        return {
            "flips": Flips.of(*pair, has_labels) if pair[0].scheme.positive else None,
            "before_threshold": before.applied_threshold,
            "after_threshold": after.applied_threshold,
            "match": self.match,
            "models": {"before": before.describe(), "after": after.describe()},
            "unanswered": counted.unanswered,
            "warnings": tuple(dict.fromkeys(warnings)),
        }

    def _mismatch(self, old: Predictions, new: Predictions) -> list[str]:
        if not self.match:
            return []
        wanted, reached = (rate_of(each, MATCHES[self.match]) for each in (old, new))
        if abs(reached - wanted) <= _CLOSE_ENOUGH * min(wanted, 1 - wanted) + 1e-9:
            return []
        return [
            f"No threshold gives the old {self.match.replace('-', ' ')} of {percent(wanted)}, as "
            f"the new scores have ties or heavy rows. The nearest is {percent(reached)}."
        ]


def _matched(job: Job, counted: Counted, match: str) -> Job:
    (columns, (before, after)), (old, new), rate = job, counted.predictions, MATCHES[match]
    if new.scores is None:
        raise InputError(
            f"{option('--match')} moves a threshold, and the new model gives no scores for a "
            f"flagged label. Leave it out, or name that label with {option('--positive')}."
        )
    target = rate_of(old, rate)
    if math.isnan(target):
        raise InputError(
            "No row should be flagged, so there is no recall to match. "
            f"Pass {option('--match', 'flag-rate')}."
        )
    if not target:
        raise InputError(
            f"The old model's {match.replace('-', ' ')} is 0, so there is nothing to match. "
            f"Check {option('--before-threshold')}."
        )
    assert isinstance(after, ScoreColumn | ModelClassifier)
    (threshold,) = thresholds_for(new, rate, np.array([target]))
    if isinstance(after, ModelClassifier) and 0 <= new.scores.min() <= new.scores.max() <= 1:
        threshold = min(max(threshold, 0), 1)
    return columns, [before, replace(after, threshold=threshold)]


def _names(jobs: list[Job]) -> list[str]:
    return [
        name
        for columns, sources in jobs
        for names in (columns.label_names, columns.grouping.columns, *(s.columns for s in sources))
        for name in names
    ]


def _rereadable(data: DataSource, jobs: list[Job]) -> DataSource:
    """A pipe can be read only once."""
    (first, *_), _ = data.shards()
    is_pipe = isinstance(first, Shard) and not first.is_file
    return DataSource(data.whole(_names(jobs))) if is_pipe else data


def _texts_at(
    data: DataSource, jobs: list[Job], rows: set[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's place and text. Row numbers go on from one file to the next."""
    text, wanted, rows_before = jobs[0][0].text, np.array([*rows]), 0
    for shard in data.shards()[0]:
        last = 0
        for chunk in filter(len, chunks_of(shard, Wanted(_names(jobs), [text], False))):
            found = chunk.take(np.flatnonzero(np.isin(chunk.rows + rows_before, wanted)))
            texts: Sequence[str | None] = [None] * len(found)
            with suppress(InputError):
                texts = found.column(text, "--text").texts()
            file = f"{found.source}, " if rows_before or found.source != data.name else ""
            for row, each in zip(found.rows.tolist(), texts, strict=True):
                yield row + rows_before, {"place": f"{file}row {row}", "text": each}
            if (last := int(chunk.rows[-1])) + rows_before >= wanted.max():
                return
        rows_before += last


def _in_one_scheme(pair: Sequence[Predictions]) -> tuple[Predictions, Predictions]:
    """Either model may predict a class that no row is labelled with."""
    old, new = pair
    extra = [label for label in new.scheme.classes if old.scheme.index(label) is None]
    scheme = LabelScheme((*old.scheme.classes, *extra), old.scheme.positive or new.scheme.positive)
    return old.in_scheme(scheme), new.in_scheme(scheme)
