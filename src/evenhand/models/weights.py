"""Getting sample weights to the classifiers inside a user's pipelines, searches and ensembles."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from inspect import signature
from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from evenhand.errors import InputError, first_line

WEIGHT = "sample_weight"


def prepare_for_weights(estimator: Any, name: str) -> tuple[str, bool]:
    """Return the keyword of `fit` for the weights, and whether it needs metadata routing.

    This edits `estimator`, so pass a clone.
    """
    last, prefix = estimator, ""
    while isinstance(last, Pipeline):
        step, last = last.steps[-1]
        prefix += f"{step}__"
    if _takes_weights(last):
        return prefix + WEIGHT, False
    with config_context(enable_metadata_routing=True):
        # Routing fails unless every part says whether it wants the weights. Transformers do not.
        for part in _estimators_in(estimator):
            _weigh_only_scores(part)
        _request_weights(estimator, name)
        try:
            if not estimator.get_metadata_routing().consumes("fit", [WEIGHT]):
                raise TypeError("none of its parts asks for them")
        except Exception as error:
            raise InputError(
                f"scikit-learn cannot pass sample weights through {name} ({first_line(error)}). "
                "Pass the classifier without its wrapper, or choose a method that needs no weights."
            ) from error
    return WEIGHT, True


def without_requests(value: Any) -> Any:
    """Remove every metadata routing request, in place.

    A request refers back to its estimator, and skops cannot save such a cycle.
    """
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            without_requests(each)
    elif type(value).__module__.startswith("sklearn.") or isinstance(value, BaseEstimator):
        state = {} if isinstance(value, FrozenEstimator) else getattr(value, "__dict__", {})
        state.pop("_metadata_request", None)
        without_requests(state)
    return value


def _estimators_in(value: Any) -> Iterator[Any]:
    """Every estimator at any depth, those of a search's grid too, but nothing that is frozen."""
    for estimator in _outermost(value):
        if not isinstance(estimator, FrozenEstimator):
            yield estimator
            yield from _estimators_in(estimator.get_params(deep=False))


def _outermost(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _outermost(each)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value


def _wrapped(estimator: Any) -> list[Any]:
    """The classifiers that one of scikit-learn's wrappers hands its weights to."""
    if isinstance(estimator, Pipeline):
        return [*_outermost(estimator.steps[-1][1])]
    is_own = not type(estimator).__module__.startswith("sklearn.")
    if is_own or isinstance(estimator, FrozenEstimator):
        return []
    parts = _outermost(estimator.get_params(deep=False))
    return [part for part in parts if hasattr(part, "predict") or hasattr(type(part), "predict")]


def _takes_weights(estimator: Any) -> bool:
    """Whether weights that are passed to `fit` take effect without metadata routing.

    Bagging uses them to draw its rows, so the classifiers inside it need not take them.
    """
    return has_fit_parameter(estimator, WEIGHT) and (
        isinstance(estimator, BaggingClassifier) or all(map(_takes_weights, _wrapped(estimator)))
    )


def _request_weights(estimator: Any, name: str) -> None:
    inner = _wrapped(estimator)
    if has_fit_parameter(estimator, WEIGHT):
        _request(estimator, "fit", True)
    elif not inner:
        raise InputError(
            f"{type(estimator).__name__} takes no sample weights. In {name}, replace it with a "
            "classifier that does, such as LogisticRegression."
        )
    for each in inner:
        _request_weights(each, name)


def _weigh_only_scores(estimator: Any) -> None:
    """Ask for weights in `score` but not in `fit`, so that a search ranks by weighted scores."""
    _request(estimator, "fit", False)
    _request(estimator, "score", True)
    is_search = type(estimator).__module__.startswith("sklearn.model_selection")
    if is_search and (scoring := getattr(estimator, "scoring", None)):
        estimator.scoring = _weighted(scoring)


def _weighted(scoring: Any) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted(each) for name, each in scoring.items()}
    scorer = deepcopy(get_scorer(scoring))
    _request(
        scorer, "score", WEIGHT in signature(getattr(scorer, "_score_func", scorer)).parameters
    )
    return scorer


def _request(part: Any, method: str, is_wanted: bool) -> None:
    # A part whose method has no sample_weight lacks the setter, or the setter refuses the name.
    with suppress(AttributeError, TypeError):
        getattr(part, f"set_{method}_request")(sample_weight=is_wanted)
