"""A classifier's answers as a log holds them: scores, labels, a judge's replies and failed calls.

A failed call leaves its row unanswered, as it would with a live model.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.arrays import Bools, Floats
from evenhand.classifiers.verdicts import CONTROVERSIAL, EMPTY, SAFE, UNREADABLE, read_verdict
from evenhand.data.labels import filled, is_no_label, truth_values
from evenhand.data.meanings import Meanings, Places, places_of, yes_or_no
from evenhand.errors import InputError, listing
from evenhand.io.table import Column, is_null
from evenhand.spelling import option

FAILED = "failed"

_FAILURE = re.compile(
    r"[\[(<#]?(?:(?:\w+[-_ ])?(?:error|exception)|\w+(?-i:Error|Exception)|"
    r"err|fail(?:ed|ure)|time[d_ -]*out|expired"
    r"|rate[-_ ]?limit(?:ed)?|refused)(?:[\])>!.]|:.*|[-_ ]\d+.*)?"
    r"|(?:HTTP )?[45]\d\d:? [a-z]{2,}[a-z ]*",
    re.IGNORECASE | re.DOTALL,
)
# What is too much like a sentence to be the name of a class.
_PROSE = re.compile(r".{100,}|(?:\{\s*\"|<think>|```).*|.*\s.*[.!?]", re.DOTALL)
_LEAST_MARK = 999
_DIGITS = r"^\s*[-+−]?[.,]?\d[\d.,]*\s*%?\s*$"


def score_failures(column: Column, meanings: Meanings) -> pl.Series | None:
    """Why each row has no score, or null. None if every row has one."""
    if column.values.dtype == pl.Object:
        # Some logs put the error's object where the score would be.
        objects = [FAILED if isinstance(x, dict) and "error" in x else x for x in column.values]
        column = replace(column, values=pl.Series(column.values.name, objects, pl.Object))
    cells = column.categories()
    numbers = cells if cells.dtype.is_numeric() or cells.dtype == pl.Boolean else column.strings()
    numbers = numbers.cast(pl.Float64, strict=False)
    if not (meanings.missing or numbers.has_nulls() or numbers.is_nan().any()):
        return None
    # A 9 that marks a missing label is still a score.
    named = pl.Series([*map(str, meanings.missing)], dtype=pl.String).cast(pl.Float64, strict=False)
    marks = named.filter((named < 0) | (named >= _LEAST_MARK))
    cells, is_missing = column.strings(), numbers.is_in(marks.implode()).fill_null(False)
    is_number = (numbers.is_finite() | cells.str.contains(_DIGITS)).fill_null(False)
    # Scores may all differ, so only the other cells are looked at one by one.
    return _failures(cells.set(is_number & ~is_missing, "0.5"), meanings, are_scores=True)


def decision_failures(
    column: Column, meanings: Meanings, is_label: Callable[[str], bool]
) -> pl.Series | None:
    """Why each row has no decision, or null. None if every row has one.

    `is_label` is asked only about cells that look like failures, as a class named "Error" does.
    """
    if not (meanings.missing or column.values.has_nulls()) and _are_plain(column.values):
        return None
    cells = column.with_lists_as_text().strings()
    if (reasons := _failures(cells, meanings, are_scores=False)) is None:
        return None
    suspects = cells.filter(reasons.is_not_null()).drop_nulls().unique()
    classes = [each for each in suspects if not meanings.is_gap(each) and is_label(each)]
    reasons = reasons.set(cells.is_in(classes).fill_null(False), None)
    return reasons if reasons.count() else None


def logged_decisions(column: Column, meanings: Meanings) -> pl.Series:
    """Each row's decision, with a long reply cut down to its verdict and a list to one label."""
    if meanings.is_harmless(""):
        cells = column.with_lists_as_text().strings().fill_null("")
        column = replace(column, values=cells.replace("", "no"))
    if _are_plain(column.values):
        return column.values

    def decision(cell: str) -> str:
        is_reply = ("\n" in cell or _PROSE.fullmatch(cell)) and not meanings.is_class(cell)
        verdict = read_verdict(cell).meaning if is_reply else None
        return verdict or (meanings.one_label(cell, column.title) if meanings.flagged else cell)

    return column.with_lists_as_text().respelled(decision).categories()


def says_yes(decisions: Sequence[str], meanings: Meanings) -> list[bool | None]:
    """For each of a column's distinct decisions. None for one that is no verdict, and not named."""

    def alone(decision: str) -> bool | None:
        if meanings.is_class(decision):
            return meanings.is_flagged(decision)
        if truths := truth_values([decision]):
            return truths[0]
        verdict = read_verdict(decision).meaning
        return None if verdict is None else verdict != SAFE and not meanings.is_harmless(verdict)

    return [*(truth_values(decisions) or map(alone, decisions))]


def flags_without_labels(decisions: Column, meanings: Meanings) -> tuple[Bools, Places]:
    """Whether each row is flagged, where no column of labels gives the decisions a meaning.

    Any decision that is neither flagged nor a verdict counts as harmless. The caller must check
    those, so they come back too, among the others that are no judge's reply.
    """
    spellings, codes = filled(decisions)
    truths = says_yes(spellings, meanings)
    if None in truths and not meanings.flagged:
        raise InputError(
            f"{decisions.title} holds the predictions {listing(spellings)}. Name the ones that "
            f"mean flagged with {option('--positive')} or, if they are scores, pass the column as "
            f"{option('--score')}. Name any that means no answer with {option('--missing')}."
        )
    # Where the user named one of the numbers, 1 is only a class.
    plain = [each for each in spellings if each.isdigit() or yes_or_no(each) is not None]
    classes = plain if any(map(meanings.is_flagged, plain)) else []
    pairs = list(zip(spellings, truths, strict=True))
    flags = [meanings.is_flagged(each) if each in classes else bool(truth) for each, truth in pairs]
    replies = [each for each, truth in pairs if truth is not None and read_verdict(each).meaning]
    places = {
        each: at
        for each, at in places_of(decisions).items()
        if each in plain or each not in replies
    }
    return np.array(flags)[codes], places


def verdicts_as_scores(column: Column, meanings: Meanings) -> Column:
    """A column of yes and no, or of a judge's replies, as 1 and 0. Any other is left as it is."""
    cells = column.values
    if cells.dtype != pl.String:
        return column
    words = cells.filter(cells.cast(pl.Float64, strict=False).is_null())
    if words.head(1).str.contains(_DIGITS).all():
        return column
    spellings, codes = column.distinct()
    if None in (truths := says_yes(spellings, meanings)):
        return column
    return replace(column, values=pl.Series(cells.name, [*truths, None])[codes])


def proxy_scores(column: Column, meanings: Meanings) -> Floats:
    """A proxy's answers as numbers, with NaN where its call failed or its reply is unreadable.

    Scores stay as they are. A yes is 1, a no is 0, and "controversial" lies between them.
    """

    def as_number(cell: str) -> str | None:
        if meanings.is_class(cell):
            return str(int(meanings.is_flagged(cell)))
        if (truth := yes_or_no(cell)) is not None:
            return str(int(truth))
        if verdict := read_verdict(cell).meaning:
            return {SAFE: "0", CONTROVERSIAL: "0.5"}.get(verdict, "1")
        if not meanings.flagged:
            return None
        # As among the labels, a class that was not named as flagged is harmless.
        return str(int(meanings.is_flagged(meanings.one_label(cell, column.title))))

    scores, failures = np.full(len(column), np.nan), score_failures(column, meanings)
    is_open = np.ones(len(column), dtype=bool) if failures is None else failures.is_null()
    answered = np.flatnonzero(is_open)
    answers = column.take(answered)
    is_word = np.zeros(len(answers), dtype=bool)
    if not (answers.values.dtype.is_numeric() or answers.values.dtype == pl.Boolean):
        cells = answers.strings()
        is_number = cells.cast(pl.Float64, strict=False).is_not_null() | cells.str.contains(_DIGITS)
        is_word = ~is_number.to_numpy()
        scores[answered[is_word]] = (
            answers.take(np.flatnonzero(is_word)).respelled(as_number).numbers()
        )
    scores[answered[~is_word]] = answers.take(np.flatnonzero(~is_word)).numbers()
    return np.where(np.isfinite(scores), scores, np.nan)


def _are_plain(decisions: pl.Series) -> bool:
    """A quick test for the commonest logs, which hold nothing but numbers or 0 and 1."""
    if decisions.dtype == pl.String:
        return bool(((decisions == "0") | (decisions == "1")).all())
    if decisions.dtype.is_float():
        return not decisions.is_nan().any()
    return decisions.dtype.is_integer() or decisions.dtype == pl.Boolean


def _failures(cells: pl.Series, meanings: Meanings, are_scores: bool) -> pl.Series | None:
    def failure(cell: str) -> str | None:
        if meanings.is_class(cell) and (cell or not are_scores):
            return None
        if meanings.is_missing(cell) or _FAILURE.fullmatch(cell):
            return FAILED
        # As decisions, "unknown" and "None" may be classes.
        if is_null(cell) or (are_scores and (is_no_label(cell) or cell == "None")):
            return EMPTY
        reason = read_verdict(cell).failure
        return None if reason == UNREADABLE and not _PROSE.fullmatch(cell) else reason

    cells = cells.fill_null("")
    distinct = cells.unique()
    reasons = pl.Series([failure(cell.strip()) for cell in distinct], dtype=pl.String)
    return cells.replace_strict(distinct, reasons) if reasons.count() else None
