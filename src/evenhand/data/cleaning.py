"""The text cleaning that a model applies before it reads."""

import html
import re
import unicodedata
from typing import Literal

Cleaning = Literal["gentle", "paper", "none"]

_LINK = re.compile(r"https?://\S+")
_MENTION = re.compile(r"(?<!\w)@\w+")
_PAPER_DELETIONS = (re.compile(r"http\S+"), re.compile(r"#\w+ ?"), re.compile(r"@\S+"))
_SPACES = re.compile(r"\s+")


def clean(text: str, cleaning: Cleaning) -> str:
    if cleaning == "none":
        return text
    return clean_gently(text) if cleaning == "gentle" else clean_as_paper(text)


def clean_gently(text: str) -> str:
    """Undo HTML escapes and stylised letters, and make links and mentions anonymous."""
    text = unicodedata.normalize("NFKC", html.unescape(text)).replace("’", "'")
    if "://" in text:
        text = _LINK.sub("http", text)
    return _MENTION.sub("@user", text) if "@" in text else text


def clean_as_paper(text: str) -> str:
    """The obfuscation paper's recipe, which is lossy: it turns PARTY into PAY."""
    text = text.replace("\n", "")
    for pattern in _PAPER_DELETIONS:
        text = pattern.sub("", text)
    return _SPACES.sub(" ", text).replace("RT", "").strip().replace('"', "")
