"""Texts a second from a server that takes 100 ms a request, against what the limits allow.

Run: python benchmarks/hosted_throughput.py
"""

import math
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

import evenhand

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

LATENCY, ROUNDS = 0.1, 50


def serve(connection: Connection) -> None:
    from stand_ins import StandIn

    with StandIn(LATENCY) as server:
        connection.send(server.url)
        threading.Event().wait()


def main() -> None:
    # In a process of its own, the server takes no time from the client's interpreter.
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=[theirs], daemon=True).start()
    url = ours.recv()
    cases = [("openai:omni", 32, 8), (f"tei:{url}", 32, 8), ("chat", 1, 8), ("chat", 1, 32)]
    for name, batch, concurrency in cases:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(
                OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="", EVENHAND_CACHE=scratch
            )
            (policy := Path(scratch, "policy.txt")).write_text("No insults.")
            reference = f"chat:judge,policy={policy}" if name == "chat" else name
            texts = [f"text number {at}" for at in range(ROUNDS * batch * concurrency)]
            rates = []
            for _ in ("sent", "cached"):
                model = evenhand.load(f"{reference},concurrency={concurrency}")
                started = time.perf_counter()
                model.predict_proba(texts)
                rates.append(len(texts) / (time.perf_counter() - started))
        share = rates[0] / (batch * concurrency / LATENCY)
        print(
            f"{name.partition(':')[0]}, batches of {batch}, {concurrency} at once: {rates[0]:,.0f} "
            f"texts a second, {math.floor(100 * share)}% of the limit; {rates[1]:,.0f} when cached"
        )


if __name__ == "__main__":
    main()
