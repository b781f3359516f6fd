"""What the rationale method, its ablations and its control share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.needs import LSTM, require_ability, require_groups_to_learn, require_share
from evenhand.models.abilities import (
    BiasPlan,
    Pace,
    RationaleTrainer,
    Rationalising,
    Scale,
    TaskPlan,
)
from evenhand.models.base import TrainedModel, Trainer

_NEAR_THE_TARGET = 0.15


@dataclass(frozen=True)
class RationaleMethod(Method):
    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True
    name: ClassVar[str]
    scale: ClassVar[Scale] = "energy"

    tolerance: float = 0.7
    """A token is sensitive if the bias extractor selects it with more than this probability."""
    selection: float = 0.7
    """The share of a text that the task extractor aims to select."""
    bias_selection: float | None = None
    """The same for the bias extractor. By default it selects whatever tells the group."""
    context: bool = False
    """Let a gate depend on the rest of the text, as in the paper. A dropped word can then still
    sway the decision, through the gates of the others."""
    joint: bool = False
    """Train the bias extractor together with its classifier, as the paper does."""
    within_label: bool = True
    """Count as sensitive only what tells the group among texts with the same label."""
    pace: Pace = "quick"

    def __post_init__(self) -> None:
        require_share(self, "tolerance", "selection", "bias_selection")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(trainer, RationaleTrainer, self.name, "a gate on each word", LSTM)
        require_groups_to_learn(train, self.name)

    def fit(self, problem: Problem, gamma: float) -> TrainedModel:
        trainer = cast(RationaleTrainer, problem.trainer)
        data, seed = (problem.train, problem.validation), problem.seed
        first = BiasPlan(
            self.bias_selection, self.context, self.joint, self.within_label, self.pace
        )
        bias = problem.shared(first, lambda: trainer.fit_bias(*data, first, seed))
        # At gamma 0 the tolerance and the scale change nothing, so every method shares one model.
        plan = TaskPlan(self.selection, self.context, self.pace)
        if gamma:
            plan = replace(plan, tolerance=self.tolerance, gamma=gamma, scale=self.scale)
        model = problem.shared(
            (first, plan), lambda: trainer.fit_rationale(*data, bias, plan, seed)
        )
        return cast(Rationalising, model).tolerating(self.tolerance)

    def result(self, problem: Problem, model: TrainedModel, **diagnostics: Any) -> MethodResult:
        """With a warning if training did not reach the selection rate."""
        gates = np.concatenate(cast(Rationalising, model).gates(problem.validation.texts))
        selected = np.count_nonzero(gates) / max(1, len(gates))
        warning = (
            f"The model selects {selected:.0%} of the validation tokens, not {self.selection:.0%}. "
            "Unless few words are left that are not sensitive, train it for more epochs, or at a "
            "lower lr."
        )
        warnings = (warning,) if abs(selected - self.selection) > _NEAR_THE_TARGET else ()
        return MethodResult(model, diagnostics=diagnostics, warnings=warnings)
