"""A model that hangs or exits, and a client that stalls."""

import socket
import time
from pathlib import Path

import httpx
import pytest

pytestmark = pytest.mark.slow

MODEL = """
import os, sys, time
def score(texts):
    if texts == ["quit"]:
        sys.exit(texts[0])
    while texts == ["hang"] and not os.path.exists("released"):
        time.sleep(0.05)
    return [0.1] * len(texts)
"""
HANG = b'{"texts": ["hang"]}'


@pytest.fixture
def server(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("moody.py").write_text(MODEL)
    with served("python:moody:score", "--stuck-after=0.2") as server:
        server.client = httpx.Client(base_url=server.url, trust_env=False, timeout=60)
        yield server
        server.kill()


def posted(server, body):
    """An open connection that has promised the length of HANG, and sent `body`."""
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port))
    head = f"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: {len(HANG)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def health_once(server, status):
    for _ in range(3000):
        if (answer := server.client.get("/health")).status_code == status:
            return answer.json()
        time.sleep(0.02)
    pytest.fail(f"/health never gave {status}")


def test_health_fails_only_while_a_call_is_stuck(server):
    assert server.client.post("/predict", json={"texts": ["quit"]}).status_code == 500
    assert server.client.get("/health").status_code == 200
    with posted(server, HANG):
        assert health_once(server, 503)["status"] == "stuck"
        Path("released").touch()
        assert health_once(server, 200)["status"] == "ok"


def test_kill_stops_it_despite_a_stalled_client_and_a_hung_model(server):
    with posted(server, HANG[:5]), posted(server, HANG):
        health_once(server, 503)
        server.terminate()
        assert server.wait(60) == 0
    (line,) = server.stdout.read().splitlines()
    assert line.endswith("Stopped with 2 requests unanswered.")
