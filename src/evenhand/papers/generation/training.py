"""Training a generator (language model, bias and task extractors), and the folder that keeps it."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from evenhand.data.membership import Membership
from evenhand.data.source import DataSource
from evenhand.data.splits import SPLIT_NAMES
from evenhand.errors import InputError, counted
from evenhand.io.files import Manifest, refuse_replacing, staged_folder, write_json
from evenhand.methods.options import Trial, choose, strengths
from evenhand.models.neural import training
from evenhand.models.neural.lstm_model import Examples, LstmTrainer
from evenhand.models.neural.vocabulary import Rows, padded_rows
from evenhand.papers.generation.generator import (
    Generator,
    bias_energies,
    extractor_input,
    sensitive_used,
)
from evenhand.papers.generation.language_model import (
    MAX_TOKENS,
    LanguageModel,
    Pairs,
    checked_prompts,
)
from evenhand.papers.generation.prompts import SHARES, PromptColumns, Prompts
from evenhand.papers.rationales.abilities import BiasPlan, Scale
from evenhand.papers.rationales.gates import (
    Constraint,
    Extractor,
    Lagrangian,
    expected_selection,
    saturation,
)
from evenhand.papers.rationales.methods import NEAR_THE_TARGET
from evenhand.papers.rationales.model import train_bias_network
from evenhand.specs import (
    Spec,
    require_fraction,
    require_not_negative,
    require_positive,
    require_share,
)
from evenhand.workflows.experiment import check_seed
from evenhand.workflows.provenance import Provenance

DEFAULT_MODEL = "hf:gpt2"

_WARMUP_SHARE = 0.05
_BIAS_EPOCHS = 4
# Shares of sensitive tokens that differ by less than this are no reason for a larger gamma.
_SLACK = 0.02

MANIFEST = Manifest("generation.json", version=1)
REPORTS = ("report.json", "report.html", "continuations.jsonl")

_MODEL, _ROWS = "language_model", "rows.json"
_NETWORKS = (_MODEL, "bias", "task")


@dataclass(frozen=True)
class Tuning:
    """The language model, and how it is fine-tuned."""

    name: str
    epochs: int = 1
    batch: int = 16
    lr: float = 1e-4
    length: int = 64
    """The most tokens of a continuation that are learned from and scored."""
    hide: float = 0.3
    """The share of tokens that are gated out of every other prompt, to accustom the model."""
    cpu_bfloat16: bool = False
    device: training.Device = "auto"
    revision: str | None = None

    def __post_init__(self) -> None:
        require_positive(self, "epochs", "batch", "lr", "length")
        require_fraction(self, "hide")

    @classmethod
    def of(cls, text: str, epochs: int | None = None) -> Self:
        spec = _with_epochs(text, epochs)
        if not spec.name.startswith("hf:") or spec.name == "hf:":
            raise InputError(
                f'"{spec.name}" is not a language model. Pass --model hf:NAME_OR_FOLDER, such as '
                f"{DEFAULT_MODEL}."
            )
        name = spec.name.removeprefix("hf:")
        # Evaluation loads it again, perhaps from another working folder.
        return spec.build(cls, name=str(Path(name).resolve()) if Path(name).is_dir() else name)


@dataclass(frozen=True)
class Gating:
    """How the two extractors are trained."""

    tolerance: float = 0.7
    selection: float = 0.7
    gamma: str = "0.01,0.1,1"
    """The constraint's weight. Of several, the one that shuts out most within the budget."""
    budget: float = 0.1
    """How far validation perplexity may rise for that choice, as a share of the plain model's."""
    bias_selection: float = 0.3
    """Above 1 − selection, meeting the selection target would force sensitive tokens open."""
    context: bool = True
    """Whether a task gate may depend on the rest of the prompt."""
    warmup: int = 0
    """Steps over which the target comes down from 1. Gates that open wide meanwhile can stick."""
    hidden: int = 32
    lr: float = 4e-3
    epochs: int | None = None
    """By default 4 for the bias pair, which is cheap, and 1 for the task extractor."""
    rows: int | None = None
    """A sample of the training rows for the task extractor, which has few weights."""

    def __post_init__(self) -> None:
        require_share(self, "tolerance", "selection", "bias_selection", "budget")
        require_positive(self, "hidden", "lr", "epochs", "rows")
        require_not_negative(self, "warmup")
        strengths("gamma", self.gamma)

    @classmethod
    def of(cls, text: str, epochs: int | None = None) -> Self:
        spec = _with_epochs(text, epochs)
        if spec.name != "rationale":
            raise InputError(
                f'There is no method "{spec.name}" for generation. Pass --method rationale, then '
                "any ,key=value. `evenhand generate evaluate` runs its rivals."
            )
        return spec.build(cls)


def _with_epochs(text: str, epochs: int | None) -> Spec:
    spec = Spec.parse(text)
    return spec if epochs is None else spec.plus({"epochs": str(epochs), **spec.options})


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
    objective = training.Objective(
        partial(training.batches_by_length, train.counts, tuning.batch),
        loss,
        partial(validation.perplexity, model) if tuning.epochs > 1 else None,
        tuning.cpu_bfloat16,
    )
    update = training.Descent(adam, clip=1.0, schedule=schedule)
    training.train_network(
        network, objective, update, "the language model", tuning.epochs, patience=1
    )
    network.requires_grad_(False)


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
        weights = (
            training.row_weights(1 / sizes[data.groups.codes].clip(min=1)) if ids else torch.ones(0)
        )
        return Examples(Rows(ids), torch.tensor(data.groups.matrix, dtype=torch.float32), weights)

    trainer = LstmTrainer(
        tune=False,
        hidden=gating.hidden,
        epochs=gating.epochs or _BIAS_EPOCHS,
        lr=gating.lr,
        device="cuda" if model.device.type == "cuda" else "cpu",
    )
    plan = BiasPlan(
        gating.bias_selection, context=False, joint=False, within_label=False, pace="quick"
    )
    network = train_bias_network(trainer, vectors, (examples(known[0]), examples(known[1])), plan)
    return network.extractor.requires_grad_(False)


@dataclass(frozen=True)
class Attempt:
    """How one gamma did on the validation rows."""

    gamma: float
    perplexity: float
    selection: float
    sensitive_used: float | None


class TaskTrainer:
    """Trains task extractors for one frozen model and bias extractor."""

    def __init__(
        self,
        model: LanguageModel,
        bias: Extractor,
        splits: Sequence[Prompts],
        tuning: Tuning,
        gating: Gating,
        seed: int,
    ) -> None:
        self.model, self.bias = model, bias
        self.tuning, self.gating, self.seed = tuning, gating, seed
        self.train = Pairs.of(model, splits[0].sample(gating.rows, seed), tuning.length)
        self.validation = Pairs.of(model, splits[1], tuning.length)

    def search(
        self, scale: Scale, plain_perplexity: float
    ) -> tuple[Generator, Attempt, list[Attempt]]:
        """The gamma that uses fewest sensitive tokens within the budget, and all those tried."""
        fitted = {gamma: self.fit(gamma, scale) for gamma in strengths("gamma", self.gating.gamma)}
        attempts = {gamma: self._judged(gamma, each) for gamma, each in fitted.items()}
        trials = [
            Trial(gamma, -each.perplexity, each.sensitive_used or 0.0)
            for gamma, each in attempts.items()
        ]
        gamma = choose(trials, -(1 + self.gating.budget) * plain_perplexity, _SLACK).strength
        return fitted[gamma], attempts[gamma], list(attempts.values())

    def fit(self, gamma: float, scale: Scale = "energy") -> Generator:
        gating, batch, epochs = self.gating, self.tuning.batch, self.gating.epochs or 1
        constraint = Constraint(gating.tolerance, gamma, scale)
        sparsity = replace(Lagrangian.at_pace(gating.selection, "quick"), warmup=gating.warmup)
        model, device = self.model, self.model.device

        def loss(pairs: Pairs, rows: Tensor) -> Tensor:
            prompts, targets = pairs.batch(rows, device)
            with torch.autocast(device.type, enabled=False):
                gates, distribution = task.gates(extractor_input(model, prompts.ids), prompts.mask)
                bias_energy = padded_rows(self._energies[pairs], rows).to(device)
            selection = expected_selection(distribution, prompts.mask)
            total = (
                pairs.mean_loss(model.losses(prompts, gates, targets))
                + constraint.penalties(distribution, bias_energy, prompts.mask).mean()
                + (sparsity.step if task.training else sparsity.miss)(selection)
            )
            # A frozen model drives every gate wide open. Only energy can shut them again.
            if scale == "energy" and gamma:
                return total
            return total + saturation(distribution, prompts.mask, sparsity.target)

        with training.seeded(self.seed, device):
            task = Extractor(model.width, gating.hidden, gating.context).to(device)
            held_out = partial(loss, self.validation), self.validation.counts, batch
            objective = training.Objective(
                partial(training.batches_by_length, self.train.counts, batch),
                partial(loss, self.train),
                partial(training.mean_over_batches, *held_out) if epochs > 1 else None,
                self.tuning.cpu_bfloat16,
            )
            adam = torch.optim.Adam(task.parameters(), gating.lr, fused=True)
            update = training.Descent(adam, clip=5.0)
            title = f"the {scale} extractor, gamma {gamma:g}"
            training.train_network(task, objective, update, title, epochs, patience=1)
        return Generator(model, self.bias, task.requires_grad_(False), gating.tolerance)

    @cached_property
    def _energies(self) -> dict[Pairs, list[Tensor]]:
        splits = self.train, self.validation
        return {pairs: bias_energies(self.model, self.bias, pairs.prompts) for pairs in splits}

    def _judged(self, gamma: float, generator: Generator) -> Attempt:
        prompts = self.validation.prompts
        gates = generator.gates(prompts)
        return Attempt(
            gamma,
            self.validation.perplexity(self.model, gates),
            (torch.cat(gates) > 0).double().mean().item(),
            sensitive_used(generator.sensitive(prompts), gates),
        )


@dataclass(frozen=True)
class Training:
    """What was asked for, and how it did on the validation rows."""

    tuning: Tuning
    gating: Gating
    limit: int | None
    seed: int
    provenance: Provenance
    plain_perplexity: float
    chosen: Attempt
    attempts: list[Attempt]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GenerationRun:
    generator: Generator
    splits: list[Prompts]
    """Training, validation and test."""
    training: Training


def train_generator(
    source: DataSource,
    columns: PromptColumns,
    tuning: Tuning,
    gating: Gating,
    limit: int | None = None,
    seed: int = 0,
) -> GenerationRun:
    if limit is not None and limit < 1:
        raise InputError(f"--limit {limit} would leave no rows. Pass a number above zero.")
    check_seed(seed)
    data, warnings = columns.read(source)
    data = data.sample(limit, seed)
    splits = _split(data, seed)
    model = LanguageModel.load(tuning.name, tuning.device, tuning.revision)
    # Evaluation loads the untuned model again, and must get the same one.
    tuning = replace(tuning, revision=model.commit)
    warnings += _check_lengths(model, data, tuning, source.name)
    train, validation = (Pairs.of(model, split, tuning.length) for split in splits[:2])
    with training.seeded(seed, model.device):
        fine_tune(model, train, validation, tuning)
    plain = training.require_finite(validation.perplexity(model), "The language model")
    with training.seeded(seed, model.device):
        bias = train_bias_extractor(model, splits[0], splits[1], gating)
    trainer = TaskTrainer(model, bias, splits, tuning, gating, seed)
    generator, chosen, attempts = trainer.search("energy", plain)
    sizes = dict(zip(SPLIT_NAMES, map(len, splits), strict=True))
    settings = asdict(tuning) | {f"rationale.{key}": each for key, each in asdict(gating).items()}
    provenance = Provenance(source.name, data.digest(), settings, seed, sizes)
    warnings += _missed_target_warnings(chosen, plain, gating)
    record = Training(tuning, gating, limit, seed, provenance, plain, chosen, attempts, warnings)
    return GenerationRun(generator, splits, record)


def _split(data: Prompts, seed: int) -> list[Prompts]:
    codes = data.assign_splits(SHARES, seed) if len(data) else np.zeros(0)
    splits = [data.take(np.flatnonzero(codes == split)) for split in range(len(SHARES))]
    groups = splits[0].groups
    if not all(map(len, splits)) or len(np.unique(groups.codes[groups.is_known])) < 2:
        raise InputError(
            f"{counted(len(data), 'row')} cannot be split into training, validation and test, with "
            "each person and each prompt on one side and two groups in training. Use more rows."
        )
    return splits


def _check_lengths(model: LanguageModel, data: Prompts, tuning: Tuning, source: str) -> list[str]:
    """Refuse a prompt that leaves no room, and count the continuations that will be cut."""
    lengths = np.array([len(ids) for ids in model.encode(data.continuations)])
    room = max(MAX_TOKENS, min(tuning.length, int(lengths.max()) + 1))
    checked_prompts(
        model, data.prompts, room, lambda at: f"{source}, row {data.rows[at]}: the prompt"
    )
    if cut := int((lengths > tuning.length).sum()):
        return [
            f"Only the first {tuning.length} tokens of {counted(cut, 'continuation')} are learned "
            "from and scored. Raise the model's length= to use more."
        ]
    return []


def _missed_target_warnings(chosen: Attempt, plain: float, gating: Gating) -> list[str]:
    warnings = []
    if abs(chosen.selection - gating.selection) > NEAR_THE_TARGET:
        warnings.append(
            f"The model reads {chosen.selection:.0%} of the validation prompts' tokens, not "
            f"{gating.selection:.0%}. Train it on more rows, or for more --epochs."
        )
    if (rise := chosen.perplexity / plain - 1) > gating.budget:
        warnings.append(
            f"Validation perplexity is {rise:.0%} above the plain model's, and the budget is "
            f"{gating.budget:.0%}. Try a lower gamma or a higher selection."
        )
    return warnings


@contextmanager
def generation_folder(folder: Path, inputs: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft that replaces an earlier run, and its reports, only if the block succeeds."""
    for path in (folder / name for name in (*_NETWORKS, _ROWS, *REPORTS)):
        refuse_replacing(path, inputs, MANIFEST.is_in(folder), "generate train")
    with staged_folder(folder, stale=REPORTS) as draft:
        yield draft


def write_generation(run: GenerationRun, draft: Path) -> None:
    generator = run.generator
    generator.model.save(draft / _MODEL)
    for name, extractor in (("bias", generator.bias), ("task", generator.task)):
        (draft / name).mkdir()
        training.write_network(extractor, draft / name)
    write_json(draft / _ROWS, dict(zip(SPLIT_NAMES, map(_columns, run.splits), strict=True)))
    MANIFEST.write(draft, {"groups": run.splits[0].groups.names, **asdict(run.training)})


def files_of(folder: Path) -> list[Path]:
    """The run's own files, which no output may replace."""
    weights = [path for name in _NETWORKS for path in (folder / name).glob("*")]
    return [folder / MANIFEST.file, folder / _ROWS, *weights]


def load_generator(folder: Path) -> Generator:
    """All that continuing a prompt needs. The rows may have been deleted."""
    with _manifest(folder) as manifest:
        MANIFEST.require_intact(folder, {k: v for k, v in manifest["sha256"].items() if k != _ROWS})
        gating = Gating(**manifest["gating"])
        model = LanguageModel.load(str(folder / _MODEL))

        def extractor(name: str, context: bool) -> Extractor:
            build = partial(Extractor, model.width, gating.hidden, context)
            return training.read_network(folder / name, lambda _: build()).requires_grad_(False)

        bias, task = extractor("bias", context=False), extractor("task", gating.context)
        return Generator(model, bias, task, gating.tolerance)


def load_generation(folder: Path) -> GenerationRun:
    record = load_training(folder)
    with _manifest(folder) as manifest:
        MANIFEST.require_intact(folder, {_ROWS: manifest["sha256"][_ROWS]})
        rows = json.loads((folder / _ROWS).read_bytes())
        splits = [_prompts(rows[name], manifest["groups"]) for name in SPLIT_NAMES]
    return GenerationRun(load_generator(folder), splits, record)


def load_training(folder: Path) -> Training:
    with _manifest(folder) as manifest:
        return Training(
            Tuning(**manifest["tuning"]),
            Gating(**manifest["gating"]),
            manifest["limit"],
            manifest["seed"],
            Provenance(**manifest["provenance"]),
            manifest["plain_perplexity"],
            Attempt(**manifest["chosen"]),
            [Attempt(**each) for each in manifest["attempts"]],
            manifest["warnings"],
        )


def _manifest(folder: Path) -> AbstractContextManager[dict[str, Any]]:
    if not MANIFEST.is_in(folder):
        raise InputError(
            f"{folder} is not a generation run: it has no {MANIFEST.file}. "
            "Pass the folder that `evenhand generate train` wrote."
        )
    return MANIFEST.opened(folder)


def _columns(data: Prompts) -> dict[str, Any]:
    return {
        "prompt": data.prompts,
        "continuation": data.continuations,
        "person": data.persons,
        "group": data.groups.codes.tolist(),
        "unit": data.units.tolist(),
        "row": data.rows.tolist(),
    }


def _prompts(columns: dict[str, Any], names: list[str]) -> Prompts:
    groups, units, rows = (np.array(columns[key]) for key in ("group", "unit", "row"))
    texts = columns["prompt"], columns["continuation"], columns["person"]
    return Prompts(*texts, Membership.exclusive(names, groups), units, rows)
