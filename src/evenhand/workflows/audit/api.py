"""`evenhand.audit`

Starting up is much of an audit's time, so what only some audits use is imported then.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from evenhand.classifiers.calls import UnansweredError
from evenhand.data.predictions import Predictions
from evenhand.data.spec import TEXT, DataSpec
from evenhand.data.thresholds import show_threshold
from evenhand.errors import InputError
from evenhand.parallel import on_ray
from evenhand.scan.classifiers import classifiers_of, optional_model
from evenhand.scan.result import Scan, gap_of
from evenhand.scan.scanner import scan
from evenhand.spelling import option
from evenhand.stats.agreement import check_votes
from evenhand.stats.audit import measure
from evenhand.stats.sample_design import queue_warnings
from evenhand.workflows.audit.result import AuditResult
from evenhand.workflows.options import AUDIT, AuditOptions
from evenhand.workflows.provenance import Provenance, digest_of

if TYPE_CHECKING:
    from evenhand.stats.trend import Trend
    from evenhand.workflows.audit.policies import PoliciesResult

_UNPROBED = (
    "The model gave no answer for some of the texts that the search for causes made, so the "
    "search went on without asking it."
)


@AUDIT
def audit(
    y_true: Any = None, y_pred: Any = None, groups: Any = None, **options: Unpack[AuditOptions]
) -> "AuditResult | PoliciesResult":
    """Measure how a classifier treats each group, and look for the causes.

    Give the classifier as one of `y_pred`, `scores` and `model`, and the groups as one of
    `groups`, `members` and `infer`. A file is read a chunk at a time, so it can be of any size.
    With several thresholds, causes are looked for at the lowest. With `policies`, they are not.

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
    audits = [
        _at_each_tier(tiers, len(scans), options["why"] and not spec.policies) for tiers in scans
    ]
    if not spec.policies:
        return audits[0]
    from evenhand.workflows.audit.policies import PoliciesResult

    labels = (each.label for each in spec.policies)
    return PoliciesResult.of(dict(zip(labels, audits, strict=True)))


def _at_each_tier(tiers: list[Scan], policies: int, with_causes: bool) -> AuditResult:
    lowest, *higher = (_audited(each, policies, is_lowest=each is tiers[0]) for each in tiers)
    lowest = _with_causes(lowest, tiers[0]) if with_causes else lowest
    if not higher:
        return lowest
    names = [show_threshold(each.predictions.threshold) for each in (lowest, *higher)]
    return replace(lowest, tiers=dict(zip(names, (lowest, *higher), strict=True)))


def _audited(scanned: Scan, policies: int, is_lowest: bool) -> AuditResult:
    (predictions,), (classifier,) = scanned.predictions, scanned.classifiers
    gap = gap_of(scanned.spec, predictions.scheme, predictions.groups)
    found = measure(predictions, gap, minority_is_fixed=bool(gap.minority)).warned(scanned.warnings)
    if found.fault and not is_lowest:
        # A high tier is meant to flag little. A fault of the model shows at the lowest one.
        kept = tuple(each for each in found.warnings if each != found.fault.warning)
        found = replace(found, fault=None, warnings=kept)
    found = found if found.fault else found.warned(queue_warnings(found.overall, found.design))
    digest = digest_of(gap.table(predictions))
    return AuditResult(
        **vars(found),
        provenance=Provenance(scanned.spec.name, digest, classifier.describe()),
        predictions=predictions,
        sample=scanned.sample,
        mistakes=scanned.mistakes[0],
        votes=check_votes(predictions, found) if scanned.spec.labelling.votes else None,
        trend=_trend(scanned.dated[0], scanned.every, policies) if scanned.dated else None,
        unanswered=scanned.unanswered,
        proxy=scanned.proxy,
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
