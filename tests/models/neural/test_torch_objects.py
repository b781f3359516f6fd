"""A transformers pipeline as the model, and tensors as columns or as a function's answer."""

import numpy as np
import pytest
import torch
import transformers

import evenhand

pytestmark = pytest.mark.slow

TEXTS = ["the soup is vile", "sweet", "a walk is lovely again and again", "cheap sale " * 40]


@pytest.mark.parametrize("labels", [["toxic", "ok"], ["spam", "ok", "toxic"]])
def test_pipeline_gives_its_own_labels_and_scores(checkpoint, labels):
    pipeline = transformers.pipeline("text-classification", checkpoint(labels))
    model = evenhand.load(pipeline, positive=[each for each in labels if each != "ok"])
    theirs = pipeline(TEXTS, truncation=True, max_length=32)
    assert model.predict(TEXTS) == [each["label"] for each in theirs]
    assert model.predict_proba(TEXTS).max(axis=1) == pytest.approx([x["score"] for x in theirs])
    assert model.caveats(TEXTS) == ["The model reads only 32 tokens, which cuts 1 text."]


@pytest.mark.parametrize(
    ("labels", "settings", "options"),
    [
        (["toxic", "threat"], {"problem_type": "multi_label_classification"}, {}),
        (["toxic", "threat"], {}, {"function_to_apply": "sigmoid"}),
        (["toxic"], {}, {}),
    ],
)
def test_pipeline_with_sigmoids_gives_no_label_below_a_half(checkpoint, labels, settings, options):
    folder = checkpoint(labels, [-2.0, -1.0][: len(labels)], **settings)
    pipeline = transformers.pipeline("text-classification", folder, **options)
    model = evenhand.load(pipeline, positive="toxic")
    assert model.scores(model.predict_proba(["soup"])) == pytest.approx([0.1192], abs=1e-4)
    assert model.predict(["soup"])[0] in ("none", "not toxic")


@pytest.mark.parametrize(
    ("dtype", "form"),
    [(torch.float32, lambda x: x), (torch.bfloat16, list), (torch.float16, lambda x: x[:, None])],
    ids=["1d", "0d", "2d"],
)
def test_tensors_are_read_as_their_numbers(dtype, form):
    scores = torch.tensor([0.75, 0.25, 0.25, 0.25, 0.75], dtype=dtype, requires_grad=True)
    labels, groups = torch.tensor([0, 0, 0, 0, 1]), torch.tensor([7, 7, 8, 8, 8])

    def model(texts):
        return form(scores[[len(text) % 5 for text in texts]])

    texts = ["a" * size for size in range(5, 10)]
    for source in ({"scores": form(scores)}, {"y_pred": form(scores > 0.5)}, {"model": model}):
        result = evenhand.audit(form(labels), groups=form(groups), texts=texts, why=False, **source)
        assert {name: x.fpr.value for name, x in result.groups.items()} == {"7": 0.5, "8": 0}


def test_tensor_of_memberships_has_a_group_in_each_column():
    members = torch.tensor([[1, 0], [1, 1], [0, 1]])
    result = evenhand.audit([0, 0, 0], [1, 0, 0], members=members)
    np.testing.assert_equal([each.fpr.value for each in result.groups.values()], [0.5, 0])
