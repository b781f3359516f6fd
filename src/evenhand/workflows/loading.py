"""`evenhand.load`."""

from pathlib import Path
from typing import Any

from evenhand.classifiers.model import Model
from evenhand.models.references import ModelReference
from evenhand.spelling import keywords
from evenhand.workflows.inputs import several


@keywords(positive="--model-positive")
def load(
    reference: str | Path,
    *,
    positive: Any = None,
    trust: bool = False,
    max_calls: int | None = None,
    refresh: bool = False,
) -> Model:
    """Open a trained model.

    Parameters
    ----------
    reference : str or path
        A folder that evenhand saved, "hf:NAME" for a Hugging Face classifier,
        "python:module:attribute" for an estimator or a function, a skops file, or a
        hosted model: "openai:MODEL", "chat:MODEL,policy=FILE" or "tei:URL".
    positive : label or list of labels, optional
        The classes of an external model that mean flagged.
    trust : bool, default False
        Allow a pickle, or custom types in a skops file. Loading those can run any code.
        A repair of such a model, or of a "python:" one, needs it too.
    max_calls, refresh
        For a hosted model, as for `audit`.

    Returns
    -------
    Model

    Examples
    --------
    >>> import evenhand
    >>> from evenhand.data.sample import synthetic_forum
    >>> result = evenhand.debias(data=synthetic_forum(600), groups="community", out="run")
    >>> evenhand.load("run/model").predict(["what a lovely idea"])
    [0]
    """
    return ModelReference(reference, several(positive), trust, max_calls, refresh).model
