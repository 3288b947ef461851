"""Class ids, and when two names are the same."""

import re
import unicodedata
from collections.abc import Iterable, Sized
from functools import lru_cache

BACKGROUND = 0
VOID = 255
MAX_CLASSES = 255  # with background: a palette PNG has one more entry, for void

Colour = tuple[int, int, int]

IGNORE_NAME = "__ignore__"  # labelme's name for void
_LIKE_BACKGROUND = {"background", "bg", "unlabeled", "unlabelled", "other", "none", "void"}

# Punctuation that tells names apart: "1.5" and "15", "-5" and ".5", "CD4-", "C#".
_MEANINGFUL = re.compile(r"(?<=\d)[\W_]+(?=\d)|(?<![\w])[-.](?=\d)|(?<=\w)-(?=\s|$)|[#%*@]")


@lru_cache(2**13)
def name_key(name: str) -> str:
    """Equal for names that differ only by case, spacing or idle punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    meant = {place for found in _MEANINGFUL.finditer(folded) for place in range(*found.span())}
    kept = (
        character
        for place, character in enumerate(folded)
        if place in meant or not unicodedata.category(character).startswith(("P", "Z", "C"))
    )
    return "".join(kept) or folded


def is_background(name: str) -> bool:
    """Whether a first class of this name stands for all that is not marked."""
    return name_key(name) in _LIKE_BACKGROUND


def ids_by_key(names: Iterable[str]) -> dict[str, int]:
    return {name_key(name): label for label, name in enumerate(names)}


def check_limit(names: Sized) -> None:
    if len(names) > MAX_CLASSES:
        raise ValueError(
            f"{len(names)} classes are past the limit of {MAX_CLASSES}, which a mask can hold"
        )
