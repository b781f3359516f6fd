"""Logistic regression on word and character n-grams, and cheap changes to its weights."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy import sparse
from scipy.special import expit
from threadpoolctl import threadpool_limits

from evenhand.arrays import Bools, Floats, Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning
from evenhand.errors import InputError, note_if_any
from evenhand.models.base import Blends, FixedFeatureModel, FixedFeatureTrainer, TrainedModel
from evenhand.models.ngrams import Block, Ngrams
from evenhand.options import option
from evenhand.scoring.model import softmax
from evenhand.specs import require_positive

# Conjugate-gradient steps. A direction need only be rough, since the search sets its length.
_CG_STEPS = 7

# Below this share of flagged rows, balance=auto weighs flagged and harmless rows alike in all.
RARE_SHARE = 1 / 3
_BATCH = 10_000


def logistic_regression(c: float, **settings: Any) -> Any:
    """scikit-learn's, with inverse penalty `c`. From version 1.10 it takes `alpha`, and not `C`."""
    # scikit-learn is slow to import, and predicting does without it.
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(**settings)
    return solver.set_params(**{"alpha": 1 / c} if hasattr(solver, "alpha") else {"C": c})


@dataclass(frozen=True)
class LinearRows:
    """Training rows, vectorised once. A weight vector ends in the intercept."""

    c: float
    features: sparse.csr_array
    is_positive: Bools
    """Whether each row's label is the one that positive log-odds stand for."""
    weights: Floats

    @classmethod
    def of(
        cls,
        trainer: FixedFeatureTrainer,
        model: FixedFeatureModel,
        train: Dataset,
        positive_mask: Bools,
    ) -> Self:
        features, weights = model.fixed_features(train.texts), trainer.loss_weights(train)
        return cls(trainer.c, features, positive_mask[train.labels], weights)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.c, self.features[rows], self.is_positive[rows], self.weights[rows])

    def fit(self) -> Floats:
        # Not warm-started: the full model's weights know the rows that a fold must not.
        solver = logistic_regression(self.c, solver="newton-cg", max_iter=200)
        solver.fit(self.features, self.is_positive, self.weights)
        return np.append(solver.coef_[0], solver.intercept_).astype(np.float64)

    def fit_rescaled(self) -> Floats:
        """Fit with each feature scaled by its log-count ratio, as in Wang and Manning's NBSVM."""
        positive, negative = (
            1.0 + np.bincount(self.features[rows].indices, minlength=self.features.shape[1])
            for rows in (self.is_positive, ~self.is_positive)
        )
        ratios = np.log(positive / positive.sum() * negative.sum() / negative)
        scaled = self.features.copy()
        scaled.data *= ratios.astype(scaled.dtype)[scaled.indices]
        return np.asarray(replace(self, features=scaled).fit() * np.append(ratios, 1))

    def gradient(self, strengths: Floats) -> Floats:
        """The descent direction of a loss that raises each row's log-odds by its strength."""
        single = strengths.astype(np.float32)
        return np.concatenate([self.features.T @ single, single.sum(axis=0, keepdims=True)])

    def residuals(self, fitted: Floats) -> Floats:
        """Return each row's weighted error, which is its share of the fit's gradient."""
        probabilities = expit(log_odds(self.features, fitted))
        return np.asarray(self.weights * (self.is_positive - probabilities))

    def newton_steps(self, fitted: Floats, gradients: Floats) -> Floats:
        """Return the Newton step that the fit would take for each column of `gradients`."""
        probabilities = expit(log_odds(self.features, fitted))
        curvature = (self.c * self.weights * probabilities * (1 - probabilities))[:, None]
        residual = gradients.astype(np.float32)
        solution, direction = np.zeros_like(residual), residual.copy()
        size = (residual**2).sum(axis=0)
        for _ in range(_CG_STEPS):
            curved = self.gradient(curvature * log_odds(self.features, direction))
            curved[:-1] += direction[:-1]
            stride = size / np.maximum((direction * curved).sum(axis=0), 1e-30)
            solution += stride * direction
            residual -= stride * curved
            size, last = (residual**2).sum(axis=0), size
            direction = residual + size / np.maximum(last, 1e-30) * direction
        return self.c * solution.astype(np.float64)


def log_odds(features: sparse.csr_array, weights: NDArray[np.floating]) -> Floats:
    return np.asarray(features @ weights[:-1].astype(np.float32, copy=False) + weights[-1])


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(TrainedModel):
    kind = "linear"

    scheme: LabelScheme
    ngrams: Ngrams
    weights: Floats
    """Features × classes."""
    intercepts: Floats

    def _probabilities(self, texts: list[str]) -> Floats:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        logits = np.vstack([self.ngrams.transform(batch) @ self.weights for batch in batches])
        return softmax(logits + self.intercepts)

    def caveats(self, texts: Sequence[str]) -> list[str]:
        unread = sum(not self.ngrams.knows_a_word_of(text) for text in texts)
        return note_if_any(
            "The model knows none of the words in {}: it is guessing.", unread, "text"
        )

    def shifted(self, log_odds: float) -> Self:
        return replace(self, intercepts=self.intercepts + log_odds * self.scheme.flagged)

    def fixed_features(self, texts: Sequence[str]) -> sparse.csr_array:
        return self.ngrams.transform(texts).astype(np.float32)

    def weight_vector(self, positive_mask: Bools) -> Floats:
        return np.vstack([self.weights, self.intercepts]) @ np.where(positive_mask, 1.0, -1.0)

    def with_weight_change(self, change: Floats, positive_mask: Bools) -> Self:
        return replace(
            self,
            weights=self.weights + np.outer(change[:-1], positive_mask),
            intercepts=self.intercepts + change[-1] * positive_mask,
        )

    def write(self, folder: Path) -> dict[str, Any]:
        blocks = {"words": self.ngrams.words, "characters": self.ngrams.characters}
        vocabularies = {name: list(block.vocabulary) for name, block in blocks.items()}
        (folder / "vocabulary.json").write_text(json.dumps(vocabularies), encoding="ascii")
        arrays = {f"idf.{name}": block.idf for name, block in blocks.items()}
        arrays |= {"weights": self.weights, "intercepts": self.intercepts}
        (folder / "weights.safetensors").write_bytes(save(arrays))
        return {"clean": self.ngrams.cleaning}

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        vocabularies = json.loads((folder / "vocabulary.json").read_bytes())
        arrays = load_file(folder / "weights.safetensors")
        words, characters = (
            Block({term: at for at, term in enumerate(vocabularies[name])}, arrays[f"idf.{name}"])
            for name in ("words", "characters")
        )
        shape = (len(words.idf) + len(characters.idf), len(scheme.classes))
        if settings["clean"] not in get_args(Cleaning) or arrays["weights"].shape != shape:
            raise ValueError("its classes or settings do not fit the weights")
        ngrams = Ngrams(settings["clean"], words, characters)
        return cls(scheme, ngrams, arrays["weights"], arrays["intercepts"])


@dataclass(frozen=True)
class LinearTrainer:
    refits_quickly: ClassVar[bool] = True

    c: float = 4.0
    """The inverse strength of the L2 penalty."""
    min_texts: int = 2
    balance: Literal["auto", "true", "false"] = "auto"
    clean: Cleaning = "gentle"

    def __post_init__(self) -> None:
        require_positive(self, "c", "min_texts")

    def describe(self) -> dict[str, Any]:
        return {"name": "linear", **asdict(self)}

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> LinearModel:
        ngrams, features = self._vectorise(train)
        return self._solve(ngrams, features, train)

    def features(self, train: Dataset, seed: int) -> sparse.csr_array:
        return self._vectorise(train)[1]

    def fit_blended(
        self, train: Dataset, validation: Dataset, blends: Blends, seed: int
    ) -> LinearModel:
        ngrams, features = self._vectorise(train)
        share = blends.share[:, None]
        between = features[blends.first] * (1 - share) + features[blends.second] * share
        rows = np.concatenate([np.arange(len(train)), blends.first])
        features = sparse.vstack([features, between], format="csr")
        return self._solve(ngrams, features, train.take(rows))

    def loss_weights(self, train: Dataset) -> Floats:
        has_positive = bool(train.scheme.positive)
        binarised = train.is_positive.astype(np.int64) if has_positive else train.labels
        is_rare = has_positive and binarised.mean() < RARE_SHARE
        if self.balance == "false" or (self.balance == "auto" and not is_rare):
            return train.weights
        sizes = np.bincount(binarised)
        return train.weights * (len(train) / (len(sizes) * sizes[binarised]))

    def _vectorise(self, train: Dataset) -> tuple[Ngrams, sparse.csr_array]:
        ngrams, features = Ngrams.fit(train.texts, self.clean, self.min_texts)
        if features.shape[1] == 0:
            raise InputError(
                f"No word or part of one occurs in {self.min_texts} training texts, so there is "
                f"nothing to learn from. Check that {option('--text')} gives the texts."
            )
        return ngrams, features

    def _solve(self, ngrams: Ngrams, features: sparse.csr_array, train: Dataset) -> LinearModel:
        solver = logistic_regression(self.c, solver="newton-cg", tol=1e-5, max_iter=200)
        # One thread is as fast on sparse rows, and sums in the same order on every machine.
        with threadpool_limits(1):
            solver.fit(features, train.labels, self.loss_weights(train))
        slopes, intercepts = solver.coef_.T, solver.intercept_
        if len(train.scheme.classes) == 2:
            slopes, intercepts = np.pad(slopes, ((0, 0), (1, 0))), np.pad(intercepts, (1, 0))
        return LinearModel(train.scheme, ngrams, np.ascontiguousarray(slopes), intercepts)
