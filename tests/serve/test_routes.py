import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from evenhand.serve.app import MAX_BYTES

pytestmark = pytest.mark.slow


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client


def metrics_of(client, **options):
    """Each sample's value, by its name and the values of its labels."""
    families = text_string_to_metric_families(client.get("/metrics", **options).text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_32_clients_at_once_each_get_the_scores_of_predict(evenhand, client, forum_run):
    evenhand("predict", forum_run / "model", forum_run / "test.jsonl", "--out", "scored.jsonl")
    batches = list(pl.read_ndjson("scored.jsonl").iter_slices(3)) * 2

    def ask(batch):
        return client.post("/predict", json={"texts": batch["text"].to_list()}).json()

    with ThreadPoolExecutor(32) as clients:
        for batch, answer in zip(batches, clients.map(ask, batches), strict=True):
            assert answer["predictions"] == batch["prediction"].to_list()
            assert answer["scores"] == pytest.approx(batch["score"].to_list(), abs=1e-12)


def test_explain_gives_what_the_command_gives(evenhand, client, forum_run):
    evenhand("explain", forum_run / "model", "she is a fool 😀", "--json", "why.json")
    answer = client.post("/explain", json={"text": "she is a fool 😀"}).json()
    assert answer == json.loads(Path("why.json").read_text())


@pytest.mark.parametrize("texts", ["[]", '[""]', r'["cut \ud83d", "\u0000"]'])
def test_odd_texts_get_an_answer_each(client, texts):
    answer = client.post("/predict", content=f'{{"texts": {texts}}}').json()
    assert len(answer["scores"]) == len(json.loads(texts))


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        (lambda: b"{", 400, "not valid JSON"),
        (lambda: b'{"texts": ["\xff"]}', 400, "UTF-8"),
        (lambda: b"[" * 100_000, 400, "nested"),
        (lambda: b'["a"]', 422, '{"texts"'),
        (lambda: b'{"text": "a"}', 422, "texts: Field required"),
        (lambda: b'{"texts": "a"}', 422, "list"),
        (lambda: b'{"texts": ["a", 7]}', 422, "texts[1]"),
        (lambda: json.dumps({"texts": ["a"] * 10_001}), 413, "10000"),
        (lambda: json.dumps({"texts": ["a" * 1_000_001]}), 413, "texts[0] is too long"),
        (lambda: b" " * (MAX_BYTES + 1), 413, "larger than"),
        (lambda: (b" " * 2**20 for _ in range(17)), 413, "larger than"),
    ],
)
def test_a_bad_or_oversized_request_is_told_why(client, body, status, why):
    answer = client.post("/predict", content=body())
    assert answer.status_code == status
    assert why in answer.json()["detail"]


def test_health_and_openapi(client):
    assert client.get("/health").json()["status"] == "ok"
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/health", "/predict", "/explain", "/changes", "/metrics"}
    assert "texts" in json.dumps(paths["/predict"]["post"]["requestBody"])


def test_the_token_guards_the_model_and_no_text_is_logged(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("picky.py").write_text(
        "def score(texts):\n    return [float(t) if 'conf' in t else 0.1 for t in texts]"
    )
    with served("python:picky:score", EVENHAND_TOKEN="sesame") as server:
        client = httpx.Client(base_url=server.url, trust_env=False)

        def status(text, token, route="/predict"):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            body = {"texts": [text], "text": text}
            return client.post(f"{route}?{text}", json=body, headers=headers).status_code

        assert [status("0.25", token) for token in (None, "barley", "sesame")] == [401, 401, 200]
        assert status("0.25", None, "/explain") == 401
        assert status("confidential", "sesame") == 500
        assert client.get("/health").status_code == 200
        assert client.get("/metrics").status_code == 401
        assert status("0.25", "sesame", "/confidential") == 404
        metrics = metrics_of(client, headers={"Authorization": "Bearer sesame"})
    statuses = {key[1:]: n for key, n in metrics.items() if key[0] == "evenhand_requests_total"}
    assert statuses == {
        ("/predict", "401"): 2,
        ("/predict", "200"): 1,
        ("/predict", "500"): 1,
        ("/explain", "401"): 1,
        ("/health", "200"): 1,
        ("/metrics", "401"): 1,
        ("other", "404"): 1,
    }
    assert metrics["evenhand_request_duration_seconds_count", "/predict"] == 4
    assert "confidential" not in str(metrics)
    assert server.returncode == 0
    assert "The model raised" in server.log
    assert "confidential" not in server.log
    assert "0.25" not in server.log


def test_metrics_count_the_texts_and_scores_that_predict_gave(client, forum_run):
    texts = pl.read_ndjson(forum_run / "test.jsonl")["text"].to_list()
    before = metrics_of(client)
    answer = pl.DataFrame(client.post("/predict", json={"texts": texts}).json())
    added = {key: value - before.get(key, 0) for key, value in metrics_of(client).items()}
    assert added["evenhand_texts_scored_total",] == len(texts)
    assert added["evenhand_texts_flagged_total",] == (answer["scores"] > 0.5).sum() > 0
    assert added["evenhand_score_bucket", "0.3"] == (answer["scores"] <= 0.3).sum() > 0
    assert added["evenhand_score_sum",] == pytest.approx(answer["scores"].sum())


def test_a_port_in_use_is_named(evenhand, url, forum_run):
    port = url.rpartition(":")[2]
    assert "another --port" in evenhand("serve", forum_run / "model", "--port", port, status=2).err


def test_a_repair_counts_its_changes_and_says_when_they_are_far_from_the_forecast(served):
    folder = Path(__file__).parents[1] / "fixtures" / "format-2" / "repaired"
    slang = {"texts": ["That kickflip beside the ramp today: that is sick."] * 50}
    with served(folder) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        client.post("/predict", json={"texts": ["hello"], "scores": [0.1]})
        assert client.get("/changes").json()["warnings"] == []
        answer = client.post("/predict", json=slang | {"scores": [0.7] * 50}).json()
        changes, metrics = client.get("/changes").json(), metrics_of(client)
    assert metrics["evenhand_repair_changes_total", "unflagged", "0.5"] == 50
    assert answer["predictions"] == [0] * 50
    counts = {"rows": 51, "flagged": 50, "unflagged": 50, "newly_flagged": 0}
    assert changes["tiers"][0] == {"threshold": 0.5, **counts}
    assert "where its report forecast" in answer["warnings"][0]
    assert answer["warnings"] == changes["warnings"]


def test_a_model_that_was_repaired_from_scores_takes_them(served):
    folder = Path(__file__).parents[1] / "fixtures" / "format-1" / "repaired"
    recorded = pl.read_json(folder / "recorded.json")
    texts, scores = recorded["text"].to_list(), recorded["score"].to_list()
    with served(folder) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        answer = client.post("/predict", json={"texts": texts, "scores": scores}).json()
        assert answer["scores"] == pytest.approx(recorded["repaired"].to_list(), abs=1e-6)
        why = client.post("/explain", json={"text": texts[0], "score": scores[0]}).json()
        assert why["score"] == pytest.approx(answer["scores"][0])
        for wrong in ({}, {"scores": scores[1:]}, {"scores": [80] * len(texts)}):
            refused = client.post("/predict", json={"texts": texts} | wrong)
            assert (refused.status_code, "score" in refused.json()["detail"]) == (422, True)


@pytest.mark.parametrize("route", ["/predict", "/explain"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "text/plain;charset=UTF-8"}, 415),
        ({"Origin": "https://elsewhere.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://rebound.invalid", "Host": "rebound.invalid"}, 403),
        ({"Origin": "http://localhost:8000", "Host": "localhost:8000"}, 200),
        ({"Origin": "https://proxied.invalid", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 200),
    ],
)
def test_another_sites_page_is_refused_and_curl_is_not(client, route, headers, status):
    answer = client.post(route, content='{"texts": ["a"], "text": "a"}', headers=headers)
    assert answer.status_code == status
