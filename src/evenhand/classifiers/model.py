"""What every model offers: probabilities, and the scores and decisions that follow from them."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.calls import Remote
from evenhand.data.duplicates import text_key
from evenhand.data.labels import Label, LabelScheme
from evenhand.data.predictions import DEFAULT_THRESHOLD, is_flagged
from evenhand.data.text import tokens
from evenhand.errors import CountedNote, InputError, note_if_any
from evenhand.io.in_memory import as_texts
from evenhand.io.table import Column
from evenhand.spelling import option

HASH_TYPE = np.dtype("<u8")

# Class probabilities can miss 1 by this much if they are rounded, or in half precision.
_ROUNDING = 0.02
_SHORTEST_OUTLINE = 6

_TRAINED_ON = (
    "The model was trained or tuned on the texts of {}, so these figures flatter it. "
    "Use rows that it has not seen, such as its run's test.jsonl."
)
_HARM = re.compile(
    "toxic|obscen|threat|insult|hat(e|red)|attack|sex|harass|violen|harm|abus|offens|profan"
    "|racis|spam|bully|phobi",
    re.IGNORECASE,
)
_NO_HARM = re.compile(
    r"\b(no[nt]?|neither|normal|neutral|ok|safe|clean|benign|ham|harmless|acceptable)\b|^no[nt]",
    re.IGNORECASE,
)


class Model(ABC):
    """A text classifier. It takes raw texts, and never needs their groups.

    `load` and `debias` give one, and every function that takes `model=` accepts one.

    Attributes
    ----------
    classes : tuple
        The labels that it can predict, in the order of the columns of `predict_proba`.
    scheme : LabelScheme
        The `classes`, and which of them mean flagged (`scheme.positive`).
    training_hashes : numpy.ndarray or None
        A hash of each text that it learned from, if that is known. An audit of those
        texts carries a warning.
    threshold : float
        The score above which `predict` flags a text: 0.5, except that a repair keeps yours.
    gives_scores : bool
        False for an LLM judge whose server gives only verdicts. Its probabilities are 0 or 1.
    needs_scores : bool
        True for a model that was repaired from scores. Its `predict` and `predict_proba` take
        each text's score from the frozen model too, as `scores=`.
    remote : object or None
        For a hosted model, its `usage()` so far, and its `warnings()` about cached answers.

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> model = evenhand.debias(data=synthetic_forum(600), groups="community").model
    >>> model.predict(["thanks for sharing", "nobody asked you"])
    [0, 1]
    """

    scheme: LabelScheme
    training_hashes: NDArray[np.uint64] | None = None
    # Each label has a probability of its own, after a first class that stands for no label.
    is_multi_label: ClassVar[bool] = False
    # Its `training_hashes` are of `outlines_of` the texts, from which no word can be guessed.
    hashes_outlines = False

    @property
    def threshold(self) -> float:
        return DEFAULT_THRESHOLD

    @property
    def remote(self) -> Remote | None:
        return None

    @property
    def needs_scores(self) -> bool:
        return False

    def given(self, scores: Column) -> "Model":
        """For a model that `needs_scores`: the model for just the rows that have these scores."""
        raise InputError(
            f"This model reads only texts. Leave out {option('--score')}, which is for a model "
            "that was repaired from a column of scores."
        )

    @property
    def gives_scores(self) -> bool:
        return True

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.scheme.classes

    @abstractmethod
    def _probabilities(self, texts: list[str]) -> Floats:
        """Rows × classes for one or more texts, batched inside, in the order given."""

    def predict_proba(self, texts: Iterable[str | None]) -> Floats:
        """Give a row for each text, with the probability of each of `classes`."""
        strings = as_texts(texts)
        return self._probabilities(strings) if strings else np.empty((0, len(self.classes)))

    def unanswered(self, texts: Sequence[str]) -> list[str | None]:
        """Give the reason for each text that a hosted model does not answer, and else None.

        `predict` and `predict_proba` raise an InputError for such a text, and never guess.
        """
        return [None] * len(texts)

    def predict(self, texts: Iterable[str | None]) -> list[Label]:
        """Give the predicted label of each text."""
        _, decisions = classify(self, as_texts(texts))
        return self.scheme.decode(decisions)

    def scores(self, probabilities: Floats) -> Floats:
        """The probability of being flagged or, without a flagged class, of the predicted one."""
        if self.scheme.positive:
            return flagged_scores(self, probabilities, self.scheme.flagged)
        return np.asarray(probabilities.max(axis=1))

    def decide(self, probabilities: Floats, threshold: float | None = None) -> Ints:
        """Each row's class index: the likeliest class on its score's side of the threshold."""
        flagged, threshold = self.scheme.flagged, self.threshold if threshold is None else threshold
        if self.is_multi_label:
            given = np.where(
                flagged, is_flagged(probabilities, threshold), is_flagged(probabilities)
            )
            return likeliest_given(probabilities, given[:, 1:], flagged)
        if self.scheme.positive:
            flags = is_flagged(self.scores(probabilities), threshold)
            probabilities = np.where(flags[:, None] == flagged, probabilities, -np.inf)
        return np.asarray(probabilities.argmax(axis=1))

    def caveats(self, texts: Sequence[str]) -> list[str]:
        """Warnings about texts that the model cannot read in full."""
        return []


class OwnRuleModel(Model):
    """A model that comes with its own `predict`, which need not follow from its probabilities."""

    @abstractmethod
    def own_decisions(self, texts: list[str], probabilities: Floats) -> Ints:
        """Each row's class index, for one or more texts."""

    def own_threshold(self, flagged: Bools) -> float:
        """The score of the `flagged` classes at which its decision turns, as far as it says."""
        return DEFAULT_THRESHOLD


def classify(model: Model, texts: list[str]) -> tuple[Floats, Ints]:
    """The probabilities, and the class indices that the model gives when no threshold is set."""
    probabilities = model.predict_proba(texts)
    if texts and isinstance(model, OwnRuleModel):
        return probabilities, model.own_decisions(texts, probabilities)
    return probabilities, model.decide(probabilities)


def flagged_scores(model: Model, probabilities: Floats, flagged: Bools) -> Floats:
    """The sum of the flagged classes or, as independent labels do not add up, the highest."""
    chosen = probabilities[:, flagged]
    are_classes = sums_to_one(probabilities) & (not model.is_multi_label)
    return np.asarray(np.where(are_classes, chosen.sum(axis=1), chosen.max(axis=1, initial=0)))


def sums_to_one(outputs: Floats) -> Bools:
    return np.asarray(np.abs(outputs.sum(axis=1) - 1) <= _ROUNDING)


def are_all_harms(labels: Sequence[str]) -> bool:
    """Such labels are independent: classes that exclude each other need one for a harmless text."""
    words = [label.replace("_", " ") for label in labels]
    return sum(bool(_HARM.search(each)) for each in words) > 1 and not any(
        map(_NO_HARM.search, words)
    )


def multi_label_scheme(labels: Sequence[Label], positive: Sequence[object]) -> LabelScheme:
    """The classes of a multi-label model: one for no label, then `labels`."""
    none = "none" if LabelScheme(tuple(labels)).index("none") is None else "none of these"
    return LabelScheme.of((none, *labels), positive, "--model-positive")


def with_no_label(labels: Floats) -> Floats:
    """The probabilities of a multi-label model's classes, from those of its labels."""
    return np.column_stack([1 - labels.max(axis=1), labels])


def likeliest_given(probabilities: Floats, given: Bools, flagged: Bools) -> Ints:
    """A multi-label model's class: the likeliest label that is `given`, a flagged one first."""
    ranks = np.where(given, 1 + probabilities[:, 1:] + 2 * flagged[1:], 0)
    return np.where(given.any(axis=1), 1 + ranks.argmax(axis=1), 0)


def record_training(model: Model, hashes: NDArray[np.uint64] | None) -> None:
    # Models are frozen so that their weights cannot change, and this changes no score.
    object.__setattr__(model, "training_hashes", hashes)


def hashes_of(texts: Iterable[str]) -> NDArray[np.uint64]:
    """A 64-bit hash of each text, which duplicates share."""
    keys = (text_key(text).encode(errors="replace") for text in texts)
    digests = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, dtype=HASH_TYPE)


def outlines_of(texts: Iterable[str]) -> Iterator[str]:
    """Each token's length and end letters, for the texts that are long enough to be told apart."""
    for own in map(tokens, texts):
        if len(own) >= _SHORTEST_OUTLINE:
            yield "".join([f"{len(each)}{(each[0] + each[-1]) * each.isalpha()}" for each in own])


def recognised_texts(model: Model, texts: list[str]) -> tuple[Bools, Bools]:
    """Which texts the model could have kept a trace of, and which of those it learned from."""
    if model.training_hashes is None:
        return np.zeros(len(texts), dtype=bool), np.zeros(len(texts), dtype=bool)
    keys = [next(outlines_of([text]), "") for text in texts] if model.hashes_outlines else texts
    is_known = np.array([bool(key.strip()) for key in keys], dtype=bool)
    return is_known, is_known & np.isin(hashes_of(keys), model.training_hashes)


def reading_warnings(model: Model, texts: list[str]) -> list[str]:
    empty = sum(not text.strip() for text in texts)
    return [*note_if_any("The text is empty in {}.", empty, "row"), *model.caveats(texts)]


def training_row_warnings(model: Model, texts: list[str]) -> list[str]:
    return note_if_any(_TRAINED_ON, int(recognised_texts(model, texts)[1].sum()), "row")


def training_rows_in(notes: Iterable[str]) -> int:
    """How many rows those of `training_row_warnings` count."""
    return sum(e.number for e in notes if isinstance(e, CountedNote) and e.template == _TRAINED_ON)


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
