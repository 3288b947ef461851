"""Class names: when two are the same, and how a folder numbers them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, field
from typing import NamedTuple

from segacil_ext.data.findings import Findings

BACKGROUND = 0
VOID = 255
MAX_CLASSES = 255  # with background: a palette PNG has one more entry, for void

Colour = tuple[int, int, int]

IGNORE_NAME = "__ignore__"  # labelme's name for void
_LIKE_BACKGROUND = {"background", "bg", "unlabeled", "unlabelled", "other", "none", "void"}
_UNLABELLED = {"unlabeled", "unlabelled"}  # void, in a list that has a background as well

# Punctuation that tells names apart: "1.5" and "15", "-5" and ".5", "CD4-", "C#".
_MEANINGFUL = re.compile(r"(?<=\d)[\W_]+(?=\d)|(?<![\w])[-.](?=\d)|(?<=\w)-(?=\s|$)|[#%*@]")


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


class Line(NamedTuple):
    """Of a class list."""

    value: int  # in the masks
    name: str
    colour: Colour | None = None


@dataclass
class Classes:
    """A folder's classes, each once and any background first, and how its files refer to them."""

    source: str  # where they were listed, for messages
    names: list[str] = field(default_factory=lambda: ["background"])
    ids: dict[int, int] = field(default_factory=dict)  # from a mask's value
    colours: dict[Colour, int] = field(default_factory=dict)  # from a label map's colour
    lines: Sequence[Line] = ()

    def __post_init__(self) -> None:
        self._by_key = ids_by_key(self.names)

    def add(self, name: object, findings: Findings) -> int:
        """The id of `name`, which becomes a class if it is not one yet."""
        name = "" if name is None else str(name).strip()  # JSON may hold a number, or null
        key = name_key(name)
        if not name:
            raise ValueError(f"{self.source} has a class with no name; name it")
        if name == IGNORE_NAME:
            return VOID
        if key == "background":
            return BACKGROUND
        if key not in self._by_key:
            if len(self.names) == MAX_CLASSES:
                raise ValueError(
                    f"{self.source} has more than the limit of {MAX_CLASSES} classes; merge some"
                )
            self._by_key[key] = len(self.names)
            self.names.append(name)
        elif (known := self.names[self._by_key[key]]) != name:
            findings.warnings.append(f"{self.source}: {name!r} is taken to be {known!r}")
        return self._by_key[key]


def numbered(names: Iterable[str], source: str) -> Classes:
    """Name n is mask value n."""
    return from_lines([Line(*pair) for pair in enumerate(names)], source)


def from_lines(lines: Sequence[Line], source: str) -> Classes:
    """Where no line is called background, class 0 is the first that is not void."""
    has_background = any(name_key(line.name) == "background" for line in lines)

    def is_void(name: str) -> bool:
        return name == IGNORE_NAME or (has_background and name_key(name) in _UNLABELLED)

    names = [line.name for line in lines if not is_void(line.name)]
    first: dict[str, int] = {}
    for place, key in enumerate(map(name_key, names)):
        if first.setdefault(key, place) != place and key != "background":
            raise ValueError(
                f"{source} has the lines {names[first[key]]!r} and {names[place]!r}, which name "
                "one class; give each its own name. Classes can be joined once they are learned"
            )
    if len(first) < 2:
        raise ValueError(f"{source} must name background on its first line, and then each class")
    classes = Classes(source, ["background"] if has_background else names[:1], lines=lines)
    for value, name, colour in lines:
        label = classes.ids[value] = VOID if is_void(name) else classes.add(name, Findings())
        if colour is not None and classes.colours.setdefault(colour, label) != label:
            raise ValueError(f"{source}: {name!r} has another class's colour, {colour}; change one")
    return classes


def with_unlabelled(classes: Classes, value: int, used: set[int], findings: Findings) -> Classes:
    """That value becomes void. `used` are the values that the masks hold."""
    lines, void = classes.lines, Line(value, IGNORE_NAME)
    own = next((line for line in lines if line.value == value), None)
    if own is None:
        return from_lines([*lines, void], classes.source)
    if classes.ids[value] == VOID:
        return classes
    if max(classes.ids) + 1 in used - {VOID}:  # the list has left that value out
        moved = [line._replace(value=line.value + (line.value >= value)) for line in lines]
        findings.notes.append(f"{value} is unlabelled, so {own.name!r} is {value + 1}, and so on")
        return from_lines([void, *moved], classes.source)
    if name_key(own.name) not in _LIKE_BACKGROUND - {"background", "bg"}:
        findings.warnings.append(
            f"{classes.source} gives {value} to {own.name!r}, which is therefore left out; if "
            f"{own.name!r} is {value + 1} in the masks, put a line {IGNORE_NAME} before it"
        )
    renamed = [line._replace(name=IGNORE_NAME) if line is own else line for line in lines]
    return from_lines(renamed, classes.source)
