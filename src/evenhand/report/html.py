"""A Report as one HTML file that runs nothing and fetches nothing."""

import base64
import hashlib
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from evenhand.errors import counted
from evenhand.report import markup
from evenhand.report.document import TONES, Report, split_figure
from evenhand.report.text import one_line

if TYPE_CHECKING:
    from jinja2 import Template

_CELL_TONES: dict[str, str] = {**TONES, "✓": "good", "✗": "bad"}


def render_html(report: Report) -> str:
    style = markup.stylesheet()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return _template().render(report=report, style=Markup(style), style_digest=digest)


@cache
def _template() -> "Template":
    # Imported here, so that a command that writes no page starts sooner.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("evenhand.report"),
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
        "counted": counted,
        "prose": markup.prose,
        "with_code": markup.with_code,
        "lines": markup.lines,
        "column_runs": markup.column_runs,
    }
    return environment.get_template("page.html")


def _shown(value: object) -> str:
    """Escaping stops markup, but not the characters that reorder or hide what follows them."""
    return value if isinstance(value, Markup) else one_line(str(value))


def _value_and_detail(cell: str) -> tuple[str, str]:
    """A figure with its mark, and what can go under it in small type, such as its interval."""
    value, rest = split_figure(cell)
    mark, _, detail = rest.partition(" ")
    return (value + mark, detail) if len(detail) > 1 else (cell, "")


def _tone(cell: str) -> str:
    return _CELL_TONES.get(cell.partition(" ")[0], "")


def notebook_view(page: str) -> str:
    """The page in a frame, so that its styles and the notebook's stay apart."""
    return (
        f'<iframe sandbox title="evenhand report" srcdoc="{escape(page)}" width="100%" '
        'height="720" style="border: 0"></iframe>'
    )
