"""Fine-tuning the language model on continuations."""

import math
from functools import partial

import torch
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from evenhand.generation.language_model import LanguageModel
from evenhand.generation.pairs import Pairs
from evenhand.generation.settings import Tuning
from evenhand.models.neural.batches import batches_by_length
from evenhand.models.neural.loop import Descent, Objective, train_network

_WARMUP_SHARE = 0.05


def fine_tune(model: LanguageModel, train: Pairs, validation: Pairs, tuning: Tuning) -> None:
    """Train in place, keep the epoch that does best on validation, and freeze the weights."""

    def loss(rows: Tensor) -> Tensor:
        prompts, targets = train.batch(rows, model.device)
        is_whole = torch.rand(len(rows), 1) < 0.5
        gates = is_whole | (torch.rand(prompts.ids.shape) >= tuning.hide)
        return train.mean_loss(model.losses(prompts, gates, targets))

    network = model.network.requires_grad_(True)
    adam = torch.optim.AdamW(network.parameters(), tuning.lr, fused=True)
    steps = tuning.epochs * math.ceil(len(train.counts) / tuning.batch)
    schedule = get_linear_schedule_with_warmup(adam, int(_WARMUP_SHARE * steps), steps)  # type: ignore[no-untyped-call]
    objective = Objective(
        partial(batches_by_length, train.counts, tuning.batch),
        loss,
        partial(validation.perplexity, model) if tuning.epochs > 1 else None,
        tuning.cpu_bfloat16,
    )
    update = Descent(adam, clip=1.0, schedule=schedule)
    train_network(network, objective, update, "the language model", tuning.epochs, patience=1)
    network.requires_grad_(False)
