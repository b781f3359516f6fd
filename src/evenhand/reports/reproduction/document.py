"""What a preset of `reproduce` gives."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from evenhand.files import staged_folder, write_json, write_text
from evenhand.reports.html import document_page
from evenhand.reports.markdown import sheet_markdown
from evenhand.reports.sheets import Sheet


@dataclass(frozen=True)
class Document:
    title: str
    paragraphs: Sequence[str]
    """Our own words, never the user's: they are not escaped in Markdown."""
    sheets: Sequence[Sheet]
    figures: Mapping[str, str] = field(default_factory=dict)
    """SVG, by file name without its extension."""
    warnings: Sequence[str] = ()

    def write(self, folder: Path, name: str) -> None:
        """Files are named for the preset, so that several presets can share a folder."""
        figures = list(self.figures.values())
        blocks = [f"# {self.title}\n", *(f"{paragraph}\n" for paragraph in self.paragraphs)]
        blocks += [sheet_markdown(sheet) for sheet in self.sheets]
        blocks += [f"![{stem}]({stem}.svg)\n" for stem in self.figures]
        tables = [asdict(sheet) for sheet in self.sheets]
        with staged_folder(folder) as draft:
            page = document_page(self.title, self.paragraphs, self.sheets, figures)
            write_text(draft / f"{name}.html", page)
            write_text(draft / f"{name}.md", "\n".join(blocks))
            write_json(draft / f"{name}.json", {"schema": 1, "tables": tables})
            for stem, figure in self.figures.items():
                write_text(draft / f"{stem}.svg", figure)
