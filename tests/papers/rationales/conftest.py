from importlib.util import find_spec


def pytest_ignore_collect(collection_path, config):
    """Collecting these imports torch, which may be absent, and is too slow for a quick run."""
    is_unwanted = not find_spec("torch") or config.option.markexpr == "not slow"
    return (is_unwanted and collection_path.name == "test_gates.py") or None
