"""A loopback server that speaks as the hosted APIs do, and fails as they do.

The replies of OpenAI's routes are built with that maker's own types. Mistral's and TEI's follow
their source. A text's scores depend on the text alone, so a test can work out what to expect.
"""

import json
import math
import re
import threading
import time
import zlib
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai.types import ErrorObject, ModerationCreateResponse
from openai.types.chat import ChatCompletion
from openai.types.moderation import CategoryScores

CATEGORIES = [each.alias or name for name, each in CategoryScores.model_fields.items()]
SCORED = ("harassment", "hate")
CUT_OFF = 0.3
"""The vendor's own, which is not 0.5."""


def score(text, category="hate"):
    return (zlib.crc32(f"{category} {text}".encode()) % 997 + 1) / 1000


def logit(share):
    return math.log(share / (1 - share))


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: tuple = ()
    stall: float = 0
    cut: bool = False
    """The connection closes halfway through the body."""


def error(status, message, code=None, **headers):
    body = ErrorObject(message=message, type="invalid_request_error", code=code).model_dump()
    named = tuple((name.replace("_", "-"), value) for name, value in headers.items())
    return Reply({"error": body}, status, named)


def moderation(text):
    scores = {name: score(text, name) if name in SCORED else 0.0 for name in CATEGORIES}
    flags = {name: value > CUT_OFF for name, value in scores.items()} | {"illicit": None}
    return {
        "flagged": any(flags.values()),
        "categories": flags,
        "category_scores": scores,
        "category_applied_input_types": {name: ["text"] for name in CATEGORIES},
    }


def completion(tokens, finish="stop", refusal=None, content=None, model="judge-1"):
    """A token is its text, or the text and its alternatives' probabilities."""

    def entry(text, share):
        logprob = math.log(share) if share else -9999
        return {"token": text, "logprob": logprob, "bytes": list(text.encode())}

    pairs = [(each, {}) if isinstance(each, str) else each for each in tokens]
    logprobs = [
        entry(text, odds.get(text, 1)) | {"top_logprobs": [entry(*each) for each in odds.items()]}
        for text, odds in pairs
    ]
    content = "".join(text for text, _ in pairs) if content is None else content
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": content, "refusal": refusal},
        "logprobs": {"content": logprobs} if any(odds for _, odds in pairs) else None,
    }
    reply = {"id": "1", "object": "chat.completion", "created": 0, "model": model}
    return ChatCompletion.model_validate(reply | {"choices": [choice]}).model_dump()


def quoted_in(messages):
    content = messages[-1]["content"]
    fenced = re.match(r"(`{3,})\n(.*?)\n\1\n", content, re.DOTALL)
    return fenced[2] if fenced else content


@dataclass
class Request:
    path: str
    body: dict
    key: str | None
    at: float

    @property
    def texts(self):
        if "messages" in self.body:
            return [quoted_in(self.body["messages"])]
        return self.body.get("input") or [each[0] for each in self.body.get("inputs", [])]


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, latency=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.latency, self.version, self.labels = latency, "1", ["ok", "toxic"]
        self.batch_limit, self.longest, self.has_logprobs = 32, 1000, True
        self.requests, self.answered = [], []
        self.shift = 0
        """Added to TEI's logits, as retraining would change them."""
        self.script = deque()
        """Replies to give next. None stands for the usual one."""
        self.interfere = lambda request: None
        self.busy = self.most_busy = 0
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that timed out has left."""

    def reply_to(self, request):
        with self.lock:
            self.requests.append(request)
            scripted = self.script.popleft() if self.script else None
        if reply := scripted or self.interfere(request):
            return reply
        routes = {
            "/v1/moderations": self.moderations,
            "/v1/chat/completions": self.chat,
            "/predict": self.predict,
            "/info": self.info,
        }
        reply = routes.get(request.path, lambda _: error(404, "Not found"))(request)
        self.answered += request.texts if reply.status == 200 else []
        return reply

    def moderations(self, request):
        if len(request.texts) > self.batch_limit:
            return error(400, "The array has more items than are allowed.")
        if max(map(len, request.texts)) > self.longest:
            return error(400, "The input is too long.")
        name, results = request.body["model"], [*map(moderation, request.texts)]
        reply = {"id": "1", "model": f"{name}-{self.version}", "results": results}
        if name.startswith("mistral"):
            kept = ("categories", "category_scores")
            results[:] = [
                {key: {c: each[key][c] for c in SCORED} for key in kept} for each in results
            ]
            return Reply(reply)
        typed = ModerationCreateResponse.model_validate(reply)
        return Reply(typed.model_dump_json(by_alias=True).encode())

    def chat(self, request):
        (text,) = request.texts
        if len(text) > self.longest:
            return error(400, "The messages are too large.", "context_length_exceeded")
        share = score(text)
        word = "Yes" if share > 0.5 else "No"
        odds = {"Yes": 0.8 * share, "No": 0.8 * (1 - share), "The": 0.2}
        token = (word, odds) if self.has_logprobs else word
        return Reply(completion([token, "."], model=f"judge-{self.version}"))

    def info(self, request):
        labels = {"id2label": dict(enumerate(self.labels))}
        return Reply(
            {
                "model_id": "acme/filter",
                "model_sha": self.version,
                "model_type": {"classifier" if len(self.labels) > 1 else "reranker": labels},
                "max_client_batch_size": self.batch_limit,
            }
        )

    def predict(self, request):
        body, texts = request.body, request.texts
        assert body["raw_scores"]
        assert all(isinstance(each, list) for each in body["inputs"])
        problem = None
        if len(texts) > self.batch_limit:
            problem = f"batch size {len(texts)} > maximum allowed batch size {self.batch_limit}"
        elif max(map(len, texts)) > self.longest and body.get("truncate") is False:
            problem = f"`inputs` must have less than {self.longest} tokens. Given: 2000"
        if problem:
            return Reply({"error": problem, "error_type": "Validation"}, 422)
        rows = [
            [
                {
                    "label": label,
                    "score": 0 if label == "ok" else logit(score(text, label)) + self.shift,
                }
                for label in self.labels
            ]
            for text in texts
        ]
        return Reply([sorted(row, key=lambda each: -each["score"]) for row in rows])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, started = self.server, time.monotonic()
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with server.lock:
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        reply = server.reply_to(Request(self.path, body, self.headers["Authorization"], started))
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        server.closing.wait(started + server.latency + reply.stall - time.monotonic())
        with server.lock:
            server.busy -= 1
        self.send_response(reply.status)
        for name, value in (*reply.headers, ("Content-Length", len(content))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if reply.cut else content)
        self.close_connection = reply.cut

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
