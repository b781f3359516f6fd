"""From a Page to one HTML file that runs nothing and fetches nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from evenhand.reports.charts.svg import wrappable
from evenhand.reports.findings.debias import TONES
from evenhand.reports.pages.page import Page
from evenhand.reports.plain_text import printable
from evenhand.reports.sheets import split_figure

_PACKAGE = "evenhand.reports.pages"
_CELL_TONES: dict[str, str] = {**TONES, "✓": "good", "✗": "bad"}


def render(page: Page) -> str:
    style = files(_PACKAGE).joinpath("templates", "page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return _template().render(page=page, style=Markup(style), style_digest=digest)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "value_and_detail": _value_and_detail,
        "tone": _tone,
        "wrappable": wrappable,
    }
    return environment.get_template("page.html")


def _shown(value: object) -> str:
    """Escaping stops markup, but not the characters that reorder or hide what follows them."""
    return value if isinstance(value, Markup) else printable(str(value))


def _value_and_detail(cell: str) -> tuple[str, str]:
    """A figure with its mark, and what can go under it in small type, such as its interval."""
    value, rest = split_figure(cell)
    mark, _, detail = rest.partition(" ")
    return (value + mark, detail) if len(detail) > 1 else (cell, "")


def _tone(cell: str) -> str:
    return _CELL_TONES.get(cell.partition(" ")[0], "")
