"""A Hugging Face network as a function from texts to logits, and as a ready classifier."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from evenhand.arrays import Floats
from evenhand.classifiers.model import Model, are_all_harms, multi_label_scheme, with_no_label
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning, clean
from evenhand.errors import InputError, listing
from evenhand.io.files import identity
from evenhand.models.neural.hub import Checkpoint, load_checkpoint, locate, output_layer
from evenhand.models.neural.training import (
    choose_device,
    device_of,
    in_batches,
    lengths_of,
    padded,
    scoring_precision,
)
from evenhand.models.neural.vocabulary import truncation_caveat, unknown_words_caveat
from evenhand.specs import Spec
from evenhand.spelling import option

Activation = Literal["sigmoid", "softmax", "none"]

_TEXTS_TOKENISED_AT_ONCE = 2048
_FLAG = "--model-positive"
# Padding is known to leave these networks' outputs alone. Others may pool the last position
# (XLNet), or mix positions without a mask (FNet, ConvBERT), so they are never padded.
PADDABLE = frozenset(
    {"albert", "bert", "camembert", "deberta", "deberta-v2", "distilbert", "electra"}
    | {"modernbert", "mpnet", "roberta", "xlm-roberta"}
)


@dataclass(frozen=True, slots=True)
class Tokens:
    """One text, as its tokenizer gives it."""

    ids: list[int]
    types: list[int] | None

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Encoder:
    network: Any
    tokenizer: Any
    length: int
    """The most tokens that it reads of a text, special ones included."""
    cleaning: Cleaning = "none"

    def token_ids(self, texts: Sequence[str]) -> list[Tokens]:
        return self._tokenise(texts, self.length)

    def batch_logits(self, token_ids: Sequence[Tokens], rows: Tensor) -> Tensor:
        return self._in_groups(lambda group: [self._forward(group)], token_ids, rows)[0]

    def logits(self, texts: Sequence[str]) -> Tensor:
        """Any number of texts, in batches and without gradients."""
        token_ids = self.token_ids(texts)
        with scoring_precision():
            found = in_batches(partial(self.batch_logits, token_ids), lengths_of(token_ids))
        return found.float()

    def batch_features(self, token_ids: Sequence[Tokens], rows: Tensor) -> tuple[Tensor, Tensor]:
        """What the last layer reads, and the logits."""
        read: list[Tensor] = []

        def both(group: list[Tokens]) -> list[Tensor]:
            logits = self._forward(group)
            return [read.pop(), logits]

        last = output_layer(self.network)[1]
        with last.register_forward_pre_hook(lambda layer, inputs: read.append(inputs[0])):
            features, logits = self._in_groups(both, token_ids, rows)
        return features, logits

    def features(self, texts: Sequence[str]) -> Tensor:
        ids = self.token_ids(texts)
        with scoring_precision():
            found = in_batches(lambda rows: self.batch_features(ids, rows)[0], lengths_of(ids))
        return found.float()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        token_ids = [tokens.ids for tokens in self._tokenise(texts, self.length + 1)]
        special = set(self.tokenizer.all_special_ids)
        cut = sum(len(ids) > self.length for ids in token_ids)
        unread = sum(special.issuperset(ids) for ids in token_ids)
        return truncation_caveat(cut, self.length, "token") + unknown_words_caveat(unread)

    def _in_groups(
        self, run: Callable[[list[Tokens]], list[Tensor]], token_ids: Sequence[Tokens], rows: Tensor
    ) -> list[Tensor]:
        """Run together only texts that cannot change each other's outputs, and keep the order."""
        batch, config = [token_ids[row] for row in rows.tolist()], self.network.config
        if config.model_type in PADDABLE:
            return run(batch)
        # BART and T5 refuse a batch whose texts hold different numbers of end tokens.
        end: Any = getattr(config, "eos_token_id", None)
        groups: dict[tuple[int, int], list[int]] = defaultdict(list)
        for place, tokens in enumerate(batch):
            groups[len(tokens), tokens.ids.count(end)].append(place)
        outputs = [run([batch[place] for place in places]) for places in groups.values()]
        order = torch.tensor([place for places in groups.values() for place in places]).argsort()
        return [torch.cat(parts)[order] for parts in zip(*outputs, strict=True)]

    def inputs(self, batch: list[Tokens]) -> dict[str, Tensor]:
        """The network's arguments for one batch, padded and on its device."""
        lengths, device = lengths_of(batch), device_of(self.network)
        width, filler = int(lengths.max()), getattr(self.network.config, "pad_token_id", None)
        inputs = {
            "input_ids": padded([tokens.ids for tokens in batch], width, filler or 0),
            "attention_mask": (torch.arange(width) < lengths[:, None]).long(),
        }
        accepted = inspect.signature(self.network.forward).parameters
        if batch[0].types is not None and "token_type_ids" in accepted:
            inputs["token_type_ids"] = padded([tokens.types or [] for tokens in batch], width)
        return {name: value.to(device) for name, value in inputs.items()}

    def _forward(self, batch: list[Tokens]) -> Tensor:
        inputs, config = self.inputs(batch), self.network.config
        width = inputs["input_ids"].shape[1]
        if (
            config.model_type == "big_bird"
            and width > (5 + 2 * config.num_random_blocks) * config.block_size
        ):
            # One short text switches it to full attention, and it never switches back.
            self.network.base_model.set_attention_type(config.attention_type)
        return self._read(self.network(**inputs), inputs["attention_mask"])

    def _read(self, output: Any, mask: Tensor) -> Tensor:
        logits: Tensor = output.logits
        return logits

    def _tokenise(self, texts: Sequence[str], length: int) -> list[Tokens]:
        size = getattr(self.network.config.get_text_config(), "vocab_size", None)
        found: list[Tokens] = []
        for start in range(0, len(texts), _TEXTS_TOKENISED_AT_ONCE):
            # Half of a surrogate pair, as a cut-off emoji leaves, makes the tokenizer raise.
            chunk = [
                clean(text, self.cleaning).encode(errors="replace").decode()
                for text in texts[start : start + _TEXTS_TOKENISED_AT_ONCE]
            ]
            encoded = self.tokenizer(chunk, truncation=True, max_length=length)
            types = encoded.get("token_type_ids") or [None] * len(chunk)
            for ids, kinds in zip(encoded["input_ids"], types, strict=True):
                # Some tokenizers give nothing for an empty text, and a network needs a token.
                ids = ids or [self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0]
                # A special token may have been added to the tokenizer, and not to the network.
                if size and max(ids) >= size:
                    unknown = min(self.tokenizer.unk_token_id or 0, size - 1)
                    ids = [each if each < size else unknown for each in ids]
                found.append(Tokens(ids, kinds))
        return found


@dataclass(frozen=True, eq=False)
class HubClassifier(Model):
    encoder: Encoder
    scheme: LabelScheme
    activation: Activation | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """What a report records, so that the run can be repeated."""
    notes: Sequence[str] = ()
    identity: object = None
    """Changes when the checkpoint does, so it can be the key of a cache."""

    def _probabilities(self, texts: list[str]) -> Floats:
        logits = self.encoder.logits(texts).double()
        if self.activation == "none":
            return torch.cat([1 - logits, logits], dim=1).numpy()
        if logits.shape[1] == 1:
            # The softmax of 0 and a logit is that logit's sigmoid.
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        return logits.softmax(dim=1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return [*self.notes, *self.encoder.caveats(texts)]


class MultiLabelClassifier(HubClassifier):
    """Each label has a score of its own, and any positive one can flag a text."""

    is_multi_label = True

    def _probabilities(self, texts: list[str]) -> Floats:
        logits = self.encoder.logits(texts).double()
        return with_no_label((logits if self.activation == "none" else logits.sigmoid()).numpy())


@dataclass(frozen=True)
class _Options:
    activation: Activation | None = None
    revision: str | None = None


def load_hub_classifier(
    reference: str, positive: Sequence[str] = (), activation: Activation | None = None
) -> HubClassifier:
    """Load `NAME_OR_FOLDER[,key=value...]`. `positive` names the labels that mean flagged."""
    # A folder's own name may look like options, as those of a parameter sweep do.
    is_folder = Path(reference).expanduser().is_dir()
    spec = Spec(reference, {}) if is_folder else Spec.parse(reference)
    name, options = spec.name, spec.build(_Options)
    chosen = activation or options.activation
    checkpoint = load_checkpoint(locate(name, options.revision))
    if not checkpoint.has_head:
        raise InputError(
            f"{name} has no trained classification head, so its scores would be random. Choose a "
            f"fine-tuned classifier, or train this one with debias and "
            f"{option('--model', f'hf:{name}')}."
        )
    config, labels = checkpoint.network.config, checkpoint.labels
    for each in (config, config.get_text_config()):
        if getattr(each, "pad_token_id", None) is None:
            # GPT-2 and its kin refuse a batch without one. A real id would be skipped in a text.
            each.pad_token_id = -1
    length = min(checkpoint.longest, checkpoint.tokenizer.model_max_length)
    encoder = Encoder(checkpoint.network.to(choose_device()), checkpoint.tokenizer, length)
    activation = chosen or _pipeline_activation(config)
    kind, scheme = _outputs(name, labels, positive, activation)
    settings = {"activation": activation, **checkpoint.commits}
    notes = [] if chosen else _activation_warnings(checkpoint, activation)
    return kind(encoder, scheme, activation, settings, notes, checkpoint.commits or identity(name))


def _pipeline_activation(config: Any) -> Activation:
    """What transformers' text-classification pipeline applies."""
    if config.problem_type == "regression":
        return "none"
    is_independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return "sigmoid" if is_independent else "softmax"


def _outputs(
    name: str, labels: list[str], positive: Sequence[str], activation: Activation
) -> tuple[type[HubClassifier], LabelScheme]:
    if len(labels) == 1:
        if activation == "softmax":
            raise InputError(
                f"{name} has one output, whose softmax is always 1. Use activation=sigmoid or none."
            )
        classes = (f"not {labels[0]}", labels[0])
        return HubClassifier, LabelScheme.of(classes, positive or labels, _FLAG)
    if activation != "softmax":
        return MultiLabelClassifier, multi_label_scheme(labels, positive)
    if {LabelScheme(tuple(labels)).index(value) for value in positive} == set(range(len(labels))):
        raise InputError(
            f"{option(_FLAG)} names every label of {name}, and under a softmax they always sum to "
            f"1. Name fewer or, if they are independent, use hf:{name},activation=sigmoid."
        )
    return HubClassifier, LabelScheme.of(labels, positive, _FLAG)


def _activation_warnings(checkpoint: Checkpoint, activation: Activation) -> list[str]:
    name, config = checkpoint.name, checkpoint.network.config
    if activation == "none":
        return [
            f"{name} declares a regression head, so its raw outputs are the scores, and may lie "
            f"outside 0 to 1. If they are logits, use hf:{name},activation=sigmoid."
        ]
    all_harms = are_all_harms(checkpoint.labels)
    looks_independent = all_harms or getattr(config, "function_to_apply", None) == "sigmoid"
    if activation == "softmax" and config.problem_type is None and looks_independent:
        return [
            f"The labels of {name} ({listing(checkpoint.labels)}) look independent, but it does "
            "not declare that, so a softmax makes them sum to 1 even for a harmless text. If it "
            f"is multi-label, use hf:{name},activation=sigmoid."
        ]
    return []
