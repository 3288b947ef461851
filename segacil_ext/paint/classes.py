"""The classes on the page. Each keeps its id for good, so no mask is ever renumbered."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from segacil_ext.labels.class_lists import parse_class_list
from segacil_ext.labels.classes import BACKGROUND, MAX_CLASSES, VOID, Colour, is_background
from segacil_ext.labels.palette import free_colour
from segacil_ext.labels.table import ClassTable

LIST = "classes.txt"

# Bright, so that they stand out on grey images, and far apart in lightness as well as in hue.
_COLOURS = "4c8dff ffb020 ff4f81 2fd6a3 b07cff f4f15a 35d0f0 ff7a3d 9be04a f7a8d8"


@dataclass(frozen=True)
class Classes:
    """The table, and where its classes came from. Each change makes a new one, for undo."""

    table: ClassTable = field(default_factory=ClassTable)
    # What has become of the starting model's classes, by their ids there.
    inherited: tuple[int, ...] = ()
    # The same for the classes of the user's own masks, by name. A deleted one is VOID.
    brought: Mapping[str, int] = field(default_factory=dict)
    # By their keys, which edits name them by. A new class may take a free id, but never a key.
    ids: Mapping[str, int] = field(default_factory=dict)

    def id_of(self, key: str | None) -> int:
        """No class is VOID."""
        if key is None:
            return VOID
        if key not in self.ids:
            raise ValueError("that class has been deleted or joined, so nothing was changed")
        return self.ids[key]

    def added(self, name: str, colour: Colour | None = None, key: str = "") -> tuple[Self, int]:
        if len(self.table) == MAX_CLASSES:
            raise ValueError(f"a mask can hold no more than {MAX_CLASSES} classes")
        label, taken = self.table.free_id(), [(0, 0, 0), *self.table.colours]
        usual = ((red, green, blue) for red, green, blue in map(bytes.fromhex, _COLOURS.split()))
        made = self.with_class(label, name, free_colour(label, taken, colour, *usual))
        return replace(made, ids={**self.ids, key or secrets.token_hex(4): label}), label

    def matched(self, name: str, colour: Colour | None, *, first: bool) -> tuple[Self, int]:
        """For a class of a model or of the user's masks. It is added if it is not here."""
        known = (
            BACKGROUND if first and self.table and is_background(name) else self.table.find(name)
        )
        return self.added(name, colour) if known is None else (self, known)

    def with_class(self, label: int, name: str, colour: Colour) -> Self:
        def fits(own: str) -> bool:
            try:
                return Classes(self.table.with_class(label, own, colour)).text() is not None
            except ValueError:
                return False

        if (made := replace(self, table=self.table.with_class(label, name, colour))).text() is None:
            remedy = _remedy(name := name.strip(), fits)
            raise ValueError(f"{name!r} would mean something else in {LIST}; {remedy}")
        return made

    def joined(self, label: int, target: int) -> Self:
        """A `target` of VOID deletes it. What a model has learned of it then becomes background."""
        if label in (BACKGROUND, target):
            name = self.table.by_id[label].name
            raise ValueError(f"{name!r} cannot be deleted, or joined to that")
        heir = BACKGROUND if target == VOID else target
        return replace(
            self,
            table=self.table.without(label),
            inherited=tuple(heir if own == label else own for own in self.inherited),
            brought={name: target if own == label else own for name, own in self.brought.items()},
            ids={key: own for key, own in self.ids.items() if own != label},
        )

    def text(self) -> str | None:
        """A name to a line if that reads back as it should, or else each after its id."""
        names = {label: one.name for label, one in self.table.by_id.items()}
        spare = {1: "\N{ELEMENT OF}"} if len(names) == 1 else {}  # a list needs two

        def written(form: str, lines: Mapping[int, str]) -> str:
            return "".join(form.format(*line) for line in lines.items())

        for form in ("{1}\n", "{0} {1}\n"):
            if names_in(written(form, names | spare)) == names | spare:
                return written(form, names)
        return None


def _remedy(name: str, fits: Callable[[str], bool]) -> str:
    for sign in dict.fromkeys(name):
        if not sign.isalnum() and fits(name.replace(sign, " ")):
            return f"leave out the {sign!r}"
    if not any(map(str.isalpha, name[:1])) and fits(f"a{name}"):
        return "start it with a letter"
    return "add another word to it" if fits(f"{name} x") else "use only letters and spaces"


def names_in(text: str) -> dict[int, str]:
    """As `learn` reads a list, by the masks' values. Nothing, if it would refuse it."""
    try:
        listed = parse_class_list(text)
    except ValueError:
        return {}
    ids = {value: label for value, label in listed.ids.items() if label != VOID}
    return {value: listed.names[label] for value, label in ids.items()}
