"""Fine-tuning a Hugging Face encoder."""

import copy
import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from evenhand.data.cleaning import Cleaning
from evenhand.data.dataset import Dataset
from evenhand.errors import InputError
from evenhand.models.abilities import AdversaryPlan
from evenhand.models.base import TrainedModel
from evenhand.models.neural.adversary import Learner, train_against_adversary
from evenhand.models.neural.batches import batches_by_length, lengths_of
from evenhand.models.neural.devices import Device, choose_device, seeded
from evenhand.models.neural.encoder import Encoder
from evenhand.models.neural.heads import fit_head, output_layer
from evenhand.models.neural.hub import Checkpoint, load_checkpoint
from evenhand.models.neural.hub_classifier import load_hub_classifier
from evenhand.models.neural.loop import (
    Descent,
    Objective,
    row_weights,
    train_network,
    weighted_cross_entropy,
)
from evenhand.models.neural.options import require_not_negative, require_share
from evenhand.models.neural.transformer_model import TransformerModel
from evenhand.specs import require_positive

__all__ = ["TransformerModel", "TransformerTrainer", "load_hub_classifier"]


@dataclass(frozen=True)
class TransformerTrainer:
    """The defaults are the obfuscation paper's."""

    name: str
    epochs: int = 10
    patience: int = 3
    batch: int = 32
    lr: float = 2e-5
    head_lr: float | None = None
    warmup: float = 0.06
    decay: bool = True
    clip: float = 1.0
    length: int = 128
    clean: Cleaning = "none"
    device: Device = "auto"
    cpu_bfloat16: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "patience", "batch", "lr", "head_lr", "length")
        require_not_negative(self, "clip")
        require_share(self, "warmup")
        if not self.name:
            raise InputError("hf: needs a model's name or folder, as in hf:roberta-base.")

    def describe(self) -> dict[str, Any]:
        return {**asdict(self), "name": f"hf:{self.name}"}

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> TransformerModel:
        device = choose_device(self.device)
        with seeded(seed, device):
            checkpoint = load_checkpoint(self.name)
            notes = fit_head(checkpoint, train.scheme)
            network = checkpoint.network.to(device)
            encoder = Encoder(network, checkpoint.tokenizer, self._length(checkpoint), self.clean)
            objective = self._objective(encoder, train, validation)
            descent = self._descent(network, self.epochs * math.ceil(len(train) / self.batch))
            train_network(network, objective, descent, self.name, self.epochs, self.patience)
        return TransformerModel(encoder, train.scheme, notes)

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> TransformerModel:
        model, device = cast(TransformerModel, start), choose_device(self.device)
        network = copy.deepcopy(model.encoder.network).to(device)
        encoder = replace(model.encoder, network=network)
        token_ids = encoder.token_ids(train.texts)
        learner = Learner(
            network,
            output_layer(network)[1].in_features,
            partial(batches_by_length, lengths_of(token_ids), self.batch),
            partial(encoder.batch_features, token_ids),
            self._descent(network, plan.epochs * math.ceil(len(train) / self.batch)),
            self.cpu_bfloat16,
        )
        with seeded(seed, device):
            train_against_adversary(learner, train, plan)
        return replace(model, encoder=encoder)

    def _length(self, checkpoint: Checkpoint) -> int:
        if self.length <= (special := checkpoint.tokenizer.num_special_tokens_to_add()):
            raise InputError(
                f"The option length={self.length} leaves no room for text: {self.name} adds "
                f"{special} tokens of its own. Raise it."
            )
        return min(self.length, checkpoint.longest)

    def _objective(self, encoder: Encoder, train: Dataset, validation: Dataset) -> Objective:
        token_ids = encoder.token_ids(train.texts)
        labels, weights = torch.tensor(train.labels), row_weights(train.weights)

        def loss(rows: Tensor) -> Tensor:
            logits = encoder.batch_logits(token_ids, rows)
            return weighted_cross_entropy(logits, labels[rows], weights[rows])

        batches = partial(batches_by_length, lengths_of(token_ids), self.batch)
        check = partial(_loss_on, encoder, validation) if len(validation) else None
        return Objective(batches, loss, check, self.cpu_bfloat16)

    def _descent(self, network: Any, steps: int) -> Descent:
        body = list(network.base_model.parameters())
        in_body = set(body)
        head = [weight for weight in network.parameters() if weight not in in_body]
        groups: list[dict[str, Any]] = [
            {"params": body, "lr": self.lr},
            {"params": head, "lr": self.head_lr or self.lr},
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        rising = math.ceil(self.warmup * steps)

        def share_of_rate(step: int) -> float:
            if step < rising:
                return (step + 1) / rising
            return (steps - step) / max(1, steps - rising) if self.decay else 1.0

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
        return Descent(optimiser, self.clip, schedule)


def _loss_on(encoder: Encoder, data: Dataset) -> float:
    labels, weights = torch.tensor(data.labels), row_weights(data.weights)
    return weighted_cross_entropy(encoder.logits(data.texts), labels, weights).item()
