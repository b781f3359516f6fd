"""`evenhand reproduce`. It imports its work as it runs, so that the CLI starts fast."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import options as o
from evenhand.cli.console import say, show, warn

_PRESETS = "datasets, mlp, mlm, viability, sensitivity, bios, jigsaw or bold."
_PART, _FILES = "Run a part (each is repeatable)", "Data that you bring"


def reproduce(
    name: Annotated[str, typer.Argument(metavar="NAME", help=_PRESETS)],
    out: Annotated[Path, o.option("DIR", "The folder to write. An earlier run there resumes.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="Use smaller models than the paper's, to suit a CPU.")
    ] = False,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME,key=value",
            help="Options for a model, method or guide, as in `mlp,vectors=FILE`. Repeatable.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None, o.option("SPEC", "Another method to run beside the rows. Repeatable.")
    ] = None,
    runs: o.Runs = 10,
    seed: Annotated[int, o.option("N", "The first run's seed.")] = 0,
    jobs: o.Jobs = None,
    ray: o.Ray = None,
    dataset: Annotated[list[str] | None, o.option("NAME", "Only this dataset.", _PART)] = None,
    classifier: Annotated[
        list[str] | None, o.option("NAME", "Only this classifier, such as `distilbert`.", _PART)
    ] = None,
    row: Annotated[
        list[str] | None, o.option("NAME", "Only this row, such as `obf-nuli`.", _PART)
    ] = None,
    founta: Annotated[Path | None, o.option("FILE", "Founta et al.'s tweets.", _FILES)] = None,
    bios: Annotated[Path | None, o.option("PATH", "Bias in Bios' files.", _FILES)] = None,
    jigsaw: Annotated[Path | None, o.option("FILE", "Jigsaw's train.csv.", _FILES)] = None,
) -> None:
    """Rerun a table or figure of the papers, and print ours beside theirs."""
    from rich.text import Text

    from evenhand.papers.reproduce import Request, run_preset
    from evenhand.render.terminal import table_view
    from evenhand.workflows.parallel import on_ray

    files = {"founta": founta, "bios": bios, "jigsaw": jigsaw}
    request = Request(
        out,
        datasets=dataset or (),
        files={name: path for name, path in files.items() if path},
        classifiers=classifier or (),
        rows=row or (),
        methods=method or (),
        options=options or (),
        quick=quick,
        runs=runs,
        seed=seed,
        jobs=jobs,
    )
    with on_ray(ray):
        document = run_preset(name, request)
    warn(document.warnings)
    for table in document.tables:
        show(table_view(table))
        show(Text())
    say(f"The report is {out / name}.html.")
