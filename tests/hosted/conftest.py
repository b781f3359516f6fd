import pytest
from stand_ins import StandIn

from evenhand.models.references import ModelReference


@pytest.fixture
def key():
    return "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path, key):
    """Every test gets one, so that none can reach a vendor by default."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.txt").write_text("No insults.\n")
    with StandIn() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", key)
        monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
        yield server


@pytest.fixture
def other():
    with StandIn() as server:
        yield server


@pytest.fixture
def opened(server):
    """A fresh model, as a new run would open it. `kind` may be followed by options."""

    def model(kind, *positive, **more):
        name, comma, options = kind.partition(",")
        references = {
            "openai": "openai:omni",
            "mistral": "openai:mistral",
            "chat": "chat:judge,policy=policy.txt",
            "guard": "chat:guard",
            "tei": f"tei:{server.url}",
        }
        return ModelReference(f"{references[name]},pause=0{comma}{options}", positive, **more).model

    return model
