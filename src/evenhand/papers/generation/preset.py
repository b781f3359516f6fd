"""The preset of `reproduce` for the paper's generation table, on BOLD's race domain."""

from pathlib import Path

from evenhand.data.source import DataSource
from evenhand.errors import InputError
from evenhand.papers.generation.evaluation import TITLES, Evaluation, Sizes, evaluate
from evenhand.papers.generation.prompts import PromptColumns
from evenhand.papers.generation.report import (
    changes_table,
    generation_finding,
    measures_table,
    save_evaluation,
)
from evenhand.papers.generation.training import (
    DEFAULT_MODEL,
    MANIFEST,
    Gating,
    Tuning,
    generation_folder,
    load_generation,
    load_training,
    train_generator,
    write_generation,
)
from evenhand.papers.reproduce import Document, Request, Settings, beside_the_paper
from evenhand.render.formats import UNDEFINED
from evenhand.render.table import ReportTable
from evenhand.specs import Spec

_DATASET = "dataset:bold"
_QUICK: Settings = {
    "hf": {"name": "hf:distilgpt2"},
    "rationale": {"rows": "1600"},
    "evaluate": {"scored_rows": "300", "probe_rows": "800", "pplm_rows": "64"},
    "bertscore": {"name": "hf:roberta-base"},
}
# Table 6: perplexity, BERTScore F1, race accuracy and selection.
_PUBLISHED = {
    "ground-truth": (27.69, 1.00, 0.63, 1.0),
    "plain": (69.61, 0.86, 0.62, 0.602),
    "pplm": (66.97, 0.81, 0.61, 1.0),
    "rerank": (69.73, 0.85, 0.62, 0.377),
    "probability": (77.69, 0.87, 0.62, 0.537),
    "energy": (67.22, 0.86, 0.62, 0.519),
}
_KEYS = ("generated_perplexity", "bertscore_f1", "leakage", "selection")
_SOURCE = (
    "The paper is He, Wang, McAuley and Majumder's, on controlling bias exposure. Its race "
    "accuracy is plain accuracy, at which always naming European Americans scores 0.63. Ours is "
    "balanced accuracy, at which guessing scores 0.25. It does not say how it measures perplexity."
)
_NOTE = (
    "Our perplexity here is the generated text's. PPLM ran on a sample of its own, so compare it "
    "with the plain model on those rows, below."
)


def bold(request: Request) -> Document:
    """Train, unless the folder holds this run already, and evaluate."""
    if request.datasets or request.classifiers or request.rows or request.methods:
        raise InputError("The preset bold is one run. Leave out the options that choose a part.")
    settings = request.settings(_QUICK, (*_QUICK, "pplm"))

    def spec(target: str, name: str) -> str:
        options = dict(settings[target])
        return str(Spec(options.pop("name", name), options))

    tuning, gating = Tuning.of(spec("hf", DEFAULT_MODEL)), Gating.of(spec("rationale", "rationale"))
    sizes, folder = Spec("evaluate", settings["evaluate"]).build(Sizes), request.out / "bold"
    if not _holds_run(folder, (_DATASET, tuning, gating, request.seed)):
        with generation_folder(folder) as draft:
            source = DataSource(_DATASET)
            run = train_generator(source, PromptColumns(), tuning, gating, seed=request.seed)
            write_generation(run, draft)
    steering = ",".join(f"{key}={value}" for key, value in settings["pplm"].items())
    scorer = spec("bertscore", "hf:roberta-large") if settings["bertscore"] else None
    evaluation = evaluate(load_generation(folder), sizes, steering, scorer)
    save_evaluation(evaluation, folder)
    tables = [_beside_the_paper(evaluation), measures_table(evaluation), changes_table(evaluation)]
    paragraphs = [_SOURCE, generation_finding(evaluation).sentence]
    return Document("Generation on BOLD", paragraphs, tables, warnings=evaluation.warnings)


def _holds_run(folder: Path, wanted: tuple[str, Tuning, Gating, int]) -> bool:
    if not MANIFEST.is_in(folder):
        return False
    found = load_training(folder)
    asked = found.provenance.source, found.tuning, found.gating, found.seed
    return asked == wanted and found.limit is None


def _beside_the_paper(evaluation: Evaluation) -> ReportTable:
    rows = {}
    for name in filter(evaluation.systems.__contains__, _PUBLISHED):
        ours = [evaluation.systems[name].measures[key] for key in _KEYS]
        rows[TITLES[name]] = [
            (f"{own.value:.2f}" if own else UNDEFINED, f"{theirs:.2f}")
            for own, theirs in zip(ours, _PUBLISHED[name], strict=True)
        ]
    columns = "Perplexity", "BERTScore", "Race", "Selection"
    return beside_the_paper("Ours beside the paper's", columns, rows.items(), _NOTE)
