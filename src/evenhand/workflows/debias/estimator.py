"""evenhand.Debiaser"""

import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from evenhand.arrays import Floats
from evenhand.data.spec import DataSpec
from evenhand.data.splits import train_and_validation
from evenhand.methods.base import Method
from evenhand.methods.registry import DEFAULT_METHOD, make_method, model_for
from evenhand.methods.training import train_both
from evenhand.models.references import make_trainer
from evenhand.models.store import save_model
from evenhand.options import RandomSource, as_seed, check_seed
from evenhand.scan.experiment import read_dataset
from evenhand.scan.result import gap_of
from evenhand.spelling import keywords
from evenhand.stats.harm import Limits


class Debiaser(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of raw texts that is debiased as it is fitted.

    `fit` holds out validation rows but no test rows, so it gives no verdict. Cross-validate
    it, or use `debias`.

    Parameters
    ----------
    estimator : str or estimator, optional
        What to train: a scikit-learn pipeline that takes raw texts, or a spec such as "lstm".
    method : str or Method, default "auto"
        A method's name, then any ",key=value"; or a method of your own.
    infer, terms, minority, positive, gap, recall_budget, group_recall_budget
        As for `debias`.
    random_state : int, RandomState or Generator, default 0
        The seed of the validation split and of training.

    Attributes
    ----------
    model_, baseline_ : Model
        The debiased model, and the model as first trained.
    classes_ : numpy.ndarray
        The labels, in the order of the columns of `predict_proba`.
    minority_ : tuple of str
        The groups that you named or, for the methods that need some, those with the highest FPRs.
    diagnostics_ : dict
        What the method says of its own work.
    kept_ : str
        Why `model_` is the baseline itself, or "" if it is not.

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> texts, labels, communities = synthetic_forum(600)
    >>> debiaser = evenhand.Debiaser(method="reweigh").fit(texts, labels, groups=communities)
    >>> debiaser.predict(["well done", "you are clueless"]).tolist()
    [0, 1]
    """

    # With metadata routing on, groups reach `fit` without a call to set_fit_request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "members": True}

    def __init__(
        self,
        estimator: Any = None,
        method: str | Method = DEFAULT_METHOD,
        *,
        infer: str | None = None,
        terms: str | Path | None = None,
        minority: Any = None,
        positive: Any = None,
        gap: str | None = None,
        recall_budget: float = 0.05,
        group_recall_budget: float = 0.10,
        random_state: int | RandomSource | None = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.infer = infer
        self.terms = terms
        self.minority = minority
        self.positive = positive
        self.gap = gap
        self.recall_budget = recall_budget
        self.group_recall_budget = group_recall_budget
        self.random_state = random_state

    @keywords(X="--text", y="--label", estimator="--model")
    def fit(self, X: Any, y: Any, groups: Any = None, members: Any = None) -> Self:
        """Fit on texts `X` and labels `y`. `groups` and `members` are as for `audit`."""
        seed = as_seed(self.random_state)
        check_seed(seed)
        method, limits = (
            make_method(self.method),
            Limits(self.recall_budget, self.group_recall_budget),
        )
        trainer = make_trainer(model_for([self.method], self.estimator))
        spec = DataSpec.of(
            self.get_params(deep=False), texts=X, labels=y, groups=groups, members=members
        )
        table, data = read_dataset(spec)
        gap = gap_of(spec, data.scheme, data.groups)
        train, validation = train_and_validation(data, seed)
        problem, result = train_both(trainer, method, train, validation, gap, limits, seed)
        self.baseline_, self.model_ = problem.baseline, result.model
        self.minority_, self.diagnostics_ = problem.gap.minority, result.diagnostics
        self.kept_ = result.kept
        for message in filter(
            None, (*table.warnings, *data.groups.warnings, result.kept, *result.warnings)
        ):
            warnings.warn(message, stacklevel=2)
        self.classes_ = np.array(data.scheme.classes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Give a row for each text, with the probability of each of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Give the predicted label of each text."""
        probabilities = self.predict_proba(X)
        return self.classes_[self.model_.decide(probabilities)]

    def save(self, folder: str | Path) -> None:
        """Write the debiased model, for `evenhand.load` and the command line."""
        check_is_fitted(self)
        save_model(self.model_, Path(folder))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
