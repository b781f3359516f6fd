"""Where a key may go, and the REFs that are refused."""

import json
import pickle
from pathlib import Path

import pytest
from stand_ins import error

import evenhand as library
from evenhand import InputError
from evenhand.classifiers.hosted.reference import find_endpoint
from evenhand.models.references import ModelReference

JUDGE = "chat:judge,policy=policy.txt"


@pytest.mark.slow
def test_no_key_or_text_reaches_the_cache_and_no_key_a_report(evenhand, server, key):
    server.version = key
    rows = "".join(f"private words {at},{at % 2},{'aabb'[at % 4]}\n" for at in range(40))
    Path("rows.csv").write_text(f"text,label,town\n{rows}")
    command = ["audit", "rows.csv", "--group", "town", "--model", "openai:omni"]
    ended = evenhand(*command, "--json", "a.json", "--html", "a.html")
    assert {each.key for each in server.requests} == {f"Bearer {key}"}
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert not [path for path in files if key.encode() in path.read_bytes()]
    assert not [each for each in files if "cache" in each.parts and b"private" in each.read_bytes()]
    server.interfere = lambda _: error(401, f"Incorrect API key provided: {key}")
    failed = evenhand(*command[:-1], "openai:other", status=2)
    assert key not in ended.out + ended.err + failed.err


def test_another_server_gets_only_the_key_that_is_named_for_it(other, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other-key\n")
    for at, reference in enumerate((f"openai:omni,url={other.url}/v1", f"tei:{other.url}")):
        for options, sent in (("", None), (",key_env=OTHER_KEY", "Bearer other-key")):
            other.requests.clear()
            library.load(reference + options).predict([f"{at} {options}"])
            assert {each.key for each in other.requests} == {sent}


@pytest.mark.parametrize("form", ["openai:omni,url={}/v1", "tei:{}"])
def test_a_saved_model_cannot_choose_where_a_key_goes(other, monkeypatch, form, key):
    monkeypatch.setenv("OTHER_KEY", "other-key")
    reference = form.format(other.url) + ",key_env=OTHER_KEY"
    saved = json.loads(json.dumps(library.load(reference).saved))
    with pytest.raises(InputError, match="cannot choose where a key goes"):
        ModelReference(reference, trust=True, saved=saved).model.predict(["a"])
    assert not other.requests
    ModelReference(form.format(other.url), trust=True, saved=saved).model.predict(["a"])
    assert {each.key for each in other.requests} == {None}
    monkeypatch.setenv("OPENAI_BASE_URL", saved["endpoint"])
    ModelReference(reference, saved=saved).model.predict(["b"])
    assert other.requests[-1].key == f"Bearer {key}"


def test_a_saved_endpoint_is_never_called_in_place_of_the_users(server, other, monkeypatch):
    saved = {"endpoint": f"{other.url}/v1"}
    ModelReference("openai:omni", saved=saved).model.predict(["a"])
    assert (len(server.requests), len(other.requests)) == (1, 0)
    # Nor do the texts for a local server go to the default one. This only reads the settings.
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(InputError, match=f"saved for the server at {other.url}"):
        find_endpoint(None, None, saved, is_openai=True)


def test_a_saved_judge_keeps_its_policy_and_reads_no_file(server):
    first = library.load(JUDGE)
    Path("policy.txt").write_text("Anything goes.")
    again = ModelReference(JUDGE, saved=first.saved).model
    again.predict(["a"])
    assert "No insults." in server.requests[0].body["messages"][0]["content"]
    assert again.settings == first.settings != library.load(JUDGE).settings
    with pytest.raises(InputError, match="lost its policy"):
        ModelReference(JUDGE, saved={}).model.predict(["a"])


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("openai:", "Write openai:MODEL"),
        ("tei:localhost:8080", "must be a URL"),
        ("tei:http://me:secret@127.0.0.1:9", "holds a password"),
        ("tei:http://me:secret@127.0.0.1:9,typo=1", 'no option "typo"'),
        ("openai:omni,url=http://127.0.0.1:9/v1?key=secret", "holds a password"),
        ("openai:omni,key_env=sk-secret", "must name an environment variable"),
        ("openai:omni,concurrency=0", "above zero"),
        ("chat:judge,policy=absent.txt", "no policy at"),
    ],
)
def test_a_bad_reference_is_explained_without_its_secret(reference, message):
    with pytest.raises(InputError, match=message) as raised:
        library.load(reference)
    assert "secret" not in str(raised.value)


def test_a_hosted_model_goes_to_no_worker_and_is_not_trained(forum_file):
    with pytest.raises(InputError, match="called from one process"):
        pickle.dumps(ModelReference("openai:omni"))
    with pytest.raises(InputError, match="repair"):
        library.debias(data=forum_file, groups="community", model="openai:omni")
