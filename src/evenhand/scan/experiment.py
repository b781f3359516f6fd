"""The data of an experiment, and its splits into training, validation and test rows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Ints
from evenhand.classifiers.classifier import (
    Classifier,
    DecisionColumn,
    MergedRows,
    Outputs,
    ScoreColumn,
)
from evenhand.classifiers.logged import score_failures
from evenhand.data.arguments import gather
from evenhand.data.dataset import Dataset
from evenhand.data.design import DesignColumns
from evenhand.data.duplicates import duplicate_warnings, text_key
from evenhand.data.groups.grouping import Grouping, require_two_groups, spelled_like
from evenhand.data.labels import LabelScheme, classes_in, refuse_shares
from evenhand.data.predictions import Predictions
from evenhand.data.spec import DataSpec
from evenhand.data.splits import (
    SHARES,
    Split,
    assign_splits,
    check_fold_count,
    joined_units,
    own_splits,
    splits_of,
    train_and_validation,
)
from evenhand.errors import InputError, listing, note_if_any
from evenhand.io.table import Column, Table
from evenhand.options import check_seed, refuse_inapplicable
from evenhand.scan.result import gap_of
from evenhand.scan.scanner import scan_rows
from evenhand.spelling import caller_warnings, option
from evenhand.stats.gaps import Gap

_MAX_CLASS_SHARE = 0.5
_LOPSIDED = 0.10


@dataclass(frozen=True)
class UnlabelledRows:
    """The rest of a log or of a sample, which show what its labelled rows cannot speak for."""

    data: Dataset
    """Its labels mean nothing."""
    scores: Column | None
    is_log: bool


@dataclass(frozen=True)
class ExperimentData:
    """Data that is ready to be split, for one run or for many."""

    data: Dataset
    gap: Gap
    source: str = ""
    test: Dataset | None = None
    own_split: Column | None = None
    """The user's own split."""
    warnings: tuple[str, ...] = ()
    read_again: Callable[[], "ExperimentData"] | None = None
    """Reads it again from its files, as a cluster's workers do."""
    columns: str = ""
    """Which columns were read, in words. Empty for rows that were passed one by one."""
    scores: tuple[Column, ...] = ()
    """A frozen model's scores, for the data and then for any test rows."""
    unlabelled: tuple[UnlabelledRows | None, UnlabelledRows | None] = (None, None)
    """Beside the data, and beside any test rows. They are kept only for the user's own model."""
    test_source: str | None = None
    """Where `test` came from."""

    @property
    def has_fixed_test(self) -> bool:
        return self.test is not None or self.own_split is not None

    def split(self, seed: int) -> Split:
        check_seed(seed)
        require_two_groups((self.data if self.test is None else self.test).groups)
        if self.test is not None:
            return Split(*train_and_validation(self.data, seed), self.test)
        if self.own_split is not None:
            return Split(*splits_of(self.data, own_splits(self.data, self.own_split, seed), 3))
        return Split(*splits_of(self.data, assign_splits(self.data, SHARES, seed), 3))

    def fold(self, fold: int, folds: int, seed: int) -> Split:
        """One split of a cross-validation. Over all the folds, every row is tested once."""
        self.check_folds(folds)
        is_test = assign_splits(self.data, [1.0] * folds, seed) == fold
        others, test = splits_of(self.data, is_test.astype(np.int64), 2)
        return Split(*train_and_validation(others, seed + fold), test)

    def check_folds(self, folds: int) -> None:
        check_fold_count(folds)
        if self.has_fixed_test:
            other = option("--split" if self.test is None else "--test")
            raise InputError(
                f"{option('--folds')} tests on every row in turn, and {other} names the test rows. "
                "Pass only one."
            )
        require_two_groups(self.data.groups)

    def digest(self) -> str:
        return self.data.digest() if self.test is None else self.data.digest(self.test)

    def split_digest(self) -> str:
        """Tells apart the ways of splitting and weighting the same data."""
        named = None if self.own_split is None else self.own_split.texts()
        together = None if self.data.together is None else self.data.together.tolist()
        parts = [self.data] if self.test is None else [self.data, self.test]
        arrays = [each for p in parts for each in (p.sample_weights, p.strata, p.clusters)]
        design = [each.tolist() for each in arrays if each is not None]
        return hashlib.sha256(ascii((named, together, *design)).encode()).hexdigest()

    def split_warnings(self, split: Split, folds: int | None = None) -> list[str]:
        warnings = leak_warnings(split.train.texts + split.validation.texts, split.test.texts)
        share, aim = len(split.test) / len(self.data), 1 / folds if folds else SHARES[2]
        if not self.has_fixed_test and abs(share - aim) > _LOPSIDED:
            warnings.append(
                f"The test rows are {share:.0%} of the data, not {aim:.0%}, because many "
                "rows had to stay together."
            )
        return warnings


def read_experiment(
    spec: DataSpec, test: Any = None, queue: Classifier | None = None, may_lack_labels: bool = False
) -> ExperimentData:
    """Read the rows that `repair`, `debias`, `compare` and `sweep` fit and judge on.

    `test` is that option's value. `queue` is the user's own classifier, if there is one. In a
    partly labelled log, its decisions chose the rows to label. With `may_lack_labels`, a table
    with blank labels is taken for such a log.
    """
    spec.grouping.require()
    split, split_by, scores = map(spec.columns.get, ("split", "split_by", "scores"))
    if test is not None and split:
        raise InputError(
            f"{option('--test')} and {option('--split')} both choose the test rows. Pass only one."
        )
    spec = _with_usable_design(spec, queue)
    test_spec = None if test is None else spec_of_test_rows(spec, test)
    table, data, unlabelled = _read_rows(spec, queue, None, may_lack_labels)
    if split_by:
        authors = table.column(split_by, "--split-by").distinct()[1]
        together = authors if data.together is None else joined_units(data.together, authors)
        data = replace(data, together=together)
    warnings = [*caller_warnings.get(), *table.warnings, *data.groups.warnings]
    warnings += text_warnings(data)
    held_out, beside_test, groups, tables = None, None, [data.groups], [table]
    if test_spec:
        test_table, held_out, beside_test = _read_rows(
            _as_sampled(test_spec), queue, data.scheme, may_lack_labels
        )
        notes = (*test_table.warnings, *held_out.groups.warnings)
        warnings += [note for note in notes if note not in warnings]
        held_out = replace(held_out, groups=spelled_like(held_out.groups, data.groups))
        if beside_test:
            respelled = spelled_like(beside_test.data.groups, data.groups)
            beside_test = replace(beside_test, data=replace(beside_test.data, groups=respelled))
        groups.append(held_out.groups)
        tables.append(test_table)
    return ExperimentData(
        data,
        gap_of(spec, data.scheme, *groups),
        table.source,
        held_out,
        table.column(split, "--split") if split else None,
        tuple(warnings),
        partial(read_experiment, spec, test) if spec.name else None,
        _columns_in_words(spec) if spec.name else "",
        tuple(each.column(scores, "--score") for each in tables) if scores else (),
        (unlabelled, beside_test),
        tables[1].source if test_spec else None,
    )


def read_dataset(spec: DataSpec) -> tuple[Table, Dataset]:
    """The rows that have a label, as a table and as a dataset that follows the sample's design."""
    return _read_rows(_with_usable_design(spec, None), None, None, False)[:2]


def _with_usable_design(spec: DataSpec, queue: Classifier | None) -> DataSpec:
    if queue or not spec.design.partly_labelled:
        return spec
    refuse_inapplicable(
        "--partly-labelled",
        f"{option('--partly-labelled', True)} needs the decisions of the model that chose the "
        "rows to label, and here a new one is trained. Leave it out, and pass "
        f"{option('--strata')} with a column that joins each row's group and decision.",
    )
    return replace(spec, design=replace(spec.design, partly_labelled=False))


def _read_rows(
    spec: DataSpec, queue: Classifier | None, scheme: LabelScheme | None, may_lack_labels: bool
) -> tuple[Table, Dataset, UnlabelledRows | None]:
    """Test rows take the `scheme` of the training rows."""
    text, scores = spec.require_texts(), spec.columns.get("scores")
    spec.require_labels()
    table = spec.whole(_expected_columns(spec))
    table.column(text, "--text")  # Of two missing columns, name the texts' first.
    spec = spec.as_sampled(table)
    if may_lack_labels and not (spec.design.weight or spec.design.strata):
        has_blanks = bool((spec.labelling.read(table).distinct()[1] < 0).any())
        spec = replace(spec, design=replace(spec.design, partly_labelled=has_blanks))
    if queue and spec.design.partly_labelled:
        found = scan_rows(spec, table, _as_logged(queue, table))
    else:
        # Groups and decisions then play no part in the design, and inferring groups takes time.
        grouping = Grouping() if spec.grouping.infer else spec.grouping
        unfitted = _NoClassifier(text, scores, meanings=spec.labelling.meanings)
        found = scan_rows(replace(spec, grouping=grouping), table, unfitted)
    (rows,) = found.predictions
    rest = rows.unlabelled if queue else None
    labelled = _rows_of(table, rows)
    labels = spec.labelling.read(labelled)
    scheme = scheme or _training_scheme(labels, spec.labelling.positive)
    # Read together, the labelled rows and the rest have the same groups.
    both = _rows_of(table, rows, rest) if rest else labelled
    groups, is_labelled = spec.grouping.of_table(both, text), np.isin(both.rows, labelled.rows)

    def dataset(part: Table, codes: Ints, places: Bools, design: Predictions) -> Dataset:
        texts, own = part.column(text, "--text").texts(), groups.take(np.flatnonzero(places))
        return _with_design(Dataset.of(texts, codes, scheme, own, part.rows), design, rows)

    unlabelled, warnings = None, found.warnings
    if rest:
        others = _rows_of(table, rest)
        unlabelled = UnlabelledRows(
            dataset(others, np.zeros(len(others), np.int64), ~is_labelled, rest),
            others.column(scores, "--score") if scores else None,
            rows.is_partly_labelled,
        )
    if isinstance(queue, ScoreColumn) and not spec.design.partly_labelled:
        warnings = [*warnings, *_score_warnings(labelled, queue)]
    data = dataset(labelled, scheme.encode(labels), is_labelled, rows)
    return replace(labelled, warnings=tuple(warnings)), data, unlabelled


def _rows_of(table: Table, *parts: Predictions) -> Table:
    numbers = np.concatenate([np.asarray(each.rows) for each in parts])
    if len(numbers) == len(table):
        return table
    return table.take(np.flatnonzero(np.isin(table.rows, numbers)))


def _as_logged(queue: Classifier, table: Table) -> Classifier:
    """A repair may also start from a column of decisions, such as yes and no."""
    if not isinstance(queue, ScoreColumn):
        return queue
    column = table.column(queue.column, queue.flag)
    if column.values.dtype.is_numeric() or column.strings().str.contains(r"\d").any():
        return queue
    return DecisionColumn(queue.column, queue.flag, meanings=queue.meanings)


def _score_warnings(table: Table, classifier: ScoreColumn) -> list[str]:
    column = table.column(classifier.column, classifier.flag)
    try:
        column.numbers()
    except InputError:
        return []  # A repair may also start from a column of decisions.
    return classifier.check_scores(column)


@dataclass(frozen=True)
class _NoClassifier(Classifier):
    """Stands in for a model that is yet to be fitted. Its decisions mean nothing."""

    scores: str | None = None
    """The column of scores that the model will correct. A row without one is left out."""

    def unanswered(self, chunk: Table) -> pl.Series | None:
        if self.scores is None:
            return None
        return score_failures(chunk.column(self.scores, "--score"), self.meanings)

    def describe(self) -> dict[str, object]:
        return {}

    def outputs(self, chunk: Table) -> Outputs:
        return Outputs(pl.repeat(False, len(chunk), eager=True))

    def predictions(self, rows: MergedRows) -> Predictions:
        scheme = LabelScheme(tuple(classes_in(rows.labels)))
        return rows.predictions(scheme, np.zeros(len(rows.labels), np.int64), False)


def _with_design(data: Dataset, rows: Predictions, labelled: Predictions) -> Dataset:
    """`rows` are the `labelled` rows, or the rest of their sample."""
    data = replace(data, strata=rows.strata)
    if rows.weights is not None and labelled.weights is not None:
        weights = rows.weights / labelled.weights.mean()
        # A log's weights count its rows, which the intervals allow for.
        unit = 1.0 if labelled.is_partly_labelled else float(labelled.weights.mean())
        data = replace(data, weights=weights, sample_weights=rows.weights / unit, weight_unit=unit)
    if rows.clusters is not None:
        parts = (each for each in (labelled, labelled.unlabelled) if each)
        known = np.unique(np.concatenate([np.asarray(each.clusters) for each in parts]))
        clusters = known.searchsorted(rows.clusters)
        data = replace(data, clusters=clusters, together=clusters)
    return data


def _training_scheme(labels: Column, positive: Sequence[object]) -> LabelScheme:
    refuse_shares(labels, positive)
    classes = classes_in(labels)
    if len(classes) < 2:
        raise InputError(
            f'{labels.title} holds only the label "{listing(classes)}", and a classifier needs '
            "two or more to learn from. Add rows with another label."
        )
    if len(classes) > max(20, _MAX_CLASS_SHARE * len(labels)):
        raise InputError(
            f"{labels.title} has {len(classes):,} different values in {len(labels):,} rows. "
            f"Pass {option('--label')} with a column of classes."
        )
    return LabelScheme.of(classes, positive)


def _expected_columns(spec: DataSpec) -> list[str]:
    return [spec.text, *spec.labelling.names, *spec.grouping.columns, *spec.columns.values()]


def spec_of_test_rows(spec: DataSpec, test: Any) -> DataSpec:
    grouping, labelling, scores = spec.grouping, spec.labelling, spec.columns.get("scores")
    if not labelling.votes_decide:
        # Beside a column of labels, votes change nothing here, so the test rows need none.
        spec = replace(spec, labelling=replace(labelling, vote_columns=()))
    if spec.has_table and not isinstance(test, tuple):
        named = {"texts": spec.text, "scores": scores, "groups": grouping.columns}
        origin, _ = gather(test, named | {"votes": labelling.names}, bool(spec.design))
        return replace(spec, origin=origin)
    parts = ["texts", "votes" if labelling.votes_decide else "labels"]
    parts += ["members"] * bool(grouping.members) + ["groups"] * bool(grouping.group)
    parts += ["scores"] * bool(scores)
    if spec.has_table or not (isinstance(test, tuple | list) and len(test) == len(parts)):
        raise InputError(
            "test must be given as the training rows are: a path or a frame beside data=, and "
            f"otherwise (texts, labels, groups{', scores' * bool(scores)}), without the groups if "
            "they are inferred."
        )
    return replace(spec, origin=gather(None, dict(zip(parts, test, strict=True)))[0])


def _as_sampled(test: DataSpec) -> DataSpec:
    """Test rows may be a random sample, though the training rows came from a queue."""
    rows, names = test.whole(_expected_columns(test)), test.design.names
    if not names or any(map(rows.has, names)):
        return replace(test, origin=rows)
    quoted = listing(f'"{name}"' for name in names)
    note = f"The test rows have no column {quoted}, so they count as a random sample."
    rows = replace(rows, warnings=(*rows.warnings, note))
    return replace(test, origin=rows, design=DesignColumns())


def _columns_in_words(spec: DataSpec) -> str:
    labels, groups = (
        listing(f'"{name}"' for name in names)
        for names in (spec.labelling.names, spec.grouping.columns)
    )
    return (
        f'The texts come from the column "{spec.text}", the labels from {labels}, and the groups '
        f"from {groups or f'their {spec.grouping.infer}'}."
    )


def leak_warnings(learned: list[str], tested: list[str], flattered: str = "both") -> list[str]:
    seen = {text_key(text) for text in learned}
    note = f"Texts that the models learned from come again in {{}}, which flatters {flattered}."
    return note_if_any(note, sum(text_key(text) in seen for text in tested), "test row")


def text_warnings(data: Dataset) -> list[str]:
    empty = sum(not text.strip() for text in data.texts)
    return [
        *note_if_any("The text is empty in {}, which stay in the data.", empty, "row"),
        *duplicate_warnings(data.texts, data.labels.tolist()),
    ]
