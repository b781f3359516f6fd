"""Tables and lists as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence

from evenhand.report.table import ReportTable
from evenhand.report.text import printable

# Only what could become markup, a link or an emoji, so that the source stays readable: an
# underscore inside a word is inert, and so is a colon before a space.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~$@]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|#(?=#*$)"
)
_BLOCK_START = re.compile(r"^(\d*)((?<!\d)[#+=-](?!\d)|(?<=\d)[.)](?= |$))")
_COMMAND = re.compile(r"\\`((?:evenhand |--)[\w =,./-]+)\\`")


def table_markdown(table: ReportTable) -> str:
    rules = ["--:" if table.holds_figures(at) else ":--" for at in range(len(table.header))]
    lines = [_row(map(escaped, table.header)), _row(rules)]
    lines += [_row(map(escaped, row)) for row in table.rows]
    title = f"## {escaped(table.title)}" if table.title else ""
    return blocks([title, "\n".join(lines), _paragraph(table.note)])


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _paragraph(text: str) -> str:
    """Text that starts a line, where it could also start a heading or a list."""
    return _BLOCK_START.sub(r"\1\\\2", escaped(text.strip()))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_paragraph(item)}" for item in items)


def next_steps_markdown(steps: Sequence[str]) -> str:
    """Our commands stay code. A backtick in a user's name for a group stays escaped."""
    items = _COMMAND.sub(r"`\1`", bullets(steps))
    return f"Next steps:\n\n{items}" if steps else ""


def blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"
