"""`evenhand reproduce`. It imports its work as it runs, so that the CLI starts fast."""

from pathlib import Path
from typing import Any

from evenhand.cli import options as o
from evenhand.cli.console import say, show, warn
from evenhand.cli.options import Argument, Option, command

_PRESETS = "datasets, mlp, mlm, viability, sensitivity, bios, jigsaw or bold."
_PART, _FILES = "Run a part (each is repeatable)", "Data that you bring"


@command(
    Argument("name", "NAME", _PRESETS),
    o.OUT_RESUMED,
    Option("--quick", None, "Use smaller models than the paper's, to suit a CPU.", is_flag=True),
    Option(
        "--set options",
        "NAME,key=value",
        "Options for a model, method or guide, as in `mlp,vectors=FILE`. Repeatable.",
        multiple=True,
    ),
    Option("--method methods", "SPEC", "Another method to run too. Repeatable.", multiple=True),
    o.RUNS,
    Option("--seed", "N", "The first run's seed.", default=0),
    o.JOBS,
    o.RAY,
    Option("--dataset datasets", "NAME", "Only this dataset.", _PART, multiple=True),
    Option("--classifier classifiers", "NAME", "Only this, such as `mlp`.", _PART, multiple=True),
    Option("--row rows", "NAME", "Only this row, such as `obf-nuli`.", _PART, multiple=True),
    Option("--founta", "FILE", "Founta et al.'s tweets.", _FILES, type=Path),
    Option("--bios", "PATH", "Bias in Bios' files.", _FILES, type=Path),
    Option("--jigsaw", "FILE", "Jigsaw's train.csv.", _FILES, type=Path),
)
def reproduce(name: str, out: Path, ray: str | None, **arguments: Any) -> None:
    """Rerun a table or figure of the papers, and print ours beside theirs."""
    from rich.text import Text

    from evenhand.papers.reproduce import Request, run_preset
    from evenhand.render.terminal import table_view
    from evenhand.workflows.parallel import on_ray

    files = {key: path for key in ("founta", "bios", "jigsaw") if (path := arguments.pop(key))}
    request = Request(out, files=files, **arguments)
    with on_ray(ray):
        document = run_preset(name, request)
    warn(document.warnings)
    for table in document.tables:
        show(table_view(table))
        show(Text())
    say(f"The report is {out / name}.html.")
