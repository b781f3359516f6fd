"""Splitting text into words, with offsets, without breaking an emoji sequence."""

import regex

_TOKEN = regex.compile(
    r"""
      https?://\S+
    | &\#?\w+;                               # an HTML escape
    | [#*0-9]\ufe0f?\u20e3                   # a keycap emoji starts like a word
    | [\p{Han}\p{Hiragana}]\p{M}*            # scripts without spaces: a character at a time
    | [@\#]?(?&letters)(?:['’*](?&letters))*
    | (?=\S)\X                               # anything else, a whole grapheme at a time
    (?(DEFINE)(?<letters>[[\p{L}\p{N}_]--[\p{Han}\p{Hiragana}]][\w--[\p{Han}\p{Hiragana}]]*))
    """,
    regex.VERBOSE | regex.VERSION1,
)


def token_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each token."""
    return [match.span() for match in _TOKEN.finditer(text)]


def tokens(text: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(text)]
