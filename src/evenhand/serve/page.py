"""The page where one types a text. Its policy lets it run its own script and nothing else."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Template
from markupsafe import Markup


def page(needs_token: bool) -> tuple[str, str]:
    """The HTML, and its Content-Security-Policy."""
    own = files("evenhand.serve")
    shared = files("evenhand.reports.pages").joinpath("templates", "page.css")
    style = shared.read_text("utf-8") + own.joinpath("page.css").read_text("utf-8")
    script = own.joinpath("page.js").read_text("utf-8")
    template = Template(own.joinpath("page.html").read_text("utf-8"), autoescape=True)
    html = template.render(style=Markup(style), script=Markup(script), needs_token=needs_token)
    return html, (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
