"""Handing a sample's unlabelled rows to reviewers, as blind sheets or as Label Studio's tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.arrays import Ints
from evenhand.data.arguments import refuse_clobbering
from evenhand.data.labelling import LABEL, PROVISIONAL
from evenhand.data.new_columns import beside
from evenhand.data.sheets import (
    CHOICES,
    QUESTION,
    SHEET_ID,
    ids_of_sample,
    may_hold_work,
    with_new_ids,
    write_sheet,
)
from evenhand.data.spec import TEXT, DataSpec
from evenhand.errors import InputError, counted, merged
from evenhand.io import label_studio
from evenhand.io.nested import with_fields
from evenhand.io.table import Table
from evenhand.io.writers import write_table
from evenhand.options import refuse_inapplicable
from evenhand.spelling import option

LOGS_LABEL = "log_label"


@dataclass(frozen=True)
class Handout:
    """The files that go out beside a sample. There may be none."""

    sheets: tuple[Path, ...] = ()
    overlap: float = 0
    """The share of the rows that go on two sheets."""
    for_label_studio: tuple[Path, ...] = ()
    """The tasks and the labelling config."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check the options and the files' names, before the log is read."""
        count, overlap, out = options["sheets"], options["overlap"], options["out"]
        _check_options(count, overlap)
        if not (count or options["label_studio"]):
            return cls()
        if not out:
            raise InputError(f"The reviewers' files go beside the sample. Pass {option('--out')}.")

        def named(ending: str) -> Path:
            return Path(out).with_name(f"{Path(out).stem}-{ending}")

        sheets = tuple(named(f"{at + 1}.xlsx") for at in range(count or 0))
        tasks = (named("tasks.json"), named("config.xml")) if options["label_studio"] else ()
        refuse_clobbering([*sheets, *tasks], options["data"], options.get("add_to"))
        for path in filter(may_hold_work, sheets):
            raise InputError(
                f"{path} would be replaced, and it may hold a reviewer's labels. Choose another "
                f"{option('--out')}, such as one for each round."
            )
        return cls(sheets, overlap if len(sheets) > 1 else 0, tasks)

    @property
    def files(self) -> tuple[Path, ...]:
        return *self.sheets, *self.for_label_studio

    def write_with_sample(
        self, rows: pl.DataFrame, out: Path, spec: DataSpec, seed: int
    ) -> tuple[pl.DataFrame, list[str]]:
        """Write the sample, and then these files. Return the rows as written, and any warnings."""
        if not self.files:
            return rows, write_table(rows, out)
        rows, warnings = _without_logs_labels(rows, spec)
        sample = _as_table(with_fields(rows, [spec.require_texts()]), spec)
        texts = sample.column(spec.text, "--text").texts()
        ids = with_new_ids(ids_of_sample(sample), texts, seed)
        blind = pl.DataFrame({SHEET_ID: ids, TEXT: texts})[_unlabelled(sample, spec)].sort(SHEET_ID)
        if blind.height < max(1, len(self.sheets)):
            raise InputError(
                f"The sample has {counted(blind.height, 'row')} without a label, too few to hand "
                f"out. Pass a greater {option('--size')}, or fewer {option('--sheets')}."
            )
        rows = rows.with_columns(pl.Series(SHEET_ID, ids))
        warnings += write_table(rows, out)
        for path, own in zip(self.sheets, self._dealt(blind.height, seed), strict=True):
            warnings += write_sheet(
                blind[SHEET_ID][own].to_list(), blind[TEXT][own].to_list(), path
            )
        if self.for_label_studio:
            tasks, config = self.for_label_studio
            label_studio.write_tasks(blind, tasks)
            label_studio.write_config(QUESTION, TEXT, CHOICES, config)
        return rows, merged(warnings)

    def _dealt(self, rows: int, seed: int) -> list[Ints]:
        """Each sheet's rows. The shared ones go to every pair of reviewers in turn."""
        if not (count := len(self.sheets)):
            return []
        order = np.random.default_rng(seed).permutation(rows)
        lap, first = np.divmod(np.arange(rows), count)
        second = (first + 1 + lap % max(1, count - 1)) % count
        is_shared = np.arange(rows) < round(self.overlap * rows)
        return [order[(first == at) | (is_shared & (second == at))] for at in range(count)]


def _check_options(count: object, overlap: object) -> None:
    is_whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
    if count is not None and not (is_whole and count >= 1):  # type: ignore[operator]
        raise InputError(
            f"{option('--sheets')} is {count!r}. Pass the number of reviewers, 1 or more."
        )
    if not (isinstance(overlap, int | float) and 0 <= overlap <= 1):
        raise InputError(
            f"{option('--overlap')} is {overlap!r}. Pass a share from 0 to 1, such as 0.1."
        )
    if overlap and count in (None, 1):
        refuse_inapplicable(
            "--overlap",
            f"{option('--overlap')} puts rows on two sheets. Pass {option('--sheets', 2)} or more "
            "with it.",
        )


def _as_table(rows: pl.DataFrame, spec: DataSpec) -> Table:
    return Table(rows, spec.name and f"The sample of {spec.name}", np.arange(1, rows.height + 1))


def _unlabelled(sample: Table, spec: DataSpec) -> Ints:
    """A disputed row is not among them: it waits for an adjudicator, not for another reviewer."""
    is_blank = np.ones(len(sample), dtype=bool)
    for name in filter(sample.has, (LABEL, PROVISIONAL)):
        labels = sample.column(name, "--label").with_lists_as_text()
        is_blank &= labels.emptied(spec.labelling.meanings.is_gap).distinct()[1] < 0
    return np.flatnonzero(is_blank)


def _without_logs_labels(rows: pl.DataFrame, spec: DataSpec) -> tuple[pl.DataFrame, list[str]]:
    """Whoever asks for sheets of a log with a label in every row wants other labels than those."""
    sample = _as_table(rows, spec)
    if not sample.has(LABEL) or sample.has(SHEET_ID) or len(_unlabelled(sample, spec)):
        return rows, []
    labels = sample.column(LABEL, "--label").values
    moved, _ = beside(rows.drop(labels.name), [labels.alias(LOGS_LABEL)])
    return moved, [
        f'The log has a value in "{labels.name}" for every picked row. The sample keeps it as '
        f'"{moved.columns[-1]}", to leave room for the reviewers\' labels.'
    ]
