"""What each command takes, beside the options for reading rows in `data/spec.py`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Required, TypedDict

from evenhand.data.spec import (
    COLUMNS,
    SPLIT,
    Data,
    FileOptions,
    GroupOptions,
    Groups,
    HeldOutOptions,
    Labels,
    LanguageOptions,
    Missing,
    Negative,
    Positive,
    ProxyOptions,
    RowOptions,
    SplitOptions,
    TableOptions,
    Texts,
    TimeOptions,
)
from evenhand.options import Interface, Option, Seed, SettingsOptions

_LIMITS, _MODELS, _REVIEWERS = "Limits on harm", "Opening a model", "Reviewers"
_SIDES, _KINDS = {"before": "old", "after": "new"}, ("pred", "score")
_REFERENCES = (
    "A saved folder, `hf:NAME`, `python:module:attribute`, a skops file, `openai:MODEL`, "
    "`chat:MODEL,policy=FILE` or `tei:URL`."
)


def _model(usage: str, role: str, replaces: tuple[str, ...] = (), **more: Any) -> Option:
    return Option(
        usage,
        f"{role} {_REFERENCES}",
        python_type="Model, str, estimator or function",
        python_help="Or what `load` gives, a fitted scikit-learn or transformers pipeline, or a "
        "function from a list of texts to scores from 0 to 1.",
        replaces=replaces,
        needs_consent=True,
        **more,
    )


def _threshold(flag: str, about: str, replaces: tuple[str, ...] = ()) -> Option:
    prefix = flag.removesuffix("threshold")
    return Option(
        f"{flag} X[,X...]",
        f"{about} Write 4+ for 4 or more. By default a model's own rule, or 0.5. Several are the "
        "tiers at which you act, such as 0.5,0.9 for review and removal.",
        has_commas=True,
        python_type="float or str, or several",
        belongs_to=(f"{prefix}score", prefix.removesuffix("-") if prefix != "--" else "--model"),
        replaces=replaces,
    )


def _flagged_classes(flag: str, whose: str) -> Option:
    about = f"The classes that mean flagged, {whose}."
    return Option(
        f"{flag} CLASS", about, _MODELS, repeats=True, python_type="label or list of labels"
    )


def training_model(about: str, default: str | None = None) -> Option:
    """A model to train, where other commands' `--model` is one that is trained already."""
    return Option("--model SPEC", about, default=default, is_shared=False, needs_consent=True)


Json = Annotated[Path | None, Option("--json FILE", "Also write the result as JSON.")]
Html = Annotated[Path | None, Option("--html FILE", "Also write a self-contained HTML report.")]
REPORT_FILES = {"json": Json, "html": Html}
OutFile = Annotated[
    str | Path | None,
    Option(
        "--out FILE",
        "The file to write, in the format of its extension.",
        python_help="Without it, the rows are kept in memory.",
        is_required_as_flag=True,
    ),
]
OutFolder = Annotated[
    str | Path | None,
    Option("--out DIR", "The folder to write. It is checked first.", is_required_as_flag=True),
]
ResumedFolder = Annotated[
    str | Path,
    Option(
        "--out DIR",
        "The folder to write. It keeps finished work, so a run that was stopped, or that gains "
        "settings, resumes from there.",
        is_required_as_flag=True,
    ),
]
Ray = Annotated[
    str | None,
    Option(
        "--ray ADDRESS",
        'Share out the work with Ray: "local" starts it here, and an address joins a cluster.',
        needs_consent=True,
    ),
]
Decisions = Annotated[
    Any,
    Option(
        "--pred COL",
        "The classifier's predicted labels.",
        replaces=("--score", "--model", "--threshold", "--policy"),
    ),
]
ModelArgument = Annotated[Any, _model("REF", "The model.", is_required=True)]
ModelPositive = Annotated[Any, _flagged_classes("--model-positive", "in an external model")]


class CallOptions(TypedDict, total=False):
    trust: Annotated[
        bool,
        Option(
            "--trust",
            "Allow a pickle, custom types in a skops file, or a saved repair of such a model or "
            "of a `python:` one. Loading those can run any code.",
            _MODELS,
            default=False,
            needs_consent=True,
        ),
    ]
    max_calls: Annotated[
        int | None, Option("--max-calls N", "The most requests to make to hosted models.", _MODELS)
    ]
    refresh: Annotated[
        bool,
        Option(
            "--refresh", "Ask a hosted model again, whatever is cached.", _MODELS, default=False
        ),
    ]


class ModelOptions(CallOptions, total=False):
    """For every command that runs a model on rows."""

    model_positive: ModelPositive


class ClassifierOptions(ModelOptions, total=False):
    scores: Annotated[
        Any,
        Option(
            "--score COL",
            "The classifier's scores, on any scale, where higher means flagged. Beside a --model "
            "that was repaired from scores, they are the scores that it corrects.",
            replaces=("--pred", "--model", "--policy"),
        ),
    ]
    model: Annotated[Any, _model("--model REF", "A classifier to run on the texts.", ("--pred",))]
    threshold: Annotated[Any, _threshold("--threshold", "A score above this is flagged.")]


class LimitOptions(TypedDict, total=False):
    recall_budget: Annotated[
        float,
        Option(
            "--recall-budget SHARE",
            "How far overall recall may fall, as a share of the old model's.",
            _LIMITS,
            default=0.05,
        ),
    ]
    group_recall_budget: Annotated[
        float,
        Option(
            "--group-recall-budget SHARE",
            "How far a group's or a class's recall may fall, as a share of the old model's.",
            _LIMITS,
            default=0.1,
        ),
    ]


def _policies(form: str, about: str) -> Option:
    return Option(
        f"--policy {form}",
        f"Several policies in one pass, in place of --label. LABEL is a column of labels. {about} "
        "@X is a threshold, and @0.5@0.9 are two tiers.",
        COLUMNS,
        repeats=True,
        python_type="str, list of str or dict",
        python_help=f'Each is "{form}", or a dict\'s entry from LABEL to the rest.',
        replaces=("--label", "--pred", "--score", *(f"--{s}-{k}" for s in _SIDES for k in _KINDS)),
    )


class AuditOptions(
    ClassifierOptions, RowOptions, LanguageOptions, ProxyOptions, TimeOptions, total=False
):
    texts: Texts
    policies: Annotated[
        Any,
        _policies(
            "LABEL=OUTPUT[@X]", "OUTPUT is a column of scores, or a category of the --model."
        ),
    ]
    unlabelled: Annotated[
        bool,
        Option(
            "--unlabelled",
            "Read no labels, and give flag rates alone. It is needed only if a column looks like "
            "labels and holds none.",
            COLUMNS,
            default=False,
            replaces=("--label", "--label-threshold", "--votes", "--partly-labelled"),
        ),
    ]
    swap: Annotated[
        bool,
        Option(
            "--swap",
            "Swap other communities into the texts that name one, and measure how the decisions "
            "of the --model change. It needs no labels or groups.",
            default=False,
        ),
    ]
    swap_texts: Annotated[
        int | None,
        Option(
            "--swap-texts N",
            "The most texts to swap, by default 1,000. The model scores 12 to 18 versions of each.",
        ),
    ]
    why: Annotated[
        bool,
        Option("--why", "Look in the texts for the causes of false positives.", default=True),
    ]
    ray: Ray


Csv = Annotated[
    Path | None,
    Option("--csv FILE", "Also write each language's rates or, without --language, each group's."),
]
AUDIT = Interface(
    "audit",
    AuditOptions,
    REPORT_FILES | {"csv": Csv},
    y_true=Labels,
    y_pred=Decisions,
    groups=Groups,
)


def _gate_decisions(side: str) -> Option:
    others = (f"--{side}", f"--{side}-score", f"--{side}-threshold", "--policy")
    return Option(f"--{side}-pred COL", f"The {_SIDES[side]} model's predictions.", replaces=others)


def _gate_scores(side: str) -> Option:
    return Option(
        f"--{side}-score COL",
        f"The {_SIDES[side]} model's scores, on any scale. A model that was repaired from scores "
        "corrects those of its own side or, if that has none, of the other.",
        replaces=(f"--{side}", f"--{side}-pred", "--policy"),
    )


def _gate_model(side: str) -> Option:
    others = (f"--{side}-pred", f"--{side}-score")
    return _model(f"--{side} REF", f"The {_SIDES[side]} model, to run on the texts.", others)


def _gate_threshold(side: str) -> Option:
    about = f"The {_SIDES[side]} model flags a score above this."
    return _threshold(f"--{side}-threshold", about, ("--match",) * (side == "after"))


BeforeDecisions = Annotated[Any, _gate_decisions("before")]
AfterDecisions = Annotated[Any, _gate_decisions("after")]


class SideOptions(ModelOptions, total=False):
    """For every command that takes an old classifier and a new one."""

    before_model: Annotated[Any, _gate_model("before")]
    after_model: Annotated[Any, _gate_model("after")]
    before_scores: Annotated[Any, _gate_scores("before")]
    after_scores: Annotated[Any, _gate_scores("after")]
    before_threshold: Annotated[Any, _gate_threshold("before")]
    after_threshold: Annotated[Any, _gate_threshold("after")]
    before_positive: Annotated[Any, _flagged_classes("--before-positive", "in the old model only")]
    after_positive: Annotated[Any, _flagged_classes("--after-positive", "in the new model only")]


class GateOptions(SideOptions, RowOptions, ProxyOptions, LimitOptions, total=False):
    texts: Texts
    match: Annotated[
        str | None,
        Option(
            "--match recall|flag-rate",
            "Find the --after-threshold that gives the old model's rate on all rows together.",
            replaces=("--after-threshold",),
        ),
    ]
    unlabelled: Annotated[
        bool,
        Option(
            "--unlabelled",
            "Read no labels, and show what would change. The gate is then undecided, unless no "
            "decision changed.",
            default=False,
        ),
    ]
    policies: Annotated[
        Any,
        _policies(
            "LABEL=OLD[@X],NEW[@X]",
            "OLD and NEW are each a column of scores, or a category of that side's model. One "
            "can serve both sides.",
        ),
    ]
    tolerance: Annotated[
        float,
        Option(
            "--tolerance SHARE",
            "To pass, the rows must rule out a rise this large in the false positive rate of all "
            "rows, and one 2.5 times as large in each large group.",
            _LIMITS,
            default=0.02,
        ),
    ]
    max_gap: Annotated[
        float | None, Option("--max-gap SHARE", "Also fail if the new gap is above this.", _LIMITS)
    ]
    max_fpr: Annotated[
        float | None,
        Option("--max-fpr SHARE", "Also fail if a group's new FPR is above this.", _LIMITS),
    ]


GATE = Interface(
    "gate",
    GateOptions,
    REPORT_FILES,
    y_true=Labels,
    before=BeforeDecisions,
    after=AfterDecisions,
    groups=Groups,
)


class HandoutOptions(TypedDict, total=False):
    sheets: Annotated[
        int | None,
        Option(
            "--sheets K",
            "Also write the rows that need a label to K blind sheets, STEM-1.xlsx to STEM-K.xlsx, "
            "beside --out. `merge` takes them back.",
            _REVIEWERS,
        ),
    ]
    overlap: Annotated[
        float,
        Option(
            "--overlap SHARE",
            "The share of those rows that go on two sheets, to measure the reviewers' agreement.",
            _REVIEWERS,
            default=0,
        ),
    ]
    label_studio: Annotated[
        bool,
        Option(
            "--label-studio",
            "Also write them as blind tasks for Label Studio, STEM-tasks.json, with the labelling "
            "config STEM-config.xml.",
            _REVIEWERS,
            default=False,
        ),
    ]


class SampleOptions(
    ClassifierOptions, SideOptions, GroupOptions, ProxyOptions, HandoutOptions, total=False
):
    size: Required[Annotated[int, Option("--size N", "How many rows to pick, or to add.")]]
    out: OutFile
    add_to: Annotated[
        Any,
        Option(
            "--add-to FILE",
            "An earlier sample of this log. All its rows and labels are kept, and the weights are "
            "then right for the old and the new rows together.",
            python_type="path or data frame",
            is_shared=False,
        ),
    ]
    before: BeforeDecisions
    after: AfterDecisions
    texts: Texts
    positive: Positive
    negative: Negative
    missing: Missing
    favour: Annotated[
        str, Option("--favour fpr|recall|both", "The rate to make most exact.", default="fpr")
    ]
    seed: Seed


SAMPLE = Interface("sample", SampleOptions, y_pred=Decisions, groups=Groups)


class MergeOptions(FileOptions, total=False):
    out: OutFile
    texts: Annotated[
        str | None,
        Option(
            "--text NAME",
            "The sample's column of texts. By default the one that the sheets show.",
            COLUMNS,
        ),
    ]
    labels: Annotated[
        str | None,
        Option(
            "--label NAME",
            'The column in which a reviewer answered, on any sheet where that is not "label".',
            COLUMNS,
            is_shared=False,
        ),
    ]
    positive: Positive
    negative: Negative
    missing: Missing


Sample = Annotated[
    Any,
    Option(
        "SAMPLE",
        "The file that `sample` wrote beside the sheets, or one that `merge` wrote.",
        python_type="path or data frame",
        is_required=True,
    ),
]
Sheets = Annotated[
    Any,
    Option(
        "SHEET...",
        "Reviewers' and adjudicators' sheets, in any format, or Label Studio's JSON, JSON-MIN or "
        "CSV exports. Each may be a folder or a glob.",
        repeats=True,
        python_type="path or data frame, or a list of them",
        is_required=True,
    ),
]
MERGE = Interface("merge", MergeOptions, REPORT_FILES, sample=Sample, sheets=Sheets)

LABELLED_TEXTS = {"texts": Texts, "labels": Labels, "groups": Groups}
Folds = Annotated[
    int | None,
    Option(
        "--folds K",
        "Judge on every row in turn, each time by a model that was fitted without its fold.",
        SPLIT,
        replaces=("--test", "--split", "--runs"),
    ),
]


class RepairOptions(ClassifierOptions, HeldOutOptions, LimitOptions, total=False):
    out: OutFolder
    only_unflag: Annotated[
        bool,
        Option(
            "--only-unflag",
            "Never flag what your model does not. No false positive rate can then rise, on any "
            "traffic, and only flagged rows need labels.",
            default=False,
        ),
    ]
    features: Annotated[
        str | None,
        Option(
            "--features SPEC",
            "What the correction reads: `ngrams`, or `hf:NAME` to let a frozen encoder match "
            "words by their meaning too. By default n-grams, or an `hf:` classifier's own last "
            "layer.",
            needs_consent=True,
        ),
    ]
    folds: Folds
    seed: Seed


REPAIR = Interface("repair", RepairOptions, **LABELLED_TEXTS)


class TrainingOptions(SplitOptions, total=False):
    model: Annotated[
        Any,
        training_model(
            "What to train: `linear`, `mlp`, `lstm`, `hf:NAME` or `python:module:attribute`, then "
            "any `,key=value`. By default the method's own, which is mostly `linear`. In Python, "
            "also a scikit-learn pipeline that takes raw texts."
        ),
    ]
    seed: Seed


class MethodOptions(TrainingOptions, LimitOptions, total=False):
    budget: Annotated[
        int | None,
        Option(
            "--budget N",
            "The most fits that `auto` may make. By default 4 for a neural model, and else no cap.",
        ),
    ]


class DebiasOptions(MethodOptions, total=False):
    out: OutFolder
    method: Annotated[
        Any,
        Option(
            "--method SPEC",
            "A method's name, then any `,key=value`.",
            default="auto",
            python_type="str or Method",
            needs_consent=True,
        ),
    ]
    features: Annotated[
        str | None,
        Option(
            "--features SPEC",
            "`hf:NAME` adds a frozen encoder's embeddings to the n-grams of the `linear` model.",
            needs_consent=True,
        ),
    ]
    folds: Folds


DEBIAS = Interface("debias", DebiasOptions, **LABELLED_TEXTS)


class RunOptions(TypedDict, total=False):
    """For every command that repeats an experiment."""

    out: Required[ResumedFolder]
    runs: Annotated[
        int,
        Option(
            "--runs N",
            "How many runs. Each has its own split, with a seed one higher than the last.",
            default=10,
            replaces=("--folds", "--seeds"),
        ),
    ]
    folds: Folds
    seeds: Annotated[
        int,
        Option(
            "--seeds N",
            "With --folds: train each fold this many times. The figures are then means over the "
            "seeds, and allow for the luck of training. Choose the number beforehand.",
            default=1,
        ),
    ]
    jobs: Annotated[
        int | None,
        Option("--jobs N", "How many processes. By default one a core, or 1 for an `hf:` model."),
    ]
    ray: Ray


class CompareOptions(RunOptions, MethodOptions, total=False):
    methods: Required[
        Annotated[
            Any,
            Option(
                "--method SPEC...",
                "The methods to compare. The controls that bear on them are added.",
                repeats=True,
                needs_consent=True,
            ),
        ]
    ]


# A flag takes one value, so the rest of `--method a b c` arrives beside DATA.
_DATA_AND_METHODS = {"data": Annotated[Any, replace(Option.of(Data), repeats=True)]}
COMPARE = Interface("compare", CompareOptions, _DATA_AND_METHODS, **LABELLED_TEXTS)


class PredictOptions(ModelOptions, TableOptions, total=False):
    out: OutFile
    scores: Annotated[
        Any,
        Option("--score COL", "For a model that was repaired from scores: the scores to correct."),
    ]
    ray: Ray


PREDICT = Interface("predict", PredictOptions, model=ModelArgument, texts=Texts)


class GroupsOptions(GroupOptions, total=False):
    out: OutFile


GROUPS = Interface("groups", GroupsOptions, texts=Texts, groups=Groups)


class LoadOptions(CallOptions, total=False):
    positive: ModelPositive


LOAD = Interface("load", LoadOptions, reference=ModelArgument)


class ExplainOptions(LoadOptions, SettingsOptions, total=False):
    terms: Annotated[
        str | Path | None,
        Option("--terms FILE", "Your own list of sensitive words.", is_shared=False),
    ]
    score: Annotated[
        float | None,
        Option(
            "--score X",
            "For a model that was repaired from scores: the score to correct, for this text.",
            is_shared=False,
        ),
    ]


Text = Annotated[
    str,
    Option("TEXT", "The text to explain. On the command line, `-` reads stdin.", is_required=True),
]
EXPLAIN = Interface("explain", ExplainOptions, REPORT_FILES, model=ModelArgument, text=Text)


class ServeOptions(LoadOptions, SettingsOptions, total=False):
    host: Annotated[
        str,
        Option(
            "--host ADDRESS", "The address to listen on.", default="127.0.0.1", needs_consent=True
        ),
    ]
    port: Annotated[int, Option("--port N", "The port. 0 takes any free one.", default=8000)]
    stuck_after: Annotated[
        float,
        Option(
            "--stuck-after SECONDS",
            "/health fails while a model call has run longer than this.",
            default=30,
        ),
    ]


SERVE = Interface("serve", ServeOptions, model=ModelArgument)


class DemoOptions(SettingsOptions, total=False):
    out: Annotated[
        Path,
        Option("--out DIR", "The folder to write.", default=Path("evenhand-demo"), is_shared=False),
    ]


DEMO = Interface("demo", DemoOptions)
