import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVENHAND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets. Tests never download them."""
    if not os.environ.get("EVENHAND_DATA"):
        pytest.skip("set EVENHAND_DATA to the folder of public datasets")
    return Path(os.environ["EVENHAND_DATA"])
