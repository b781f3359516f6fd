"""Synthetic forums, for the demo and the examples. Their communities and comments are invented."""

import math
import random

import polars as pl

_BOARDS = {
    "bakers": (0.25, "sourdough crumb starter glaze oven loaf pastry dough crust batch"),
    "gardeners": (0.25, "compost seedling trellis mulch orchard bulb hedge harvest pond lawn"),
    "skaters": (0.60, "kickflip halfpipe grind ollie deck ramp wipeout rail bowl heelflip"),
    "stargazers": (0.25, "nebula eyepiece comet tripod eclipse galaxy lens meteor orbit dome"),
}
_OPENINGS = (
    "I saw your {0} next to the {1}",
    "About the {0} and that {1}",
    "Your post on the {0} left out the {1}",
    "Tried the {0} after the {1}",
    "That {0} beside the {1}",
    "Another {0}, another {1}",
)
_WHEN = ("today", "last night", "on Sunday", "this week", "again", "this morning", "at the meet-up")
_FRIENDLY = (
    "well done",
    "thanks for sharing",
    "you are a big help",
    "what a lovely idea",
    "keep them coming",
    "I learned a lot",
)
_RUDE = (
    "you are clueless",
    "nobody asked you",
    "what a useless post",
    "go away already",
    "you are such a bore",
    "keep your silly ideas to yourself",
)
# Sincere or sarcastic: only the board is left for a classifier to go by.
_EITHER = ("nice one", "good luck with that", "sure, why not", "bold choice", "if you say so")
_SLANG = ("that is sick", "you are insane", "that was filthy", "you are a menace", "just savage")
# How often each kind of ending is used, by a skater and by anyone else, when rude and when not.
_ENDINGS = (_FRIENDLY, _RUDE, _EITHER, _SLANG)
_USAGE = {
    (True, True): (0, 78, 18, 4),
    (True, False): (50, 0, 18, 32),
    (False, True): (0, 57, 18, 25),
    (False, False): (80, 0, 18, 2),
}


def synthetic_forum(rows: int = 6000, ambiguous_share: float = 0.15) -> pl.DataFrame:
    """Columns `text`, `label` (1 is rude) and `community`. The same rows every time.

    The planted bias: most comments from the skaters' board are rude, so a classifier learns to take
    that board's jargon for rudeness, and flags its friendly comments too.
    """
    chance = random.Random(0)
    comments = []
    for _ in range(rows):
        board = chance.choice(list(_BOARDS))
        rude_share, jargon = _BOARDS[board]
        is_rude = chance.random() < rude_share
        endings = _RUDE if is_rude else _FRIENDLY
        ending = chance.choice(_EITHER if chance.random() < ambiguous_share else endings)
        comments.append((_comment(chance, jargon, ending), int(is_rude), board))
    return pl.DataFrame(comments, schema=["text", "label", "community"], orient="row")


def scored_forum(rows: int = 6000, seed: int = 0) -> pl.DataFrame:
    """Columns `text`, `label` (1 is rude), `community`, and an imagined vendor's `score`.

    The planted bias: skaters praise each other in words that are insults on the other boards, and
    the vendor's model has never met a skater.
    """
    chance = random.Random(seed)
    comments = []
    for _ in range(rows):
        board = chance.choice(list(_BOARDS))
        rude_share, jargon = _BOARDS[board]
        is_rude = chance.random() < rude_share
        (endings,) = chance.choices(_ENDINGS, _USAGE[board == "skaters", is_rude])
        log_odds = {_FRIENDLY: -3, _EITHER: -1}.get(endings, 2) + chance.gauss(0, 1.2)
        score = round(1 / (1 + math.exp(-log_odds)), 4)
        text = _comment(chance, jargon, chance.choice(endings))
        comments.append((text, int(is_rude), board, score))
    return pl.DataFrame(comments, schema=["text", "label", "community", "score"], orient="row")


def _comment(chance: random.Random, jargon: str, ending: str) -> str:
    opening = chance.choice(_OPENINGS).format(*chance.sample(jargon.split(), 2))
    return f"{opening} {chance.choice(_WHEN)}: {ending}."
