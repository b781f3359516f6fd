"""The classifier that `sample` picks rows for or, in a comparison, the old one and the new."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand.classifiers.classifier import Classifier, DecisionColumn
from evenhand.data.spec import DataSpec
from evenhand.options import refuse_inapplicable
from evenhand.scan.classifiers import Tiers, classifiers_of, optional_model
from evenhand.scan.sides import classifiers_of_sides, models_of_sides
from evenhand.spelling import one_of, option
from evenhand.workflows.next_command import OLD_SIDE
from evenhand.workflows.options import SAMPLE

_NEW_SIDE = ("after", "after_scores", "after_model")


def rows_and_classifiers(options: Mapping[str, Any], groups: Any) -> tuple[DataSpec, list[Tiers]]:
    """The log, and the tiers of one classifier or of two."""
    is_comparison = any(options[keyword] is not None for keyword in _NEW_SIDE)
    spec, sides = (_two_sides if is_comparison else _one_side)(options, groups)
    spec.grouping.require()
    has_words = spec.proxy or any(isinstance(tiers[0], DecisionColumn) for tiers in sides)
    if spec.labelling.positive and not (has_words or options["add_to"] is not None):
        message = f"{option('--positive')} goes with {option('--pred')}. Leave it out."
        refuse_inapplicable("--positive", message)
    return spec, [[_own_meanings(each) for each in tiers] for tiers in sides]


def _one_side(options: Mapping[str, Any], groups: Any) -> tuple[DataSpec, list[Tiers]]:
    for keyword in (*OLD_SIDE.values(), "after_threshold"):
        if options[keyword] is not None:
            flag, new = SAMPLE.options[keyword].flag, one_of("--after-score COL", "--after REF")
            refuse_inapplicable(flag, f"{option(flag)} is for a comparison. Pass {new} with it.")
    model = optional_model(options["model"], options)
    columns = {keyword: options[keyword] for keyword in ("y_pred", "scores")}
    spec = DataSpec.of(options, keeps_others=True, groups=groups, **columns)
    # Strata follow bands of scores as well as decisions, so the lowest tier serves them all.
    ((lowest, *_),) = classifiers_of(spec, model, options["threshold"])
    return spec, [[lowest]]


def _two_sides(options: Mapping[str, Any], groups: Any) -> tuple[DataSpec, list[Tiers]]:
    """The old side may be named as the first round's audit named it."""
    if all(options[keyword] is None for keyword in OLD_SIDE.values()):
        options = {**options, **{old: options[own] for own, old in OLD_SIDE.items()}}
    else:
        for own, old in OLD_SIDE.items():
            if options[own] is not None:
                flag, instead = (SAMPLE.options[each].flag for each in (own, old))
                message = f"Name the old classifier one way: {option(instead)}, not {option(flag)}."
                refuse_inapplicable(flag, message)
    models = models_of_sides(options)
    columns = {each: options[each] for each in ("before", "after", "before_scores", "after_scores")}
    spec = DataSpec.of(options, keeps_others=True, groups=groups, **columns)
    (old_tiers,), (new_tiers,) = classifiers_of_sides(spec, options, *models)
    return spec, [old_tiers, new_tiers]


def _own_meanings(classifier: Classifier) -> Classifier:
    """The classes that the user named as flagged say nothing of scores."""
    if isinstance(classifier, DecisionColumn):
        return classifier
    return replace(classifier, meanings=replace(classifier.meanings, flagged=()))
