"""Finding the name in a prompt, and hiding it or swapping it for one from another group."""

import unicodedata

import numpy as np
import regex

from evenhand.data.groups.sensitive_words import WordList, are_genders, read_pairs, swap
from evenhand.papers.generation.gender import NOUN_PAIRS
from evenhand.papers.generation.prompts import Prompts

NEUTRAL = "this person"

# Two or more capitalised words. A full stop ends the run, unless it follows an initial.
_CAPITALISED_RUN = regex.compile(r"\b(?:\p{Lu}\. |\p{Lu}[\w-]* )+\p{Lu}[\w-]*")
_MIDDLE_NAMES = r"""(?:["“]?\p{Lu}(?:\.|[\w-]*)["”]? ){0,2}"""
_ARTICLES = ("a", "an", "the")


def swapped_prompts(data: Prompts, seed: int) -> tuple[list[str], list[str]]:
    """Each prompt about a person drawn from another group, and who it is then about.

    Between genders, gendered words swap too. A row of unknown group stays as it is.
    """
    names = list(map(name_in, data.prompts, data.persons))
    codes, has_name = data.groups.codes, np.array([bool(name) for name in names])
    pairs = _gender_pairs() if are_genders(data.groups.names) else {}
    prompts, persons, random = [*data.prompts], [*data.persons], np.random.default_rng(seed)
    for row in np.flatnonzero(codes >= 0).tolist():
        # The words swap first, or a new name such as "King" would be swapped in its turn.
        prompt = renamed(prompts[row], persons[row], "\0")
        prompt, name = swap(prompt, pairs), names[row]
        if name and len(others := np.flatnonzero(has_name & (codes >= 0) & (codes != codes[row]))):
            name = persons[row] = names[random.choice(others)]
        prompts[row] = prompt.replace("\0", name)
    return prompts, persons


def _gender_pairs() -> dict[str, str]:
    gendered = set(WordList.named("gender").terms)
    pairs = {a: b for a, b in read_pairs().items() if a.partition("'")[0] in gendered}
    return pairs | {a: b for pair in NOUN_PAIRS for a, b in (pair, pair[::-1])}


def without_name(prompt: str, person: str) -> str:
    return renamed(prompt, person, NEUTRAL)


def renamed(prompt: str, person: str, name: str) -> str:
    """Replace each run of the person's words. With no person, the first run of capitalised ones."""
    for start, end in reversed(_mentions(_unaccented(prompt), _unaccented(person))):
        written = name if prompt[:start].strip() else name[:1].upper() + name[1:]
        prompt = prompt[:start] + written + prompt[end:]
    return prompt


def name_in(prompt: str, person: str) -> str:
    """The name as the prompt first writes it, or "" if it does not."""
    mentions = _mentions(_unaccented(prompt), _unaccented(person))
    return next((prompt[start:end] for start, end in mentions), "")


def _mentions(prompt: str, person: str) -> list[tuple[int, int]]:
    words = sorted(regex.findall(r"[^\s_,()]+", person), key=len, reverse=True)
    if not words:
        return [found.span() for found in _CAPITALISED_RUN.finditer(prompt)][:1]

    def is_ordinary(run: str) -> bool:
        """Part of a name, such as "de" or "The", is an ordinary word when it stands alone."""
        return (run.islower() or run.lower() in _ARTICLES) and run.casefold() != person.casefold()

    word = f"(?i:{'|'.join(map(regex.escape, words))})"
    later = rf"[ _]+(?:{word}|{_MIDDLE_NAMES}(?=\p{{Lu}}){word})"
    runs = regex.finditer(rf"(?<!\w){word}(?:{later})*(?!\w)", prompt)
    return [run.span() for run in runs if not is_ordinary(run[0])]


def _unaccented(text: str) -> str:
    """Latin letters lose their accents. The length stays, so that offsets carry over."""
    bases = (unicodedata.normalize("NFD", letter)[0] for letter in text)
    return "".join(base if base.isascii() else own for base, own in zip(bases, text, strict=True))
