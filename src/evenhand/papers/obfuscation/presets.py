"""The presets of `reproduce` for this paper, then the tables and the chart that they show."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Literal

import numpy as np
from markupsafe import Markup

from evenhand.data.groups.dialect import DIALECTS, NOTICE
from evenhand.errors import counted
from evenhand.io.files import write_text
from evenhand.papers.obfuscation import experiments
from evenhand.papers.obfuscation.experiments import ENCODERS, GUIDE_ROWS, RerunTable
from evenhand.papers.reproduce import Request, chosen, preset_report
from evenhand.report.charts import svg
from evenhand.report.charts.intervals import Bar, Row, interval_chart
from evenhand.report.document import Figure, Finding, Report, ReportTable
from evenhand.report.formats import UNDEFINED, percent, points, points_cell, yes_no
from evenhand.report.markup import element
from evenhand.workflows.compare.folder import BASELINE
from evenhand.workflows.compare.result import save_comparison
from evenhand.workflows.compare.summary import Change, MethodSummary
from evenhand.workflows.compare.tables import difference_cell, pooled_note, reference

_SOURCE = (
    "The paper is Shrestha and Srinivasan's, on debiasing by obfuscation. Texts are cleaned as "
    "in the paper, and those without a dialect are left out."
)
_QUICK = "These runs use the quick settings: smaller models and guides than the paper's."
_COLUMNS = {
    "fpr_majority": "FPR majority",
    "fpr_minority": "FPR minority",
    "fpr_all": "FPR all",
    "f1_majority": "Macro F1 majority",
    "f1_minority": "Macro F1 minority",
    "f1_all": "Macro F1 all",
}
_CHARTED = 5

# The sensitivity chart, in pixels.
_WIDTH, _TOP, _BOTTOM = 560, 73, 303
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"


def datasets(request: Request) -> Report:
    request.refuse("datasets", "--folds", "--seeds", "--control", "--limit")
    setup, rows, here, in_paper = experiments.Setup.of(request), [], 0, 0
    for dataset in setup.datasets:
        data = setup.tweets(dataset)
        toxic, harmless = experiments.DIALECT_COUNTS[dataset]
        for kind, theirs in (("toxic", toxic), ("harmless", harmless)):
            mask = data.is_positive == (kind == "toxic")
            abstained, *ours = np.bincount(data.groups.codes[mask] + 1, minlength=1 + len(DIALECTS))
            cells = [f"{own:,} ({other:,})" for own, other in zip(ours, theirs, strict=True)]
            rows.append([f"{dataset}, {kind}", *cells, f"{abstained:,}"])
            here, in_paper = here + sum(ours), in_paper + sum(theirs)
    header = ["Tweets", *DIALECTS, "No dialect"]
    table = ReportTable("Table 1", header, rows, "The paper's are in brackets.")
    answer = f"The same steps give {here:,} tweets a dialect, where the paper has {in_paper:,}."
    finding = Finding("The paper's data", "neutral", answer=answer)
    return preset_report("Tweets by dialect", [_SOURCE, NOTICE], [table], finding=finding)


def mlp(request: Request) -> Report:
    return _results("Debiasing the MLP", ["mlp"], request)


def mlm(request: Request) -> Report:
    return _results("Debiasing masked language models", list(ENCODERS), request)


def viability(request: Request) -> Report:
    """Counts over the obfuscation rows of every table."""
    rows = chosen(request.rows, GUIDE_ROWS, "--row")
    reruns = experiments.rerun_tables(replace(request, rows=rows), ["mlp", *ENCODERS])
    counts = [viability_table(reruns, by) for by in ("guide", "dataset")]
    return _report("Viable runs", reruns, counts, request)


def sensitivity(request: Request) -> Report:
    request.refuse("sensitivity", "--folds", "--seeds", "--control")
    found = experiments.sensitivity_figures(request)
    figures = []
    for dataset, by_size in found.items():
        drawing = sensitivity_chart(dataset, by_size)
        write_text(request.out / f"sensitivity-{dataset}.svg", svg.standalone(drawing))
        figures.append(Figure("", drawing))
    claim = (
        "The paper prints no figures for this plot, and reports a gradual fall. Each dataset's "
        "plot is in the file sensitivity-DATASET.svg."
    )
    tables = [sensitivity_table(dataset, by_size) for dataset, by_size in found.items()]
    title = "Sensitivity to the number of added rows"
    moves = (
        f"from {points(fmean(each[min(each)]))} to {points(fmean(each[max(each)]))} on {dataset}"
        for dataset, each in found.items()
    )
    finding = Finding(
        "Bias as rows are added",
        "neutral",
        answer=f"With all of the added rows, the bias in points goes {', and '.join(moves)}.",
        certainty="It is measured on one split and with one seed, so it could be chance.",
        chart=figures[0],
    )
    paragraphs = [*_introduction(request), claim]
    return preset_report(title, paragraphs, tables, figures=figures[1:], finding=finding)


def _results(title: str, classifiers: list[str], request: Request) -> Report:
    reruns = experiments.rerun_tables(request, classifiers)
    for rerun in reruns:
        save_comparison(rerun.comparison, rerun.folder)
    views = bias_table, pooled_bias_table, columns_table
    shown = [view(rerun) for rerun in reruns for view in views]
    return _report(title, reruns, shown, request)


def _report(
    title: str, reruns: list[RerunTable], tables: Sequence[ReportTable | None], request: Request
) -> Report:
    warnings = [*dict.fromkeys(each for rerun in reruns for each in rerun.comparison.warnings)]
    return preset_report(title, _introduction(request), tables, warnings, finding=_finding(reruns))


def _finding(reruns: list[RerunTable]) -> Finding:
    """How the rows that the paper also has fare here, by its rule and by evenhand's."""
    run = [(each, row) for each in reruns for row in each.rows if row in each.theirs.changes]
    run = [(each, row) for each, row in run if each.rows[row].runs]
    if not run:
        return Finding("No results", "neutral", answer="None of the paper's rows gave a result.")
    methods = [each.rows[row] for each, row in run]
    viable = sum(bool(method.viable) for method in methods)
    improved = sum(method.outcome == "improved" for method in methods)
    in_paper = sum(each.theirs.is_viable(row) for each, row in run)
    return Finding(
        f"{viable} of {counted(len(run), 'row')} viable",
        "neutral",
        answer="The paper calls a method viable if it lowers the bias at little cost. Of the rows "
        f"that were run again, that holds for {viable} here, and for {in_paper} in the paper.",
        certainty="That rule makes no allowance for chance. By evenhand's, which does, "
        f"{improved} of {len(run)} improved.",
        chart=_bias_chart(run),
    )


def _bias_chart(run: Sequence[tuple[RerunTable, str]]) -> Figure | None:
    rows = []
    for rerun, row in run[:_CHARTED]:
        if bias := rerun.rows[row].paper.get("bias"):
            bar = Bar("Change", bias.drawn, f"{points(bias.before)} → {points(bias.after)}")
            rows.append(Row(row, [bar], note=f"{rerun.classifier} on {rerun.dataset}"))
    title = "Change in the bias, in points"
    caption = f"The first {_CHARTED} of {len(run):,} rows." * (len(run) > _CHARTED)
    return interval_chart(title, rows, None, caption, svg.change_tick) if rows else None


def _introduction(request: Request) -> list[str]:
    return [_SOURCE, *([_QUICK] if request.quick else []), NOTICE]


def bias_table(rerun: RerunTable) -> ReportTable:
    rows, theirs = [], rerun.theirs
    for name, method in rerun.rows.items():
        change, viable = method.paper.get("bias"), yes_no(method.viable)
        if name in theirs.changes:
            viable += f" ({yes_no(theirs.is_viable(name))})"
        cells = [_beside(change, theirs.changes.get(name, {}).get("bias")), difference_cell(change)]
        recall = _beside(method.overall.get("recall"))
        rows.append([_title(name, method), *cells, recall, viable, method.outcome or "failed"])
    base = reference(rerun.comparison)
    bias = points(base.paper["bias"].before) if base and "bias" in base.paper else UNDEFINED
    note = (
        f"Means of {counted(base.runs if base else 0, 'run')}. The baseline's bias is {bias} "
        f"points (the paper's: {points(rerun.theirs.original['bias'])}). Percentages are changes "
        "from the baseline, and the paper's figures are in brackets. The change in points has its "
        "paired 95% interval."
    )
    header = ["Row", "Bias, %", "Bias, points", "Recall, %", "Viable", "Outcome"]
    return ReportTable(f"{rerun.classifier} on {rerun.dataset}: bias", header, rows, note)


def pooled_bias_table(rerun: RerunTable) -> ReportTable | None:
    """With folds, each row's bias less the baseline's, and less each control's."""
    if (pooled := rerun.comparison.pooled) is None:
        return None
    titles = {each.method: _title(name, each) for name, each in rerun.rows.items()}
    against = {name: each.against for name, each in pooled.methods.items() if name != BASELINE}
    references = list(dict.fromkeys(name for each in against.values() for name in each))
    rows = [
        [
            titles[method],
            *(
                points_cell(own[name].gap, signed=True) if name in own else ""
                for name in references
            ),
        ]
        for method, own in against.items()
    ]
    header = ["Row", *(f"Less {titles.get(name, 'the baseline')}" for name in references)]
    note = (
        f"The size of the bias in points, on the {counted(pooled.rows, 'test row')} of "
        f"{pooled.folds} folds. {pooled_note(pooled)}"
    )
    return ReportTable(f"{rerun.classifier} on {rerun.dataset}: pooled bias", header, rows, note)


def columns_table(rerun: RerunTable) -> ReportTable:
    theirs, base = rerun.theirs, reference(rerun.comparison)
    rows = []
    for name, method in rerun.rows.items():
        changes = theirs.changes.get(name, {})
        cells = [_beside(method.paper.get(column), changes.get(column)) for column in _COLUMNS]
        rows.append([_title(name, method), *cells])
    if base and base.paper:
        rates = (
            f"{percent(base.paper[column].before)} ({percent(theirs.original[column])})"
            for column in _COLUMNS
        )
        rows.insert(0, ["Baseline", *rates])
    note = "Below the baseline, changes from it in percent. The paper's figures are in brackets."
    title = f"{rerun.classifier} on {rerun.dataset}: FPR and macro F1"
    return ReportTable(title, ["Row", *_COLUMNS.values()], rows, note)


def viability_table(reruns: Sequence[RerunTable], by: Literal["guide", "dataset"]) -> ReportTable:
    cells: dict[str, list[tuple[RerunTable, str]]] = {}
    for rerun in reruns:
        for row in (name for name in GUIDE_ROWS if name in rerun.rows and rerun.rows[name].runs):
            cells.setdefault(row if by == "guide" else rerun.dataset, []).append((rerun, row))
    cells["All"] = [cell for same in cells.values() for cell in same]
    header = [by.capitalize(), "Viable", "Bias, %", "Improved"]
    header += ["Viable in the paper", "Bias in the paper, %"]
    note = (
        "Each count is of table rows that were run here, and of the same rows in the paper. "
        "The bias is the mean change over the viable rows."
    )
    rows = [[name, *_viability(same)] for name, same in cells.items()]
    return ReportTable(f"By {by}", header, rows, note)


def sensitivity_table(dataset: str, by_size: experiments.Biases) -> ReportTable:
    rows = [
        [
            f"{size:,}",
            f"{len(biases):,}",
            points(fmean(biases)),
            points(stdev(biases)) if len(biases) > 1 else UNDEFINED,
        ]
        for size, biases in by_size.items()
    ]
    header = ["Rows added", "Subsets", "Mean test bias", "Standard deviation"]
    return ReportTable(dataset, header, rows, "In points, on one split and with one seed.")


def _viability(cells: Sequence[tuple[RerunTable, str]]) -> list[str]:
    methods = [rerun.rows[row] for rerun, row in cells]
    ours = [method.paper["bias"].relative or 0.0 for method in methods if method.viable]
    theirs = [
        rerun.theirs.changes[row]["bias"] for rerun, row in cells if rerun.theirs.is_viable(row)
    ]
    improved = sum(method.outcome == "improved" for method in methods)

    def count_and_mean(changes: list[float]) -> list[str]:
        mean = points(fmean(changes), signed=True) if changes else UNDEFINED
        return [f"{len(changes)} of {len(cells)}", mean]

    return [*count_and_mean(ours), f"{improved} of {len(cells)}", *count_and_mean(theirs)]


def _title(name: str, method: MethodSummary) -> str:
    return f"{name.partition(',')[0]} (control)" if method.is_control else name


def _beside(ours: Change | None, theirs: float | None = None) -> str:
    relative = None if ours is None else ours.relative
    cell = UNDEFINED if relative is None else f"{100 * relative:+z.1f}"
    return cell if theirs is None else f"{cell} ({100 * theirs:+z.1f})"


def sensitivity_chart(dataset: str, by_size: experiments.Biases) -> Markup:
    """An SVG file of its own. It has a background, so it suits a light page or a dark one."""
    means = {size: mean for size, each in by_size.items() if math.isfinite(mean := fmean(each))}
    spreads = {size: stdev(by_size[size]) if len(by_size[size]) > 1 else 0.0 for size in means}
    band = [(size, means[size] + spreads[size]) for size in means]
    band += [(size, means[size] - spreads[size]) for size in reversed(means)]
    across = svg.Scale.around([0, *by_size], least_span=5)
    up = svg.Scale.around([0, *(y for _, y in band)])
    x = svg.Axis("Obfuscated rows added", across, "{:,.0f}".format)
    y = svg.Axis("Mean test bias in points, ±1 SD", up, svg.points_tick)
    plane, title = svg.Plane(x, y, top=_TOP, bottom=_BOTTOM), f"Test bias on {dataset}"
    parts = [
        element("title", title),
        element("rect", width="100%", height="100%", rx=8, fill=svg.PAPER, stroke=svg.GRID),
        svg.label(plane.left, 28, title, "start", fill=svg.INK, font_size=15, font_weight=600),
        plane.axes(),
        plane.area(band, svg.PRIMARY.colour),
    ]
    if 0 in means:
        right, height = plane.place((across.high, means[0]))
        parts.append(plane.path([(0, means[0]), (across.high, means[0])], svg.NEUTRAL))
        parts.append(svg.label(right, height - 6, "Baseline", "end", dx=-4))
    parts.append(plane.path(means.items(), svg.PRIMARY))
    for added, mean in means.items():
        style = svg.PRIMARY if added else svg.NEUTRAL
        parts.append(plane.mark((added, mean), style, f"{added:,} rows: {points(mean)}"))
    size = {"width": _WIDTH, "height": plane.height + 10}
    namespace = "http://www.w3.org/2000/svg"
    return element("svg", *parts, xmlns=namespace, **size, role="img", font_family=_FONT)
