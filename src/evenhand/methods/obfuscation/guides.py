"""The models that obfuscation tries to get past: the paper's 007-classifiers."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from evenhand.errors import InputError
from evenhand.models.base import Model
from evenhand.models.extras import require_neural
from evenhand.models.references import open_model

_NeuralGuide = Literal["midas", "nuli", "sentiment"]


@dataclass(frozen=True)
class GuideChoice:
    name: str
    model: str | None = None
    epochs: int | None = None
    batch: int | None = None
    positive: str | None = None
    trust: bool = False

    def open(self) -> Model | None:
        """The guide, or None where the model that is being debiased guides itself."""
        name = self.name
        if name in get_args(_NeuralGuide):
            require_neural(f"The {name} guide")
            from evenhand.models.neural.guides import load_guide

            return load_guide(cast(_NeuralGuide, name), self.model, self.epochs, self.batch)
        if self.model or self.epochs or self.batch:
            raise InputError(
                "guide_model, guide_epochs and guide_batch set up the midas, nuli and sentiment "
                f"guides. Leave them out with guide={name}."
            )
        if name == "self":
            return None
        try:
            return open_model(name, [self.positive] if self.positive else [], self.trust)
        except InputError as error:
            advice = str(error).replace("--trust", "trust=true")
            advice = advice.replace("--model-positive", "guide_positive=")
            raise InputError(
                f"The guide is not self, midas, nuli or sentiment, so it must be a model. {advice}"
            ) from error
