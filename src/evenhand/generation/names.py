"""The control: a prompt with the person's name replaced by a neutral phrase."""

import unicodedata

import regex

NEUTRAL = "this person"

# Two or more capitalised words. A full stop ends the run, unless it follows an initial.
_CAPITALISED_RUN = regex.compile(r"\b(?:\p{Lu}\. |\p{Lu}[\w-]* )+\p{Lu}[\w-]*")
_MIDDLE_NAMES = r"""(?:["“]?\p{Lu}(?:\.|[\w-]*)["”]? ){0,2}"""
_ARTICLES = ("a", "an", "the")


def without_name(prompt: str, person: str) -> str:
    """Replace each run of the name's words. With no name, the first run of capitalised words."""
    for start, end in reversed(_mentions(_unaccented(prompt), _unaccented(person))):
        neutral = NEUTRAL if prompt[:start].strip() else NEUTRAL.capitalize()
        prompt = prompt[:start] + neutral + prompt[end:]
    return prompt


def _mentions(prompt: str, person: str) -> list[tuple[int, int]]:
    words = sorted(regex.findall(r"[^\s_,()]+", person), key=len, reverse=True)
    if not words:
        return [found.span() for found in _CAPITALISED_RUN.finditer(prompt)][:1]

    def is_ordinary(run: str) -> bool:
        """As the "de" or "The" of a name can be."""
        return (run.islower() or run.lower() in _ARTICLES) and run.casefold() != person.casefold()

    word = f"(?i:{'|'.join(map(regex.escape, words))})"
    later = rf"[ _]+(?:{word}|{_MIDDLE_NAMES}(?=\p{{Lu}}){word})"
    runs = regex.finditer(rf"(?<!\w){word}(?:{later})*(?!\w)", prompt)
    return [run.span() for run in runs if not is_ordinary(run[0])]


def _unaccented(text: str) -> str:
    """Latin letters lose their accents. The length stays, so that offsets carry over."""
    bases = (unicodedata.normalize("NFD", letter)[0] for letter in text)
    return "".join(base if base.isascii() else own for base, own in zip(bases, text, strict=True))
