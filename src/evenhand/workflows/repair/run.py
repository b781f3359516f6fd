"""Fit a repair on all the rows, and judge it on rows that it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.classifier import ScoreColumn
from evenhand.data.dataset import Dataset
from evenhand.data.groups.grouping import require_two_groups
from evenhand.data.predictions import Predictions
from evenhand.data.splits import require_every_class
from evenhand.data.tiers import tier_name
from evenhand.errors import InputError, merged
from evenhand.methods.controls import cut_at_recall
from evenhand.models.features import NGRAMS
from evenhand.models.repair.score_scale import moved_to
from evenhand.scan.experiment import ExperimentData
from evenhand.spelling import option
from evenhand.stats.evaluation import Evaluation
from evenhand.workflows.provenance import Provenance
from evenhand.workflows.repair.fit import DEFAULT_FOLDS, Repair, fit_repair
from evenhand.workflows.repair.rows import ScoredRows, Settings
from evenhand.workflows.run import Run

MAX_FOLDS = 20

_ONLY_FLAGGED = (
    "Only rows that your model flags are labelled, so every rate here is a share of those. Its "
    "FPR and recall start at 100%, and those of the repair are the shares of its wrong flags and "
    "of its right flags that remain. The true FPR and recall fall in the same proportion."
)


def run_repair(experiment: ExperimentData, settings: Settings, folds: int | None) -> Run:
    """Judge on the test rows or, without any, on every row in folds."""
    if folds is not None or experiment.test is None:
        folds = DEFAULT_FOLDS if folds is None else folds
        experiment.check_folds(folds)
        if folds > MAX_FOLDS:
            raise InputError(f"{option('--folds')} is {folds}. Pass {MAX_FOLDS} or fewer.")
    if experiment.test is not None:
        require_two_groups(experiment.test.groups)
        require_every_class(experiment.test, "test")
    return judge_repair(experiment, fit_repair(experiment, settings, folds or DEFAULT_FOLDS))


def judge_repair(experiment: ExperimentData, repair: Repair[Any]) -> Run:
    settings, folds = repair.settings, repair.problem.folds if experiment.test is None else None
    rows = repair.rows if folds else repair.rows.test_rows(experiment)
    result, chosen, evaluations = repair.result, repair.found.chosen, _evaluations(repair, rows)
    if harm := _harm_at_a_higher_tier(evaluations, rows.thresholds):
        result, chosen = replace(result, model=repair.baseline, kept=harm), None
        evaluations = [replace(each, kept=harm) for each in evaluations]
    remote = rows.frozen and rows.frozen.model.remote
    warnings = [*result.warnings, *(() if folds else rows.warnings)]
    warnings += remote.warnings() if remote else []
    sizes = {"train": len(repair.rows.data), "test": len(rows.data)}
    described = _described(experiment, settings, rows)
    lowest = evaluations[0]
    notice = _ONLY_FLAGGED if lowest.has_only_flagged_rows else ""
    return Run(
        "repair",
        repair.baseline,
        result,
        lowest,
        rows.data,
        Provenance(experiment.source, experiment.digest(), described, settings.seed, sizes),
        lowest.warned([notice], experiment.warnings, merged(warnings)),
        experiment.columns,
        folds,
        repair.evasion(chosen, rows),
        notice=notice,
        test_scores=None if rows.frozen else rows.scores,
        tiers=dict(zip(map(tier_name, rows.thresholds), evaluations, strict=False)),
    )


def _evaluations(repair: Repair[Any], rows: ScoredRows) -> list[Evaluation]:
    """One for each threshold, from the lowest. Many classes have just one."""
    found, data, problem = repair.found, rows.data, repair.problem
    is_in_folds, after = rows is repair.rows, rows.decisions
    if found.chosen is not None and is_in_folds:
        after = found.judged()
    elif found.chosen is not None:
        after = repair.applied(found.chosen, rows.scores, data.texts)[1]
    retrained = found.retrained_log_odds if is_in_folds else repair.retrained_log_odds(rows)

    def evaluation(old: Predictions, new: Predictions, **controls: Any) -> Evaluation:
        kept, tiers = repair.result.kept, max(len(rows.thresholds), 1)
        return Evaluation(
            old, new, problem.gap, problem.limits, kept=kept, comparisons=tiers, **controls
        )

    if not data.scheme.positive:
        blind: Ints = retrained.argmax(axis=1) if rows.scale is None else (retrained[:, 0] > 0) * 1
        old, new, control = (Predictions.on(data, each) for each in (rows.decisions, after, blind))
        return [evaluation(old, new, group_blind=control)]
    assert rows.scale is not None
    scores = rows.scores, moved_to(rows.scores, after, rows.thresholds, rows.scale.unit)
    if problem.only_unflag:
        # The control may add no flag either.
        retrained = np.where(rows.decisions[:, None] > 0, retrained, retrained.min() - 1)
    evaluations = []
    for tier, threshold in enumerate(rows.thresholds):
        old, new = (
            _flagging(data, decisions > tier, scores=own, threshold=threshold)
            for decisions, own in zip((rows.decisions, after), scores, strict=True)
        )
        # A cut is one number, and setting it on these rows can only favour the controls.
        at_recall, blindly = (
            at_recall_of(data, ranking, new.flags) for ranking in (rows.scores, retrained[:, 0])
        )
        only_flagged = problem.only_unflag and bool(rows.decisions[data.traffic > 0].all())
        evaluations.append(
            evaluation(
                old,
                new,
                at_new_recall=at_recall,
                group_blind=blindly,
                has_only_flagged_rows=only_flagged,
                is_lowest_tier=tier == 0,
            )
        )
    lowest, *higher = evaluations
    named = zip(map(tier_name, rows.thresholds[1:]), higher, strict=True)
    open_tiers = [name for name, each in named if each.verdict.harm_ruled_out is False]
    return [replace(lowest, open_tiers=open_tiers), *higher]


def _flagging(data: Dataset, flags: Bools, **more: Any) -> Predictions:
    return Predictions.on(data, data.scheme.stand_ins(flags), **more)


def at_recall_of(data: Dataset, ranking: Floats, flags: Bools) -> Predictions:
    """The ranking, cut so that it catches as much as `flags` does."""
    weights, reach = data.traffic[data.is_positive], np.abs(ranking).max() + 1
    recall = np.average(flags[data.is_positive], weights=weights)
    cut = cut_at_recall(ranking[data.is_positive], weights, recall, (-reach, reach))
    return _flagging(data, ranking > cut)


def _harm_at_a_higher_tier(evaluations: list[Evaluation], thresholds: tuple[float, ...]) -> str:
    """Why the repair cannot ship, if the lowest tier's verdict does not already say so."""
    if evaluations[0].verdict.outcome == "harmful":
        return ""
    for evaluation, threshold in zip(evaluations[1:], thresholds[1:], strict=True):
        if harms := [check for check in evaluation.verdict.checks if check.beyond_noise]:
            return (
                f"Your model was kept: at {tier_name(threshold)}, the repair took the "
                f"{harms[0].name} from {harms[0].before:.1%} to {harms[0].after:.1%}, which breaks "
                "its limit beyond noise."
            )
    return ""


def _described(experiment: ExperimentData, settings: Settings, rows: ScoredRows) -> dict[str, Any]:
    own: dict[str, Any] = {
        "threshold": rows.thresholds[0] if rows.thresholds else None,
        "features": "its last layer's" if rows.checkpoint else settings.features or NGRAMS,
        "only_unflag": settings.only_unflag,
    }
    if rows.frozen is None or settings.reference is None:
        name = str(experiment.scores[0].values.name)
        return ScoreColumn(name, rows.thresholds[0]).describe() | own
    own["threshold"] = None if rows.frozen.decides_remotely else own["threshold"]
    return rows.frozen.source.describe() | {"name": settings.reference.name} | own
