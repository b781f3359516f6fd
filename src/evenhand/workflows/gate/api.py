"""`evenhand.gate`: check a new classifier against the one that it would replace."""

from dataclasses import replace
from typing import Any, Unpack

from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.models.references import ModelReference
from evenhand.options import refuse_inapplicable
from evenhand.scan.sides import classifiers_of_sides, models_of_sides
from evenhand.spelling import one_of, option
from evenhand.stats.gate import AbsoluteLimits
from evenhand.stats.harm import Limits, require_share
from evenhand.workflows.gate.result import GateResult, PolicyGateResult, UnlabelledGateResult
from evenhand.workflows.gate.run import MATCHES, Gate
from evenhand.workflows.next_command import sample_command
from evenhand.workflows.options import GATE, GateOptions


@GATE
def gate(
    y_true: Any = None,
    before: Any = None,
    after: Any = None,
    groups: Any = None,
    **options: Unpack[GateOptions],
) -> GateResult | UnlabelledGateResult | PolicyGateResult:
    """Check that a new classifier treats no group worse than the old one does.

    The outcome is "fail" if the new one is worse beyond noise, "pass" if the rows rule out harm,
    and "undecided" if they are too few to do either. Give each side as predictions, as scores
    or as a model, and the rows as for `audit`.

    Returns
    -------
    GateResult
        Or, with `unlabelled`, an `UnlabelledGateResult`; with `policies`, a `PolicyGateResult`.

    Examples
    --------
    >>> import evenhand
    >>> labels, towns = [0] * 200, ["north", "south"] * 100
    >>> old, new = [0] * 200, [1, 0] * 30 + [0] * 140
    >>> result = evenhand.gate(labels, old, new, towns)
    >>> result.outcome, result.ruling.failures[0]
    ('fail', 'The false positive rate of north rose from 0.0% to 30.0%.')
    >>> evenhand.gate(labels[:30], old[:30], old[:30], towns[:30]).outcome
    'undecided'
    """
    old, new = models_of_sides(options)
    spec = DataSpec.of(
        options,
        sides=2,
        labels=None if options["unlabelled"] else y_true,
        groups=groups,
        before=before,
        after=after,
        before_scores=options["before_scores"],
        after_scores=options["after_scores"],
    )
    spec = _without_labels(spec, y_true, options) if options["unlabelled"] else spec
    sides = classifiers_of_sides(spec, options, old, new)
    _check_match(spec, options)
    limits = Limits(options["recall_budget"], options["group_recall_budget"])
    absolute_limits = AbsoluteLimits(options["max_gap"], options["max_fpr"])
    may_quote = _may_quote_texts(spec, options, [old, new])
    require_share("--tolerance", tolerance := options["tolerance"])
    rule = Gate(limits, absolute_limits, tolerance, options["match"], may_quote)
    results = rule.run(spec, *sides)
    if not spec.policies:
        given = {"groups": groups, "before": before, "after": after, **options}
        return replace(results[0], sample_command=_sample_command(results[0], spec, given))
    labels = (each.label for each in spec.policies)
    return PolicyGateResult(dict(zip(labels, results, strict=True)))


def _sample_command(
    result: GateResult | UnlabelledGateResult, spec: DataSpec, given: dict[str, Any]
) -> str | None:
    """For a gate that more labels could settle."""
    is_spent = isinstance(result, GateResult) and not result.ruling.is_held_out
    if result.outcome != "undecided" or not (result.labels_needed or is_spent):
        return None
    if result.match:
        tiers = result.tiers.values() or [result]
        given["after_threshold"] = [each.after_threshold for each in tiers]
    # The number for an unlabelled log is of random rows, and planned ones take far fewer.
    return sample_command(spec, given, None if given["unlabelled"] else result.labels_needed)


def _may_quote_texts(
    spec: DataSpec, options: GateOptions, models: list[ModelReference | None]
) -> bool:
    """A plain gate's output goes to pull requests. Only a change of vendor shows users' texts."""
    thresholds = options["before_threshold"], options["after_threshold"]
    return bool(
        options["match"]
        or options["unlabelled"]
        or spec.policies
        or {"before_scores", "after_scores"} & set(spec.columns)
        or thresholds != (None, None)
        or any(model and model.is_hosted for model in models)
    )


def _check_match(spec: DataSpec, options: GateOptions) -> None:
    if (match := options["match"]) is None:
        return
    if match not in MATCHES:
        choices = " or ".join(option("--match", each) for each in MATCHES)
        raise InputError(f'There is no rate "{match}" to match. Pass {choices}.')
    if options["after_threshold"] is not None or any(p.outputs[1].tiers for p in spec.policies):
        given = "any threshold of the new model" if spec.policies else option("--after-threshold")
        raise InputError(
            f"{option('--match')} finds the new threshold. Leave it out, or leave out {given}."
        )
    if "after" in spec.columns:
        raise InputError(
            f"{option('--match')} moves a threshold, so it needs the new model's scores. Pass "
            f"{one_of('--after-score COLUMN', '--after REF')}."
        )


def _without_labels(spec: DataSpec, labels: Any, options: GateOptions) -> DataSpec:
    switch = option("--unlabelled", True)
    if labels is not None:
        message = f"{switch} reads no labels. Leave it out, or leave out {option('--label')}."
        refuse_inapplicable("--label", message)
    if options["match"] == "recall":
        raise InputError(
            f"Recall needs labels. With {switch}, pass {option('--match', 'flag-rate')}."
        )
    needing = {
        "--max-gap": options["max_gap"] is not None,
        "--max-fpr": options["max_fpr"] is not None,
        "--proxy": bool(spec.proxy),
    }

    def refusal(flag: str) -> str:
        return f"{option(flag)} needs labels. Leave it out, or leave out {switch}."

    for flag in filter(needing.get, needing):
        refuse_inapplicable(flag, refusal(flag))
    columns = {keyword: name for keyword, name in spec.columns.items() if keyword != "proxy"}
    return replace(spec.without_labels(refusal), columns=columns)
