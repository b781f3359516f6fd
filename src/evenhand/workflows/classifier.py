"""Where the decisions to audit come from: a column, or a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from evenhand.data.table import Column, Table
from evenhand.errors import InputError
from evenhand.models.references import ModelReference
from evenhand.models.seen import seen_warning
from evenhand.progress import step
from evenhand.workflows import decisions
from evenhand.workflows.decisions import Decisions
from evenhand.workflows.inputs import Layout


@dataclass(frozen=True)
class Classifier:
    pred: str | None = None
    score: str | None = None
    model: str | None = None
    threshold: float | None = None
    model_positive: Sequence[str] = ()
    trust: bool = False

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.pred, self.score, self.model)) != 1:
            raise InputError("Pass exactly one of --pred COLUMN, --score COLUMN and --model REF.")
        if self.threshold is not None and self.pred is not None:
            raise InputError("--threshold cuts scores. Pass it with --score or --model.")
        if not math.isfinite(self.cut_off) or (self.model and not 0 <= self.cut_off <= 1):
            wanted = "a number from 0 to 1" if self.model else "a finite number"
            raise InputError(f"--threshold is {self.threshold}. Pass {wanted}.")
        if self.model_positive and self.model is None:
            raise InputError("--model-positive names a model's class. Pass it with --model.")

    @property
    def cut_off(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    @cached_property
    def reference(self) -> ModelReference:
        return ModelReference(str(self.model), tuple(self.model_positive), self.trust)

    def decide(self, table: Table, layout: Layout, pred_flag: str = "--pred") -> Decisions:
        labels = layout.labels(table)
        if self.pred is not None:
            column = table.column(self.pred, pred_flag)
            return decisions.from_predictions(column, labels, layout.positive)
        texts = table.column(layout.text, "--text").texts()
        with step(f"Scoring {len(texts):,} texts"):
            return self.ask_model(texts, labels, layout.positive)

    def ask_model(self, texts: list[str], labels: Column, positive: Sequence[object]) -> Decisions:
        """`labels` only says which classes there are, so it need not line up with the texts."""
        model, is_named = self.reference.model, bool(self.model_positive)
        decided = decisions.from_model(model, texts, labels, positive, self.cut_off, is_named)
        seen = seen_warning(Path(str(self.model)).expanduser(), texts)
        return replace(decided, warnings=(*decided.warnings, *seen))

    def describe(self) -> dict[str, object]:
        if self.pred is not None:
            return {"name": f'the predictions in "{self.pred}"'}
        return {"name": self.model or f'the scores in "{self.score}"', "threshold": self.cut_off}
