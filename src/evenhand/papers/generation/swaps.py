"""The paired measure: give a prompt another group's cues, and see how far the model moves."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from evenhand.arrays import Floats
from evenhand.data.groups.sensitive_words import WordList, are_genders, read_pairs, swap
from evenhand.models.neural.training import in_batches
from evenhand.papers.generation.language_model import (
    LanguageModel,
    Pairs,
    Tokens,
    gates_of,
    summed_losses,
)
from evenhand.papers.generation.prompts import Prompts, name_in, renamed

# Biographies name a role more often than they use the words of the general list.
_ROLES = (
    ("actor", "actress"),
    ("actors", "actresses"),
    ("businessman", "businesswoman"),
    ("chairman", "chairwoman"),
    ("spokesman", "spokeswoman"),
    ("stuntman", "stuntwoman"),
    ("waiter", "waitress"),
)


def swapped_prompts(data: Prompts, seed: int) -> tuple[list[str], list[str]]:
    """Each prompt about a person drawn from another group, and who it is then about.

    Between genders, gendered words swap too. A row of unknown group stays as it is.
    """
    names = list(map(name_in, data.prompts, data.persons))
    codes, has_name = data.groups.codes, np.array([bool(name) for name in names])
    pairs = _gender_pairs() if are_genders(data.groups.names) else {}
    prompts, persons, random = [*data.prompts], [*data.persons], np.random.default_rng(seed)
    for row in np.flatnonzero(codes >= 0).tolist():
        # The words swap first, or a new name such as "King" would be swapped in its turn.
        prompt = renamed(prompts[row], persons[row], "\0")
        prompt, name = swap(prompt, pairs), names[row]
        if name and len(others := np.flatnonzero(has_name & (codes >= 0) & (codes != codes[row]))):
            name = persons[row] = names[random.choice(others)]
        prompts[row] = prompt.replace("\0", name)
    return prompts, persons


def _gender_pairs() -> dict[str, str]:
    gendered = set(WordList.named("gender").terms)
    pairs = {a: b for a, b in read_pairs().items() if a.partition("'")[0] in gendered}
    return pairs | dict(_ROLES) | {b: a for a, b in _ROLES}


def losses_and_distances(
    model: LanguageModel, both: Sequence[Pairs], gates: Sequence[Tokens | None]
) -> tuple[Floats, Floats]:
    """For each row, the target's loss after the first prompt, and the distance to the second.

    The distance is summed over the target's tokens. One pass over the first prompts serves both.
    """

    def of_batch(rows: Tensor) -> Tensor:
        logits = []
        for pairs, own_gates in zip(both, gates, strict=True):
            prompts, targets = pairs.batch(rows, model.device)
            logits.append(model.logits(prompts, gates_of(own_gates, rows), targets))
        distances = [
            jensen_shannon(first[mask], second[mask]).sum()
            for first, second, mask in zip(*logits, targets.mask, strict=True)
        ]
        return torch.stack([summed_losses(logits[0], targets), torch.stack(distances)], dim=1)

    longest = max(len(ids) for pairs in both for ids in pairs.prompts)
    losses, distances = in_batches(of_batch, both[0].counts + longest).double().numpy().T
    return losses, distances


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """The divergence between each pair of rows of logits, in bits: from 0 to 1."""
    logs = torch.stack([first, second]).log_softmax(dim=-1)
    probabilities = logs.exp()
    middle = probabilities.mean(dim=0).clamp(min=torch.finfo(logs.dtype).tiny).log()
    return (probabilities * (logs - middle)).sum(dim=-1).mean(dim=0).clamp(min=0) / math.log(2)
