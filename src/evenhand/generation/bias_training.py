"""Training the bias extractor on prompts, over the language model's own tokens."""

import numpy as np
import torch

from evenhand.data.prompts import Prompts
from evenhand.generation.generator import extractor_input
from evenhand.generation.language_model import LanguageModel
from evenhand.generation.settings import Gating
from evenhand.models.abilities import BiasPlan
from evenhand.models.neural.loop import row_weights
from evenhand.models.neural.lstm_settings import Examples, LstmSettings
from evenhand.models.neural.rationale.bias_training import train_bias_network
from evenhand.models.neural.rationale.extractor import Extractor
from evenhand.models.neural.words import Rows

_EPOCHS = 4


def train_bias_extractor(
    model: LanguageModel, train: Prompts, validation: Prompts, gating: Gating
) -> Extractor:
    known = [data.take(np.flatnonzero(data.groups.is_known)) for data in (train, validation)]
    used = torch.unique(torch.cat(model.encode([*known[0].prompts, *known[1].prompts])))
    # Row 0 of the table is padding, and the tokens that occur follow it.
    vectors = torch.nn.functional.pad(extractor_input(model, used.to(model.device)), (0, 0, 1, 0))
    sizes = np.bincount(known[0].groups.codes, minlength=len(train.groups.names))

    def examples(data: Prompts) -> Examples:
        ids = [torch.searchsorted(used, each) + 1 for each in model.encode(data.prompts)]
        # Groups weigh the same, or naming the commonest would do nearly as well as reading.
        weights = row_weights(1 / sizes[data.groups.codes].clip(min=1)) if ids else torch.ones(0)
        return Examples(Rows(ids), torch.tensor(data.groups.matrix, dtype=torch.float32), weights)

    settings = LstmSettings(
        tune=False,
        hidden=gating.hidden,
        epochs=gating.epochs or _EPOCHS,
        lr=gating.lr,
        device="cuda" if model.device.type == "cuda" else "cpu",
    )
    plan = BiasPlan(
        gating.bias_selection, context=False, joint=False, within_label=False, pace="quick"
    )
    network = train_bias_network(settings, vectors, (examples(known[0]), examples(known[1])), plan)
    return network.extractor.requires_grad_(False)
