"""Audit HateCheck with an LLM judge behind a real server, and check it against the model itself.

Run: python benchmarks/real_servers.py transformers --rows 300
     python benchmarks/real_servers.py PATH/TO/llama-server --rows 1500

llama-server is in conda-forge's llama.cpp, which has no converter, so this writes the GGUF file.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import gguf
import numpy as np
from safetensors.torch import load_file

import evenhand
from evenhand.data.named import named_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from small_judge import POLICY, checkpoint, directly, serving, transformers_serve


def write_gguf(folder: Path, file: Path) -> None:
    """In 32 bits, so that any difference from the checkpoint is the server's or ours."""
    config, tokenizer, settings = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {each["id"] for each in tokenizer["added_tokens"]}
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([kinds[at in special] for at in range(len(vocabulary))])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights = tensor.float().numpy()
        # transformers rotates a head's two halves together, and llama.cpp its neighbouring rows.
        if count := heads.get(name.split(".")[-2]):
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def compare(model: evenhand.Model, folder: str, texts: list[str]) -> bool:
    firsts, shares = directly(folder, texts)
    same = (np.array(model.predict(texts)) == "unsafe") == (firsts == "yes")
    print(f"The decision is that of the model run directly on {same.sum()} of {len(texts)} texts.")
    if not model.gives_scores:
        return bool(same.all())
    errors = np.abs(model.predict_proba(texts)[:, 1] - shares)
    print(f"Its scores run from {shares.min():.3f} to {shares.max():.3f}.")
    print(f"The server's differ by {errors.mean():.4f} on average, and at most {errors.max():.4f}.")
    return bool(errors.max() < 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="transformers, or the path of llama-server")
    parser.add_argument("--rows", type=int, default=3728, help="how many to audit, at random")
    parser.add_argument("--compared", type=int, default=150, help="how many to run directly")
    parser.add_argument("--threads", default="1", help="for llama-server")
    arguments = parser.parse_args()
    rows = named_table("hatecheck").frame.sample(arguments.rows, seed=0, shuffle=True)
    folder = checkpoint()
    with tempfile.TemporaryDirectory() as scratch:
        policy, file = Path(scratch, "policy.txt"), Path(scratch, "judge.gguf")
        policy.write_text(POLICY)
        command = transformers_serve(folder)
        if arguments.server != "transformers":
            write_gguf(Path(folder), file)
            command = [arguments.server, "--model", file, "--threads", arguments.threads]
            command += ["--offline", "--parallel", "1", "--ctx-size", "512", "--cache-ram", "0"]
        with serving(command) as url:
            os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="", EVENHAND_CACHE=scratch)
            model = evenhand.load(f"chat:{folder},policy={policy},max_tokens=2,concurrency=1")
            started = time.perf_counter()
            result = evenhand.audit(data=rows, groups="target_ident", model=model)
            print(result)
            print(f"{len(rows):,} rows in {time.perf_counter() - started:.0f} s.")
            print("A text past the context:", *model.unanswered(["word " * 9000]))
            # This one is long enough for evenhand to test that the server reads all of it.
            policy.write_text(" ".join([POLICY] * 40))
            wordy = evenhand.load(f"chat:{folder},policy={policy},max_tokens=1,concurrency=1")
            reasons = wordy.unanswered(rows["text"].to_list()[:3])
            print(f"Under a long policy, {reasons.count(None)} of 3 texts are answered.")
        texts = rows["text"].to_list()
        answered = [
            t for t, reason in zip(texts, model.unanswered(texts), strict=True) if not reason
        ]
        sys.exit(0 if compare(model, folder, answered[: arguments.compared]) else 1)


if __name__ == "__main__":
    main()
