"""The public functions for generation. Each imports torch only once it is called."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from evenhand.data.arguments import paths_among, several
from evenhand.data.new_columns import beside
from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.extras import require_neural
from evenhand.io.files import refuse_overwriting
from evenhand.io.in_memory import table_in_memory
from evenhand.io.writers import check_writable_format, write_table
from evenhand.options import as_seed
from evenhand.papers.options import (
    EVALUATE_GENERATOR,
    GENERATE,
    TRAIN_GENERATOR,
    EvaluateGeneratorOptions,
    GenerateOptions,
    TrainGeneratorOptions,
)
from evenhand.report.document import Report
from evenhand.spelling import option
from evenhand.stats.verdict import Outcome
from evenhand.workflows.result import Result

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
        """Give a row for each gamma that was tried in each fold, with the `system` saved."""
        return pl.DataFrame(
            {"fold": fold, **asdict(attempt), "chosen": attempt == training.chosen}
            | {"plain_perplexity": training.plain_perplexity, "system": training.system}
            for fold, training in enumerate(self._trainings, start=1)
            for attempt in training.attempts
        )

    def _report(self, full: bool) -> Report:
        from evenhand.papers.generation.report import training_sections

        sections = training_sections(self._trainings)
        return Report("Training a generator", sections=sections, warnings=self.warnings)


@TRAIN_GENERATOR
def train_generator(
    data: Any, out: str | Path, **options: Unpack[TrainGeneratorOptions]
) -> GeneratorTrainingResult:
    """Train a language model to lean on a prompt's group cues no more than it must.

    It needs the `neural` extra. `data` has prompts, their continuations and their groups, as
    "dataset:bold-gender" does. Give each column by its name. The groups' is "group" by default.

    The generator gates its prompts, bans gendered words or does both: whichever leaks least on the
    validation rows, within the limits on perplexity and misgendering. If none keeps them, it is the
    plain model.

    Returns
    -------
    GeneratorTrainingResult

    Examples
    --------
    >>> import evenhand
    >>> rows = [(f"{name} {n} is", "here", name) for name in ("Ann", "Bob") for n in range(8)]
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
    warnings: tuple[str, ...]
    _table: pl.DataFrame

    def table(self) -> pl.DataFrame:
        """Give each prompt, or each row of the file, with its continuation and notice."""
        return self._table

    def _report(self, full: bool) -> Report:
        from evenhand.papers.generation.report import continuation_sections

        sections = [part for each in self.continuations for part in continuation_sections(each)]
        return Report("Continuations", sections=sections, warnings=self.warnings)


@GENERATE
def generate(
    folder: str | Path,
    prompts: str | Sequence[str] | None = None,
    **options: Unpack[GenerateOptions],
) -> GenerateResult:
    """Continue prompts, and mark their words that were used and that are sensitive.

    Each call loads the generator, so pass all your prompts at once.

    Returns
    -------
    GenerateResult

    Examples
    --------
    With the folder that the example of `train_generator` writes:

    >>> import evenhand
    >>> (result,) = evenhand.generate("run", "Ann is", max_tokens=2).continuations
    >>> [token.text for token in result.tokens]
    ['Ann', 'is']
    """
    file, column = options["file"], options["prompt"]
    out = Path(options["out"]) if options["out"] else None
    if (prompts is None) == (file is None):
        raise InputError(f"Give either the prompts themselves, or {option('--file')}.")
    require_neural(_FEATURE)
    from evenhand.papers.generation.folder import files_of, load_generator
    from evenhand.papers.generation.generator import continue_texts
    from evenhand.papers.generation.prompts import read_prompts

    refuse_overwriting([out], [file, *files_of(Path(folder))])
    if out:
        check_writable_format(out)
    if file is None:
        table = table_in_memory(pl.DataFrame({column: _checked(prompts)}))
    else:
        table = read_prompts(os.fspath(file), column, options)

    def place(at: int) -> str:
        if file is not None:
            return f"{table.source}, row {table.rows[at]}: the prompt"
        return "The prompt" if isinstance(prompts, str) else f"prompts[{at}]"

    texts = table.column(column, "--prompt").texts()
    results = continue_texts(load_generator(Path(folder)), texts, options["max_tokens"], place)
    keys = "continuation", "notice"
    written = [pl.Series(key, [getattr(each, key) for each in results], pl.String) for key in keys]
    frame, renamed = beside(table.frame, written, table.source)
    warnings = *table.warnings, *renamed, *results[0].warnings
    return GenerateResult(results, (*warnings, *(write_table(frame, out) if out else ())), frame)


def _checked(prompts: Any) -> list[str]:
    texts = several(prompts)
    is_table = isinstance(prompts, Mapping) or hasattr(prompts, "columns")
    if is_table or not texts or not all(isinstance(text, str) for text in texts):
        raise InputError(
            "prompts must be a text, or a list of texts with none missing. Of a table, pass the "
            "column."
        )
    # Bytes that a terminal could not decode arrive as lone surrogates.
    return [text.encode(errors="replace").decode() for text in texts]


@dataclass(frozen=True, repr=False)
class GeneratorEvaluationResult(Result):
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
        """Give what the command writes as JSON."""
        return self._evaluation.to_dict()

    def _report(self, full: bool) -> Report:
        from evenhand.papers.generation.report import evaluation_report

        return evaluation_report(self._evaluation, full)


@EVALUATE_GENERATOR
def evaluate_generator(
    folder: str | Path, **options: Unpack[EvaluateGeneratorOptions]
) -> GeneratorEvaluationResult:
    """Compare a generator with the plain model, its ablations, PPLM and the controls.

    The report is also written into the folder. With folds, the sizes are those of each fold.

    Returns
    -------
    GeneratorEvaluationResult

    Examples
    --------
    With the folder that the example of `train_generator` writes:

    >>> import evenhand
    >>> result = evenhand.evaluate_generator("run", ablations=False, pplm_rows=0, scorer="none")
    >>> result.reasons
    ['The test rows are about fewer than 15 persons: too few to judge.']
    """
    require_neural(_FEATURE)
    from evenhand.papers.generation.evaluation import evaluate_folder
    from evenhand.papers.generation.observations import Sizes
    from evenhand.papers.generation.report import save_evaluation

    sizes = Sizes(
        options["limit"],
        options["scored_rows"],
        options["probe_rows"],
        options["pplm_rows"],
        options["ablations"],
        options["name_control"],
    )
    evaluation = evaluate_folder(Path(folder), sizes, options["pplm"] or "", options["scorer"])
    save_evaluation(evaluation, Path(folder))
    return GeneratorEvaluationResult(evaluation)
