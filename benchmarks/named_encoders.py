"""Train the paper's larger encoders for a few steps on HatEval, then save, reload and compare.

Run: python benchmarks/named_encoders.py [NAME ...]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.models.neural.hub import load_checkpoint
from evenhand.models.neural.transformer import TransformerTrainer
from evenhand.models.store import load_model, save_model

ENCODERS = ("bert-base-uncased", "bert-large-uncased", "roberta-base")
STEPS, BATCH = 3, 4
TOLERANCE = 1e-6


def hateval() -> tuple[Dataset, Dataset]:
    frame = named_table("hateval").frame.filter(split="train").sample((STEPS + 1) * BATCH, seed=0)
    data = Dataset.of(frame["text"].to_list(), frame["label"].to_numpy(), LabelScheme((0, 1), (1,)))
    return data.take(np.arange(BATCH, len(data))), data.take(np.arange(BATCH))


def survives_saving(name: str, train: Dataset, validation: Dataset) -> bool:
    start = time.perf_counter()
    model = TransformerTrainer(name, epochs=1, batch=BATCH).fit(train, validation, seed=0)
    seconds = time.perf_counter() - start
    # The embeddings are furthest from the loss, so a change there shows that all of it trained.
    before = load_checkpoint(name).network.get_input_embeddings().weight
    moved = (model.encoder.network.get_input_embeddings().weight.cpu() - before).abs().max().item()
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder))
        reloaded = load_model(Path(folder)).predict_proba(validation.texts)
    difference = float(np.abs(reloaded - model.predict_proba(validation.texts)).max())
    print(
        f"{name:<20} {STEPS} steps in {seconds:5.1f} s   weights moved by up to {moved:.1e}   "
        f"reloaded scores differ by {difference:.1e}",
        flush=True,
    )
    return bool(moved > 0 and difference < TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=ENCODERS)
    train, validation = hateval()
    names = parser.parse_args().names
    if failed := [name for name in names if not survives_saving(name, train, validation)]:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
