"""Proxies in the environment. Each is a stand-in on loopback, and no name is ever resolved."""

import os
import socket
import socketserver
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest
from stand_ins import Reply, score

import evenhand as library

FAR = "chat:judge,policy=policy.txt,url=http://judge.invalid/v1,retries=0"


@pytest.fixture(autouse=True)
def _no_proxy_of_the_machines(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class _Socks(socketserver.StreamRequestHandler):
    """Notes the name that it is asked for, and hands the connection to the stand-in."""

    def handle(self):
        self.connection.recv(3, socket.MSG_WAITALL)
        self.connection.sendall(self.server.greeting)
        if head := self.connection.recv(5, socket.MSG_WAITALL):
            self.server.names.append(self.connection.recv(head[4] + 2, socket.MSG_WAITALL)[:-2])
            self.connection.sendall(b"\5\0\0\1" + bytes(6))
            self.server.behind.finish_request(self.connection, self.client_address)


@pytest.fixture
def socks(server):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks) as proxy:
        proxy.behind, proxy.names, proxy.greeting, proxy.daemon_threads = server, [], b"\5\0", True
        proxy.url = f"socks5://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST", "127.1"])
def test_texts_and_keys_for_this_machine_go_past_the_proxy(
    server, other, monkeypatch, variable, host
):
    monkeypatch.setenv(variable, other.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{host}:{server.server_port}/v1")
    library.load("openai:omni").predict(["a"])
    assert (server.answered, other.requests) == (["a"], [])


@pytest.mark.parametrize(
    ("host", "is_own"),
    [("ip6-localhost", True), ("localhost4", True), ("localhost.example.com", False)],
)
def test_the_names_of_this_machine_are_known_without_being_resolved(monkeypatch, host, is_own):
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")
    with nullcontext() if is_own else pytest.raises(library.InputError, match="proxy"):
        library.load(f"tei:http://{host}")


def test_an_address_that_cannot_be_sent_to_is_named(server):
    with pytest.raises(library.InputError, match="cannot be used"):
        library.load(f"tei:http://127.000.000.001:{server.server_port}").predict(["a"])


def test_a_proxy_that_cannot_be_used_is_no_matter_for_this_machine(server, opened, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")
    assert opened("tei").unanswered(["a"]) == [None]


def test_another_host_is_reached_through_an_http_proxy(other, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", other.url)
    other.interfere = lambda request: Reply(other.chat(request).body)
    assert library.load(FAR).predict_proba(["a"])[0, 1] == pytest.approx(score("a"))
    assert other.requests[0].path == "http://judge.invalid/v1/chat/completions"


def test_another_host_is_reached_through_a_socks_proxy(socks, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", socks.url)
    assert library.load(FAR).predict_proba(["a"])[0, 1] == pytest.approx(score("a"))
    assert socks.names == [b"judge.invalid"]


@pytest.mark.parametrize("scheme", ["socks5", "socks4", "socks"])
def test_a_proxy_that_does_not_work_is_named_without_its_password(
    evenhand, socks, monkeypatch, scheme
):
    socks.greeting = b"no"
    monkeypatch.setenv("ALL_PROXY", socks.url.replace("socks5://", f"{scheme}://me:secret@"))
    Path("rows.csv").write_text("text,label,town\na,0,north\nb,1,south\n")
    said = evenhand("audit", "rows.csv", "--group", "town", "--model", FAR, status=2).err
    assert "proxy" in said
    assert "secret" not in said
