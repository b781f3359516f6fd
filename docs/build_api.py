"""Write docs/reference/python-api.md from the docstrings of `evenhand.__all__`."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString, Parameter

import evenhand

PAGE = Path(__file__).parent / "reference" / "python-api.md"

_OPENING = """\
<!-- Generated from the docstrings by `make docs`. Edit those, and not this page. -->
# Python API

Import these names from `evenhand`. The [Python guide](../guides/python.md) shows them at work.\
"""
_WIDTH = 88


def page() -> str:
    """The whole reference: the functions, and then the classes."""
    public = {name: getattr(evenhand, name) for name in evenhand.__all__ if name != "__version__"}
    names = sorted(public, key=lambda name: (inspect.isclass(public[name]), name))
    blocks = [_OPENING, ", ".join(f"[`{name}`](#{name.lower()})" for name in names)]
    for name in names:
        blocks += _entry(name, public[name])
    return "\n\n".join(filter(None, blocks)) + "\n"


def _entry(name: str, thing: Any) -> Iterator[str]:
    doc = NumpyDocString(inspect.getdoc(thing) or "")
    yield f"## `{name}`"
    # Users never construct a result, so only a class that documents parameters shows a signature.
    if doc["Parameters"] or not inspect.isclass(thing):
        yield f"```text\n{_signature(name, thing)}\n```"
    yield _prose(doc["Summary"])
    yield _prose(doc["Extended Summary"])
    for section in ("Parameters", "Attributes", "Returns", "Raises"):
        if doc[section]:
            yield f"**{section}**"
            yield "\n".join(map(_item, doc[section]))
    if inspect.isclass(thing) and (methods := list(_methods(thing))):
        yield "**Methods**"
        yield "\n".join(methods)
    yield _prose(doc["Notes"])
    if doc["Examples"]:
        yield "**Example**"
        # Not "pycon", which ruff would format differently from the docstring.
        yield "\n".join(["```text", *doc["Examples"], "```"])


def _arguments(function: Callable[..., Any]) -> list[str]:
    """Each argument with its default. The docstring's types say more than the annotations do."""
    arguments = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in arguments:
            arguments.append("*")
        if parameter.name != "self":
            arguments.append(str(parameter.replace(annotation=parameter.empty)))
    return arguments


def _signature(name: str, function: Callable[..., Any]) -> str:
    lines = [f"evenhand.{name}("]
    for argument in _arguments(function):
        if len(lines[-1]) + len(argument) > _WIDTH:
            lines.append("    ")
        lines[-1] += f"{argument}, "
    return "\n".join(map(str.rstrip, lines)).removesuffix(",") + ")"


def _prose(lines: list[str]) -> str:
    return re.sub(r"(?<!\n)\n(?!\n)", " ", "\n".join(lines))


def _item(parameter: Parameter) -> str:
    name, kind, description = parameter
    if not name:
        is_public = kind in evenhand.__all__
        head = f"[`{kind}`](#{kind.lower()})" if is_public else kind
    else:
        head = ", ".join(f"`{each}`" for each in name.split(", ")) + (f" ({kind})" if kind else "")
    return f"- {head}: {' '.join(description)}" if description else f"- {head}"


def _methods(cls: type) -> Iterator[str]:
    """The public methods that evenhand defines, without those inherited from other libraries."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("evenhand."):
            call = f"`{name}({', '.join(_arguments(method))})`"
            doc = NumpyDocString(inspect.getdoc(getattr(cls, name)) or "")
            words = " ".join([*doc["Summary"], *doc["Extended Summary"]]).strip()
            yield f"- {call}: {words}" if words else f"- {call}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
