"""`Marks`: what a mask says of its image, in a model's class ids."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray

from segacil_ext.head.inputs import IGNORED, MAX_CLASSES, centres
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.runs import Runs, runs_of
from segacil_ext.objects.numbering import numbered
from segacil_ext.raster.packed import kept
from segacil_ext.raster.plane import Array, Plane
from segacil_ext.raster.windows import Size

Ids = NDArray[np.int16]  # of classes, or IGNORED
Places = NDArray[np.int64]


class Marks:
    """They are never written to.

    Args:
        covers: the classes whose every pixel is marked, so that background is none of them.
        also: classes that count as marked in this image, whether or not a pixel still shows them.
        is_sketch: they were drawn from an image's rows, and are true only where those lie.
        objects: a number for each, for a model that learns objects.
    """

    def __init__(
        self,
        ids: Ids | Plane,
        covers: Iterable[int] = (),
        *,
        also: Iterable[int] = (),
        is_sketch: bool = False,
        objects: Plane | None = None,
    ) -> None:
        self.objects = objects
        self.ids, self._also = Plane.of(ids), frozenset(also)
        self.size, self.covers, self.is_sketch = self.ids.size, frozenset(covers), is_sketch

    @classmethod
    def of_bytes(
        cls,
        mask: NDArray[np.uint8] | Plane,
        ids: Iterable[int] = range(VOID),
        covers: Iterable[int] = (),
    ) -> "Marks":
        """`ids` are the model's, for the mask's values. All others are unlabelled."""
        table, own = np.full(VOID + 1, IGNORED, np.int16), list(ids)
        table[: len(own)] = own
        return cls(kept(Plane.of(mask).map(partial(looked_up, table))), covers)

    def on(self, grid: Size, down: Places, across: Places) -> Ids:
        """The marks at the centres of those cells, of a grid that is laid over the image."""
        if grid != self.size:
            rows, columns = centre_pixels(self.size, grid)
            down, across = rows[down, 0], columns[0, across]
        return self.ids.at(down, across)

    def runs(self) -> Iterator[Runs]:
        return (runs for band in self.ids for runs in runs_of(band))

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The pixels of each class."""
        totals = np.zeros(MAX_CLASSES + 1)
        for runs in self.runs():
            totals += np.bincount(runs["value"] - IGNORED, runs["length"], len(totals))
        return totals[1:].astype(np.int64)

    @property
    def shown(self) -> frozenset[int]:
        """The classes that have pixels."""
        return frozenset(np.flatnonzero(self.counts).tolist())

    @property
    def held(self) -> frozenset[int]:
        """The classes that this image counts for. Background counts every image."""
        return self.shown | self._also | {BACKGROUND}

    @property
    def is_sparse(self) -> bool:
        """Whether most of it is unlabelled, as among strokes."""
        return 2 * int(self.counts.sum()) < self.size[0] * self.size[1]

    @property
    def company(self) -> frozenset[int]:
        """The classes that it tells apart. Strokes may leave the background out."""
        is_apart = self.is_sparse and BACKGROUND not in self.shown
        return self.held - {BACKGROUND} if is_apart else self.held

    def covering(self, classes: Iterable[int]) -> "Marks":
        """The same, with those among its `covers`."""
        made = copy(self)
        made.covers = self.covers.union(classes) - {BACKGROUND}
        return made

    def with_objects(self, given: Plane | None = None) -> "Marks":
        """Those that are `given`, or its own, or else each class's connected regions."""
        made = copy(self)
        made.objects = self.objects if self.objects and not given else numbered(self.ids, given)
        return made

    def equals(self, other: "Marks") -> bool:
        pairs = [(self.ids, other.ids)]
        pairs += [(self.objects, other.objects)] if self.objects and other.objects else []
        alike = (np.array_equal(a.read(band), b.read(band)) for a, b in pairs for band in a.bands())
        return self.size == other.size and all(alike)


def looked_up(table: Array, values: Array) -> Array:
    """Most of a large image is often unlabelled."""
    if (first := values.flat[0]) == values.min() == values.max():
        return np.full(values.shape, table[first])
    return np.asarray(table[values])


def centre_pixels(size: Size, grid: Size) -> tuple[Places, Places]:
    """The row and the column of the pixel at each cell's centre, which index a whole grid."""
    image = torch.empty((), device="cpu").expand(size)
    return centres(image, (grid[0], 1))[0].numpy(), centres(image, (1, grid[1]))[1].numpy()
