"""The size of a chunk changes nothing in a report, its warnings included."""

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evenhand

ROW = st.fixed_dictionaries(
    {
        "text": st.sampled_from(["", "hi", "Hi ", 'a "gay", man', "two\nlines", "ünï"])
        | st.text("ab ", max_size=6),
        "label": st.sampled_from(["0", "1", "1.0", "true"]),
        "score": st.floats(0, 1),
        "old": st.integers(0, 1),
        "town": st.sampled_from(["a", "b", "B", "007", None]),
    }
)
# Whatever else is drawn, these give a gate two groups to compare.
FIRST = [{"text": "x", "label": "0", "score": 0.7, "old": 0, "town": town} for town in "ab"]
WRITERS = {"csv": "write_csv", "jsonl": "write_ndjson", "parquet": "write_parquet"}


def length(texts):
    return [min(len(text), 10) / 10 for text in texts]


def reports(path):
    data = {"data": path, "groups": "town"}
    return [
        evenhand.audit(**data, scores="score").to_dict(),
        evenhand.gate(**data, before="old", after_model=length).to_dict(),
        evenhand.predict(length, data=path).table().rows(),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=8, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(ROW, min_size=20, max_size=60), st.integers(40, 600))
def test_any_chunk_size_gives_the_same_reports(tmp_path, suffix, rows, size):
    path = tmp_path / f"log.{suffix}"
    getattr(pl.DataFrame(FIRST + rows), WRITERS[suffix])(path)
    with pytest.MonkeyPatch.context() as patch:
        whole = reports(path)
        patch.setenv("EVENHAND_CHUNK_BYTES", str(size))
        assert reports(path) == whole
