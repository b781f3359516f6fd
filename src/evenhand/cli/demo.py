"""evenhand demo"""

from pathlib import Path

from evenhand.cli import options as o
from evenhand.cli.console import say, show


def demo(out: o.OutFolder = Path("evenhand-demo")) -> None:
    """Audit and debias a classifier on a synthetic forum, offline and in seconds."""
    from rich.text import Text

    from evenhand.reports.html import debias_page
    from evenhand.reports.terminal import debias_view
    from evenhand.workflows.demo import NOTICE, SAMPLE, run_demo
    from evenhand.workflows.run_folder import run_folder, write_run

    with run_folder(out) as draft:
        run = run_demo(draft)
        write_run(run, debias_page(run), draft)
    show(Text(f"{NOTICE}\n"))
    show(debias_view(run))
    say(f"The report is {out / 'report.html'}. To run the same steps yourself:")
    say(f"  evenhand debias {out / SAMPLE} --group community --out run")
    say(f"  evenhand audit {out / 'test.jsonl'} --group group --model {out / 'baseline'}")
