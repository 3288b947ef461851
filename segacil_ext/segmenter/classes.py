"""A model's class names and colours. A class's id is its place in them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from segacil_ext.data.classes import (
    BACKGROUND,
    IGNORE_NAME,
    Colour,
    ids_by_key,
    is_background,
    name_key,
)
from segacil_ext.data.palette import extend_colours
from segacil_ext.errors import about


@dataclass
class ClassTable:
    """Callers may edit both lists, so `check` comes before their use."""

    names: list[str]
    colours: list[Colour] = field(default_factory=list)
    _checked: list[str] = field(default_factory=list, init=False)

    def check(self, learned: int) -> dict[str, str]:
        """Returns the names that have changed since the last check, with what each has become."""
        self.names = check_names(self.names, learned)
        self.colours = extend_colours(self.colours, len(self.names))
        pairs, self._checked = zip(self._checked, self.names, strict=False), list(self.names)
        return {old: new for old, new in pairs if old != new}

    def match(self, names: Sequence[str], colours: Mapping[int, Colour]) -> list[int]:
        """The id for each name, of which the first is background.

        A class that is lacking is added, in the colour given for its place if that is free.
        """
        self.names = self.names or list(names[:1])
        known = ids_by_key(self.names)
        if known.get(name_key(names[0]), BACKGROUND) != BACKGROUND:
            raise ValueError(
                f"{names[0]!r} is class 0 of one model, and another class of the other; rename "
                "it in one of them"
            )
        ids = [BACKGROUND]
        for name in names[1:]:
            ids.append(known.setdefault(name_key(name), len(known)))
            if ids[-1] == len(self.names):
                self.names.append(name)
        wanted = {label: colours[place] for place, label in enumerate(ids) if place in colours}
        self.colours = extend_colours(self.colours, len(known), wanted)
        return ids

    def match_folder(self, names: Sequence[str], colours: Mapping[int, Colour]) -> list[int]:
        """`match`, where the first name may be a class like any other."""
        if self.is_first(names[0]):
            return self.match(names, colours)
        if is_background(self.names[BACKGROUND]):
            raise ValueError(
                f"{names[0]!r} is a class of the model, but is listed first, where background "
                "belongs; put a line 'background' before it or, if it is id 0, at the end"
            )
        moved = {place + 1: colour for place, colour in colours.items()}
        return self.match([self.names[BACKGROUND], *names], moved)[1:]

    def is_first(self, name: str) -> bool:
        """Whether a folder's class 0, of that name, is the model's, perhaps by another word."""
        if (known := self.find(name)) is not None:
            return known == BACKGROUND
        if not self.names or is_background(name):
            return True
        if joins := is_background(self.names[BACKGROUND]):
            warnings.warn(
                f"the folder lists no background, so {name!r}, its id 0, is taken for the model's; "
                "if it is a class, add a line 'background' at the end of the list",
                stacklevel=1,
            )
        return joins

    def find(self, name: str) -> int | None:
        """As in a folder's list, "background" is class 0 whatever the model calls it."""
        if not isinstance(name, str):
            raise TypeError(f"a class name must be a string, not {name!r}")
        return ({"background": BACKGROUND} | ids_by_key(self.names)).get(name_key(name))

    def require(self, name: str) -> int:
        if (label := self.find(name)) is None:
            known = ", ".join(map(repr, self.names))
            raise ValueError(f"the model has no class {name!r}; it has {known}")
        return label

    def rename(self, label: int, name: str) -> None:
        other = self.find(name)
        if name.strip() in ("", IGNORE_NAME):
            raise ValueError(f"a class cannot be called {name!r}")
        if other not in (None, label):
            taken = f"the model has a class {self.names[other or 0]!r} already"
            raise about(ValueError(f"{taken}; join the two, or choose another name"), "join")
        self.names[label] = name.strip()

    def remove(self, label: int) -> None:
        """The later classes move up by one."""
        for entries in (self.names, self.colours, self._checked):
            del entries[label : label + 1]


def check_names(names: Iterable[str], learned: int) -> list[str]:
    if isinstance(names, str):
        raise TypeError("class_names must be a list of names, not one string")
    names = list(names)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"class names must be strings, not {names!r}")
    first: dict[str, int] = {}
    for label, name in enumerate(names):
        if (other := first.setdefault(name_key(name), label)) != label:
            raise ValueError(f"the class names {names[other]!r} and {name!r} are the same class")
    if len(names) < learned:
        raise ValueError(f"the head has {learned} classes, but there are {len(names)} class names")
    return names
