import json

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
