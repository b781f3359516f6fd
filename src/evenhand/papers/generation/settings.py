"""The options of `generate train`: the language model's, and the method's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from evenhand.errors import InputError
from evenhand.models.neural.training import Device
from evenhand.papers.rationales.methods import SEARCH, gammas
from evenhand.specs import (
    Spec,
    require_fraction,
    require_not_negative,
    require_positive,
    require_share,
)
from evenhand.spelling import option

DEFAULT_MODEL = "hf:gpt2"

BIAS_PAIR, TOKEN_BY_TOKEN = 1, 2
"""The recipes. A folder that names none was trained with the first."""
_BIAS_PAIR_DEFAULTS = {"gamma": "0.01,0.1,1", "context": "true"}

PLAIN, ENERGY, BAN, ENERGY_AND_BAN = "plain", "energy", "ban", "energy-ban"
"""The systems that a generator can be."""
WITH_GATES, WITH_BAN = (ENERGY, ENERGY_AND_BAN), (BAN, ENERGY_AND_BAN)
BEST = "best"


@dataclass(frozen=True)
class Tuning:
    """The language model, and how it is fine-tuned."""

    name: str
    epochs: int = 1
    batch: int = 16
    lr: float = 1e-4
    length: int = 64
    """The most tokens of a continuation that are learned from and scored."""
    hide: float = 0.3
    """The share of tokens that are hidden in half the prompts, so that shut gates are familiar."""
    rows: int | None = None
    """A sample of the training rows to fine-tune on."""
    cpu_bfloat16: bool = False
    device: Device = "auto"
    revision: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch", "lr", "length", "rows")
        require_fraction(self, "hide")

    @classmethod
    def of(cls, text: str, epochs: int | None = None) -> Self:
        spec = _with_epochs(text, epochs)
        if not spec.name.startswith("hf:") or spec.name == "hf:":
            raise InputError(
                f'"{spec.name}" is not a language model. Pass '
                f"{option('--model', 'hf:NAME_OR_FOLDER')}, such as {DEFAULT_MODEL}."
            )
        name = spec.name.removeprefix("hf:")
        # Evaluation loads it again, perhaps from another working folder.
        return spec.build(cls, name=str(Path(name).resolve()) if Path(name).is_dir() else name)


@dataclass(frozen=True)
class Gating:
    """How the two extractors are trained, and what the generator uses."""

    tolerance: float = 0.7
    selection: float = 0.7
    gamma: str = SEARCH
    """The constraint's weight. Given several values, or "search", training keeps the one that
    reads fewest sensitive tokens within the budget."""
    budget: float = 0.1
    """How far validation perplexity may rise for that choice, as a share of the plain model's."""
    bias_selection: float = 0.3
    """The share of tokens that count as sensitive. If it is above 1 − selection, the model has to
    read some of them to meet its selection target."""
    context: bool = False
    """Whether a task gate may depend on the rest of the prompt."""
    warmup: int = 0
    """Steps over which the target comes down from 1. Gates that open wide meanwhile can stick."""
    hidden: int = 32
    lr: float = 4e-3
    epochs: int | None = None
    """By default 1 for the task extractor, and 4 for the first recipe's bias pair."""
    rows: int | None = None
    """A sample of the training rows for the task extractor, which has few weights."""
    validation_rows: int | None = None
    """A sample of the validation rows, on which gamma and the system are chosen."""
    use: Literal["best", "energy", "ban", "energy-ban"] = "best"
    """The gates, a ban on gendered words, or both. `choose_system` says which is best."""
    recipe: int = TOKEN_BY_TOKEN
    """Recipe 1 trains the paper's bias pair on whole prompts. Recipe 2 judges each token alone."""

    def __post_init__(self) -> None:
        require_share(self, "tolerance", "selection", "bias_selection", "budget")
        require_positive(self, "hidden", "lr", "epochs", "rows", "validation_rows")
        require_not_negative(self, "warmup")
        gammas(self.gamma)
        if self.recipe not in (BIAS_PAIR, TOKEN_BY_TOKEN):
            raise InputError(f"There is no recipe {self.recipe}. Pass recipe=1 or recipe=2.")

    @classmethod
    def of(cls, text: str, epochs: int | None = None) -> Self:
        spec = _with_epochs(text, epochs)
        if spec.name != "rationale":
            raise InputError(
                f'There is no method "{spec.name}" for generation. Pass '
                f"{option('--method', 'rationale')}, then any ,key=value. The evaluation runs its "
                "rivals."
            )
        if spec.build(cls).recipe == BIAS_PAIR:
            spec = spec.plus(_BIAS_PAIR_DEFAULTS | dict(spec.options))
        return spec.build(cls)


def _with_epochs(text: str, epochs: int | None) -> Spec:
    spec = Spec.parse(text)
    return spec if epochs is None else spec.plus({"epochs": str(epochs), **spec.options})
