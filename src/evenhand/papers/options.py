"""What the papers' commands take, beside the options that they share with the core's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Required

from evenhand.data.spec import SPLIT, Data, FileOptions, Groups, SplitBy
from evenhand.options import Interface, Option, Seed, SettingsOptions
from evenhand.workflows.options import (
    LABELLED_TEXTS,
    REPORT_FILES,
    Json,
    OutFolder,
    ResumedFolder,
    RunOptions,
    TrainingOptions,
    training_model,
)

_PART, _FILES = "Run a part", "Data that you bring"


def _method(about: str, **more: Any) -> Option:
    return Option("--method SPEC", about, is_shared=False, needs_consent=True, **more)


def _only(flag: str, what: str) -> Option:
    return Option(f"{flag} NAME", f"Only this {what}.", _PART, repeats=True)


def _grid(flag: str, about: str, default: tuple[float, ...]) -> Option:
    return Option(f"{flag} X,X", about, default=default, has_commas=True, is_shared=False)


class ReproduceOptions(RunOptions, SettingsOptions, total=False):
    quick: Annotated[
        bool,
        Option("--quick", "Use smaller models than the paper's, to suit a CPU.", default=False),
    ]
    options: Annotated[
        Sequence[str],
        Option(
            "--set NAME,key=value",
            "Options for a model, method or guide, as in `mlp,vectors=FILE`.",
            repeats=True,
            needs_consent=True,
        ),
    ]
    methods: Annotated[Sequence[str], _method("Another method to run too.", repeats=True)]
    seed: Seed
    limit: Annotated[
        int | None, Option("--limit N", "Use a random sample of this many rows of each dataset.")
    ]
    datasets: Annotated[Sequence[str], _only("--dataset", "dataset")]
    classifiers: Annotated[Sequence[str], _only("--classifier", "classifier, such as `mlp`")]
    rows: Annotated[Sequence[str], _only("--row", "row, such as `obf-nuli`")]
    controls: Annotated[Sequence[str], _only("--control", "control, such as `threshold`")]
    founta: Annotated[Path | None, Option("--founta FILE", "Founta et al.'s tweets.", _FILES)]
    bios: Annotated[Path | None, Option("--bios PATH", "Bias in Bios' files.", _FILES)]
    jigsaw: Annotated[Path | None, Option("--jigsaw FILE", "Jigsaw's train.csv.", _FILES)]


_PRESETS = "datasets, mlp, mlm, viability, sensitivity, bios, jigsaw or bold."
REPRODUCE = Interface(
    "reproduce", ReproduceOptions, name=Annotated[str, Option("NAME", _PRESETS, is_required=True)]
)


class SweepOptions(TrainingOptions, total=False):
    out: ResumedFolder
    tolerance: Annotated[
        float | Sequence[float],
        _grid(
            "--tolerance",
            "The tolerances to try. A lower one counts more words as sensitive.",
            (0.3, 0.7, 0.9),
        ),
    ]
    selection: Annotated[
        float | Sequence[float],
        _grid("--selection", "The shares of a text that the model may read.", (0.4, 0.7)),
    ]
    method: Annotated[
        str,
        _method(
            "`rationale` or `rationale-probability`, with its other options.",
            default="rationale,gamma=0.1",
        ),
    ]


SWEEP = Interface("sweep", SweepOptions, **LABELLED_TEXTS)

Prompt = Annotated[str, Option("--prompt COL", "The prompts.", default="prompt", python_type="str")]
GeneratorFolder = Annotated[
    str | Path, Option("DIR", "The folder of a trained generator.", is_required=True)
]


class TrainGeneratorOptions(FileOptions, total=False):
    model: Annotated[
        str, training_model("A causal language model, then any `,key=value`.", "hf:gpt2")
    ]
    method: Annotated[str, _method("`rationale`, then any `,key=value`.", default="rationale")]
    folds: Annotated[
        int | None,
        Option("--folds N", "Train this many generators, so that every row is tested once.", SPLIT),
    ]
    limit: Annotated[int | None, Option("--limit N", "Use a random sample of this many rows.")]
    epochs: Annotated[int | None, Option("--epochs N", "The length of each stage.")]
    prompt: Prompt
    continuation: Annotated[
        str,
        Option(
            "--continuation COL", "The continuations.", default="continuation", python_type="str"
        ),
    ]
    groups: Groups
    person: Annotated[
        str | None,
        Option(
            "--person COL",
            'Who each prompt is about. By default the column "person", if there is one. Unless '
            "--split-by is given, a person's rows stay in one split.",
            SPLIT,
            python_type="str",
        ),
    ]
    split_by: SplitBy
    seed: Seed


TRAIN_GENERATOR = Interface(
    "generate train", TrainGeneratorOptions, data=Required[Data], out=Required[OutFolder]
)


class GenerateOptions(FileOptions, total=False):
    file: Annotated[
        str | Path | None,
        Option("--file FILE", "A table of prompts, or a .txt file with one on each line."),
    ]
    out: Annotated[str | Path | None, Option("--out FILE", "Write a table with the continuations.")]
    max_tokens: Annotated[int, Option("--max-tokens N", "The longest continuation.", default=30)]
    prompt: Prompt


GENERATE = Interface(
    "generate run",
    GenerateOptions,
    {"json": Json},
    folder=GeneratorFolder,
    prompts=Annotated[
        str | Sequence[str] | None,
        Option("[PROMPT]", "The start of a text to continue.", python_type="str or list of str"),
    ],
)


class EvaluateGeneratorOptions(SettingsOptions, total=False):
    limit: Annotated[
        int | None,
        Option("--limit N", "Use this many test rows, spread over the persons and the groups."),
    ]
    scored_rows: Annotated[
        int | None,
        Option(
            "--scored-rows N",
            "Measure the perplexities, the swap distance and BERTScore on only this many rows.",
        ),
    ]
    probe_rows: Annotated[
        int, Option("--probe-rows N", "The most rows that a probe learns from.", default=2000)
    ]
    ablations: Annotated[bool, Option("--ablations", "Train and run the ablations.", default=True)]
    name_control: Annotated[
        bool, Option("--name-control", "Run the control that hides each name.", default=True)
    ]
    pplm_rows: Annotated[
        int, Option("--pplm-rows N", "The rows for PPLM, which is slow. 0 skips it.", default=100)
    ]
    pplm: Annotated[
        str | None, Option("--pplm key=value,...", "PPLM's options, such as `steps=3`.")
    ]
    scorer: Annotated[
        str | None,
        Option(
            "--scorer SPEC",
            "BERTScore's encoder: `hf:roberta-large` by default, another, or `none`.",
            needs_consent=True,
        ),
    ]


EVALUATE_GENERATOR = Interface(
    "generate evaluate", EvaluateGeneratorOptions, REPORT_FILES, folder=GeneratorFolder
)
