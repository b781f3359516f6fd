"""The routes. Nothing here writes a text to a log."""

import hmac
import logging
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from evenhand._version import __version__
from evenhand.models.base import Model
from evenhand.serve import bodies
from evenhand.serve.page import page
from evenhand.workflows.explain import explain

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

    @routes.post("/predict", openapi_extra=bodies.documented(bodies.Texts))
    async def predict(request: Request) -> bodies.Predictions:
        """A prediction and a score for each text, in order."""
        texts = (await bodies.read_body(request, bodies.Texts)).texts
        probabilities = await asked(lambda: model.predict_proba(texts))
        return bodies.Predictions(
            predictions=model.scheme.decode(model.decide(probabilities)),
            scores=model.scores(probabilities).tolist(),
        )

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
