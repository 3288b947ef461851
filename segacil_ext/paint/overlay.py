"""The prediction of the image that is in view, which is made a part at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segacil_ext.data.classes import VOID
from segacil_ext.features.base import Window
from segacil_ext.paint.catalogue import Item
from segacil_ext.paint.pictures import under_tile

Box = tuple[tuple[float, float], tuple[float, float]]  # two corners, each across and down


class Overlay:
    def __init__(self, item: Item, parts: Sequence[Window]) -> None:
        self.item, self.parts = item, parts
        size = parts[-1][0].stop, parts[-1][1].stop
        self.mask, self.confidence = np.full(size, VOID, np.uint8), np.full(size, 255, np.uint8)
        self.stamps = [0] * len(parts)  # of the learning that each part shows

    def stale(self, box: Box, stamp: int, focus: tuple[float, float] | None) -> list[int]:
        """The parts in that box that show other learning, the nearest to `focus` first."""
        (left, top), (right, bottom) = box
        x, y = focus or ((left + right) / 2, (top + bottom) / 2)
        distances = {
            index: math.dist(((c.start + c.stop) / 2, (r.start + r.stop) / 2), (x, y))
            for index, (r, c) in enumerate(self.parts)
            if self.stamps[index] != stamp
            and (r.start < bottom and top < r.stop and c.start < right and left < c.stop)
        }
        return sorted(distances, key=distances.__getitem__)

    def describe(self) -> dict[str, Any]:
        boxes = ([c.start, r.start, c.stop, r.stop] for r, c in self.parts)
        parts = [[*box, stamp] for box, stamp in zip(boxes, self.stamps, strict=True) if stamp]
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
