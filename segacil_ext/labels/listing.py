"""How a folder numbers and colours its classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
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
    leaves_out_0: bool = False  # so the line for that value has been made up
    gives_ids: bool = False  # on each line
    is_enumerated: bool = False  # as "1." or "1)", which may be no more than the lines' order
    voids_0: bool = False  # since its masks declare that value as no data

    @property
    def names(self) -> list[str]:
        return self.table.names

    @property
    def given_colours(self) -> dict[int, Colour]:
        """Of the classes that the label map colours."""
        return {label: colour for colour, label in self.colours.items()}

    @property
    def given_codes(self) -> dict[int, int]:
        """The value that each class has in the masks."""
        own = sorted(self.ids.items(), reverse=True)
        return {label: value for value, label in own if value >= 0 and label != VOID}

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
    own = next((line for line in classes.lines if line.value == value), None)
    if own is None or classes.ids[value] == VOID:
        return _voiding(classes, classes.lines, value) if own is None else classes
    if max(classes.ids) + 1 in used - {VOID}:  # the list has left that value out
        findings.notes.append(f"{value} is unlabelled, so {own.name!r} is {value + 1}, and so on")
        return _voiding(classes, _moved_up(classes.lines, value), value)
    if value or not is_background(own.name):
        findings.warnings.append(
            f"{classes.source} gives {value} to {own.name!r}, which is therefore left out; if "
            f"{own.name!r} is {value + 1} in the masks, put a line {IGNORE_NAME} before it"
        )
    return _voiding(classes, [line for line in classes.lines if line is not own], value)


def with_no_data_at_0(classes: Listing, used: set[int], findings: Findings) -> Listing:
    """No class can then be 0, so a list that begins with one begins at 1."""
    findings.notes.append("The masks declare 0 as no data, so it is unlabelled")
    first = classes.ids.get(0, VOID)
    if first == VOID or is_background(classes.names[first]):
        classes = with_unlabelled(classes, 0, used, findings)
    else:
        classes = _voiding(classes, _moved_up(classes.lines, 0), 0)
    return replace(classes, voids_0=True)


def require_fit(classes: Listing, used: set[int]) -> None:
    """Refuses a list whose every name seems to stand one value too high, by the masks' `used`."""
    first, second, *_ = lines = sorted(line for line in classes.lines if line.value >= 0)
    if lines[-1].value in used or 0 not in used or used == {0}:
        return
    is_late = second.value == 1 and name_key(second.name) == "background"
    if classes.leaves_out_0 and second.value == 1 and (is_late or classes.is_enumerated):
        message = (
            f"{classes.source} numbers its lines from 1, but the masks hold 0 and no "
            f"{lines[-1].value}. If {second.name!r} is 0 in the masks, take the numbers off the "
            f"lines. If it is 1, add a line '0 {'unlabelled' if is_late else 'background'}'"
        )
        raise ValueError(message)
    if is_late and lines[2:] and classes.ids[0] != VOID and not classes.gives_ids:
        raise ValueError(
            f"{classes.source} has {first.name!r} before the background, and the masks hold no "
            f"{lines[-1].value}. If that line is a title, delete it. If it is id 0, put each "
            "line's id before its name"
        )


def _moved_up(lines: Iterable[Line], first: int) -> list[Line]:
    return [line._replace(value=line.value + (line.value >= first)) for line in lines]


def _voiding(classes: Listing, lines: Sequence[Line], value: int) -> Listing:
    """Where 0 goes and no background is left, one with no value is kept, so that the classes' ids
    are still their values."""
    lacks = not value and not any(is_background(line.name) for line in lines)
    return from_lines(
        [*[Line(-1, "background")] * lacks, *sorted([*lines, Line(value, IGNORE_NAME)])],
        classes.source,
    )
