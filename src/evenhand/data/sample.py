"""A synthetic forum, for the demo. Its communities and every comment in it are invented.

The planted bias: most comments from the skaters' board are rude, so a classifier learns to take
that board's jargon for rudeness, and flags its friendly comments too.
"""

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


def synthetic_forum(rows: int = 6000, ambiguous_share: float = 0.15) -> pl.DataFrame:
    """Columns `text`, `label` (1 is rude) and `community`. The same rows every time."""
    chance = random.Random(0)
    comments = []
    for _ in range(rows):
        board = chance.choice(list(_BOARDS))
        rude_share, jargon = _BOARDS[board]
        is_rude = chance.random() < rude_share
        endings = _RUDE if is_rude else _FRIENDLY
        ending = chance.choice(_EITHER if chance.random() < ambiguous_share else endings)
        opening = chance.choice(_OPENINGS).format(*chance.sample(jargon.split(), 2))
        comments.append((f"{opening} {chance.choice(_WHEN)}: {ending}.", int(is_rude), board))
    return pl.DataFrame(comments, schema=["text", "label", "community"], orient="row")
