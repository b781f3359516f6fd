"""What the neural methods require of a model and of the data, checked before any training."""

from typing import Any

from evenhand.data.attribute import Attribute
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError, listing
from evenhand.models.base import Trainer
from evenhand.models.extras import require_neural

LSTM = "lstm"
ENCODERS = "lstm, hf:NAME_OR_FOLDER"


def require_ability(trainer: Trainer, ability: Any, method: str, need: str, fit: str) -> None:
    if not isinstance(trainer, ability):
        require_neural(f"The method {method}")
        raise InputError(
            f"{method} needs {need}, and {trainer.describe()['name']} does not offer that. "
            f"The models that do are: {fit}. Pass --model lstm, or leave --model out."
        )


def require_groups_to_learn(train: Dataset, method: str) -> None:
    names = Attribute.of(train).names
    if len(names) < 2:
        raise InputError(
            f"{method} learns what tells groups apart, and the training rows have only: "
            f"{listing(names) or 'none'}. Add rows of another group."
        )


def require_share(options: object, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and not 0 < value < 1:
            raise InputError(f"The option {name}={value} must be above 0 and below 1.")


def strengths(name: str, text: str) -> list[float]:
    """The numbers, in rising order, of an option such as gamma=0.01,0.1,1."""
    try:
        values = sorted({float(part) for part in text.split(",")})
    except ValueError:
        values = []
    if not values or not all(0 <= value < float("inf") for value in values):
        raise InputError(
            f'The option {name}="{text}" must be a number from 0 up, or several to choose from on '
            f"the validation rows, as in {name}=0.1,1."
        )
    return values
