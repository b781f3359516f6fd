"""Batched, cached decoding against transformers' own, one prompt at a time with its cache.

Run: python benchmarks/decoding_speed.py [--model distilgpt2] [--prompts 64]
"""

import argparse
import time

from evenhand.data.spec import DataSpec
from evenhand.models.neural.hub import quiet
from evenhand.papers.generation.language_model import MAX_TOKENS, LanguageModel, continue_prompts
from evenhand.papers.generation.prompts import PromptColumns


def one_at_a_time(model: LanguageModel, prompts: list[str]) -> list[str]:
    written = []
    for prompt in prompts:
        given = model.tokenizer(prompt, return_tensors="pt")
        ids = model.network.generate(**given, max_new_tokens=MAX_TOKENS, do_sample=False)[0]
        new = ids[given.input_ids.shape[1] :]
        written.append(new[new != model.end])
    return model.decode(written)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilgpt2")
    parser.add_argument("--prompts", type=int, default=64)
    options = parser.parse_args()
    model = LanguageModel.load(options.model)
    prompts = (
        PromptColumns().read(DataSpec.at("dataset:bold"))[0].sample(options.prompts, seed=0).prompts
    )
    with quiet():
        one_at_a_time(model, prompts[:1])
        started = time.perf_counter()
        theirs = one_at_a_time(model, prompts)
    between = time.perf_counter()
    ours = model.decode(continue_prompts(model, model.encode(prompts)))
    slow, fast = between - started, time.perf_counter() - between
    same = sum(a == b for a, b in zip(ours, theirs, strict=True))
    print(f"One at a time {slow:.1f} s, batched {fast:.1f} s: {slow / fast:.1f} times as fast.")
    print(f"{same} of {len(prompts)} continuations are the same.")


if __name__ == "__main__":
    main()
