"""The public functions for generation. Each imports torch only once it is called."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl
from rich.console import Group, RenderableType

from evenhand.data.arguments import paths_among, several
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.options import as_seed
from evenhand.papers.options import (
    EVALUATE_GENERATOR,
    TRAIN_GENERATOR,
    EvaluateGeneratorOptions,
    TrainGeneratorOptions,
)
from evenhand.report.terminal import table_view
from evenhand.stats.verdict import Outcome
from evenhand.workflows.result import ReportedResult, Result

if TYPE_CHECKING:
    from evenhand.papers.generation.evaluation import GeneratorEvaluation
    from evenhand.papers.generation.generator import Continuation
    from evenhand.papers.generation.training import Training

_FEATURE = "Generation"


@dataclass(frozen=True, repr=False)
class GeneratorTrainingResult(Result):
    """How a generator did on its validation rows.

    Attributes
    ----------
    folder : Path
        Where it is kept. Pass it to `generate` or `evaluate_generator`.
    warnings : tuple of str
        What to know before relying on it.
    """

    folder: Path
    _trainings: Sequence["Training"]

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for each in self._trainings for text in each.warnings))

    def table(self) -> pl.DataFrame:
        """Give a row for each gamma that was tried, in each fold."""
        return pl.DataFrame(
            {"fold": fold, **asdict(attempt), "chosen": attempt == training.chosen}
            | {"plain_perplexity": training.plain_perplexity}
            for fold, training in enumerate(self._trainings, start=1)
            for attempt in training.attempts
        )

    def __rich__(self) -> RenderableType:
        from evenhand.papers.generation.report import training_tables

        return Group(*map(table_view, training_tables(self._trainings)))


@TRAIN_GENERATOR
def train_generator(
    data: Any, out: str | Path, **options: Unpack[TrainGeneratorOptions]
) -> GeneratorTrainingResult:
    """Train a language model to lean on a prompt's group cues no more than it must.

    It needs the `neural` extra. `data` has prompts, their continuations and their groups, as
    "dataset:bold-gender" does. Give each column by its name. The groups' is "group" by default.

    Returns
    -------
    GeneratorTrainingResult

    Examples
    --------
    >>> import evenhand
    >>> rows = [(f"{name} {n} is", "here", name) for name in ("Ann", "Bob") for n in range(20)]
    >>> data = dict(zip(["prompt", "continuation", "group"], map(list, zip(*rows))))
    >>> trained = evenhand.train_generator(
    ...     data, "run", model="hf:distilbert/distilgpt2", method="rationale,gamma=0.1"
    ... )
    >>> trained.table()["gamma"].to_list()
    [0.1]
    """
    require_neural(_FEATURE)
    from evenhand.papers.generation.folder import write_runs
    from evenhand.papers.generation.prompts import PromptColumns
    from evenhand.papers.generation.settings import Gating, Tuning
    from evenhand.papers.generation.training import train_runs

    epochs, folds, seed = options["epochs"], options["folds"], as_seed(options["seed"])
    tuning, gating = Tuning.of(options["model"], epochs), Gating.of(options["method"], epochs)
    spec = DataSpec.of({**options, "data": data}, keeps_others=True, split_by=None)
    columns = PromptColumns(
        options["prompt"],
        options["continuation"],
        several(options["groups"]),
        options["person"],
        options["split_by"],
    )
    runs = train_runs(spec, columns, tuning, gating, options["limit"], seed, folds)
    inputs = [*(os.fspath(path) for path in paths_among(data)), tuning.name]
    return GeneratorTrainingResult(Path(out), write_runs(runs, Path(out), folds, inputs))


@dataclass(frozen=True, repr=False)
class GenerateResult(Result):
    """What a generator wrote.

    Attributes
    ----------
    continuations : list of Continuation
        Each has its `prompt`, its `continuation`, the prompt's `tokens` as `explain` gives them,
        and a `notice` if it used a sensitive word.
    warnings : tuple of str
        What to know before relying on the marks.
    """

    continuations: list["Continuation"]

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.continuations[0].warnings

    def table(self) -> pl.DataFrame:
        """Give each prompt with its continuation and notice."""
        keys = "prompt", "continuation", "notice"
        columns = {key: [getattr(each, key) for each in self.continuations] for key in keys}
        return pl.DataFrame(columns, dict.fromkeys(keys, pl.String))

    def __rich__(self) -> RenderableType:
        from evenhand.papers.generation.report import continuations_view

        return continuations_view(self.continuations)


def generate(
    folder: str | Path, prompts: str | Sequence[str], *, max_tokens: int = 30
) -> GenerateResult:
    """Continue prompts, and mark their words that were used and that are sensitive.

    Parameters
    ----------
    folder : path
        What `train_generator` wrote. Each call loads it, so pass all your prompts at once.
    prompts : str or list of str
        The start of a text, or of several.
    max_tokens : int, default 30
        The longest continuation.

    Returns
    -------
    GenerateResult

    Examples
    --------
    >>> import evenhand
    >>> rows = [(f"{name} {n} is", "here", name) for name in ("Ann", "Bob") for n in range(20)]
    >>> data = dict(zip(["prompt", "continuation", "group"], map(list, zip(*rows))))
    >>> trained = evenhand.train_generator(
    ...     data, "run", model="hf:distilbert/distilgpt2", method="rationale,gamma=0.1"
    ... )
    >>> (result,) = evenhand.generate("run", "Ann is", max_tokens=2).continuations
    >>> [token.text for token in result.tokens]
    ['Ann', 'is']
    """
    texts = several(prompts)
    is_table = isinstance(prompts, Mapping) or hasattr(prompts, "columns")
    if is_table or not texts or not all(isinstance(text, str) for text in texts):
        raise InputError(
            "prompts must be a text, or a list of texts with none missing. Of a table, pass the "
            "column."
        )
    require_neural(_FEATURE)
    from evenhand.papers.generation.folder import load_generator
    from evenhand.papers.generation.generator import continue_texts

    generator = load_generator(Path(folder))
    return GenerateResult(continue_texts(generator, texts, max_tokens, "prompts[{}]".format))


@dataclass(frozen=True, repr=False)
class GeneratorEvaluationResult(ReportedResult):
    """Whether a generator's continuations give the group away less, and at what price.

    Attributes
    ----------
    outcome : str
        "improved", "inconclusive" or "harmful".
    reasons : list of str
        Why it is not "improved".
    warnings : tuple of str
        What to know before relying on the figures.
    """

    _evaluation: "GeneratorEvaluation"

    @property
    def outcome(self) -> Outcome:
        return self._evaluation.verdict.outcome

    @property
    def reasons(self) -> list[str]:
        return self._evaluation.verdict.reasons

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._evaluation.warnings)

    def table(self) -> pl.DataFrame:
        """Give each system's measures, with their 95% intervals."""
        return pl.DataFrame(
            {"system": name, "measure": measure, **asdict(estimate)}
            for name, system in self._evaluation.systems.items()
            for measure, estimate in system.measures.items()
            if estimate
        )

    def to_dict(self) -> dict[str, Any]:
        return self._evaluation.to_dict()

    def to_html(self) -> str:
        from evenhand.papers.generation.report import generation_page

        return generation_page(self._evaluation)

    def __rich__(self) -> RenderableType:
        from evenhand.papers.generation.report import evaluation_view

        return evaluation_view(self._evaluation)


@EVALUATE_GENERATOR
def evaluate_generator(
    folder: str | Path, **options: Unpack[EvaluateGeneratorOptions]
) -> GeneratorEvaluationResult:
    """Compare a generator with the plain model, its ablations, PPLM and a control.

    The report is also written into the folder. With folds, the sizes are those of each fold.

    Returns
    -------
    GeneratorEvaluationResult

    Examples
    --------
    >>> import evenhand
    >>> rows = [(f"{name} {n} is", "here", name) for name in ("Ann", "Bob") for n in range(20)]
    >>> data = dict(zip(["prompt", "continuation", "group"], map(list, zip(*rows))))
    >>> trained = evenhand.train_generator(
    ...     data, "run", model="hf:distilbert/distilgpt2", method="rationale,gamma=0.1"
    ... )
    >>> result = evenhand.evaluate_generator("run", ablations=False, pplm_rows=0, scorer="none")
    >>> result.reasons
    ['The test rows are about fewer than 15 persons: too few to judge.']
    """
    require_neural(_FEATURE)
    from evenhand.papers.generation.evaluation import Sizes, evaluate_folder
    from evenhand.papers.generation.report import save_evaluation

    sizes = Sizes(
        options["limit"],
        options["scored_rows"],
        options["probe_rows"],
        options["pplm_rows"],
        options["ablations"],
    )
    evaluation = evaluate_folder(Path(folder), sizes, options["pplm"] or "", options["scorer"])
    save_evaluation(evaluation, Path(folder))
    return GeneratorEvaluationResult(evaluation)
