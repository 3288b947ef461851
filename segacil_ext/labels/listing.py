"""How a folder numbers and colours its classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from segacil_ext.labels.classes import (
    BACKGROUND,
    IGNORE_NAME,
    MAX_CLASSES,
    VOID,
    Colour,
    is_background,
    name_key,
)
from segacil_ext.labels.findings import Findings
from segacil_ext.labels.table import ClassTable

_UNLABELLED = {"unlabeled", "unlabelled"}  # void, in a list that has a background as well


class Line(NamedTuple):
    """Of a class list."""

    value: int  # in the masks
    name: str
    colour: Colour | None = None


@dataclass
class Listing:
    """A folder's classes, each once and any background first, and how its files refer to them."""

    source: str  # where they were listed, for messages
    table: ClassTable = field(default_factory=lambda: ClassTable.of(["background"]))
    ids: dict[int, int] = field(default_factory=dict)  # from a mask's value
    colours: dict[Colour, int] = field(default_factory=dict)  # from a label map's colour
    lines: Sequence[Line] = ()

    @property
    def names(self) -> list[str]:
        return self.table.names

    @property
    def given_colours(self) -> dict[int, Colour]:
        """Of the classes that the label map colours."""
        return {label: colour for colour, label in self.colours.items()}

    def add(self, name: object, findings: Findings) -> int:
        """The id of `name`, which becomes a class if it is not one yet."""
        name = "" if name is None else str(name).strip()  # JSON may hold a number, or null
        if not name:
            raise ValueError(f"{self.source} has a class with no name; name it")
        if name == IGNORE_NAME:
            return VOID
        if name_key(name) == "background":
            return BACKGROUND
        table, label = self.table.including(name)
        if len(table) > MAX_CLASSES:
            raise ValueError(
                f"{self.source} has more than the limit of {MAX_CLASSES} classes; merge some"
            )
        if (known := table.by_id[label].name) != name:
            findings.warnings.append(f"{self.source}: {name!r} is taken to be {known!r}")
        self.table = table
        return label


def numbered(names: Iterable[str], source: str) -> Listing:
    """Name n is mask value n."""
    return from_lines([Line(*pair) for pair in enumerate(names)], source)


def from_lines(lines: Sequence[Line], source: str) -> Listing:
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
    table = ClassTable.of(["background"] if has_background else names[:1])
    classes = Listing(source, table, lines=lines)
    for value, name, colour in lines:
        label = classes.ids[value] = VOID if is_void(name) else classes.add(name, Findings())
        if colour is not None and classes.colours.setdefault(colour, label) != label:
            raise ValueError(f"{source}: {name!r} has another class's colour, {colour}; change one")
    return classes


def with_unlabelled(classes: Listing, value: int, used: set[int], findings: Findings) -> Listing:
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
    if not is_background(own.name) or name_key(own.name) in ("background", "bg"):
        findings.warnings.append(
            f"{classes.source} gives {value} to {own.name!r}, which is therefore left out; if "
            f"{own.name!r} is {value + 1} in the masks, put a line {IGNORE_NAME} before it"
        )
    renamed = [line._replace(name=IGNORE_NAME) if line is own else line for line in lines]
    return from_lines(renamed, classes.source)
