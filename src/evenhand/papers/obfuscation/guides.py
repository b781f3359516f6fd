"""The obfuscation paper's external guides: two offence classifiers, and sentiment."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.named import named_table
from evenhand.errors import InputError
from evenhand.io.files import cached_folder, identity
from evenhand.models.base import Trainer
from evenhand.models.neural.encoder import load_hub_classifier
from evenhand.models.neural.hub import UnavailableError
from evenhand.models.neural.transformer import TransformerTrainer
from evenhand.models.neural.vectors import DEFAULT_VECTORS
from evenhand.models.store import load_model, save_model
from evenhand.papers.obfuscation.midas import MidasTrainer
from evenhand.scoring.model import Model

PAPER_SENTIMENT = "cardiffnlp/twitter-roberta-base-sentiment"
OTHER_SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

_NULI_ENCODER = "bert-base-uncased"
_EPOCHS, _BATCH = 3, 4
# Raise this when training changes, so that guides cached by an older version are not reused.
_RECIPE = 1


def load_guide(
    name: Literal["midas", "nuli", "sentiment"],
    model: str | None = None,
    epochs: int | None = None,
    batch: int | None = None,
) -> Model:
    """`model` replaces MIDAS's vectors, NULI's encoder, or the sentiment classifier."""
    model = model.removeprefix("hf:") if model else None
    if name == "sentiment":
        if epochs is not None or batch is not None:
            raise InputError("The sentiment guide is not trained. Leave its epochs and batch out.")
        return _sentiment(model or PAPER_SENTIMENT)
    source = model or (DEFAULT_VECTORS if name == "midas" else _NULI_ENCODER)
    epochs, batch = _EPOCHS if epochs is None else epochs, _BATCH if batch is None else batch
    trainer = (
        MidasTrainer(source, epochs, batch) if name == "midas" else _nuli(source, epochs, batch)
    )
    settings = {"recipe": _RECIPE, "model": identity(source), "epochs": epochs, "batch": batch}
    folder = cached_folder(f"guides/{name}", settings, lambda draft: _train(trainer, draft))
    try:
        return load_model(folder)
    except InputError as error:
        raise InputError(
            f"The cached {name} guide is damaged. Delete {folder}, and it will be trained again."
        ) from error


def olid(split: str) -> Dataset:
    """One of OLID's upstream splits: train, val or test."""
    frame = named_table("olid").frame.filter(split=split)
    return Dataset.of(frame["text"].to_list(), frame["label"].to_numpy(), LabelScheme((0, 1), (1,)))


def _nuli(encoder: str, epochs: int, batch: int) -> TransformerTrainer:
    return TransformerTrainer(
        encoder,
        epochs=epochs,
        batch=batch,
        lr=1e-5,
        head_lr=1e-3,
        warmup=0,
        decay=False,
        clip=0,
        length=64,
        clean="gentle",
    )


def _train(trainer: Trainer, folder: Path) -> None:
    train = olid("train")
    # The paper trains its guides for a fixed number of epochs, so there are no validation rows.
    save_model(trainer.fit(train, train.take(np.arange(0)), seed=0), folder)


def _sentiment(name: str) -> Model:
    try:
        classifier = load_hub_classifier(name)
    except UnavailableError as error:
        if name != PAPER_SENTIMENT:
            raise
        raise InputError(
            f"{error.problem} For another sentiment model, set guide_model={OTHER_SENTIMENT}"
        ) from error
    # Any change of sentiment counts as a flip, even where the labels are 0 and 1.
    return replace(classifier, scheme=LabelScheme(classifier.classes))
