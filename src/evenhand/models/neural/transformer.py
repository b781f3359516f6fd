"""Fine-tuning a Hugging Face encoder. The saved model is an ordinary checkpoint."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self, cast

import torch
from torch import Tensor, nn

from evenhand.arrays import Floats
from evenhand.data.dataset import Dataset
from evenhand.data.labels import LabelScheme
from evenhand.data.text import Cleaning
from evenhand.errors import InputError, listing
from evenhand.models.base import AdversaryPlan, TrainedModel
from evenhand.models.neural import training
from evenhand.models.neural.encoder import Encoder
from evenhand.models.neural.hub import (
    Checkpoint,
    Source,
    load_checkpoint,
    locate,
    output_layer,
    quiet,
)
from evenhand.models.neural.top_block import TopBlockEncoder
from evenhand.specs import require_fraction, require_not_negative, require_positive


@dataclass(frozen=True, eq=False)
class TransformerModel(TrainedModel):
    kind = "transformer"

    encoder: Encoder
    scheme: LabelScheme
    notes: Sequence[str] = ()
    """What the user should know about how it was trained."""

    def _probabilities(self, texts: list[str]) -> Floats:
        return self.encoder.logits(texts).double().softmax(dim=1).numpy()

    def caveats(self, texts: Sequence[str]) -> list[str]:
        return [*self.notes, *self.encoder.caveats(texts)]

    def shifted(self, log_odds: float) -> Self:
        network = copy.deepcopy(self.encoder.network)
        training.shift_logits(output_layer(network)[1], self.scheme.flagged, log_odds)
        return replace(self, encoder=replace(self.encoder, network=network))

    def features(self, texts: Sequence[str]) -> Floats:
        return self.encoder.features(texts).double().numpy()

    def with_head(self, weights: Floats, intercepts: Floats) -> Self:
        network = copy.deepcopy(self.encoder.network)
        training.set_weights(output_layer(network)[1], weights, intercepts)
        return replace(self, encoder=replace(self.encoder, network=network))

    def write(self, folder: Path) -> dict[str, Any]:
        encoder = self.encoder
        # So that a pipeline with truncation=True cuts a long text where evenhand does.
        encoder.tokenizer.model_max_length = encoder.length
        with quiet():
            encoder.network.save_pretrained(folder)
            encoder.tokenizer.save_pretrained(folder)
        settings = {"length": encoder.length, "clean": encoder.cleaning, "notes": list(self.notes)}
        return settings | (
            {"frozen": encoder.frozen} if isinstance(encoder, TopBlockEncoder) else {}
        )

    @classmethod
    def read(cls, folder: Path, scheme: LabelScheme, settings: dict[str, Any], trust: bool) -> Self:
        checkpoint = load_checkpoint(str(folder))
        network = checkpoint.network.to(training.choose_device())
        parts = network, checkpoint.tokenizer, settings["length"], settings["clean"]
        frozen = settings.get("frozen")
        encoder = TopBlockEncoder(*parts, frozen) if frozen else Encoder(*parts)
        return cls(encoder, scheme, settings["notes"])


@dataclass(frozen=True)
class _Start:
    """What is known of the checkpoint that training starts from."""

    has_head: bool
    keeps_head: bool | None
    """None until a fit has compared its labels with the data's."""
    commits: dict[str, str]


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
    device: training.Device = "auto"
    cpu_bfloat16: bool = False
    revision: str | None = None
    tune: Literal["all", "top"] = "all"
    """`top` trains only the top block and the head."""

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "patience", "batch", "lr", "head_lr", "length")
        require_not_negative(self, "clip")
        require_fraction(self, "warmup")
        if not self.name:
            raise InputError("hf: needs a model's name or folder, as in hf:roberta-base.")

    def describe(self) -> dict[str, Any]:
        settings = {**asdict(self), "name": f"hf:{self.name}"}
        # A stored comparison resumes only under an equal description.
        if self.revision is None:
            del settings["revision"]
        if self.tune == "all":
            del settings["tune"]
        return settings

    @property
    def commits(self) -> dict[str, str]:
        """The hub's commits that training starts from, for a report."""
        return self._start().commits

    @property
    def notice(self) -> str | None:
        """Says that the baseline is not the user's model, if they passed a trained classifier."""
        start = self._start()
        if not start.has_head:
            return None
        change = {
            True: "trained further on these rows",
            False: "with a new last layer, trained further on these rows",
            None: "trained further on these rows, with a new last layer if its labels differ",
        }[start.keeps_head]
        name = f"hf:{self.name}" + (f",revision={self.revision}" if self.revision else "")
        return (
            f'"Before" is not your model: it is hf:{self.name} {change}. To measure your model '
            f"as it is, run evenhand audit --model {name}."
        )

    @cached_property
    def _source(self) -> Source:
        """Resolved once, so that before and after start from the same commit."""
        return locate(self.name, self.revision)

    def _start(self) -> _Start:
        if "_last_start" not in vars(self):
            self._remember(load_checkpoint(self._source), None)
        return cast(_Start, vars(self)["_last_start"])

    def _remember(self, checkpoint: Checkpoint, keeps_head: bool | None) -> None:
        # The dataclass is frozen to protect its options, and this is not one of them.
        vars(self)["_last_start"] = _Start(checkpoint.has_head, keeps_head, checkpoint.commits)

    def fit(self, train: Dataset, validation: Dataset, seed: int) -> TransformerModel:
        device = training.choose_device(self.device)
        with training.seeded(seed, device):
            checkpoint = load_checkpoint(self._source)
            notes = _fit_head(checkpoint, train.scheme)
            self._remember(checkpoint, keeps_head=not notes)
            network = checkpoint.network.to(device)
            encoder = Encoder(network, checkpoint.tokenizer, self._length(checkpoint), self.clean)
            encoder = self._for_training(encoder)
            objective = self._objective(encoder, train, validation)
            descent = self.descent(network, self.epochs * math.ceil(len(train) / self.batch))
            training.train_network(
                network, objective, descent, self.name, self.epochs, self.patience
            )
        return TransformerModel(encoder, train.scheme, notes)

    def fit_adversarial(
        self, train: Dataset, start: TrainedModel, plan: AdversaryPlan, seed: int
    ) -> TransformerModel:
        model, device = cast(TransformerModel, start), training.choose_device(self.device)
        network = copy.deepcopy(model.encoder.network).to(device)
        encoder = self._for_training(replace(model.encoder, network=network))
        token_ids = encoder.token_ids(train.texts)
        learner = training.Learner(
            network,
            output_layer(network)[1].in_features,
            partial(training.batches_by_length, training.lengths_of(token_ids), self.batch),
            partial(encoder.batch_features, token_ids),
            self.descent(network, plan.epochs * math.ceil(len(train) / self.batch)),
            self.cpu_bfloat16,
        )
        with training.seeded(seed, device):
            training.train_against_adversary(learner, train, plan)
        return replace(model, encoder=encoder)

    def _for_training(self, encoder: Encoder) -> Encoder:
        return TopBlockEncoder.for_training(encoder) if self.tune == "top" else encoder

    def _length(self, checkpoint: Checkpoint) -> int:
        if self.length <= (special := checkpoint.tokenizer.num_special_tokens_to_add()):
            raise InputError(
                f"The option length={self.length} leaves no room for text: {self.name} adds "
                f"{special} tokens of its own. Raise it."
            )
        return min(self.length, checkpoint.longest)

    def _objective(
        self, encoder: Encoder, train: Dataset, validation: Dataset
    ) -> training.Objective:
        token_ids = encoder.token_ids(train.texts)
        labels, weights = torch.tensor(train.labels), training.row_weights(train.weights)

        def loss(rows: Tensor) -> Tensor:
            logits = encoder.batch_logits(token_ids, rows)
            return training.weighted_cross_entropy(logits, labels[rows], weights[rows])

        def validation_loss() -> float:
            return training.loss_on(validation, encoder.logits(validation.texts))

        batches = partial(training.batches_by_length, training.lengths_of(token_ids), self.batch)
        check = validation_loss if len(validation) else None
        return training.Objective(batches, loss, check, self.cpu_bfloat16)

    def descent(self, network: Any, steps: int) -> training.Descent:
        """AdamW, with a linear warm-up and decay over this many steps."""
        body = list(network.base_model.parameters())
        in_body = set(body)
        head = [weight for weight in network.parameters() if weight not in in_body]
        groups: list[dict[str, Any]] = [
            {"params": body, "lr": self.lr},
            {"params": head, "lr": self.head_lr or self.lr},
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        warmup_steps = math.ceil(self.warmup * steps)

        def share_of_rate(step: int) -> float:
            if step < warmup_steps:
                return (step + 1) / warmup_steps
            return (steps - step) / max(1, steps - warmup_steps) if self.decay else 1.0

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
        return training.Descent(optimiser, self.clip, schedule)


def _fit_head(checkpoint: Checkpoint, scheme: LabelScheme) -> list[str]:
    """Give the network one output for each class, in order. Return any warnings."""
    network, labels = checkpoint.network, checkpoint.labels
    path, old = output_layer(network)
    new = nn.Linear(old.in_features, len(scheme.classes))
    nn.init.normal_(new.weight, std=getattr(network.config, "initializer_range", 0.02))
    nn.init.zeros_(new.bias)
    order = _outputs_for(labels, scheme) if checkpoint.has_head else None
    if order is not None:
        new.load_state_dict({name: value[order] for name, value in old.state_dict().items()})
    network.set_submodule(path, new)
    network.num_labels = len(scheme.classes)
    network.config.id2label = dict(enumerate(map(str, scheme.classes)))
    network.config.label2id = {label: index for index, label in network.config.id2label.items()}
    network.config.problem_type = "single_label_classification"
    if order is not None or not checkpoint.has_head:
        return []
    return [
        f"The labels of {checkpoint.name} ({listing(labels)}) do not match the data's "
        f"({listing(scheme.classes)}), so its last layer was trained anew. To keep that layer, "
        "give the labels the same names."
    ]


def _outputs_for(labels: list[str], scheme: LabelScheme) -> list[int] | None:
    """For each class, the checkpoint's output that means the same. None if that is unclear."""
    if len(labels) != len(scheme.classes):
        return None
    for names in (labels, [label.removeprefix("LABEL_") for label in labels]):
        indices = [scheme.index(name) for name in names]
        if set(indices) == set(range(len(labels))):
            return [indices.index(index) for index in range(len(labels))]
    theirs = LabelScheme.of(labels)
    if len(labels) == 2 and len(theirs.positive) == len(scheme.positive) == 1:
        return [0, 1] if theirs.flagged[0] == scheme.flagged[0] else [1, 0]
    return None
