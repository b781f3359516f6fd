"""Make users' text safe to show."""

import re

# Joiners and direction marks are not here: Persian, Hindi and emoji need them, and they
# cannot reorder or hide the text around them as overrides can.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff]"
)
_BREAKS = re.compile(r"[\t\n\r\x85\u2028\u2029]+")


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on or could not encode, as `\n`, `\x1b` or `\u202e`."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode("ascii"), text)


def one_line(text: str) -> str:
    """The same, but line breaks and tabs, which ordinary texts have, read as a space."""
    return printable(_BREAKS.sub(" ", text))
