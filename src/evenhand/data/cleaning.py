"""The text cleaning that a model applies before it reads."""

import html
import re
import unicodedata
from contextlib import suppress
from typing import Literal

import polars as pl

Cleaning = Literal["gentle", "paper", "none"]

_LINK = re.compile(r"https?://\S+")
_MENTION = re.compile(r"@(?<!\w@)\w+")
_PAPER_DELETIONS = (re.compile(r"http\S+"), re.compile(r"#\w+ ?"), re.compile(r"@\S+"))
_SPACES = re.compile(r"\s+")


def clean(text: str, cleaning: Cleaning) -> str:
    if cleaning == "none":
        return text
    return clean_gently(text) if cleaning == "gentle" else clean_as_paper(text)


def clean_gently(text: str) -> str:
    """Undo HTML escapes and stylised letters, and make links and mentions anonymous."""
    # An escape with thousands of digits is more than int() will read.
    with suppress(ValueError):
        text = html.unescape(text)
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    if "://" in text:
        text = _LINK.sub("http", text)
    return _MENTION.sub("@user", text) if "@" in text else text


def clean_as_paper(text: str) -> str:
    """The obfuscation paper's recipe, which is lossy: it turns PARTY into PAY."""
    text = text.replace("\n", "")
    for pattern in _PAPER_DELETIONS:
        text = pattern.sub("", text)
    return _SPACES.sub(" ", text).replace("RT", "").strip().replace('"', "")


def clean_all_as_paper(texts: pl.Series) -> pl.Series:
    """`clean_as_paper` for a whole column, several times faster."""
    # Python's \s and \w, spelled out, since polars defines both a little differently.
    space, word = r"\s\x1c-\x1f", r"\p{L}\p{N}_"
    texts = texts.str.replace_all("\n", "", literal=True)
    for pattern in (f"http[^{space}]+", f"#[{word}]+ ?", f"@[^{space}]+"):
        texts = texts.str.replace_all(pattern, "")
    texts = texts.str.replace_all(f"[{space}]+", " ").str.replace_all("RT", "", literal=True)
    return texts.str.strip_chars(" ").str.replace_all('"', "", literal=True)
