"""What requests and answers hold, and the limits on a request."""

import json
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

from evenhand.data.labels import Label
from evenhand.io.records import mend_surrogates
from evenhand.io.table import MAX_NESTING, MAX_TEXT, is_too_deep
from evenhand.workflows.explain.run import Token

MAX_BYTES = 16 * 2**20
MAX_TEXTS = 10_000
MAX_EXPLAINED = 20_000
"""Characters. Occlusion scores a text some hundreds of times."""

Body = TypeVar("Body", bound=BaseModel)


class Texts(BaseModel):
    texts: list[Annotated[str, Field(max_length=MAX_TEXT)]] = Field(max_length=MAX_TEXTS)


class OneText(BaseModel):
    text: str = Field(max_length=MAX_EXPLAINED)


class Predictions(BaseModel):
    predictions: list[Label]
    scores: list[float] = Field(description="The flagged class's, or else the predicted class's.")


class Explanation(BaseModel):
    version: int = Field(alias="schema")
    prediction: Label
    score: float
    method: str
    tokens: list[Token] = Field(description="Offsets count code points.")
    notice: str | None
    warnings: list[str]


class Refusal(BaseModel):
    detail: str


def documented(kind: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI entry of a body that `read_body` reads."""
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


async def read_body(request: Request, kind: type[Body]) -> Body:
    """FastAPI's own reading has no limit on size, and its errors quote the text back."""
    content = await _content(request)
    too_deep = HTTPException(400, f"The JSON is nested more than {MAX_NESTING} levels deep.")
    try:
        value = json.loads(mend_surrogates(content.decode("utf-8-sig"), "")[0])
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
