"""`Plane`: an image's values, a mask or a validity, which may be too large to hold."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.raster.windows import Size, Window, blocks, overlap, size_of, whole, within
from segacil_ext.recent import Recent
from segacil_ext.settings import MAX_PIXELS

Array = NDArray[Any]

HELD_PIXELS = 2**24  # more are read in windows, where the format allows that

_BAND_PIXELS = 2**22
_GLANCES, _GLANCE = 6, 96  # along each side, and the side of each
_KEPT_BYTES, _KEPT_ROWS = 2**26, 2560


class Plane:
    """(H, W) or (H, W, bands) values. What is read must not be written to.

    Args:
        block: the windows in which it is cheapest to read. None says that it is held in memory.
    """

    def __init__(self, size: Size, read: Callable[[Window], Array], block: Size | None) -> None:
        self.size, self.read, self.block = size, read, block

    @staticmethod
    def of(values: "Array | Plane") -> "Plane":
        if isinstance(values, Plane):
            return values
        return Plane((values.shape[0], values.shape[1]), values.__getitem__, None)

    @staticmethod
    def made(size: Size, read: Callable[[Window], Array], block: Size = (8, 8)) -> "Plane":
        """A small one is read at once."""
        return Plane.of(read(whole(size))) if is_small(size) else Plane(size, read, block)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._corner.dtype

    @property
    def depth(self) -> int:
        """Its bands, or 0 if it has no such axis."""
        return sum(self._corner.shape[2:])

    def whole(self) -> Array:
        if self.block and math.prod(self.size) > MAX_PIXELS:
            raise ValueError(
                f"an image of {self.size[1]} × {self.size[0]} has to be held whole for this, and "
                f"is past the limit of {MAX_PIXELS:,} pixels; cut it"
            )
        return self.read(whole(self.size))

    def bands(self) -> Iterator[Window]:
        """Whole rows, from the top down. All but the last have a multiple of eight."""
        step = math.lcm(8, self.block[0] if self.block else 1)
        return blocks(self.size, (step * (_BAND_PIXELS // step // self.size[1] or 1), self.size[1]))

    def __iter__(self) -> Iterator[Array]:
        return map(self.read, self.bands())

    def map(self, function: Callable[..., Array], *others: "Plane") -> "Plane":
        """Pixel by pixel: at once if all are held, and otherwise as windows are read."""
        planes = self, *others
        block = max((one.block for one in planes if one.block), default=None)
        made = Plane(self.size, partial(_mapped, function, planes), block)
        return made if block else Plane.of(made.whole())

    def at(self, down: NDArray[np.int64], across: NDArray[np.int64]) -> Array:
        """The values at those places, which broadcast."""
        if not self.block:
            return np.asarray(self.whole()[down, across])
        down, across = np.broadcast_arrays(down, across)
        found = np.empty(down.shape, self.dtype)
        for band in self.bands():
            if (own := (down >= band[0].start) & (down < band[0].stop)).any():
                found[own] = self.read(band)[down[own] - band[0].start, across[own]]
        return found

    def glance(self) -> Array:
        """All of it if it is held, and otherwise patches from all over it, one below the other."""
        if not self.block:
            return self.whole()
        down, across = (
            [
                slice(at, min(at + _GLANCE, side))
                for at in np.linspace(0, max(side - _GLANCE, 0), _GLANCES, dtype=int).tolist()
            ]
            for side in self.size
        )
        return np.concatenate([self.read((rows, columns)) for rows in down for columns in across])

    def kept(self, block: Size) -> "Plane":
        """It is read only in blocks of that size, and the last few are remembered."""
        of_strips = _KEPT_ROWS * self.size[1] * self._corner.nbytes * (block[1] >= self.size[1])
        recent = Recent[Array](max(_KEPT_BYTES, of_strips), lambda values: values.nbytes)

        def read(window: Window) -> Array:
            own = blocks(self.size, block, window)
            found = ((b, recent.get((b[0].start, b[1].start), partial(self.read, b))) for b in own)
            return assembled(window, found)

        return Plane(self.size, read, block)

    @cached_property
    def _corner(self) -> Array:
        return self.read(whole((1, 1))).copy()


def is_small(size: Size) -> bool:
    return math.prod(size) <= HELD_PIXELS


def assembled(window: Window, pieces: Iterable[tuple[Window, Array]]) -> Array:
    """From pieces that cover it."""
    made = None
    for own, values in pieces:
        if (shared := overlap(own, window)) == window:
            return values[within(window, own)]
        if made is None:
            made = np.zeros((*size_of(window), *values.shape[2:]), values.dtype)
        made[within(shared, window)] = values[within(shared, own)]
    assert made is not None
    return made


def _mapped(function: Callable[..., Array], planes: Iterable[Plane], window: Window) -> Array:
    return function(*(one.read(window) for one in planes))
