"""The routes. Nothing here writes a text to a log."""

import base64
import hashlib
import hmac
import ipaddress
import logging
import socket
from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import uvicorn
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from jinja2 import Template
from markupsafe import Markup

from evenhand._version import __version__
from evenhand.errors import InputError, first_line
from evenhand.scoring.model import Model
from evenhand.serve import bodies
from evenhand.workflows.annotate import predict
from evenhand.workflows.explain.api import explain

T = TypeVar("T")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": bodies.Refusal} for status in (400, 401, 413, 422)
}


def create_app(model: Model, token: str | None = None) -> FastAPI:
    """With a `token`, /predict and /explain answer only those who send it."""
    # FastAPI's documentation pages load their scripts from another site.
    app = FastAPI(title="evenhand", version=__version__, docs_url=None, redoc_url=None)
    html, policy = page(needs_token=bool(token))

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "version": __version__}

    guards = [Depends(_guard(token))] if token else []
    app.include_router(_model_routes(model), dependencies=guards, responses=_REFUSALS)
    return app


def _model_routes(model: Model) -> APIRouter:
    routes = APIRouter()
    # One call at a time: a tokenizer, or a user's own model, need not be safe across threads.
    turn = CapacityLimiter(1)

    async def asked(work: Callable[[], T]) -> T:
        try:
            return await to_thread.run_sync(work, limiter=turn)
        except Exception as error:  # its message or traceback could quote the text
            logging.getLogger("uvicorn.error").error("The model raised %s.", type(error).__name__)
            raise HTTPException(500, f"The model raised {type(error).__name__}.") from None

    @routes.post("/predict", name="predict", openapi_extra=bodies.documented(bodies.Texts))
    async def predict_texts(request: Request) -> bodies.Predictions:
        """A prediction and a score for each text, in order."""
        texts = (await bodies.read_body(request, bodies.Texts)).texts
        result = await asked(lambda: predict(model, texts))
        return bodies.Predictions(predictions=result.predictions, scores=result.scores)

    @routes.post("/explain", name="explain", openapi_extra=bodies.documented(bodies.OneText))
    async def explain_text(request: Request) -> bodies.Explanation:
        """One text's prediction, and the words that it used."""
        text = (await bodies.read_body(request, bodies.OneText)).text
        return bodies.Explanation(**(await asked(lambda: explain(model, text))).to_dict())

    return routes


def _guard(token: str) -> Callable[[Credentials], None]:
    def check(given: Credentials) -> None:
        # Starlette reads headers as Latin-1, so this gives back the bytes that were sent.
        if not given or not hmac.compare_digest(
            given.credentials.encode("latin-1"), token.encode()
        ):
            advice = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    return check


def page(needs_token: bool) -> tuple[str, str]:
    """The HTML, and its Content-Security-Policy."""
    own = files("evenhand.serve")
    shared = files("evenhand.render").joinpath("templates", "page.css")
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


def listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        opened = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({first_line(error)}). "
            "Choose another --port or --host."
        ) from error
    # asyncio turns off Nagle's delay only on a socket that says it is TCP.
    return socket.socket(family, kind, protocol, opened.detach())


def address_of(opened: socket.socket) -> str:
    host, port = opened.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_private(opened: socket.socket) -> bool:
    return ipaddress.ip_address(opened.getsockname()[0]).is_loopback


def run_server(app: FastAPI, opened: socket.socket) -> None:
    # No access log: a client could put a text in the address.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([opened])
