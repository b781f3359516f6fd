"""evenhand.Repairer"""

import copy
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from evenhand.arrays import Floats
from evenhand.data.labels import LabelScheme
from evenhand.data.predictions import is_flagged
from evenhand.data.spec import DataSpec
from evenhand.data.thresholds import parse_tiers
from evenhand.errors import InputError
from evenhand.models.features import NGRAMS, check_features
from evenhand.models.store import save_model
from evenhand.options import RandomSource, as_seed
from evenhand.scan.classifiers import classifiers_of, optional_model
from evenhand.scan.experiment import read_experiment
from evenhand.spelling import keywords
from evenhand.stats.harm import Limits
from evenhand.workflows.repair.fit import fit_repair
from evenhand.workflows.repair.rows import Settings


class Repairer(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that corrects a fitted model, and leaves that model as it is.

    `fit` uses all its rows, so it gives no verdict. Cross-validate it, or use `repair`.

    Parameters
    ----------
    estimator : Model, str, estimator or function, optional
        Your fitted model, as `audit` takes it. Cloning keeps it fitted. Without it, `X` has two
        columns: each text, and your model's score for it.
    threshold, only_unflag, features, infer, terms, minority, positive, gap, model_positive, trust
        As for `repair`.
    recall_budget, group_recall_budget : float, default 0.05 and 0.10
        As for `repair`.
    random_state : int, RandomState or Generator, default 0
        The seed of the folds that the search uses.

    Attributes
    ----------
    model_, baseline_ : Model
        The repaired model, and yours as it was.
    classes_ : numpy.ndarray
        The labels, in the order of the columns of `predict_proba`.
    diagnostics_ : dict
        What the search tried, and what it chose.
    kept_ : str
        Why `model_` is your model unchanged, or "" if it is not.

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import scored_forum
    >>> rows = scored_forum(2000).unique("text", maintain_order=True)
    >>> repairer = evenhand.Repairer().fit(rows["text", "score"], rows["label"], rows["community"])
    >>> repairer.predict([("That kickflip beside the ramp: well done.", 0.6)]).tolist()
    [0]
    """

    # With metadata routing on, groups reach `fit` without a call to set_fit_request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "members": True}
    # For pickles that were stored before this parameter was added.
    only_unflag = False

    def __init__(
        self,
        estimator: Any = None,
        *,
        threshold: Any = None,
        only_unflag: bool = False,
        features: str | None = None,
        infer: str | None = None,
        terms: str | Path | None = None,
        minority: Any = None,
        positive: Any = None,
        gap: str | None = None,
        model_positive: Any = None,
        trust: bool = False,
        recall_budget: float = 0.05,
        group_recall_budget: float = 0.10,
        random_state: int | RandomSource | None = 0,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.only_unflag = only_unflag
        self.features = features
        self.infer = infer
        self.terms = terms
        self.minority = minority
        self.positive = positive
        self.gap = gap
        self.model_positive = model_positive
        self.trust = trust
        self.recall_budget = recall_budget
        self.group_recall_budget = group_recall_budget
        self.random_state = random_state

    @keywords(X="--text", y="--label", estimator="--model", sample_weight="--weight")
    def fit(
        self, X: Any, y: Any, groups: Any = None, members: Any = None, sample_weight: Any = None
    ) -> Self:
        """Fit on `X` and the labels `y`. `sample_weight` is as `weights` is for `repair`."""
        check_features(self.features or NGRAMS)
        options = self.get_params(deep=False)
        reference = optional_model(self.estimator, options)
        limits = Limits(self.recall_budget, self.group_recall_budget)
        seed = as_seed(self.random_state)
        columns = {"labels": y, "groups": groups, "members": members, "weights": sample_weight}
        spec = DataSpec.of(options, **self._columns_of(X), **columns)
        thresholds = parse_tiers(self.threshold)
        ((queue,),) = classifiers_of(spec, reference, thresholds[:1])
        experiment = read_experiment(spec, None, queue, self.only_unflag)
        settings = Settings(reference, thresholds, self.only_unflag, self.features, limits, seed)
        fitted = fit_repair(experiment, settings)
        result, self._scheme = fitted.result, fitted.rows.data.scheme
        self.baseline_, self.model_ = fitted.baseline, result.model
        self.diagnostics_, self.kept_ = result.diagnostics, result.kept
        self.classes_ = np.array(self._scheme.classes)
        for message in filter(None, (*experiment.warnings, result.kept, *result.warnings)):
            warnings.warn(message, stacklevel=2)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Give a row for each text, with a column for each of `classes_`.

        The flagged class has the repaired score, which is on your model's own scale.
        """
        check_is_fitted(self)
        model, labels = self.model_, self._scheme
        found = model.predict_proba(**self._columns_of(X))
        # A checkpoint keeps its own classes, which need not be the labels.
        if labels.positive and model.scheme != labels:
            scores = model.scores(found)[:, None]
            return np.where(labels.flagged, scores, 1 - scores)
        return np.asarray(found @ _as_labels(model.scheme, labels))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give the predicted label of each text."""
        probabilities, labels = self.predict_proba(X), self._scheme
        if not labels.positive:
            return np.asarray(self.classes_[probabilities.argmax(axis=1)])
        scores = probabilities[:, labels.flagged][:, 0]
        return self.classes_[labels.stand_ins(is_flagged(scores, self.model_.threshold))]

    def save(self, folder: str | Path) -> None:
        """Write the repaired model, for `evenhand.load` and the command line."""
        check_is_fitted(self)
        save_model(self.model_, Path(folder))

    def _columns_of(self, X: Any) -> dict[str, Any]:
        if self.estimator is not None:
            return {"texts": X}
        rows = np.array(X.to_numpy() if hasattr(X, "to_numpy") else X, dtype=object)
        if rows.ndim != 2 or rows.shape[1] != 2:
            raise InputError(
                f"X has the shape {rows.shape}. Without an estimator, pass two columns: the texts, "
                "and your model's scores."
            )
        return {"texts": rows[:, 0].tolist(), "scores": rows[:, 1].tolist()}

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own would clone the estimator too, and so undo its fit.
        twin = type(self)(**self.get_params(deep=False))
        if hasattr(self, "_metadata_request"):
            twin._metadata_request = copy.deepcopy(self._metadata_request)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, self.estimator is None
        return tags


def _as_labels(own: LabelScheme, labels: LabelScheme) -> Floats:
    """The model's classes × the labels, with 1 where they are the same."""
    places = [labels.index(name) for name in own.classes]
    return np.array([[place == at for at in range(len(labels.classes))] for place in places], float)
