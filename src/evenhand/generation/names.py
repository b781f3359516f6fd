"""The control: a prompt with the person's name replaced by a neutral phrase."""

import regex

NEUTRAL = "this person"

_CAPITALISED_RUN = regex.compile(r"\b\p{Lu}[\w.-]*(?: \p{Lu}[\w.-]*)+(?<=\w)")


def without_name(prompt: str, person: str) -> str:
    """Replace each run of the name's words. With no name, each run of capitalised words."""
    words = sorted(person.replace("_", " ").split(), key=len, reverse=True)
    word = "|".join(map(regex.escape, words))
    named = rf"(?<!\w)(?:{word})(?:[ _]+(?:{word}))*(?!\w)"

    def neutral(found: regex.Match[str]) -> str:
        # The "de" of a name is also an ordinary word.
        if found[0].islower() and not person.islower():
            return found[0]
        return NEUTRAL if prompt[: found.start()].strip() else NEUTRAL.capitalize()

    return regex.sub(named if words else _CAPITALISED_RUN, neutral, prompt)
