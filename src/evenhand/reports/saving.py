"""Results as folders of files."""

from pathlib import Path

from evenhand.data.writing import write_table
from evenhand.files import staged_folder, write_json, write_text
from evenhand.reports.html import comparison_page
from evenhand.reports.markdown import comparison_markdown
from evenhand.workflows.compare.results import results_frame, summary_frame
from evenhand.workflows.compare.summary import Comparison


def save_comparison(comparison: Comparison, folder: Path) -> list[str]:
    """Write the tables and reports beside the stored runs, and return any warnings."""
    with staged_folder(folder) as draft:
        warnings = write_table(results_frame(comparison), draft / "results.csv")
        warnings += write_table(summary_frame(comparison), draft / "summary.csv")
        write_json(draft / "summary.json", comparison.to_dict())
        write_text(draft / "report.md", comparison_markdown(comparison))
        write_text(draft / "report.html", comparison_page(comparison))
    return [warning.replace(str(draft), str(folder)) for warning in warnings]
