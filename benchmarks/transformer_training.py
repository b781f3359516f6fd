"""Time fine-tuning against transformers' own Trainer padding to 128 tokens, on Davidson.

Run: python benchmarks/transformer_training.py [--model NAME] [--rows 640] [--lr 1e-4]
"""

import argparse
import tempfile
import time
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.metrics import f1_score

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.data.text import clean
from evenhand.models.neural.encoder import Encoder
from evenhand.models.neural.hub import load_checkpoint, quiet
from evenhand.models.neural.transformer import TransformerTrainer

TARGET = 3
HELD_OUT = 400


def davidson(rows: int) -> tuple[Dataset, Dataset]:
    """Equally many rows of each class, so that F1 says something after a short run."""
    frame = named_table("davidson").frame
    texts = [clean(text, "paper") for text in frame["text"]]
    data = Dataset.of(texts, frame["label"].to_numpy(), LabelScheme((0, 1), (1,)))
    random = np.random.default_rng(0)
    classes = [random.permutation(np.flatnonzero(data.labels == label)) for label in (0, 1)]
    order = np.column_stack([each[: min(map(len, classes))] for each in classes]).ravel()
    return data.take(order[HELD_OUT:][:rows]), data.take(order[:HELD_OUT])


def with_evenhand(trainer: TransformerTrainer, train: Dataset) -> Encoder:
    return trainer.fit(train, train.take(np.arange(0)), seed=0).encoder


def with_their_trainer(trainer: TransformerTrainer, train: Dataset) -> Encoder:
    torch.manual_seed(0)
    checkpoint = load_checkpoint(trainer.name)
    rows = [
        checkpoint.tokenizer(text, padding="max_length", truncation=True, max_length=trainer.length)
        | {"labels": int(label)}
        for text, label in zip(train.texts, train.labels, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder, quiet():
        arguments = transformers.TrainingArguments(
            folder,
            num_train_epochs=trainer.epochs,
            per_device_train_batch_size=trainer.batch,
            learning_rate=trainer.lr,
            warmup_steps=trainer.warmup,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
        )
        theirs: Any = transformers.Trainer(checkpoint.network, arguments, train_dataset=rows)
        theirs.remove_callback(transformers.PrinterCallback)
        theirs.remove_callback(transformers.ProgressCallback)
        theirs.train()
    return Encoder(checkpoint.network.eval(), checkpoint.tokenizer, trainer.length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert-base-uncased")
    parser.add_argument("--rows", type=int, default=640)
    parser.add_argument("--lr", type=float, default=1e-4, help="high, because the run is short")
    options = parser.parse_args()
    train, held_out = davidson(options.rows)
    trainer = TransformerTrainer(options.model, epochs=1, lr=options.lr, device="cpu")
    # Download the model and finish the lazy imports before either side is timed.
    for run in (with_their_trainer, with_evenhand):
        run(trainer, train.take(np.arange(2)))
    print(f"{options.model}, {len(train):,} rows, {torch.get_num_threads()} threads")
    seconds = []
    for name, run in [("Trainer", with_their_trainer), ("evenhand", with_evenhand)]:
        start = time.perf_counter()
        encoder = run(trainer, train)
        seconds.append(time.perf_counter() - start)
        predicted = encoder.logits(held_out.texts).argmax(dim=1).numpy()
        f1 = f1_score(held_out.labels, predicted, average="macro")
        print(f"{name:<10}{len(train) / seconds[-1]:7.1f} rows a second   macro-F1 {f1:.3f}")
    print(f"evenhand is {seconds[0] / seconds[1]:.1f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
