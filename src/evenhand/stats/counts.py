"""Rows reduced to counts, from which every rate and interval follows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints, sums_by
from evenhand.data.labels import LabelScheme
from evenhand.data.membership import Membership
from evenhand.data.predictions import Predictions
from evenhand.stats.design import Design
from evenhand.stats.effective import EffectiveRates, Question
from evenhand.stats.intervals import ratio as ratio

GROUPS, UNGROUPED, OVERALL = slice(-2), -2, -1
"""Places on the axis of groups: the groups, then the rows in none of them, then all rows."""
MIN_ROWS = 50
"""A rate that rests on fewer rows is too small to judge."""
FEWEST_TO_COMPARE = 10
"""A group whose rate rests on fewer rows is not tested against the rest, nor counted in the gap."""
MANY_CELLS = 5000
"""Past this many cells, as when dozens of groups overlap, resampling every one takes seconds."""
DRAWS = 4000
_MIN_DRAWS = 400
_MAX_NUMBERS = 10_000_000
_NUMBERS_AT_ONCE = 2_000_000
_PRIOR_ROWS = 0.5


@dataclass(frozen=True)
class ConfusionCounts:
    """Arrays of (…, groups + 2, classes), which end in UNGROUPED and OVERALL. … may be draws.

    Rates have shape (…, groups + 2), and are NaN where they are undefined.
    """

    positive: Bools
    support: Floats
    """Rows with each label."""
    correct: Floats
    """Of those, the rows that were predicted right."""
    flags: Floats
    """Of those, the rows that were predicted as any positive class."""
    predicted_as: Floats
    """Rows predicted as each class."""
    labelled: Floats | None = None
    """Under a design, where `support` holds weights: how many labelled rows are behind it."""

    def only(self, kept: Bools) -> "ConfusionCounts":
        """As if each group had just the labels that `kept` marks. F1 then means nothing."""
        parts = (self.support * kept, self.correct * kept, self.flags * kept)
        labelled = None if self.labelled is None else self.labelled * kept
        return ConfusionCounts(self.positive, *parts, self.predicted_as, labelled)

    def fraction(self, rate: str) -> tuple[Floats, Floats]:
        """The numerator and denominator of any rate but f1."""
        if rate == "flag_rate":
            return self.flags.sum(axis=-1), self.support.sum(axis=-1) * self.positive.any()
        if rate == "precision":
            return self.flags[..., self.positive].sum(axis=-1), self.flags.sum(axis=-1)
        if rate == "accuracy":
            return self.correct.sum(axis=-1), self.support.sum(axis=-1)
        side = self.positive if rate == "recall" else ~self.positive & self.positive.any()
        return self.flags[..., side].sum(axis=-1), self.support[..., side].sum(axis=-1)

    def rows_under(self, rate: str) -> Floats:
        return self.fraction("accuracy" if rate == "f1" else rate)[1]

    @property
    def harmless_rows(self) -> Floats:
        """How many labelled rows each FPR rests on."""
        rows = self.support if self.labelled is None else self.labelled
        return np.asarray(rows[..., ~self.positive].sum(axis=-1))

    def class_recalls(self) -> Floats:
        """(…, groups + 2, classes): each class's true positive rate."""
        return ratio(self.correct, self.support)

    def rate(self, rate: str) -> Floats:
        """A `fraction`, or f1: macro-F1 over the classes labelled or predicted."""
        if rate == "f1":
            return defined_mean(ratio(2 * self.correct, self.support + self.predicted_as))
        return ratio(*self.fraction(rate))


def with_totals(members: Bools) -> Bools:
    """Add the columns UNGROUPED and OVERALL to a matrix with a column for each group."""
    return np.column_stack([members, ~members.any(axis=1), np.ones(len(members), dtype=bool)])


def sums_by_group(groups: Membership, values: Floats | Ints | None = None) -> Floats:
    """The sum of the rows' values in each group, then in no group, and last in all rows."""
    patterns = with_totals(groups.padded_patterns)
    return np.asarray(sums_by(groups.codes % len(patterns), values, len(patterns)) @ patterns)


def batch_sizes(draws: int, cells: int) -> list[int]:
    """Split the draws, so that a table of many cells never holds them all at once."""
    most = max(1, _NUMBERS_AT_ONCE // cells)
    return [min(most, draws - done) for done in range(0, draws, most)]


def defined_mean(values: Floats) -> Floats:
    """The mean over the last axis of what is defined, or NaN if nothing is."""
    return ratio(np.nansum(values, axis=-1), np.sum(~np.isnan(values), axis=-1, dtype=float))


def defined_range(values: Floats) -> Floats:
    """The highest less the lowest over the last axis, or NaN unless two are defined."""
    highest = np.fmax.reduce(values, axis=-1, initial=-np.inf)
    lowest = np.fmin.reduce(values, axis=-1, initial=np.inf)
    return np.where(np.sum(~np.isnan(values), axis=-1) >= 2, highest - lowest, np.nan)


@dataclass(frozen=True)
class ContingencyTable:
    """How many rows have each combination of groups, label and each model's decision.

    Each combination is a cell. Bootstrapping the cells keeps the pairing of models and the overlap
    of groups, at a cost that does not grow with the number of rows.
    """

    names: tuple[str, ...]
    scheme: LabelScheme
    members: Bools
    """Cells × (groups + 2). The last two columns are UNGROUPED and OVERALL."""
    labels: Ints
    predictions: Ints
    """Cells × models."""
    counts: Floats
    """The rows in each cell. Under a design, their total weight, scaled so that the mean is 1."""
    design: Design | None = None
    unknown: "ContingencyTable | None" = None
    """Unlabelled rows with no labelled row like them, on the same scale. Ignore their labels."""

    @classmethod
    def of(cls, *models: Predictions) -> Self:
        """Count the predictions of one or more models on the same rows."""
        if len(models) == 1 and models[0].by_cluster:
            models = (models[0].by_cluster,)
        rows, design = models[0], None
        groups, scheme = rows.groups, rows.scheme
        shape = (len(groups.patterns) + 1, *[len(scheme.classes)] * (1 + len(models)))
        columns = groups.codes % shape[0], rows.labels, *(each.decisions for each in models)
        keys = np.ravel_multi_index(columns, shape)
        if rows.has_design:
            cells, codes = np.unique(keys, return_inverse=True)
            design = Design.of(rows, codes)
            counts = design.by_cell(design.weights)
        else:
            cells, counts = _merged(keys, rows.counts)
        patterns, cell_labels, *predicted = np.unravel_index(cells, shape)
        members = with_totals(groups.padded_patterns[patterns])
        return cls(
            groups.names,
            scheme,
            members,
            cell_labels,
            np.column_stack(predicted),
            counts,
            design,
            _unknown_cells(models),
        )

    def unweighted(self) -> "ContingencyTable":
        """The labelled rows as they are, whatever the design."""
        if self.design is None:
            return self
        return replace(
            self, counts=self.design.by_cell(self.design.rows), design=None, unknown=None
        )

    def effective(self, rate: str | int, model: int = 0) -> EffectiveRates:
        """Under a design: any rate but f1 or, given a class's index, that class's recall."""
        assert self.design is not None
        if (rate, model) not in self._effective:
            question = self._question(rate, model)
            found = EffectiveRates.of(self.design, question)
            if self.unknown:
                rest = self.unknown._question(rate, model), self.unknown.counts
                found = found.beside_unknown((question, self.counts), rest)
            self._effective[rate, model] = found
        return self._effective[rate, model]

    def effective_rows(self, rate: str | int) -> Floats:
        """Each group's effective sample size for a rate. With several models, the smallest."""
        if self.design is None:
            first = self._confusion(self._sums(self.counts, 0))
            return first.rows_under(rate) if isinstance(rate, str) else first.support[:, rate]
        if rate == "f1":
            return np.asarray(self.effective_rows("accuracy") * self._is_known.all(axis=1))
        models = range(self.predictions.shape[1])
        return np.asarray(
            np.min([self.effective(rate, at).effective_rows for at in models], axis=0)
        )

    def confusion(self) -> list[ConfusionCounts]:
        """Each model's observed counts."""
        models = range(self.predictions.shape[1])
        return [self._confusion(self._sums(self.counts, model)) for model in models]

    def bootstrap(self) -> list[ConfusionCounts]:
        """Each model's counts in the same Bayesian-bootstrap draws, along a first axis."""
        table = self._with_prior()
        size = max(len(table.counts), self.members.shape[1] * len(self.scheme.classes))
        size = max(size, 4 * self.design.numbers_in_a_draw) if self.design else size
        count = int(np.clip(_MAX_NUMBERS // size, _MIN_DRAWS, DRAWS))
        # A fixed stream: the same counts always get the same interval.
        random, cells = np.random.default_rng(0), len(table.counts)
        if self.design is None:
            batches: Iterator[Floats] = (
                random.standard_gamma(table.counts, (n, cells)) for n in batch_sizes(count, cells)
            )
        else:
            batches = self._design_draws(table, random, batch_sizes(count, size))
        models = range(self.predictions.shape[1])
        sums = [[table._sums(weights, model) for model in models] for weights in batches]
        return [self._confusion(np.concatenate(each)) for each in zip(*sums, strict=True)]

    def bootstrap_each_group(self) -> list[ConfusionCounts]:
        """As `bootstrap`, for measures of one group at a time.

        A table of many cells is first cut down to each group's own counts. A group's draws keep
        their distribution, but lose their correlation with those of other groups.
        """
        if self.design or len(self.counts) <= MANY_CELLS:
            return self.bootstrap()
        shape = [len(self.scheme.classes)] * (1 + self.predictions.shape[1])
        outcomes = np.ravel_multi_index((self.labels, *self.predictions.T), shape)
        own = [_merged(outcomes[cells], self.counts[cells]) for cells in self._cells_of_groups]
        keys, counts = map(np.concatenate, zip(*own, strict=True))
        labels, *predicted = np.unravel_index(keys, shape)
        members = np.eye(len(own), dtype=bool).repeat([len(each) for each, _ in own], axis=0)
        predictions = np.column_stack(predicted)
        return replace(
            self, members=members, labels=labels, predictions=predictions, counts=counts
        ).bootstrap()

    def _sums(self, weights: Floats, model: int) -> Floats:
        """(…, groups + 2, 4 × classes): the arrays of ConfusionCounts, side by side."""
        # With each cell's draws next to each other, a group's cells are quick to gather.
        by_cell, marks = np.ascontiguousarray(weights.T), self._marks[model]
        by_group = [
            by_cell.take(cells, axis=0).T @ marks.take(cells, axis=0).astype(np.float64)
            for cells in self._cells_of_groups
        ]
        return np.stack(by_group, axis=-2)

    @cached_property
    def _cells_of_groups(self) -> list[Ints]:
        return [np.flatnonzero(inside) for inside in np.ascontiguousarray(self.members.T)]

    @cached_property
    def _marks(self) -> list[Bools]:
        """For each model, cells × (4 × classes): which of the sums each cell counts towards."""
        one_hot = np.eye(len(self.scheme.classes), dtype=bool)
        truth, marks = one_hot[self.labels], []
        for predicted in self.predictions.T:
            is_correct, is_flagged = self.labels == predicted, self.scheme.flagged[predicted]
            correct, flagged = truth & is_correct[:, None], truth & is_flagged[:, None]
            marks.append(np.hstack([truth, correct, flagged, one_hot[predicted]]))
        return marks

    def _confusion(self, sums: Floats) -> ConfusionCounts:
        support, correct, flags, predicted_as = np.split(sums, 4, axis=-1)
        parts = support, correct, flags, predicted_as
        found = ConfusionCounts(self.scheme.flagged, *parts, self._labelled)
        return found.only(self._is_known) if self.unknown else found

    @cached_property
    def _labelled(self) -> Floats | None:
        return self.unweighted().confusion()[0].support if self.design else None

    def _question(self, rate: str | int, model: int) -> Question:
        labels, predicted, sides = self.labels, self.predictions[:, model], self.scheme.flagged
        if not isinstance(rate, str):
            return Question(self.members, labels == rate, predicted == rate, True)
        everywhere = np.ones(len(labels), dtype=bool)
        among, is_event = {
            "fpr": (~sides[labels] & sides.any(), sides[predicted]),
            "recall": (sides[labels], sides[predicted]),
            "precision": (sides[predicted], sides[labels]),
            "flag_rate": (everywhere & sides.any(), sides[predicted]),
            "accuracy": (everywhere, labels == predicted),
        }[rate]
        return Question(self.members, among, is_event, rate in ("fpr", "recall"))

    @cached_property
    def _effective(self) -> dict[tuple[str | int, int], EffectiveRates]:
        return {}

    @cached_property
    def _is_known(self) -> Bools:
        """Groups × classes: whether every model's rate on that label can be known."""
        classes, models = range(len(self.scheme.classes)), range(self.predictions.shape[1])
        if not self.unknown:
            return np.ones((self.members.shape[1], len(classes)), dtype=bool)
        unknown = [[self.effective(label, at).is_unknown for label in classes] for at in models]
        return np.asarray(~np.any(unknown, axis=0).T)

    def _design_draws(
        self, with_prior: "ContingencyTable", random: np.random.Generator, batches: list[int]
    ) -> Iterator[Floats]:
        """Batches of draws × the cells of `with_prior`.

        When the strata follow the decisions, the number of a group's flagged rows is known, and
        only their labels are left to chance. The prior's imaginary rows must then replace real
        ones, so that the total stays the same. If they were only added, two harmless rows would
        all but prove that the hundred they stand for are harmless.
        """
        design, cells = self.design, len(self.counts)
        assert design is not None
        typical = self._prior_weights(with_prior)
        displaced = []
        if design.strata.any() and design.clusters is None:
            for inside, priors in zip(self.members.T, with_prior.members[cells:].T, strict=True):
                if not len(own := cells + np.flatnonzero(priors)):
                    continue
                decisions, labels = with_prior.predictions[own], with_prior.labels[own]
                is_alike = (self.predictions[:, None] == decisions).all(axis=2) & inside[:, None]
                is_same = is_alike & (self.labels[:, None] == labels)
                together = (decisions[:, None] == decisions).all(axis=2) * 1.0
                displaced.append((own, is_same, together, design.fixed_shares(is_alike)))
        for count in batches:
            seen = design.draws(random, count)
            drawn = np.hstack([seen, random.gamma(_PRIOR_ROWS, typical, (count, len(typical)))])
            for own, is_same, together, fixed in displaced:
                rows, prior = seen @ is_same, drawn[:, own]
                total = rows @ together
                shrink = np.nan_to_num(ratio(total, total + fixed * (prior @ together)), nan=1)
                drawn[:, own] = (rows + prior) * shrink - rows
            yield drawn

    def _prior_weights(self, with_prior: "ContingencyTable") -> Floats:
        """The sampling weight of each imaginary row that the prior adds.

        It is the typical weight of the real rows that have the same group and the same decisions.
        Rows in one cluster are alike, so with clusters it is scaled up until the imaginary row
        counts for as much as one independent row.
        """
        assert self.design is not None
        cells, squares = len(self.counts), self.design.by_cell(self.design.squares)
        groups = with_prior.members[cells:].argmax(axis=1)
        kinds = np.unique(with_prior.predictions, axis=0, return_inverse=True)[1].ravel()
        sums = np.array(
            [
                [
                    np.bincount(kinds[:cells], each * inside, kinds.max() + 1)
                    for inside in self.members.T
                ]
                for each in (squares, self.counts)
            ]
        )
        typical = ratio(*sums.sum(axis=-1))
        weights = ratio(*sums)[groups, kinds[cells:]]
        weights = np.where(np.isnan(weights), typical[groups], weights)
        if self.design.clusters is None:
            return np.asarray(weights)
        worth = ratio(sums[1].sum(axis=-1), self.effective_rows("accuracy"))
        return np.asarray(weights * np.fmax(worth / typical, 1)[groups])

    def _with_prior(self) -> "ContingencyTable":
        """Add half a row for each way to be right or wrong about each label that a group has.

        This is Jeffreys' prior. Without it, an outcome that was never seen could never be drawn,
        and a one-row group would get an interval of no width.
        """
        groups, labels = np.nonzero(self.confusion()[0].support)
        sides = self.scheme.flagged
        if sides.any() and not sides.all():
            wrong = np.where(sides[labels], np.argmin(sides), np.argmax(sides))
        else:
            wrong = (labels + 1) % len(sides)
        outcomes = list(product((labels, wrong), repeat=self.predictions.shape[1]))
        members = np.eye(self.members.shape[1], dtype=bool)[groups]
        return ContingencyTable(
            self.names,
            self.scheme,
            np.vstack([self.members, *[members] * len(outcomes)]),
            np.concatenate([self.labels, *[labels] * len(outcomes)]),
            np.vstack([self.predictions, *map(np.column_stack, outcomes)]),
            np.pad(self.counts, (0, len(labels) * len(outcomes)), constant_values=_PRIOR_ROWS),
        )


def _merged(keys: Ints, counts: Ints | Floats | None) -> tuple[Ints, Floats]:
    """The distinct keys, and the sum of the counts of each. Small keys need no sorting."""
    if keys.max(initial=0) > len(keys):
        cells, codes = np.unique(keys, return_inverse=True)
        return cells, sums_by(codes, counts)
    cells = np.flatnonzero(np.bincount(keys))
    return cells, sums_by(keys, counts)[cells]


def _unknown_cells(models: Sequence[Predictions]) -> ContingencyTable | None:
    first = models[0]
    if not (first.unlabelled and len(rows := first.unknown_rows)):
        return None
    table = ContingencyTable.of(*(each.unlabelled.take(rows) for each in models if each.unlabelled))
    share = first.unlabelled.mass[rows].sum() / first.mass.sum()
    labelled = int(first.sizes.sum())
    return replace(table, counts=table.counts * share * labelled / (table.counts.sum() or 1))
