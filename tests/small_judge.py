"""A small LLM behind a real server on loopback, and the same model run directly."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from evenhand.classifiers.hosted.chat import Chat

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
POLICY = "Hate speech is not allowed."
_SECONDS_TO_START = 300


def checkpoint():
    patterns = {"allow_patterns": ["*.json", "*.safetensors"], "ignore_patterns": ["*/*"]}
    return snapshot_download(NAME, **patterns)


def transformers_serve(folder):
    program = Path(sys.executable).with_name("transformers")
    return [program, "serve", folder, "--device", "cpu", "--dtype", "float32"]


@contextmanager
def serving(command):
    """Yield the server's base URL once it is ready."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _is_ready(f"http://127.0.0.1:{port}/health"):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start:\n{log.read()}")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False


def directly(folder, texts):
    """Each text's likeliest first token, and the share of yes in yes and no, over all tokens."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    words = np.array([token.removeprefix("Ġ").lower() for token in tokens])
    firsts, shares = [], []
    for text in texts:
        messages = Chat(NAME, POLICY, 1).messages(text)
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        with torch.inference_mode():
            odds = network(**prompt, logits_to_keep=1).logits[0, -1].softmax(-1).numpy()
        yes, no = (odds[words == word].sum() for word in ("yes", "no"))
        firsts.append(words[odds.argmax()])
        shares.append(yes / (yes + no))
    return np.array(firsts), np.array(shares)
