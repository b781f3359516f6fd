"""Rationale models that were trained without the constraint."""

from dataclasses import dataclass
from typing import ClassVar, cast

from evenhand.methods.base import MethodResult, Problem
from evenhand.methods.needs import require_share
from evenhand.methods.rationale.base import RationaleMethod
from evenhand.models.abilities import Rationalising


@dataclass(frozen=True)
class GammaZero(RationaleMethod):
    """The control. Does the constraint matter, or would any rationale do?"""

    name: ClassVar[str] = "rationale-gamma-0"

    def apply(self, problem: Problem) -> MethodResult:
        return self.result(problem, self.fit(problem, 0), gamma=0.0)


@dataclass(frozen=True)
class RationaleRerank(RationaleMethod):
    """The ablation that drops the most sensitive tokens only at prediction."""

    name: ClassVar[str] = "rationale-rerank"

    keep: float = 0.35
    """The share of a text that is left. The paper's reranked rationales are about this long."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share(self, "keep")

    def apply(self, problem: Problem) -> MethodResult:
        model = cast(Rationalising, self.fit(problem, 0)).reranked(self.keep)
        return MethodResult(model, None, {"gamma": 0.0, "keep": self.keep})
