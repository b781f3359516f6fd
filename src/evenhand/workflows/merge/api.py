"""`evenhand.merge`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from evenhand.data.arguments import paths_among, refuse_clobbering, several
from evenhand.data.labelling import LABEL
from evenhand.data.meanings import Meanings
from evenhand.data.sheets import FINAL_LABEL, ID, SHEET_ID, may_hold_work, write_sheet
from evenhand.data.spec import TEXT
from evenhand.errors import InputError, counted
from evenhand.io.in_memory import as_frame, table_in_memory
from evenhand.io.nested import with_fields
from evenhand.io.reader import DETECTED, TextFormat, find_shards, read_table
from evenhand.io.table import Table
from evenhand.io.writers import check_writable_format, write_table
from evenhand.spelling import option
from evenhand.workflows.merge.ledger import STATUS, Ledger, Status, require_ids
from evenhand.workflows.merge.result import MergeResult
from evenhand.workflows.merge.returned import COLUMNS, Returned, text_key
from evenhand.workflows.options import MERGE, MergeOptions

_OPEN = Status.DISPUTED, Status.SKIPPED


@MERGE
def merge(sample: Any, sheets: Any, **options: Unpack[MergeOptions]) -> MergeResult:
    """Put the labels on reviewers' sheets back into the sample that they were made from.

    A row gets the label that all its reviewers gave. One that they dispute or skipped is listed
    for an adjudicator and, with `out`, written to a sheet that is then merged like any other.
    Every answer is kept, in a column for each reviewer, and no label in the sample is replaced.

    Returns
    -------
    MergeResult

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import polars as pl
    >>> import evenhand
    >>> log = {"text": [f"post {n}" for n in range(400)], "town": ["north", "south"] * 200}
    >>> log["flagged"] = [1, 0, 0, 0, 0] * 80
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     out = pathlib.Path(folder, "sample.csv")
    ...     picked = evenhand.sample(
    ...         "flagged", "town", data=log, size=60, sheets=2, overlap=0.1, out=out
    ...     )
    ...     first, second = map(pl.read_excel, picked.handouts)
    >>> sheets = [first.with_columns(label=pl.lit("no")), second.with_columns(label=pl.lit("yes"))]
    >>> result = evenhand.merge(picked.rows, sheets)
    >>> result.counts["single"], result.counts["disputed"], result.to_adjudicate.height
    (54, 6, 6)
    """
    out = Path(options["out"]) if options["out"] else None
    text, label = options["texts"], options["labels"]
    meanings = Meanings(*(several(options.get(key)) for key in ("positive", "negative", "missing")))
    sources, warnings = _sources(sheets)
    if out:
        check_writable_format(out)
        refuse_clobbering([out], sample, *sources)
    table = _table(sample, [SHEET_ID, LABEL, text or TEXT])
    require_ids(table)
    ledger = Ledger.of(table, meanings)
    known = set(ledger.ids) - {""}
    text_format = TextFormat(options["encoding"], options["delimiter"])
    files = []
    for number, source in enumerate(sources, start=1):
        sheet = _table(source, [*COLUMNS, *several(label)], text_format)
        sheet = replace(sheet, source=sheet.source or f"sheet_{number}")
        if sheet.has(STATUS):
            raise InputError(
                f"{sheet.title} was written by `merge`, and is no reviewer's sheet. Pass it first, "
                "as the sample, or leave it out."
            )
        files.append(Returned.read(sheet, known, label, meanings))
    ledger, notes = ledger.with_returned(files)
    texts = _texts(ledger, text, files)
    for file in files:
        file.refuse_shuffled(dict(zip(ledger.ids, texts, strict=True)))
    warnings += [*table.warnings, *(each for file in files for each in file.warnings), *notes]
    rows, open_rows, sheet_path = ledger.rows(), _to_adjudicate(ledger, texts), None
    if out:
        _refuse_losing_labels(out, ledger, meanings)
        warnings += write_table(rows, out)
        if open_rows.height:
            sheet_path, notes = _adjudicators_sheet(out, paths_among(sample, *sources))
            ids, shown = open_rows[ID].to_list(), open_rows[TEXT].to_list()
            warnings += [*notes, *write_sheet(ids, shown, sheet_path, FINAL_LABEL)]
    return MergeResult.of(ledger, rows, open_rows, out, sheet_path, warnings)


def _sources(sheets: Any) -> tuple[list[Any], list[str]]:
    """Each file or frame, and any warnings. A folder or a glob has a sheet in each of its files."""
    sources, warnings = [], []
    for each in sheets if isinstance(sheets, list | tuple | Iterator) else [sheets]:
        if paths_among(each):
            shards, notes = find_shards(each)
            sources += [shard.source for shard in shards]
            warnings += notes
        else:
            sources.append(each)
    if not sources:
        raise InputError("There is no sheet to merge. Pass one or more.")
    return sources, warnings


def _table(source: Any, expected: Sequence[str], text_format: TextFormat = DETECTED) -> Table:
    if paths_among(source):
        return read_table(source, expected, text_format)
    return table_in_memory(as_frame(source))


def _texts(ledger: Ledger, name: str | None, files: Sequence[Returned]) -> list[str]:
    """The sample's texts. Unless their column is named, it is the one that the sheets show."""
    sample, ids = ledger.sample, ledger.ids
    if name is None:
        shown = {(key, text_key(text)) for file in files for key, text in file.texts}
        shown = {(key, text) for key, text in shown if text}
        matches = {
            column.name: len(shown & {*zip(ids, map(text_key, column.fill_null("")), strict=True)})
            for column in sample.frame.select(pl.selectors.string())
        }
        name = max(matches, key=matches.__getitem__) if any(matches.values()) else TEXT
        # Only an adjudicator cannot do without them.
        if not (sample.has(name) or any(status in _OPEN for _, status in ledger.outcomes)):
            return [""] * len(ids)
    return replace(sample, frame=with_fields(sample.frame, [name])).column(name, "--text").texts()


def _to_adjudicate(ledger: Ledger, texts: Sequence[str]) -> pl.DataFrame:
    statuses = [status.value for _, status in ledger.outcomes]
    is_open = [status in _OPEN for status in statuses]
    votes = {"yes": [*map(sum, ledger.votes)], "no": [each.count(0) for each in ledger.votes]}
    rows = pl.DataFrame({ID: ledger.ids, TEXT: texts, "status": statuses, **votes})
    return rows.filter(is_open).sort(ID)


def _refuse_losing_labels(out: Path, ledger: Ledger, meanings: Meanings) -> None:
    """An earlier merge may be replaced only by one that has all its labels."""
    if not (out.is_file() and out.stat().st_size):
        return
    try:
        earlier = Ledger.of(read_table(out, [SHEET_ID, LABEL]), meanings)
    except InputError as error:
        raise InputError(
            f"{out} would be replaced, and it may hold labels. Choose another {option('--out')}."
        ) from error
    if lost := ledger.rows_lost_from(earlier):
        raise InputError(
            f"{out} would be replaced, and it has labels for {counted(lost, 'row')} that this "
            f"merge lacks. To add to them, pass it as the sample. Choose another {option('--out')}."
        )


def _adjudicators_sheet(out: Path, inputs: Sequence[str | Path]) -> tuple[Path, list[str]]:
    """The first name under which no work would be replaced, and notes on the others."""
    read, notes = {Path(each).resolve() for each in inputs}, []
    for number in count(1):
        path = out.with_name(f"{out.stem}-adjudicate{f'-{number}' * (number > 1)}.xlsx")
        if not may_hold_work(path):
            break
        if path.resolve() not in read:
            notes.append(f"{path} has been worked on, and was not merged. Add it to the sheets.")
    return path, notes
