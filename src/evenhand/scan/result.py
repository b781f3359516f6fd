"""What a scan gives: its tallies, read as Predictions with their sampling design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Ints, crossed, numbered
from evenhand.classifiers.classifier import Classifier, MergedRows, ScoreColumn
from evenhand.classifiers.model import training_rows_in
from evenhand.data.design import (
    CLUSTER,
    STRATUM,
    WEIGHT,
    blank_warnings,
    stand_in_factors,
    strata_of,
    strata_of_log,
    weight_warnings,
)
from evenhand.data.duplicates import duplicate_warnings
from evenhand.data.labels import LabelScheme
from evenhand.data.languages import Languages
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.data.proxy import strata_by_proxy
from evenhand.data.spec import DataSpec
from evenhand.errors import merged
from evenhand.options import refuse_inapplicable
from evenhand.scan.tally import (
    COUNT,
    DAY,
    DECISION,
    LABEL,
    LANGUAGE,
    MAX_SCORES,
    MAX_WITH_DESIGN,
    PROXY,
    REASON,
    ROW,
    SCORE,
    SQUARES,
    TEXT,
    VOTES,
    Total,
    stacked,
    summed,
)
from evenhand.scan.unanswered import known_decisions, known_labels, refuse_blanks_beside_flags
from evenhand.spelling import option
from evenhand.stats.gaps import Gap

if TYPE_CHECKING:
    from evenhand.data.times import Calendar
    from evenhand.stats.proxy import ProxyCheck
    from evenhand.stats.unanswered import Unanswered

_PERIOD = "period"
_ROUNDED = (
    f"There are more than {MAX_SCORES:,} different scores, so the AUCs and the curve use them "
    "rounded to three digits. The counts and rates are exact."
)
_ROUNDED_WITH_DESIGN = (
    f"There are more than {MAX_WITH_DESIGN:,} different rows, so the AUCs and the curve use "
    "scores rounded to two digits, with any weights as they were given and no strata or "
    "clusters. The rates, their intervals and the tests allow for the whole design."
)
_UNCHECKED_PROXY = (
    "The proxy is in none of these figures, because it may be as biased as the classifier and no "
    "label from a person checks it. It does help `sample` to pick the rows to label."
)
_SWAYED = (
    "How many rows got a label depends on what the proxy says of them. So labelled rows stand only "
    "for rows of which the proxy says the same, and each such kind of row needs some labels."
)


@dataclass(frozen=True)
class Scan:
    """What one or more classifiers made of the rows of a DataSpec."""

    spec: DataSpec
    predictions: list[Predictions]
    """Each classifier's, with its scores. Their rows are merged separately, and do not line up."""
    paired: list[Predictions]
    """Each classifier's, without scores, on the same rows."""
    sample: Predictions | None
    """The first classifier's on single rows with their texts, if texts were asked for and found."""
    warnings: list[str]
    classifiers: Sequence[Classifier]
    """As prepared for these labels."""
    unanswered: "Unanswered | None" = None
    """The rows that a hosted model or a log has no answer for, which are in nothing else here."""
    dated: Sequence[Predictions] = ()
    """With a calendar: each classifier's, without scores, and with each row's period."""
    every: str = ""
    """The length of those periods."""
    duplicates: list[str] = field(default_factory=list)
    """The warning of duplicate texts, if any, which holds whatever the labels are."""
    training_rows: list[int] = field(default_factory=list)
    """For each classifier, how many of the rows it is known to have learned from."""
    proxy: "ProxyCheck | None" = None
    mistakes: Sequence[Predictions | None] = ()
    """For each classifier, a few of each group's wrongly flagged and missed texts, if any were
    read. They are in a random order, and their numbers say nothing about the rates. Those of
    classifiers that are compared are drawn from the same rows."""

    def without_labels(self) -> Self:
        """Of a spec that reads no labels: with the stand-ins that its rows were given taken out."""
        own, paired, dated = (
            [each.without_labels() for each in part]
            for part in (self.predictions, self.paired, self.dated)
        )
        sample = self.sample and self.sample.without_labels()
        notes = [_UNCHECKED_PROXY] * bool(self.spec.proxy)
        found = replace(self, predictions=own, paired=paired, dated=dated, sample=sample)
        return replace(found, warnings=[*self.warnings, *notes])

    def by_tier(self, sides: int) -> list[Self]:
        """Its classifiers are each side's at the lowest tier, then at the next. Part the tiers."""
        tiers = [slice(at, at + sides) for at in range(0, len(self.classifiers), sides)]
        return [
            replace(
                self,
                predictions=self.predictions[tier],
                paired=self.paired[tier],
                classifiers=self.classifiers[tier],
                dated=self.dated[tier],
                mistakes=self.mistakes[tier],
                training_rows=self.training_rows[tier],
                sample=None if tier.start else self.sample,
            )
            for tier in tiers
        ]


@dataclass(frozen=True)
class _Reading:
    """Turns the tallies' frames into predictions."""

    total: Total
    spec: DataSpec
    classifiers: Sequence[Classifier]
    has_label: Callable[[pl.DataFrame], Bools]

    @cached_property
    def days(self) -> int | None:
        calendar, total = self.spec.calendar, self.total
        return calendar.days_covered(total.column(total.dated.frame(), DAY)) if calendar else None

    @cached_property
    def languages(self) -> Languages:
        return Languages.of(self.total.column(self.total.joint.frame(), LANGUAGE))

    def kept(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Unlabelled rows are of use only where labelled ones can stand for them."""
        is_all = self.spec.design.allows_blank_labels
        return frame if is_all else frame.filter(self.has_label(frame))

    def refuse_unused_log(self, frame: pl.DataFrame) -> None:
        """Whoever passes a proxy with a log expects its unlabelled rows to count."""
        if not self.spec.proxy or self.spec.design.allows_blank_labels or self.spec.design.weight:
            return
        rows = frame[COUNT].to_numpy()
        if (unlabelled := rows @ ~self.has_label(frame)) > rows.sum() / 2:
            refuse_inapplicable(
                "--proxy",
                f"{unlabelled:,} of the {rows.sum():,} rows have no label, and would be left out. "
                f"For the proxy to make use of them, pass {option('--partly-labelled', True)}.",
            )

    def labelled(self, frame: pl.DataFrame, at: int) -> Predictions:
        found, is_labelled = self.every_row(frame, at), self.has_label(frame)
        if is_labelled.all():
            return found
        unlabelled = found.take(np.flatnonzero(~is_labelled))
        return replace(found.take(np.flatnonzero(is_labelled)), unlabelled=unlabelled)

    def every_row(self, frame: pl.DataFrame, at: int) -> Predictions:
        """With the design. An unlabelled row is given some label, which means nothing."""
        design, is_labelled = self.spec.design, self.has_label(frame)
        frame = _with_some_label(frame, is_labelled)
        found = self._decided(frame, at)
        if self.spec.labelling.votes:
            found = replace(found, votes=frame.select(VOTES).to_numpy())
        if PROXY in frame.columns:
            found = replace(found, proxy=frame[PROXY].to_numpy())
        if _PERIOD in frame.columns:
            found = replace(found, times=frame[_PERIOD].to_numpy())
        found = replace(found, **_design_of(frame))
        if not (design.weight or design.allows_blank_labels):
            return found
        weights, squares = found.weights, found.squared_weights
        if weights is None or squares is None:
            weights = squares = np.ones(frame.height)
            found = replace(found, weights=weights, squared_weights=squares)
        if design.strata:
            _, strata = strata_of(self.total.column(frame, STRATUM))
        elif design.partly_labelled:
            strata, _ = self._strata_of_log(frame, is_labelled)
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

    def with_unanswered(self, found: Predictions, joint: pl.DataFrame, at: int) -> Predictions:
        """If the scan compared classifiers, and any of them left a row unanswered."""
        total, key = self.total, f"{DECISION} {at}"
        if not total.unanswered.pieces or key not in total.unanswered.frame().columns:
            return found
        asked = total.asked()
        is_missed = asked[REASON].is_not_null()
        missed = asked.filter(is_missed)
        if not missed.height:
            return found
        labelled, scheme = joint.filter(self.has_label(joint)), found.scheme
        unanswered = Predictions(
            scheme,
            known_labels(total, missed, scheme),
            known_decisions(total, missed, labelled, self.classifiers[at], key, scheme),
            total.groups(asked, self.spec.grouping).take(np.flatnonzero(is_missed)),
            counts=missed[COUNT].to_numpy(),
            **_design_of(missed),
        )
        return replace(found, unanswered=unanswered)

    def warnings(self, frame: pl.DataFrame, found: Predictions) -> list[str]:
        """About the design and the votes. `found` is the labelled rows of `frame`."""
        design, warnings, rows = self.spec.design, [], frame[COUNT].to_numpy()
        is_labelled = self.has_label(frame)
        if design.weight:
            sums = found.mass.sum(), found.squared_mass.sum()
            warnings += weight_warnings(int(rows[is_labelled].sum()), *sums, self.total.heaviest)
        if design.strata:
            mass = frame[WEIGHT if design.weight else COUNT].to_numpy()
            names, strata = strata_of(self.total.column(frame, STRATUM))
            warnings += blank_warnings(names, strata, rows, mass, is_labelled)
        if design.partly_labelled and self.spec.proxy:
            _, is_swayed = self._strata_of_log(_with_some_label(frame, is_labelled), is_labelled)
            warnings += [_SWAYED] * is_swayed
        if (votes := self.spec.labelling.votes) and found.votes is not None:
            warnings += votes.warnings(found.votes, rows[is_labelled])
        return [*warnings, *(self.languages.warnings if self.spec.language else ())]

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

    def mistakes(self, joint: pl.DataFrame, at: int) -> Predictions | None:
        kept = self.total.examples.get(at, self.total.examples[0]).rows
        if kept is None or not (kept := kept.filter(self.has_label(kept))).height:
            return None
        # As in `sample`, they get their classes and groups from being read beside all the rows.
        keys = [name for name in kept.columns if name in joint.columns and name != SCORE]
        rows = summed(joint.select(keys)).sort(ROW)
        rows = _with_some_label(rows, self.has_label(rows))
        both = self._decided(stacked(rows, kept.select(rows.columns)), at)
        found = replace(
            both.take(np.arange(rows.height, len(both))),
            texts=kept[TEXT].to_list(),
            scores=kept[SCORE].to_numpy() if SCORE in kept.columns else None,
            counts=None,
        )
        return found.take(np.flatnonzero(found.flags != found.is_positive))

    def dated(self, calendar: "Calendar") -> tuple[list[Predictions], str, list[str]]:
        """The labelled rows with their periods, the length of those, and any warnings."""
        frame = self.total.dated.frame()
        periods, every, warnings = calendar.periods(self.total.column(frame, DAY))
        frame = self.kept(frame.with_columns(pl.Series(_PERIOD, periods)))
        return [self.labelled(frame, at) for at in range(len(self.classifiers))], every, warnings

    def _strata_of_log(self, frame: pl.DataFrame, is_labelled: Bools) -> tuple[Ints, bool]:
        """And whether a proxy had a say in which rows got a label."""
        models = [self._decided(frame, at) for at in range(len(self.classifiers))]
        strata = strata_of_log(models, is_labelled)
        if _PERIOD in frame.columns:
            # The share that gets a label changes with the team, and with the queue's length.
            periods = numbered(frame[_PERIOD].to_numpy())
            strata = crossed(strata, periods)
        elif (languages := models[0].languages) is not None:
            # Reviewers read some languages and not others.
            strata = crossed(strata, languages.codes)
        if PROXY not in frame.columns:
            return strata, False
        first, proxy = models[0], frame[PROXY].to_numpy()
        return strata_by_proxy(strata, first.decisions, proxy, first.mass, is_labelled)

    def _decided(self, frame: pl.DataFrame, at: int) -> Predictions:
        labels, decisions = (self.total.column(frame, key) for key in (LABEL, f"{DECISION} {at}"))
        scores = frame[SCORE].to_numpy() if SCORE in frame.columns else None
        groups = self.total.groups(frame, self.spec.grouping)
        labelling = self.spec.labelling
        rows = MergedRows(
            labels, labelling.positive, groups, decisions, scores, labelling.is_absent
        )
        found = self.classifiers[at].predictions(rows)
        if not self.spec.language:
            return found
        return replace(found, languages=self.languages.read(self.total.column(frame, LANGUAGE)))


def read_tallies(total: Total, classifiers: Sequence[Classifier], warnings: list[str]) -> Scan:
    spec, unanswered = total.spec, None
    if total.unanswered.pieces:
        from evenhand.stats.unanswered import Unanswered

        asked = total.asked()
        groups, design = total.groups(asked, spec.grouping), _design_of(asked)
        unanswered = Unanswered.of(total.column(asked, REASON), groups, **design)
        warnings = [*unanswered.warnings, *warnings]
    frames = [each.frame() for each in total.own]
    for frame, each in zip(frames, classifiers, strict=True):
        if isinstance(each, ScoreColumn):
            total.names[SCORE] = each.column
            warnings = [*warnings, *each.check_scores(total.column(frame, SCORE))]
    joint = total.joint.frame() if total.has_own_joint else frames[0]
    has_label, label_warnings = total.labelled(joint, classifiers)
    reading = _Reading(total, spec, classifiers, has_label)
    reading.refuse_unused_log(joint)
    frames, joint = [reading.kept(frame) for frame in frames], reading.kept(joint)
    own = paired = [reading.labelled(frame, at) for at, frame in enumerate(frames)]
    if total.has_own_joint:
        paired = [reading.labelled(joint, at) for at in range(len(classifiers))]
    refuse_blanks_beside_flags(total, classifiers, paired)
    paired = [reading.with_unanswered(each, joint, at) for at, each in enumerate(paired)]
    warnings = [*warnings, *(note for each in total.notes.values() for note in merged(each))]
    warnings += [*label_warnings, *reading.warnings(joint, paired[0])]
    for at, tally in enumerate(total.own):
        if tally.is_rounded and SCORE in frames[at].columns:
            warnings.append(_ROUNDED_WITH_DESIGN if spec.design.names else _ROUNDED)
            if spec.design.has_keys:
                own[at] = _with_weights_alone(own[at], paired[at])
    # Only the joint tally is sure to have kept the strata, which give the sample its weights.
    beside = frames[0]
    if total.own[0].is_rounded and spec.design.strata and SCORE in beside.columns:
        beside = joint.with_columns(pl.lit(0.0).alias(SCORE)).select(beside.columns)
    sample, duplicates = reading.sample(beside)
    dated, every, about_dates = reading.dated(spec.calendar) if spec.calendar else ([], "", [])
    warnings += [*duplicates, *about_dates]
    own, paired = ([replace(each, days=reading.days) for each in side] for side in (own, paired))
    found = Scan(
        spec,
        own,
        paired,
        sample,
        warnings,
        classifiers,
        unanswered,
        dated,
        every,
        duplicates[:1],
        [training_rows_in(total.notes[at]) for at in range(len(classifiers))],
        mistakes=[reading.mistakes(joint, at) for at in range(len(classifiers))],
    )
    if not spec.proxy or spec.labelling.is_absent:
        return found
    from evenhand.stats.proxy import ProxyCheck

    return replace(found, proxy=ProxyCheck.of(spec.proxy, paired[0]))


def gap_of(spec: DataSpec, scheme: LabelScheme, *groups: Membership) -> Gap:
    """The disparity that the user asked for, checked against the labels and groups found."""
    names = list(dict.fromkeys(name for each in groups for name in each.names))
    return Gap.choose(spec.gap, spec.minority, scheme, names)


def _with_some_label(frame: pl.DataFrame, is_labelled: Bools) -> pl.DataFrame:
    if is_labelled.all():
        return frame
    places = np.where(is_labelled, np.arange(frame.height), is_labelled.argmax())
    return frame.with_columns(frame[LABEL].gather(places))


def _design_of(frame: pl.DataFrame) -> dict[str, Any]:
    """A tally's clusters and mean weights, as `Predictions` takes them."""
    found = {"clusters": frame[CLUSTER].to_numpy()} if CLUSTER in frame.columns else {}
    if WEIGHT in frame.columns:
        rows = np.maximum(frame[COUNT].to_numpy(), 1)
        found["weights"], found["squared_weights"] = (
            frame[key].to_numpy() / rows for key in (WEIGHT, SQUARES)
        )
    return found


def _with_weights_alone(scored: Predictions, by_cluster: Predictions) -> Predictions:
    unlabelled = scored.unlabelled and replace(scored.unlabelled, clusters=None)
    return replace(scored, clusters=None, unlabelled=unlabelled, by_cluster=by_cluster)
