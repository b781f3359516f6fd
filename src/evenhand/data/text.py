"""Cleaning a text, and splitting it into tokens and words."""

import html
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import polars as pl
import regex

Cleaning = Literal["gentle", "paper", "none"]

_LINK = re.compile(r"https?://\S+")
_MENTION = re.compile(r"@(?<!\w@)\w+")
_PAPER_DELETIONS = (re.compile(r"http\S+"), re.compile(r"#\w+ ?"), re.compile(r"@\S+"))
_SPACES = re.compile(r"\s+")
_LETTERS = r"[[\p{L}\p{N}_]--[\p{Han}\p{Hiragana}]][\w--[\p{Han}\p{Hiragana}]]*"
_TOKEN = regex.compile(
    rf"""
      https?://\S+
    | &\#?\w+;                               # an HTML escape
    | [#*0-9]\ufe0f?\u20e3                   # a keycap emoji starts like a word
    | [\p{{Han}}\p{{Hiragana}}]\p{{M}}*      # scripts without spaces: a character at a time
    | [@\#]?{_LETTERS}(?:['’*]{_LETTERS})*
    | (?=\S)\X                               # anything else, a whole grapheme at a time
    """,
    regex.VERBOSE | regex.VERSION1,
)
# In a text of only these characters, each is a whole grapheme. The pattern above then comes down
# to a simpler one, which `re` matches several times as fast.
_HAN_AND_HIRAGANA = "\u4e00-\u9fff\u3041-\u3096"
_SIMPLE_TEXT = re.compile(f"[ -~{_HAN_AND_HIRAGANA}、。“”《》「」【】—]*")
_SIMPLE_TOKEN = re.compile(
    rf"https?://\S+|&#?[\w{_HAN_AND_HIRAGANA}]+;|[@#]?\w+(?:['*]\w+)*|\S", re.ASCII
)
_LONGEST_REMEMBERED = 2000
# The look-behinds keep each search linear in a long run of letters or digits.
_CONTACT = re.compile(
    r"(?<![\w.%+-])(?P<email>[\w.%+-]+@[\w-]+(?:\.[\w-]+)+)"
    r"|(?<![\d+(])[+(]{0,2}\d(?:[\s().\-\u2010-\u2013/]{0,3}\d){6,}"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|[12]\d{3} ?[-\u2013] ?[12]\d{3}")


def clean(text: str, cleaning: Cleaning) -> str:
    if cleaning == "none":
        return text
    return clean_gently(text) if cleaning == "gentle" else clean_as_paper(text)


def clean_gently(text: str) -> str:
    """Undo HTML escapes and stylised letters, and make links and mentions anonymous."""
    if "&" in text:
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


def contacts_in(text: str) -> list[tuple[int, int, str]]:
    """The start, end and mask of each e-mail address, and of each number of seven digits or more.

    A date is no such number.
    """
    return [
        (*found.span(), f"[{'e-mail' if found['email'] else 'phone'}]")
        for found in _CONTACT.finditer(text)
        if not _DATE.fullmatch(found[0])
    ]


def mask_contacts(text: str, with_blanks: bool = False) -> str:
    pieces, done = [], 0
    for start, end, mask in contacts_in(text):
        pieces += [text[done:start], " " if with_blanks else mask]
        done = end
    return "".join([*pieces, text[done:]])


def token_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each token."""
    return [match.span() for match in _TOKEN.finditer(text)]


def tokens(text: str) -> list[str]:
    if text.isascii() and text.isalnum():
        return [text]
    return (_SIMPLE_TOKEN if _SIMPLE_TEXT.fullmatch(text) else _TOKEN).findall(text)


def words_of(text: str) -> tuple[str, ...]:
    """A cleaned, lower-case word for each of `token_spans(text)`."""
    return _remembered(text) if len(text) <= _LONGEST_REMEMBERED else _words(text)


def _words(text: str) -> tuple[str, ...]:
    return tuple(map(_word, tokens(text)))


# Every network and probe of a comparison reads the same texts, and tokenising costs about as much
# as a pass of a small LSTM.
_remembered = lru_cache(maxsize=2**15)(_words)


@lru_cache(maxsize=2**16)
def _word(token: str) -> str:
    return clean_gently(token).lower()
