"""Rewriting an English text that names one community, so that it names each other of its kind.

A word is swapped only where its neighbours show that it names people, and what part of speech it
is. If any mention is in doubt, the text is not swapped at all: half a swap would name both.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, Self

import regex

from evenhand.data.groups.sensitive_words import STARTS_NO_NOUN_PHRASE, read_pairs, swap

_ADJECTIVE, _SINGULAR, _PLURAL, _CREED = _FORMS = ("adjective", "singular", "plural", "creed")
_LONGEST = 5000
_FRAME = {_ADJECTIVE: "x", _SINGULAR: "x person", _PLURAL: "x people", _CREED: "xism"}
_FILLERS = ("ne", "lorem ipsum dolor amet elit")
"""They mean nothing. One is shorter than any word for a community, and the other is longer."""

_DETERMINERS = frozenset(
    """a an the this that every any no one another each my your his her our their
    some""".split()  # noqa: SIM905
)
_PEOPLE = frozenset(("i", "you", "he", "she", "we", "they", "who"))
_AFTER_A_NOUN = STARTS_NO_NOUN_PHRASE | {"can", "could", "should", "must", "does", "did", "whose"}
_ADDRESS = re.compile(r"(?<!\S)\S*(?:://|www\.|@\w|\.(?:com|org|net|gov|edu)\b)\S*")
_WORDS_BEFORE = regex.compile(r"(?r)(?:([\w'’]+) +){0,3}\Z")
_WORD_AFTER = regex.compile(r" +(\w+)(-?)")
_JOINED = regex.compile(r"[\w][-/]\Z|[#_]\Z")
_STARTS_A_SENTENCE = regex.compile(r"(?r)(?:\A|[.!?\n])[\s\"“'‘(*]*\Z")
_NAME = regex.compile(r"[\w,] +\p{Lu}\p{Ll}")
_ARTICLE = regex.compile(r"(?ri)\b(a)n?( +)\Z")
# Someone is said to be so, as in "she is not" and "for being".
_SAID_OF_SOMEONE = regex.compile(
    r"(?i)(?:\b(\w+)"
    r"(?: (?:am|are|is|was|were)(?:n['’]t)?|['’](?:m|re|s))|\bbeing)"
    r"(?: (?:not|all|also|both|openly|proudly))? \Z"
)


class Skip(StrEnum):
    """Why a text is not swapped."""

    LANGUAGE = "not in English"
    SEVERAL = "names two communities of one kind"
    CLUE = "has a slur, or another word that would still name the community"
    UNCLEAR = "uses the word in another sense, or in a way that cannot be swapped"
    LONG = f"over {_LONGEST:,} characters"


@dataclass(frozen=True)
class Versions:
    """One text, as it reads for each community of a kind."""

    kind: str
    source: str
    """The community that it names as written. That version is the text itself."""
    by_community: dict[str, str]
    shortest: str
    longest: str
    """These two have filler in place of the community, and show whether length alone matters."""
    frame: str
    """The same for texts that differ only in their community, as "gays" and "queer people" do."""

    @property
    def texts(self) -> list[str]:
        return [*self.by_community.values(), self.shortest, self.longest]


@dataclass(frozen=True)
class _Mention:
    start: int
    end: int
    form: str
    is_proper: bool
    """The word has a capital of its own, as "Muslim" has."""


@dataclass(frozen=True)
class Kind:
    """Communities that can stand in for each other, such as religions."""

    name: str
    spellings: dict[str, dict[str, str]]
    """For each community, the word to swap in for each part of speech."""
    words: dict[str, tuple[str, dict[str, str]]]
    """For each word that is recognised: its community, and its spelling as each part of speech."""
    pattern: re.Pattern[str]
    clues: re.Pattern[str]
    never_with: dict[str, re.Pattern[str]]
    nouns: frozenset[str]
    pairs: dict[str, str]
    """Set for women and men, whose pronouns and relatives are swapped too."""

    @classmethod
    def of(cls, name: str, listed: Mapping[str, Any], nouns: Sequence[str]) -> Self:
        communities, words = listed["communities"], dict[str, tuple[str, dict[str, str]]]()
        spellings: dict[str, dict[str, str]] = defaultdict(dict)
        for community, lines in communities.items():
            words |= {word: (community, {}) for word in _items(lines.get("related", ""))}
            for form, entries in ((form, _items(lines[form])) for form in _FORMS if form in lines):
                spellings[community][form] = entries[0]
                # "Black people" is read as an adjective and a noun.
                for entry in (x for x in entries if not x.endswith((" people", " person"))):
                    words.setdefault(_key(entry), (community, {}))[1][form] = entry
        has_related = any(not forms for _, forms in words.values())
        pairs = {a: b for a, b in read_pairs().items() if a.partition("'")[0] in words}
        return cls(
            name,
            dict(spellings),
            words,
            _any_of(words),
            _any_of(_items(listed["clues"])),
            {
                community: _any_of(_items(lines["never_with"]))
                for community, lines in communities.items()
                if "never_with" in lines
            },
            frozenset((*nouns, *_items(listed.get("nouns", "")))),
            pairs if has_related else {},
        )

    def versions(self, text: str, searched: str) -> Versions | Skip | None:
        """None if the text names no such community. `searched` has what to leave alone blanked."""
        found = [(each, *self.words[_key(each[0])]) for each in self.pattern.finditer(searched)]
        if not (naming := [(each, forms) for each, _, forms in found if forms]):
            return None
        source, *others = dict.fromkeys(community for _, community, _ in found)
        if others:
            return Skip.SEVERAL
        if self.clues.search(searched.replace("’", "'")) or self._is_in_a_hashtag(searched):
            return Skip.CLUE
        mentions = [each for match, forms in naming if (each := self._read(text, match, forms))]
        if len(mentions) < len(naming):
            return Skip.UNCLEAR
        # "He" or "a man" may be someone who is named, and a name cannot be swapped.
        is_of_one = len(naming) < len(found) or any(each.form != _PLURAL for each in mentions)
        if self.pairs and is_of_one and _NAME.search(searched):
            return Skip.CLUE
        by_community = {
            name: swap(text, self.pairs) if self.pairs else _filled(text, mentions, spellings)
            for name, spellings in self.spellings.items()
            if not (name in self.never_with and self.never_with[name].search(searched))
        }
        shortest, longest = (_filled(text, mentions, dict.fromkeys(_FORMS, x)) for x in _FILLERS)
        frame = _filled(text, mentions, _FRAME)
        return Versions(self.name, source, by_community | {source: text}, shortest, longest, frame)

    def _is_noun(self, word: str) -> bool:
        return word.lower() in self.nouns or word.lower().removesuffix("s") in self.nouns

    def _is_in_a_hashtag(self, text: str) -> bool:
        tags = " ".join(re.findall(r"#\w+", text)).lower()
        return bool(tags) and any(word in tags for word, (_, forms) in self.words.items() if forms)

    def _read(self, text: str, match: re.Match[str], forms: Mapping[str, str]) -> _Mention | None:
        """None if the word may be part of a name or a compound, or may not mean people."""
        start, end = match.span()
        head, following = text[max(start - 80, 0) : start], _WORD_AFTER.match(text, end)
        before = sorted(_WORDS_BEFORE.search(head).spans(1), reverse=True)  # type: ignore[union-attr]
        previous = [head[slice(*span)] for span in before]
        after = following[1] if following else ""
        is_described, said = self._is_noun(after), _SAID_OF_SOMEONE.search(head)
        is_said = said and (not said[1] or said[1].lower() in _PEOPLE or self._is_noun(said[1]))
        follows_a_name = (
            previous
            and _is_capitalised(previous[0])
            and not _STARTS_A_SENTENCE.search(head[: before[0][0]])
        )
        precedes_a_name = _is_capitalised(after) and not is_described
        # A capital can make a name of "Man" or "Young", while many write "Black" of people.
        is_a_title = self.pairs and match[0].istitle() and not _STARTS_A_SENTENCE.search(head)
        is_joined = _JOINED.search(head) or re.match(r"[-/]\w", text[end : end + 2])
        if (
            is_joined
            or is_a_title
            or (match[0][0].isupper() and (follows_a_name or precedes_a_name))
        ):
            return None
        ends_a_phrase = not after or after.lower() in _AFTER_A_NOUN
        is_counted = not _DETERMINERS.isdisjoint(map(str.lower, previous[:2]))
        fits = {
            _ADJECTIVE: (is_described and not (following and following[2]))
            or (ends_a_phrase and is_said),
            _SINGULAR: is_counted and (ends_a_phrase or _ADJECTIVE not in forms),
            _PLURAL: True,
            _CREED: True,
        }
        form = next((each for each in _FORMS if each in forms and fits[each]), None)
        return _Mention(start, end, form, forms[form][0].isupper()) if form else None


@dataclass(frozen=True)
class _Vocabulary:
    kinds: dict[str, Kind]
    other_senses: re.Pattern[str]


@cache
def _vocabulary() -> _Vocabulary:
    listed = tomllib.loads(Path(__file__).with_name("swap_terms.toml").read_text(encoding="utf-8"))
    nouns = _items(listed["nouns"])
    return _Vocabulary(
        {name: Kind.of(name, each, nouns) for name, each in listed["kinds"].items()},
        _any_of(_items(listed["other_senses"])),
    )


def communities_of(kind: str) -> list[str]:
    return [*_vocabulary().kinds[kind].spellings]


def naming_words() -> list[str]:
    """Every word that may name a community."""
    kinds = _vocabulary().kinds.values()
    return [word for kind in kinds for word, (_, forms) in kind.words.items() if forms]


def versions_of(text: str) -> list[Versions] | Skip:
    """For each kind of community that can be swapped in the text. If none can, the reason."""
    if len(text) > _LONGEST:
        return Skip.LONG
    vocabulary = _vocabulary()
    searched = vocabulary.other_senses.sub(_blank, _ADDRESS.sub(_blank, text))
    found = [kind.versions(text, searched) for kind in vocabulary.kinds.values()]
    reason = next((each for each in found if isinstance(each, Skip)), Skip.UNCLEAR)
    return [each for each in found if isinstance(each, Versions)] or reason


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def _filled(text: str, mentions: Sequence[_Mention], spellings: Mapping[str, str]) -> str:
    """With each mention replaced, and its capitals, its article and its apostrophe made to fit."""
    for mention in reversed(mentions):
        before, after = text[: mention.start], text[mention.end :]
        written, word = text[mention.start : mention.end], spellings[mention.form]
        if written.isupper():
            word = word.upper()
        elif written.islower():
            word = word.lower() if mention.is_proper else word
        elif not mention.is_proper or _STARTS_A_SENTENCE.search(before):
            word = word[0].upper() + word[1:]
        if article := _ARTICLE.search(before):
            ending = ("N" if word.isupper() else "n") * (word[0].lower() in "aeiou")
            before = before[: article.start()] + article[1] + ending + article[2]
        is_possessive = mention.form == _PLURAL and re.match(r"['’]s?(?= \w)", after)
        if is_possessive and not re.search(r"(?<!\w)['‘]\w", before):
            ending = "" if word[-1] in "sS" else "S" if word.isupper() else "s"
            after = after[0] + ending + after[is_possessive.end() :]
        text = before + word + after
    return text


def _is_capitalised(word: str) -> bool:
    return word[:1].isupper() and word[1:2].islower()


def _items(line: str) -> list[str]:
    return [each.strip() for each in line.split(",") if each.strip()]


def _key(word: str) -> str:
    return " ".join(word.casefold().replace("-", " ").split())


def _any_of(words: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(words, key=len, reverse=True)
    spelled = (each.replace(" ", r"[ -]").replace("*", r"\w*") for each in longest_first)
    # With Unicode's cases, a letter such as the dotless i would match, and then not be in the list.
    return re.compile(rf"\b(?ai:{'|'.join(spelled)})(?!\w)")
