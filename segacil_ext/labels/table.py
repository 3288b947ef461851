"""`ClassTable`: the classes of a model, of a folder, or of the page on which they are painted."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

from segacil_ext.labels.classes import BACKGROUND, IGNORE_NAME, Colour, name_key
from segacil_ext.labels.palette import extend_colours, free_colour


class Class(NamedTuple):
    name: str
    colour: Colour


@dataclass(frozen=True)
class ClassTable:
    """Every change makes a new one. A class keeps its id, so the ids may have gaps."""

    by_id: Mapping[int, Class] = field(default_factory=dict)
    # What stands for a class in the user's maps, by its id. One that is not here has its id.
    coded: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, names: Iterable[str], colours: Sequence[Colour] = (), codes: Sequence[int] = ()
    ) -> "ClassTable":
        """Name n is id n. Those after the last colour, or the last code, get their own."""
        if isinstance(names, str):
            raise TypeError("class_names must be a list of names, not one string")
        names = list(names)
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"class names must be strings, not {names!r}")
        table = cls(dict(enumerate(map(Class, names, extend_colours(colours, len(names))))))
        for label, name in enumerate(names):
            if (other := table._ids[name_key(name)]) != label:
                raise ValueError(
                    f"the class names {name!r} and {names[other]!r} are the same class"
                )
        coded = dict(enumerate(codes[: len(names)]))
        for label in range(len(coded), len(names)):
            coded[label] = _free_code(label, coded.values(), None)
        return replace(table, coded=coded)

    def __len__(self) -> int:
        return len(self.by_id)

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.by_id.values()]

    @property
    def colours(self) -> list[Colour]:
        return [one.colour for one in self.by_id.values()]

    @property
    def codes(self) -> list[int]:
        return [self.coded.get(label, label) for label in self.by_id]

    def find(self, name: str) -> int | None:
        """Class 0 answers to "background" too, whatever it is called."""
        if not isinstance(name, str):
            raise TypeError(f"a class name must be a string, not {name!r}")
        key = name_key(name)
        return self._ids.get(key, BACKGROUND if self and key == "background" else None)

    def require(self, name: str) -> int:
        if (label := self.find(name)) is None:
            known = ", ".join(map(repr, self.names))
            raise ValueError(f"the model has no class {name!r}; it has {known}")
        return label

    def free_id(self) -> int:
        return next(label for label in count() if label not in self.by_id)

    def with_class(self, label: int, name: str, colour: Colour) -> "ClassTable":
        if name.strip() in ("", IGNORE_NAME):
            raise ValueError(f"a class needs a name, and cannot be called {name!r}")
        if (other := self.find(name)) is not None and other != label:
            taken = self.by_id[other].name
            raise ValueError(f"there is a class {taken!r} already; join the two, or rename it")
        return self._with(label, Class(name.strip(), colour))

    def without(self, label: int) -> "ClassTable":
        return replace(self, by_id={own: one for own, one in self.by_id.items() if own != label})

    def including(
        self, name: str, colour: Colour | None = None, code: int | None = None
    ) -> tuple["ClassTable", int]:
        """With that class's id. A new one takes the lowest, and that colour and code if free."""
        if (label := self._ids.get(name_key(name))) is not None:
            return self, label
        label = self.free_id()
        table = self._with(label, Class(name, free_colour(label, self.colours, colour)))
        return replace(
            table, coded={**self.coded, label: _free_code(label, self.codes, code)}
        ), label

    def matched(
        self, names: Sequence[str], colours: Mapping[int, Colour], codes: Mapping[int, int]
    ) -> tuple["ClassTable", list[int]]:
        """`including` for each of a list's classes, whose first is background."""
        if self._ids.get(name_key(names[0]), BACKGROUND) != BACKGROUND:
            raise ValueError(
                f"{names[0]!r} is class 0 of one model, and another class of the other; rename "
                "it in one of them"
            )
        table, ids = self or self.including(names[0], colours.get(0), codes.get(0))[0], [BACKGROUND]
        for place, name in enumerate(names[1:], 1):
            table, label = table.including(name, colours.get(place), codes.get(place))
            ids.append(label)
        return table, ids

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name_key(one.name): label for label, one in self.by_id.items()}

    def _with(self, label: int, new: Class) -> "ClassTable":
        return replace(self, by_id=dict(sorted({**self.by_id, label: new}.items())))


def _free_code(label: int, taken: Collection[int], wanted: int | None) -> int:
    free = (
        code for code in chain([wanted], count(label)) if code is not None and code not in taken
    )
    return next(free)
