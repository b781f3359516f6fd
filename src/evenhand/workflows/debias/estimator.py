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
from evenhand.data.splits import SHARES, assign_splits, require_every_class, splits_of
from evenhand.methods.registry import DEFAULT_METHOD, make_method
from evenhand.metrics.harm import Limits
from evenhand.models.store import save_model
from evenhand.models.trainers import make_trainer
from evenhand.workflows.debias.run import fit_baseline
from evenhand.workflows.experiment import check_seed, model_for
from evenhand.workflows.inputs import GroupArguments, dataset_of, layout_of


class Debiaser(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of raw texts that is debiased as it is fitted.

    `estimator` is a text pipeline or a model spec. `fit` holds out validation rows but no test
    rows, so it gives no verdict: cross-validate it, or use `evenhand.debias`.
    """

    # With metadata routing on, groups reach `fit` without a call to set_fit_request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "members": True}

    def __init__(
        self,
        estimator: Any = None,
        method: str = DEFAULT_METHOD,
        *,
        infer: str | None = None,
        terms: str | Path | None = None,
        minority: Any = None,
        positive: Any = None,
        gap: str | None = None,
        recall_budget: float = 0.05,
        group_recall_budget: float = 0.10,
        random_state: int | None = 0,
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

    def fit(self, X: Any, y: Any, groups: Any = None, members: Any = None) -> Self:
        """`groups` and `members` are communities, as for `evenhand.audit`."""
        seed = self.random_state or 0
        check_seed(seed)
        method, layout = make_method(self.method), layout_of(self.positive, self.gap, self.minority)
        trainer = make_trainer(model_for([self.method], self.estimator))
        sources = GroupArguments(groups, members, self.infer, self.terms)
        data = dataset_of(X, y, sources, layout.positive)
        gap = layout.gap_for(data.scheme, data.groups)
        train, validation = splits_of(data, assign_splits(data, SHARES[:2], seed), 2)
        require_every_class(train, "training")
        require_every_class(validation, "validation")
        method.check(trainer, train)
        limits = Limits(self.recall_budget, self.group_recall_budget)
        problem = fit_baseline(trainer, train, validation, gap, limits, seed)
        result = method.apply(problem)
        self.baseline_, self.model_ = problem.baseline, result.model
        self.minority_, self.diagnostics_ = problem.gap.minority, result.diagnostics
        self.kept_ = result.kept
        for message in filter(None, (result.kept, *result.warnings)):
            warnings.warn(message, stacklevel=2)
        self.classes_ = np.array(data.scheme.classes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> NDArray[Any]:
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
