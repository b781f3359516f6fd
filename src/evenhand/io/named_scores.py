"""Scores that come with a name, as in `[{"label": "toxic", "score": 0.9}, ...]`.

Each vendor has keys of its own, so a name and a score are known by their keys' usual words.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from evenhand.io.table import name_key, plain_value

_CLASS_KEYS = ("label", "category", "class", "categoryname", "classname", "labelname")
_NAME_KEYS = (*_CLASS_KEYS, "name", "displayname", "tag", "attribute", "topic")
_CLASS_NUMBER_KEYS = ("labelid", "classid", "categoryid", "index")
_NAME_LIST_KEYS = ("labels", "categories", "classes", "names", "displaynames", "classnames")
_NO_NAME = re.compile(
    "id$|text|content|model|version|reason|status|time|user|annot|rater|worker", re.IGNORECASE
)
# These say that a number is a score, but not of what. "toxicity" says both.
_SCORE_KEY = re.compile("score|confidence|prob|severity|likelihood|logit|^p$", re.IGNORECASE)


def _is_score_key(key: str) -> bool:
    return bool(_SCORE_KEY.search(key))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def name_list_key(keys: Iterable[str]) -> str | None:
    """The key for a list of names, which zero-shot models give beside a list of scores."""
    return _key_among(_NAME_LIST_KEYS, keys)


def class_key(keys: Iterable[str], score_key: str) -> str | None:
    """In a lone object, the key for the class that the score may belong to."""
    is_bare = name_key(score_key).replace(" ", "").removesuffix("score") in (
        "", "confidence", "prob", "probability", "p",
    )  # fmt: skip
    return _key_among(_CLASS_KEYS, keys) if is_bare else None


def with_names(scores: Any, owner: Mapping[str, Any]) -> Any:
    """Pair a list of scores with the list of their names beside it, if there is one."""
    if not isinstance(scores, list | np.ndarray) or (key := name_list_key(owner)) is None:
        return scores
    names = owner[key]
    is_paired = isinstance(names, list | np.ndarray) and len(names) == len(scores)
    if is_paired and all(isinstance(each, str) for each in names) and all(map(_is_number, scores)):
        return list(zip(names, scores, strict=True))
    return scores


def names_of(items: Sequence[Any]) -> list[str | None]:
    """The name of each object or pair in a list, or None for one that has none."""
    objects = [item for item in items if isinstance(item, dict)]
    key = _name_key_of(objects) if objects else None
    names = [item.get(key) if isinstance(item, dict) else _name_in_pair(item) for item in items]
    # In a path, a bare number is a place.
    return [
        None if name is None else f"label_{name}" if str(name).isdecimal() else str(name)
        for name in names
    ]


def has_usual_name(item: Any) -> bool:
    return not isinstance(item, dict) or _key_among(_NAME_KEYS, item) is not None


def is_named_score(items: Sequence[Any], field: str, value: Any) -> bool:
    """Whether the value at `field` of one of the items is a score that belongs to its name."""
    key = field.rpartition(".")[2]
    if len(items) == 1 and key != field:
        return False
    if _is_score_key(key) or (_is_number(value) and (key.isdecimal() or name_key(key) == "value")):
        return True
    # A lone result, such as [{"label": "ok", "toxicity": 0.1}], names its score by the key.
    return len(items) > 1 and isinstance(value, float) and not has_usual_name({key: value})


def score_of(item: Any) -> Any:
    """A named item's only score or, if it has several, the whole item."""
    if not isinstance(item, dict):
        return plain_value(next(filter(_is_number, item)))
    numbers = [key for key, value in item.items() if _is_number(value)]
    usual = [key for key in item if _is_score_key(key) or name_key(key) == "value"]
    keys = [key for key in usual if key in numbers or not numbers] or numbers
    return plain_value(item[keys[0]] if len(keys) == 1 else item)


def may_be_named(item: Any) -> bool:
    """Whether a list's items of that polars type may have names."""
    fields = item.to_schema() if item == pl.Struct else {}
    texts = [key for key, dtype in fields.items() if dtype == pl.String]
    has_score = any(dtype.is_float() or _is_score_key(key) for key, dtype in fields.items())
    is_unusual = any(not _NO_NAME.search(key) for key in texts) or bool(
        _key_among(_CLASS_NUMBER_KEYS, fields)
    )
    return bool(_key_among(_NAME_KEYS, fields)) or (has_score and is_unusual)


def _name_key_of(objects: Sequence[dict[str, Any]]) -> str | None:
    """A usual key for a name or, beside a score, the first that tells the objects apart."""
    first = objects[0]
    plain = [key for key, value in first.items() if type(value) in (str, int)]
    if usual := _key_among(_NAME_KEYS, plain):
        return usual
    if not any(isinstance(value, float) or _is_score_key(key) for key, value in first.items()):
        return None
    texts = [key for key in plain if isinstance(first[key], str) and not _is_score_key(key)]
    keys = [key for key in texts if not _NO_NAME.search(key)]
    keys += filter(None, [_key_among(_CLASS_NUMBER_KEYS, plain)])
    return next(
        (key for key in keys if len({str(each.get(key)) for each in objects}) == len(objects)), None
    )


def _name_in_pair(item: Any) -> str | None:
    if not (isinstance(item, list | tuple) and len(item) == 2 and any(map(_is_number, item))):
        return None
    return next((each for each in item if isinstance(each, str)), None)


def _key_among(usual: Sequence[str], keys: Iterable[str]) -> str | None:
    spelled = {name_key(str(key)).replace(" ", ""): key for key in keys}
    return next((spelled[key] for key in usual if key in spelled), None)
