"""`evenhand.load`."""

from pathlib import Path
from typing import Unpack

from evenhand.classifiers.model import Model
from evenhand.scan.classifiers import reference_to
from evenhand.workflows.options import LOAD, LoadOptions


@LOAD
def load(reference: str | Path, **options: Unpack[LoadOptions]) -> Model:
    """Open a trained model.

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
    return reference_to(reference, options, options["positive"]).model
