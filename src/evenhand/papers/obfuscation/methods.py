"""Debiasing by obfuscation, its controls, and the paper's counterfactual augmentation.

The search is greedy-select, random-replace: edit a text until the guide changes its decision.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, ClassVar, Literal, cast, get_args

import numpy as np
import regex

from evenhand.arrays import Bools, Floats, Ints
from evenhand.classifiers.model import Model
from evenhand.data.dataset import Dataset
from evenhand.data.splits import assign_splits, require_every_class
from evenhand.data.text import token_spans, tokens
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.text import read_lines
from evenhand.methods.base import Edit, Method, MethodResult, Problem, require_positive_class
from evenhand.models.base import Trainer
from evenhand.models.references import open_model
from evenhand.progress import step
from evenhand.specs import require_positive
from evenhand.spelling import called_from

_INSIDE_A_TOKEN = regex.compile(r"(?<=\w['’*]?|[@#])\w|(?<=\w)['’*]\w")
_TEXTS_AT_ONCE = 500

# One text's search yields the texts that it wants scored, and is sent their probabilities.
Search = Generator[list[str], Floats, Edit]

_NeuralGuide = Literal["midas", "nuli", "sentiment"]
# An error about the guide names this method's options, whoever the caller is.
_GUIDE_OPTIONS = {"--model-positive": "guide_positive", "--trust": "trust"}


class Draft:
    """A text that is edited token by token. A position is a token's index in the original."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._original_spans = token_spans(text)
        self._spans = list(self._original_spans)
        self._words: dict[int, str] = {}

    def free_positions(self) -> list[int]:
        return [position for position in range(len(self._spans)) if position not in self._words]

    def token(self, position: int) -> str:
        start, end = self._spans[position]
        return self.text[start:end]

    def trial(self, position: int, word: str) -> str:
        """The text with `word` at a free position or, for "", without that token."""
        start, end = self._spans[position]
        left, right = self.text[:start], self.text[end:]
        if word:
            return _joined(_joined(left, word), right)
        # Some tokenisers read a spare space as a token of its own.
        if not left or left.endswith(" "):
            return left + right.removeprefix(" ") if right else left[:-1]
        return _joined(left, right)

    def replace(self, position: int, word: str) -> None:
        edited = self.trial(position, word)
        growth, later = len(edited) - len(self.text), slice(position + 1, None)
        self._spans[later] = [(start + growth, end + growth) for start, end in self._spans[later]]
        self.text, self._words[position] = edited, word

    def changes(self) -> list[tuple[int, int, str]]:
        """The start and end of each replaced span of the original, and what replaced it."""
        return [(*self._original_spans[at], word) for at, word in sorted(self._words.items())]


def _joined(left: str, right: str) -> str:
    """Replacing or deleting the mark in "well,done" must not fuse its neighbours."""
    text = left + right
    return f"{left} {right}" if _INSIDE_A_TOKEN.match(text, len(left)) else text


@dataclass(frozen=True)
class Rules:
    one_token: bool = False
    """Edit one position, as the paper's code does, and not until the decision flips."""
    greedy: bool = True
    """Select the token whose deletion lowers the score most, and not one at random."""
    draws: int = 50
    max_queries: int = 2000


def obfuscate(
    texts: Sequence[str],
    rows: Sequence[int],
    guide: Model,
    words: Sequence[str],
    rules: Rules,
    seed: int,
) -> list[Edit]:
    """Search all texts in step, so that the guide is asked in large batches."""
    edits: list[Edit] = []
    with step("Obfuscating", len(texts)) as advance:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            window = slice(start, start + _TEXTS_AT_ONCE)
            searches = [
                search(text, row, guide, words, rules, seed)
                for text, row in zip(texts[window], rows[window], strict=True)
            ]
            asking = {index: next(each) for index, each in enumerate(searches)}
            finished = {}
            while asking:
                for index, answer in _answers(guide, asking).items():
                    try:
                        asking[index] = searches[index].send(answer)
                    except StopIteration as stop:
                        finished[index] = stop.value
                        del asking[index]
                        advance(1)
            edits += [finished[index] for index in range(len(searches))]
    return edits


def _answers(guide: Model, asking: dict[int, list[str]]) -> dict[int, Floats]:
    probabilities = guide.predict_proba([text for texts in asking.values() for text in texts])
    ends = np.cumsum([len(texts) for texts in asking.values()])
    return dict(zip(asking, np.split(probabilities, ends[:-1]), strict=True))


def search(
    text: str, row: int, guide: Model, words: Sequence[str], rules: Rules, seed: int
) -> Search:
    """One text's search. Its random choices depend on the seed and the row, not on other texts."""
    random = np.random.default_rng([seed, row])
    draft, asked = Draft(text), _Queries(guide, (yield [text])[0])
    already_harmless = bool(asked.read(asked.first[None])[1][0])
    flipped = False
    while not flipped and (free := draft.free_positions()):
        # Keep one query back for the replacement itself.
        if (affordable := rules.max_queries - asked.queries - 1) < 1:
            break
        if len(free) > affordable:
            free = sorted(random.choice(free, affordable, replace=False).tolist())
        if not rules.greedy:
            free = [free[random.integers(len(free))]]
        scores, escapes = yield from asked.ask([draft.trial(position, "") for position in free])
        best = int(np.argmin(scores))
        is_final = rules.one_token or already_harmless
        draws = 1 if is_final and not escapes[best] else rules.draws
        draws = min(draws, rules.max_queries - asked.queries)
        candidates = _draw(words, draft.token(free[best]), draws, random)
        word, flipped = yield from asked.pick(draft, free[best], candidates)
        draft.replace(free[best], word)
        if is_final:
            break
    flipped = flipped and not already_harmless
    return Edit(row, text, draft.text, draft.changes(), flipped, already_harmless, asked.queries)


def _draw(words: Sequence[str], old: str, count: int, random: np.random.Generator) -> list[str]:
    drawn = [words[index] for index in random.integers(len(words), size=count)]
    others = [word for word in drawn if word.casefold() != old.casefold()]
    return others or [next((word for word in words if word.casefold() != old.casefold()), old)]


@dataclass
class _Queries:
    """One text's queries to the guide."""

    guide: Model
    first: Floats
    """The guide's probabilities for the unedited text."""
    queries: int = 1

    def read(self, probabilities: Floats) -> tuple[Floats, Bools]:
        """Return the score of the decision to escape, and whether each text escapes it."""
        guide, decisions = self.guide, self.guide.decide(probabilities)
        if guide.scheme.positive:
            return guide.scores(probabilities), ~guide.scheme.flagged[decisions]
        label = guide.decide(self.first[None])[0]
        return probabilities[:, label], decisions != label

    def ask(self, texts: list[str]) -> Generator[list[str], Floats, tuple[Floats, Bools]]:
        self.queries += len(texts)
        return self.read((yield texts))

    def pick(
        self, draft: Draft, position: int, candidates: list[str]
    ) -> Generator[list[str], Floats, tuple[str, bool]]:
        """The first candidate that escapes, or else the lowest-scoring one, and if it escaped."""
        scores: list[float] = []
        while len(scores) < len(candidates):
            # The first draw often works, so ask in growing waves and not for all at once.
            wave = candidates[len(scores) : 4 * len(scores) + 1]
            wave_scores, escapes = yield from self.ask([draft.trial(position, w) for w in wave])
            if escapes.any():
                return wave[int(escapes.argmax())], True
            scores += wave_scores.tolist()
        return candidates[int(np.argmin(scores))], False


@dataclass(frozen=True)
class FalsePositives:
    """Some false positives, and the model that made them."""

    rows: Dataset
    model: Model
    predictions: Ints


@dataclass(frozen=True)
class HarvestingMethod(Method):
    """A method that starts from false positives or, with no positive class, from all mistakes."""

    harvest: Literal["validation", "cross-fit"] = "validation"
    """The paper takes validation rows, on which training also stops early. `cross-fit` takes
    training rows, each judged by a model that did not see it."""
    folds: int = 5

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise InputError(f"The option folds={self.folds} must be 2 or more.")

    def apply(self, problem: Problem) -> MethodResult:
        harvests = [found for found in self.collect(problem) if len(found.rows)]
        if not harvests:
            return problem.keep_baseline("it made no false positives to learn from", harvested=0)
        return self.learn_from(problem, harvests)

    def learn_from(self, problem: Problem, harvests: list[FalsePositives]) -> MethodResult:
        raise NotImplementedError

    def collect(self, problem: Problem) -> list[FalsePositives]:
        if self.harvest == "validation":
            probabilities = problem.validation_probabilities
            return [_false_positives(problem.validation, problem.baseline, probabilities)]
        train = problem.train
        folds = assign_splits(train, [1.0] * self.folds, problem.seed)
        harvests = []
        with step("Cross-fitting", self.folds) as advance:
            for fold in np.unique(folds):
                rest = train.take(np.flatnonzero(folds != fold))
                held_out = train.take(np.flatnonzero(folds == fold))
                require_every_class(rest, "training")
                model = problem.trainer.fit(rest, problem.validation, problem.seed)
                probabilities = model.predict_proba(held_out.texts)
                harvests.append(_false_positives(held_out, model, probabilities))
                advance(1)
        return harvests


def pooled(harvests: list[FalsePositives]) -> Dataset:
    return reduce(Dataset.plus, (found.rows for found in harvests))


def mistakes(data: Dataset, predictions: Ints) -> Ints:
    """The indices of false positives or, with no positive class, of all wrong predictions."""
    if data.scheme.positive:
        return np.flatnonzero(data.scheme.flagged[predictions] & ~data.is_positive)
    return np.flatnonzero(predictions != data.labels)


def _false_positives(data: Dataset, model: Model, probabilities: Floats) -> FalsePositives:
    predictions = model.decide(probabilities)
    wrong = mistakes(data, predictions)
    return FalsePositives(data.take(wrong), model, predictions[wrong])


@dataclass(frozen=True)
class Obfuscate(HarvestingMethod):
    """Edit each false positive until a guide stops flagging it, and retrain with those added."""

    guide: str = "self"
    form: Literal["flip", "one-token"] = "flip"
    words: Path | None = None
    """Replacement words, the first on each line, so that a GloVe file serves."""
    draws: int = 50
    max_queries: int = 2000
    guide_model: str | None = None
    guide_epochs: int | None = None
    guide_batch: int | None = None
    guide_positive: str | None = None
    trust: bool = False

    greedy: ClassVar[bool] = True
    origin: ClassVar[str] = "obfuscated"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "draws", "guide_epochs", "guide_batch")
        if self.max_queries < 3:
            raise InputError("One edit takes three queries. Set max_queries to 3 or more.")

    def check(self, trainer: Trainer, train: Dataset) -> None:
        # Both can fail on bad input, which should not wait for the baseline to train.
        _ = self._listed_words, self._external_guide

    def learn_from(self, problem: Problem, harvests: list[FalsePositives]) -> MethodResult:
        added, edits = self.synthesise(problem, harvests)
        result = problem.retrain(problem.train.plus(added), **self._diagnostics(edits))
        return replace(result, edits=edits)

    def synthesise(
        self, problem: Problem, harvests: list[FalsePositives]
    ) -> tuple[Dataset, list[Edit]]:
        """The edited rows, which keep their true labels. Those that did not flip stay too."""
        words = self._listed_words or training_vocabulary(problem.train)
        rules = Rules(self.form == "one-token", self.greedy, self.draws, self.max_queries)
        edits: list[Edit] = []
        for found in harvests:
            guide, rows = self._external_guide or found.model, found.rows
            edits += obfuscate(rows.texts, rows.rows.tolist(), guide, words, rules, problem.seed)
        added = replace(pooled(harvests), texts=[edit.edited for edit in edits])
        return added.marked(self.origin), edits

    @cached_property
    def _external_guide(self) -> Model | None:
        """The guide, or None where the model that is being debiased guides itself."""
        name, settings = self.guide, (self.guide_model, self.guide_epochs, self.guide_batch)
        if name in get_args(_NeuralGuide):
            require_neural(f"The {name} guide")
            from evenhand.papers.obfuscation.guides import load_guide

            return load_guide(cast(_NeuralGuide, name), *settings)
        if any(settings):
            raise InputError(
                "guide_model, guide_epochs and guide_batch set up the midas, nuli and sentiment "
                f"guides. Leave them out with guide={name}."
            )
        if name == "self":
            return None
        positive = [self.guide_positive] if self.guide_positive else []
        try:
            with called_from(_GUIDE_OPTIONS):
                return open_model(name, positive, self.trust)
        except InputError as error:
            raise InputError(
                f"The guide is not self, midas, nuli or sentiment, so it must be a model. {error}"
            ) from error

    @cached_property
    def _listed_words(self) -> list[str] | None:
        if self.words is None:
            return None
        firsts = (line.split(maxsplit=1)[0] for line in read_lines(self.words) if line.strip())
        if not (words := list(dict.fromkeys(firsts))):
            raise InputError(f"{self.words} has no words. Write one on each line.")
        return words

    def _diagnostics(self, edits: list[Edit]) -> dict[str, Any]:
        flipped = sum(edit.flipped for edit in edits)
        already_harmless = sum(edit.already_harmless for edit in edits)
        return {
            "guide": self.guide,
            "form": self.form,
            "harvest": self.harvest,
            "words": self.words.name if self.words else "training vocabulary",
            "harvested": len(edits),
            "flipped": flipped,
            "not_flipped": len(edits) - flipped - already_harmless,
            "already_harmless": already_harmless,
            "tokens_replaced": sum(len(edit.changes) for edit in edits),
            "queries": sum(edit.queries for edit in edits),
        }


def training_vocabulary(train: Dataset) -> list[str]:
    """The distinct words of the training texts or, if they have none, their distinct tokens."""
    chunks = {chunk for text in train.texts for chunk in text.lower().split()}
    found = sorted({token for chunk in chunks for token in tokens(chunk)})
    return [token for token in found if token.isalpha()] or found or ["word"]


@dataclass(frozen=True)
class RawFalsePositives(HarvestingMethod):
    """Add the false positives unedited. Does the editing matter?"""

    def learn_from(self, problem: Problem, harvests: list[FalsePositives]) -> MethodResult:
        added = pooled(harvests).marked("raw-false-positive")
        return problem.retrain(problem.train.plus(added), harvested=len(added))


@dataclass(frozen=True)
class RandomEdits(Obfuscate):
    """Edit at random positions. Does the greedy selection matter?"""

    greedy: ClassVar[bool] = False
    origin: ClassVar[str] = "random-edit"


@dataclass(frozen=True)
class RandomHarmless(HarvestingMethod):
    """Add as many harmless rows, drawn from the same pool. Does picking the mistakes matter?"""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "random-harmless")

    def learn_from(self, problem: Problem, harvests: list[FalsePositives]) -> MethodResult:
        pool = problem.validation if self.harvest == "validation" else problem.train
        count = sum(len(found.rows) for found in harvests)
        drawn = problem.random().choice(np.flatnonzero(~pool.is_positive), count, replace=False)
        added = pool.take(np.sort(drawn)).marked("random-harmless")
        return problem.retrain(problem.train.plus(added), harvested=count)


@dataclass(frozen=True)
class CdaLabel(HarvestingMethod):
    """Add the false positives unedited, under the wrong label that the model gave them."""

    def check(self, trainer: Trainer, train: Dataset) -> None:
        require_positive_class(train, "cda-label")

    def learn_from(self, problem: Problem, harvests: list[FalsePositives]) -> MethodResult:
        labels = np.concatenate([found.predictions for found in harvests])
        added = replace(pooled(harvests), labels=labels).marked("relabelled")
        return problem.retrain(problem.train.plus(added), harvested=len(added))
