"""`evenhand.audit` and its result.

Starting up is much of an audit's time, so what only some audits use is imported then.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl
from rich.console import RenderableType

from evenhand.classifiers.calls import UnansweredError
from evenhand.data.predictions import Predictions
from evenhand.data.spec import TEXT, DataSpec
from evenhand.errors import InputError
from evenhand.parallel import on_ray
from evenhand.scan.classifiers import classifiers_of, optional_model
from evenhand.scan.result import Scan, gap_of
from evenhand.scan.scanner import scan
from evenhand.spelling import option
from evenhand.stats.agreement import VoteCheck, check_votes
from evenhand.stats.audit import Audit, measure
from evenhand.stats.next_steps import trend_steps
from evenhand.stats.sample_design import queue_warnings
from evenhand.workflows.audit.report import audit_view
from evenhand.workflows.options import AUDIT, AuditOptions
from evenhand.workflows.provenance import Provenance, digest_of
from evenhand.workflows.result import ReportedResult, rates_frame

if TYPE_CHECKING:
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


@AUDIT
def audit(
    y_true: Any = None, y_pred: Any = None, groups: Any = None, **options: Unpack[AuditOptions]
) -> "AuditResult | PoliciesResult":
    """Measure how a classifier treats each group, and look for the causes.

    Give the classifier as one of `y_pred`, `scores` and `model`, and the groups as one of
    `groups`, `members` and `infer`. A file is read a chunk at a time, so it can be of any size.
    With `policies`, causes are not looked for.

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
    model = optional_model(options["model"], options)
    spec = DataSpec.of(
        options, labels=y_true, groups=groups, y_pred=y_pred, scores=options["scores"]
    )
    classifiers = classifiers_of(spec, model, options["threshold"])
    # Texts cost far more to read than the other columns, so they are read only if of use.
    uses_texts = options["why"] or "texts" in spec.columns or model or spec.grouping.infer
    with on_ray(options["ray"]):
        scans = scan(spec, classifiers, with_texts=spec.has_texts and bool(uses_texts))
    audits = [_audited(each, len(scans)) for each in scans]
    if spec.policies:
        from evenhand.workflows.audit.policies import PoliciesResult

        labels = (each.label for each in spec.policies)
        return PoliciesResult.of(dict(zip(labels, audits, strict=True)))
    return _with_causes(audits[0], scans[0]) if options["why"] else audits[0]


def _audited(scanned: Scan, policies: int) -> AuditResult:
    (predictions,), (classifier,) = scanned.predictions, scanned.classifiers
    gap = gap_of(scanned.spec, predictions.scheme, predictions.groups)
    found = measure(predictions, gap, minority_is_fixed=bool(gap.minority)).warned(scanned.warnings)
    found = found if found.fault else found.warned(queue_warnings(found.overall, found.design))
    digest = digest_of(gap.table(predictions))
    return AuditResult(
        **vars(found),
        provenance=Provenance(scanned.spec.name, digest, classifier.describe()),
        predictions=predictions,
        sample=scanned.sample,
        votes=check_votes(predictions, found) if scanned.spec.labelling.votes else None,
        trend=_trend(scanned.dated, scanned.every, policies) if scanned.dated else None,
        unanswered=scanned.unanswered,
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


def _with_causes(result: AuditResult, scanned: Scan) -> AuditResult:
    spec, (classifier,) = scanned.spec, scanned.classifiers
    if not result.sample:
        unread = f'No texts could be read from a column "{spec.text}".'
        return result if spec.text == TEXT else result.warned([unread])
    from evenhand.workflows.audit.causes import diagnose

    try:
        why = diagnose(result.sample, classifier.scorer, spec.grouping.terms)
    except UnansweredError:
        why = diagnose(result.sample, None, spec.grouping.terms)
        result = result.warned([_UNPROBED])
    # A hosted model's count of calls takes in those of the search.
    return replace(
        result, why=why, provenance=replace(result.provenance, model=classifier.describe())
    )
