"""Shell words as far as they can be known beforehand, and globs over them.

A word is its text with quoting removed. What only the running shell will know is one character:
`ONE` for text that stays within the word, `MANY` for text that may be any number of words.
"""

import re

from clined.core.errors import DeniedError

ONE, MANY = "\0", "\1"
NAME = r"[A-Za-z_][A-Za-z0-9_]*"

Words = list[str]


def known(word: str) -> bool:
    return ONE not in word and MANY not in word


def shown(text: str) -> str:
    text = re.sub(f"[{ONE}{MANY}]+", "…", text)
    return f"`{text if len(text) <= 120 else text[:120] + '…'}`"


def unjudgeable(what: str) -> DeniedError:
    return DeniedError(f"{what} cannot be judged beforehand. Write it more plainly.")


def matches(glob: str, text: str, *, possibly: bool = False) -> bool:
    """Whether `text` matches whatever its unknown parts are or, with `possibly`, for some value.

    `*` is any text and `?` any character. It takes linear time: bit N of `states` says that the
    glob's first N characters can match what has been read.
    """
    glob = re.sub(r"\*+", "*", glob)
    places: dict[str, int] = {}
    for place, character in enumerate(glob):
        places[character] = places.get(character, 0) | 1 << place
    stars, marks, end = places.pop("*", 0), places.pop("?", 0), 1 << len(glob)
    states = 1 | (stars & 1) << 1
    for character in text.replace(" " + MANY, MANY) if possibly else text:
        if character not in (ONE, MANY):
            states = states & stars | (states & (places.get(character, 0) | marks)) << 1
        elif possibly:
            states = 2 * end - (states & -states)  # every place from the earliest on
        else:
            states &= stars
        states |= (states & stars) << 1
        if not states:
            return False
    return bool(states & end)
