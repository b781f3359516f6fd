"""The server against the same model in this process, on batches of 100 of Davidson's tweets.

Run: python benchmarks/server_throughput.py MODEL
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import httpx

import evenhand
from evenhand.data.named import named_table

BATCH = 100


def seconds(work: Callable[[list[str]], object], batches: list[list[str]], clients: int) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, batches))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--once", action="store_true", help="Only send each batch, untimed.")
    options = parser.parse_args()
    reference = options.model
    texts = named_table("davidson").frame["text"].to_list()[:12_800]
    batches = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)]
    command = [sys.executable, "-m", "evenhand", "serve", reference, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.]+:\d+", server.stderr.readline())[0]
            client = httpx.Client(base_url=url, trust_env=False, timeout=60)

            def ask(batch: list[str]) -> object:
                return client.post("/predict", json={"texts": batch}).raise_for_status().json()

            seconds(ask, batches, 1)
            if options.once:
                return
            model = evenhand.load(reference)
            seconds(model.predict_proba, batches, 1)
            here = seconds(model.predict_proba, batches, 1)
            print(f"In this process: {len(texts) / here:,.0f} texts a second")
            for clients in (1, 32):
                print(f"Served to {clients}: {here / seconds(ask, batches, clients):.0%} of that")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
