import json
from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def audit_of(evenhand, tmp_path):
    """The JSON of an audit of these columns, saved as CSV."""

    def audit(columns, *options):
        pl.DataFrame(columns).write_csv("rows.csv")
        evenhand("audit", "rows.csv", *options, "--json", "audit.json")
        return json.loads((tmp_path / "audit.json").read_text())

    return audit


GUIDE = """
import os

def score(texts):
    # evenhand first tries a model on texts of its own. The forum's have a colon.
    if any(":" in text for text in texts):
        if os.path.exists(os.environ.get("INTERRUPT_ONCE_THERE_IS", "")):
            raise KeyboardInterrupt
        if "FAIL" in os.environ:
            raise ZeroDivisionError("nothing to divide by")
    return [0.9 if len(text) % 3 else 0.1 for text in texts]
"""


@pytest.fixture
def fragile_method(evenhand):
    """A method that runs the user's own code, which two environment variables can make stop."""
    Path("fragile_guide.py").write_text(GUIDE)
    return "obfuscate,form=one-token,guide=python:fragile_guide:score"
