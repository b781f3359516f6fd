"""`evenhand.sample`: pick the rows of a log that are worth labelling."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from evenhand.data.arguments import refuse_clobbering
from evenhand.data.groups.identity import ENGLISH_TERMS
from evenhand.data.labelling import LABEL
from evenhand.errors import InputError, counted, listing
from evenhand.io.files import scratch_file
from evenhand.io.table import name_key
from evenhand.io.writers import check_writable_format
from evenhand.options import as_seed
from evenhand.scan.sides import name_of_pair
from evenhand.spelling import both_spellings, option
from evenhand.workflows.options import SAMPLE, SampleOptions
from evenhand.workflows.sample.classifiers import rows_and_classifiers
from evenhand.workflows.sample.columns import with_added_columns
from evenhand.workflows.sample.earlier import EarlierFile
from evenhand.workflows.sample.forecast import RATES, Forecast, forecasts
from evenhand.workflows.sample.handout import Handout
from evenhand.workflows.sample.log import Log, count_log
from evenhand.workflows.sample.need import FAVOURS
from evenhand.workflows.sample.result import SampleResult
from evenhand.workflows.sample.rounds import OtherStrataError, Sample, Sampler

_NO_CHANGE = (
    "The two classifiers decide alike on every row of the log. The gate can show that without "
    "labels, so run it on the log with --unlabelled, or unlabelled=True in Python."
)


@SAMPLE
def sample(
    y_pred: Any = None, groups: Any = None, **options: Unpack[SampleOptions]
) -> SampleResult:
    """Pick the rows of an unlabelled log whose labels would tell most about each group's rates.

    Every row has a chance. A file is read a chunk at a time, so it can be of any size. Once the
    rows are labelled, `audit`, `repair` and `gate` read their weights, and give the rates of the
    whole log. Here `positive` names the values of `y_pred` or `proxy` that mean flagged.

    With a new classifier too, named as for `gate`, the rows are picked to compare the two: mainly
    those whose decision changes. With `add_to`, they are added to an earlier sample.

    Returns
    -------
    SampleResult

    Examples
    --------
    >>> import evenhand
    >>> log = {"town": ["north"] * 9000 + ["south"] * 1000, "flagged": ([1] + [0] * 19) * 500}
    >>> result = evenhand.sample(data=log, y_pred="flagged", groups="town", size=300)
    >>> result.rows.columns
    ['town', 'flagged', 'evenhand_row', 'evenhand_round', 'weight', 'stratum']
    >>> result.rows.height, round(result.weights.sum())
    (300, 10000)
    >>> result.groups["south"].fpr_margin < result.groups["south"].random_fpr_margin
    True
    >>> more = evenhand.sample(
    ...     data=log, y_pred="flagged", groups="town", size=100, add_to=result.rows
    ... )
    >>> more.rows.height, round(more.weights.sum())
    (400, 10000)
    """
    size, favour, seed = options["size"], options["favour"], as_seed(options["seed"])
    given, out, add_to = {**options, "y_pred": y_pred}, options["out"], options["add_to"]
    _check_options(size, favour, seed)
    inputs = (given[name] for name in ("terms", "model", "before_model", "after_model", "add_to"))
    refuse_clobbering([out], options["data"], *inputs)
    if out:
        check_writable_format(Path(out))
    handout = Handout.of(options)
    spec, sides = rows_and_classifiers(given, groups)
    earlier = None if add_to is None else EarlierFile.read(add_to)
    new_classifier = sides[1][0] if len(sides) > 1 else None
    with scratch_file(Path(out)) if out else tempfile.TemporaryFile() as scratch:
        log = count_log(spec, sides, scratch)
        sampler = Sampler(log, favour, seed, new_classifier)
        try:
            drawn = sampler.top_up(earlier, size) if earlier else sampler.first_round(size)
        except OtherStrataError:
            if not earlier or spec.grouping.infer != "identity" or spec.grouping.terms:
                raise
            # Samples that were drawn when the built-in terms were all English keep their strata.
            english = replace(spec, grouping=replace(spec.grouping, terms=ENGLISH_TERMS))
            scratch.seek(0)
            log = count_log(english, sides, scratch)
            drawn = replace(sampler, log=log).top_up(earlier, size)
    pair = name_of_pair(*sides) if new_classifier else None
    compared = [pair if is_parted else None for is_parted in drawn.is_parted]
    design = drawn.positions, drawn.rounds, drawn.weights, drawn.strata, compared
    rows, renamed = with_added_columns(drawn.rows, spec.name, *design)
    columns = rows.columns[-2], rows.columns[-1]
    *each, ungrouped, overall = forecasts(log.groups.names, drawn)
    found = {name: one for name, one in zip(log.groups.names, each, strict=True) if one.rows}

    threshold = options["threshold"] or options["before_threshold"]
    warnings = [*log.warnings, *_decision_warnings(log, overall, threshold), *renamed]
    warnings += [*drawn.warnings, *_shortfall_warnings(size, drawn)]
    if new_classifier:
        warnings += [] if overall.changed else [_NO_CHANGE]
    elif size == drawn.added:
        warnings += _small_group_warnings(favour, found)
    rows, notes = handout.write_with_sample(rows, Path(out), spec, seed) if out else (rows, [])
    warnings += [*_label_warnings(rows[rows.height - drawn.added :]), *notes]
    return SampleResult(
        rows,
        drawn.positions,
        columns,
        drawn.added,
        bool(new_classifier),
        found,
        overall,
        ungrouped if ungrouped.rows else None,
        (*warnings,),
        handout.files,
    )


def _check_options(size: object, favour: str, seed: int) -> None:
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError(f"{option('--size')} is {size!r}. Pass a whole number of rows, 1 or more.")
    if favour not in FAVOURS:
        raise InputError(f'{option("--favour")} is "{favour}". Pass one of: {listing(FAVOURS)}.')
    if seed < 0:
        raise InputError(f"{option('--seed')} is {seed}. Pass 0 or more.")


def _decision_warnings(log: Log, overall: Forecast, threshold: object) -> list[str]:
    """A wrong threshold is cheap to mend now, and dear once the rows are labelled."""
    is_one_sided = overall.flagged in (0, overall.rows)
    notes = [f"{'Every' if overall.flagged else 'No'} row of the log is flagged."] * is_one_sided
    if log.scored.score_range is None:
        return notes
    low, high = log.scored.score_range
    if is_one_sided or (threshold is None and not 0 <= low <= high <= 1):
        notes.append(
            f"The scores run from {low:g} to {high:g}, and {overall.flagged:,} of "
            f"{counted(overall.rows, 'row')} are flagged. Before you label, check that the "
            f"threshold is the one in use: {both_spellings('--threshold')}."
        )
    return notes[-1:]


def _shortfall_warnings(size: int, drawn: Sample) -> list[str]:
    if size == drawn.added:
        return []
    left = " that the earlier sample lacks" * (drawn.added < drawn.rows.height)
    return [
        f"The log has only {counted(drawn.added, 'row')}{left}, fewer than the {size:,} asked "
        "for. All were taken, with a weight of 1."
    ]


def _small_group_warnings(favour: str, groups: dict[str, Forecast]) -> list[str]:
    rates = {favour} if favour in RATES else {*RATES}
    few = [name for name, each in groups.items() if rates.intersection(each.too_small)]
    note = (
        f"In {counted(len(few), 'group')}, the labels will likely be too few to judge by: "
        f"{listing(few, 5)}. Pick more rows, or merge rare groups."
    )
    return [note] if few else []


def _label_warnings(rows: pl.DataFrame) -> list[str]:
    return [
        f'The column "{column.name}" played no part in the choice, and is filled in '
        f"{counted(column.count(), 'picked row')}. An audit reads it as the true labels, so clear "
        "it if it holds anything else."
        for column in rows
        if name_key(column.name) == LABEL and column.count()
    ]
