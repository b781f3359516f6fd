"""The old and the new classifier of a comparison, as `gate` and `sample` take them."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from evenhand.classifiers.calls import CallLimit
from evenhand.classifiers.classifier import DecisionColumn
from evenhand.classifiers.model_classifier import ModelClassifier
from evenhand.data.arguments import several
from evenhand.data.sample_file import COMPARED
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import parse_tiers, show_threshold
from evenhand.errors import InputError, counted
from evenhand.io.table import Table
from evenhand.options import refuse_inapplicable
from evenhand.scan.classifiers import Tiers, classifiers_of, reference_to, refuse_model_options
from evenhand.spelling import one_of, option

if TYPE_CHECKING:
    from evenhand.models.references import ModelReference


def models_of_sides(options: Mapping[str, Any]) -> list["ModelReference | None"]:
    """The old and the new, which share one cap on calls. None for a side that is a column."""
    calls, given = CallLimit(options["max_calls"]), dict(options)
    if given["before_model"] is None and given["after_model"] is None:
        refuse_model_options(options, one_of("--before", "--after"))
    found: list[ModelReference | None] = []
    needs_class = False
    for side in ("before", "after"):
        model, positive = given[f"{side}_model"], given[f"{side}_positive"]
        if model is None and several(positive):
            flag = f"--{side}-positive"
            fix = f"Pass it with {option(f'--{side}')}."
            refuse_inapplicable(flag, f"{option(flag)} names a model's class. {fix}")
        if model is None:
            found.append(None)
            continue
        # The shared `model_positive` is for whichever side is external.
        is_ours = reference_to(model, {}).is_ours
        shared = given | {"model_positive": None} if is_ours else given
        found.append(reference_to(model, shared, positive, calls))
        needs_class |= not (is_ours or several(positive))
    if several(given["model_positive"]) and not needs_class:
        refuse_inapplicable(
            "--model-positive",
            f"No model needs {option('--model-positive')}: each is evenhand's own, which knows its "
            f"flagged class, or has {one_of('--before-positive', '--after-positive')}. "
            "Leave it out.",
        )
    return found


def classifiers_of_sides(
    spec: DataSpec,
    options: Mapping[str, Any],
    old_model: "ModelReference | None",
    new_model: "ModelReference | None",
) -> tuple[list[Tiers], list[Tiers]]:
    """A side with scores and no threshold of its own takes the other side's several tiers."""
    old = classifiers_of(spec, old_model, options["before_threshold"], "before")
    new = classifiers_of(spec, new_model, options["after_threshold"], "after")
    if options.get("match"):
        return old, new
    thresholds = options["before_threshold"], options["after_threshold"]
    for at, policy in enumerate(spec.policies or [None]):
        if len(old[at]) == len(new[at]):
            continue
        given = [
            (policy and policy.outputs[side].tiers) or parse_tiers(thresholds[side])
            for side in (0, 1)
        ]
        fewer = min(old, new, key=lambda side: len(side[at]))
        if all(given) or isinstance(fewer[at][0], DecisionColumn):
            raise InputError(
                f"The old model has {counted(len(old[at]), 'tier')}, and the new one "
                f"{len(new[at])}. Give each side scores or a model, and a threshold for each tier, "
                f"as in {option('--before-threshold', '0.5,0.9')} and "
                f"{option('--after-threshold', '0.4,0.8')}."
            )
        fewer[at] = fewer[at][0].at_each(given[0] or given[1])
    return old, new


def name_of_pair(old: Tiers, new: Tiers) -> str:
    """As in "from score at 0.5 to repaired/model". `sample` writes it, and `gate` looks for it."""

    def name(tiers: Tiers) -> str:
        lowest = tiers[0]
        source = lowest.column.casefold()
        if isinstance(lowest, ModelClassifier):
            source = os.path.normpath(lowest.handle.name)
        cuts = [
            show_threshold(cut) for e in tiers if (cut := getattr(e, "threshold", None)) is not None
        ]
        return f"{source} at {','.join(cuts)}" if cuts else source

    return f"from {name(old)} to {name(new)}"


def is_sample_for(rows: Table, old: Tiers, new: Tiers) -> tuple[bool, list[str]]:
    """Whether `sample` parted all the rows by these two's decisions. If by others', also a note."""
    if not rows.has(COMPARED):
        return False, []
    names, codes = rows.column(COMPARED, "--add-to").distinct()
    if names in ([], [own := name_of_pair(old, new)]):
        return bool((codes >= 0).all()), []
    return False, [
        f'These rows were picked for the change "{names[0]}", and this one is "{own}". That takes '
        "more labels. If the classifiers are the same, name them as you did for `sample`."
    ]
