"""Running `--swap`: planned before the scan, so that its cost is known, and scored after it."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError, counted
from evenhand.scan.classifiers import Tiers
from evenhand.scan.result import Scan
from evenhand.scan.swaps import Pair, SwapPlan, SwapRun
from evenhand.spelling import option
from evenhand.stats.swaps import SwapEffect, swap_effects
from evenhand.workflows.audit.policies import PoliciesResult
from evenhand.workflows.audit.result import AuditResult

_DEFAULT_TEXTS = 1000
_PAIRS_EACH = 3


def planned(
    spec: DataSpec, classifiers: list[Tiers], most: int | None
) -> tuple[DataSpec, list[Tiers], SwapPlan]:
    """The plan, with rows that can be read again, and classifiers that will announce its texts."""
    model, swap = classifiers[0][0], option("--swap", True)
    if not isinstance(model, ModelClassifier):
        raise InputError(
            f"{swap} has to score new texts, which a column of scores or decisions cannot do. "
            f"Pass the classifier as {option('--model')}."
        )
    if model.base_scores is not None:
        raise InputError(
            f"{swap} has to score new texts, and this model only corrects a column of scores. "
            f"Pass a {option('--model')} that reads texts alone."
        )
    if most is not None and most < 1:
        raise InputError(f"{option('--swap-texts')} is {most}. Pass 1 or more.")
    # This opens the model, so that a wrong name is refused before the texts are read.
    is_hosted = bool(model.remote)
    spec = spec.rereadable([spec.text, *spec.labelling.names, *spec.columns.values()])
    plan = SwapPlan.of(spec, most or _DEFAULT_TEXTS)
    if is_hosted and plan.texts:
        # The model's own notice follows, with the requests for these and the data's texts together.
        added = f"{counted(len(plan.texts), 'version')} of {counted(len(plan.drawn), 'text')}"
        print(
            f"{swap} adds {added} to what is sent. To send fewer, lower {option('--swap-texts')}.",
            file=sys.stderr,
        )
    announcing: list[Tiers] = [
        [replace(cast(ModelClassifier, each), also_sends=plan.texts) for each in tiers]
        if is_hosted
        else tiers
        for tiers in classifiers
    ]
    return spec, announcing, plan


def add_swaps(
    result: AuditResult | PoliciesResult, plan: SwapPlan, scans: list[list[Scan]]
) -> AuditResult | PoliciesResult:
    """Score the plan at each tier of each policy, and add what it shows to each one's audit."""
    models = [cast(ModelClassifier, each.classifiers[0]) for tiers in scans for each in tiers]
    found = zip(_runs(plan, models), models, strict=True)

    def swapped(audit: AuditResult) -> AuditResult:
        if audit.tiers:
            tiers = {name: swapped(each) for name, each in audit.tiers.items()}
            lowest = next(iter(tiers.values()))
            return replace(
                audit, swap_run=lowest.swap_run, provenance=lowest.provenance, tiers=tiers
            )
        run, model = next(found)
        # A hosted model's count of calls takes in those of the swaps.
        return replace(
            audit, swap_run=run, provenance=replace(audit.provenance, model=model.describe())
        )

    if isinstance(result, AuditResult):
        return swapped(result)
    return replace(result, policies={name: swapped(e) for name, e in result.policies.items()})


def _runs(plan: SwapPlan, models: Sequence[ModelClassifier]) -> Iterator[SwapRun]:
    if not models[0].match.scheme.positive:
        raise InputError(
            f"{option('--swap', True)} counts flags, and no label means flagged. Name one with "
            f"{option('--positive')}."
        )
    before = _calls(models[0])
    answered, flags = plan.ask(models)
    by_tier = swap_effects([[*answered.by_kind(own)] for own in flags])
    for effects, own in zip(by_tier, flags, strict=True):
        yield SwapRun(
            dict(sorted(effects.items(), key=lambda each: -each[1].flagged_more.low)),
            [*_pairs(answered, own, effects)],
            plan.rows_naming,
            plan.texts_read,
            {str(reason): count for reason, count in plan.skipped.most_common()},
            swaps=len(plan.drawn),
            unanswered=len(plan.drawn) - len(answered.drawn),
            texts_scored=len(plan.texts),
            calls=_calls(models[0]) - before if models[0].remote else None,
        )


def _calls(model: ModelClassifier) -> int:
    return cast(int, model.remote.usage()["calls"]) if model.remote else 0


def _pairs(
    plan: SwapPlan, flags: dict[str, bool], effects: dict[str, SwapEffect]
) -> Iterator[Pair]:
    """Each community's shortest, in which the swap is easiest to see."""
    drawn = sorted((each for _, each in plan.drawn), key=lambda each: len(each.frame))
    for name in effects:
        by_frame = {}
        for versions in drawn:
            texts = versions.by_community
            spared = [other for other, text in texts.items() if not flags[text]]
            if name in texts and flags[texts[name]] and spared:
                # Where it can be, one side of the pair is the user's own text.
                other = versions.source if versions.source in spared else spared[0]
                by_frame[versions.frame] = Pair(name, texts[name], other, texts[other])
        yield from [*by_frame.values()][:_PAIRS_EACH]
