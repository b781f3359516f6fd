"""The preset for the rationale paper's generation table."""

from typing import TYPE_CHECKING

from evenhand.models.extras import require_neural
from evenhand.reports.formats import UNDEFINED
from evenhand.reports.reproduction.document import Document
from evenhand.reports.sheets import Sheet
from evenhand.workflows.reproduce.request import Request

if TYPE_CHECKING:
    from evenhand.workflows.generation.evaluation import Evaluation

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
    require_neural("The preset bold")
    from evenhand.reports.generation.page import save_evaluation
    from evenhand.reports.generation.tables import changes_sheet, generation_finding, measures_sheet
    from evenhand.workflows.reproduce.bold import bold_evaluation

    evaluation, folder = bold_evaluation(request)
    save_evaluation(evaluation, folder)
    sheets = [_beside_the_paper(evaluation), measures_sheet(evaluation), changes_sheet(evaluation)]
    paragraphs = [_SOURCE, generation_finding(evaluation).sentence]
    return Document("Generation on BOLD", paragraphs, sheets, warnings=evaluation.warnings)


def _beside_the_paper(evaluation: "Evaluation") -> Sheet:
    from evenhand.reports.generation.tables import TITLES

    rows = []
    for name in filter(evaluation.systems.__contains__, _PUBLISHED):
        ours = [evaluation.systems[name].measures[key] for key in _KEYS]
        cells = [
            (f"{own.value:.2f}" if own else UNDEFINED, f"{theirs:.2f}")
            for own, theirs in zip(ours, _PUBLISHED[name], strict=True)
        ]
        rows.append([TITLES[name], *(cell for pair in cells for cell in pair)])
    titles = "Perplexity", "BERTScore", "Race", "Selection"
    header = ["Row", *(each for title in titles for each in (title, f"{title}, paper"))]
    return Sheet("Ours beside the paper's", header, rows, _NOTE)
