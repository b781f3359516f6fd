"""Adversarial debiasing: keep training while an adversary predicts the group from features."""

from dataclasses import dataclass
from typing import ClassVar, cast

from evenhand.data.dataset import Dataset
from evenhand.methods.base import Method, MethodResult, Problem
from evenhand.methods.options import (
    ENCODERS,
    LSTM,
    Trial,
    choose,
    require_ability,
    require_groups_to_learn,
    score_and_gap,
    strengths,
    tried,
)
from evenhand.models.abilities import AdversaryPlan, EncoderTrainer
from evenhand.models.base import TrainedModel, Trainer
from evenhand.specs import require_positive, require_share


@dataclass(frozen=True)
class Adversarial(Method):
    backbone: ClassVar[str] = LSTM
    probed: ClassVar[bool] = True

    weight: str = "0.1,0.3,1"
    """The reversed gradient's weight. Of several, the one with the least gap within the budget."""
    epochs: int = 2
    within_label: bool = False
    budget: float = 0.05
    """The share of the baseline's validation score that the choice of weight may give up."""

    def __post_init__(self) -> None:
        require_positive(self, "epochs")
        require_share(self, "budget")
        strengths("weight", self.weight)

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_ability(trainer, EncoderTrainer, "adversarial", "trainable features", ENCODERS)
        require_groups_to_learn(train, "adversarial")

    def apply(self, problem: Problem) -> MethodResult:
        models = {each: self._fit(problem, each) for each in strengths("weight", self.weight)}
        trials = [Trial(weight, *score_and_gap(problem, model)) for weight, model in models.items()]
        floor = (1 - self.budget) * score_and_gap(problem, problem.baseline)[0]
        weight = choose(trials, floor).strength
        diagnostics = {
            "weight": weight,
            "lowest_score_allowed": floor,
            "tried": tried(trials, "weight", "gap"),
        }
        return MethodResult(models[weight], None, diagnostics)

    def _fit(self, problem: Problem, weight: float) -> TrainedModel:
        trainer = cast(EncoderTrainer, problem.trainer)
        plan = AdversaryPlan(weight, self.epochs, self.within_label)
        return trainer.fit_adversarial(problem.train, problem.baseline, plan, problem.seed)
