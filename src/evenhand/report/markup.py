"""HTML and SVG elements, and text as a page shows it. Whatever is not Markup is escaped."""

import math
import re
from importlib.resources import files

import regex
from markupsafe import Markup, escape

from evenhand.report.text import one_line, printable

_SOFT_BREAK = re.compile(r"(?<=[,_])(?=[a-z])")
_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_RIGHT_TO_LEFT_RUN = regex.compile(
    rf"({_RIGHT_TO_LEFT}(?:[\s\p{{M}}\p{{Cf}}\p{{Bidi_Class=AN}}،_-]*{_RIGHT_TO_LEFT})*\p{{M}}*)"
)
_COMMAND = re.compile(r"(?<!\w)`((?:evenhand |--)[^`]*|[\w.-]+)`")
_LINE_BREAKS = re.compile(r"[\r\n\x85\u2028\u2029]\s*")


def stylesheet() -> str:
    return files("evenhand.report").joinpath("templates", "page.css").read_text(encoding="utf-8")


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """Text and attributes are escaped, and other elements are not."""
    written = "".join(
        f' {name.strip("_").replace("_", "-")}="{escape(_written(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    inner = "".join(c if isinstance(c, Markup) else escape(one_line(c)) for c in children)
    return Markup(f"<{tag}{written}>{inner}</{tag}>")


def _written(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else one_line(str(value))


def prose(text: str) -> Markup:
    """Our own words, with the user's names among them.

    A name in Arabic or Hebrew is isolated, or a browser would move the figures beside it to its
    other side. A line may break between the words of a spec or of a column's name.
    """
    text = one_line(text)
    parts = [text] if text.isascii() else _RIGHT_TO_LEFT_RUN.split(text)
    return Markup("").join(
        element("bdi", part) if at % 2 else Markup("<wbr>").join(_SOFT_BREAK.split(part))
        for at, part in enumerate(parts)
    )


def with_code(text: str) -> Markup:
    """Prose in which a pair of backticks marks a command, an option or a column."""
    parts = _COMMAND.split(text)
    return Markup("").join(_code(part) if at % 2 else prose(part) for at, part in enumerate(parts))


def _code(command: str) -> Markup:
    return element("code", Markup(" ").join(element("span", word) for word in command.split(" ")))


def lines(text: str) -> Markup:
    """A text from the data, which keeps its line breaks but not its blank lines."""
    return Markup("\n").join(printable(each.expandtabs(1)) for each in _LINE_BREAKS.split(text))


def column_runs(columns: int, most: int = 9) -> list[list[int]]:
    """The columns after the first, in even runs of at most `most`, each of which fits a page."""
    rest = list(range(1, columns))
    if len(rest) <= most:
        return [rest]
    size = math.ceil(len(rest) / math.ceil(len(rest) / most))
    return [rest[at : at + size] for at in range(0, len(rest), size)]
