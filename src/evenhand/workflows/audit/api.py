"""`evenhand.audit`

Starting up is much of an audit's time, so what only some audits use is imported then.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from evenhand.classifiers.calls import UnansweredError
from evenhand.classifiers.classifier import Classifier
from evenhand.data.labelling import LABEL, NoLabelsError
from evenhand.data.predictions import Predictions
from evenhand.data.spec import TEXT, DataSpec
from evenhand.data.thresholds import show_threshold
from evenhand.errors import InputError
from evenhand.io.table import name_key
from evenhand.options import refuse_inapplicable
from evenhand.parallel import on_ray
from evenhand.scan.classifiers import Tiers, classifiers_of, optional_model, policy_labels
from evenhand.scan.result import Scan, gap_of
from evenhand.scan.scanner import scan
from evenhand.spelling import option
from evenhand.stats.agreement import check_votes
from evenhand.stats.audit import Audit, measure
from evenhand.stats.gaps import Gap
from evenhand.stats.languages import by_language
from evenhand.stats.sample_design import queue_warnings
from evenhand.workflows.audit.answer import FAULTLESS, is_faultless
from evenhand.workflows.audit.result import AuditResult
from evenhand.workflows.options import AUDIT, AuditOptions
from evenhand.workflows.provenance import Provenance, digest_of

if TYPE_CHECKING:
    from evenhand.stats.trend import Trend
    from evenhand.workflows.audit.policies import PoliciesResult

_Result = Callable[..., AuditResult]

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
    Rows without labels give flag rates alone, which are no error rates.

    Returns
    -------
    AuditResult or, with `policies`, PoliciesResult
        Without labels, whatever needs them is None. The audit then also has `flagged_more_often`,
        the groups whose flag rate is above everyone else's beyond noise, and the `sample_command`
        that picks rows to label.

    Examples
    --------
    >>> import evenhand
    >>> log = {"label": [0] * 200, "town": ["north", "south"] * 100}
    >>> log["flagged"] = [1, 0] * 30 + [0] * 140
    >>> result = evenhand.audit(data=log, y_pred="flagged", groups="town")
    >>> result.groups["north"].fpr.value, result.groups["south"].fpr.value, result.gap_found
    (0.3, 0.0, True)
    >>> result = evenhand.audit(y_pred=log["flagged"], groups=log["town"])
    >>> result.groups["north"].flag_rate.value, result.groups["north"].fpr, result.gap_found
    (0.3, None, None)
    """
    model = optional_model(options["model"], options)
    spec = DataSpec.of(
        options, labels=y_true, groups=groups, y_pred=y_pred, scores=options["scores"]
    )
    classifiers = classifiers_of(spec, model, options["threshold"])
    if options["swap"]:
        from evenhand.workflows.audit import swapping

        spec, classifiers, plan = swapping.planned(spec, classifiers, options["swap_texts"])
    elif options["swap_texts"] is not None:
        fix = f"Pass {option('--swap', True)} with it."
        refuse_inapplicable("--swap-texts", f"{option('--swap-texts')} caps the swaps. {fix}")
    with on_ray(options["ray"]):
        spec, scans = _scanned(spec, classifiers, options)
    result = _result_of(spec, scans, {**options, "y_pred": y_pred, "groups": groups})
    return swapping.add_swaps(result, plan, scans) if options["swap"] else result


def _result_of(
    spec: DataSpec, scans: list[list[Scan]], options: dict[str, Any]
) -> "AuditResult | PoliciesResult":
    if spec.labelling.is_absent:
        return _without_labels(spec, scans, options)
    with_causes = options["why"] and not spec.policies
    audits = [_at_each_tier(tiers, len(scans), with_causes) for tiers in scans]
    if not spec.policies:
        return audits[0]
    from evenhand.workflows.audit.policies import PoliciesResult

    labels = (each.label for each in spec.policies)
    return PoliciesResult.of(dict(zip(labels, audits, strict=True)))


def _scanned(
    spec: DataSpec, classifiers: list[Tiers], options: AuditOptions
) -> tuple[DataSpec, list[list[Scan]]]:
    """The scans, and the spec that they were made with, which says whether there are labels."""
    lowest = [tiers[0] for tiers in classifiers]
    # Texts cost far more to read than the other columns, so they are read only if of use.
    uses_texts = options["why"] or "texts" in spec.columns or spec.grouping.infer
    with_texts = spec.has_texts and bool(uses_texts or options["model"] is not None)
    if spec.is_pipe:
        # Its rows must be kept for a second try, without labels.
        spec = spec.rereadable([spec.text, *spec.labelling.names, *spec.columns.values()])
    missing = None
    if not options["unlabelled"] and (not spec.policies or policy_labels(spec, lowest)):
        try:
            _refuse_outputs_as_labels(spec, lowest[0])
            return spec, scan(spec, classifiers, with_texts=with_texts)
        except NoLabelsError as error:
            missing = error
    from evenhand.scan.unlabelled import after_finding_none, on_request

    spec = (
        after_finding_none(missing, spec, options["data"], lowest) if missing else on_request(spec)
    )
    return spec, scan(spec, classifiers, with_texts=with_texts)


def _refuse_outputs_as_labels(spec: DataSpec, classifier: Classifier) -> None:
    """Many a log keeps the model's own decision in a column named "label"."""
    if not (spec.policies or spec.labelling.is_named) and name_key(classifier.column) == LABEL:
        raise NoLabelsError(
            f'"{classifier.column}" is the classifier\'s own output, so it cannot be the true '
            f"labels too. Name another column with {option('--label')}."
        )


def _without_labels(
    spec: DataSpec, scans: list[list[Scan]], options: dict[str, Any]
) -> "AuditResult | PoliciesResult":
    from evenhand.workflows.audit import unlabelled

    audits = []
    for at, tiers in enumerate(scans):
        steps = unlabelled.how_to_get_labels(spec, tiers, at, options)
        result = partial(unlabelled.UnlabelledResult, **steps)
        audits.append(
            _at_each_tier([each.without_labels() for each in tiers], len(scans), False, result)
        )
    if not spec.policies:
        return audits[0]
    names = (each.label for each in spec.policies)
    return unlabelled.UnlabelledPoliciesResult.of(dict(zip(names, audits, strict=True)))


def _at_each_tier(
    tiers: list[Scan], policies: int, with_causes: bool, result: _Result = AuditResult
) -> AuditResult:
    lowest, *higher = (_audited(each, policies, each is tiers[0], result) for each in tiers)
    lowest = _with_causes(lowest, tiers[0]) if with_causes else lowest
    if not higher:
        return lowest
    names = [show_threshold(each.predictions.threshold) for each in (lowest, *higher)]
    by_name = dict(zip(names, (lowest, *higher), strict=True))
    languages = {
        language: replace(own, tiers={at: each.languages[language] for at, each in by_name.items()})
        for language, own in lowest.languages.items()
    }
    return replace(lowest, tiers=by_name, languages=languages)


def _audited(scanned: Scan, policies: int, is_lowest: bool, result: _Result) -> AuditResult:
    (predictions,), (classifier,) = scanned.predictions, scanned.classifiers
    gap = gap_of(scanned.spec, predictions.scheme, predictions.groups)
    found = measure(predictions, gap, minority_is_fixed=bool(gap.minority)).warned(scanned.warnings)
    found = found if is_lowest else _without_fault(found)
    found = found if found.fault else found.warned(queue_warnings(found.overall, found.design))
    found = found.warned([FAULTLESS] * is_faultless(found))
    audited = result(
        **vars(found),
        provenance=Provenance(scanned.spec.name, _digest(predictions, gap), classifier.describe()),
        predictions=predictions,
        sample=scanned.sample,
        mistakes=scanned.mistakes[0],
        votes=check_votes(predictions, found) if scanned.spec.labelling.votes else None,
        trend=_trend(scanned.dated[0], scanned.every, policies) if scanned.dated else None,
        unanswered=scanned.unanswered,
        proxy=scanned.proxy,
    )
    if predictions.languages is None:
        return audited
    parts = by_language(predictions)
    languages = {
        name: _in_language(audited, name, rows, gap, len(parts), is_lowest, result)
        for name, rows in parts.items()
    }
    return replace(audited, languages=languages)


def _in_language(
    whole: AuditResult,
    name: str,
    rows: Predictions,
    gap: Gap,
    languages: int,
    is_lowest: bool,
    result: _Result,
) -> AuditResult:
    """One language's audit. Its tests are those that the whole made, which allow for the others."""
    minority = tuple(each for each in gap.minority if each in rows.groups.names)
    gap = replace(gap, minority=minority if len(minority) < len(rows.groups.names) else ())
    found = measure(rows, gap, minority_is_fixed=bool(gap.minority))
    found = found if is_lowest else _without_fault(found)
    if rows.has_labels == whole.has_labels:
        contrasts = {rate: each.languages[name] for rate, each in whole.contrasts.items()}
        p_value = found.tpr_p_value and min(found.tpr_p_value * languages, 1.0)
        found = replace(found, contrasts=contrasts, tpr_p_value=p_value)
    else:
        from evenhand.workflows.audit.unlabelled import UnlabelledResult

        result = partial(UnlabelledResult, steps=("Label some of this language's rows.",))
    mistakes = whole.mistakes
    if mistakes and mistakes.languages is not None:
        mistakes = mistakes.take(np.flatnonzero(mistakes.languages.in_any([name])))
    provenance = replace(whole.provenance, data_sha256=_digest(rows, gap))
    return result(**vars(found), provenance=provenance, predictions=rows, mistakes=mistakes)


def _without_fault(found: Audit) -> Audit:
    """A high tier is meant to flag little. A fault of the model shows at the lowest one."""
    kept = tuple(each for each in found.warnings if not found.fault or each != found.fault.warning)
    return replace(found, fault=None, warnings=kept)


def _digest(rows: Predictions, gap: Gap) -> str:
    return digest_of(gap.table(rows if rows.has_labels else rows.as_if_harmless()))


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
        why = diagnose(result.sample, result, classifier.scorer, spec.grouping.terms)
    except UnansweredError:
        why = diagnose(result.sample, result, None, spec.grouping.terms)
        result = result.warned([_UNPROBED])
    # A hosted model's count of calls takes in those of the search.
    return replace(
        result, why=why, provenance=replace(result.provenance, model=classifier.describe())
    )
