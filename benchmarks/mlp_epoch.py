"""Time the MLP against the same model in a plain training loop, on Davidson.

Run: python benchmarks/mlp_epoch.py [--epochs 3] [--dim 300] [--rows N]
"""

import argparse
import time

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor, nn

from evenhand.arrays import Ints
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.models.neural.training import padded
from evenhand.models.neural.vectors import WordVectors
from evenhand.models.neural.vocabulary import Vocabulary
from evenhand.papers.obfuscation.mlp import MlpTrainer, stems, usual_length

TARGET = 2.5


def davidson(rows: int | None) -> tuple[Dataset, Dataset]:
    frame = named_table("davidson").frame
    data = Dataset.of(frame["text"].to_list(), frame["label"].to_numpy(), LabelScheme((0, 1), (1,)))
    order = np.random.default_rng(0).permutation(len(data))
    return data.take(order[: len(data) * 65 // 100][:rows]), data.take(order[-len(data) // 5 :])


def with_evenhand(trainer: MlpTrainer, train: Dataset, held_out: Dataset) -> Ints:
    model = trainer.fit(train, train.take(np.arange(0)), seed=0)
    return model.decide(model.predict_proba(held_out.texts))


def with_plain_loop(trainer: MlpTrainer, train: Dataset, held_out: Dataset) -> Ints:
    # The same seed and order of draws give both sides the same weights, batches and dropout.
    torch.manual_seed(0)
    tokenised = [stems(text, trainer.clean) for text in train.texts]
    vocabulary, length = Vocabulary.of(tokenised), usual_length(train.texts, trainer.clean)
    embeddings = WordVectors(trainer.vectors, trainer.dim).embeddings(vocabulary.words)
    network = nn.Sequential(
        nn.Embedding.from_pretrained(embeddings, freeze=False, padding_idx=0),  # type: ignore[no-untyped-call]
        nn.Flatten(),
        nn.Linear(length * embeddings.shape[1], trainer.hidden),
        nn.Sigmoid(),
        nn.Dropout(trainer.dropout),
        nn.Linear(trainer.hidden, 2),
    )
    ids = padded(vocabulary.encode(tokenised), length)
    plain_loop(trainer, network, ids, torch.tensor(train.labels))
    ids = padded(vocabulary.encode(stems(text, trainer.clean) for text in held_out.texts), length)
    with torch.no_grad():
        return np.asarray(network.eval()(ids).argmax(dim=1).numpy())


def plain_loop(trainer: MlpTrainer, network: nn.Module, ids: Tensor, labels: Tensor) -> None:
    adam = torch.optim.Adam(network.parameters(), trainer.lr, weight_decay=trainer.weight_decay)
    for _ in range(trainer.epochs):
        for rows in torch.split(torch.randperm(len(ids)), trainer.batch):
            adam.zero_grad()
            loss = nn.functional.cross_entropy(network(ids[rows]), labels[rows])
            loss += trainer.l1 * sum(weight.abs().sum() for weight in network.parameters())
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), trainer.clip)
            adam.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--dim", type=int, default=300)
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    train, held_out = davidson(options.rows)
    trainer = MlpTrainer(dim=options.dim, epochs=options.epochs, device="cpu")
    # Fill the caches of stems and vectors, and finish torch's lazy imports, before either is timed.
    trainer.features(train.plus(held_out), seed=0)
    with_evenhand(trainer, train.take(np.arange(64)), held_out.take(np.arange(64)))
    print(f"{len(train):,} rows, dim {options.dim}, {torch.get_num_threads()} threads")
    seconds = []
    for name, run in [("plain loop", with_plain_loop), ("evenhand", with_evenhand)]:
        start = time.perf_counter()
        predicted = run(trainer, train, held_out)
        seconds.append((time.perf_counter() - start) / options.epochs)
        f1 = f1_score(held_out.labels, predicted, average="macro")
        print(f"{name:<12}{seconds[-1]:7.2f} s an epoch   macro-F1 {f1:.4f}", flush=True)
    print(f"evenhand is {seconds[0] / seconds[1]:.1f} times as fast (target {TARGET})")


if __name__ == "__main__":
    main()
