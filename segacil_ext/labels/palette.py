"""Class colours."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from segacil_ext.labels.classes import VOID, Colour
from segacil_ext.settings import integer


def voc_colour(label: int) -> Colour:
    """An id's bits are dealt in turn to red, green and blue, from the top down."""
    red, green, blue = (
        sum((label >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(8))
        for channel in range(3)
    )
    return red, green, blue


def extend_colours(
    colours: Sequence[Colour], count: int, wanted: Mapping[int, Colour] | None = None
) -> list[Colour]:
    """A colour for each of `count` classes. Those that have one keep it."""
    extended = [_checked(colour) for colour in colours[:count]]
    taken = set(extended)
    for label in range(len(extended), count):
        extended.append(free_colour(label, taken, (wanted or {}).get(label)))
        taken.add(extended[-1])
    return extended


def palette(colours: Sequence[Colour] = ()) -> NDArray[np.uint8]:
    """(256, 3): these colours, and VOC's for the ids after them."""
    return np.array([*colours[:VOID], *map(voc_colour, range(len(colours[:VOID]), 256))], np.uint8)


def free_colour(label: int, taken: Collection[Colour], *wanted: Colour | None) -> Colour:
    """The first of `wanted` that no class has, or else VOC's next free one from this id on."""
    choices = map(voc_colour, range(label, label + len(taken) + 2))
    return next(c for c in chain(wanted, choices) if c and c not in taken and c != voc_colour(VOID))


def _checked(colour: Colour) -> Colour:
    if len(colour) != 3:
        raise ValueError(f"a colour must be (red, green, blue), not {colour!r}")
    red, green, blue = (integer("a colour's channel", value, 0, 255) for value in colour)
    return red, green, blue
