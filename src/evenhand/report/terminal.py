"""A Report in the terminal. A table fits the width without cutting a figure short."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from evenhand.report.document import Finding, Quote, Report, ReportTable, Section, split_figure
from evenhand.report.text import one_line, printable

_GUTTER = 2
_MIN_TEXT_WIDTH = 14
_RULED_HEADER = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
_WIDTH = 80
_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "neutral": "bold"}
_SPAN_STYLES = {
    "used": "bold blue",
    "dropped": "red strike",
    "needed": "bold black on yellow",
    "for": "red underline",
    "against": "blue italic",
    "identity": "reverse",
    "for identity": "red underline reverse",
    "against identity": "blue italic reverse",
    "removed": "red strike",
    "added": "underline",
    "skipped": "dim",
}
Block = Sequence[RenderableType]
"""Lines that stand together, between blank ones."""


def render_terminal(report: Report) -> RenderableType:
    """It leaves out the charts, and the warnings, which a command prints to stderr.

    A reader sees the end of the output first, so the finding comes after the last table.
    """
    body, finding = report.body, report.finding
    end = max((at + 1 for at, each in enumerate(body) if each.filled_tables), default=0)
    blocks = [
        _lines([report.notice], "bold yellow"),
        [] if finding else _lines([report.subtitle], "bold"),
        *(block for section in body[:end] for block in _section(section)),
        _finding(finding) if finding else [],
        *(block for section in body[end:] for block in _section(section)),
        [_steps_view(report.next_steps)] if report.next_steps else [],
    ]
    parts = [part for block in blocks if block for part in (Text(), *block)]
    return Group(*parts[1:])


def _lines(texts: Iterable[str], style: str = "") -> Block:
    return [Text(printable(text), style) for text in texts if text]


def _finding(finding: Finding) -> Block:
    sentence = Text(printable(finding.sentence))
    sentence.stylize(_STYLES[finding.tone], 0, len(finding.label))
    facts = [(f"{name}:", text) for name, text in finding.facts]
    return [
        sentence,
        *([_Hanging(facts)] if facts else []),
        *_lines([finding.statement]),
        *_lines(f"- {each}" for each in finding.reasons if not finding.clause),
    ]


def _section(section: Section) -> Iterator[Block]:
    heading = section.plain_heading
    yield [
        *_lines([heading], "bold"),
        *_lines([*section.paragraphs, *(f"- {item}" for item in section.items)]),
    ]
    for table in section.filled_tables:
        yield [TableView(replace(table, title="") if table.title == heading else table)]
    if section.quotes and section.folds_quotes:
        yield _lines(["Examples, which may be offensive:"])
    yield from map(_quote, section.quotes)


def _quote(quote: Quote) -> Block:
    spans = ((one_line(span), _SPAN_STYLES.get(kind, "")) for kind, span in quote.spans)
    return [
        *_lines(["; ".join(quote.facts)], "dim"),
        Text.assemble(*spans),
        *_lines(f"{name}: {one_line(text)}" for name, text in quote.beside),
    ]


@dataclass(frozen=True)
class _Column:
    title: str
    cells: Sequence[str]
    width: int
    least_width: int
    """Words and names may wrap down to this. Figures may not."""
    is_figures: bool


@dataclass(frozen=True)
class TableView:
    """Columns that do not fit go on in a further table, under the same row names."""

    table: ReportTable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        table = self.table
        if table.title:
            yield Text(printable(table.title), style="bold")
        columns = [_column(table, at) for at in range(len(table.header))]
        for number, part in enumerate(_parts(columns, options.max_width)):
            if number:
                yield Text()
            yield _rich_table(_narrowed(part, options.max_width))
        if table.note:
            yield Text(printable(table.note), style="dim")


def _column(table: ReportTable, at: int) -> _Column:
    title, cells = printable(table.header[at]), [printable(cell) for cell in table.column(at)]
    is_figures = table.holds_figures(at)
    if is_figures:
        cells = _aligned(cells)
    width = _widest([title, *cells])
    if is_figures:
        least = max(_widest(cells), min(_widest(title.split()), _MIN_TEXT_WIDTH))
    else:
        least = min(_widest(" ".join([title, *cells]).split()), _MIN_TEXT_WIDTH)
        least = max(least, min(_widest(cells), _MIN_TEXT_WIDTH))
    return _Column(title, cells, width, least, is_figures)


def _aligned(cells: Sequence[str]) -> list[str]:
    """Line up the values by their last digit, whatever follows them."""
    parts = [split_figure(cell) for cell in cells]
    width = _widest([value for value, _ in parts])
    return [value.rjust(width) + rest for value, rest in parts]


def _widest(texts: Sequence[str]) -> int:
    return max([1, *map(cell_len, texts)])


def _parts(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    part = columns[:1]
    for column in columns[1:]:
        needed = sum(each.least_width + _GUTTER for each in part) + column.least_width
        if needed > room and len(part) > 1:
            yield part
            part = columns[:1]
        part.append(column)
    yield part


def _narrowed(columns: list[_Column], room: int) -> list[_Column]:
    """Take width from long headings first, then from whichever text has most to spare."""
    widths = [column.width for column in columns]
    room -= _GUTTER * (len(columns) - 1)
    if sum(widths) > room:
        widths = [column.least_width if column.is_figures else column.width for column in columns]
    for _ in range(sum(widths) - room):
        spare = [
            (width > max(column.least_width, _widest(column.cells)), width - column.least_width)
            for column, width in zip(columns, widths, strict=True)
        ]
        at = spare.index(max(spare))
        if not spare[at][1]:
            break
        widths[at] -= 1
    return [replace(column, width=width) for column, width in zip(columns, widths, strict=True)]


def _rich_table(columns: list[_Column]) -> Table:
    grid = Table(box=_RULED_HEADER, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        grid.add_column(Text(column.title), width=column.width, overflow="fold")
    indents = [max(c.width - _widest(c.cells), 0) if c.is_figures else 0 for c in columns]
    for row in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*(Text(" " * n + cell) for n, cell in zip(indents, row, strict=True)))
    return grid


def as_text(renderable: RenderableType) -> str:
    """The same 80 plain columns, whatever terminal or notebook the process runs in."""
    output = io.StringIO()
    console = Console(
        file=output, width=_WIDTH, color_system=None, force_jupyter=False, legacy_windows=False
    )
    console.print(renderable)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _steps_view(steps: Sequence[str]) -> RenderableType:
    numbered = [(f"{number}.", step) for number, step in enumerate(steps, 1)]
    return Group(Text("Next steps", "bold"), _Hanging(numbered))


@dataclass(frozen=True)
class _Hanging:
    """Texts that wrap beside their names or numbers. A table would pad each line with blanks."""

    items: Sequence[tuple[str, str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        indent = 1 + max(len(name) for name, _ in self.items)
        for name, text in self.items:
            lines = Text(printable(text)).wrap(console, max(options.max_width - indent, 1))
            for at, line in enumerate(lines):
                yield Text(("" if at else name).ljust(indent) + line.plain.rstrip())
