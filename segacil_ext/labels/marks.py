"""`Marks`: what a mask says of its image, in a model's class ids."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from segacil_ext.head.inputs import IGNORED, MAX_CLASSES, centres
from segacil_ext.labels.classes import BACKGROUND, VOID
from segacil_ext.labels.runs import runs_of
from segacil_ext.raster.windows import Size, Window, whole

Ids = NDArray[np.int16]  # of classes, or IGNORED


class Marks:
    """They are never written to.

    Args:
        covers: the classes whose every pixel is marked, so that background is none of them.
        also: classes that count as marked in this image, whether or not a pixel still shows them.
        is_sketch: they were drawn from an image's rows, and are true only where those lie.
    """

    def __init__(
        self,
        ids: Ids,
        covers: Iterable[int] = (),
        *,
        also: Iterable[int] = (),
        is_sketch: bool = False,
    ) -> None:
        self._ids, self._also = ids, frozenset(also)
        self.size: Size = ids.shape[0], ids.shape[1]
        self.covers, self.is_sketch = frozenset(covers), is_sketch

    @classmethod
    def of_bytes(
        cls, mask: NDArray[np.uint8], ids: Iterable[int] = range(VOID), covers: Iterable[int] = ()
    ) -> "Marks":
        """`ids` are the model's, for the mask's values. All others are unlabelled."""
        table, own = np.full(VOID + 1, IGNORED, np.int16), list(ids)
        table[: len(own)] = own
        return cls(table[mask], covers)

    def read(self, window: Window) -> Ids:
        return self._ids[window]

    def on(self, grid: Size) -> Ids:
        """The mark at the centre of each cell of a grid that is laid over the image."""
        if grid == self.size:
            return self._ids
        down, across = centre_pixels(self.size, grid)
        return self._ids[down, across]

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The pixels of each class."""
        totals = np.zeros(MAX_CLASSES + 1)
        for runs in runs_of(self._ids):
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

    def covering(self, classes: Iterable[int]) -> "Marks":
        """The same, with those among its `covers`."""
        made = copy(self)
        made.covers = self.covers.union(classes) - {BACKGROUND}
        return made

    def equals(self, other: "Marks") -> bool:
        return np.array_equal(self._ids, other.read(whole(other.size)))


def centre_pixels(size: Size, grid: Size) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The row and the column of the pixel at each cell's centre, which index a whole grid."""
    down, across = centres(torch.empty((), device="cpu").expand(size), grid)
    return down[:, :1].numpy(), across[:1].numpy()
