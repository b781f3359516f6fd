"""`evenhand.sample` and its result."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Ints
from evenhand.classifiers.classifier import DecisionColumn
from evenhand.data.arguments import refuse_clobbering
from evenhand.data.labelling import LABEL
from evenhand.data.new_columns import beside
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, counted, listing
from evenhand.io.files import scratch_file
from evenhand.io.table import name_key
from evenhand.io.writers import check_writable_format
from evenhand.options import as_seed, refuse_inapplicable
from evenhand.report.document import Report, Section, row_limit
from evenhand.scan.classifiers import classifiers_of, optional_model
from evenhand.spelling import both_spellings, option
from evenhand.workflows.options import SAMPLE, SampleOptions
from evenhand.workflows.result import Result
from evenhand.workflows.sample.draw import Picks, SamplingFrame
from evenhand.workflows.sample.forecast import RATES, Forecast, forecast_table, forecasts
from evenhand.workflows.sample.handout import Handout
from evenhand.workflows.sample.log import Log, count_log
from evenhand.workflows.sample.plan import FAVOURS, Plan, plan_sample


@dataclass(frozen=True, repr=False)
class SampleResult(Result):
    """The rows that `sample` picked, and how exact an audit of them is likely to be.

    Attributes
    ----------
    rows : polars.DataFrame
        The picked rows with all their columns, a weight and a stratum, in the order to label them.
    positions : numpy.ndarray
        Where each of them stands in the log, counting from 0.
    weights : numpy.ndarray
        How many rows of the log each one stands for.
    strata : list of str
        Each one's stratum.
    columns : tuple of str
        The names of those two columns: "weight" and "stratum", unless the log has such columns.
    groups : dict of str to Forecast
        Each group's counts (`rows`, `flagged`, `picked`), and half the likely width of its
        intervals (`fpr_margin`, `recall_margin`). `random_fpr_margin` and `random_recall_margin`
        are those of a random sample of the same size, and `too_small` names the rates that are
        likely to rest on too few rows to judge.
    overall, in_no_group : Forecast
        The same for all rows together, and for the rows in no group: None if there are none.
    warnings : tuple of str
        Notes on the log, and on what a sample of this size cannot show.
    handouts : tuple of path
        The sheets and the files for Label Studio that were written. With any, the rows also have a
        column `sheet_id`.
    """

    rows: pl.DataFrame
    positions: Ints
    columns: tuple[str, str]
    groups: dict[str, Forecast]
    overall: Forecast
    in_no_group: Forecast | None
    warnings: tuple[str, ...]
    handouts: tuple[Path, ...] = ()

    @property
    def weights(self) -> Floats:
        return self.rows[self.columns[0]].to_numpy()

    @property
    def strata(self) -> list[str]:
        return self.rows[self.columns[1]].to_list()

    def table(self) -> pl.DataFrame:
        """Give the picked rows, as `predict` gives its rows."""
        return self.rows

    def _report(self, full: bool) -> Report:
        table = forecast_table(self.groups, self.in_no_group, self.overall, row_limit(full))
        title = "How exact will an audit of these rows be?"
        return Report(title, sections=[Section(tables=[table])], warnings=self.warnings)


@SAMPLE
def sample(
    y_pred: Any = None, groups: Any = None, **options: Unpack[SampleOptions]
) -> SampleResult:
    """Pick the rows of an unlabelled log whose labels would tell most about each group's rates.

    Every row has a chance. A file is read a chunk at a time, so it can be of any size.
    Here `positive` names the values of `y_pred` that mean flagged. Once the rows are labelled,
    pass `weights="weight"` and
    `strata="stratum"` to `audit`, and its rates are those of the whole log.

    Returns
    -------
    SampleResult

    Examples
    --------
    >>> import evenhand
    >>> log = {"town": ["north"] * 9000 + ["south"] * 1000, "flagged": ([1] + [0] * 19) * 500}
    >>> result = evenhand.sample(data=log, y_pred="flagged", groups="town", size=300)
    >>> result.rows.columns
    ['town', 'flagged', 'weight', 'stratum']
    >>> result.rows.height, round(result.weights.sum())
    (300, 10000)
    >>> result.groups["south"].fpr_margin < result.groups["south"].random_fpr_margin
    True
    """
    size, favour, seed = options["size"], options["favour"], as_seed(options["seed"])
    model = optional_model(options["model"], options)
    threshold, out = options["threshold"], options["out"]
    _check_options(size, favour, seed)
    refuse_clobbering([out], options["data"], options["terms"], options["model"])
    if out:
        check_writable_format(Path(out))
    handout = Handout.of(options)
    columns = {"y_pred": y_pred, "groups": groups, "scores": options["scores"]}
    spec = DataSpec.of(options, keeps_others=True, **columns)
    # Strata follow bands of scores as well as decisions, so the lowest tier serves them all.
    ((classifier, *_),) = classifiers_of(spec, model, threshold)
    spec.grouping.require()
    if spec.labelling.positive and not isinstance(classifier, DecisionColumn):
        message = f"{option('--positive')} goes with {option('--pred')}. Leave it out."
        refuse_inapplicable("--positive", message)
        classifier = replace(classifier, meanings=replace(classifier.meanings, flagged=()))
    with scratch_file(Path(out)) if out else tempfile.TemporaryFile() as scratch:
        log = count_log(spec, classifier, scratch)
        frame = SamplingFrame(log)
        plan = plan_sample(frame.cells, min(size, log.scored.rows), favour)
        picks = frame.draw(plan, seed)
    own = log.fetch(picks.positions)
    rows, renamed = beside(own, _design_columns(plan, picks), spec.name or "The data")
    *each, ungrouped, overall = forecasts(log.groups.names, frame.cells, plan, picks)
    found = {name: one for name, one in zip(log.groups.names, each, strict=True) if one.rows}
    warnings = [*log.warnings, *_decision_warnings(log, overall, threshold), *renamed]
    warnings += _size_warnings(size, favour, found, overall)
    added = rows.columns[-2], rows.columns[-1]
    rows, notes = handout.write_with_sample(rows, Path(out), spec, seed) if out else (rows, [])
    warnings += [*_label_warnings(rows), *notes]
    in_no_group = ungrouped if ungrouped.rows else None
    return SampleResult(
        rows, picks.positions, added, found, overall, in_no_group, (*warnings,), handout.files
    )


def _check_options(size: object, favour: str, seed: int) -> None:
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError(f"{option('--size')} is {size!r}. Pass a whole number of rows, 1 or more.")
    if favour not in FAVOURS:
        raise InputError(f'{option("--favour")} is "{favour}". Pass one of: {listing(FAVOURS)}.')
    if seed < 0:
        raise InputError(f"{option('--seed')} is {seed}. Pass 0 or more.")


def _design_columns(plan: Plan, picks: Picks) -> list[pl.Series]:
    """A spreadsheet saves about ten digits of a number, and takes "s01" for no number or date."""
    digits = max(2, len(str(len(plan.rows))))
    names = pl.Series("stratum", [f"s{at + 1:0{digits}}" for at in range(len(plan.rows))])
    weights = pl.Series("weight", [float(f"{weight:.9g}") for weight in plan.weights])
    return [weights.gather(picks.strata), names.gather(picks.strata)]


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


def _size_warnings(
    size: int, favour: str, groups: dict[str, Forecast], overall: Forecast
) -> list[str]:
    if size > overall.rows:
        return [
            f"The log has only {counted(overall.rows, 'row')}, fewer than the {size:,} asked for. "
            "All were taken, with a weight of 1."
        ]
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
