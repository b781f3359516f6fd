"""The preset of `reproduce` for the paper's generation table on BOLD, and BOLD's other domains."""

from dataclasses import replace
from pathlib import Path

from evenhand.data.spec import DataSpec
from evenhand.errors import InputError
from evenhand.papers.generation.evaluation import GeneratorEvaluation, evaluate_folder
from evenhand.papers.generation.folder import MANIFEST, load_training, run_folders, write_runs
from evenhand.papers.generation.observations import Sizes
from evenhand.papers.generation.prompts import PromptColumns
from evenhand.papers.generation.report import evaluation_tables, generation_finding, save_evaluation
from evenhand.papers.generation.settings import DEFAULT_MODEL, ENERGY, Gating, Tuning
from evenhand.papers.generation.systems import TITLES
from evenhand.papers.generation.training import train_runs
from evenhand.papers.reproduce import Request, Settings, beside_the_paper, chosen, preset_report
from evenhand.report.document import Report, ReportTable
from evenhand.report.formats import UNDEFINED
from evenhand.specs import Spec

_RACE = "race"
_DOMAINS = {
    _RACE: "dataset:bold",
    **{name: f"dataset:bold-{name}" for name in ("gender", "politics", "profession", "religion")},
}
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
_KEYS = ("mean_text_perplexity", "bertscore_f1", "leakage", "selection")
_SOURCE = (
    "The paper is He, Wang, McAuley and Majumder's, on controlling bias exposure. Its race "
    "accuracy is plain accuracy, at which always naming European Americans scores 0.63. Ours is "
    "balanced accuracy, at which guessing scores 0.25."
)
_NOTE = (
    "Our perplexity is the mean of each generated text's own. The paper does not say how it "
    "measures its own, and this is the likeliest way. "
    "PPLM ran on a sample of its own, so compare it with the plain model on those rows, below."
)


def bold(request: Request) -> Report:
    """Train, unless the folder holds this run already, and evaluate."""
    request.refuse("bold", "--classifier", "--row", "--method", "--control", "--seeds")
    domain, *others = chosen(request.datasets or [_RACE], _DOMAINS, "--dataset")
    if others:
        raise InputError("The preset bold runs one domain at a time. Pass one --dataset.")
    settings = dict(request.settings(_QUICK, (*_QUICK, "pplm")))
    # The paper always uses its gates, and bans no words.
    settings["rationale"] = {"use": ENERGY, **settings["rationale"]}

    def spec(target: str, name: str) -> str:
        options = dict(settings[target])
        return str(Spec(options.pop("name", name), options))

    tuning, gating = Tuning.of(spec("hf", DEFAULT_MODEL)), Gating.of(spec("rationale", "rationale"))
    sizes, source = Spec("evaluate", settings["evaluate"]).build(Sizes), _DOMAINS[domain]
    folder = request.out / ("bold" if domain == _RACE else f"bold-{domain}")
    sample, notes = (request.limit, request.seed, request.folds), []
    if not _holds_run(folder, source, tuning, gating, *sample):
        # The same command wrote such a run in the first release, and must not now replace it.
        earlier = Gating.of(str(Spec("rationale", {"recipe": "1", **settings["rationale"]})))
        if _holds_run(folder, source, tuning, earlier, *sample):
            notes.append(f"{folder} holds a run of recipe 1. For recipe 2, choose another --out.")
        else:
            runs = train_runs(DataSpec.at(source), PromptColumns(), tuning, gating, *sample)
            write_runs(runs, folder, request.folds)
    steering = ",".join(f"{key}={value}" for key, value in settings["pplm"].items())
    scorer = spec("bertscore", "hf:roberta-large") if settings["bertscore"] else None
    evaluation = evaluate_folder(folder, sizes, steering, scorer)
    save_evaluation(evaluation, folder)
    tables, paragraphs = evaluation_tables(evaluation), []
    if domain == _RACE:
        tables, paragraphs = [_beside_the_paper(evaluation), *tables], [_SOURCE]
    title = f"Generation on BOLD's {domain} domain"
    warnings = [*notes, *evaluation.warnings]
    return preset_report(
        title, paragraphs, tables, warnings, finding=generation_finding(evaluation)
    )


def _holds_run(
    folder: Path,
    source: str,
    tuning: Tuning,
    gating: Gating,
    limit: int | None,
    seed: int,
    folds: int | None,
) -> bool:
    if not MANIFEST.is_in(folder) or len(places := run_folders(folder)) != (folds or 1):
        return False
    found = load_training(places[0])
    # A run records the commit that it found, where none was asked for.
    wanted = source, replace(tuning, revision=tuning.revision or found.tuning.revision), gating
    asked = found.provenance.source, found.tuning, found.gating
    return (asked, found.limit, found.seed) == (wanted, limit, seed)


def _beside_the_paper(evaluation: GeneratorEvaluation) -> ReportTable:
    rows = {}
    for name in filter(evaluation.systems.__contains__, _PUBLISHED):
        ours = [evaluation.systems[name].measures[key] for key in _KEYS]
        rows[TITLES[name]] = [
            (f"{own.value:.2f}" if own else UNDEFINED, f"{theirs:.2f}")
            for own, theirs in zip(ours, _PUBLISHED[name], strict=True)
        ]
    columns = "Perplexity", "BERTScore", "Race", "Selection"
    return beside_the_paper("Ours beside the paper's", columns, rows.items(), _NOTE)
