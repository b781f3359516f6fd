"""Embeddings against those of sentence-transformers itself, on models that it saved."""

import json

import numpy as np
import pytest

from evenhand import InputError
from evenhand.models.neural.embeddings import Embedder

st = pytest.importorskip("sentence_transformers")
from sentence_transformers.sentence_transformer import modules  # noqa: E402

pytestmark = pytest.mark.slow

TEXTS = ["Hi", "The soup is lovely today", "a b c d e f g h " * 4 + "vile", "word " * 300 + "end"]


def saved(folder, encoder, mode="mean", after=(), length=16, include_prompt=True, **more):
    first = modules.Transformer(encoder, max_seq_length=length)
    pooling = modules.Pooling(128, mode, include_prompt)
    st.SentenceTransformer(modules=[first, pooling, *after], device="cpu", **more).save(str(folder))
    return folder


def assert_the_librarys(folder, copy):
    library = st.SentenceTransformer(str(folder), device="cpu")
    expected = library.encode(TEXTS, normalize_embeddings=True)
    embedder = Embedder.named(str(folder))
    again = Embedder.read(copy, json.loads(json.dumps(embedder.write(copy))))
    for each in (embedder, again):
        assert each.size == expected.shape[1]
        # Scoring may run in bfloat16. Another pooling or length is off by 0.03 or more.
        assert np.abs(each.embed(TEXTS) - expected).max() < 0.005


PROMPTED = {"prompts": {"task": "Judge this: "}, "default_prompt_name": "task"}


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "cls"},
        {"mode": "max", "length": 400},
        {"mode": "lasttoken", "truncate_dim": 32},
        {"mode": "weightedmean", **PROMPTED},
        {"mode": ("mean_sqrt_len_tokens", "cls", "mean"), "include_prompt": False, **PROMPTED},
        {"after": [modules.Normalize(), modules.Dense(128, 24)]},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_embeddings_are_the_librarys_also_from_a_saved_copy(tmp_path, tiny_bert, settings):
    assert_the_librarys(saved(tmp_path / "model", tiny_bert, **settings), tmp_path / "copy")


def test_the_switches_of_earlier_versions_are_read(tmp_path, tiny_bert):
    folder = saved(tmp_path / "model", tiny_bert)
    switches = {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": True}
    config = {"word_embedding_dimension": 128, **switches}
    (folder / "1_Pooling/config.json").write_text(json.dumps(config))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 8}')
    assert_the_librarys(folder, tmp_path / "copy")


def test_a_module_that_evenhand_lacks_is_named(tmp_path, tiny_bert):
    folder = saved(tmp_path, tiny_bert, after=[modules.LayerNorm(128)])
    with pytest.raises(InputError, match="module LayerNorm"):
        Embedder.named(str(folder))
