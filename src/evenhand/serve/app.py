"""The server: its routes, the limits on a request, its page and its port. It logs no text."""

import asyncio
import base64
import hashlib
import ipaddress
import json
import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import uvicorn
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from jinja2 import Template
from markupsafe import Markup
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel, Field, FiniteFloat, ValidationError
from starlette.requests import ClientDisconnect

from evenhand._version import __version__
from evenhand.classifiers.calls import UnansweredError
from evenhand.classifiers.model import Model
from evenhand.data.labels import Label
from evenhand.errors import InputError, counted, first_line
from evenhand.io.in_memory import as_column
from evenhand.io.records import mend_surrogates
from evenhand.io.table import MAX_NESTING, MAX_TEXT, is_too_deep
from evenhand.models.repair.changes import ChangeMonitor
from evenhand.report.markup import stylesheet
from evenhand.report.tokens import GATE_MARKS, Token
from evenhand.serve.guards import same_site_only, token_only
from evenhand.serve.metrics import Metrics
from evenhand.workflows.annotate import Answers
from evenhand.workflows.explain import METHODS, explain, push_marks

MAX_BYTES = 16 * 2**20
MAX_TEXTS = 10_000
MAX_EXPLAINED = 20_000
"""Characters. Occlusion scores a text some hundreds of times."""
_SECONDS_TO_STOP = 3
_BASE_SCORES = "For a model that was repaired from scores: those of the frozen model."

_log = logging.getLogger("uvicorn.error")

Body = TypeVar("Body", bound=BaseModel)

T = TypeVar("T")


class Texts(BaseModel):
    texts: list[Annotated[str, Field(max_length=MAX_TEXT)]] = Field(max_length=MAX_TEXTS)
    scores: list[FiniteFloat] | None = Field(None, max_length=MAX_TEXTS, description=_BASE_SCORES)


class OneText(BaseModel):
    text: str = Field(max_length=MAX_EXPLAINED)
    score: FiniteFloat | None = Field(None, description=_BASE_SCORES)


class Predictions(BaseModel):
    predictions: list[Label | None] = Field(description="Null only for an unanswered text.")
    scores: list[float | None] = Field(
        description="The flagged class's, or else the predicted class's."
    )
    unanswered: list[str | None] | None = Field(None, description="A hosted model's reasons.")
    warnings: list[str] | None = Field(
        None,
        description="Set if the scores seem to be on another scale, a hosted model changed, or a "
        "repair changes far more or fewer decisions than its report forecast.",
    )


class ChangedDecisions(BaseModel):
    tiers: list[dict[str, float]] = Field(description="The counts at each threshold.")
    forecast: list[dict[str, float]] = Field(description="The same, in the labelled rows.")
    warnings: list[str]


class Explanation(BaseModel):
    version: int = Field(alias="schema")
    prediction: Label
    flagged: bool | None = Field(description="Null for a model with no flagged class.")
    score: float
    summary: str
    method: str
    tokens: list[Token] = Field(description="Offsets count code points.")
    words: list[Token] = Field(description="The tokens to mark, joined where they form a word.")
    notice: str | None
    warnings: list[str]


class Refusal(BaseModel):
    detail: str


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal} for status in (400, 401, 403, 413, 415, 422)
}


def documented(kind: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry of a body that `read_body` reads."""
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


async def read_body(request: Request, kind: type[Body]) -> Body:
    """FastAPI's own reading has no limit on size, and its errors quote the text back."""
    content = await _content(request)
    too_deep = HTTPException(400, f"The JSON is nested more than {MAX_NESTING} levels deep.")
    try:
        value = json.loads(mend_surrogates(content.decode("utf-8-sig"))[0])
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        cause = getattr(error, "msg", None) or getattr(error, "reason", "a number is too long")
        raise HTTPException(400, f"The body is not valid JSON in UTF-8 ({cause}).") from None
    if is_too_deep(value):
        raise too_deep
    try:
        return kind.model_validate(value, strict=True)
    except ValidationError as error:
        raise _refusal(error, kind) from None


async def _content(request: Request) -> bytes:
    too_large = HTTPException(
        413, f"The body is larger than {MAX_BYTES:,} bytes. Send fewer texts at a time."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > MAX_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the body ended.") from None
    return bytes(content)


def _refusal(error: ValidationError, kind: type[BaseModel]) -> HTTPException:
    first = error.errors()[0]
    place = "".join(f"[{at}]" if isinstance(at, int) else at for at in first["loc"]) or "The body"
    if first["type"].endswith("too_long"):
        return HTTPException(413, f"{place} is too long. {first['msg']}.")
    shape = '{"texts": ["..."]}' if kind is Texts else '{"text": "..."}'
    problem = first["msg"] if first["loc"] else "Input should be an object"
    return HTTPException(422, f"{place}: {problem}. Send {shape}.")


class _Calls:
    """One at a time: a tokenizer, or a user's own model, need not be safe across threads."""

    def __init__(self, is_hosted: bool) -> None:
        self._turn, self._is_hosted = CapacityLimiter(1), is_hosted
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        """How long the current call has run."""
        started = self._started
        return 0 if started is None else time.monotonic() - started

    async def make(self, work: Callable[[], T]) -> T:
        return await to_thread.run_sync(self._timed, work, limiter=self._turn)

    def _timed(self, work: Callable[[], T]) -> T:
        self._started = time.monotonic()
        try:
            return work()
        except BaseException as error:  # its message or traceback could quote the text
            _log.error("The model raised %s.", type(error).__name__)
            if self._is_hosted and isinstance(error, InputError):
                # The cause has no key in it, and any text in it is this caller's own.
                status = 422 if isinstance(error, UnansweredError) else 502
                raise HTTPException(status, str(error)) from None
            raise HTTPException(500, f"The model raised {type(error).__name__}.") from None
        finally:
            self._started = None


def create_app(model: Model, token: str | None, stuck_after: float) -> FastAPI:
    """With a `token`, only the page, /health and the schema answer those who do not send it."""
    # FastAPI's documentation pages load their scripts from another site.
    app = FastAPI(title="evenhand", version=__version__, docs_url=None, redoc_url=None)
    html, policy = _page(model, needs_token=bool(token))
    calls, metrics = _Calls(is_hosted=bool(model.remote)), Metrics(model)
    app.add_middleware(metrics.counting_requests)

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    @app.get("/health", responses={503: {"description": "The model is stuck in a call."}})
    async def health(response: Response) -> dict[str, str]:
        if (seconds := calls.seconds) <= stuck_after:
            return {"status": "ok", "version": __version__}
        response.status_code = 503
        detail = (
            f"The model has spent {seconds:.0f} s on one call. Restart the server, with a higher "
            "--stuck-after if calls are meant to take so long."
        )
        return {"status": "stuck", "version": __version__, "detail": detail}

    guards = [Depends(same_site_only(has_token=bool(token)))]
    guards += [Depends(token_only(token))] if token else []
    routes = _model_routes(model, calls, metrics)
    app.include_router(routes, dependencies=guards, responses=_REFUSALS)
    return app


def _model_routes(model: Model, calls: _Calls, metrics: Metrics) -> APIRouter:
    routes, monitor = APIRouter(), ChangeMonitor()

    @routes.post(
        "/predict",
        name="predict",
        openapi_extra=documented(Texts),
        response_model_exclude_unset=True,
    )
    async def predict_texts(request: Request) -> Predictions:
        """A prediction and a score for each text, in order."""
        body = await read_body(request, Texts)
        scored = _with_scores(model, body.scores, len(body.texts), "scores")
        has_notes = model.needs_scores or model.remote
        found, notes = await calls.make(
            lambda: (Answers.of(scored, body.texts), has_notes and scored.caveats([]))
        )
        answer = {
            "predictions": found.spread(model.scheme.decode(found.decisions)),
            "scores": found.spread(found.scores.tolist()),
        }
        metrics.count_texts(found)
        for warning in monitor.add(found.changes):
            _log.warning(warning)
        warnings = [*(notes or ()), *monitor.warnings]
        more = {"unanswered": model.remote and found.reasons, "warnings": warnings}
        return Predictions.model_validate(
            answer | {key: each for key, each in more.items() if each}
        )

    @routes.get("/changes", name="changes")
    async def changed_decisions() -> ChangedDecisions:
        """For a repair: the decisions that it has changed since the server started."""
        return ChangedDecisions(
            tiers=[each.to_dict() for each in monitor.total],
            forecast=[each.forecast.to_dict() for each in monitor.total if each.forecast],
            warnings=monitor.warnings,
        )

    @routes.get("/metrics", name="metrics", response_class=PlainTextResponse)
    async def scraped(request: Request) -> Response:
        """Requests, latency, texts and scores since the server started, for Prometheus."""
        encode, kind = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics.registry), media_type=kind)

    @routes.post("/explain", name="explain", openapi_extra=documented(OneText))
    async def explain_text(request: Request) -> Explanation:
        """One text's prediction, and the words that it used."""
        body = await read_body(request, OneText)
        score = body.score if model.needs_scores else None
        _with_scores(model, None if score is None else [score], 1, "score")
        found = await calls.make(lambda: explain(model, body.text, score=score))
        return Explanation(**found.to_dict())

    return routes


def _with_scores(model: Model, scores: list[float] | None, texts: int, key: str) -> Model:
    """Any other model passes over the key, as it does over every key that it has no use for."""
    if not model.needs_scores:
        return model
    if scores is None:
        raise HTTPException(422, f'This model corrects another model\'s scores. Send "{key}" too.')
    if len(scores) != texts:
        sent = f"{counted(texts, 'text')} and {counted(len(scores), 'score')}"
        raise HTTPException(422, f"The request has {sent}. Send one score for each text.")
    try:
        return model.given(as_column(scores, key))
    except InputError as error:
        raise HTTPException(422, str(error)) from None


def _page(model: Model, needs_token: bool) -> tuple[str, str]:
    """The HTML, and its Content-Security-Policy."""
    own = files("evenhand.serve")
    style = stylesheet() + own.joinpath("page.css").read_text("utf-8")
    script = own.joinpath("page.js").read_text("utf-8")
    template = Template(own.joinpath("page.html").read_text("utf-8"), autoescape=True)
    html = template.render(
        style=Markup(style),
        script=Markup(script),
        needs_token=needs_token,
        needs_score=model.needs_scores,
        marks=push_marks(can_flag=bool(model.scheme.positive)) | GATE_MARKS,
        methods=METHODS,
    )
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


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(super().shutdown(sockets), _SECONDS_TO_STOP)
        if unanswered := len(self.server_state.tasks):
            _log.warning("Stopped with %s unanswered.", counted(unanswered, "request"))
            # A model's thread cannot be cancelled, and an ordinary exit would wait for it.
            os._exit(0)


def run_server(app: FastAPI, opened: socket.socket) -> None:
    # No access log: a client could put a text in the address.
    config = uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off")
    _Server(config).run([opened])
