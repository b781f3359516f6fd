"""The tallies that a pass over the data fills, and the labels and groups of their rows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from evenhand.arrays import Bools
from evenhand.classifiers.classifier import Classifier, ModelClassifier
from evenhand.data.groups.grouping import Grouping
from evenhand.data.labels import filled, labelled_rows
from evenhand.data.membership import Membership
from evenhand.errors import InputError, note_if_any
from evenhand.io.table import Column, Files
from evenhand.spelling import option
from evenhand.workflows.inputs import Columns
from evenhand.workflows.tally import COUNT, LABEL, ROW, Tally, TextSample, summed

MAX_PATTERNS = 100_000

GROUP, DECISION, PATTERN, DAY, REASON = "group", "decision", "pattern", "day", "reason"
VOTES = ("votes to flag", "votes")


@dataclass
class Total:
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

    def extend(self, later: "Total") -> None:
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
        self, frame: pl.DataFrame, columns: Columns, sources: Sequence[Classifier]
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

        models = [each.handle.model for each in sources if isinstance(each, ModelClassifier)]
        predicted = [label for model in models for label in model.classes]
        for key in (key for key in frame.columns if key.startswith(DECISION)):
            predicted += self.column(frame.filter(has_label(frame)), key).distinct()[0]
        are_kept = columns.design.allows_blank_labels
        is_labelled, warnings = labelled_rows(labels, columns.positive, predicted, are_kept)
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

    def check_patterns(self, grouping: Grouping) -> None:
        """Blanks and spellings can make one combination look like many, so read them to be sure."""
        pieces = self.patterns.pieces
        if len(pieces) == 1 and len(pieces[0]) > MAX_PATTERNS:
            self.groups(pieces[0], grouping)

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


def refuse_many_patterns(groups: Membership) -> None:
    """Each one is kept and resampled, so their number sets the memory and the time."""
    if len(groups.patterns) > MAX_PATTERNS:
        raise InputError(
            f"The {len(groups.names)} member columns occur in more than {MAX_PATTERNS:,} "
            f"combinations, which is the most supported. Pass fewer {option('--members')} at a "
            "time: a group's own rates do not depend on the others."
        )
