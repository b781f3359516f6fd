"""Whether a log really has no labels, or has them under a name that the user did not give.

An audit without labels answers far less, so a log with labels must not get one by accident.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats
from evenhand.classifiers.classifier import Classifier, DecisionColumn, ScoreColumn
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.design import SAMPLE_COLUMNS
from evenhand.data.labelling import LABEL, NoLabelsError
from evenhand.data.labels import LabelScheme, is_no_label, label_key, truth_values
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, listing, shorten
from evenhand.io.reader import Wanted
from evenhand.io.table import Column, Table, name_key
from evenhand.scan.classifiers import policy_labels
from evenhand.spelling import option

_ABUSE = r"\w*(?:toxic|abus|hate|offens|harass|insult|spam|harm|violat|obscen|threat|unsafe)\w*"
# These five are searched for in a column's name, as words with spaces between them.
_LABEL_NAME = re.compile(r"label(?:s|l?ed)?\b|\b(?:gold|\w*truth|annotations?|y true)\b")
_PERSON_NAME = re.compile(
    r"\b(?:human|manual|true|actual|should|correct|expected|mod"
    r"|(?:moderator|reviewer|annotator)\w*)\b"
)
_DOUBTFUL_NAME = re.compile(rf"\b(?:{_ABUSE}|target|class|verdict|votes?|y)\b")
_MODEL_NAME = re.compile(
    r"\b(?:pred\w*|scores?|prob\w*|flag\w*|decisions?|action\w*|model|auto\w*|removed|blocked)\b"
)
_METADATA_NAME = re.compile(
    r"^has\b|\b(?:reply|retweet|repost|quote|thread|edited|pinned|verified|premium|anonymous|mobile"
    r"|public|private|new|first|bot)\b"
)
_HARMLESS_CELL = re.compile(r"ok(?:ay)?|fine|safe|clean|normal|neutral|neither|benign|no[nt]?\b.*")
_MOST_CLASSES, _MOST_GRADES = 20, 5
_LEAST_UNANIMOUS = 0.2
"""Of shares of votes, this many are exactly 0. A model's scores seldom are."""
_LEAST_CORRELATION = 0.2
_MOST_SCORED = 1000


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
    if spec.labelling.is_named:
        raise error
    unlabelled, switch = spec.without_labels(lambda flag: str(error)), option("--unlabelled", True)
    if not spec.has_table:
        return unlabelled
    rows = _first_rows(spec, data, classifiers)
    if any(map(rows.has, policy_labels(spec, classifiers))):
        raise error
    if not (found := _columns_like_labels(spec, rows, classifiers)):
        return unlabelled
    columns = listing((f'"{shorten(name)}"' for name in found), 5)
    alike = f"{columns} {'looks' if len(found) == 1 else 'look'} like labels"
    without = f"If there are no labels, pass {switch} for flag rates alone."
    if spec.policies:
        raise InputError(f"{error} {alike}. {without}")
    lacks = "has the classifier's output in" if rows.has(LABEL) else "has no column"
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
    by_name, in_doubt = [], {}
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
        elif is_verdict or (is_yes_or_no and len(cells) > 1 and not _METADATA_NAME.search(words)):
            in_doubt[name] = is_verdict
    if not in_doubt:
        return by_name
    if any(isinstance(each, ModelClassifier) for each in classifiers):
        rows = rows.take(np.arange(0, len(rows), math.ceil(len(rows) / _MOST_SCORED)))
    outputs = [_outputs(each, rows) for each in classifiers]
    return by_name + [
        name
        for name, is_verdict in in_doubt.items()
        if _may_be_judgements(
            rows.column(name, "--label").with_lists_as_text(), is_verdict, outputs
        )
    ]


def _cells(column: Column) -> list[str]:
    """The distinct values, up to a few more than labels could have."""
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
    column: Column, is_verdict: bool, outputs: Sequence[tuple[Floats, Bools] | None]
) -> bool:
    """Not if it is the classifier's own decision, nor a yes or no that has nothing to do with it.

    Labels agree with a working classifier often, but not always. Beside one whose `outputs` are
    not known yet, any such column may be labels.
    """
    spellings, codes = column.distinct()
    known = [at for at, each in enumerate(spellings) if not is_no_label(each)]
    scheme = LabelScheme.of(spellings[at] for at in known)
    says_yes = np.isin(codes, [at for at in known if spellings[at] in scheme.positive])
    if is_verdict:
        says_yes = ~np.isin(codes, [at for at in known if _HARMLESS_CELL.match(spellings[at])])
    is_related = False
    for each in outputs:
        if each is None:
            return True
        kept = np.isin(codes, known) & ~np.isnan(each[0])
        yes, values, flags = says_yes[kept], each[0][kept], each[1][kept]
        if len(set(yes.tolist())) < 2 or len(set(flags.tolist())) < 2:
            return True
        if kept.all() and values[yes].min() > values[~yes].max():
            return False
        noise = 2 / np.sqrt(len(yes))
        is_related |= bool(abs(np.corrcoef(yes, flags)[0, 1]) + noise >= _LEAST_CORRELATION)
    return is_verdict or is_related


def _outputs(classifier: Classifier, rows: Table) -> tuple[Floats, Bools] | None:
    """Its scores and its flags. None if they would have to be paid for, or are unknown words."""
    if isinstance(classifier, ScoreColumn | DecisionColumn):
        scores = _logged(classifier, rows)
        return None if scores is None else (scores, scores > (classifier.applied_threshold or 0))
    assert isinstance(classifier, ModelClassifier)
    if classifier.remote or not classifier.handle.model.scheme.positive:
        return None
    found = classifier.unlabelled_outputs(rows)
    assert found.scores is not None
    return found.scores.to_numpy(), found.decisions.to_numpy()


def _logged(classifier: ScoreColumn | DecisionColumn, rows: Table) -> Floats | None:
    """A column's scores, or its decisions as 0 and 1."""
    if not rows.has(classifier.column):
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
