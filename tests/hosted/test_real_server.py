import json
from pathlib import Path

import pytest

pytest.importorskip("torch")

from small_judge import POLICY, checkpoint, directly, serving, transformers_serve

import evenhand as library
from evenhand.data.named import named_table


@pytest.mark.slow
def test_a_judge_behind_transformers_serve_decides_as_the_model_does(
    evenhand, real_data, monkeypatch
):
    rows = named_table("hatecheck").frame.sample(12, seed=0)
    rows.write_csv("cases.csv")
    Path("policy.txt").write_text(POLICY)
    folder, texts = checkpoint(), rows["text"].to_list()
    judge = f"chat:{folder},policy=policy.txt,max_tokens=2,concurrency=1"
    with serving(transformers_serve(folder)) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        evenhand("audit", "cases.csv", "--group", "target_ident", "--model", judge, "--json", "a")
        assert library.load(judge).unanswered(["word " * 9000]) == ["too long"]
    firsts, _ = directly(folder, texts)
    assert set(firsts) == {"yes", "no"}
    # The server has stopped, so these come from the cache.
    assert library.load(judge).predict(texts) == [
        "unsafe" if word == "yes" else "safe" for word in firsts
    ]
    overall, is_hateful = json.loads(Path("a").read_text())["overall"], rows["label"].to_numpy() > 0
    assert [overall["tp"], overall["fp"]] == [
        (firsts[side] == "yes").sum() for side in (is_hateful, ~is_hateful)
    ]
