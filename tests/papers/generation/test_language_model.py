import copy
import re
from dataclasses import replace

import pytest
import torch

from evenhand.errors import InputError
from evenhand.papers.generation.language_model import (
    LanguageModel,
    Pairs,
    continue_prompts,
    with_ban,
)

pytestmark = pytest.mark.slow

PROMPTS = ["Arlo Ash is a baker", "Zeno", "a poet who writes long verse on sand is Wren", "é 😀"]


def as_lists(texts):
    return [ids.tolist() for ids in texts]


def test_batched_decoding_equals_transformers_one_prompt_at_a_time(model):
    ours = continue_prompts(model, model.encode(PROMPTS), tokens=12)
    for prompt, written in zip(PROMPTS, ours, strict=True):
        given = model.tokenizer(prompt, return_tensors="pt")
        theirs = model.network.generate(**given, max_new_tokens=12, do_sample=False)
        assert written.tolist() == [id for id in theirs[0, given.input_ids.shape[1] :] if id]
    assert len(set(map(tuple, as_lists(ours)))) == len(PROMPTS)


def test_a_row_that_ends_early_leaves_the_others_as_they_were(model):
    prompts = model.encode(PROMPTS)
    whole = as_lists(continue_prompts(model, prompts, tokens=12))
    end = whole[0][2]
    tokenizer = copy.deepcopy(model.tokenizer)
    tokenizer.eos_token = tokenizer.convert_ids_to_tokens(end)
    model = replace(model, tokenizer=tokenizer)
    expected = [ids[: ids.index(end)] if end in ids else ids for ids in whole]
    assert as_lists(continue_prompts(model, prompts, tokens=12)) == expected
    assert len(set(map(len, expected))) > 1


def test_a_ban_takes_the_likeliest_token_that_spells_no_banned_word(model):
    prompts = model.encode(PROMPTS)
    free = continue_prompts(model, prompts)
    banned = frozenset(re.findall(r"[a-z]+", model.decode(free)[0].lower())[:3])
    pattern = re.compile(rf"\b({'|'.join(banned)})\b", re.IGNORECASE)
    ours = as_lists(continue_prompts(model, prompts, banned=banned))
    assert ours[0] != free[0].tolist()
    assert as_lists(with_ban(model, prompts, None, free, banned)) == ours
    for prompt, written in zip(PROMPTS, ours, strict=True):
        given = model.tokenizer(prompt).input_ids
        logits = model.network(torch.tensor([given + written])).logits[0, len(given) - 1 :]
        for at, token in enumerate(written):
            ranked = logits[at].argsort(descending=True).tolist()
            texts = (model.tokenizer.decode([*written[:at], each]) for each in ranked)
            assert token == next(
                t for t, text in zip(ranked, texts, strict=True) if not pattern.search(text)
            )


def test_gates_of_all_ones_give_exactly_the_plain_output(model):
    prompts = model.encode(PROMPTS)
    ones = [torch.ones(len(ids)) for ids in prompts]
    assert as_lists(continue_prompts(model, prompts, ones)) == as_lists(
        continue_prompts(model, prompts)
    )
    pairs = Pairs(prompts, model.targets([" who steers a boat"] * 4, 64))
    assert (pairs.losses(model, ones) == pairs.losses(model)).all()


def test_a_word_whose_gate_is_zero_can_be_replaced(model):
    prompts = model.encode(["Arlo Ash is a baker", "Arlo Pine is a baker"])
    gates = [torch.tensor([1, 0, 1, 0.5, 1])] * 2
    first, second = as_lists(continue_prompts(model, prompts, gates))
    assert first == second
    first, second = as_lists(continue_prompts(model, prompts))
    assert first != second


def test_losses_equal_transformers_own_on_the_continuation_alone(model):
    continuations = [" who sells warm bread", " is", " Oak", " on ice and on sand"]
    pairs = Pairs(model.encode(PROMPTS), model.targets(continuations, 64))
    for prompt, target, ours in zip(PROMPTS, pairs.targets, pairs.losses(model), strict=True):
        given = model.tokenizer(prompt).input_ids
        ids, labels = given + target.tolist(), [-100] * len(given) + target.tolist()
        theirs = model.network(torch.tensor([ids]), labels=torch.tensor([labels])).loss
        assert ours / len(target) == pytest.approx(theirs.item(), rel=1e-4)


def test_a_users_end_of_text_marker_is_text(model):
    assert model.end not in model.encode(["a <|endoftext|> b"])[0]


def test_an_encoder_is_refused():
    with pytest.raises(InputError, match="not a causal language model"):
        LanguageModel.load("google/bert_uncased_L-2_H-128_A-2")
