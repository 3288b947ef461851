"""The prediction of the image that is in view, which is made a part at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segacil_ext.labels.classes import VOID
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.pictures import under_tile
from segacil_ext.raster.windows import Window

Box = tuple[tuple[float, float], tuple[float, float]]  # two corners, each across and down


class Overlay:
    def __init__(self, item: Item, parts: Sequence[Window]) -> None:
        self.item, self.parts = item, parts
        size = parts[-1][0].stop, parts[-1][1].stop
        self.mask, self.confidence = np.full(size, VOID, np.uint8), np.full(size, 255, np.uint8)
        # Twice the stamp of the learning that each part shows, and one more once it is in full.
        self._stamps = [0] * len(parts)

    def next_part(
        self, box: Box, learning: int, focus: tuple[float, float] | None
    ) -> tuple[int, bool] | None:
        """Of those in that box that are not current, and whether it has been sketched. Sketches
        come first, and of those the nearest to `focus`."""
        (left, top), (right, bottom) = box
        x, y = focus or ((left + right) / 2, (top + bottom) / 2)
        wanting = [
            (
                stamp == 2 * learning,
                math.hypot(c.start + c.stop - 2 * x, r.start + r.stop - 2 * y),
                n,
            )
            for n, ((r, c), stamp) in enumerate(zip(self.parts, self._stamps, strict=True))
            if stamp != 2 * learning + 1
            and (r.start < bottom and top < r.stop and c.start < right and left < c.stop)
        ]
        if not wanting:
            return None
        sketched, _, index = min(wanting)
        return index, sketched

    def put(
        self, index: int, mask: ArrayLike, confidence: ArrayLike, learning: int, *, in_full: bool
    ) -> None:
        self.mask[self.parts[index]], self.confidence[self.parts[index]] = mask, confidence
        self._stamps[index] = 2 * learning + in_full

    def describe(self) -> dict[str, Any]:
        boxes = ([c.start, r.start, c.stop, r.stop] for r, c in self.parts)
        parts = [[*box, stamp] for box, stamp in zip(boxes, self._stamps, strict=True) if stamp]
        return {"image": self.item.id, "parts": parts}

    def tile(self, level: int, x: int, y: int) -> bytes:
        """The classes, and then the confidence."""
        planes = (under_tile(plane, level, x, y) for plane in (self.mask, self.confidence))
        return b"".join(plane[:: 2**level, :: 2**level].tobytes() for plane in planes)


def labels_tile(mask: NDArray[np.uint8], level: int, x: int, y: int) -> bytes:
    """VOID is the highest value, so the least of each square keeps even the thinnest stroke."""
    part = under_tile(mask, level, x, y)
    for _ in range(level):
        part = np.pad(part, [(0, side % 2) for side in part.shape], constant_values=VOID)
        part = np.minimum(part[::2], part[1::2])
        part = np.minimum(part[:, ::2], part[:, 1::2])
    return part.tobytes()
