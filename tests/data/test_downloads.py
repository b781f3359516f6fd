import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from evenhand.data.named import Upstream
from evenhand.errors import InputError

CONTENT = b"text,label\n" * 500
FILE = "data/a.csv"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = [], 200, CONTENT
        monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("EVENHAND_DATA", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def upstream(server, tmp_path_factory):
    checksums = tmp_path_factory.mktemp("checksums") / "checksums.txt"
    checksums.write_text(f"{hashlib.sha256(CONTENT).hexdigest()}  sample/{FILE}\n")
    host = f"http://127.0.0.1:{server.server_port}"
    return Upstream("sample", "owner/repo", "abc123", host, checksums)


@pytest.fixture
def local_copy(server, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_DATA", str(tmp_path / "local"))
    path = tmp_path / "local" / "sample" / FILE
    path.parent.mkdir(parents=True)
    return path


def test_file_is_downloaded_once_from_the_pinned_commit(upstream, server):
    assert [upstream.fetch(FILE).read_bytes() for _ in range(2)] == [CONTENT, CONTENT]
    assert server.requests == ["/owner/repo/abc123/data/a.csv"]


def test_damaged_cache_is_downloaded_again(upstream, server):
    upstream.fetch(FILE).write_bytes(b"damaged")
    assert upstream.fetch(FILE).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, CONTENT.upper()), (200, CONTENT[:2000]), (404, CONTENT)],
    ids=["altered", "cut", "absent"],
)
def test_failed_download_leaves_nothing_in_the_cache(upstream, server, tmp_path, status, body):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=r"Cannot download .*EVENHAND_DATA"):
        upstream.fetch(FILE)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_local_folder_is_used_without_a_request(upstream, server, local_copy):
    local_copy.write_bytes(CONTENT)
    assert (upstream.fetch(FILE), server.requests) == (local_copy, [])


def test_file_missing_from_the_local_folder_is_not_downloaded(upstream, server, local_copy):
    with pytest.raises(InputError, match="is missing"):
        upstream.fetch(FILE)
    assert not server.requests


def test_altered_local_file_is_refused(upstream, local_copy):
    local_copy.write_bytes(b"altered")
    with pytest.raises(InputError, match="SHA-256 differs"):
        upstream.fetch(FILE)
