"""Signs that a text is in another language than the labelled ones. Added words cannot hide them."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.arrays import Bools

# Each language's commonest words, without those that are also English words, slang or usual names.
_COMMON_WORDS = {
    "English": "the and you that this with have are they not what your for but all just like their",
    "Spanish": "que los las una por para como pero más mas muy todos todas todo toda estos estas "
    "este esta esto esos esas eres soy somos están estoy tienen tiene tengo hay unos unas nos "
    "les porque cuando gente ustedes ellos ellas ser ningún ninguna nunca quiero deben voy",
    "Portuguese": "que não nao uma para por mais como mas você voce vocês eles elas são sao "
    "está esse essa isso muito todos todas tem seu sua meu minha gente ser foi nem quando pra",
    "French": "les des une est que qui pas dans sont vous nous ils elles avec tous toutes "
    "cette ces mais suis êtes c'est très sur aux votre leur être fait rien gens",
    "Italian": "una sono gli della delle degli tutti tutte tutto questo questa questi "
    "siete sei anche perché più molto essere hanno nel nella loro voi noi gente",
    "German": "und ist nicht ich sie sind ein eine einen das der mit auf für ihr wir sich auch "
    "alle nur bist seid dich euch diese noch werden haben wie oder aber kein keine",
    "Dutch": "het een niet zijn voor maar ook jij jullie wij deze naar alle hebben moeten geen",
    "Indonesian": "yang tidak ini itu dengan untuk kamu saya mereka orang semua adalah dari akan "
    "sudah juga kalian aku",
    "Tagalog": "ang mga ako ikaw siya kayo sila hindi yung naman lang talaga mong kasi",
    "Turkish": "bir için çok değil gibi daha hepsi bunlar onlar kadar olan siz ama",
    "Polish": "nie się jest że jak wszyscy jesteś tego tylko mnie przez czy dla oni",
    "Swahili": "kwa katika wote wewe sisi wao hawa sana kama lakini watu hii",
    "Hindi in Latin letters": "hai hain nahi nahin kya aur yeh tum mein sab bhi hum karo kuch",
}
# The labelled texts are in a language if the lexicon has this share of its common words.
_LEAST_KNOWN = 1 / 3


@dataclass(frozen=True)
class OtherLanguages:
    """What marks a word as foreign to a lexicon."""

    common_words: frozenset[str]
    own_scripts: frozenset[str]

    @classmethod
    def beside(cls, known: Collection[str]) -> Self:
        own: set[str] = set()
        others: set[str] = set()
        for words in map(str.split, _COMMON_WORDS.values()):
            is_own = sum(word in known for word in words) >= _LEAST_KNOWN * len(words)
            (own if is_own else others).update(words)
        scripts = {_script(letter) for letter in set("".join(known)) if letter.isalpha()}
        return cls(frozenset(others.difference(own, known)), frozenset(scripts))

    def are_foreign(self, tokens: Sequence[str]) -> Bools:
        """True for a common word of another language, and for a word in another script."""
        initials = {token[0] for token in tokens}
        alien = {x for x in initials if x.isalpha() and _script(x) not in self.own_scripts}
        found = (token in self.common_words or token[0] in alien for token in tokens)
        return np.fromiter(found, bool, len(tokens))


def _script(letter: str) -> str:
    """Such as LATIN, ARABIC or CJK, with which Unicode starts a letter's name."""
    return unicodedata.name(letter, "").partition(" ")[0]
