"""The classes on the page. Each keeps its id for good, so no mask is ever renumbered."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple, Self

from segacil_ext.data.class_lists import parse_class_list
from segacil_ext.data.classes import BACKGROUND, MAX_CLASSES, VOID, Colour, is_background, name_key
from segacil_ext.data.palette import voc_colour

LIST = "classes.txt"

# Bright, so that they stand out on grey images, and far apart in lightness as well as in hue.
_COLOURS = "4c8dff ffb020 ff4f81 2fd6a3 b07cff f4f15a 35d0f0 ff7a3d 9be04a f7a8d8"


class Class(NamedTuple):
    name: str
    colour: Colour


@dataclass(frozen=True)
class Classes:
    """Every change makes a new one, so that undo can keep the old."""

    by_id: Mapping[int, Class] = field(default_factory=dict)
    # What has become of the starting model's classes, by their ids there.
    inherited: tuple[int, ...] = ()
    # The same for the classes of the user's own masks, by name. A deleted one is VOID.
    brought: Mapping[str, int] = field(default_factory=dict)

    def find(self, name: str) -> int | None:
        keys = {name_key(one.name): label for label, one in self.by_id.items()}
        return ({"background": BACKGROUND} | keys if keys else keys).get(name_key(name))

    def require(self, label: int) -> Class:
        if label not in self.by_id:
            raise ValueError(f"there is no class {label}; it may have been deleted in another tab")
        return self.by_id[label]

    def added(self, name: str, colour: Colour | None = None) -> tuple[Self, int]:
        if len(self.by_id) == MAX_CLASSES:
            raise ValueError(f"a mask can hold no more than {MAX_CLASSES} classes")
        label = min(set(range(VOID)) - self.by_id.keys())
        taken = {(0, 0, 0), *(one.colour for one in self.by_id.values())}
        usual = (tuple(bytes.fromhex(code)) for code in _COLOURS.split())
        choices = chain([colour], usual, map(voc_colour, range(VOID + 1)))
        red, green, blue = next(c for c in choices if c and c not in taken)
        return self.with_class(label, Class(name, (red, green, blue))), label

    def matched(self, name: str, colour: Colour | None, *, first: bool) -> tuple[Self, int]:
        """For a class of a model or of the user's masks. It is added if it is not here."""
        known = BACKGROUND if first and self.by_id and is_background(name) else self.find(name)
        return self.added(name, colour) if known is None else (self, known)

    def with_class(self, label: int, new: Class) -> Self:
        new = new._replace(name=new.name.strip())
        if not new.name:
            raise ValueError("a class needs a name")
        if (other := self.find(new.name)) not in (None, label):
            taken = self.by_id[other or BACKGROUND].name
            raise ValueError(f"there is a class {taken!r} already; join the two, or rename it")
        made = replace(self, by_id=dict(sorted({**self.by_id, label: new}.items())))
        if made.text() is None:
            raise ValueError(f"{new.name!r} would mean something else in {LIST}; reword it")
        return made

    def joined(self, label: int, target: int) -> Self:
        """A `target` of VOID deletes it. What a model has learned of it then becomes background."""
        if label in (BACKGROUND, target):
            raise ValueError(f"{self.require(label).name!r} cannot be deleted, or joined to that")
        for one in {label, target} - {VOID}:
            self.require(one)
        heir = BACKGROUND if target == VOID else target
        return replace(
            self,
            by_id={own: one for own, one in self.by_id.items() if own != label},
            inherited=tuple(heir if own == label else own for own in self.inherited),
            brought={name: target if own == label else own for name, own in self.brought.items()},
        )

    def text(self) -> str | None:
        """A name to a line if that reads back as it should, or else each after its id."""
        names = {label: one.name for label, one in self.by_id.items()}
        spare = {1: "\N{ELEMENT OF}"} if len(names) == 1 else {}  # a list needs two

        def written(form: str, lines: Mapping[int, str]) -> str:
            return "".join(form.format(*line) for line in lines.items())

        for form in ("{1}\n", "{0} {1}\n"):
            if names_in(written(form, names | spare)) == names | spare:
                return written(form, names)
        return None


def names_in(text: str) -> dict[int, str]:
    """As `learn` reads a list, by the masks' values. Nothing, if it would refuse it."""
    try:
        listed = parse_class_list(text)
    except ValueError:
        return {}
    ids = {value: label for value, label in listed.ids.items() if label != VOID}
    return {value: listed.names[label] for value, label in ids.items()}
