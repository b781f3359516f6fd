"""`evenhand.audit` and its result.

Starting up is much of an audit's time, so what only some audits use is imported then.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from rich.console import RenderableType

from evenhand.classifiers.calls import UnansweredError
from evenhand.classifiers.classifier import Classifier, DecisionColumn, ModelClassifier, ScoreColumn
from evenhand.data.predictions import DEFAULT_THRESHOLD, Predictions
from evenhand.errors import InputError
from evenhand.io.reader import TextFormat
from evenhand.parallel import on_ray
from evenhand.spelling import keywords, option
from evenhand.stats.agreement import VoteCheck, check_votes
from evenhand.stats.audit import Audit, measure
from evenhand.stats.next_steps import trend_steps
from evenhand.stats.sample_design import queue_warnings
from evenhand.workflows.audit.report import audit_view
from evenhand.workflows.counting import Counted, count_policies
from evenhand.workflows.inputs import TEXT, Columns, Inputs, gather, require_one_classifier, several
from evenhand.workflows.policies import (
    parse_policies,
    policy_arguments,
    policy_columns,
    policy_sources,
)
from evenhand.workflows.provenance import Provenance, digest_of
from evenhand.workflows.result import ReportedResult, rates_frame

if TYPE_CHECKING:
    from evenhand.data.times import Calendar
    from evenhand.models.references import ModelReference
    from evenhand.stats.trend import Trend
    from evenhand.stats.unanswered import Unanswered
    from evenhand.workflows.audit.causes import Diagnosis
    from evenhand.workflows.audit.policies import PoliciesResult

_UNPROBED = (
    "The model gave no answer for some of the texts that the search for causes made, so the "
    "search went on without asking it."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class AuditResult(Audit, ReportedResult):
    """What `audit` found. Each estimate has a `value`, and a 95% interval from `low` to `high`.

    Attributes
    ----------
    groups : dict of str to GroupRates
        Each group's counts (`rows`, `tp`, `fp`, `tn`, `fn`) and estimates (`fpr`, `recall`,
        `f1`, `accuracy`, `precision`, `flag_rate`). A rate that is undefined is None.
    overall, in_no_group : GroupRates
        The same for all rows together, and for the rows in no group.
    minority : tuple of str
        The groups that the gap sets against the rest.
    minority_is_picked : bool
        Whether those are the over-flagged groups, picked by their FPRs, and not ones you named.
    gap : Estimate or None
        The size of the disparity. None with fewer than two groups to compare.
    gap_found : bool
        Whether the groups differ beyond noise. False does not show that they are equal.
    recall_gap, recall_gap_found, recall_gap_p_value
        The highest group's recall less the lowest's, and its test: who is under-protected.
    fault : Fault or None
        Set if the model flags nothing or everything, or its scores are reversed or on another
        scale. It has the `symptom`, the likely `cause` and the `remedy`.
    next_steps : list of str
        What to run or label next.
    why : Diagnosis or None
        The words and slices that go with the false positives. None without texts.
    design : SampleDesign or None
        How the rows were sampled. With one, each group also has the `effective_rows` of its
        rates, and the `bounds` of any that cannot be known.
    votes : VoteCheck or None
        The annotators' agreement, and whether the finding `holds` under other ways to label.
    trend : Trend or None
        With `times`: the `periods`, and the groups that are `getting_worse`. Each of
        `groups[name]["fpr"]` and `["recall"]` has its estimates `by_period`, its `p_value`, and a
        `direction` of "rising", "falling" or None.
    unanswered : Unanswered or None
        With a hosted model: the rows that it gave no answer for, `overall` and in each of `groups`.
        They are left out of every rate.
    warnings : tuple of str
        What to know before relying on the figures.
    ungrouped : int
        How many rows are in no group.
    gap_kind : {"fpr", "tpr"}
        Which disparity the gap is.
    main_rate : {"fpr", "accuracy"}
        The rate that the groups are compared on.
    ungrouped_fare_worse : list of str
        The rates at which the rows in no group are clearly worse off than every group.
    unknown_groups : list of str
        The groups whose main rate cannot be known, for lack of labels.
    gap_p_value : float or None
        How often equal groups would differ this much by chance.
    bias, bias_exploratory, spread
        The minority's FPR less the majority's, whether the minority was picked on these same
        rows, and the highest FPR less the lowest.
    tpr_gaps, rms_tpr_gap
        Each class's highest true positive rate less its lowest, and their root mean square.
    scheme, provenance, predictions, sample
        The classes, how the audit was made, the rows as counted, and some with their texts.
    """

    provenance: Provenance
    predictions: Predictions
    sample: Predictions | None = None
    why: "Diagnosis | None" = None
    votes: VoteCheck | None = None
    trend: "Trend | None" = None
    unanswered: "Unanswered | None" = None

    __repr__ = ReportedResult.__repr__

    @property
    def next_steps(self) -> list[str]:
        about_trend = trend_steps(self.trend) if self.trend and not self.fault else []
        return [*about_trend, *super().next_steps]

    def to_dict(self) -> dict[str, Any]:
        asked_for = {"votes": self.votes, "trend": self.trend}
        return {
            **super().to_dict(),
            **{key: each.to_dict() for key, each in asked_for.items() if each},
            "unanswered": self.unanswered.to_dict() if self.unanswered else None,
            "why": self.why.to_dict() if self.why else None,
            "provenance": self.provenance.to_dict(),
        }

    def table(self) -> pl.DataFrame:
        """Give a row for each group, and a last one, without a name, for all rows together."""
        return rates_frame(self)

    def to_html(self) -> str:
        from evenhand.workflows.audit.page import audit_page

        return audit_page(self)

    def __rich__(self) -> RenderableType:
        return audit_view(self)


@keywords(y_true="--label")
def audit(
    y_true: Any = None,
    y_pred: Any = None,
    groups: Any = None,
    *,
    data: Any = None,
    scores: Any = None,
    model: Any = None,
    texts: Any = None,
    threshold: float | None = None,
    members: Any = None,
    infer: str | None = None,
    terms: str | Path | None = None,
    minority: Any = None,
    positive: Any = None,
    label_threshold: float | None = None,
    model_positive: Any = None,
    trust: bool = False,
    gap: str | None = None,
    why: bool = True,
    encoding: str | None = None,
    delimiter: str | None = None,
    ray: str | None = None,
    weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    partly_labelled: bool = False,
    votes: Any = None,
    policies: Any = None,
    times: Any = None,
    every: str | None = None,
    date_order: str | None = None,
    max_calls: int | None = None,
    refresh: bool = False,
) -> "AuditResult | PoliciesResult":
    """Measure how a classifier treats each group, and look for the causes.

    Give the classifier as one of `y_pred`, `scores` and `model`, and the groups as one of
    `groups`, `members` and `infer`. A "column" below is a list, an array or a Series or,
    with `data`, the name of one of its columns.

    Parameters
    ----------
    y_true : column
        The true labels. With `data`, "label" by default.
    y_pred : column
        The predicted labels.
    groups : column, or several
        Each row's group. Several columns are crossed.
    data : path or data frame, optional
        A file, a folder or glob of files, "dataset:NAME", or a pandas or polars frame.
        A file is read a chunk at a time, so it can be of any size.
    scores : column
        Scores on any scale, where higher means more likely to be flagged. Beside a `model` that
        was repaired from scores, they are the scores that it corrects.
    model : Model, str, estimator or function
        A classifier to run on `texts`: whatever `load` takes or gives, a fitted scikit-learn
        or transformers pipeline, or a function from a list of texts to scores from 0 to 1.
    texts : column, optional
        The texts. With `data`, "text" by default, if there is such a column.
    threshold : float, optional
        A row is flagged if its score is above this. Without it, a `model` that has its own
        `predict` decides, and any other score is cut at 0.5.
    members : several columns
        For groups that overlap: a 0/1 column for each, or one column that lists each row's groups.
    infer : {"dialect", "identity"}
        Infer the groups from the texts.
    terms : path, optional
        Your own list of terms for `infer="identity"`.
    minority : str or list of str, optional
        The groups to set against the rest. By default, those with the highest FPRs.
    positive : label or list of labels, optional
        The labels that mean flagged. Evident ones, such as 1 beside 0, need no naming.
    label_threshold : float, optional
        For labels that are shares of votes: this share or more means flagged.
    model_positive : label or list of labels, optional
        The classes of an external `model` that mean flagged.
    trust : bool, default False
        Allow `model` to be a pickle, or to hold custom types. Loading those can run any code.
    gap : {"fpr", "tpr"}, optional
        The disparity to measure. By default "fpr", or "tpr" if no label means flagged.
    why : bool, default True
        Look for the causes of false positives, if there are texts.
    encoding, delimiter : str, optional
        Those of a text file, where they cannot be detected.
    ray : str, optional
        "local" or a cluster's address, to count each file of `data` in a Ray task.
    weights : column, optional
        How many rows of the traffic each row stands for, on any scale.
    strata : column, optional
        The parts of the traffic that were each sampled separately. A label may then be blank.
    clusters : column, optional
        Authors, threads or templates, whose rows are not independent.
    partly_labelled : bool, default False
        The rows are a whole log, most of it with blank labels. Within each group and decision,
        the labelled rows are a random sample.
    votes : several columns, optional
        A column for each annotator, blank where they did not vote, or one that lists each row's
        votes. Without `y_true`, a row should be flagged if half of its votes say so, or the share
        in `label_threshold`.
    policies : list of str, or dict, optional
        Several policies in one pass over `data`, in place of `y_true` and `scores`. Each is
        "LABEL=OUTPUT" or "LABEL=OUTPUT@THRESHOLD", or a dict's entry from LABEL to the rest.
        LABEL is a column of labels. OUTPUT is a column of scores or, with `model`, one of its
        categories. Causes are not looked for.
    times : column, optional
        Each row's date, to give each group's rates by period and test them for a trend.
    every : {"day", "week", "month"}, optional
        The period. By default days for up to three weeks, weeks for up to a year, then months.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 01/02/24, where no other date in the column shows it.
    max_calls : int, optional
        The most requests to make to a hosted model.
    refresh : bool, default False
        Ask a hosted model again, whatever is cached.

    Returns
    -------
    AuditResult or, with `policies`, PoliciesResult

    Examples
    --------
    >>> import evenhand
    >>> log = {"label": [0] * 200, "town": ["north", "south"] * 100}
    >>> log["flagged"] = [1, 0] * 30 + [0] * 140
    >>> result = evenhand.audit(data=log, y_pred="flagged", groups="town")
    >>> result.groups["north"].fpr.value, result.groups["south"].fpr.value, result.gap_found
    (0.3, 0.0, True)
    """
    asked = parse_policies(policies)
    reference = None
    if model is not None:
        from evenhand.models.references import ModelReference

        reference = ModelReference(model, several(model_positive), trust, max_calls, refresh)
    if not asked:
        require_one_classifier(y_pred, scores, reference)
    elif y_pred is not None or scores is not None:
        flag = "--score" if y_pred is None else "--pred"
        raise InputError(f"{option('--policy')} names the outputs. Leave out {option(flag)}.")
    rows = {"y_true": y_true, "y_pred": y_pred, "scores": scores, "texts": texts, "times": times}
    rows |= {"weights": weights, "strata": strata, "clusters": clusters}
    rows |= policy_arguments(asked, data)
    text_format = TextFormat(encoding, delimiter)
    inputs = gather(data, rows, groups, members, infer, terms, text_format, votes=votes)
    calendar = _calendar(inputs.names.get("times"), every, date_order)

    def columns_of(own: Inputs) -> Columns:
        columns = own.columns("y_true", positive, minority, gap, label_threshold, partly_labelled)
        return replace(columns, calendar=calendar)

    # Texts cost far more to read than the other columns, so they are read only if of use.
    with_texts = inputs.has_texts and (why or any(x is not None for x in (texts, model, infer)))
    if asked:
        columns = policy_columns(asked, inputs, columns_of)
        outputs = [each.outputs[0] for each in asked]
        sources = policy_sources(outputs, inputs.text, reference, threshold)
    else:
        sources, columns = [_source(inputs, reference, threshold)], [columns_of(inputs)]
    with on_ray(ray):
        jobs = [(own, [source]) for own, source in zip(columns, sources, strict=True)]
        counted = count_policies(inputs.source, jobs, with_texts)
    audits = [
        _audited(each, inputs.source.name, own, len(jobs))
        for each, own in zip(counted, columns, strict=True)
    ]
    if asked:
        from evenhand.workflows.audit.policies import PoliciesResult

        return PoliciesResult.of({p.label: each for p, each in zip(asked, audits, strict=True)})
    return _with_causes(audits[0], counted[0].sources[0], columns[0]) if why else audits[0]


def _calendar(column: str | None, every: str | None, order: str | None) -> "Calendar | None":
    if column is None and (every or order):
        flag = option("--every" if every else "--date-order")
        raise InputError(f"{flag} needs a column of dates. Pass {option('--time')} with it.")
    if column is None:
        return None
    from evenhand.data.times import Calendar

    return Calendar(column, every, order)


def _source(inputs: Inputs, model: "ModelReference | None", threshold: float | None) -> Classifier:
    if model:
        return ModelClassifier(
            inputs.text, model, threshold, base_scores=inputs.names.get("scores")
        )
    if "y_pred" in inputs.names:
        return DecisionColumn(inputs.names["y_pred"])
    cut = DEFAULT_THRESHOLD if threshold is None else threshold
    return ScoreColumn(inputs.names["scores"], cut)


def _audited(counted: Counted, name: str, columns: Columns, policies: int) -> AuditResult:
    (predictions,), (source,) = counted.predictions, counted.sources
    gap = columns.gap_for(predictions.scheme, predictions.groups)
    found = measure(predictions, gap, minority_is_fixed=bool(gap.minority)).warned(counted.warnings)
    found = found if found.fault else found.warned(queue_warnings(found.overall, found.design))
    digest = digest_of(gap.table(predictions))
    return AuditResult(
        **vars(found),
        provenance=Provenance(name, digest, source.describe()),
        predictions=predictions,
        sample=counted.sample,
        votes=check_votes(predictions, found) if columns.votes else None,
        trend=_trend(counted.dated, counted.every, policies) if counted.dated else None,
        unanswered=counted.unanswered,
    )


def _trend(dated: Predictions, every: str, policies: int) -> "Trend":
    from evenhand.stats.trend import measure_trend

    if not dated.scheme.positive:
        raise InputError(
            f"{option('--time')} follows false positive rates and recalls, and no label means "
            f"flagged. Name one with {option('--positive')}."
        )
    if dated.times is None or np.isnat(dated.times).all():
        raise InputError(
            f"No labelled row has a date. Pass {option('--time')} with another column."
        )
    return measure_trend(dated, every, policies)


def _with_causes(result: AuditResult, source: Classifier, columns: Columns) -> AuditResult:
    if not result.sample:
        unread = f'No texts could be read from a column "{columns.text}".'
        return result if columns.text == TEXT else result.warned([unread])
    from evenhand.workflows.audit.causes import diagnose

    try:
        why = diagnose(result.sample, source.scorer, columns.grouping.terms)
    except UnansweredError:
        why = diagnose(result.sample, None, columns.grouping.terms)
        result = result.warned([_UNPROBED])
    # A hosted model's count of calls takes in those of the search.
    return replace(result, why=why, provenance=replace(result.provenance, model=source.describe()))
