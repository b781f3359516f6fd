"""Whether a log really has no labels, or has them under a name that the user did not give.

An audit without labels answers far less, so a log with labels must not get one by accident.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.arrays import Floats
from evenhand.classifiers.classifier import Classifier, DecisionColumn, ScoreColumn
from evenhand.data.design import SAMPLE_COLUMNS
from evenhand.data.labelling import LABEL, BlankLabelsError, NoLabelsError
from evenhand.data.labels import LabelScheme, is_no_label, label_key, truth_values
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, listing, shorten
from evenhand.io.reader import Wanted
from evenhand.io.table import Column, Table, name_key
from evenhand.scan.classifiers import policy_labels
from evenhand.spelling import option

_ABUSE = r"\w*(?:toxic|abus|hate|offens|harass|insult|spam|harm|violat|obscen|threat|unsafe)\w*"
# These four are searched for in a column's name, as words with spaces between them.
_LABEL_NAME = re.compile(r"label(?:s|l?ed)?\b|\b(?:gold|\w*truth|annotations?|y true)\b")
_PERSON_NAME = re.compile(r"\b(?:human|manual|true|actual|(?:moderator|reviewer|annotator)\w*)\b")
_DOUBTFUL_NAME = re.compile(rf"\b(?:{_ABUSE}|target|class|verdict|votes?|y)\b")
_MODEL_NAME = re.compile(
    r"\b(?:pred\w*|scores?|prob\w*|flag\w*|decisions?|action\w*|model|auto\w*|removed|blocked)\b"
)
_HARMLESS_CELL = re.compile(r"ok(?:ay)?|fine|safe|clean|normal|neutral|neither|benign|no[nt]?\b.*")
_MOST_CLASSES, _MOST_GRADES = 20, 5
_LEAST_UNANIMOUS = 0.2
"""Of shares of votes, this many are exactly 0. A model's scores seldom are."""
_LEAST_CORRELATION = 0.2


def on_request(spec: DataSpec) -> DataSpec:
    """The rows without their labels, for a user who said that there are none."""
    switch = option("--unlabelled", True)
    return spec.without_labels(
        lambda flag: f"{switch} reads no labels. Leave it out, or leave out {option(flag)}."
    )


def after_finding_none(
    error: NoLabelsError, spec: DataSpec, data: Any, classifiers: Sequence[Classifier]
) -> DataSpec:
    """The rows without labels, unless the options or the columns suggest that they have some.

    `error` is what reading the labels gave, and `data` is as the user passed it.
    """
    is_blank, switch = isinstance(error, BlankLabelsError), option("--unlabelled", True)
    if spec.labelling.is_named and is_blank:
        raise InputError(f"{error} Or, for flag rates alone, pass {switch} and name no labels.")
    if spec.labelling.is_named:
        raise error
    if is_blank:
        # None of a partly labelled log may have a label yet.
        spec = replace(spec, design=replace(spec.design, partly_labelled=False))
    unlabelled = spec.without_labels(lambda flag: str(error))
    if not spec.has_table:
        return unlabelled
    rows, named = _first_rows(spec, data, classifiers), policy_labels(spec, classifiers)
    if any(rows.has(name) and _cells(rows.column(name, "--policy")) for name in named):
        raise error
    if not (found := _columns_like_labels(spec, rows, classifiers)):
        return unlabelled
    columns = listing((f'"{shorten(name)}"' for name in found), 5)
    alike = f"{columns} {'looks' if len(found) == 1 else 'look'} like labels"
    without = f"If there are no labels, pass {switch} for flag rates alone."
    if spec.policies:
        raise InputError(f"{error} {alike}. {without}")
    lacks = "has no labels in" if is_blank else "has no column"
    raise InputError(
        f'{rows.title} {lacks} "{LABEL}", but {alike}. To audit with them, pass '
        f"{option('--label', found[0])}. {without}"
    )


def _first_rows(spec: DataSpec, data: Any, classifiers: Sequence[Classifier]) -> Table:
    """With every column. Of a frame, a spec keeps only those that an option names."""
    whole = spec if spec.name else DataSpec.at(data)
    known = [spec.text, *spec.grouping.columns, *(each.column for each in classifiers)]
    rows = next(filter(len, whole.chunks(Wanted((), known))))
    if isinstance(spec.origin, Table):
        own = spec.origin.frame.select(name for name in known[-1:] if name in spec.origin.frame)
        return replace(rows, frame=rows.frame.with_columns(own))
    return rows


def _columns_like_labels(
    spec: DataSpec, rows: Table, classifiers: Sequence[Classifier]
) -> list[str]:
    """Those that no option names. The ones that their names give away come first."""
    used = [spec.text, *spec.columns.values(), *spec.grouping.columns, *SAMPLE_COLUMNS]
    keys = {name_key(name) for name in (*used, *(each.column for each in classifiers))}
    by_name, by_cells = [], []
    for name in rows.frame.columns:
        words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        is_by_people = bool(_PERSON_NAME.search(words))
        if name_key(name) in keys or (_MODEL_NAME.search(words) and not is_by_people):
            continue
        column = rows.column(name, "--label").with_lists_as_text()
        if not (cells := _cells(column)):
            continue
        is_verdict = len(cells) <= _MOST_CLASSES and _are_verdicts(cells)
        is_yes_or_no = len(cells) <= _MOST_CLASSES and truth_values(cells) is not None
        if _LABEL_NAME.search(words) and (len(cells) <= _MOST_CLASSES or _are_ratings(column)):
            by_name.append(name)
        elif is_by_people or _DOUBTFUL_NAME.search(words):
            is_named_id = words.endswith((" id", " count"))
            is_rating = not is_named_id and _are_ratings(column)
            by_name += [name] * (is_yes_or_no or is_verdict or is_rating)
        elif is_verdict or (is_yes_or_no and len(cells) > 1):
            by_cells += [name] * _may_be_judgements(column, is_verdict, rows, classifiers)
    return [*by_name, *by_cells]


def _cells(column: Column) -> list[str]:
    """The distinct values, up to a few more than labels could have."""
    if column.values.dtype.is_nested():
        column = column.with_lists_as_text()
    try:
        cells = column.strings().drop_nulls().unique(maintain_order=True).head(5 * _MOST_CLASSES)
    except InputError:
        return []
    return [*{label_key(cell): None for cell in cells if cell.strip() and not is_no_label(cell)}]


def _are_verdicts(cells: Sequence[str]) -> bool:
    """Whether they are words for abuse beside a word for none, such as "toxic" and "ok"."""
    harmless = [cell for cell in cells if _HARMLESS_CELL.fullmatch(cell.replace("_", " "))]
    return bool(harmless) and any(re.search(_ABUSE, cell) for cell in cells if cell not in harmless)


def _are_ratings(column: Column) -> bool:
    """Whether they are a few numbered classes, or shares of votes."""
    if (numbers := _numbers(column)) is None:
        return False
    numbers = numbers[~np.isnan(numbers)]
    are_shares = bool(((numbers >= 0) & (numbers <= 1)).all())
    is_often_zero = bool((numbers == 0).mean() >= _LEAST_UNANIMOUS)
    return len(np.unique(numbers)) <= _MOST_GRADES or (are_shares and is_often_zero)


def _may_be_judgements(
    column: Column, is_verdict: bool, rows: Table, classifiers: Sequence[Classifier]
) -> bool:
    """Not if it is the classifier's own decision, nor a yes or no that has nothing to do with it.

    Labels agree with a working classifier often, but not always. A model's outputs are not known
    yet, so beside a model any such column may be labels.
    """
    spellings, codes = column.distinct()
    known = [at for at, each in enumerate(spellings) if not is_no_label(each)]
    scheme = LabelScheme.of(spellings[at] for at in known)
    says_yes = np.isin(codes, [at for at in known if spellings[at] in scheme.positive])
    if is_verdict:
        says_yes = ~np.isin(codes, [at for at in known if _HARMLESS_CELL.match(spellings[at])])
    is_related = False
    for classifier in classifiers:
        if (outputs := _outputs(classifier, rows)) is None:
            return True
        kept = np.isin(codes, known) & ~np.isnan(outputs)
        yes, values = says_yes[kept], outputs[kept]
        flags = values > (classifier.applied_threshold or 0)
        if len(set(yes.tolist())) < 2 or len(set(flags.tolist())) < 2:
            return True
        if kept.all() and values[yes].min() > values[~yes].max():
            return False
        noise = 2 / np.sqrt(len(yes))
        is_related |= bool(abs(np.corrcoef(yes, flags)[0, 1]) + noise >= _LEAST_CORRELATION)
    return is_verdict or is_related


def _outputs(classifier: Classifier, rows: Table) -> Floats | None:
    """A column's scores, or its decisions as 0 and 1. None for a model, or for other words."""
    if not (isinstance(classifier, ScoreColumn | DecisionColumn) and rows.has(classifier.column)):
        return None
    column = rows.column(classifier.column, classifier.flag)
    if (numbers := _numbers(column)) is not None:
        return numbers
    spellings, codes = column.with_lists_as_text().distinct()
    truths = truth_values(spellings)
    return None if truths is None else np.array([*truths, np.nan])[codes]


def _numbers(column: Column) -> Floats | None:
    try:
        return column.numbers()
    except InputError:
        return None
