"""One generation run on BOLD's race domain."""

from pathlib import Path

from evenhand.errors import InputError
from evenhand.generation.settings import DEFAULT_MODEL, Gating, Tuning
from evenhand.specs import Spec
from evenhand.workflows.generation import folder as stored
from evenhand.workflows.generation.evaluation import Evaluation, Sizes, evaluate
from evenhand.workflows.generation.inputs import PromptColumns
from evenhand.workflows.generation.training import train_generator
from evenhand.workflows.reproduce.request import Request, Settings

_SOURCE = "dataset:bold"
_QUICK: Settings = {
    "hf": {"name": "hf:distilgpt2"},
    "rationale": {"rows": "1600"},
    "evaluate": {"scored_rows": "300", "probe_rows": "800", "pplm_rows": "64"},
    "bertscore": {"name": "hf:roberta-base"},
}


def bold_evaluation(request: Request) -> tuple[Evaluation, Path]:
    """Train, unless the folder holds this run already, and evaluate."""
    if request.datasets or request.classifiers or request.rows or request.methods:
        raise InputError("The preset bold is one run. Leave out the options that choose a part.")
    settings = request.settings(_QUICK, (*_QUICK, "pplm"))

    def spec(target: str, name: str) -> str:
        options = dict(settings[target])
        return str(Spec(options.pop("name", name), options))

    tuning, gating = Tuning.of(spec("hf", DEFAULT_MODEL)), Gating.of(spec("rationale", "rationale"))
    sizes, folder = Spec("evaluate", settings["evaluate"]).build(Sizes), request.out / "bold"
    if not _holds(folder, (_SOURCE, tuning, gating, request.seed)):
        with stored.generation_folder(folder) as draft:
            run = train_generator(_SOURCE, PromptColumns(), tuning, gating, seed=request.seed)
            stored.write_generation(run, draft)
    steering = ",".join(f"{key}={value}" for key, value in settings["pplm"].items())
    scorer = spec("bertscore", "hf:roberta-large") if settings["bertscore"] else None
    return evaluate(stored.load_generation(folder), sizes, steering, scorer), folder


def _holds(folder: Path, wanted: tuple[str, Tuning, Gating, int]) -> bool:
    if not (folder / stored.MANIFEST).is_file():
        return False
    found = stored.load_training(folder)
    asked = found.provenance.source, found.tuning, found.gating, found.seed
    return asked == wanted and found.limit is None
