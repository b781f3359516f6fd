"""What a preset of `reproduce` is asked to run, and the report that it gives."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name

from evenhand.data.dataset import Dataset
from evenhand.data.splits import sampled_rows
from evenhand.errors import InputError, listing
from evenhand.extras import require_neural
from evenhand.io.files import locked_folder, staged_folder, write_json, write_text
from evenhand.methods.registry import CONTROLS
from evenhand.report.document import FULL_ROWS, Figure, Finding, Report, ReportTable, Section
from evenhand.report.html import render_html
from evenhand.report.markdown import render_markdown
from evenhand.scan.experiment import ExperimentData
from evenhand.specs import Spec
from evenhand.workflows.compare.run import compare
from evenhand.workflows.compare.summary import Comparison

PRESETS = {
    **dict.fromkeys(("datasets", "mlp", "mlm", "viability", "sensitivity"), "obfuscation.presets"),
    **dict.fromkeys(("bios", "jigsaw"), "rationales.presets"),
    "bold": "generation.preset",
}
"""The module that holds each preset, as a function of the same name."""

Settings = Mapping[str, Mapping[str, str]]
"""Options, by the name of the model, method or guide that they are for."""


@dataclass(frozen=True)
class Request:
    out: Path
    datasets: Sequence[str] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    """The datasets that users bring, by name."""
    classifiers: Sequence[str] = ()
    rows: Sequence[str] = ()
    methods: Sequence[str] = ()
    """More methods, to run beside the paper's."""
    options: Sequence[str] = ()
    """Specs whose options go to the model, method or guide of that name."""
    quick: bool = False
    runs: int = 10
    seed: int = 0
    jobs: int | None = None
    folds: int | None = None
    seeds: int = 1
    limit: int | None = None
    """The size of a random sample of each dataset. None is all of its rows."""
    controls: Sequence[str] = ()
    """The only controls to run. None named means all that bear on the methods."""

    def compare(
        self, experiment: ExperimentData, model: str, methods: Sequence[str], folder: Path
    ) -> Comparison:
        """Compare the preset's methods, and any that the user added."""
        return compare(
            experiment,
            model,
            [*methods, *self.methods],
            folder,
            runs=self.runs,
            seed=self.seed,
            jobs=self.jobs,
            folds=self.folds,
            seeds=self.seeds,
            controls=chosen(self.controls, CONTROLS, "--control"),
        )

    def refuse(self, preset: str, *flags: str) -> None:
        """A flag that a preset has no use for must not seem to have had an effect."""
        given = {
            "--classifier": self.classifiers,
            "--row": self.rows,
            "--method": self.methods,
            "--control": self.controls,
            "--folds": self.folds is not None,
            "--seeds": self.seeds != 1,
            "--limit": self.limit is not None,
        }
        if unused := [flag for flag in flags if given[flag]]:
            raise InputError(f"The preset {preset} has no use for {unused[0]}. Leave it out.")

    def sampled(self, data: Dataset) -> Dataset:
        return data.take(sampled_rows(len(data), self.limit, self.seed))

    def settings(self, quick: Settings, targets: Collection[str]) -> Settings:
        """The user's options, on top of the `quick` ones if those were asked for."""
        merged = {name: dict(quick.get(name, {}) if self.quick else {}) for name in targets}
        for spec in map(Spec.parse, self.options):
            if spec.name not in merged or not spec.options:
                raise InputError(
                    f'Cannot use --set "{spec}". Write NAME,key=value, where NAME is one of: '
                    f"{listing(targets, len(targets))}."
                )
            merged[spec.name] |= spec.options
        return merged


def chosen(wanted: Sequence[str], offered: Collection[str], flag: str) -> list[str]:
    """The wanted names, in the order offered. None wanted means all."""
    names = {name.strip().lower() for name in wanted}
    if unknown := sorted(names - set(offered)):
        raise InputError(
            f'{flag} cannot be "{unknown[0]}" here. Pass one of: {listing(offered, len(offered))}.'
        )
    return [name for name in offered if name in names or not names]


def beside_the_paper(
    title: str,
    columns: Sequence[str],
    rows: Iterable[tuple[str, list[tuple[str, str]]]],
    note: str = "",
) -> ReportTable:
    """A table in which each of our figures is followed by the paper's."""
    header = ["Row", *(each for name in columns for each in (name, f"{name}, paper"))]
    cells = [[name, *chain.from_iterable(pairs)] for name, pairs in rows]
    return ReportTable(title, header, cells, note)


def preset_report(
    title: str,
    paragraphs: Sequence[str],
    tables: Sequence[ReportTable | None],
    warnings: Sequence[str] = (),
    figures: Sequence[Figure] = (),
    *,
    finding: Finding,
) -> Report:
    section = Section("", paragraphs, figures, tables, max_open_rows=FULL_ROWS)
    return Report(title, sections=[section], finding=finding, warnings=warnings)


def run_preset(name: str, request: Request) -> Report:
    """Run it, and write files that are named for it, so that presets can share a folder."""
    if name not in PRESETS:
        raise InputError(f'There is no preset "{name}". The presets are: {listing(PRESETS, 30)}.')
    if name == "bold":
        require_neural("The preset bold")
    with locked_folder(request.out):
        report: Report = resolve_name(f"evenhand.papers.{PRESETS[name]}:{name}")(request)
        tables = [asdict(table) for section in report.body for table in section.filled_tables]
        with staged_folder(request.out) as draft:
            write_text(draft / f"{name}.html", render_html(report))
            write_text(draft / f"{name}.md", render_markdown(report))
            write_json(draft / f"{name}.json", {"schema": 1, "tables": tables})
    return report
