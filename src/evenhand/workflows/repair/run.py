"""Fit a repair on all the rows, and judge it on rows that it has not seen."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.classifier import ScoreColumn
from evenhand.data.dataset import Dataset
from evenhand.data.groups.grouping import require_two_groups
from evenhand.data.predictions import Predictions
from evenhand.data.splits import require_every_class
from evenhand.data.thresholds import show_threshold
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

# Log-odds that are below any text's own.
_NEVER = 1e6

_ONLY_FLAGGED = (
    "Only rows that your model flags are labelled, so every rate here is a share of those, and "
    "starts at 100%. Your true rates fall in the same proportion."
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
    unlabelled = experiment.unlabelled[0 if folds else 1]
    evaluations = _evaluations(repair, rows, bool(unlabelled and unlabelled.is_log))
    result, chosen = repair.result, repair.found.chosen
    tiers, rejected = [*map(show_threshold, rows.thresholds)], {}
    if harm := _harm_at_a_higher_tier(evaluations, rows.thresholds):
        rejected = dict(zip(tiers, evaluations, strict=True))
        result, chosen = replace(result, model=repair.baseline, kept=harm), None
        evaluations = [replace(each, kept=harm) for each in evaluations]
    remote = rows.frozen and rows.frozen.model.remote
    warnings = [*result.warnings, *(() if folds else rows.warnings)]
    warnings += remote.warnings() if remote else []
    sizes = {"train": len(repair.rows.data), "test": len(rows.data)}
    described = _described(experiment, settings, rows)
    provenance = Provenance(experiment.source, experiment.digest(), described, settings.seed, sizes)
    lowest = evaluations[0]
    notice = _ONLY_FLAGGED if lowest.has_only_flagged_rows else ""
    return Run(
        "repair",
        repair.baseline,
        result,
        lowest,
        rows.data,
        replace(provenance, test_source=experiment.test_source),
        lowest.warned([notice], experiment.warnings, merged(warnings)),
        experiment.columns,
        folds,
        repair.evasion(chosen, rows),
        notice=notice,
        test_scores=None if rows.frozen else rows.scores,
        tiers=dict(zip(tiers, evaluations, strict=False)),
        rejected=rejected,
    )


@dataclass(frozen=True)
class _Judged:
    """Some rows, with what the repair and the retrained control make of them."""

    rows: ScoredRows
    after: Ints
    retrained: Floats

    @classmethod
    def of(cls, repair: Repair[Any], rows: ScoredRows) -> Self:
        found, is_in_folds, after = repair.found, rows is repair.rows, rows.decisions
        if found.chosen is not None and is_in_folds:
            after = found.judged()
        elif found.chosen is not None:
            after = repair.applied(found.chosen, rows.scores, rows.data.texts)[1]
        retrained = found.retrained_log_odds if is_in_folds else repair.retrained_log_odds(rows)
        if repair.problem.only_unflag:
            # The control may add no flag either.
            retrained = np.where(rows.decisions[:, None] > 0, retrained, -_NEVER)
        return cls(rows, after, retrained)

    def classes(self) -> list[Predictions]:
        """Without a flagged class: the user's model, the repair and the retrained control."""
        rows, retrained = self.rows, self.retrained
        blind: Ints = retrained.argmax(axis=1) if rows.scale is None else (retrained[:, 0] > 0) * 1
        return [Predictions.on(rows.data, each) for each in (rows.decisions, self.after, blind)]

    def control_cuts(self, tier: int) -> list[float]:
        """A cut is one number, and setting it on these rows can only favour the controls."""
        return [_cut_like(self.rows.data, each, self.after > tier) for each in self._rankings]

    def flags(self, tier: int, control_cuts: list[float]) -> list[Predictions]:
        """The user's model, the repair, the moved threshold and the retrained control."""
        rows, threshold = self.rows, self.rows.thresholds[tier]
        assert rows.scale is not None
        moved = moved_to(rows.scores, self.after, rows.thresholds, rows.scale.unit)
        controls = zip(self._rankings, control_cuts, strict=True)
        return [
            _flagging(rows.data, rows.decisions > tier, scores=rows.scores, threshold=threshold),
            _flagging(rows.data, self.after > tier, scores=moved, threshold=threshold),
            *(_flagging(rows.data, ranking > cut) for ranking, cut in controls),
        ]

    @property
    def _rankings(self) -> tuple[Floats, Floats]:
        return self.rows.scores, self.retrained[:, 0]


def _evaluations(repair: Repair[Any], rows: ScoredRows, is_log: bool) -> list[Evaluation]:
    """One for each threshold, from the lowest. Many classes have just one."""
    problem, rest = repair.problem, rows.unlabelled
    only_flagged = problem.only_unflag and bool(rows.decisions[rows.data.traffic > 0].all())
    if rest and only_flagged:
        rest = rest.only_flagged()
    parts = [_Judged.of(repair, each) for each in (rows, rest) if each and len(each.data)]

    def joined(by_part: list[list[Predictions]]) -> list[Predictions]:
        return [
            replace(labelled, unlabelled=others[0], is_partly_labelled=is_log)
            if others
            else labelled
            for labelled, *others in zip(*by_part, strict=True)
        ]

    evaluation = partial(
        Evaluation,
        gap=problem.gap,
        limits=problem.limits,
        kept=repair.result.kept,
        comparisons=max(len(rows.thresholds), 1),
        has_only_flagged_rows=only_flagged,
    )
    if not rows.data.scheme.positive:
        old, new, blind = joined([each.classes() for each in parts])
        return [evaluation(old, new, group_blind=blind)]
    evaluations = []
    for tier in range(len(rows.thresholds)):
        cuts = parts[0].control_cuts(tier)
        old, new, moved, blind = joined([each.flags(tier, cuts) for each in parts])
        evaluations.append(
            evaluation(old, new, at_new_recall=moved, group_blind=blind, is_lowest_tier=tier == 0)
        )
    lowest, *higher = evaluations
    named = zip(map(show_threshold, rows.thresholds[1:]), higher, strict=True)
    open_tiers = [name for name, each in named if each.verdict.harm_ruled_out is False]
    return [replace(lowest, open_tiers=open_tiers), *higher]


def _flagging(data: Dataset, flags: Bools, **more: Any) -> Predictions:
    return Predictions.on(data, data.scheme.stand_ins(flags), **more)


def at_recall_of(data: Dataset, ranking: Floats, flags: Bools) -> Predictions:
    """The ranking, cut so that it catches as much as `flags` does."""
    return _flagging(data, ranking > _cut_like(data, ranking, flags))


def _cut_like(data: Dataset, ranking: Floats, flags: Bools) -> float:
    weights, reach = data.traffic[data.is_positive], np.abs(ranking).max() + 1
    recall = np.average(flags[data.is_positive], weights=weights)
    return cut_at_recall(ranking[data.is_positive], weights, recall, (-reach, reach))


def _harm_at_a_higher_tier(evaluations: list[Evaluation], thresholds: tuple[float, ...]) -> str:
    """Why the repair cannot ship, if the lowest tier's verdict does not already say so."""
    if evaluations[0].verdict.outcome == "harmful":
        return ""
    for evaluation, threshold in zip(evaluations[1:], thresholds[1:], strict=True):
        if harms := [check for check in evaluation.verdict.checks if check.beyond_noise]:
            return (
                f"Your model was kept: at {show_threshold(threshold)}, the repair took the "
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
