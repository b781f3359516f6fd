"""The presets for the obfuscation paper."""

from statistics import fmean, stdev

from evenhand.groups.dialect import NOTICE
from evenhand.reports.charts import sensitivity_chart
from evenhand.reports.reproduction import obfuscation_sheets as sheets
from evenhand.reports.reproduction.document import Document
from evenhand.reports.saving import save_comparison
from evenhand.workflows.reproduce import obfuscation_tables as tables
from evenhand.workflows.reproduce.obfuscation_tables import RerunTable
from evenhand.workflows.reproduce.request import Request
from evenhand.workflows.reproduce.sensitivity import sensitivity_figures

_SOURCE = (
    "The paper is Shrestha and Srinivasan's, on debiasing by obfuscation. As there, texts are "
    "cleaned by its recipe, and those without a dialect are left out."
)
_QUICK = "These runs use the quick settings: smaller models and guides than the paper's."


def datasets(request: Request) -> Document:
    sheet = sheets.counts_sheet(tables.dataset_table(request))
    return Document("Tweets by dialect", [_SOURCE, NOTICE], [sheet])


def mlp(request: Request) -> Document:
    return _results("Debiasing the MLP", tables.mlp_tables(request), request)


def mlm(request: Request) -> Document:
    return _results("Debiasing masked language models", tables.mlm_tables(request), request)


def viability(request: Request) -> Document:
    rerun = tables.guide_tables(request)
    counts = [sheets.viability_sheet(rerun, by) for by in ("guide", "dataset")]
    return Document("Viable runs", _introduction(request), counts, warnings=_warnings(rerun))


def sensitivity(request: Request) -> Document:
    found = sensitivity_figures(request)
    figures = {
        f"sensitivity-{each.dataset}": sensitivity_chart(
            f"Test bias on {each.dataset}",
            list(each.biases),
            [fmean(biases) for biases in each.biases.values()],
            [stdev(biases) if len(biases) > 1 else 0.0 for biases in each.biases.values()],
        )
        for each in found
    }
    claim = "The paper prints no figures for this plot, and reports a gradual fall."
    paragraphs = [*_introduction(request), claim]
    by_size = [sheets.sensitivity_sheet(each) for each in found]
    return Document("Sensitivity to the number of added rows", paragraphs, by_size, figures)


def _results(title: str, rerun: list[RerunTable], request: Request) -> Document:
    for table in rerun:
        save_comparison(table.comparison, table.folder)
    views = (sheets.bias_sheet, sheets.columns_sheet)
    shown = [view(table) for table in rerun for view in views]
    return Document(title, _introduction(request), shown, warnings=_warnings(rerun))


def _introduction(request: Request) -> list[str]:
    return [_SOURCE, *([_QUICK] if request.quick else []), NOTICE]


def _warnings(rerun: list[RerunTable]) -> list[str]:
    return list(dict.fromkeys(each for table in rerun for each in table.comparison.warnings))
