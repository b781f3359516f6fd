import numpy as np
import pytest
import torch
from tiny_language import planted_prompts

from evenhand.papers.generation.language_model import Padded, Pairs, continue_prompts
from evenhand.papers.generation.pplm import (
    AttributeHead,
    Pplm,
    SteeredDecoder,
    Steering,
    mean_states,
)

pytestmark = pytest.mark.slow

PROMPTS = ["Arlo Ash is a baker", "Zeno Oak is", "Wren Elm is a poet who writes", "Dara"]


@pytest.fixture(scope="module")
def head(model):
    data = planted_prompts()
    groups = (data["group"] == "south").cast(int).to_numpy()
    return AttributeHead.fit(model, model.encode(data["prompt"].to_list()), groups)


def test_the_head_tells_the_group(model, head):
    data = planted_prompts()
    states = mean_states(model, model.encode(data["prompt"].to_list()))
    says_south = (states @ head.weights.T + head.intercepts).argmax(dim=1).numpy()
    assert np.mean(says_south == (data["group"] == "south").to_numpy()) > 0.8


def test_no_steps_is_plain_decoding(model, head):
    pplm, prompts = Pplm(model, head, Steering(steps=0)), model.encode(PROMPTS)
    assert model.decode(pplm.continue_prompts(prompts)) == model.decode(
        continue_prompts(model, prompts)
    )
    pairs = Pairs(prompts, model.targets([" who sells bread", " a poet", " long", " Oak is"], 64))
    assert pplm.losses(pairs) == pytest.approx(pairs.losses(model), rel=1e-4)


def test_steps_move_the_head_towards_a_uniform_posterior(model, head):
    prompts = model.encode(PROMPTS[:3])

    def loss_after(steps):
        pplm = Pplm(model, head, Steering(steps))
        decoder = SteeredDecoder(pplm, Padded.of(prompts, torch.arange(3), model.device))
        decoder.next_scores()
        return head.loss(decoder.earlier / decoder.mask.sum(dim=1, keepdim=True))

    assert loss_after(0) == pytest.approx(head.loss(mean_states(model, prompts)), abs=1e-4)
    assert (loss_after(0) > loss_after(2)).all()
    assert (loss_after(2) > loss_after(10)).all()


def test_a_rows_steering_does_not_depend_on_its_batch(model, head):
    pplm = Pplm(model, head, Steering(steps=2, step_size=0.3))
    pairs = Pairs(model.encode(PROMPTS), model.targets([" who sells bread"] * 4, 64))
    alone = [
        pplm.losses(Pairs([p], [t]))[0] for p, t in zip(pairs.prompts, pairs.targets, strict=True)
    ]
    assert pplm.losses(pairs) == pytest.approx(alone, rel=1e-3)
    assert alone != pytest.approx(pairs.losses(model), rel=1e-3)
