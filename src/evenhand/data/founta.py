"""The tweets of Founta et al. (2018), which users bring: they may not be redistributed."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.data.labels import LabelScheme
from evenhand.data.reading import read_table
from evenhand.data.reading.text import decode, read_bytes
from evenhand.data.table import Table

_SCHEME = LabelScheme(("abusive", "hateful", "none", "normal", "spam"), ("abusive", "hateful"))
# The authors' own file has no header, and its quotes are not balanced.
_ROW_END = re.compile(rf"\t({'|'.join(map(str, _SCHEME.classes))})\t\d+[ \t]*(?:\r\n?|\n|\Z)")
_TEXT_NAMES = ("text", "tweet", "tweet text")


def read_founta(path: Path) -> Table:
    """Read hatespeech_text_label_vote.csv, or any table with `text` and `label` columns."""
    table = _headless(path) or read_table(path, ("label",))
    texts = table.column(next(filter(table.has, _TEXT_NAMES), "text"), "--founta")
    is_toxic = _SCHEME.flagged[_SCHEME.encode(table.column("label", "--founta"))]
    frame = pl.DataFrame({"text": texts.texts(), "label": is_toxic.astype(np.int64)})
    return replace(table, frame=frame)


def _headless(path: Path) -> Table | None:
    content = read_bytes(path)
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return None
    text, warnings = decode(content, str(path))
    if not _ROW_END.search(text.lstrip().partition("\n")[0]):
        return None
    *cells, rest = _ROW_END.split(text)
    texts, labels = [cell.strip() for cell in cells[::2]], cells[1::2]
    if rest.strip():
        # Kept as a row without a label, so that the error can point to it.
        texts, labels = [*texts, rest], [*labels, ""]
    frame = pl.DataFrame({"text": texts, "label": labels})
    return Table(frame, str(path), np.arange(1, frame.height + 1), tuple(warnings))
