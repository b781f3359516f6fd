"""A Report as GitHub-flavoured Markdown, such as for a pull request. It has no charts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evenhand.report.document import Quote, Report, ReportTable, Section
from evenhand.report.text import one_line, printable

# Only what could become markup, a link or an emoji, so that the source stays readable: an
# underscore inside a word is inert, and so is a colon before a space.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~$@]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|#(?=#*$)"
)
_BLOCK_START = re.compile(r"^(\d*)((?<!\d)[#+=-](?!\d)|(?<=\d)[.)](?= |$))")
_COMMAND = re.compile(r"\\`((?:evenhand |--)[\w =,./-]+)\\`")
# Tags, because asterisks and tildes do not mark a span that starts or ends in punctuation.
_SPAN_TAGS = {"removed": "del", "dropped": "del", "added": "ins", "used": "b", "needed": "mark"}
_SPAN_TAGS |= {"for": "b", "for identity": "b", "against": "i", "against identity": "i"}


def render_markdown(report: Report) -> str:
    parts = [
        f"## {escaped(report.headline)}",
        _paragraph(report.subtitle),
        _paragraph(report.notice),
    ]
    if finding := report.finding:
        facts = "\n".join(f"- **{name}:** {escaped(text)}" for name, text in finding.facts)
        # Without a paragraph between them, the reasons would join the list of facts.
        lead = finding.statement or ("In detail:" if facts and finding.reasons else "")
        parts += [_paragraph(finding.answer), facts, _paragraph(lead), _bullets(finding.reasons)]
    for section in report.body:
        parts += _section(section)
    if warnings := report.other_warnings:
        parts += ["Notes:", _bullets(warnings)]
    return _blocks([*parts, _next_steps(report.next_steps)])


def _section(section: Section) -> Iterator[str]:
    if heading := section.plain_heading:
        yield f"### {escaped(heading)}"
    yield from map(_paragraph, section.paragraphs)
    yield _bullets(section.items)
    for table in section.filled_tables:
        yield table_markdown(replace(table, title="") if table.title == heading else table).rstrip()
    if section.quotes and section.folds_quotes:
        yield "Examples, which may be offensive:"
    yield "\n".join(map(_quote, section.quotes))


def _quote(quote: Quote) -> str:
    spans = ((kind, escaped(one_line(span))) for kind, span in quote.spans)
    text = "".join(
        f"<{tag}>{span}</{tag}>" if (tag := _SPAN_TAGS.get(kind)) else span for kind, span in spans
    )
    line = ": ".join(filter(None, [_paragraph("; ".join(quote.facts)), text and f'"{text}"']))
    beside = (
        f'  - {_paragraph(name)}: "{escaped(one_line(other))}"' for name, other in quote.beside
    )
    return "\n".join([f"- {line}", *beside])


def table_markdown(table: ReportTable) -> str:
    rules = ["--:" if table.holds_figures(at) else ":--" for at in range(len(table.header))]
    lines = [_row(map(escaped, table.header)), _row(rules)]
    lines += [_row(map(escaped, row)) for row in table.rows]
    title = f"### {escaped(table.title)}" if table.title else ""
    return _blocks([title, "\n".join(lines), _paragraph(table.note)])


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _paragraph(text: str) -> str:
    """Text that starts a line, where it could also start a heading or a list."""
    return _BLOCK_START.sub(r"\1\\\2", escaped(text.strip()))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_paragraph(item)}" for item in items)


def _next_steps(steps: Sequence[str]) -> str:
    """Our commands stay code. A backtick in a user's name for a group stays escaped."""
    items = _COMMAND.sub(r"`\1`", _bullets(steps))
    return f"Next steps:\n\n{items}" if steps else ""


def _blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"
