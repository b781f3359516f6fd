"""Tuning only an encoder's top block and its head, which is quick on a CPU.

The blocks below never change, so they read each text once, for every epoch and every model that
this process trains. The head reads only the first token, so the top block computes no other.
"""

import copy
import hashlib
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from evenhand.errors import InputError
from evenhand.models.neural.encoder import Encoder, Tokens
from evenhand.models.neural.training import device_of, lengths_of

_ARCHITECTURES = ("bert", "distilbert", "roberta", "xlm-roberta")
# About 50,000 tweets. Past this, a new text is read again each time that it is needed.
_MAX_KEPT_BYTES = 4 << 30


class FrozenBlocks:
    """A copy of all that lies below the top block, and the states that it has given each text."""

    def __init__(self, network: Any) -> None:
        self._network = copy.deepcopy(network.base_model).eval()
        del _blocks(self._network)[-1]
        self._states: dict[tuple[int, ...], Tensor] = {}
        self._bytes = 0

    def states(self, batch: list[Tokens], encoder: Encoder) -> Tensor:
        """Texts × tokens × width, padded on the right."""
        keys = [tuple(tokens.ids) for tokens in batch]
        found = {key: self._states[key] for key in keys if key in self._states}
        if new := {key: each for key, each in zip(keys, batch, strict=True) if key not in found}:
            # In full precision, since what training keeps is used for scoring too.
            with torch.no_grad(), torch.autocast(device_of(self._network).type, enabled=False):
                read = self._network(**encoder.inputs(list(new.values()))).last_hidden_state
            for key, states in zip(new, read, strict=True):
                found[key] = states[: len(key)].to("cpu", copy=True)
                if self._bytes < _MAX_KEPT_BYTES:
                    self._states[key] = found[key]
                    self._bytes += found[key].nbytes
        return nn.utils.rnn.pad_sequence([found[key] for key in keys], batch_first=True)


# Only training fills this, so a process that only scores texts keeps nothing.
_latest: dict[str, FrozenBlocks] = {}


@dataclass(frozen=True)
class TopBlockEncoder(Encoder):
    """It scores as the whole network does, and only the top block and the head get gradients."""

    frozen: str = ""
    """A digest of the weights below the top block."""

    @classmethod
    def for_training(cls, encoder: Encoder) -> Self:
        network = encoder.network
        if network.config.model_type not in _ARCHITECTURES:
            raise InputError(
                "tune=top needs a BERT, a DistilBERT or a RoBERTa, and this model's type is "
                f"{network.config.model_type}. Leave the option out."
            )
        digest = hashlib.sha256(str(device_of(network)).encode())
        for part in (network.base_model.embeddings, *_blocks(network.base_model)[:-1]):
            for weight in part.parameters():
                digest.update(weight.detach().cpu().contiguous().numpy())
        if (frozen := digest.hexdigest()) not in _latest:
            _latest.clear()
            _latest[frozen] = FrozenBlocks(network)
        return cls(network, encoder.tokenizer, encoder.length, encoder.cleaning, frozen)

    def _forward(self, batch: list[Tokens]) -> Tensor:
        if self.frozen not in _latest:
            return super()._forward(batch)
        device = device_of(self.network)
        states = _latest[self.frozen].states(batch, self).to(device)
        is_padding = (torch.arange(states.shape[1]) >= lengths_of(batch)[:, None]).to(device)
        top = _distilbert_top if self.network.config.model_type == "distilbert" else _bert_top
        logits: Tensor = top(self.network, states, is_padding)
        return logits


def _blocks(base: Any) -> Any:
    return (base.transformer if base.config.model_type == "distilbert" else base.encoder).layer


def _distilbert_top(network: Any, states: Tensor, is_padding: Tensor) -> Any:
    block = _blocks(network.base_model)[-1]
    own = block.attention
    attended = _attend(
        states, is_padding, own.n_heads, own.q_lin, own.k_lin, own.v_lin, own.dropout
    )
    first = block.sa_layer_norm(own.out_lin(attended) + states[:, :1])
    first = block.output_layer_norm(block.ffn(first) + first)
    return network.classifier(network.dropout(network.pre_classifier(first[:, 0]).relu()))


def _bert_top(network: Any, states: Tensor, is_padding: Tensor) -> Any:
    block = _blocks(network.base_model)[-1]
    own, heads = block.attention.self, network.config.num_attention_heads
    attended = _attend(states, is_padding, heads, own.query, own.key, own.value, own.dropout)
    first = block.feed_forward_chunk(block.attention.output(attended, states[:, :1]))
    if network.config.model_type == "bert":
        first = network.dropout(network.base_model.pooler(first))
    return network.classifier(first)


def _attend(
    states: Tensor,
    is_padding: Tensor,
    heads: int,
    query: nn.Linear,
    key: nn.Linear,
    value: nn.Linear,
    dropout: nn.Dropout,
) -> Tensor:
    """The first token's self-attention, as texts × 1 × width.

    With one query, no token needs a key or a value of its own. The key's matrix is applied to the
    query, and the value's to the weighted sum of the states. The key's bias cancels in the softmax.
    """
    by_head = (heads, -1)
    queries = query(states[:, 0]).unflatten(1, by_head)
    sought = torch.einsum("bhd,hdw->bhw", queries, torch.unflatten(key.weight, 0, by_head))
    scores = sought @ states.transpose(1, 2) / queries.shape[2] ** 0.5
    shares = dropout(scores.masked_fill(is_padding[:, None], -torch.inf).softmax(dim=2))
    values = torch.einsum(
        "bhw,hdw->bhd", shares @ states, torch.unflatten(value.weight, 0, by_head)
    )
    attended: Tensor = values + shares.sum(dim=2, keepdim=True) * value.bias.view(by_head)
    return attended.flatten(1)[:, None]
