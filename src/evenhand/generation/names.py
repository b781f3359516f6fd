"""The control: a prompt with the person's name replaced by a neutral phrase."""

import regex

NEUTRAL = "this person"

# Two or more capitalised words. A full stop ends the run, unless it follows an initial.
_CAPITALISED_RUN = regex.compile(r"\b(?:\p{Lu}\. |\p{Lu}[\w-]* )+\p{Lu}[\w-]*")
_ARTICLES = ("a", "an", "the")


def without_name(prompt: str, person: str) -> str:
    """Replace each run of the name's words. With no name, the first run of capitalised words."""

    def neutral(found: regex.Match[str]) -> str:
        # The "de" or "The" of a name is also an ordinary word.
        is_common = found[0].islower() or found[0].lower() in _ARTICLES
        if is_common and found[0].casefold() != person.casefold():
            return found[0]
        return NEUTRAL if prompt[: found.start()].strip() else NEUTRAL.capitalize()

    words = sorted(person.replace("_", " ").split(), key=len, reverse=True)
    if not words:
        return _CAPITALISED_RUN.sub(neutral, prompt, count=1)
    word = "|".join(map(regex.escape, words))
    return regex.sub(rf"(?i)(?<!\w)(?:{word})(?:[ _]+(?:{word}))*(?!\w)", neutral, prompt)
