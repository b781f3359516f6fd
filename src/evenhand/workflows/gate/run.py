"""The gate's passes over the rows: to match a threshold, to count, and to fetch examples."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.classifiers.classifier import Classifier, ScoreColumn
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.design import SAMPLE_COLUMNS, is_from_sample
from evenhand.data.groups.grouping import group_warnings, require_two_groups
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import Settled, show_threshold
from evenhand.errors import InputError
from evenhand.io.reader import Wanted
from evenhand.report.changed_texts import cases_between
from evenhand.report.formats import percent
from evenhand.report.plain import Volume
from evenhand.scan.classifiers import Tiers
from evenhand.scan.learned import without_learned_rows
from evenhand.scan.result import Scan, gap_of
from evenhand.scan.scanner import fetch_rows, scan
from evenhand.scan.sides import is_sample_for
from evenhand.spelling import option
from evenhand.stats.audit import faults_of
from evenhand.stats.evaluation import Evaluation
from evenhand.stats.flips import Flips, flag_rate_changes
from evenhand.stats.gate import AbsoluteLimits
from evenhand.stats.harm import Limits
from evenhand.stats.matching import Match, MatchedRate, rate_of, thresholds_for
from evenhand.stats.paired import PairedRows
from evenhand.stats.proof import ProofRule
from evenhand.stats.sample_design import queue_warnings, unknown_warnings
from evenhand.workflows.gate.answer import judged, without_labels
from evenhand.workflows.gate.result import GateResult, UnlabelledGateResult, at_each_tier

MATCHES: dict[str, MatchedRate] = {"recall": "recall", "flag-rate": "flag_rate"}

_CLOSE_ENOUGH = 0.05
"""How far a matched rate may miss unremarked, as a share of it or of what it leaves."""


@dataclass(frozen=True)
class Gate:
    limits: Limits
    absolute_limits: AbsoluteLimits
    tolerance: float
    match: str | None
    with_examples: bool
    """Whether the Markdown and the JSON may quote texts, as the page always does."""
    has_known_changes: bool = False
    """Set by `run`, if `sample` picked the rows for these two classifiers."""

    def run(
        self, spec: DataSpec, old: Sequence[Tiers], new: Sequence[Tiers]
    ) -> list[GateResult | UnlabelledGateResult]:
        """A result for each policy, or a single one. `old` and `new` have the tiers of each."""
        spec.grouping.require()
        names = [
            *spec.grouping.columns,
            *(name for each, *_ in (*old, *new) for name in each.columns),
        ]
        names += [name for each in spec.by_policy() for name in each.labelling.names]
        spec, has_labels = spec.rereadable(names), not spec.labelling.is_absent
        notes, is_planned = list[str](), False
        if has_labels and is_from_sample(spec.first_rows([*names, *SAMPLE_COLUMNS])):
            spec = replace(spec, origin=spec.whole([*names, spec.text]))
            spec, is_planned, notes = self._from_sample(spec, old[0], new[0])
        if self.match:
            new = [
                [_yet_to_match(tiers[0])] * len(own) for own, tiers in zip(old, new, strict=True)
            ]
            new = [
                [_matched(*each, self.match) for each in zip(tiers, found, strict=True)]
                for tiers, found in zip(new, scan(spec, old, new), strict=True)
            ]
        # The texts show duplicates, which would make noise look like a regression.
        scans = scan(spec, old, new, with_texts=spec.has_texts and has_labels)
        comparisons = sum(map(len, scans))
        scans = [[replace(e, warnings=[*notes, *e.warnings]) for e in tiers] for tiers in scans]
        gate = replace(self, has_known_changes=is_planned)
        results = [
            {_tier_of(each): gate._result(each, each is tiers[0], comparisons) for each in tiers}
            for tiers in scans
        ]
        examples = [each.flips.examples for own in results for each in own.values() if each.flips]
        rows = {example.row for each in examples for example in each if self.with_examples}
        read = dict(_texts_at(spec, names, rows)) if rows else {}
        for each in examples:
            each[:] = [replace(example, **read[example.row]) for example in each if read]
        return [at_each_tier(own) for own in results]

    def _from_sample(
        self, spec: DataSpec, old: Tiers, new: Tiers
    ) -> tuple[DataSpec, bool, list[str]]:
        """The rows that can judge the new model, whether they were picked for that, and notes."""
        spec, set_aside = without_learned_rows(spec, new[0])
        if self.match or spec.policies:
            return spec, False, set_aside
        is_planned, notes = is_sample_for(spec.whole(), old, new)
        return spec, is_planned, [*set_aside, *notes]

    def _result(
        self, scanned: Scan, is_lowest: bool, comparisons: int
    ) -> GateResult | UnlabelledGateResult:
        """A high tier is meant to flag little, so only the lowest can show a fault of a model."""
        if scanned.spec.labelling.is_absent:
            return self._described(scanned, is_lowest)
        return self._judged(scanned, is_lowest, comparisons)

    def _judged(self, scanned: Scan, is_lowest: bool, comparisons: int) -> GateResult:
        (old, new), pair = _in_one_scheme(scanned.predictions), _in_one_scheme(scanned.paired)
        unanswered = [pair[0].unanswered.groups] if pair[0].unanswered else []
        if not (unanswered or pair[0].unlabelled):
            require_two_groups(new.groups)
        gap = gap_of(scanned.spec, new.scheme, new.groups, *unanswered)
        evaluation = Evaluation(
            old,
            new,
            gap,
            self.limits,
            paired=pair,
            has_known_changes=self.has_known_changes,
            picks_minority=not gap.minority,
            matched=MATCHES[self.match] if self.match else None,
            absolute_limits=self.absolute_limits,
            tolerance=self.tolerance,
            is_held_out=_is_held_out(scanned),
            is_lowest_tier=is_lowest,
            comparisons=comparisons,
        )
        before, after = evaluation.before, evaluation.after
        notes = [
            note
            for each in (after, before)
            for note in unknown_warnings(each.groups, each.overall, each.main_rate)
        ]
        notes += [] if before.fault else queue_warnings(before.overall, before.design)
        faults = faults_of({"The new model": after, "The old model": before}) if is_lowest else []
        answer = judged(evaluation)
        change = self._change(scanned, faults, notes, has_labels=True)
        cases = [*cases_between(*scanned.mistakes)]
        return GateResult(evaluation, cases, _own_answer=answer, **change)

    def _described(self, scanned: Scan, is_lowest: bool) -> UnlabelledGateResult:
        (old, new), pair = _in_one_scheme(scanned.predictions), _in_one_scheme(scanned.paired)
        match = Match(MATCHES[self.match], new) if self.match else None
        faults = [
            f"The {name} model flags {'every' if rate else 'no'} row. Check its threshold."
            for name, each in (("new", new), ("old", old))
            if is_lowest and (rate := round(rate_of(each, "flag_rate"), 9)) in (0, 1)
        ]
        rows = PairedRows.of(*(each.binarised() for each in pair)).labelled_by_old_decisions()
        gap = replace(gap_of(scanned.spec, new.scheme, rows.groups), kind="fpr")
        answer = without_labels(ProofRule(rows, gap, self.limits, self.tolerance))
        *groups, in_no_group, overall = flag_rate_changes(*pair, match)
        change = self._change(scanned, faults, [], has_labels=False)
        named = dict(zip(new.groups.names, groups, strict=True))
        totals = in_no_group, overall, Volume.of(pair[0], is_log=True)
        return UnlabelledGateResult(named, *totals, _own_answer=answer, **change)

    def _change(
        self, scanned: Scan, faults: list[str], notes: list[str], has_labels: bool
    ) -> dict[str, Any]:
        """The fields of `Change`."""
        (old, new), pair = scanned.predictions, _in_one_scheme(scanned.paired)
        warnings = [*faults, *self._mismatch(old, new), *scanned.warnings]
        warnings += [*old.warnings, *new.warnings, *notes, *group_warnings(new.groups)]
        before, after = scanned.classifiers
        return {
            "flips": Flips.of(*pair, has_labels) if pair[0].scheme.positive else None,
            "before_threshold": before.applied_threshold,
            "after_threshold": after.applied_threshold,
            "match": self.match,
            "models": {"before": before.describe(), "after": after.describe()},
            "unanswered": scanned.unanswered,
            "proxy": scanned.proxy,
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


def _is_held_out(scanned: Scan) -> bool:
    """Common texts recur in any traffic, so it takes most of the rows to show a reused file."""
    old, new = scanned.paired
    labelled = replace(new, weights=None).mass.sum()
    rows = labelled + (replace(new.unlabelled, weights=None).mass.sum() if new.unlabelled else 0)
    return bool(scanned.training_rows[1] <= rows / 2 or (old.decisions == new.decisions).all())


def _tier_of(scanned: Scan) -> str:
    """A tier goes by the old classifier's threshold, which is the one that the user knows."""
    return show_threshold(scanned.predictions[0].threshold)


def _yet_to_match(after: Classifier) -> Classifier:
    """Its threshold only stands in for the one to be found, so no tie on it is in doubt."""
    is_column = isinstance(after, ScoreColumn)
    return after.at_each([Settled(DEFAULT_THRESHOLD)])[0] if is_column else after


def _matched(after: Classifier, scanned: Scan, match: str) -> Classifier:
    (old, new), rate = scanned.predictions, MATCHES[match]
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
    return replace(after, threshold=Settled(threshold))


def _texts_at(
    spec: DataSpec, names: list[str], rows: set[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's place and text."""
    wanted = Wanted(names, [spec.text], keeps_others=False)
    for rows_before, found in fetch_rows(spec, wanted, np.array([*rows])):
        texts: Sequence[str | None] = [None] * len(found)
        with suppress(InputError):
            texts = found.column(spec.text, "--text").texts()
        file = f"{found.source}, " if rows_before or found.source != spec.name else ""
        for row, text in zip(found.rows.tolist(), texts, strict=True):
            yield row + rows_before, {"place": f"{file}row {row}", "text": text}


def _in_one_scheme(pair: Sequence[Predictions]) -> tuple[Predictions, Predictions]:
    """Either model may predict a class that no row is labelled with."""
    old, new = pair
    extra = [label for label in new.scheme.classes if old.scheme.index(label) is None]
    scheme = LabelScheme((*old.scheme.classes, *extra), old.scheme.positive or new.scheme.positive)
    return old.in_scheme(scheme), new.in_scheme(scheme)
