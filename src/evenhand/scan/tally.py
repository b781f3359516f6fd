"""What a scan keeps: each distinct row with its count, and a sample of the texts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats
from evenhand.classifiers.classifier import Classifier, DecisionColumn
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.design import CLUSTER, STRATUM, WEIGHT
from evenhand.data.groups.grouping import Grouping
from evenhand.data.labels import filled, labelled_rows
from evenhand.data.meanings import Places, places_of
from evenhand.data.membership import Membership
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, note_if_any
from evenhand.io.table import Column, Files
from evenhand.spelling import option

LABEL, SCORE, TEXT, ROW, COUNT = "label", "score", "text", "row", "count"
GROUP, DECISION, PATTERN, DAY, REASON = "group", "decision", "pattern", "day", "reason"
VOTES = ("votes to flag", "votes")
PROXY, LANGUAGE = "proxy", "language"
SQUARES = "squared weight"
WEIGHT_CLASS = "weight class"
"""Keeps rows of very different weights apart, so that the heaviest are known."""
SUMS = (COUNT, WEIGHT, SQUARES)
MAX_SCORES = 500_000
MAX_WITH_DESIGN = 100_000
"""The same, for the wider rows of a sample with weights, strata or clusters."""
MAX_TEXTS = 100_000
MAX_PATTERNS = 100_000
EXAMPLES_OF_A_KIND = 5

_HASH = "hash"
_MAX_TEXT_BYTES = 30_000_000
_MAX_EXAMPLES = 20_000
# A float has 53 significant bits, and a rounded score keeps 10 of them: three digits.
# Beside a design, whose sums cost more, it keeps 7: two digits.
_BITS_DROPPED, _BITS_DROPPED_WITH_DESIGN = 43, 46
# Whole clusters can be joined without biasing a variance. This many give an error to within 9%.
_JOINED_CLUSTERS = 256


@dataclass
class Tally:
    """Each distinct row, with its COUNT and the number of the first ROW that is like it.

    Weights are summed, and so are their squares.
    """

    pieces: list[pl.DataFrame] = field(default_factory=list)
    is_rounded: bool = False
    """There were too many different scores, or clusters, to keep them all."""

    def add(self, rows: pl.DataFrame) -> None:
        """`rows` has a ROW column, in rising order."""
        rows = _coarser(rows) if self.is_rounded else rows
        totals = [pl.col(ROW).first(), pl.len().cast(pl.Int64).alias(COUNT)]
        totals += [pl.col(name).sum() for name in SUMS if name in rows.columns]
        merged = rows.lazy().group_by(pl.exclude(ROW, *SUMS)).agg(totals)
        self._add_piece(merged.collect(engine="streaming"))

    def extend(self, later: "Tally", rows_before: int) -> None:
        if later.pieces:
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
        if waiting >= 2 * len(self.pieces[0]) or max(waiting, len(piece)) > _most_kept(piece):
            self._merge()

    def _merge(self) -> None:
        rows = stacked(*self.pieces)
        if not self.is_rounded:
            rows = summed(rows) if len(self.pieces) > 1 else rows
            self.is_rounded = rows.height > _most_kept(rows) and bool(
                {SCORE, CLUSTER} & {*rows.columns}
            )
        self.pieces = [summed(_coarser(rows)) if self.is_rounded else rows]


class RowTally(Tally):
    """Keeps every row apart, for a model to be fitted on them."""

    def add(self, rows: pl.DataFrame) -> None:
        self.pieces.append(rows.with_columns(pl.lit(1, pl.Int64).alias(COUNT)))

    def frame(self) -> pl.DataFrame:
        return stacked(*self.pieces)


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


@dataclass
class Examples:
    """A few texts of each label and decision in each combination of groups, however rare it is.

    They are those with the lowest hashes, so the choice is random, and the same for any chunks.
    """

    rows: pl.DataFrame | None = None
    """In the order of their hashes."""

    def add(self, rows: pl.DataFrame, texts: pl.Series) -> None:
        kept = (LABEL, GROUP, PATTERN, LANGUAGE, DECISION, SCORE, ROW)
        rows = rows.select(name for name in rows.columns if name.startswith(kept))
        rows = rows.with_columns(texts.alias(TEXT), texts.hash().alias(_HASH))
        rows = _lowest(rows.filter(pl.col(TEXT) != ""))
        # A few strings of a chunk would keep the memory of all the others in use.
        copies = pl.Series(TEXT, rows[TEXT].to_list(), pl.String)
        self._add_rows(rows.with_columns(copies, pl.lit(0, pl.Int64).alias(COUNT)))

    def extend(self, later: "Examples", rows_before: int) -> None:
        if later.rows is not None:
            self._add_rows(later.rows.with_columns(pl.col(ROW) + rows_before))

    def thin(self, groups_of: Callable[[pl.DataFrame], Membership]) -> None:
        """Overlapping groups have too many combinations, so keep only a few texts of each group."""
        if self.rows is None or self.rows.height <= _MAX_EXAMPLES:
            return
        members = groups_of(self.rows).matrix
        places, groups = np.nonzero(np.column_stack([members, ~members.any(axis=1)]))
        kinds = self.rows.select(LABEL, f"^{DECISION}.*$", _HASH)[places]
        kinds = kinds.with_columns(pl.Series(GROUP, groups), pl.Series(ROW, places))
        self.rows = self.rows[_lowest(kinds)[ROW].unique().sort()]

    def _add_rows(self, new: pl.DataFrame) -> None:
        self.rows = _lowest(new if self.rows is None else stacked(self.rows, new))


def _lowest(rows: pl.DataFrame) -> pl.DataFrame:
    kind = [name for name in rows.columns if name not in (SCORE, ROW, COUNT, TEXT, _HASH)]
    highest = pl.col(_HASH).unique().bottom_k(EXAMPLES_OF_A_KIND).max().over(pl.struct(kind).hash())
    lowest = rows.filter(pl.col(_HASH) <= highest).sort(_HASH, ROW)
    return lowest.unique([*kind, _HASH], keep="first", maintain_order=True)


@dataclass
class Total:
    """All that is kept of the rows so far."""

    source: str
    spec: DataSpec
    """With the sampling design that the rows turned out to carry."""
    own: list[Tally]
    """For each classifier: the label, the groups, and its decision and score."""
    joint: Tally
    """The label, the groups and every classifier's decision. Often the same as `own[0]`."""
    sample: TextSample = field(default_factory=TextSample)
    examples: dict[int, Examples] = field(default_factory=lambda: defaultdict(Examples))
    """Under each classifier's number. Classifiers that are compared share the first's."""
    names: dict[str, str] = field(default_factory=dict)
    """The user's name for each of the tallies' columns."""
    notes: dict[int | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The reader's notes are under None, and each classifier's under its number."""
    last_row: int = 0
    files: Files = ()
    patterns: Tally = field(default_factory=Tally)
    """Each combination of member columns, beside the hash that the other tallies know it by."""
    heaviest: tuple[float, str] = (0, "")
    """The greatest weight, and where it first stands."""
    unanswered: Tally = field(default_factory=Tally)
    """The groups of the rows that have no answer, and the reason. They are in no other tally."""
    dated: Tally = field(default_factory=Tally)
    """With a calendar: as `joint`, with each row's day."""
    to_check: dict[str, Places] = field(default_factory=dict)
    """The labelling's `values_to_check`."""

    def notice(self, values: Mapping[str, Places]) -> None:
        for kind, places in values.items():
            earlier = self.to_check.get(kind, {})
            self.to_check[kind] = {**earlier, **places, **earlier}

    def asked(self) -> pl.DataFrame:
        """Every row's groups, and the reason if it has no answer."""
        missed = self.unanswered.frame()
        if not self.joint.pieces:
            return missed
        answered = self.joint.frame().with_columns(pl.lit(None, pl.String).alias(REASON))
        if self.joint.is_rounded and CLUSTER in missed.columns:
            missed = _coarser(missed)
        return summed(stacked(missed, answered.select(missed.columns))).sort(ROW)

    def weigh(self, heaviest: tuple[float, str]) -> None:
        self.heaviest = max(self.heaviest, heaviest, key=lambda each: each[0])

    def extend(self, later: "Total") -> None:
        """Add a later shard, whose row numbers go on from this one's."""
        if later.spec.design != self.spec.design:
            raise InputError(
                f"Only one of {self.source} and {later.source} has the weights of a file from "
                "`sample`, so their rows cannot be counted together. Pass one kind at a time."
            )
        for ours, theirs in zip(self._tallies(), later._tallies(), strict=True):
            ours.extend(theirs, self.last_row)
        self.sample.extend(later.sample, self.last_row)
        self.names = later.names | self.names
        for at, examples in later.examples.items():
            self.examples[at].extend(examples, self.last_row)
        self.thin_examples()
        for origin, notes in later.notes.items():
            self.notes[origin] += notes
        self.files = (*(self.files or [(0, self.source)]), (self.last_row, later.source))
        self.last_row += later.last_row
        self.weigh(later.heaviest)
        self.notice(later.to_check)

    def column(self, frame: pl.DataFrame, key: str) -> Column:
        rows, counts = frame[ROW].to_numpy(), frame[COUNT].to_numpy()
        return Column(frame[key].alias(self.names[key]), self.source, rows, self.files, counts)

    def labelled(
        self, frame: pl.DataFrame, classifiers: Sequence[Classifier]
    ) -> tuple[Callable[[pl.DataFrame], Bools], list[str]]:
        """A test for the rows that have a label, and the warnings about the labels."""
        spec = self.spec
        if spec.labelling.is_absent:
            return lambda rows: np.ones(rows.height, dtype=bool), []
        spec.labelling.check_values(self.to_check)
        labels = self.column(summed(frame.select(LABEL, ROW, COUNT)).sort(ROW), LABEL)
        is_filled = labels.distinct()[1] >= 0
        notes = _blank_label_notes(labels, is_filled, spec)
        labels = labels.take(np.flatnonzero(is_filled))
        positive, meanings = spec.labelling.positive, spec.labelling.meanings
        is_labelled, warnings = labelled_rows(labels, positive, negative=meanings.harmless)

        def has_label(rows: pl.DataFrame) -> Bools:
            if is_labelled.all() and is_filled.all():
                return np.ones(rows.height, dtype=bool)
            kept = labels.strings().filter(is_labelled).implode()
            return self.column(rows, LABEL).strings().is_in(kept).fill_null(False).to_numpy()

        if is_labelled.all() and not (warnings or positive):
            return has_label, notes
        models = [each.handle.model for each in classifiers if isinstance(each, ModelClassifier)]
        # Asking a hosted model for its classes would cost a call.
        predicted = [label for model in models if not model.remote for label in model.classes]
        for at, each in enumerate(classifiers):
            if isinstance(each, DecisionColumn) and (key := f"{DECISION} {at}") in frame.columns:
                seen = summed(frame.select(LABEL, key, ROW, COUNT))
                predicted += self.column(seen.filter(has_label(seen)), key).distinct()[0]
        if positive:
            meanings.refuse_unknown_labels(places_of(labels), predicted)
        are_kept = spec.design.allows_blank_labels
        is_labelled, warnings = labelled_rows(
            labels, positive, predicted, are_kept, meanings.harmless
        )
        return has_label, [*warnings, *notes]

    def groups(self, frame: pl.DataFrame, grouping: Grouping) -> Membership:
        if PATTERN in frame.columns:
            patterns = self.patterns.frame()
            order = patterns[PATTERN].arg_sort()
            places = order.gather(patterns[PATTERN].gather(order).search_sorted(frame[PATTERN]))
            groups = self.groups(patterns.drop(PATTERN), grouping)
            refuse_many_patterns(groups)
            return groups.take(places.to_numpy())
        keys = [self.column(frame, key) for key in self.names if key.startswith(GROUP)]
        return grouping.of_keys(keys, frame.height)

    def thin_examples(self) -> None:
        for each in self.examples.values():
            each.thin(lambda rows: self.groups(rows, self.spec.grouping))

    def check_patterns(self, grouping: Grouping) -> None:
        """Blanks and spellings can make one combination look like many, so read them to be sure."""
        pieces = self.patterns.pieces
        if len(pieces) == 1 and len(pieces[0]) > MAX_PATTERNS:
            self.groups(pieces[0], grouping)

    def _tallies(self) -> list[Tally]:
        joint = [self.joint] if self.has_own_joint else []
        return [*self.own, *joint, self.patterns, self.unanswered, self.dated]

    @property
    def has_own_joint(self) -> bool:
        return not (self.own and self.joint is self.own[0])


def _blank_label_notes(labels: Column, is_filled: Bools, spec: DataSpec) -> list[str]:
    blanks = labels.rows_among(~is_filled)
    if not is_filled.any():
        raise InputError(
            f"{labels.title} is empty in every row. Label some rows first. Until then, an audit "
            f"with {option('--unlabelled', True)} gives flag rates."
        )
    if not blanks or spec.design.allows_blank_labels:
        return []
    if spec.labelling.votes_decide:
        return note_if_any("There is no vote in {}, which were left out.", blanks, "row")
    if spec.labelling.meanings.missing:
        return note_if_any("There is no label in {}, which were left out.", blanks, "row")
    try:
        filled(labels)
    except InputError as error:
        raise InputError(
            f"{error} If this is a whole log, pass {option('--partly-labelled', True)}; if it is "
            f"a sample that is not finished, {option('--strata')}. If an empty cell means "
            f"harmless, pass {option('--negative', '')}."
        ) from None
    return []


def refuse_many_patterns(groups: Membership) -> None:
    """Each one is kept and resampled, so their number sets the memory and the time."""
    if len(groups.patterns) > MAX_PATTERNS:
        raise InputError(
            f"The {len(groups.names)} member columns occur in more than {MAX_PATTERNS:,} "
            f"combinations, which is the most supported. Pass fewer {option('--members')} at a "
            "time: a group's own rates do not depend on the others."
        )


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


def rounded_scores(scores: Floats, dropped: int = _BITS_DROPPED) -> Floats:
    """Keep the leading bits of a score or, near 1 where probabilities crowd, of what it lacks."""
    near_one = (scores > 0.5) & (scores <= 1)
    bits = np.where(near_one, 1 - scores, scores).view(np.int64)
    bits += 1 << (dropped - 1)
    bits &= -1 << dropped
    rounded = bits.view(np.float64)
    return np.where(near_one, 1 - rounded, rounded)


def _most_kept(rows: pl.DataFrame) -> int:
    return MAX_WITH_DESIGN if _has_design(rows) else MAX_SCORES


def _has_design(rows: pl.DataFrame) -> bool:
    return any(key in rows for key in (WEIGHT, STRATUM, CLUSTER))


def _coarser(rows: pl.DataFrame) -> pl.DataFrame:
    """Rounded scores in one stratum and cluster or, where there are no scores, fewer clusters."""
    if SCORE not in rows.columns:
        return rows.with_columns(pl.col(CLUSTER) % _JOINED_CLUSTERS)
    rows = rows.with_columns(
        pl.lit(0, pl.Int64).alias(key) for key in (STRATUM, CLUSTER) if key in rows
    )
    dropped = _BITS_DROPPED_WITH_DESIGN if _has_design(rows) else _BITS_DROPPED
    return rows.with_columns(pl.Series(SCORE, rounded_scores(rows[SCORE].to_numpy(), dropped)))


def summed(rows: pl.DataFrame) -> pl.DataFrame:
    sums = [pl.col(name).sum() for name in SUMS if name in rows.columns]
    return rows.group_by(pl.exclude(ROW, *SUMS)).agg(pl.col(ROW).min(), *sums)
