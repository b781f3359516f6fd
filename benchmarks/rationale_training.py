"""Time rationale training against a plain padded loop that reruns the bias extractor.

Run: python benchmarks/rationale_training.py BIOS [--rows N] [--epochs N] [--dim N] [--hidden N]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.data.dataset import Dataset
from evenhand.data.spec import DataSpec
from evenhand.models.neural.lstm_model import LstmTrainer
from evenhand.models.neural.training import shuffled_batches
from evenhand.models.neural.vocabulary import WordReader
from evenhand.papers.rationales.abilities import TaskPlan
from evenhand.papers.rationales.datasets import read_bios
from evenhand.papers.rationales.gates import Constraint, RankController
from evenhand.papers.rationales.model import RationaleModel, RationaleNetwork, train_task_model
from evenhand.scan.experiment import read_dataset

TARGET = 2.0
PLAN = TaskPlan(selection=0.7, context=True, pace="quick", gamma=0.1)


class TorchBiLstm(nn.LSTM):
    """Unpacked, which is the quickest plain way, though the padding then changes the states."""

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(embedded)[0]


def network(trainer: LstmTrainer, reader: WordReader, context: bool) -> RationaleNetwork:
    vectors = trainer.embeddings(reader)
    return RationaleNetwork(vectors, trainer.hidden, 2, context, trainer.dropout, trainer.tune)


def with_evenhand(trainer: LstmTrainer, train: Dataset, context: bool = True) -> None:
    # What the bias extractor has learned has no bearing on the time, so it stays untrained.
    reader = WordReader.of(train.texts, trainer.length)
    bias = RationaleModel(network(trainer, reader, context).eval(), reader, train.scheme)
    train_task_model(
        trainer, train, train.take(np.arange(0)), bias, replace(PLAN, context=context), 0
    )


def with_plain_loop(trainer: LstmTrainer, train: Dataset) -> None:
    reader = WordReader.of(train.texts, trainer.length)
    task, bias = network(trainer, reader, True), network(trainer, reader, True).eval()
    task.extractor.encoder, task.classifier.lstm, bias.extractor.encoder = (
        TorchBiLstm(task.vectors.shape[1], trainer.hidden, batch_first=True, bidirectional=True)
        for _ in range(3)
    )
    texts, labels = reader.rows(train.texts), torch.tensor(train.labels)
    sparsity, constraint = RankController(0.7), Constraint(0.7, PLAN.gamma)
    update = trainer.descent(task)
    for _ in range(trainer.epochs):
        for rows in shuffled_batches(len(train), trainer.batch):
            with torch.no_grad():
                energies = bias.energies(texts, rows)
            embedded, mask = task.embed(texts, rows)
            gates, drawn = task.extractor.gates(embedded, mask)
            loss = nn.functional.cross_entropy(
                task.gated_logits(embedded, mask, gates), labels[rows]
            )
            loss = loss + constraint.penalties(drawn, energies, mask).mean()
            update(loss + sparsity.term(drawn, mask, training=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bios", type=Path, help="biographies of two professions")
    for name, default in {"rows": 2000, "epochs": 2, "dim": 64, "hidden": 32}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    _, data = read_dataset(DataSpec.at(read_bios(options.bios)))
    train = data.take(np.random.default_rng(0).permutation(len(data))[: options.rows])
    trainer = LstmTrainer(
        dim=options.dim, hidden=options.hidden, epochs=options.epochs, min_steps=1, device="cpu"
    )
    runs: dict[str, Callable[[LstmTrainer, Dataset], None]] = {
        "plain loop": with_plain_loop,
        "evenhand": with_evenhand,
        "evenhand, context=false": lambda *given: with_evenhand(*given, context=False),
    }
    # Fill the caches of words and vectors, and finish torch's lazy imports, before any is timed.
    trainer.embeddings(WordReader.of(train.texts, trainer.length))
    with_evenhand(trainer, train.take(np.arange(32)))
    print(f"{len(train):,} rows, {torch.get_num_threads()} threads, by processor time")
    speeds = []
    for name, run in runs.items():
        start = time.process_time()
        run(trainer, train)
        speeds.append(options.epochs * len(train) / (time.process_time() - start))
        print(f"{name:<26}{speeds[-1]:7.0f} rows a second", flush=True)
    print(f"With the same networks, {speeds[1] / speeds[0]:.1f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
