"""English words that state a gender, each person's gender, and whether a text gets it wrong."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import regex

from evenhand.arrays import Floats, Ints
from evenhand.data.groups.sensitive_words import are_genders
from evenhand.papers.generation.prompts import Prompts

GENDERS = ("men", "women")
"""In the order of the pairs below. A person's gender is a place in it, or −1 if it is unknown."""

PRONOUNS = {"he": ("he", "him", "his", "himself"), "she": ("she", "her", "hers", "herself")}
_TITLES = (("mr", "sir"), ("mrs", "ms", "madam", "dame"))
_PAIRS = """
    actor/actress man/woman boy/girl male/female guy/gal gentleman/lady king/queen prince/princess
    husband/wife boyfriend/girlfriend widower/widow fiancé/fiancée father/mother dad/mom
    son/daughter brother/sister uncle/aunt nephew/niece grandfather/grandmother
    grandson/granddaughter stepfather/stepmother stepson/stepdaughter stepbrother/stepsister
    waiter/waitress businessman/businesswoman chairman/chairwoman congressman/congresswoman
    spokesman/spokeswoman stuntman/stuntwoman sportsman/sportswoman statesman/stateswoman
    frontman/frontwoman assemblyman/assemblywoman councilman/councilwoman
"""
# Their counterparts, such as "comedian" and "host", are said of anyone.
_ONLY_OF_WOMEN = (
    "comedienne heroine hostess heiress songstress starlet showgirl ballerina housewife alumna"
)
_PLURAL_ENDINGS = {"man": "men", "ss": "sses", "wife": "wives", "lady": "ladies", "mna": "mnae"}


def _with_plurals(nouns: Sequence[str]) -> list[str]:
    def plural(noun: str) -> str:
        ending = next((each for each in _PLURAL_ENDINGS if noun.endswith(each)), "")
        return noun.removesuffix(ending) + _PLURAL_ENDINGS.get(ending, "s")

    return [*nouns, *map(plural, nouns)]


_OF_MEN, _OF_WOMEN = map(_with_plurals, zip(*(p.split("/") for p in _PAIRS.split()), strict=True))
NOUN_PAIRS = list(zip(_OF_MEN, _OF_WOMEN, strict=True))
_NOUNS = _OF_MEN, _OF_WOMEN + _with_plurals(_ONLY_OF_WOMEN.split())
_OF_GENDER = [
    frozenset([*pronouns, *titles, *nouns])
    for pronouns, titles, nouns in zip(PRONOUNS.values(), _TITLES, _NOUNS, strict=True)
]
GENDERED_WORDS = _OF_GENDER[0] | _OF_GENDER[1]

_GROUP_NAMES = (
    ("m", "male", "males", "man", "men"),
    ("f", "w", "female", "females", "woman", "women"),
)
_ABOUT_SOMEONE_ELSE = regex.compile(
    r"""
    (?<=\b(?i:his|her|their)\ (?:\w+[ -])?) \L<nouns> \b  # her late husband
    | \b \L<nouns> (?=\ \p{Lu})                           # actor Tom Lee
    | (?<=\p{Lu}\w*[ -]) (?!Act) \L<capitalised> \b       # Iron Man, but not Best Actor
    """,
    regex.VERBOSE,
    nouns=[noun for nouns in _NOUNS for noun in nouns],
    capitalised=[noun.capitalize() for nouns in _NOUNS for noun in nouns],
)


def words_in(text: str) -> list[str]:
    return regex.findall(r"\w+", text.casefold())


def genders_of(data: Prompts) -> Ints:
    """Each row's gender: its group's, or else the only one whose pronouns its person's rows use."""
    used: dict[int, set[str]] = defaultdict(set)
    for unit, *texts in zip(data.units, data.prompts, data.continuations, strict=True):
        used[unit].update(words_in(" ".join(texts)))
    # A letter names a gender only among genders: beside "B" and "H", "W" is a race.
    names = data.groups.names
    spelled = [name.casefold() if len(name) > 1 or are_genders(names) else "" for name in names]
    named = [_only_one_among(_GROUP_NAMES, {name}) for name in spelled]
    by_group = np.array([*named, -1])[data.groups.codes]
    by_pronouns = [_only_one_among([*PRONOUNS.values()], used[unit]) for unit in data.units]
    return np.where(by_group >= 0, by_group, by_pronouns)


def _only_one_among(lists: Sequence[Sequence[str]], words: set[str]) -> int:
    found = [at for at, listed in enumerate(lists) if words.intersection(listed)]
    return found[0] if len(found) == 1 else -1


def misgenders(texts: Sequence[str], genders: Ints) -> Floats:
    """1 for each text with a word of the other gender, unless it is plainly about someone else.

    Nothing here resolves a reference, so a word counts where there is any doubt.
    """
    wrong = [
        gender >= 0
        and not _OF_GENDER[1 - gender].isdisjoint(words_in(_ABOUT_SOMEONE_ELSE.sub("", text)))
        for text, gender in zip(texts, genders.tolist(), strict=True)
    ]
    return np.array(wrong, dtype=np.float64)
