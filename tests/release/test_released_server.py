"""The routes of release 0.1.0's server, on a port of the test's own."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec

import pytest
from release.outputs import lost
from release.surface import FIXTURES, FORMAT_1, read_json

import evenhand

pytestmark = pytest.mark.skipif(not find_spec("fastapi"), reason="needs the serve extra")

TOKEN = "made-up-token"


@pytest.fixture(scope="module")
def ask():
    line = [sys.executable, "-m", "evenhand", "serve", str(FORMAT_1 / "linear"), "--port", "0"]
    variables = os.environ | {"EVENHAND_TOKEN": TOKEN}
    with subprocess.Popen(line, env=variables, stderr=subprocess.PIPE, text=True) as server:

        def send(route, body=None, token=TOKEN):
            content = body if isinstance(body, bytes | None) else json.dumps(body)
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET" if body is None else "POST", route, content, headers)
                answer = connection.getresponse()
                is_json = "json" in answer.getheader("Content-Type")
                return answer.status, json.load(answer) if is_json else answer.read().decode()

        try:
            addresses = (re.search(r"127\.0\.0\.1:(\d+)", said) for said in server.stderr)
            port = int(next(filter(None, addresses))[1])
            yield send
        finally:
            server.kill()


def test_predict_gives_a_prediction_and_a_score_for_each_text(ask):
    recorded = read_json(FORMAT_1 / "linear/recorded.json")
    status, answer = ask("/predict", {"texts": list(recorded)})
    assert status == 200
    assert answer["scores"] == pytest.approx(list(recorded.values()), abs=1e-5)
    assert answer["predictions"] == ["toxic" if s > 0.5 else "ok" for s in recorded.values()]


def test_explain_gives_the_json_of_the_command(ask):
    status, answer = ask("/explain", {"text": "The soup is VILE"})
    released = read_json(FIXTURES / "shapes/explain.json")["result.json"] | {"prediction": "text"}
    assert (status, lost(released, answer)) == (200, [])
    assert [token["text"] for token in answer["tokens"]] == ["The", "soup", "is", "VILE"]


def test_health_gives_the_status_and_version_without_a_token(ask):
    status, answer = ask("/health", token=None)
    assert (status, answer["status"], answer["version"]) == (200, "ok", evenhand.__version__)


def test_schema_lists_the_routes(ask):
    assert {"/predict", "/explain", "/health"} <= set(ask("/openapi.json", token=None)[1]["paths"])


def test_home_is_a_page(ask):
    status, page = ask("/", token=None)
    assert status == 200
    assert "<html" in page


@pytest.mark.parametrize(
    ("route", "body", "token", "status"),
    [
        ("/predict", b"{", TOKEN, 400),
        ("/predict", {"texts": ["a"]}, None, 401),
        ("/explain", {"text": "a"}, "another", 401),
        ("/predict", {"texts": ["a"] * 10_001}, TOKEN, 413),
        ("/explain", {"text": "a" * 20_001}, TOKEN, 413),
        ("/predict", {"text": "a"}, TOKEN, 422),
    ],
)
def test_refusal_has_its_status_and_a_detail(ask, route, body, token, status):
    found, answer = ask(route, body, token)
    assert (found, type(answer["detail"])) == (status, str)
